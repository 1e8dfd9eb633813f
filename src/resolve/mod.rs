//! From settings, flags and the machine to a fixed policy. Resolving runs no program, walks no
//! tree and creates nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::dirs::Dirs;
use crate::policy::Policy;
use crate::policy::network::NetworkPolicy;

/// What a caller asks for: the policy flags, and the command they are for.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Request {
    /// The program and its arguments, which decide the ecosystems that are active.
    #[arg(skip)]
    pub command: Vec<OsString>,
    /// The MCP or language server that the command is, if it is one.
    #[arg(skip)]
    pub server: Option<Server>,
}

/// A long-running stdio server.
#[derive(Clone, Debug)]
pub struct Server {
    /// Its key under `servers` in the settings, and its name in the log.
    pub name: String,
    /// The protocol it speaks.
    pub kind: ServerKind,
}

/// The protocol of a [`Server`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    /// The Model Context Protocol.
    Mcp,
    /// The Language Server Protocol.
    Lsp,
}

/// Everything that a launch needs, fixed before the command starts.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// Whether the command is confined at all.
    pub enabled: bool,
    /// The rules for files.
    pub policy: Arc<Policy>,
    /// The rules for hosts.
    pub network: NetworkPolicy,
    /// Host sockets that the command may connect to, with links resolved.
    pub sockets: Vec<PathBuf>,
    /// Where the command starts, with links resolved.
    pub cwd: PathBuf,
    /// The repository's root, else the working directory.
    pub workspace: PathBuf,
    /// The folder on the host that serves as the session's `/tmp`.
    pub tmp: PathBuf,
    /// The command's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// vfsbox's own folders.
    pub dirs: Dirs,
}
