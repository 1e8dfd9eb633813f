//! The library: one policy for an agent's commands and for its own file tools.

mod builder;
mod child;
mod command;
mod files;
pub(crate) mod link;
mod refusal;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use builder::Builder;
pub use child::{Child, Output};
pub use command::{Command, Input};
pub use files::{DirEntry, FileError, Files, Kind};
pub use refusal::Refusal;

use crate::audit::{Denial, Op};
use crate::error::{Context, Error, Result};
use crate::policy::Access;
use crate::resolve::{self, Request, Resolved};
use crate::text::show;
use crate::{hosts, os};

/// A fixed policy, and the means to work under it. Clones are cheap, and any thread may use one.
///
/// Settings are read once, by [`Builder::build`]. As with `vfsbox run`, a command that names a
/// tool such as `npx` or `cargo` also gets that tool's caches.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) resolved: Arc<Resolved>,
}

impl Sandbox {
    /// Starts from the user's settings, in this process's working directory.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(mut request: Request) -> Result<Self> {
        let variables = request.environment.get_or_insert_with(|| std::env::vars_os().collect());
        let search = variables.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        // It is found now, and by its real name, so that no command can put another in its place.
        request.binary = match request.binary {
            Some(path) => {
                Some(path.canonicalize().context(format_args!("cannot find {}", show(&path)))?)
            }
            None => std::env::current_exe().ok().and_then(|own| binary_in(own.parent()?)),
        };
        if request.binary.is_none() {
            // It runs unconfined, and a `PATH` often starts with `.venv/bin` or the like.
            let folders = resolve::resolve(&request)?.trusted_folders(&search);
            request.binary = folders.iter().find_map(|folder| binary_in(folder));
        }
        Ok(Self { resolved: Arc::new(resolve::resolve(&request)?) })
    }

    /// Whether anything is confined. The user's settings can turn the sandbox off.
    pub fn is_enabled(&self) -> bool {
        self.resolved.enabled
    }

    /// Where commands and relative paths start.
    pub fn cwd(&self) -> &Path {
        &self.resolved.cwd
    }

    /// What the user should be told, such as a grant whose path is missing.
    pub fn warnings(&self) -> &[String] {
        &self.resolved.warnings
    }

    /// Whether a command would now be allowed `access` to `path`. Nothing is logged.
    ///
    /// This is for explaining. To act, use [`files`](Self::files): a path can lead elsewhere by the
    /// time you open it.
    pub fn check(&self, path: impl AsRef<Path>, access: Access) -> Result<(), Box<Refusal>> {
        let found = self.resolved.find(path.as_ref());
        match found.permits(access) {
            Err(refusal) if self.is_enabled() => {
                let op = if found.path.exists() { Op::Open } else { Op::Create };
                Err(Refusal::of(&self.resolved, Denial::new(op, access, &found.path, refusal)))
            }
            _ => Ok(()),
        }
    }

    /// Why a command could not reach `host`, a `HOST[:PORT]` or a URL; none if it could. The name is
    /// looked up if the answer depends on its address.
    pub fn check_host(&self, host: &str) -> Result<Option<Box<Refusal>>> {
        let target = crate::policy::network::Endpoint::of_text(host).context(show(host))?;
        let denial = self.is_enabled().then(|| hosts::check(&self.resolved.network, &target).err());
        Ok(denial.flatten().map(|denial| Refusal::of(&self.resolved, *denial)))
    }

    /// File operations in this process. Keep the result: its refusals are one run in the log.
    pub fn files(&self) -> Result<Files> {
        Files::new(&self.resolved)
    }

    /// A command that runs `program`, which is looked up inside the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::new(self, vec![program.as_ref().into()])
    }

    /// A command that runs a line of shell, as `vfsbox run -c` does.
    pub fn shell(&self, line: impl AsRef<OsStr>) -> Command {
        Command::new(self, os::shell(line.as_ref()))
    }

    fn resolved_for(&self, command: &[OsString]) -> Result<Arc<Resolved>> {
        let own = resolve::for_command(&self.resolved, command)?;
        Ok(own.map_or_else(|| Arc::clone(&self.resolved), Arc::new))
    }

    pub(crate) fn binary(&self) -> Result<&Path> {
        self.resolved.request.binary.as_deref().ok_or_else(|| {
            Error::new(
                "cannot find the vfsbox binary; put it on PATH, in a folder that commands cannot \
                 write, or name it with Builder::binary",
            )
        })
    }
}

/// Leaves out the variables, which may hold secrets.
impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("cwd", &self.cwd()).finish_non_exhaustive()
    }
}

fn binary_in(folder: &Path) -> Option<PathBuf> {
    let file = folder.join(format!("vfsbox{}", std::env::consts::EXE_SUFFIX));
    file.canonicalize().ok().filter(|file| file.is_file())
}
