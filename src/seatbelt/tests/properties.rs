//! Random policies, compiled and then evaluated against the policy itself.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::confinement;
use super::evaluator::Seatbelt;
use crate::policy::{
    Case, Effect, Entry, GitFile, Level, Policy, Rule, Segment, Source, Target, fold,
};

const PLAIN: &[&str] = &["a", "A", "b", "ss"];
const HOSTILE: &[&str] = &[
    "a",
    "A",
    "b",
    "ss",
    "ß",
    "ſS",
    "é",
    "E\u{301}",
    "a\n",
    "\")(allow default)",
    "a.b",
    "a|b",
    "(?:a)",
    "\\",
    "^$",
    "a=b",
    "-",
    "]",
];
const GLOBS: &[&str] = &["*", "a*", "?", "[ab]", "*s", "??", "**"];
const HOSTILE_GLOBS: &[&str] = &["*", "a*", "?", "[!a]", "[]-]", "s?", "*s", "*É", "*.*", "**"];

const GRANTS: &[Effect] = &[Effect::Write, Effect::Write, Effect::Read, Effect::Tool];
const RESTRICTIONS: &[Effect] = &[
    Effect::Deny,
    Effect::Restrict,
    Effect::Seal,
    Effect::Protect,
    Effect::ProtectWrites,
    Effect::Guard(GitFile::Config),
    Effect::Except,
];

fn path(names: &'static [&str], depth: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    vec(select(names), depth)
        .prop_map(|names| names.iter().map(|name| format!("/{name}")).collect())
}

/// A policy whose scope is `/w`, where all its rules lie.
fn policies(
    names: &'static [&str], globs: &'static [&str], restrictions: &'static [Effect],
) -> impl Strategy<Value = Policy> {
    let source = select(&[Source::User, Source::DevTools][..]);
    let grant = (path(names, 1..4), select(GRANTS), source).prop_map(|(path, effect, source)| {
        Rule::new(Target::path(format!("/w{path}")), effect, source)
    });
    let scratch = path(names, 0..3).prop_map(|path| {
        let target = Target::path(format!("/w{path}")).join("a*").unwrap().remove(0);
        Rule::new(target, Effect::Write, Source::DevTools)
    });
    let pattern = vec(prop_oneof![select(names), select(globs)], 1..4);
    let restriction = (any::<bool>(), pattern, select(restrictions), 0..4u32).prop_filter_map(
        "not a pattern",
        |(floats, pattern, effect, index)| {
            let root = if floats { Target::anywhere() } else { Target::path("/w") };
            let rule = Rule::new(root.join(&pattern.join("/")).ok()?.pop()?, effect, Source::User);
            Some(Rule { entry: Some(Entry { list: 0, index }), ..rule })
        },
    );
    (vec(grant, 0..4), vec(scratch, 0..2), vec(restriction, 0..5)).prop_map(
        |(grants, scratch, restrictions)| {
            let workspace = Rule::new(Target::path("/w"), Effect::Write, Source::WorkingDirectory);
            Policy::new([vec![workspace], grants, scratch, restrictions].concat(), ["/w"])
        },
    )
}

/// Whether a file at `path` may be read, and whether it may be written unchecked.
fn by_policy(policy: &Policy, path: &str) -> [bool; 2] {
    let level = policy.verdict(&policy.walk(Path::new(path), Case::Folded)).level;
    [level >= Level::ReadOnly, level == Level::Writable]
}

/// `path`, and the same file with its start spelt as a rule spells it. A wildcard can tell the two
/// apart, but a file that is allowed under one of its spellings is allowed.
fn spellings(policy: &Policy, path: &str) -> impl Iterator<Item = String> {
    let respelt = policy.rules().iter().filter_map(move |rule| {
        let mut names: Vec<_> = path.split('/').map(str::to_owned).collect();
        for (name, segment) in names[1..].iter_mut().zip(&rule.target.segments) {
            let Segment::Name(own) = segment else { break };
            (fold(own) == fold(name.as_ref())).then(|| *name = own.display().to_string())?;
        }
        Some(names.join("/"))
    });
    respelt.chain([path.to_owned()])
}

fn compile(policy: &Policy) -> Seatbelt {
    Seatbelt::new(&confinement(policy).compile().unwrap())
}

fn at_most(got: [bool; 2], allowed: [bool; 2]) -> bool {
    (allowed[0] || !got[0]) && (allowed[1] || !got[1])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_profile_never_allows_more_than_its_policy(
        policy in policies(HOSTILE, HOSTILE_GLOBS, RESTRICTIONS),
        paths in vec(path(HOSTILE, 1..5), 80),
    ) {
        let seatbelt = compile(&policy);
        let named = policy.rules().iter().filter(|rule| rule.target.is_literal());
        let mut roots: Vec<_> = named.map(|rule| rule.target.to_path().display().to_string()).collect();
        roots.push("/elsewhere".into());
        for (path, root) in paths.iter().zip(roots.iter().cycle()) {
            for path in [format!("{root}{path}"), format!("/W{path}"), root.clone()] {
                let got = [seatbelt.reads(&path), seatbelt.writes(&path)];
                let allowed = |spelling: String| at_most(got, by_policy(&policy, &spelling));
                prop_assert!(spellings(&policy, &path).any(allowed), "{path:?} gets {got:?}");
            }
        }
    }

    #[test]
    fn with_exceptions_among_few_names_it_still_never_does(
        policy in policies(PLAIN, GLOBS, &[Effect::Deny, Effect::Restrict, Effect::Except]),
        paths in vec(path(PLAIN, 1..6), 80),
    ) {
        let seatbelt = compile(&policy);
        for path in paths.iter().map(|path| format!("/w{path}")) {
            let got = [seatbelt.reads(&path), seatbelt.writes(&path)];
            prop_assert!(at_most(got, by_policy(&policy, &path)), "{path:?} gets {got:?}");
        }
    }

    #[test]
    fn on_plain_names_without_exceptions_the_two_agree(
        policy in policies(PLAIN, GLOBS, &RESTRICTIONS[..6]),
        paths in vec(path(PLAIN, 1..6), 80),
    ) {
        let seatbelt = compile(&policy);
        for path in paths.iter().map(|path| format!("/w{path}")) {
            let got = [seatbelt.reads(&path), seatbelt.writes(&path)];
            prop_assert_eq!(got, by_policy(&policy, &path), "{:?}", path);
        }
    }

    #[test]
    fn no_moved_folder_takes_a_name_out_of_a_deny_or_into_one(
        policy in policies(PLAIN, GLOBS, &[Effect::Deny, Effect::Deny, Effect::Except]),
        moves in vec((path(PLAIN, 1..4), path(PLAIN, 1..4), path(PLAIN, 1..3)), 80),
    ) {
        let seatbelt = compile(&policy);
        for (here, there, name) in moves {
            for (here, there) in ["/w", "/state/tmp"].map(|root| (format!("/w{here}"), format!("{root}{there}"))) {
                let moves = seatbelt.moves_folder(&here, &there) || seatbelt.moves_folder(&there, &here);
                if moves && !by_policy(&policy, &format!("{here}{name}"))[0] {
                    let moved = format!("{there}{name}");
                    prop_assert!(!seatbelt.reads(&moved) && !seatbelt.writes(&moved), "{here}{name} as {moved}");
                }
            }
        }
    }
}
