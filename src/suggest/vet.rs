//! Whether a grant would work, and whether vfsbox may be the one to propose it.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::place::Places;
use super::{Advice, Caution, Grant};
use crate::audit::{Denial, Op};
use crate::policy::network::Endpoint;
use crate::policy::{Access, Case, Effect, Level, Policy, Reason, Rule, Source, Target};
use crate::resolve::{Resolved, canonical, resolve};
use crate::{guard, os, text};

/// How much of a file is searched for secrets.
const SAMPLE: u64 = 16 << 10;
const FORBIDDEN: &str = "managed settings do not permit granting it";

pub(super) struct Vetter<'a> {
    resolved: &'a Resolved,
    places: &'a Places<'a>,
    /// The policy as if everything were granted. Only what a grant does not simply lift is left.
    opened: Policy,
    /// The policy with each ecosystem that has been tried.
    with_tools: RefCell<HashMap<&'static str, Option<Arc<Policy>>>>,
}

impl<'a> Vetter<'a> {
    pub fn new(resolved: &'a Resolved, places: &'a Places<'a>) -> Self {
        let lasting = |rule: &&Rule| {
            let is_lifted = matches!(
                rule.effect,
                Effect::Restrict | Effect::Private | Effect::Read | Effect::Tool
            );
            !is_lifted || rule.is_configured_grant()
        };
        let rules = resolved.policy.rules().iter().filter(lasting).cloned();
        let everything = Rule::new(Target::path("/"), Effect::Write, Source::System);
        Self {
            resolved,
            places,
            with_tools: RefCell::default(),
            opened: Policy::new(rules.chain([everything]).collect(), ["/"]),
        }
    }

    pub fn advise(&self, denial: &Denial) -> Advice {
        if denial.is_network() {
            return self.advise_on_host(denial);
        }
        if denial.reason == Reason::Protected && denial.rule.is_none() {
            return Advice::Respect;
        }
        let (path, access) = (Path::new(&denial.path), denial.access);
        let policy = &self.resolved.policy;
        let cursor = policy.walk(path, Case::USUAL);
        let verdict = policy.verdict(&cursor);
        let is_checked = matches!(verdict.level, Level::Guarded(_) | Level::Blanked);
        let is_pinned = matches!(denial.op, Op::Rename | Op::Symlink | Op::Link)
            && policy.pinned_by(&cursor).is_some();
        if verdict.permits(access).is_ok() && !is_checked && !cursor.is_private() {
            return if is_pinned || denial.reason == Reason::Denied {
                Advice::Respect
            } else {
                Advice::Allowed
            };
        }
        if denial.reason == Reason::Denied {
            return Advice::Respect;
        }

        // A refusal stops at the first link that is not granted, and the rest lies at its target.
        let real = canonical(path);
        let obstacle = self.obstacle(path, access).or_else(|| self.obstacle(&real, access));
        if let Some(advice) = obstacle.or_else(|| self.restriction(verdict.rule?, access)) {
            return advice;
        }
        if real.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return self.by_hand(Grant::Socket(real), Caution::Escape);
        }
        if access == Access::Write && self.resolved.is_tool_configuration(&real) {
            return self.by_hand(grant_of(&real, access), Caution::Escape);
        }
        if let Some(tool) = self.tool(&real, access) {
            return Advice::Propose(vec![tool]);
        }
        let grants = self.places.needed(denial);
        match grants.iter().find_map(|grant| self.objection(grant)) {
            Some(advice) => advice,
            None if holds_secrets(&real) => {
                self.by_hand(grant_of(&real, access), Caution::Credentials)
            }
            None => Advice::Propose(grants),
        }
    }

    /// The ecosystem that would have given `access` to `path`, had the command been known to use it.
    fn tool(&self, path: &Path, access: Access) -> Option<Grant> {
        let name = self.resolved.tool_for(path, access)?;
        let mut with_tools = self.with_tools.borrow_mut();
        let policy = with_tools.entry(name).or_insert_with(|| {
            let mut request = self.resolved.request.clone();
            request.tool.push(name.into());
            resolve(&request).ok().map(|resolved| resolved.policy)
        });
        let policy =
            policy.as_ref().filter(|policy| policy.verdict_at(path).permits(access).is_ok())?;
        let added = |rule: &&Rule| {
            rule.source == Source::DevTools
                && self.resolved.policy.rules().binary_search(rule).is_err()
        };
        let saved = |rule: &Rule| {
            let place = rule.target.to_path();
            match rule.effect {
                Effect::Write => Some(Grant::Write { is_folder: !place.is_file(), path: place }),
                // A rule in the settings would give the file with its secrets.
                Effect::Tool | Effect::Blank if !holds_secrets(&place) => Some(Grant::Read(place)),
                _ => None,
            }
        };
        let paths =
            policy.rules().iter().filter(added).flat_map(|rule| match rule.target.is_literal() {
                true => Vec::from_iter(saved(rule)),
                false => matches_of(&rule.target).collect(),
            });
        let is_used = |grant: &Grant| {
            grant.opens().is_some_and(|(place, _)| place.exists() || path.starts_with(place))
        };
        let paths = paths.filter(|grant| is_used(grant) && self.objection(grant).is_none());
        Some(Grant::Tool { name: name.into(), paths: paths.collect() })
    }

    fn advise_on_host(&self, denial: &Denial) -> Advice {
        let Ok(target) = Endpoint::parse(&denial.path.to_string_lossy(), 443) else {
            return Advice::Respect;
        };
        let mut policy = self.resolved.network.clone();
        if denial.reason == Reason::Denied {
            return Advice::Respect;
        } else if policy.judge(&target, None).is_ok() {
            return Advice::Allowed;
        }
        policy.allowed.retain(|list| list.limit.is_some());
        match policy.judge(&target, None) {
            Err(refusal) => {
                let whose = refusal.source.map_or("the settings", Source::label);
                Advice::Decline(format!("{whose} do not permit it"))
            }
            Ok(_) => Advice::Propose(vec![Grant::Host(target.to_rule())]),
        }
    }

    /// What stands against proposing `grant`, if anything does.
    pub fn objection(&self, grant: &Grant) -> Option<Advice> {
        let (path, access) = grant.opens()?;
        let real = canonical(path);
        let decline = |why: &str| Some(Advice::Decline(why.into()));
        if self.places.is_too_wide(path) || self.places.is_too_wide(&real) {
            let path = text::quote_path(&real, &self.resolved.home);
            decline(&format!("it would take all of {path}, which is too much to propose"))
        } else if !self.resolved.limits.permit(access, &real) {
            decline(FORBIDDEN)
        } else if let Some(advice) =
            self.obstacle(path, access).or_else(|| self.obstacle(&real, access))
        {
            Some(advice)
        } else if access == Access::Write && is_in_git_dir(&real) {
            Some(self.by_hand(grant.clone(), Caution::Escape))
        } else if access == Access::Write
            && !real.ancestors().find(|path| path.exists()).is_some_and(os::is_writable)
        {
            decline("you cannot write there outside the sandbox either")
        } else if access == Access::Read && !real.exists() {
            decline("it does not exist")
        } else {
            None
        }
    }

    /// The advice for a path that a wider grant would not open.
    fn obstacle(&self, path: &Path, access: Access) -> Option<Advice> {
        let verdict = self.opened.verdict_at(path);
        let rule = verdict.rule?;
        let protected = || {
            // A grant needs something that exists, so for a new name it is the protected folder's.
            let is_protected = |above: &&Path| self.opened.verdict_at(above).rule == Some(rule);
            let folder = path.ancestors().take_while(is_protected).find(|above| above.exists());
            grant_of(folder.unwrap_or(path), access)
        };
        match (rule.effect, access) {
            (Effect::Deny, _) | (Effect::Seal, Access::Write) => {
                let (written, source) =
                    (rule.written.as_deref().unwrap_or("a rule"), rule.source.label());
                Some(Advice::Decline(format!(
                    "no grant overrides {} ({source})",
                    text::show(written)
                )))
            }
            (Effect::Protect, _) if rule.source == Source::DevTools => Some(Advice::Respect),
            (Effect::Protect | Effect::Blank, _) => {
                Some(self.by_hand(protected(), Caution::Credentials))
            }
            // What installs a hook also moves the old one aside.
            (Effect::ProtectWrites, Access::Write)
                if path.parent().is_some_and(|dir| dir.ends_with("hooks"))
                    && rule.entry.is_some() =>
            {
                Some(self.by_hand(Grant::folder(path.parent()?), Caution::Escape))
            }
            (Effect::ProtectWrites | Effect::Guard(_), Access::Write) => {
                Some(self.by_hand(protected(), Caution::Escape))
            }
            _ => None,
        }
    }

    /// The advice for a write that the user's own read-only rule refused.
    fn restriction(&self, rule: &Rule, access: Access) -> Option<Advice> {
        if access != Access::Write || rule.effect != Effect::Restrict {
            return None;
        }
        let Some(written) = rule.written.clone().filter(|_| rule.target.is_literal()) else {
            return Some(Advice::Respect);
        };
        let grant =
            Grant::Upgrade { path: rule.target.to_path(), rule: written, source: rule.source };
        Some(self.objection(&grant).unwrap_or(Advice::Propose(vec![grant])))
    }

    fn by_hand(&self, grant: Grant, caution: Caution) -> Advice {
        match grant.opens() {
            Some((path, access)) if !self.resolved.limits.permit(access, &canonical(path)) => {
                Advice::Decline(FORBIDDEN.into())
            }
            _ => Advice::ByHand(grant, caution),
        }
    }
}

/// Grants of the files that a tool's pattern now matches. Settings cannot grant a pattern.
fn matches_of(pattern: &Target) -> impl Iterator<Item = Grant> + use<> {
    let found = glob::glob(&pattern.to_path().to_string_lossy()).into_iter().flatten().flatten();
    found.map(|path| grant_of(&path, Access::Write))
}

/// A grant that starts inside a git directory comes without the guards on hooks and configuration.
fn is_in_git_dir(path: &Path) -> bool {
    path.ancestors().any(|dir| {
        dir.ends_with(".git") || dir.join("HEAD").is_file() && dir.join("objects").is_dir()
    })
}

fn grant_of(path: &Path, access: Access) -> Grant {
    match access {
        Access::Read => Grant::Read(path.into()),
        _ => Grant::Write { path: path.into(), is_folder: path.is_dir() },
    }
}

/// Whether a file that no protection lists looks like a credential, by its name or its content.
fn holds_secrets(path: &Path) -> bool {
    let extension = path.extension().and_then(|end| end.to_str()).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    // In source code, `token = ...` is a variable.
    let is_settings = matches!(
        extension,
        "" | "json" | "toml" | "yaml" | "yml" | "ini" | "cfg" | "conf" | "xml" | "properties"
    );
    let mut sample = Vec::new();
    if !path.is_file()
        || File::open(path).and_then(|file| file.take(SAMPLE).read_to_end(&mut sample)).is_err()
    {
        return false;
    }
    matches!(extension, "p12" | "pfx" | "jks" | "kdbx")
        || name == b".env"
        || name.starts_with(b".env.")
        || sample.contains_str("PRIVATE KEY-----")
        || is_settings && (guard::names_secret(name) || guard::blank(path, &sample) != sample)
}
