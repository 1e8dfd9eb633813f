//! Where vfsbox keeps its own files. No sandboxed command can reach them.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::os;
use crate::text::{self, raw_path};

/// vfsbox's own folders. Naming them creates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dirs {
    /// The user's settings.
    #[serde(with = "raw_path")]
    pub config: PathBuf,
    /// The audit log, sessions and the cache of managed settings.
    #[serde(with = "raw_path")]
    pub state: PathBuf,
    /// The sockets of view servers.
    #[serde(with = "raw_path")]
    pub runtime: PathBuf,
}

impl Dirs {
    /// The folders of the user with this home and these variables.
    pub fn new(home: &Path, var: impl Fn(&str) -> Option<OsString>) -> Self {
        let named = |name| var(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let folder =
            |name, default| named(name).unwrap_or_else(|| home.join(default)).join("vfsbox");
        let state = folder("XDG_STATE_HOME", os::STATE_HOME);
        Self {
            config: folder("XDG_CONFIG_HOME", os::CONFIG_HOME),
            runtime: named("XDG_RUNTIME_DIR")
                .map_or_else(|| state.join("run"), |dir| dir.join("vfsbox")),
            state,
        }
    }

    /// The folders of the user that this process runs as.
    pub fn from_env() -> Result<Self> {
        let home = std::env::home_dir().ok_or("set HOME").context("cannot find the home folder")?;
        Ok(Self::new(&home, |name| std::env::var_os(name)))
    }
}

/// Creates `dir` and its parents, where missing, for this user alone.
pub fn create_private(dir: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir).context(format_args!("cannot create {}", text::show(dir)))
}
