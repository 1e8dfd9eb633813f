//! Serving a view to the kernel. Only this module knows fuser.

mod convert;
mod handlers;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod mount;
mod pacer;
#[cfg_attr(target_os = "macos", expect(dead_code, reason = "macOS cannot keep a thread to a CPU"))]
mod seats;

use std::io;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::RwLock;

use self::pacer::Pacer;
use super::locks::Locks;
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
    fn new(view: View, device: Option<pacer::Device>, witness: Witness) -> Arc<Self> {
        Arc::new(Self {
            view: Arc::new(view),
            witness,
            pacer: Pacer::new(device),
            locks: Locks::default(),
            closing: RwLock::default(),
            offered: 0.into(),
        })
    }

    /// Returns once every close that came before the last answered request is done.
    pub fn await_closes(&self) {
        drop(self.closing.write());
    }
}
