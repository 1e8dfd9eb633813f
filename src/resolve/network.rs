//! The network's side of the flags and settings: rules for hosts, and stand-in credentials.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use url::Url;

use super::Request;
use super::draft::Draft;
use super::environment::Variables;
use super::repository::GitDirs;
use crate::Result;
use crate::error::Context;
use crate::guard::GitConfig;
use crate::policy::network::{
    self, AllowList, Credential, Endpoint, HostRule, Hosts, NetworkPolicy, Origin, Secret, Upstream,
};
use crate::policy::{Level, Policy, Source};
use crate::settings::{Item, List, Sources, Switch};
use crate::text::show;

const GH_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const GH_HOSTS: [&str; 3] = ["github.com", "api.github.com", "uploads.github.com"];
/// How many allowed hosts are compared with the limits for a note; each takes a pass over them.
const MAX_COMPARED: usize = 100;
/// A shorter value could be part of any variable by chance.
const MIN_RECOGNISED: usize = 8;

/// The switches, the lists of hosts and the upstream proxy.
pub(super) fn rules(
    draft: &mut Draft, request: &Request, sources: &Sources,
) -> Result<NetworkPolicy> {
    let off = |key, written| {
        let decision = sources.switch(key);
        (!decision.on)
            .then_some(network::Switch { written: Cow::Borrowed(written), source: decision.source })
    };
    let flag = |given: bool, written| {
        given.then_some(network::Switch { written: Cow::Borrowed(written), source: Source::Flag })
    };
    let no_network = flag(request.no_network, "--no-network");
    let mut policy = NetworkPolicy {
        no_outbound: off(Switch::AllowOutbound, "allowOutbound: false").or(no_network.clone()),
        no_local: off(Switch::AllowLocalNetwork, "allowLocalNetwork: false")
            .or(no_network)
            .or(flag(request.no_local_network, "--no-local-network")),
        upstream: upstream(draft, sources)?,
        ..NetworkPolicy::default()
    };
    for (file, items) in sources.lists(List::BlockedHosts) {
        policy.blocked.extend(from_items(items, file.source)?);
    }
    policy.blocked.extend(from_flags("--block-host", &request.block_host)?);

    let mut own = from_flags("--allow-host", &request.allow_host)?;
    for (file, items) in sources.lists(List::AllowedHosts) {
        let rules = from_items(items, file.source)?;
        match file.source {
            Source::User => own.extend(rules),
            Source::Project if rules.is_empty() => {}
            source => policy.allowed.push(AllowList { rules, limit: Some(source) }),
        }
    }
    own.iter().take(MAX_COMPARED).for_each(|rule| note_if_idle(draft, &policy, rule));
    if !own.is_empty() {
        policy.allowed.push(AllowList { rules: own, limit: None });
    }
    Ok(policy)
}

fn from_items(items: &[Item], source: Source) -> Result<Vec<HostRule>> {
    let parse = |item: &Item| HostRule::parse(&item.text, source).map_err(|why| item.error(why));
    items.iter().map(parse).collect()
}

fn from_flags(flag: &str, hosts: &[String]) -> Result<Vec<HostRule>> {
    let parse = |host: &String| {
        HostRule::parse(host, Source::Flag).context(format_args!("{flag} {}", show(host)))
    };
    hosts.iter().map(parse).collect()
}

fn note_if_idle(draft: &mut Draft, policy: &NetworkPolicy, rule: &HostRule) {
    let excludes = |list: &&AllowList| !list.rules.iter().any(|limit| limit.overlaps(rule));
    let limit = policy.allowed.iter().find(excludes).and_then(|list| list.limit);
    let problem = match (limit, policy.is_off()) {
        (Some(source), _) => format!("is outside the limit in {}", source.label()),
        (None, true) if rule.source == Source::Flag => "has no effect: the network is off".into(),
        _ => return,
    };
    let notes = if rule.source == Source::Flag { &mut draft.warnings } else { &mut draft.notes };
    notes.push(format!("the allowed host {} {problem}", show(&rule.written)));
}

fn upstream(draft: &Draft, sources: &Sources) -> Result<Option<(Upstream, Source)>> {
    let Some((proxy, source)) = sources.proxy()? else { return Ok(None) };
    let Some(url) = proxy.url else { return Ok(None) };
    // The message leaves the URL out, as it may hold a password.
    let mut upstream =
        Upstream::parse(&url.text).context(format_args!("{url}: the proxy's URL"))?;
    if let Some(user) = proxy.username {
        // A password that is wholly `${NAME}`, or `$NAME` of a variable that is set, is its value.
        let written = proxy.password.unwrap_or_default();
        let braced = written.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let password =
            match braced.or(written.strip_prefix('$')).and_then(|name| draft.host.var(name)) {
                Some(value) => value.to_string_lossy().into(),
                None if braced.is_some() => {
                    return Err(format!("{} is not set", show(&written)))
                        .context(format_args!("{url}: the proxy's password"));
                }
                None => written,
            };
        upstream.login = Some((user, Secret(password)));
    }
    Ok(Some((upstream, source)))
}

/// The credentials that get stand-ins, with the real values of those that are in `env`.
pub(super) fn credentials(
    draft: &mut Draft, sources: &Sources, git: Option<&GitDirs>, env: &Variables,
) -> Result<Vec<Credential>> {
    let mut wanted = std::collections::BTreeMap::new();
    for (name, items) in &sources.user.credentials {
        let hosts = from_items(items, Source::User)?;
        if let Some(index) = hosts.iter().position(|rule| rule.hosts == Hosts::Any) {
            return Err(items[index].error("every host would get the real value; name the hosts"));
        }
        wanted.insert(name.as_str(), hosts);
    }
    let value = |name: &str| {
        let value = env.get(OsStr::new(name))?.to_str()?.trim();
        (!value.is_empty()).then(|| Secret(value.into()))
    };
    let mut credentials = Vec::new();
    if sources.switch(Switch::AuthGh).on {
        let hosts: Vec<_> =
            GH_HOSTS.into_iter().flat_map(|h| HostRule::parse(h, Source::User)).collect();
        for name in GH_VARIABLES.into_iter().filter(|name| value(name).is_some()) {
            wanted.entry(name).or_default().extend(hosts.clone());
        }
        if value("GH_TOKEN").is_none() {
            let alias = value("GITHUB_TOKEN").map(|real| Origin::Variable("GH_TOKEN".into(), real));
            credentials.push(Credential { origin: alias.unwrap_or(Origin::Gh), hosts });
        }
    }
    for (name, hosts) in wanted {
        match value(name) {
            Some(real) => {
                credentials.push(Credential { origin: Origin::Variable(name.into(), real), hosts })
            }
            None => draft.notes.push(format!("{} is not set, so it has no stand-in", show(name))),
        }
    }
    if let Some(git) = git.filter(|_| sources.switch(Switch::AuthGit).on) {
        credentials.extend(remotes(draft, git));
    }
    Ok(credentials)
}

/// One credential for each host that the repository has an HTTPS remote at.
fn remotes(draft: &Draft, git: &GitDirs) -> Vec<Credential> {
    let content = draft.host.disk.read(&git.common.join("config")).unwrap_or_default();
    let config = GitConfig::parse(&content).unwrap_or_default();
    let urls = config.paths("remote", "pushurl").chain(config.paths("remote", "url"));
    let mut seen = foldhash::HashSet::default();
    let credential = |url: PathBuf| {
        let url = Url::parse(url.to_str()?).ok().filter(|url| url.scheme() == "https")?;
        let target = Endpoint::of_url(&url).ok().filter(|target| seen.insert(target.clone()))?;
        let hosts = vec![HostRule::parse(&target.to_string(), Source::User).ok()?];
        Some(Credential { origin: Origin::Git(url), hosts })
    };
    urls.filter_map(credential).collect()
}

/// Takes the real values out of `env`, under whatever name, and gives the names that get no
/// stand-in instead.
pub(super) fn withhold(env: &mut Variables, network: &NetworkPolicy) -> Vec<OsString> {
    let variables = network.credentials.iter().filter_map(|credential| match &credential.origin {
        Origin::Variable(name, Secret(real)) => Some((name, real)),
        Origin::Gh | Origin::Git(_) => None,
    });
    for (name, _) in variables.clone() {
        env.remove(OsStr::new(name));
    }
    let login = network.upstream.as_ref().and_then(|(upstream, _)| upstream.login.as_ref());
    let reals = variables.map(|(_, real)| real).chain(login.map(|(_, Secret(password))| password));
    let reals = reals.filter(|real| real.len() >= MIN_RECOGNISED);
    let is_copy = |_: &OsString, value: &mut OsString| {
        reals.clone().any(|real| value.to_string_lossy().contains(real))
    };
    env.extract_if(.., is_copy).map(|(name, _)| name).collect()
}

/// Those of the granted `sockets` that no deny covers.
pub(super) fn undenied(draft: &mut Draft, policy: &Policy, sockets: Vec<PathBuf>) -> Vec<PathBuf> {
    let is_shown = |socket: &PathBuf| policy.verdict_at(socket).level > Level::Denied;
    let (shown, denied) = sockets.into_iter().partition(is_shown);
    let warning =
        |socket: PathBuf| format!("the socket {} is denied, so it is not granted", show(&socket));
    draft.warnings.extend(Vec::into_iter(denied).map(warning));
    shown
}

/// Gives back the `withheld` variables that only say where a granted socket is.
pub(super) fn pass_socket_variables(
    draft: &Draft, env: &mut Variables, withheld: &mut Vec<OsString>, sockets: &[PathBuf],
) {
    let is_granted = |value: &&OsString| {
        let path = Path::new(value.to_str().unwrap_or_default().trim_start_matches("unix://"));
        !sockets.is_empty()
            && path.is_absolute()
            && sockets.contains(&draft.host.disk.trace(path).real)
    };
    withheld.retain(|name| {
        let value = draft.host.env.get(name).filter(is_granted);
        env.extend(value.map(|value| (name.clone(), value.clone())));
        value.is_none()
    });
}
