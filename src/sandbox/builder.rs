//! Asking for a sandbox.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Sandbox;
use crate::Result;
use crate::resolve::Request;

/// What a [`Sandbox`] adds to the user's settings. Each method is the flag that it names, and
/// managed settings limit it as they do the flag.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Request);

impl Builder {
    /// `-C`: the working directory, where relative paths start.
    pub fn cwd(mut self, dir: impl Into<PathBuf>) -> Self {
        self.0.cwd = Some(dir.into());
        self
    }

    /// `--rw`: grants reading and writing.
    pub fn read_write(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.rw.push(path.into());
        self
    }

    /// `--ro`: grants reading, and refuses writing.
    pub fn read_only(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.ro.push(path.into());
        self
    }

    /// `--deny`: refuses a path or a pattern, whatever is granted.
    pub fn deny(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.deny.push(path.into());
        self
    }

    /// `--no-cwd`: does not grant the working directory and its repository.
    pub fn no_cwd(mut self) -> Self {
        self.0.no_cwd = true;
        self
    }

    /// `--no-dev-tools`: does not grant tool folders, caches and configuration.
    pub fn no_dev_tools(mut self) -> Self {
        self.0.no_dev_tools = true;
        self
    }

    /// `--tool`: grants the caches and configuration of a tool or ecosystem.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.0.tool.push(name.into());
        self
    }

    /// `--settings`: reads this file instead of the user's.
    pub fn settings(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.settings = Some(file.into());
        self
    }

    /// `--managed`: also obeys this file as managed settings.
    pub fn managed(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.managed.push(file.into());
        self
    }

    /// `--session`: uses this session's `/tmp` and grants, not the workspace's.
    pub fn session(mut self, name: impl Into<String>) -> Self {
        self.0.session = Some(name.into());
        self
    }

    /// `--env`: passes a variable that would be withheld (`NAME`), or sets one (`NAME=VALUE`).
    pub fn env(mut self, variable: impl Into<OsString>) -> Self {
        self.0.env.push(variable.into());
        self
    }

    /// `--socket`: allows connecting to a socket of the host.
    pub fn socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.socket.push(path.into());
        self
    }

    /// `--no-network`: refuses every connection.
    pub fn no_network(mut self) -> Self {
        self.0.no_network = true;
        self
    }

    /// `--no-local-network`: refuses loopback, link-local and private addresses.
    pub fn no_local_network(mut self) -> Self {
        self.0.no_local_network = true;
        self
    }

    /// `--allow-host`: allows only the hosts that are named this way.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.0.allow_host.push(host.into());
        self
    }

    /// `--block-host`: refuses a host and its subdomains.
    pub fn block_host(mut self, host: impl Into<String>) -> Self {
        self.0.block_host.push(host.into());
        self
    }

    /// Starts from these variables instead of this process's, `HOME` and `PATH` included.
    pub fn environment<N, V>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.0.environment = Some(variables.collect());
        self
    }

    /// The `vfsbox` binary that runs commands, of this library's version. The default is the one
    /// beside this program, else the first on `PATH` in a folder that commands cannot write.
    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.binary = Some(path.into());
        self
    }

    /// Reads the settings and fixes the policy. It runs and creates nothing.
    pub fn build(self) -> Result<Sandbox> {
        Sandbox::new(self.0)
    }
}
