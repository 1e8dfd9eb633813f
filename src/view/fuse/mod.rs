//! Serving a view to the kernel. Only this module knows fuser.

mod convert;
mod handlers;
mod pacer;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use fuser::{INodeNo, InitFlags, Notifier, Session, SessionACL};
use parking_lot::RwLock;

use self::pacer::Pacer;
use super::coherence::{Kernel, Stale};
use super::locks::Locks;
use super::nodes::Name;
use super::{Thread, View};
use crate::audit::Denial;

/// Is told of each refusal while the thread that met it still waits.
pub type Witness = Box<dyn Fn(&View, Thread, Denial) + Send + Sync>;

/// A view that is being served.
pub struct Served {
    pub view: Arc<View>,
    witness: Witness,
    pacer: Pacer,
    locks: Locks,
    /// Read while a close is being served.
    closing: RwLock<()>,
    /// The init flags that the kernel offered.
    offered: AtomicU64,
}

/// Starts a named thread that nobody waits for.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

impl Served {
    /// Serves `view` on a mounted `device`, on new threads. Nothing on the way to `mount_points`
    /// is ever dropped from the kernel's cache, which would detach them.
    pub fn start(
        view: View,
        device: OwnedFd,
        mount_points: Vec<PathBuf>,
        witness: Witness,
    ) -> io::Result<Arc<Self>> {
        let served = Arc::new(Self {
            view: Arc::new(view),
            witness,
            pacer: Pacer::new(device.try_clone()?),
            locks: Locks::default(),
            closing: RwLock::default(),
            offered: 0.into(),
        });
        let mut config = fuser::Config::default();
        config.n_threads = Some((std::thread::available_parallelism()?.get() + 2).min(12));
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

    /// Returns once every close that came before the last answered request is done.
    pub fn await_closes(&self) {
        drop(self.closing.write());
    }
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
