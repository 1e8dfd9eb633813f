//! The command's variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Request;
use super::draft::Draft;
use super::ecosystems::Ecosystem;
use super::host::Host;
use super::limits::Limits;
use crate::guard::names_secret;
use crate::policy::{Access, Case, Level, Policy, Source};
use crate::settings::{List, Sources};
use crate::text::show;
use crate::{Error, Result, os};

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// The caller's variables, with those that `--env` sets.
pub(super) fn requested(host: &Host, request: &Request) -> Result<Variables> {
    let mut env = host.env.clone();
    for flag in &request.env {
        match assignment(flag) {
            (name, _) if name.is_empty() => {
                return Err(Error::new(format_args!("--env {}: a name is missing", show(flag))));
            }
            (name, Some(value)) => drop(env.insert(name, value)),
            (_, None) => {}
        }
    }
    env.insert("PWD".into(), super::disk::normalise(&host.pwd).into());
    Ok(env)
}

fn assignment(flag: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = flag.as_encoded_bytes().splitn(2, |byte| *byte == b'=').map(os::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Takes out of `env` what looks like a credential and was not asked for, and gives those names.
pub(super) fn withhold(
    draft: &mut Draft, env: &mut Variables, request: &Request, sources: &Sources, limits: &Limits,
) -> Vec<OsString> {
    let flags = request.env.iter().map(|flag| assignment(flag).0);
    let saved = sources.items(List::PassEnv, Source::User).map(|item| item.text.clone().into());
    let asked: foldhash::HashSet<OsString> = flags.chain(saved).collect();
    let is_withheld = |name: &OsString, _: &mut OsString| {
        if !names_secret(name.as_encoded_bytes()) {
            return false;
        }
        let forbidden = asked.contains(name) && !limits.permit_variable(name);
        if forbidden {
            draft.warnings.push(format!("managed settings do not permit passing {}", show(name)));
        }
        forbidden || !asked.contains(name)
    };
    env.extract_if(.., is_withheld).map(|(name, _)| name).collect()
}

/// Points variables that name a temporary folder out of reach at the session's.
pub(super) fn redirect_temporary(draft: &Draft, env: &mut Variables, policy: &Policy) {
    for name in ["TMPDIR", "TMP", "TEMP"] {
        let Some(value) = env.get_mut(OsStr::new(name)) else { continue };
        let cursor = policy.walk(&draft.host.disk.trace(Path::new(value)).real, Case::USUAL);
        if cursor.is_private() || policy.verdict(&cursor).permits(Access::Write).is_err() {
            *value = "/tmp".into();
        }
    }
}

/// Leaves out a previous working directory that is out of sight. Shells look at it as they start,
/// and that refusal would come with a hint to grant it.
pub(super) fn forget_previous_directory(env: &mut Variables, policy: &Policy) {
    let name = OsStr::new("OLDPWD");
    if env.get(name).is_some_and(|dir| policy.verdict_at(dir.as_ref()).level < Level::Passage) {
        env.remove(name);
    }
}

/// Adds the options that the active ecosystems' tools need in a sandbox.
pub(super) fn add_options(env: &mut Variables, active: &[&Ecosystem]) {
    for (name, option) in active.iter().flat_map(|ecosystem| ecosystem.options) {
        let value = env.entry(name.into()).or_default();
        value.push(if value.is_empty() { "" } else { " " });
        value.push(option);
    }
}
