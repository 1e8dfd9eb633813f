//! Mounting a view with macFUSE, which has no device to hand over and takes no notifications.

use std::io;
use std::path::Path;

use fuser::{BackgroundSession, Config, InitFlags, Session};

use super::handlers::Handlers;
use super::{Served, Witness, spawn};
use crate::view::View;

pub(super) const WANTED: InitFlags = InitFlags::FUSE_POSIX_LOCKS
    .union(InitFlags::FUSE_FLOCK_LOCKS)
    .union(InitFlags::FUSE_ATOMIC_O_TRUNC)
    .union(InitFlags::FUSE_DONT_MASK);

/// macFUSE's version of the protocol always asks before it opens a folder.
pub(super) const NO_OPENDIR: InitFlags = InitFlags::empty();

impl Served {
    /// Mounts `view` at `folder` until the result is dropped.
    pub fn mount(view: View, folder: &Path, witness: Witness) -> io::Result<BackgroundSession> {
        let served = Self::new(view, None, witness);
        let mut config = Config::default();
        config.n_threads = Some(std::thread::available_parallelism()?.get());
        let session = Session::new(Handlers(served.clone()), folder, &config)?.spawn()?;
        spawn("locks", move || served.locks.serve(&served.view, || served.await_closes()))?;
        Ok(session)
    }
}
