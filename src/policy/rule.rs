//! A rule: what it is about, what it does, and where it came from.

use serde::{Deserialize, Serialize};

use super::Target;

/// One line of a policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rule {
    /// The names it matches. A grant's target is always literal.
    pub target: Target,
    /// What it does to them.
    pub effect: Effect,
    /// Who asked for it.
    pub source: Source,
    /// The text as its author wrote it; automatic grants have none.
    pub written: Option<String>,
    /// Its place in a list that has exceptions.
    pub entry: Option<Entry>,
}

impl Rule {
    /// A rule with no text, outside any list.
    pub fn new(target: Target, effect: Effect, source: Source) -> Self {
        Self { target, effect, source, written: None, entry: None }
    }

    /// Whether the user asked for this grant by name, which lets it lift a built-in protection.
    pub fn is_configured_grant(&self) -> bool {
        matches!(self.effect, Effect::Read | Effect::Write)
            && matches!(self.source, Source::Flag | Source::User | Source::Session)
    }
}

/// A position in one array of one file. [`Effect::Except`] reaches earlier entries of its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    /// Identifies the array.
    pub list: u32,
    /// The position within it.
    pub index: u32,
}

/// What a rule does. Of two automatic or two configured grants of one path, the earlier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// Grants reading of a file, with its secrets blanked.
    Blank,
    /// Grants reading, and takes writing from any wider grant.
    Read,
    /// Grants reading and writing.
    Write,
    /// Grants reading, but yields to a read-write grant that covers it.
    Tool,
    /// Puts the session's own folder here. Names in it that lead to a grant stay the host's.
    Private,
    /// Shows a folder or link, and nothing in it.
    Passage,
    /// Takes writing away, until a more specific read-write grant. Grants nothing.
    Restrict,
    /// Takes writing away, whatever is granted.
    Seal,
    /// Takes everything away, whatever is granted.
    Deny,
    /// Takes writing away, until a configured grant at or beneath it.
    ProtectWrites,
    /// Takes everything away, until a configured grant at or beneath it.
    Protect,
    /// Lets one file, not its subtree, change only in ways that make git run nothing new.
    Guard(GitFile),
    /// Keeps earlier entries of its list from matching here or beneath.
    Except,
}

impl Effect {
    /// Whether this makes anything reachable.
    pub fn grants(self) -> bool {
        matches!(self, Self::Blank | Self::Read | Self::Write | Self::Tool | Self::Private)
    }

    /// Whether this holds something back from a wider grant.
    pub fn restricts(self) -> bool {
        !matches!(self, Self::Write | Self::Tool | Self::Private | Self::Passage | Self::Except)
    }
}

/// A file of git's whose content is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum GitFile {
    /// `config` or `config.worktree`.
    Config,
    /// A `.git` file, which holds `gitdir: PATH`. A folder of that name is not affected.
    Pointer,
    /// `commondir`, which holds a path.
    CommonDir,
}

/// Where a rule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// An administrator's settings.
    Managed,
    /// The command line.
    Flag,
    /// The user's settings.
    User,
    /// A `.vfsbox.json`.
    Project,
    /// The session: its `/tmp`, and grants given for it.
    Session,
    /// vfsbox's own protections.
    BuiltIn,
    /// The working directory and its repository.
    WorkingDirectory,
    /// The operating system's programs, libraries and configuration.
    System,
    /// Agents' skills folders.
    Skills,
    /// Tool directories, and the caches and configuration of ecosystems.
    DevTools,
}

impl Source {
    /// How messages name it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Managed => "managed settings",
            Self::Flag => "flag",
            Self::User => "user settings",
            Self::Project => "project settings",
            Self::Session => "session",
            Self::BuiltIn => "built-in",
            Self::WorkingDirectory => "working directory",
            Self::System => "system",
            Self::Skills => "skills",
            Self::DevTools => "dev tools",
        }
    }
}
