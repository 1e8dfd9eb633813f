//! Keeping a moved folder from carrying names out of a rule's reach, or into it.
//!
//! Seatbelt judges a rename by its two ends alone, as a removal and a creation. So a pattern for any
//! depth of the workspace is made to hold wherever a folder could be moved to, and a folder that
//! any other rule depends on can be neither removed nor created.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::{Beneath, SUBTREE, roots};
use super::profile::{Profile, all};
use crate::Result;
use crate::policy::{Case, Effect, Entry, Level, Policy, Rule, Segment, Source, Target};

/// `policy`, with its patterns for any depth in force in every writable grant.
pub(super) fn spread(policy: &Policy) -> Policy {
    let mut rules = policy.rules().to_vec();
    let roaming: Vec<_> = roaming(policy).collect();
    for grant in policy.rules().iter().filter(|rule| rule.effect == Effect::Write) {
        for (rule, pattern) in &roaming {
            let covers = |root: &Target| grant.target.segments.starts_with(&root.segments);
            if !roots(policy, &rule.target).iter().any(|(root, _)| covers(root)) {
                rules.push(copy(rule, pattern, &grant.target));
            }
        }
    }
    Policy::new(rules, policy.scopes().iter().map(Target::to_path))
}

/// A policy that makes `folder` writable, under the same patterns.
pub(super) fn scratch(policy: &Policy, folder: &Path) -> Policy {
    let folder = Target::path(folder);
    let mut rules: Vec<_> = roaming(policy).map(|(rule, tail)| copy(rule, tail, &folder)).collect();
    rules.push(Rule::new(folder, Effect::Write, Source::Session));
    Policy::new(rules, None::<&Path>)
}

/// The rules that match at any depth of a whole scope, each with what it matches there.
fn roaming(policy: &Policy) -> impl Iterator<Item = (&Rule, &[Segment])> {
    policy.rules().iter().filter_map(|rule| Some((rule, roaming_pattern(policy, &rule.target)?)))
}

fn roaming_pattern<'t>(policy: &Policy, target: &'t Target) -> Option<&'t [Segment]> {
    if target.floating {
        return Some(&target.segments);
    }
    let at = target.segments.iter().position(|segment| *segment == Segment::AnyDepth)?;
    let (root, pattern) = (&target.segments[..at], &target.segments[at + 1..]);
    policy.scopes().iter().any(|scope| scope.segments.starts_with(root)).then_some(pattern)
}

fn copy(rule: &Rule, pattern: &[Segment], root: &Target) -> Rule {
    let segments = [&root.segments[..], &[Segment::AnyDepth], pattern].concat();
    // In a list of their own, copied exceptions reach only other copies.
    let entry = rule.entry.map(|entry| Entry { list: !entry.list, ..entry });
    Rule { target: Target { floating: false, segments }, entry, ..rule.clone() }
}

/// Denies the removal and creation of each folder on the way to a restriction, and of each folder
/// that an exception covers.
pub(super) fn pin(profile: &mut Profile, policy: &Policy) -> Result<()> {
    let mut pins = BTreeSet::new();
    let mut folders = BTreeSet::new();
    for rule in policy.rules() {
        let is_exception = rule.effect == Effect::Except;
        if !rule.effect.restricts() && !is_exception {
            continue;
        }
        let roaming = roaming_pattern(policy, &rule.target);
        let mut starts =
            if rule.target.floating { Vec::new() } else { roots(policy, &rule.target) };
        for (root, pattern) in &starts {
            let own = usize::from(pattern.is_empty());
            folders.extend(root.to_path().ancestors().skip(own).map(Path::to_owned));
        }
        // Such a pattern holds in every writable place, and its leading `**` depends on no name.
        let mut first = 1;
        if let Some(pattern) = roaming {
            starts = vec![(Target::path("/"), [&[Segment::AnyDepth], pattern].concat())];
            first = 2;
        }
        for (root, pattern) in starts {
            let beneath = Beneath { depth: root.segments.len() };
            let ways = (first..pattern.len()).map(|length| (&pattern[..length], "$"));
            for (pattern, end) in ways.chain(is_exception.then_some((&pattern[..], SUBTREE))) {
                let subtree = profile.path("subpath", &root.to_path());
                pins.insert(all(&[subtree, beneath.covering(profile, pattern, end)]));
            }
        }
        profile.check_room(0)?;
    }
    for folder in folders {
        if policy.verdict(&policy.walk(&folder, Case::Folded)).level > Level::ReadOnly {
            pins.insert(profile.path("literal", &folder));
        }
    }

    let not_a_file = "(require-not (vnode-type REGULAR-FILE))";
    let pins: Vec<_> = pins.into_iter().map(|pin| all(&[pin, not_a_file.into()])).collect();
    profile.deny("file-write-create file-write-unlink", &pins);
    Ok(())
}
