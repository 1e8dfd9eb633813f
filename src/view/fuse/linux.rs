//! Serving a view to Linux, which caches its answers until it is told otherwise.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use fuser::{INodeNo, InitFlags, Notifier, Session, SessionACL};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::pacer::Device;
use super::seats::{Manner, Seats};
use super::{Served, Witness, handlers, spawn};
use crate::view::View;
use crate::view::coherence::{Kernel, Stale};
use crate::view::nodes::{Name, NodeId};

pub(super) const WANTED: InitFlags = InitFlags::FUSE_POSIX_LOCKS
    .union(InitFlags::FUSE_FLOCK_LOCKS)
    .union(InitFlags::FUSE_ATOMIC_O_TRUNC)
    .union(InitFlags::FUSE_DONT_MASK)
    .union(InitFlags::FUSE_DO_READDIRPLUS)
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_CACHE_SYMLINKS)
    .union(InitFlags::FUSE_HANDLE_KILLPRIV_V2)
    .union(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);

/// Offered by a kernel that can open folders without asking.
pub(super) const NO_OPENDIR: InitFlags = InitFlags::FUSE_NO_OPENDIR_SUPPORT;

impl Served {
    /// Serves `view` on a mounted `device`, on new threads. Nothing on the way to `mount_points`
    /// is ever dropped from the kernel's cache, which would detach them.
    pub fn start(
        view: View, device: OwnedFd, mount_points: Vec<PathBuf>, witness: Witness,
    ) -> io::Result<Arc<Self>> {
        let allowed = sched_getaffinity(None)?;
        let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect();
        let threads = (cpus.len() + 2).min(12);
        let paced = Device { fd: device.try_clone()?, seats: Seats::new(cpus, place) };
        let served = Self::new(view, Some(paced), witness);
        let mut config = fuser::Config::default();
        config.n_threads = Some(threads);
        // The kernel lets only this user in. Root's commands may change their user.
        let session =
            Session::from_fd(handlers::Handlers(served.clone()), device, SessionACL::All, config)?;
        let kernel = Caches {
            notifier: session.notifier(),
            offered: InitFlags::from_bits_retain(served.offered.load(Ordering::Relaxed)),
            view: Arc::downgrade(&served.view),
            ways: mount_points.iter().flat_map(|path| path.ancestors()).map(Into::into).collect(),
        };
        served.view.coherence.as_ref().map(|coherence| coherence.kernel.set(Box::new(kernel)));
        spawn("fuse", move || drop(session.run()))?;
        let (view, this) = (served.view.clone(), served.clone());
        spawn("events", move || view.follow_host())?;
        spawn("locks", move || this.locks.serve(&this.view, || this.await_closes()))?;
        Ok(served)
    }
}

fn place(cpus: &[usize], manner: Manner) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu));
    // Only speed depends on it.
    let _ = sched_setaffinity(None, &set);
    vfsbox_linux::set_patient(manner == Manner::Patient);
}

#[derive(Debug)]
struct Caches {
    notifier: Notifier,
    offered: InitFlags,
    view: Weak<View>,
    /// Mount points and their ancestors.
    ways: HashSet<PathBuf>,
}

// A notification fails only if the kernel has already forgotten its subject, or the view is gone.
impl Kernel for Caches {
    fn invalidate(&self, stale: &Stale) {
        let _ = match stale {
            Stale::Name(name) if self.can_expire() => {
                self.notifier.expire_entry(INodeNo(name.parent), &name.name)
            }
            Stale::Name(name) => return self.evict(name),
            Stale::Attributes(id) => self.notifier.inval_inode(INodeNo(*id), -1, 0),
            Stale::Content(id) => self.notifier.inval_inode(INodeNo(*id), 0, 0),
        };
    }

    fn store(&self, id: NodeId, offset: u64, content: &[u8]) {
        let _ = self.notifier.store(INodeNo(id), offset, content);
    }

    fn evict(&self, name: &Name) {
        let path = self.view.upgrade().and_then(|view| view.nodes.lock().path(name));
        if !path.is_some_and(|path| self.ways.contains(&path)) {
            let _ = self.notifier.inval_entry(INodeNo(name.parent), OsStr::new(&*name.name));
        }
    }

    fn can_expire(&self) -> bool {
        self.offered.contains(InitFlags::FUSE_HAS_EXPIRE_ONLY)
    }

    fn can_bypass_cache(&self) -> bool {
        self.offered.contains(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP)
    }
}
