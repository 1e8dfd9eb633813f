//! Walking a policy name by name. All precedence between rules is decided here.

use std::ffi::OsStr;

use smallvec::SmallVec;

use super::trie::{ANYWHERE, ROOT, RuleId, StateId};
use super::{Effect, Level, Policy, Rule, Verdict};

type States = SmallVec<[StateId; 4]>;

/// How a folder compares the names in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    /// Byte for byte.
    Exact,
    /// Without regard to case or Unicode composition.
    Folded,
}

impl Case {
    /// How this system's usual file system compares names.
    pub const USUAL: Self = if cfg!(target_os = "linux") { Self::Exact } else { Self::Folded };
}

/// Everything that the path to a name means for it and for the names beneath it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// Targets that have matched so far and may yet match in full.
    live: States,
    exceptions: SmallVec<[RuleId; 4]>,
    /// This name is a passage, or leads to a grant.
    leads_on: bool,
    private: bool,
    // The rule in force for each kind of effect.
    grant: Option<RuleId>,
    restrict: Option<RuleId>,
    seal: Option<RuleId>,
    deny: Option<RuleId>,
    protect_writes: Option<RuleId>,
    protect: Option<RuleId>,
    guard: Option<RuleId>,
}

impl Cursor {
    /// Whether this name is in the session's own folder rather than the host's.
    pub fn is_private(&self) -> bool {
        self.private
    }

    /// Whether every name beneath two writable folders gets the same verdict, so that one can be
    /// moved to the other's place without a look at what it holds.
    pub fn same_subtree(&self, other: &Self) -> bool {
        (&self.live, &self.exceptions, self.private)
            == (&other.live, &other.exceptions, other.private)
    }
}

impl Policy {
    fn rule(&self, id: RuleId) -> &Rule {
        &self.set.rules[id as usize]
    }

    /// The cursor at the root.
    pub fn root(&self) -> Cursor {
        self.enter(&Cursor::default(), SmallVec::from_slice(&[ROOT]))
    }

    /// The cursor at `name` in the folder that `parent` is at.
    pub fn step(&self, parent: &Cursor, name: &OsStr, case: Case) -> Cursor {
        let mut reached = States::new();
        for &id in &parent.live {
            if self.trie[id].repeats {
                reached.push(id);
            }
            self.trie[id].follow(name, case, |next| reached.push(next));
        }
        self.enter(parent, reached)
    }

    fn enter(&self, parent: &Cursor, mut reached: States) -> Cursor {
        let mut matched = SmallVec::<[RuleId; 4]>::new();
        let (mut leads_on, mut leads_to_lift) = (false, false);
        for index in 0..reached.len() {
            let state = &self.trie[reached[index]];
            matched.extend_from_slice(&state.rules);
            leads_on |= state.leads_to_grant;
            leads_to_lift |= state.leads_to_configured_grant;
            reached.extend(state.any_depth);
            reached.extend(state.opens_scope.then_some(ANYWHERE));
        }
        reached.retain(|id| self.trie[*id].continues());
        reached.sort_unstable();
        reached.dedup();
        matched.sort_unstable();

        let exceptions = parent.exceptions.clone();
        let mut cursor = Cursor { live: reached, exceptions, leads_on, guard: None, ..*parent };
        if cursor.private && leads_on {
            (cursor.private, cursor.grant) = (false, None);
        }
        if !matched.is_empty() {
            self.apply(&mut cursor, &matched);
        }
        if cursor.protect.is_some() {
            // Only a grant that lifts the protection opens a way in, and shows nothing else there.
            cursor.leads_on = leads_to_lift;
            cursor.grant.take_if(|_| leads_to_lift);
        }
        cursor
    }

    /// Applies the rules whose targets end at one name.
    fn apply(&self, cursor: &mut Cursor, matched: &[RuleId]) {
        let with =
            |effect| matched.iter().copied().filter(move |id| self.rule(*id).effect == effect);
        cursor.exceptions.extend(with(Effect::Except));
        cursor.exceptions.sort_unstable();
        cursor.exceptions.dedup();

        let grant = (matched.iter().copied().filter(|id| self.rule(*id).effect.grants()))
            .min_by_key(|id| (!self.rule(*id).is_configured_grant(), self.rule(*id).effect));
        if let Some(id) = grant {
            let effect = self.rule(id).effect;
            let writable = cursor.grant.is_some_and(|id| self.rule(id).effect == Effect::Write);
            if effect != Effect::Tool || !writable {
                (cursor.grant, cursor.private) = (Some(id), effect == Effect::Private);
            }
            cursor.restrict.take_if(|_| matches!(effect, Effect::Write | Effect::Private));
        }

        for &id in matched.iter().filter(|id| !self.is_excepted(**id, &cursor.exceptions)) {
            let slot = match self.rule(id).effect {
                Effect::Restrict => &mut cursor.restrict,
                Effect::Seal => &mut cursor.seal,
                Effect::Deny => &mut cursor.deny,
                Effect::ProtectWrites => &mut cursor.protect_writes,
                Effect::Protect => &mut cursor.protect,
                Effect::Guard(_) => &mut cursor.guard,
                _ => continue,
            };
            slot.get_or_insert(id);
        }

        if let Some(grant) = grant.map(|id| self.rule(id)).filter(|rule| rule.is_configured_grant())
        {
            let lifted = cursor.protect.take();
            if grant.effect == Effect::Write {
                (cursor.protect_writes, cursor.guard) = (None, None);
            } else {
                cursor.protect_writes = cursor.protect_writes.or(lifted);
            }
        }
    }

    fn is_excepted(&self, id: RuleId, exceptions: &[RuleId]) -> bool {
        self.rule(id).entry.is_some_and(|entry| {
            (exceptions.iter().filter_map(|id| self.rule(*id).entry))
                .any(|except| except.list == entry.list && except.index > entry.index)
        })
    }

    /// What a command gets of the name that `cursor` is at.
    pub fn verdict(&self, cursor: &Cursor) -> Verdict<'_> {
        let by = |level, id: Option<RuleId>| Verdict { level, rule: id.map(|id| self.rule(id)) };
        let barred = cursor.deny.or(cursor.protect);
        let Some(grant) = cursor.grant else {
            let passable = cursor.leads_on && cursor.deny.is_none();
            return by(if passable { Level::Passage } else { Level::Hidden }, barred);
        };
        let read_only = cursor.seal.or(cursor.restrict).or(cursor.protect_writes);
        match (self.rule(grant).effect, cursor.guard.map(|id| self.rule(id).effect)) {
            _ if barred.is_some() => by(Level::Denied, barred),
            (Effect::Blank, _) => by(Level::Blanked, cursor.grant),
            _ if read_only.is_some() => by(Level::ReadOnly, read_only),
            (Effect::Read | Effect::Tool, _) => by(Level::ReadOnly, cursor.grant),
            (_, Some(Effect::Guard(file))) => by(Level::Guarded(file), cursor.guard),
            _ => by(Level::Writable, cursor.grant),
        }
    }

    /// A restriction beneath `cursor` that depends on this name. Such a name cannot be moved, be
    /// moved onto, or become a link.
    pub fn pinned_by(&self, cursor: &Cursor) -> Option<&Rule> {
        cursor.live.iter().filter_map(|id| self.trie[*id].pinned_by).min().map(|id| self.rule(id))
    }

    /// The names in the folder at `cursor` that lead to a grant: all that a passage lists.
    pub fn ways_on<'a>(&'a self, cursor: &'a Cursor) -> impl Iterator<Item = &'a OsStr> {
        (cursor.live.iter().flat_map(|id| &self.trie[*id].names))
            .filter(|(_, next)| self.trie[**next].leads_to_grant)
            .map(|(name, _)| name.as_os_str())
    }

    /// Whether everything beneath `cursor` is readable and no rule could hold any of it back.
    pub fn is_open_to_read(&self, cursor: &Cursor) -> bool {
        let mut pending = cursor.live.to_vec();
        while let Some(state) = pending.pop().map(|id| &self.trie[id]) {
            let hides = |id: &RuleId| {
                use Effect::{Blank, Deny, Private, Protect};
                matches!(self.rule(*id).effect, Blank | Deny | Private | Protect)
            };
            if state.opens_scope || state.rules.iter().any(hides) {
                return false;
            }
            pending.extend(state.next());
        }
        self.verdict(cursor).level >= Level::ReadOnly && !cursor.private
    }
}
