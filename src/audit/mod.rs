//! The record of what was refused, and why.

mod line;
mod log;
mod mask;
mod read;
mod recorder;
#[cfg(test)]
mod tests;
mod weight;

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::{Access, Reason, Refusal, Source};

pub use log::{Log, Options};
pub use read::{Run, Wanted};
pub use recorder::Recorder;
pub(crate) use weight::SHELLS;
pub use weight::{Weight, by_weight};

/// Names one run in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(pub u32);

impl RunId {
    /// A random id.
    pub fn new() -> Self {
        // The standard hasher's keys come from the operating system.
        use std::hash::{BuildHasher, RandomState};
        Self(RandomState::new().hash_one(std::process::id()) as u32)
    }
}

impl Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

/// What a run is of, as the log has it from before the command starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// The program and its arguments. The log masks the secrets among them.
    pub command: Vec<OsString>,
    /// Where the command starts.
    pub cwd: PathBuf,
    /// The repository's root, else the working directory.
    pub workspace: PathBuf,
    /// The server's name, for `mcp` and `lsp`.
    pub name: Option<String>,
    /// The sandbox was off or bypassed.
    pub unconfined: bool,
    /// Where its policy came from.
    pub origin: Origin,
}

/// The sources of a run's policy that were not the usual ones, so that `suggest` can use the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The file given to `--settings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The files given to `--managed`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed: Vec<String>,
    /// The session's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// The operation that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    /// Finding a name, as `stat` does.
    Lookup,
    /// Asking what would be allowed, as `access` does.
    Access,
    /// Opening a file.
    Open,
    /// Listing a folder.
    List,
    /// Making a file, FIFO or socket.
    Create,
    /// Making a folder.
    Mkdir,
    /// Making a symbolic link.
    Symlink,
    /// Making a hard link.
    Link,
    /// Moving a name, or moving onto it.
    Rename,
    /// Removing a name.
    Remove,
    /// Changing a file's content through a handle.
    Write,
    /// Changing mode, owner, size or times.
    Setattr,
    /// Reading or changing extended attributes.
    Xattr,
    /// Connecting to a host.
    Connect,
}

/// One refused access, as the layer that refused it reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    /// The process that asked, as the host numbers it; 0 if unknown.
    pub pid: u32,
    /// Its name.
    pub program: String,
    /// What it tried.
    pub op: Op,
    /// What that needed.
    pub access: Access,
    /// The full path that was refused, with links resolved; for [`Access::Connect`], `host:port`.
    pub path: OsString,
    /// The path that was asked for, when a link led from it to `path`.
    pub via: Option<OsString>,
    /// Why it was refused.
    pub reason: Reason,
    /// The deciding rule, as written.
    pub rule: Option<String>,
    /// Where that rule came from.
    pub source: Option<Source>,
    /// What exactly was wrong, where the rule alone does not say: a key of git's config, say.
    pub detail: Option<String>,
}

impl Denial {
    /// A refusal of an unknown process.
    pub fn new(op: Op, access: Access, path: impl Into<OsString>, refusal: Refusal<'_>) -> Self {
        let rule = refusal.rule.map(|rule| {
            let target = || rule.target.to_path().to_string_lossy().into_owned();
            rule.written.clone().unwrap_or_else(target)
        });
        Self {
            pid: 0,
            program: String::new(),
            op,
            access,
            path: path.into(),
            via: None,
            reason: refusal.reason,
            rule,
            source: refusal.rule.map(|rule| rule.source),
            detail: None,
        }
    }

    /// Whether `path` is `host:port`, rather than a file or a socket.
    pub fn is_network(&self) -> bool {
        self.access == Access::Connect && !Path::new(&self.path).is_absolute()
    }

    /// What repeats have in common, whichever process makes them and by whichever call.
    fn identity(&self) -> (Access, &OsStr, Reason, Option<&str>) {
        (self.access, &self.path, self.reason, self.detail.as_deref())
    }
}

/// A denial in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The run it happened in.
    pub run: RunId,
    /// When it first happened.
    pub time: Timestamp,
    /// What was refused.
    pub denial: Denial,
    /// How many times.
    pub count: u64,
    /// How many more accesses the same rule refused in a flood, which have no record of their own.
    pub dropped: u64,
}
