//! `vfsbox policy`: the effective policy, as data that is printed as JSON or as text.

mod render;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{print, status};
use crate::error::{Context, Result};
use crate::policy::network::{HostRule, NetworkPolicy, Origin};
use crate::policy::{Effect, Level, Policy, Rule, Source};
use crate::resolve::{Request, Resolved, Server, ServerKind, resolve};
use crate::settings::Switch;
use crate::text::{show, show_json};

/// How many denied files that git tracks are named.
const TRACKED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Show the policy of this MCP or language server
    #[arg(long, value_name = "SERVER")]
    name: Option<String>,
    /// The command to show the policy for; it is not run
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    cmd: Vec<OsString>,
    #[command(flatten)]
    request: Request,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let kind = ServerKind::Mcp;
        let server = self.name.map(|name| Server { name, kind });
        let resolved = resolve(&Request { command: self.cmd, server, ..self.request })?;
        let out = if self.json {
            let json =
                serde_json::to_string(&Report::new(&resolved)).context("cannot write JSON")?;
            format!("{}\n", show_json(&json))
        } else {
            text(&resolved)
        };
        print(&out).map(|()| ExitCode::SUCCESS)
    }
}

/// The report for a person, with colour.
pub(super) fn text(resolved: &Resolved) -> String {
    let body = resolved.enabled.then(|| render::text(&Report::new(resolved), &resolved.home));
    status::headline(resolved) + &body.unwrap_or_default()
}

#[derive(Default, Serialize)]
struct Report {
    v: u8,
    enabled: bool,
    cwd: String,
    rules: Vec<Line>,
    /// Git's files, whose changes are checked.
    guarded: Vec<Line>,
    /// The `!` entries.
    exceptions: Vec<Line>,
    sockets: Vec<String>,
    tools: Vec<String>,
    withheld: Vec<String>,
    network: Map<String, Value>,
    capabilities: Map<String, Value>,
    /// The keys of `network` and `capabilities` whose values an administrator set.
    managed: Vec<&'static str>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Line {
    #[serde(serialize_with = "lossy")]
    path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    access: Option<Class>,
    source: Source,
    /// As its author wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<&'static str>,
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Class {
    ReadWrite,
    ReadOnly,
    Denied,
}

impl Class {
    fn of(level: Level) -> Self {
        match level {
            Level::Guarded(_) | Level::Writable => Self::ReadWrite,
            Level::Blanked | Level::ReadOnly => Self::ReadOnly,
            Level::Hidden | Level::Denied | Level::Passage => Self::Denied,
        }
    }
}

impl Line {
    fn new(rule: &Rule, access: Option<Class>, remark: Option<&'static str>) -> Self {
        let (path, source) = (rule.target.to_path(), rule.source);
        Self { path, access, source, rule: rule.written.clone(), remark }
    }
}

/// The line for a rule that grants or restricts, unless another rule overrides it.
fn effective(policy: &Policy, rule: &Rule) -> Option<Line> {
    let (class, remark) = match rule.effect {
        Effect::Write => (Class::ReadWrite, None),
        Effect::Private => (Class::ReadWrite, Some("the session's own")),
        Effect::Read | Effect::Tool | Effect::ProtectWrites => (Class::ReadOnly, None),
        Effect::Blank => (Class::ReadOnly, Some("secrets blanked")),
        Effect::Restrict | Effect::Seal => (Class::ReadOnly, Some("where granted")),
        Effect::Deny | Effect::Protect => (Class::Denied, None),
        Effect::Passage | Effect::Guard(_) | Effect::Except => return None,
    };
    let line = Line::new(rule, Some(class), remark);
    let verdict = policy.verdict_at(&line.path);
    let holds = match rule.effect {
        _ if !rule.target.is_literal() => true,
        Effect::Blank | Effect::Private => verdict.rule == Some(rule),
        effect if effect.grants() => Class::of(verdict.level) == class,
        _ => Class::of(verdict.level) >= class,
    };
    holds.then_some(line)
}

impl Report {
    fn new(resolved: &Resolved) -> Self {
        let cwd = resolved.cwd.to_string_lossy().into();
        let mut report = Self { v: 1, enabled: resolved.enabled, cwd, ..Self::default() };
        if !resolved.enabled {
            return report;
        }
        let mut lines = BTreeMap::new();
        for rule in resolved.policy.rules() {
            match (rule.effect, effective(&resolved.policy, rule)) {
                (Effect::Guard(_), _) => report.guarded.push(Line::new(rule, None, None)),
                (Effect::Except, _) => report.exceptions.push(Line::new(rule, None, None)),
                // A read-only entry is a grant and a restriction, and the grant comes first.
                (_, Some(line)) => {
                    lines.entry((line.source, line.access, line.path.clone())).or_insert(line);
                }
                (_, None) => {}
            }
        }
        report.rules = lines.into_values().collect();
        report.sockets =
            resolved.sockets.iter().map(|path| path.to_string_lossy().into()).collect();
        report.tools.clone_from(&resolved.tools);
        report.withheld =
            resolved.withheld.iter().map(|name| name.to_string_lossy().into()).collect();
        report.add_network(&resolved.network);
        for (key, switch) in [
            ("addCurrentWorkingDirectory", Switch::AddCurrentWorkingDirectory),
            ("allowDevToolAccess", Switch::AllowDevToolAccess),
            ("allowBypass", Switch::AllowBypass),
            ("sandboxMcpServers", Switch::SandboxMcpServers),
            ("sandboxLspServers", Switch::SandboxLspServers),
        ] {
            let decision = resolved.sources.switch(switch);
            report.capabilities.insert(key.into(), decision.on.into());
            report.managed.extend((decision.source == Source::Managed).then_some(key));
        }

        report.notes = [&resolved.warnings[..], &resolved.notes].concat();
        let tracked = resolved.denied_but_tracked();
        report.notes.extend(tracked.iter().take(TRACKED).map(|file| {
            format!(
                "{} is denied, but git tracks it: its content is readable in the repository",
                show(file)
            )
        }));
        let more = tracked.len().saturating_sub(TRACKED);
        report.notes.extend((more > 0).then(|| format!("git tracks {more} more denied files")));
        report
    }

    fn add_network(&mut self, network: &NetworkPolicy) {
        let mut set = |key: &'static str, value: Value, managed: bool| {
            self.network.insert(key.into(), value);
            self.managed.extend(managed.then_some(key));
        };
        let is_managed = |source| source == Source::Managed;
        let written =
            |rules: &[HostRule]| rules.iter().map(|rule| rule.written.clone()).collect::<Value>();
        for (key, off) in
            [("allowOutbound", &network.no_outbound), ("allowLocalNetwork", &network.no_local)]
        {
            set(key, off.is_none().into(), off.as_ref().is_some_and(|off| is_managed(off.source)));
        }
        let (limits, own): (Vec<_>, Vec<_>) =
            network.allowed.iter().partition(|list| list.limit.is_some());
        if let Some(own) = own.first() {
            set("allowedHosts", written(&own.rules), false);
        }
        if !limits.is_empty() {
            let managed = limits.iter().any(|list| list.limit.is_some_and(is_managed));
            set("hostLimits", limits.iter().map(|list| written(&list.rules)).collect(), managed);
        }
        if !network.blocked.is_empty() {
            let managed = network.blocked.iter().any(|rule| is_managed(rule.source));
            set("blockedHosts", written(&network.blocked), managed);
        }
        if let Some((proxy, source)) = &network.upstream {
            set("proxy", proxy.to_string().into(), is_managed(*source));
        }
        let credentials = network.credentials.iter().map(|credential| {
            let name = match &credential.origin {
                Origin::Variable(name, _) => name.clone(),
                Origin::Gh => "gh".into(),
                Origin::Git(url) => format!("git {}", url.host_str().unwrap_or_default()),
            };
            (name, written(&credential.hosts))
        });
        if !network.credentials.is_empty() {
            set("credentials", json!(credentials.collect::<Map<_, _>>()), false);
        }
    }
}
