//! The rules for files.
//!
//! Precedence stays the policy's business. The places that rules name are visited outermost first,
//! and each gets, for its whole subtree, the policy's verdict there. What is left to say is where
//! patterns match beneath it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::profile::{Profile, all, any, not};
use super::regex::{self, ANY_DEPTH, ANY_NAME, Fit, UNUSUAL};
use crate::Result;
use crate::policy::{Case, Effect, Level, Policy, Rule, Segment, Source, Target, fold};

// An allow undoes a deny only if both name the operation in the same way.
pub(super) const STAT: &str = "file-read-metadata file-test-existence";
pub(super) const READ: &str =
    "file-read-data file-read-xattr file-map-executable file-clone process-exec";
pub(super) const WRITE: &str = "file-write* file-link";

/// Ends an expression that matches a name and all beneath it.
pub(super) const SUBTREE: &str = "(/|$)";
const NOT_A_FOLDER: &str = "(require-not (vnode-type DIRECTORY))";

/// The ways in which the rest of a pattern can still match.
type Tails<'p> = BTreeSet<&'p [Segment]>;

/// A rule that is not one path, and its pattern after the names that it starts with.
type Rooted<'p> = (&'p Rule, Vec<Segment>);

pub(super) fn emit(
    profile: &mut Profile, policy: &Policy, has_no_secrets: &dyn Fn(&Path) -> bool,
) -> Result<()> {
    // With each place, whether it can allow more than the place around it.
    let mut places = BTreeMap::<(Vec<String>, PathBuf), bool>::new();
    let mut patterns = BTreeMap::<Vec<String>, Vec<Rooted>>::new();
    let mut scratch = BTreeMap::<PathBuf, Vec<Segment>>::new();
    let mut passages = BTreeSet::new();
    for rule in policy.rules() {
        for (root, pattern) in roots(policy, &rule.target) {
            let (names, path) = (folded_names(&root), root.to_path());
            if rule.effect.grants() || rule.effect == Effect::Passage {
                passages.extend(path.ancestors().map(Path::to_owned));
            }
            if let (Effect::Write, [name]) = (rule.effect, &pattern[..]) {
                scratch.entry(path.clone()).or_default().push(name.clone());
            } else if !pattern.is_empty() && !rule.effect.grants() {
                patterns.entry(names.clone()).or_default().push((rule, pattern));
            }
            *places.entry((names, path)).or_default() |=
                rule.effect.grants() || rule.effect == Effect::Except;
        }
    }

    for ((names, path), reopens) in &places {
        let cursor = policy.walk(path, Case::Folded);
        let level = match policy.verdict(&cursor).level {
            // There is no way to put another folder here; the session's is reached by `TMPDIR`.
            _ if cursor.is_private() => Level::Hidden,
            Level::Blanked if has_no_secrets(path) => Level::ReadOnly,
            level => level,
        };
        let (readable, writable) = (level >= Level::ReadOnly, level > Level::ReadOnly);
        let visible = !matches!(level, Level::Hidden | Level::Passage);
        let subtree = [profile.path("subpath", path)];
        for (operations, allowed) in [(STAT, visible), (READ, readable), (WRITE, writable)] {
            match allowed {
                true if *reopens => profile.allow(operations, &subtree),
                true => {}
                false => profile.deny(operations, &subtree),
            }
        }
        if matches!(level, Level::Guarded(_)) {
            let file = all(&[profile.path("literal", path), NOT_A_FOLDER.into()]);
            profile.deny(WRITE, &[file]);
        }
        let granted = scratch.get(path).filter(|_| takes_grants(policy, path));
        for name in granted.into_iter().flatten() {
            let name = regex::of(std::slice::from_ref(name), Fit::Within) + SUBTREE;
            let beneath = Beneath { depth: names.len() };
            let (name, unusual) = (beneath.regex(profile, &name), beneath.regex(profile, UNUSUAL));
            let filter = all(&[subtree[0].clone(), name, not(&unusual)]);
            profile.allow(&[STAT, READ, WRITE].join(" "), &[filter]);
        }
        if readable || granted.is_some() {
            let place = Place::new(path, names, &patterns);
            place.restrict(profile, &subtree[0], *reopens, writable || granted.is_some())?;
        }
        profile.check_room(0)?;
    }

    passages.retain(|path| policy.verdict(&policy.walk(path, Case::Folded)).level > Level::Hidden);
    allow_passages(profile, passages.iter().map(PathBuf::as_path));
    Ok(())
}

/// Whether an automatic grant of a name in `folder` would be writable, for all that lies above it.
fn takes_grants(policy: &Policy, folder: &Path) -> bool {
    // No rule names this, as no file can have it.
    let name = folder.join("\0");
    let grant = Rule::new(Target::path(&name), Effect::Write, Source::DevTools);
    let rules = policy.rules().iter().cloned().chain([grant]).collect();
    let tried = Policy::new(rules, policy.scopes().iter().map(Target::to_path));
    tried.verdict(&tried.walk(&name, Case::Folded)).level == Level::Writable
}

/// Lets a path be resolved through `folders`. They cannot be listed, as that would show every name.
pub(super) fn allow_passages<'a>(profile: &mut Profile, folders: impl Iterator<Item = &'a Path>) {
    let folders: Vec<_> = folders.map(|folder| profile.path("literal", folder)).collect();
    profile.allow(STAT, &folders);
}

/// Splits `target` into the path that it starts with and the pattern beneath, once for each scope
/// if it floats.
pub(super) fn roots(policy: &Policy, target: &Target) -> Vec<(Target, Vec<Segment>)> {
    if target.floating {
        let pattern = [&[Segment::AnyDepth], &target.segments[..]].concat();
        return policy.scopes().iter().map(|scope| (scope.clone(), pattern.clone())).collect();
    }
    let names = target.segments.iter().take_while(|s| matches!(s, Segment::Name(_))).count();
    let (root, pattern) = target.segments.split_at(names);
    vec![(Target { floating: false, segments: root.to_vec() }, pattern.to_vec())]
}

fn folded_names(path: &Target) -> Vec<String> {
    let name = |segment: &Segment| match segment {
        Segment::Name(name) => Some(fold(name)),
        _ => None,
    };
    path.segments.iter().filter_map(name).collect()
}

/// Matches what is beneath a folder at `depth`. Paths stay out of expressions, so that Seatbelt
/// compares them as their file system does.
pub(super) struct Beneath {
    pub depth: usize,
}

impl Beneath {
    fn regex(&self, profile: &mut Profile, rest: &str) -> String {
        profile.regex(&format!("^{}{rest}", ANY_NAME.repeat(self.depth)))
    }

    /// Matches at least the paths that consist of `pattern` and then of the expression `end`.
    pub fn covering(&self, profile: &mut Profile, pattern: &[Segment], end: &str) -> String {
        let [close, loose] = [Fit::Covers, Fit::Loose].map(|fit| regex::of(pattern, fit) + end);
        let filter = self.regex(profile, &close);
        if close == loose {
            return filter;
        }
        any(&[filter, all(&[self.regex(profile, &loose), self.regex(profile, UNUSUAL)])])
    }
}

/// The patterns that start at or above one folder, as they stand there.
struct Place<'p> {
    beneath: Beneath,
    /// Each with whether it starts at this very folder.
    restrictions: Vec<(&'p Rule, Tails<'p>, bool)>,
    /// Each with whether it has matched already.
    exceptions: Vec<(&'p Rule, Tails<'p>, bool)>,
}

impl<'p> Place<'p> {
    fn new(
        path: &Path, names: &[String], patterns: &'p BTreeMap<Vec<String>, Vec<Rooted>>,
    ) -> Self {
        let depth = names.len();
        let (mut restrictions, mut exceptions) = (Vec::new(), Vec::new());
        for root in 0..=depth {
            for (rule, pattern) in patterns.get(&names[..root]).into_iter().flatten() {
                let (tails, matched) = advance(pattern, path.iter().skip(1 + root));
                match rule.effect {
                    Effect::Except => exceptions.push((*rule, tails, matched)),
                    _ => restrictions.push((*rule, tails, root == depth)),
                }
            }
        }
        Self { beneath: Beneath { depth }, restrictions, exceptions }
    }

    /// Denies what patterns match in `subtree`: all of them if an allow has just covered it.
    fn restrict(
        &self, profile: &mut Profile, subtree: &str, reopened: bool, writable: bool,
    ) -> Result<()> {
        let (mut hidden, mut frozen, mut bytes) = (BTreeSet::new(), BTreeSet::new(), 0);
        for (rule, tails, starts_here) in &self.restrictions {
            let hides = matches!(rule.effect, Effect::Deny | Effect::Protect);
            let exceptions = || self.exceptions.iter().filter(|(other, ..)| excepts(other, rule));
            let excepted = exceptions().any(|(.., matched)| *matched);
            if excepted || !(reopened || *starts_here) || !(hides || writable) {
                continue;
            }
            let exceptions: Tails = exceptions().flat_map(|(_, tails, _)| tails).copied().collect();
            for tail in tails {
                let filter = match rule.effect {
                    Effect::Guard(_) => {
                        all(&[self.beneath.covering(profile, tail, "$"), NOT_A_FOLDER.into()])
                    }
                    _ => self.matching(profile, tail, &exceptions),
                };
                bytes += filter.len();
                if hides { &mut hidden } else { &mut frozen }.insert(filter);
            }
            profile.check_room(bytes)?;
        }
        for (operations, filters) in [(&*[READ, WRITE].join(" "), hidden), (WRITE, frozen)] {
            if !filters.is_empty() {
                profile.deny(operations, &[all(&[subtree.into(), any(&Vec::from_iter(filters))])]);
            }
        }
        Ok(())
    }

    /// Where `pattern` matches before any of `exceptions` has, and beneath.
    fn matching(&self, profile: &mut Profile, pattern: &[Segment], exceptions: &Tails) -> String {
        let matches = self.beneath.covering(profile, pattern, SUBTREE);
        let has_any_depth = |pattern: &[Segment]| pattern.contains(&Segment::AnyDepth);
        let mut excepted = Vec::new();
        for &exception in exceptions {
            let end = |pattern| regex::of(pattern, Fit::Within) + SUBTREE;
            let found = self.beneath.regex(profile, &end(exception));
            if has_any_depth(pattern) || has_any_depth(exception) {
                // An exception beneath a match comes too late to undo it.
                let last = regex::of(&exception[exception.len() - 1..], Fit::Covers);
                let end = format!("{ANY_DEPTH}{last}{SUBTREE}");
                excepted.push(all(&[found, not(&self.beneath.covering(profile, pattern, &end))]));
            } else if exception.len() <= pattern.len() {
                excepted.push(found);
            }
        }
        if excepted.is_empty() {
            return matches;
        }
        let unusual = self.beneath.regex(profile, UNUSUAL);
        all(&[matches, any(&[unusual, not(&any(&excepted))])])
    }
}

fn excepts(exception: &Rule, rule: &Rule) -> bool {
    (exception.entry.zip(rule.entry)).is_some_and(|(a, b)| a.list == b.list && a.index > b.index)
}

/// What is left of `pattern` after `names`, and whether it matched in full on the way.
fn advance<'p, 'n>(
    pattern: &'p [Segment], names: impl Iterator<Item = &'n OsStr>,
) -> (Tails<'p>, bool) {
    let (mut tails, mut matched) = (Tails::from([pattern]), false);
    for name in names {
        for tail in std::mem::take(&mut tails) {
            let rest = tail.strip_prefix(&[Segment::AnyDepth]).inspect(|_| _ = tails.insert(tail));
            match rest.unwrap_or(tail) {
                [last] => matched |= matches(last, name),
                [next, rest @ ..] if matches(next, name) => _ = tails.insert(rest),
                _ => {}
            }
        }
    }
    (tails, matched)
}

fn matches(segment: &Segment, name: &OsStr) -> bool {
    let holds = |glob: &str, name: &str| Pattern::new(glob).is_ok_and(|glob| glob.matches(name));
    match segment {
        Segment::Name(own) => fold(own) == fold(name),
        Segment::Glob(glob) => {
            holds(glob, &name.to_string_lossy()) || holds(&fold(glob.as_ref()), &fold(name))
        }
        Segment::AnyDepth => true,
    }
}
