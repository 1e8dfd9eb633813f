//! A policy in the making. Every rule goes through here, where links are dealt with.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::disk::{Hop, Kind, Trace, normalise};
use super::host::Host;
use crate::policy::{Case, Effect, Level, Policy, Rule, Segment, Source, Target};
use crate::settings::Decision;
use crate::text::show;

/// Resolved folders, each standing for its subtree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Trees(HashSet<std::ffi::OsString>);

impl Trees {
    pub fn insert(&mut self, dir: impl Into<PathBuf>) {
        self.0.insert(dir.into().into());
    }

    pub fn covers(&self, path: &Path) -> bool {
        !self.0.is_empty() && path.ancestors().any(|dir| self.0.contains(dir.as_os_str()))
    }
}

pub(super) struct Draft<'h> {
    pub host: &'h Host,
    pub rules: Vec<Rule>,
    /// Where floating patterns match.
    pub scopes: Vec<PathBuf>,
    /// Where a sandboxed command can write, in this run or in one like it.
    pub exposed: Trees,
    /// What the report explains.
    pub notes: Vec<String>,
    /// What a run says on stderr.
    pub warnings: Vec<String>,
    /// While set, automatic grants may narrow this policy but add nothing to it.
    pub ceiling: Option<Policy>,
    /// Passages and tool directories, which need a rule only where nothing else shows them.
    implied: Vec<(PathBuf, Effect, Source)>,
    /// The effect of a grant at each granted path.
    granted: HashMap<std::ffi::OsString, Effect>,
}

impl<'h> Draft<'h> {
    pub fn new(host: &'h Host) -> Self {
        Self {
            host,
            rules: Vec::with_capacity(256),
            scopes: Vec::new(),
            exposed: Trees::default(),
            notes: Vec::new(),
            warnings: Vec::new(),
            ceiling: None,
            implied: Vec::new(),
            granted: HashMap::default(),
        }
    }

    /// Adds an automatic rule for a resolved path.
    pub fn add(&mut self, path: &Path, effect: Effect, source: Source) {
        if let Some(ceiling) = &self.ceiling {
            let cursor = ceiling.walk(path, Case::USUAL);
            let level = ceiling.verdict(&cursor).level;
            let matters = match effect {
                Effect::Blank | Effect::Read => level >= Level::ReadOnly,
                Effect::Write => level > Level::ReadOnly && self.nearest(path) != Some(effect),
                _ => false,
            };
            if !matters || cursor.is_private() {
                return;
            }
        }
        if matches!(effect, Effect::Passage | Effect::Tool) {
            self.implied.push((path.into(), effect, source));
        } else {
            self.push(path, Rule::new(Target::path(path), effect, source));
        }
    }

    /// Adds a rule whose target is `path`.
    pub fn push(&mut self, path: &Path, rule: Rule) {
        if rule.effect.grants() {
            // A folder that is granted at all is the host's, not the session's.
            let effect = self.granted.entry(path.into()).or_insert(rule.effect);
            *effect = rule.effect.min(*effect);
        }
        self.rules.push(rule);
    }

    /// Whether a sandboxed command could have made this link.
    pub fn could_plant(&self, hop: &Hop) -> bool {
        hop.link.parent().is_some_and(|dir| self.exposed.covers(dir))
    }

    /// Whether a resolved path holds, or is within, something that has a built-in protection.
    pub fn is_protected(&self, path: &Path) -> bool {
        let path = Target::path(path).segments;
        let matches = |(segment, name): (&Segment, &Segment)| match (segment, name) {
            (Segment::Glob(glob), Segment::Name(name)) => {
                glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(&name.to_string_lossy()))
            }
            _ => segment == name,
        };
        let mut built_in = self.rules.iter().filter(|rule| rule.source == Source::BuiltIn);
        built_in.any(|Rule { target, .. }| {
            if target.floating {
                return path.contains(&target.segments[0]);
            }
            target.segments.iter().take_while(|s| **s != Segment::AnyDepth).zip(&path).all(matches)
        })
    }

    /// The first link on the way that a sandboxed command could have made.
    pub fn planted<'t>(&self, trace: &'t Trace) -> Option<&'t Hop> {
        trace.hops.iter().find(|hop| self.could_plant(hop))
    }

    /// Shows the links that lead to a grant, so that it works under each of its spellings.
    pub fn show_way(&mut self, trace: &Trace, source: Source) {
        for path in trace.hops.iter().map(|hop| &hop.link).chain(&trace.detours) {
            self.add(path, Effect::Passage, source);
        }
    }

    /// Where `path` leads, if it may be granted without the user's word.
    pub fn vet(&mut self, path: &Path) -> Option<Trace> {
        let trace = self.host.disk.trace(path);
        if let Some(hop) = self.planted(&trace) {
            if trace.kind != Kind::Missing && !self.is_shown(&trace.real) {
                self.notes.push(format!(
                    "{} is not granted: a sandboxed command could have made the link {}",
                    show(&trace.real),
                    show(&hop.link)
                ));
            }
            return None;
        }
        (path.is_absolute() && !self.host.is_too_wide(&trace.real)).then_some(trace)
    }

    /// Grants `path` automatically if it exists, and gives it with links resolved.
    pub fn grant(&mut self, path: &Path, effect: Effect, source: Source) -> Option<PathBuf> {
        let trace = self.vet(path).filter(|trace| match trace.kind {
            Kind::Dir => effect != Effect::Blank,
            _ => trace.kind == Kind::File,
        })?;
        self.show_way(&trace, source);
        self.add(&trace.real, effect, source);
        Some(trace.real)
    }

    /// Applies a restriction to `path` under each spelling from the written one to its target, and
    /// freezes the links between them. `aim` gives the targets for one spelling.
    pub fn restrict(&mut self, path: &Path, rule: &Rule, aim: impl Fn(Target) -> Vec<Target>) {
        let trace = self.host.disk.trace(path);
        let mut add = |path: &Path| {
            let targets = aim(Target::path(path)).into_iter();
            self.rules.extend(targets.map(|target| Rule { target, ..rule.clone() }));
        };
        add(&trace.real);
        for hop in &trace.hops {
            add(&normalise(&hop.link.join(&hop.rest)));
        }
        let liftable = matches!(rule.effect, Effect::Protect | Effect::ProtectWrites);
        let effect = if liftable { Effect::ProtectWrites } else { Effect::Seal };
        for hop in &trace.hops {
            let target = Target::path(&hop.link);
            self.rules.push(Rule { target, effect, entry: None, ..rule.clone() });
        }
    }

    /// Adds a built-in restriction of one path.
    pub fn protect(&mut self, path: &Path, effect: Effect, written: impl Into<String>) {
        self.restrict(path, &built_in(effect, written), |target| vec![target]);
    }

    /// Whether a grant made so far shows the host's `path`.
    pub fn is_shown(&self, path: &Path) -> bool {
        self.nearest(path).is_some_and(|effect| effect != Effect::Private)
    }

    fn nearest(&self, path: &Path) -> Option<Effect> {
        path.ancestors().find_map(|dir| self.granted.get(dir.as_os_str())).copied()
    }

    /// Runs `step` with `host` in place of the caller's surroundings.
    pub fn on(&mut self, host: &'h Host, step: impl FnOnce(&mut Self)) {
        let callers = std::mem::replace(&mut self.host, host);
        step(self);
        self.host = callers;
    }

    /// Whether a grant made so far lets a command change `path`.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.nearest(path) == Some(Effect::Write)
    }

    /// Runs `grant` as the switch for its group of automatic grants says. A group that is forced
    /// off keeps its read-only parts within wider grants, or forcing it off would widen access.
    pub fn switched(&mut self, switch: &Decision, grant: impl FnOnce(&mut Self)) {
        if switch.on || switch.is_forced() {
            self.ceiling = (!switch.on).then(|| Policy::new(self.rules.clone(), &self.scopes));
            grant(self);
            self.ceiling = None;
        }
    }

    /// Compiles the policy. Rules that change nothing are left out: the report stays short, and
    /// more runs have equal rules and so share a warm view.
    pub fn compile(&mut self) -> Policy {
        let mut implied = std::mem::take(&mut self.implied);
        implied.sort_unstable_by_key(|(path, effect, by)| (*effect, path.as_os_str().len(), *by));
        for (path, effect, source) in implied {
            // A tool directory never stands in for the session's own `/tmp`.
            if !self.is_shown(&path) && !self.granted.contains_key(path.as_os_str()) {
                self.push(&path, Rule::new(Target::path(&path), effect, source));
            }
        }
        if cfg!(windows) {
            // Unix's own paths, such as `/tmp`, name nothing there.
            self.rules.retain(|rule| rule.target.floating || rule.target.to_path().is_absolute());
        }
        Policy::new(std::mem::take(&mut self.rules), &self.scopes)
    }
}

/// A rule of vfsbox's own that has no target yet.
pub(super) fn built_in(effect: Effect, written: impl Into<String>) -> Rule {
    let rule = Rule::new(Target::anywhere(), effect, Source::BuiltIn);
    Rule { written: Some(written.into()), ..rule }
}

/// The targets of one of vfsbox's own patterns beneath `base`.
pub(super) fn beneath(base: &Target, pattern: &str) -> Vec<Target> {
    base.join(pattern).expect("built-in patterns are valid")
}
