//! The record of what was refused, and why.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::policy::{Access, Reason, Source};

/// Names one run in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(pub u32);

/// The operation that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    /// Finding a name, as `stat` does.
    Lookup,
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

/// A denial in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The run it happened in.
    pub run: RunId,
    /// What was refused.
    pub denial: Denial,
    /// How many times.
    pub count: u64,
}
