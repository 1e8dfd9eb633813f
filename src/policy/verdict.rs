//! The answer for one name, with the rule that gave it.

use serde::{Deserialize, Serialize};

use super::{Effect, GitFile, Rule, Source};

/// How much of a name a command gets, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Not granted: it does not seem to exist.
    Hidden,
    /// Inside a grant, but refused: it has its `stat` and its place in listings, and no more.
    Denied,
    /// A folder or link that leads to a grant.
    Passage,
    /// Readable, with its secrets blanked.
    Blanked,
    /// Readable.
    ReadOnly,
    /// Writable, once the new content has been checked.
    Guarded(GitFile),
    /// Readable and writable.
    Writable,
}

/// What an operation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Reading a file, or entering or listing a folder.
    Read,
    /// Any change.
    Write,
    /// Reaching a host or a socket.
    Connect,
}

impl Access {
    /// How messages name it.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
        }
    }
}

/// Why an access was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// A configured deny covers it.
    Denied,
    /// It may be read only.
    ReadOnly,
    /// No rule grants it.
    NotGranted,
    /// A built-in protection covers it.
    Protected,
    /// It was served with its secrets blanked.
    Redacted,
}

/// A level and the rule that decided it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict<'p> {
    /// What the command gets.
    pub level: Level,
    /// The deciding rule. A hidden name has one if it would be refused even under a wider grant.
    pub rule: Option<&'p Rule>,
}

/// Why a verdict does not permit an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal<'p> {
    /// The kind of refusal.
    pub reason: Reason,
    /// The rule behind it, unless the name is simply not granted.
    pub rule: Option<&'p Rule>,
}

impl<'p> Refusal<'p> {
    /// The refusal that `rule` stands for; with none, the name is not granted.
    pub fn by(rule: Option<&'p Rule>) -> Self {
        let reason = match rule.map(|rule| (rule.effect, rule.source)) {
            None => Reason::NotGranted,
            Some((Effect::Protect, _) | (_, Source::BuiltIn)) => Reason::Protected,
            Some((Effect::Deny, _)) => Reason::Denied,
            Some((Effect::Blank, _)) => Reason::Redacted,
            Some(_) => Reason::ReadOnly,
        };
        Self { reason, rule }
    }
}

impl<'p> Verdict<'p> {
    /// Whether `access` is allowed. A passage may be listed, but grants no file's content.
    pub fn permits(self, access: Access) -> Result<(), Refusal<'p>> {
        let needed = match access {
            Access::Read => self.level >= Level::Blanked,
            Access::Write | Access::Connect => self.level > Level::ReadOnly,
        };
        if needed { Ok(()) } else { Err(Refusal::by(self.rule)) }
    }
}
