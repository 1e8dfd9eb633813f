//! The workspace through the FUSE view, on macFUSE.

use std::fs;
use std::path::{Path, PathBuf};

use crate::audit::Denial;
use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::resolve::canonical;
use crate::seatbelt::Mount;
use crate::text::show;
use crate::view::View;
use crate::view::fuse::Served;

/// A view of the whole host, of which the profile lets the command use the workspace.
pub(super) struct Mounted {
    session: Option<fuser::BackgroundSession>,
    root: PathBuf,
    real: PathBuf,
    at: PathBuf,
}

impl Mounted {
    /// Mounts the view if `VFSBOX_VIEW` asks for it.
    pub fn if_wanted(launch: &Launch) -> Result<Option<Self>> {
        let resolved = launch.resolved;
        match resolved.env.get(std::ffi::OsStr::new("VFSBOX_VIEW")).filter(|name| !name.is_empty())
        {
            None => return Ok(None),
            Some(name) if name == "macfuse" => {}
            Some(name) => {
                return Err(Error::new(format_args!(
                    "VFSBOX_VIEW={}: the only view is macfuse",
                    show(name)
                )));
            }
        }
        // FSKit takes no notice of changes, so the view lets the kernel cache nothing.
        let view = View::new(resolved.policy.clone(), &resolved.tmp, None, None)
            .context("cannot open the view")?;
        // Only this user can enter the runtime folder, which is what keeps others out of the mount.
        let root = canonical(&resolved.dirs.runtime).join(format!("view-{}", launch.run));
        fs::create_dir(&root).context(format_args!("cannot create {}", show(&root)))?;
        let at = root.join(resolved.workspace.strip_prefix("/").unwrap_or(&resolved.workspace));
        let mut mounted = Self { session: None, root, real: resolved.workspace.clone(), at };

        let on_denial = launch.on_denial();
        let witness = Box::new(move |view: &View, pid, denial: Denial| {
            if view.is_news(&denial) {
                on_denial(Denial { pid, ..denial });
            }
        });
        let session = Served::mount(view, &mounted.root, witness).context(
            "cannot mount the view; install macFUSE 5.5 and enable its file system extension, or \
             unset VFSBOX_VIEW",
        )?;
        mounted.session = Some(session);
        Ok(Some(mounted))
    }

    pub fn workspace(&self) -> Mount<'_> {
        Mount { real: &self.real, at: &self.at }
    }

    /// Where the command finds `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.real)
            .map_or_else(|_| path.into(), |rest| self.at.iter().chain(rest).collect())
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        drop(self.session.take());
        // Never more than the empty folder: if unmounting failed, the host's files are beneath it.
        _ = fs::remove_dir(&self.root);
    }
}
