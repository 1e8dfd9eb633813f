//! All that a server is told, and what makes two runs' views the same.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Access;
use rustix::process::{getegid, geteuid, getgroups};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use vfsbox_linux::Layout;

use crate::dirs::Dirs;
use crate::error::{Context, Result};
use crate::policy::{Case, Effect, Policy};
use crate::resolve::Resolved;
use crate::text::raw_path;

/// Trees that are bound past the view where the policy has nothing to decide in them.
const SYSTEM_TREES: [&str; 15] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/share",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/nix/store",
    "/gnu/store",
    "/snap",
];

/// What a view is of.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub policy: Arc<Policy>,
    #[serde(with = "raw_path")]
    pub tmp: PathBuf,
    sockets: Vec<OsString>,
    pub dirs: Dirs,
}

impl Plan {
    pub fn new(resolved: &Resolved) -> Self {
        Self {
            policy: resolved.policy.clone(),
            tmp: resolved.tmp.clone(),
            sockets: resolved.sockets.iter().map(Into::into).collect(),
            dirs: resolved.dirs.clone(),
        }
    }

    /// Equal only for runs that may share one kernel cache: the same plan, build, user and
    /// namespaces. A socket that has been made anew needs a new mount, so it counts too.
    pub fn id(&self) -> Result<String> {
        let mut digest =
            Sha256::new_with_prefix(postcard::to_stdvec(self).context("cannot encode the plan")?);
        let own =
            ["/proc/self/exe", "/proc/self/ns/mnt", "/proc/self/ns/user", "/proc/self/ns/pid"];
        for path in own.map(Path::new).into_iter().chain(self.sockets.iter().map(Path::new)) {
            let file = path
                .metadata()
                .context(format_args!("cannot inspect {}", crate::text::show(path)))?;
            // A namespace's times are those of the moment it was asked about.
            let time = if path.starts_with("/proc/self/ns") {
                [0, 0]
            } else {
                [file.mtime(), file.mtime_nsec()]
            };
            [file.dev(), file.ino(), time[0] as u64, time[1] as u64]
                .iter()
                .for_each(|n| digest.update(n.to_ne_bytes()));
        }
        let groups = getgroups().context("cannot list this process's groups")?;
        let ids = [geteuid().as_raw(), getegid().as_raw()]
            .into_iter()
            .chain(groups.iter().map(|gid| gid.as_raw()));
        ids.for_each(|id| digest.update(id.to_ne_bytes()));
        Ok(crate::text::hex(&digest.finalize()[..16]))
    }

    pub fn layout(&self) -> Layout {
        let trees = SYSTEM_TREES.map(Path::new).into_iter().filter(|tree| self.can_bind(tree));
        Layout { binds: trees.map(Into::into).chain(self.sockets.iter().map(Into::into)).collect() }
    }

    /// Whether all of `tree` is readable, and the host would refuse a write as the view would.
    fn can_bind(&self, tree: &Path) -> bool {
        let gives_writing = |rule: &crate::policy::Rule| {
            rule.effect == Effect::Write && {
                let path = rule.target.to_path();
                path.starts_with(tree) || tree.starts_with(path)
            }
        };
        self.policy.is_open_to_read(&self.policy.walk(tree, Case::Exact))
            && tree.canonicalize().is_ok_and(|real| real == tree)
            && rustix::fs::access(tree, Access::WRITE_OK).is_err()
            && !self.policy.rules().iter().any(gives_writing)
    }
}
