//! The targets of all rules as one automaton over names.

use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::globs::{Globs, fold};
use super::{Case, Effect, Rule, Segment, Target};

pub(super) type StateId = u32;
/// An index into the policy's rules.
pub(super) type RuleId = u32;

/// Where anchored targets start.
pub(super) const ROOT: StateId = 0;
/// Where floating targets start. It is entered with a scope and, like every `**`, never left.
pub(super) const ANYWHERE: StateId = 1;

/// A prefix of one or more targets.
#[derive(Debug, Default)]
pub(super) struct State {
    pub names: HashMap<OsString, StateId>,
    globs: HashMap<String, StateId>,
    /// The `**` that follows this prefix.
    pub any_depth: Option<StateId>,
    /// This state is itself a `**`.
    pub repeats: bool,
    pub opens_scope: bool,
    /// The rules whose target ends here.
    pub rules: SmallVec<[RuleId; 4]>,
    /// A grant or passage is here or beneath.
    pub leads_to_grant: bool,
    pub leads_to_configured_grant: bool,
    /// A restriction beneath, which moving or linking this name would escape.
    pub pinned_by: Option<RuleId>,
    // Built on first use: a launch consults few states, and most stores do not fold names.
    exact_globs: OnceLock<Box<Globs<StateId>>>,
    folded: OnceLock<Box<Folded>>,
}

#[derive(Debug)]
struct Folded {
    names: HashMap<String, Vec<StateId>>,
    globs: Globs<StateId>,
}

impl State {
    /// Every state that follows this one.
    pub fn next(&self) -> impl Iterator<Item = StateId> {
        self.names.values().chain(self.globs.values()).copied().chain(self.any_depth)
    }

    /// Whether any name leads on from here.
    pub fn continues(&self) -> bool {
        !self.names.is_empty() || !self.globs.is_empty() || self.any_depth.is_some()
    }

    /// Calls `enter` with each state that `name` leads to.
    pub fn follow(&self, name: &OsStr, case: Case, mut enter: impl FnMut(StateId)) {
        if case == Case::Folded {
            let (folded, name) = (self.folded(), fold(name));
            folded.names.get(&name).into_iter().flatten().copied().for_each(&mut enter);
            folded.globs.matching(&name).for_each(&mut enter);
        } else {
            self.names.get(name).copied().map(&mut enter);
        }
        // Folding only adds matches: `[!a]` matches `A` wherever it is stored.
        if !self.globs.is_empty() {
            let globs =
                self.exact_globs.get_or_init(|| Globs::new(self.globs.clone().into_iter()).into());
            globs.matching(&name.to_string_lossy()).for_each(enter);
        }
    }

    fn folded(&self) -> &Folded {
        self.folded.get_or_init(|| {
            let mut names = HashMap::<_, Vec<_>>::default();
            for (name, state) in &self.names {
                names.entry(fold(name)).or_default().push(*state);
            }
            let globs = self.globs.iter().map(|(glob, state)| (fold(glob.as_ref()), *state));
            Box::new(Folded { names, globs: Globs::new(globs) })
        })
    }
}

#[derive(Debug)]
pub(super) struct Trie(Vec<State>);

impl std::ops::Index<StateId> for Trie {
    type Output = State;

    fn index(&self, id: StateId) -> &State {
        &self.0[id as usize]
    }
}

impl Trie {
    pub fn new(rules: &[Rule], scopes: &[Target]) -> Self {
        // Growing would copy every state to fresh pages, and a launch pays for each page it touches.
        let mut trie = Self(Vec::with_capacity(2 * rules.len() + 32));
        trie.0.extend([State::default(), State { repeats: true, ..State::default() }]);
        for (id, rule) in (0..).zip(rules) {
            let reaches = rule.effect.grants() || rule.effect == Effect::Passage;
            let mark = |state: &mut State| {
                state.leads_to_grant |= reaches;
                state.leads_to_configured_grant |= rule.is_configured_grant();
            };
            // A `**` matches whatever a folder is called, so it pins nothing. Git's files are the
            // exception, since a link among a repository's modules would lead git elsewhere.
            let guards = matches!(rule.effect, Effect::Guard(_));
            let end = trie.insert(&rule.target, |id_of_state, state| {
                mark(state);
                if rule.effect.restricts() && (!state.repeats || guards && id_of_state != ANYWHERE)
                {
                    state.pinned_by.get_or_insert(id);
                }
            });
            mark(end);
            end.rules.push(id);
        }
        for scope in scopes {
            trie.insert(scope, |_, _| {}).opens_scope = true;
        }
        trie
    }

    /// Adds the states of `target`, visits all but the last, and returns the last.
    fn insert(
        &mut self, target: &Target, mut visit: impl FnMut(StateId, &mut State),
    ) -> &mut State {
        let mut at = if target.floating { ANYWHERE } else { ROOT };
        for segment in &target.segments {
            let fresh = self.0.len() as StateId;
            let state = &mut self.0[at as usize];
            visit(at, state);
            at = match segment {
                Segment::Name(name) => match state.names.get(name) {
                    Some(next) => *next,
                    None => *state.names.entry(name.clone()).or_insert(fresh),
                },
                Segment::Glob(glob) => *state.globs.entry(glob.clone()).or_insert(fresh),
                Segment::AnyDepth => *state.any_depth.get_or_insert(fresh),
            };
            if at == fresh {
                self.0.push(State { repeats: *segment == Segment::AnyDepth, ..State::default() });
            }
        }
        &mut self.0[at as usize]
    }
}
