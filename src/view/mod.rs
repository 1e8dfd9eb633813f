//! The filesystem that a sandboxed command sees: the host's files, with a verdict at each operation.
//!
//! [`View`] has the operations as plain functions. `fuse` offers them to the kernel, and the
//! in-process file API calls them directly.

mod attributes;
mod by_path;
mod change;
mod coherence;
mod content;
mod denied_links;
mod echo;
mod fault;
pub mod fuse;
mod guarded;
mod handles;
mod listing;
mod locks;
mod lookup;
mod nodes;
mod outside;
mod place;
mod rename;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

pub use self::coherence::Coherence;
pub use self::echo::perform_echoes;
pub use self::fault::Fault;
pub use self::handles::Handle;
pub use self::lookup::Entry;
pub use self::nodes::NodeId;
use self::nodes::Nodes;
use crate::hostfs::{self, Stat};
use crate::policy::{Effect, Policy, Source};

type Result<T> = std::result::Result<T, Fault>;

/// The thread that a request came from.
pub type Thread = u32;

/// The host's files under one policy.
#[derive(Debug)]
pub struct View {
    policy: Arc<Policy>,
    /// Where the session's folder appears, and where it is on the host.
    private: Option<(PathBuf, PathBuf)>,
    /// The one user and group that the kernel can name in this view, unless it can name all.
    only_owner: Option<(u32, u32)>,
    /// Read by each operation that goes by a name, and written to move a folder or to wait for them.
    tree: RwLock<()>,
    nodes: Mutex<Nodes>,
    handles: Mutex<handles::Handles>,
    /// Held by node, each for many, from opening a file until the kernel's cache of it is ready.
    opening: [Mutex<()>; 64],
    /// Held from the check of a guarded file's new content until that content is in place.
    guarding: Mutex<()>,
    denied_files: Mutex<denied_links::DeniedFiles>,
    snapshots: Mutex<listing::Snapshots>,
    /// Present when a kernel caches this view's answers.
    coherence: Option<Coherence>,
}

impl View {
    /// A view with `tmp` as the session's folder.
    pub fn new(
        policy: Arc<Policy>, tmp: &std::path::Path, only_owner: Option<(u32, u32)>,
        coherence: Option<Coherence>,
    ) -> std::io::Result<Self> {
        let path_of = |wanted: fn(&&crate::policy::Rule) -> bool| {
            policy.rules().iter().find(wanted).map(|rule| rule.target.to_path())
        };
        let private = path_of(|rule| rule.effect == Effect::Private);
        let private =
            private.map(|shown| tmp.canonicalize().map(|tmp| (shown, tmp))).transpose()?;
        let home = path_of(|rule| rule.source == Source::WorkingDirectory && rule.effect.grants());
        let device = |path: PathBuf| hostfs::open(&path, hostfs::sys::NAME_ONLY).and_then(Stat::of);
        let home =
            home.and_then(|path| device(path).ok()).map_or_else(|| device("/".into()), Ok)?;
        let view = Self {
            policy,
            private,
            only_owner,
            tree: RwLock::default(),
            nodes: Mutex::new(Nodes::new(home.dev)),
            handles: Mutex::default(),
            opening: [const { Mutex::new(()) }; 64],
            guarding: Mutex::default(),
            denied_files: Mutex::default(),
            snapshots: Mutex::default(),
            coherence,
        };
        view.admit_root()?;
        Ok(view)
    }
}
