//! What a caller asks for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueHint::{AnyPath, DirPath, FilePath};
use serde::{Deserialize, Serialize};

/// The policy flags, and the command they are for.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Request {
    /// Grant reading and writing of PATH
    #[arg(long, value_name = "PATH", value_hint = AnyPath, help_heading = POLICY)]
    pub rw: Vec<PathBuf>,
    /// Grant reading of PATH and refuse writing; a pattern only refuses
    #[arg(long, value_name = "PATH", value_hint = AnyPath, help_heading = POLICY)]
    pub ro: Vec<PathBuf>,
    /// Refuse a path or pattern, whatever is granted
    #[arg(long, value_name = "PATH", value_hint = AnyPath, help_heading = POLICY)]
    pub deny: Vec<PathBuf>,
    /// Do not grant the working directory and its repository
    #[arg(long, help_heading = POLICY)]
    pub no_cwd: bool,
    /// Do not grant tool folders, caches and configuration
    #[arg(long, help_heading = POLICY)]
    pub no_dev_tools: bool,
    /// Grant the caches and configuration of this tool or ecosystem
    #[arg(long, value_name = "NAME", help_heading = POLICY)]
    pub tool: Vec<String>,
    /// Work in DIR; relative paths start there
    #[arg(short = 'C', value_name = "DIR", value_hint = DirPath, help_heading = POLICY)]
    pub cwd: Option<PathBuf>,
    /// Read FILE instead of your settings
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = POLICY)]
    pub settings: Option<PathBuf>,
    /// Also obey FILE as managed settings
    #[arg(long, value_name = "FILE", value_hint = FilePath, help_heading = POLICY)]
    pub managed: Vec<PathBuf>,
    /// Use this session's /tmp and grants [default: $VFSBOX_SESSION, else the workspace's]
    #[arg(long, value_name = "NAME", help_heading = POLICY)]
    pub session: Option<String>,
    /// Pass a variable that would be withheld, or set one
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = POLICY)]
    pub env: Vec<OsString>,
    /// Allow connecting to a socket of the host
    #[arg(long, value_name = "PATH", value_hint = AnyPath, help_heading = POLICY)]
    pub socket: Vec<PathBuf>,
    /// Refuse every connection
    #[arg(long, help_heading = POLICY)]
    pub no_network: bool,
    /// Refuse loopback, link-local and private addresses
    #[arg(long, help_heading = POLICY)]
    pub no_local_network: bool,
    /// Allow only these hosts: a name, *.domain or a CIDR range
    #[arg(long, value_name = "HOST", help_heading = POLICY)]
    pub allow_host: Vec<String>,
    /// Refuse this host and its subdomains
    #[arg(long, value_name = "HOST", help_heading = POLICY)]
    pub block_host: Vec<String>,

    /// Run unconfined. Resolving fails unless `allowBypass` permits it.
    #[arg(skip)]
    pub bypass: bool,
    /// The program and its arguments, which decide the ecosystems that are active.
    #[arg(skip)]
    pub command: Vec<OsString>,
    /// The MCP or language server that the command is, if it is one.
    #[arg(skip)]
    pub server: Option<Server>,
    /// The variables to resolve with and pass on, instead of this process's.
    #[arg(skip)]
    pub environment: Option<BTreeMap<OsString, OsString>>,
    /// The `vfsbox` binary that a host will start, which is protected like the host itself.
    #[arg(skip)]
    pub binary: Option<PathBuf>,
    /// Settings to try in place of the user's file, before they are saved.
    #[arg(skip)]
    #[serde(skip)]
    pub draft: Option<crate::settings::Settings>,
}

const POLICY: &str = "Policy";

/// A long-running stdio server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Server {
    /// Its key under `servers` in the settings, and its name in the log.
    pub name: String,
    /// The protocol it speaks.
    pub kind: ServerKind,
}

/// The protocol of a [`Server`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServerKind {
    /// The Model Context Protocol.
    Mcp,
    /// The Language Server Protocol.
    Lsp,
}
