//! The matcher against a naive one that tries every rule on every prefix of a path.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// The same cases on every run; `PROPTEST_CASES` asks for more of them.
pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

const NAMES: [&str; 3] = ["a", "b", "ab"];

fn path(names: &[&str]) -> PathBuf {
    Path::new("/").join(names.join("/"))
}

/// Every path of up to `depth` names.
fn paths(depth: usize) -> Vec<Vec<&'static str>> {
    let shorter = if depth == 0 { Vec::new() } else { paths(depth - 1) };
    let longer =
        NAMES.iter().flat_map(|name| shorter.iter().map(|rest| [&[*name], &rest[..]].concat()));
    std::iter::once(Vec::new()).chain(longer).collect()
}

fn names() -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(select(&NAMES), 0..4)
}

fn rule() -> impl Strategy<Value = Rule> {
    use Effect::*;
    let source = select(&[Source::User, Source::System]);
    let grant = (names(), select(&[Blank, Read, Write, Write, Tool, Private, Passage]), source)
        .prop_map(|(names, effect, source)| Rule::new(Target::path(path(&names)), effect, source));
    let parts =
        prop::collection::vec(select(&["a", "b", "ab", "*", "a*", "?", "[!a]", "**"]), 1..4);
    let effects =
        select(&[Restrict, Seal, Deny, ProtectWrites, Protect, Guard(GitFile::Config), Except]);
    let entry =
        prop::option::of((0..2_u32, 0..3_u32).prop_map(|(list, index)| Entry { list, index }));
    let restriction =
        (any::<bool>(), parts, effects, entry).prop_map(|(floats, parts, effect, entry)| {
            let base = if floats { Target::anywhere() } else { Target::path("/") };
            let target = base.join(&parts.join("/")).unwrap().remove(0);
            Rule { entry, ..Rule::new(target, effect, Source::Flag) }
        });
    prop_oneof![3 => grant, 2 => restriction]
}

#[derive(Clone, Debug)]
struct Naive {
    rules: Vec<Rule>,
    scopes: Vec<Vec<&'static str>>,
}

fn naive() -> impl Strategy<Value = Naive> {
    (prop::collection::vec(rule(), 0..12), prop::collection::vec(names(), 0..3))
        .prop_map(|(rules, scopes)| Naive { rules, scopes })
}

fn fits(segments: &[Segment], names: &[&str]) -> bool {
    match (segments, names) {
        ([], _) => names.is_empty(),
        ([Segment::AnyDepth, rest @ ..], _) => {
            (0..=names.len()).any(|skip| fits(rest, &names[skip..]))
        }
        (_, []) => false,
        ([Segment::Name(own), rest @ ..], [name, more @ ..]) => own == name && fits(rest, more),
        ([Segment::Glob(glob), rest @ ..], [name, more @ ..]) => {
            glob::Pattern::new(glob).unwrap().matches(name) && fits(rest, more)
        }
    }
}

impl Naive {
    fn compile(&self) -> Policy {
        Policy::new(self.rules.clone(), self.scopes.iter().map(|scope| path(scope)))
    }

    fn matches(&self, rule: &Rule, names: &[&str]) -> bool {
        let fits_from = |start| fits(&rule.target.segments, &names[start..]);
        let mut scopes = self.scopes.iter().filter(|scope| names.starts_with(scope));
        if rule.target.floating {
            scopes.any(|scope| (scope.len()..names.len()).any(fits_from))
        } else {
            fits_from(0)
        }
    }

    fn is_excepted(&self, rule: &Rule, names: &[&str]) -> bool {
        self.rules.iter().filter(|other| other.effect == Effect::Except).any(|except| {
            rule.entry.zip(except.entry).is_some_and(|(a, b)| a.list == b.list && a.index < b.index)
                && (0..=names.len()).any(|depth| self.matches(except, &names[..depth]))
        })
    }

    /// The length of the longest prefix that a rule with `effect` applies to.
    fn deepest(&self, effect: Effect, names: &[&str]) -> Option<usize> {
        (0..=names.len()).rev().find(|depth| {
            let (names, mut rules) = (&names[..*depth], self.rules.iter());
            rules.any(|rule| {
                rule.effect == effect && self.matches(rule, names) && !self.is_excepted(rule, names)
            })
        })
    }

    /// Among the grants of exactly this path, a configured one wins, and then the narrowest.
    fn grant(&self, names: &[&str]) -> Option<&Rule> {
        let grants =
            self.rules.iter().filter(|rule| rule.effect.grants() && self.matches(rule, names));
        grants.min_by_key(|rule| (!rule.is_configured_grant(), rule.effect))
    }

    fn deepest_grant(&self, names: &[&str], is: impl Fn(&Rule) -> bool) -> Option<usize> {
        (0..=names.len()).rev().find(|depth| self.grant(&names[..*depth]).is_some_and(&is))
    }

    fn leads_to(&self, names: &[&str], is: impl Fn(&Rule) -> bool) -> bool {
        self.rules.iter().any(|rule| is(rule) && rule.target.to_path().starts_with(path(names)))
    }

    fn is_protected(&self, names: &[&str]) -> bool {
        self.deepest(Effect::Protect, names) > self.deepest_grant(names, Rule::is_configured_grant)
    }

    fn leads_on(&self, names: &[&str]) -> bool {
        self.leads_to(names, |rule| rule.effect.grants() || rule.effect == Effect::Passage)
    }

    /// The effect of the grant in force.
    fn granted(&self, names: &[&str]) -> Option<Effect> {
        if self.is_protected(names) && self.leads_to(names, Rule::is_configured_grant) {
            return None;
        }
        let wider = names.split_last().and_then(|(_, parent)| self.granted(parent));
        let wider = wider.filter(|effect| *effect != Effect::Private || !self.leads_on(names));
        match self.grant(names).map(|rule| rule.effect) {
            Some(Effect::Tool) if wider == Some(Effect::Write) => wider,
            own => own.or(wider),
        }
    }

    fn level(&self, names: &[&str]) -> Level {
        let deepest = |effect| self.deepest(effect, names);
        let (denied, protected) = (deepest(Effect::Deny).is_some(), self.is_protected(names));
        let Some(grant) = self.granted(names) else {
            let passable = if protected {
                self.leads_to(names, Rule::is_configured_grant)
            } else {
                self.leads_on(names)
            };
            return if passable && !denied { Level::Passage } else { Level::Hidden };
        };
        let writes = |rule: &Rule| matches!(rule.effect, Effect::Write | Effect::Private);
        let lifted = self.deepest_grant(names, |rule| writes(rule) && rule.is_configured_grant());
        let read_only = matches!(grant, Effect::Read | Effect::Tool)
            || deepest(Effect::Seal).is_some()
            || deepest(Effect::Restrict)
                .is_some_and(|at| Some(at) >= self.deepest_grant(names, writes))
            || deepest(Effect::ProtectWrites).max(deepest(Effect::Protect)) > lifted;
        let guard = deepest(Effect::Guard(GitFile::Config));
        match grant {
            _ if denied || protected => Level::Denied,
            Effect::Blank => Level::Blanked,
            _ if read_only => Level::ReadOnly,
            _ if guard == Some(names.len()) && guard > lifted => Level::Guarded(GitFile::Config),
            _ => Level::Writable,
        }
    }
}

fn level(policy: &Policy, names: &[&str]) -> Level {
    policy.verdict_at(&path(names)).level
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_matcher_agrees_with_the_naive_one(naive in naive()) {
        let policy = naive.compile();
        for names in paths(4) {
            prop_assert_eq!(level(&policy, &names), naive.level(&names), "at {:?}", names);
        }
    }

    #[test]
    fn the_order_of_rules_does_not_matter(naive in naive()) {
        let reversed = Naive { rules: naive.rules.iter().rev().cloned().collect(), ..naive.clone() };
        let bytes = postcard::to_stdvec(&naive.compile()).unwrap();
        prop_assert_eq!(&bytes, &postcard::to_stdvec(&reversed.compile()).unwrap());
        let (sent, kept) = (postcard::from_bytes::<Policy>(&bytes).unwrap(), naive.compile());
        prop_assert!(paths(3).iter().all(|names| level(&sent, names) == level(&kept, names)));
    }

    #[test]
    fn what_a_cursor_promises_of_its_subtree_holds(naive in naive(), here in names(), there in names()) {
        let policy = naive.compile();
        let [from, to] = [&here, &there].map(|names| policy.walk(&path(names), Case::Exact));
        let movable = [&here, &there].iter().all(|names| level(&policy, names) == Level::Writable);
        for rest in paths(3) {
            let [before, after] = [&here, &there].map(|dir| level(&policy, &[&dir[..], &rest].concat()));
            prop_assert!(!(movable && from.same_subtree(&to)) || before == after, "at {:?}", rest);
            prop_assert!(!policy.is_open_to_read(&from) || before >= Level::ReadOnly, "at {:?}", rest);
        }
    }

    #[test]
    fn a_passage_lists_every_name_that_shows(naive in naive(), here in names()) {
        let policy = naive.compile();
        let cursor = policy.walk(&path(&here), Case::Exact);
        for name in NAMES.iter().filter(|_| level(&policy, &here) == Level::Passage) {
            let shows = level(&policy, &[&here[..], &[name]].concat()) != Level::Hidden;
            prop_assert!(!shows || policy.ways_on(&cursor).any(|way| way == *name), "{}", name);
        }
    }

    #[test]
    fn indexed_globs_match_as_single_ones_do(
        globs in prop::collection::vec(r"(\*?[abé]{1,3}|\?|\[!?[ab]\]){1,3}\*?", 17..40),
        names in prop::collection::vec("[abé]{1,6}", 20),
    ) {
        let index = super::globs::Globs::new(globs.iter().cloned().zip(0..));
        for name in &names {
            let found: std::collections::BTreeSet<usize> = index.matching(name).collect();
            let matches = |at: &usize| glob::Pattern::new(&globs[*at]).unwrap().matches(name);
            prop_assert_eq!(found, (0..globs.len()).filter(matches).collect());
        }
    }

    #[test]
    fn any_text_is_a_pattern_or_an_error(text in r"[a/*?\[\]{},.!é-]{0,12}", floats: bool) {
        let base = if floats { Target::anywhere() } else { Target::path("/") };
        for target in base.join(&text).unwrap_or_default() {
            prop_assert_ne!(target.segments.last(), Some(&Segment::AnyDepth));
            let open = Rule::new(Target::path("/"), Effect::Write, Source::Flag);
            let policy = Policy::new(vec![open, Rule::new(target, Effect::Deny, Source::Flag)], ["/"]);
            for names in paths(2) {
                let folded = policy.verdict(&policy.walk(&path(&names), Case::Folded)).level;
                prop_assert!(folded <= level(&policy, &names));
            }
        }
    }
}

#[test]
fn a_store_that_folds_names_cannot_be_used_to_pass_a_deny() {
    let deny = |pattern| {
        Rule::new(Target::path("/").join(pattern).unwrap().remove(0), Effect::Deny, Source::Flag)
    };
    let open = Rule::new(Target::path("/"), Effect::Write, Source::Flag);
    let policy = Policy::new(vec![open, deny("caf\u{e9}"), deny("*.pem")], ["/"]);
    for name in ["/CAFE\u{301}", "/KEY.PEM"] {
        assert_eq!(
            policy.verdict(&policy.walk(Path::new(name), Case::Folded)).level,
            Level::Denied
        );
        assert_eq!(policy.verdict_at(Path::new(name)).level, Level::Writable);
    }
}

#[test]
fn a_pattern_as_people_type_it_matches_or_is_refused() {
    let denies = |pattern: &str, name: &str| {
        let targets = Target::path("/").join(pattern)?.into_iter();
        let rules = targets.map(|target| Rule::new(target, Effect::Deny, Source::User)).collect();
        Ok::<_, String>(Policy::new(rules, ["/"]).verdict_at(&path(&[name])).rule.is_some())
    };
    for (pattern, name, expected) in [
        ("*.{pem, key}", "a.key", true),
        ("*{, copy}.key", "a copy.key", true),
        ("[^a]*", "b", true),
        ("[^a]*", "a", false),
        ("*[{]a,b", "x{a,b", true),
    ] {
        assert_eq!(denies(pattern, name), Ok(expected), "{pattern} on {name}");
    }
    assert!(denies("*.{pem,key", "a.pem").unwrap_err().contains("has no `}`"));
    assert!(denies("key[[:digit:]]", "key1").unwrap_err().contains("[0-9]"));
}
