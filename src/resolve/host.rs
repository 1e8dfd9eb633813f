//! The caller's surroundings: variables, home, working directory and repository.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Request;
use super::disk::{Disk, Kind, is_within, normalise};
use crate::dirs::Dirs;
use crate::error::Context;
use crate::text::show;
use crate::{Error, Result};

/// The sandbox has its own of each.
pub(super) const KERNEL_TREES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Anyone can put a `.git` in these.
const SHARED: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Clone, Debug)]
pub(super) struct Host {
    pub disk: Disk,
    pub env: BTreeMap<OsString, OsString>,
    /// `$HOME`, as it is spelt.
    pub home: PathBuf,
    /// The home in the system's account database, which the caller cannot choose.
    pub account_home: PathBuf,
    /// Both homes with links resolved, without repeats.
    pub homes: Vec<PathBuf>,
    /// The working directory, with links resolved.
    pub cwd: PathBuf,
    /// The working directory as the caller knows it, perhaps through links.
    pub pwd: PathBuf,
    /// The working directory and those of its ancestors that hold a `.git`, nearest first.
    pub repositories: Vec<PathBuf>,
    /// The nearest repository's root, else the working directory.
    pub workspace: PathBuf,
    pub dirs: Dirs,
}

impl Host {
    pub fn new(request: &Request) -> Result<Self> {
        let disk = Disk::default();
        let env = request.environment.clone().unwrap_or_else(|| std::env::vars_os().collect());
        let absolute = |name: &str| {
            env.get(OsStr::new(name)).map(Path::new).filter(|dir| dir.is_absolute()).map(normalise)
        };
        let account_home = crate::os::account_home();
        let home = (absolute("HOME").or_else(|| account_home.clone()))
            .ok_or("set HOME to an absolute path")
            .context("cannot find the home folder")?;
        let account_home = account_home.unwrap_or_else(|| home.clone());
        let mut homes = vec![disk.trace(&home).real, disk.trace(&account_home).real];
        homes.dedup();

        let start = match &request.cwd {
            Some(dir) => std::path::absolute(dir),
            None => std::env::current_dir(),
        };
        let start = start.context("cannot find the working directory")?;
        let found = disk.trace(&start);
        if found.kind != Kind::Dir {
            return Err(Error::new(format_args!(
                "cannot work in {}: no such folder",
                show(&start)
            )));
        }
        let cwd = found.real;
        let pwd = absolute("PWD").filter(|pwd| disk.trace(pwd).real == cwd).unwrap_or(start);
        let repositories = (cwd.ancestors())
            .filter(|dir| disk.kind(&dir.join(".git")) != Kind::Missing)
            .map(Path::to_owned)
            .collect();
        let dirs = Dirs::new(&home, |name| env.get(OsStr::new(name)).cloned());
        let workspace = cwd.clone();
        let mut host =
            Self { disk, env, home, account_home, homes, cwd, pwd, repositories, workspace, dirs };
        host.workspace = host.repository().unwrap_or(&host.cwd).to_owned();
        Ok(host)
    }

    /// The same surroundings as a command with the variables `env` finds them. The homes and
    /// vfsbox's own folders stay the caller's.
    pub fn with(&self, env: BTreeMap<OsString, OsString>) -> Self {
        Self { env, ..self.clone() }
    }

    /// The root of the repository that the working directory is in, unless it is too wide to be one.
    pub fn repository(&self) -> Option<&Path> {
        let root = self.repositories.first()?;
        let shared = SHARED.iter().any(|dir| root == Path::new(dir));
        (!shared && !self.is_too_wide(root)).then_some(root)
    }

    /// The working directory and its ancestors in the workspace.
    pub fn project_dirs(&self) -> impl Iterator<Item = &Path> {
        self.cwd.ancestors().take_while(|dir| dir.starts_with(&self.workspace))
    }

    /// Whether a resolved path is one that only the user can grant.
    pub fn is_too_wide(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| is_within(home, path))
            || KERNEL_TREES.iter().any(|tree| is_within(path, tree))
            || path.parent().is_none()
    }

    /// A variable that is set and not empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        let exact = self.env.get(OsStr::new(name));
        let folded = || self.env.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        let value = exact.or_else(|| cfg!(windows).then(folded)?.map(|(_, value)| value));
        value.map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// A variable that holds an absolute path.
    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The absolute entries of a variable that holds a list of paths.
    pub fn list_var(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.var(name).into_iter().flat_map(std::env::split_paths).filter(|dir| dir.is_absolute())
    }

    /// A path under the home, or where an XDG variable has moved it.
    pub fn in_home(&self, path: &str) -> PathBuf {
        self.moved_by_xdg(path).unwrap_or_else(|| self.home.join(path))
    }

    /// Where an XDG variable has moved a path under the home, if one has.
    pub fn moved_by_xdg(&self, path: &str) -> Option<PathBuf> {
        const XDG: [(&str, &str); 4] = [
            (".config/", "XDG_CONFIG_HOME"),
            (".cache/", "XDG_CACHE_HOME"),
            (".local/share/", "XDG_DATA_HOME"),
            (".local/state/", "XDG_STATE_HOME"),
        ];
        XDG.iter().find_map(|(default, variable)| {
            let rest = path.strip_prefix(default)?;
            Some(self.path_var(variable)?.join(rest))
        })
    }

    /// A path from a tool's own configuration, where `~/` is the home.
    pub fn tilde(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.into(), |rest| self.home.join(rest))
    }
}
