//! What is allowed, as a pure function of rules and names. This module does no I/O.
//!
//! A [`Policy`] is walked one name at a time with a [`Cursor`], so the verdict for a name is one
//! step from its parent's, however many rules there are.

mod cursor;
mod globs;
pub mod network;
mod rule;
mod target;
#[cfg(test)]
pub(crate) mod tests;
mod trie;
mod verdict;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use cursor::{Case, Cursor};
#[cfg(any(target_os = "macos", all(test, unix)))]
pub use globs::fold;
pub use rule::{Effect, Entry, GitFile, Rule, Source};
pub use target::{Segment, Target};
pub use verdict::{Access, Level, Reason, Refusal, Verdict};

/// Rules in a canonical order, so that equal policies serialise to equal bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Rules {
    rules: Vec<Rule>,
    scopes: Vec<Target>,
}

/// A fixed set of rules, compiled for matching.
#[derive(Debug, Deserialize)]
#[serde(from = "Rules")]
pub struct Policy {
    set: Rules,
    trie: trie::Trie,
}

impl Serialize for Policy {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.set.serialize(serializer)
    }
}

impl From<Rules> for Policy {
    fn from(set: Rules) -> Self {
        Self { trie: trie::Trie::new(&set.rules, &set.scopes), set }
    }
}

impl Policy {
    /// Compiles `rules`, whose order does not matter. Floating targets match at any depth of
    /// `scopes`, which are absolute paths.
    pub fn new<P: AsRef<Path>>(mut rules: Vec<Rule>, scopes: impl IntoIterator<Item = P>) -> Self {
        let mut scopes: Vec<_> = scopes.into_iter().map(Target::path).collect();
        rules.sort_unstable();
        rules.dedup();
        scopes.sort_unstable();
        scopes.dedup();
        Rules { rules, scopes }.into()
    }

    /// Every rule, sorted by target.
    pub fn rules(&self) -> &[Rule] {
        &self.set.rules
    }

    /// The folders beneath which floating targets match.
    pub fn scopes(&self) -> &[Target] {
        &self.set.scopes
    }

    /// The cursor at an absolute, normalised path. Links are not this module's concern.
    pub fn walk(&self, path: &Path, case: Case) -> Cursor {
        target::names(path).fold(self.root(), |cursor, name| self.step(&cursor, name, case))
    }

    /// The verdict for an absolute, normalised path on the system's usual file system.
    pub fn verdict_at(&self, path: &Path) -> Verdict<'_> {
        self.verdict(&self.walk(path, Case::USUAL))
    }
}
