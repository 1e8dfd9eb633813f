//! A folder whose content a [`Source`] supplies, by the Windows Projected File System.

mod callbacks;
mod library;

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::ptr::null;
use std::sync::{Arc, Mutex};

use windows::Win32::Storage::ProjectedFileSystem::{
    PRJ_FLAG_NONE, PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT, PRJ_NOTIFICATION_MAPPING,
    PRJ_STARTVIRTUALIZING_OPTIONS,
};
use windows::Win32::System::Com::CoCreateGuid;
use windows::core::{HSTRING, PCWSTR, w};

use crate::security::{current_user, descriptor};

pub use library::Library;

/// A callback may use the view and so need another thread; ProjFS starts only two for each core.
const THREADS: u32 = 64;

/// A request of ProjFS's.
#[derive(Debug)]
pub struct Call {
    /// Relative to the root; empty for the root itself, and for a place outside it.
    pub path: PathBuf,
    /// The process that caused it.
    pub pid: u32,
    /// That process's executable.
    pub image: PathBuf,
}

/// A file or folder to project.
#[derive(Debug)]
pub struct Item {
    /// Relative to the root, in the case to show.
    pub path: PathBuf,
    /// Its kind, length, times and attributes.
    pub metadata: Metadata,
    /// The container may only read it, and so create nothing in it.
    pub is_closed: bool,
}

/// What is happening to a name. An error vetoes the first four.
#[derive(Debug)]
pub enum Event {
    /// Its first write is next.
    WillWrite,
    /// It is about to be removed.
    WillRemove,
    /// It is about to be moved there; the flag says that it is a folder.
    WillRename(PathBuf, bool),
    /// It is about to get another name.
    WillLink,
    /// It is a file that was made or overwritten, and is still open.
    Opened,
    /// It is a new folder, or a file that was written and closed.
    Written,
    /// It was removed.
    Removed,
    /// It was moved there.
    Renamed(PathBuf),
}

/// Answers ProjFS, on any of its threads.
pub trait Source: Send + Sync {
    /// What a folder holds, in any order.
    fn list(&self, call: &Call) -> io::Result<Vec<Item>>;
    /// One name.
    fn describe(&self, call: &Call) -> io::Result<Item>;
    /// A file's content, from its start.
    fn read(&self, call: &Call) -> io::Result<Box<dyn Read>>;
    /// Hears of a change.
    fn notify(&self, call: &Call, event: Event) -> io::Result<()>;
}

/// What the callbacks share.
struct State {
    library: Library,
    source: Arc<dyn Source>,
    listings: Mutex<HashMap<u128, callbacks::Listing>>,
    /// The security descriptors of open and of closed items.
    access: [Vec<u8>; 2],
}

/// A running projection. Dropping it stops it.
pub struct Projection {
    context: PRJ_NAMESPACE_VIRTUALIZATION_CONTEXT,
    state: Arc<State>,
}

impl Projection {
    /// Projects `source` into the empty folder `root`, for the AppContainer whose identifier is `sid`.
    pub fn start(
        library: Library, root: &Path, sid: &str, source: Arc<dyn Source>,
    ) -> io::Result<Self> {
        // An AppContainer gets what both it and its user are given. Its rights are `modify` or
        // `read and execute`, so it cannot change the list itself.
        let user = current_user()?;
        let access = |rights| {
            descriptor(&format!(
                "D:P(A;OICI;FA;;;{user})(A;OICI;{rights};;;{sid})S:(ML;OICI;NW;;;LW)"
            ))
        };
        let access = [access("0x1301bf")?, access("0x1200a9")?];
        let state = Arc::new(State { library, source, listings: Mutex::default(), access });

        let mut everywhere = PRJ_NOTIFICATION_MAPPING {
            NotificationBitMask: callbacks::notifications(),
            NotificationRoot: w!(""),
        };
        let options = PRJ_STARTVIRTUALIZING_OPTIONS {
            Flags: PRJ_FLAG_NONE,
            PoolThreadCount: THREADS,
            ConcurrentThreadCount: THREADS,
            NotificationMappings: &mut everywhere,
            NotificationMappingsCount: 1,
        };
        let root = HSTRING::from(root);
        let (root, mut context) = (PCWSTR(root.as_ptr()), Default::default());
        // SAFETY: the arguments outlive the calls, and `state` is kept until the projection has stopped.
        unsafe {
            (library.mark_root)(root, PCWSTR::null(), null(), &CoCreateGuid()?).ok()?;
            let shared = Arc::as_ptr(&state).cast();
            (library.start)(root, &callbacks::TABLE, shared, &options, &mut context).ok()?;
        }
        Ok(Self { context, state })
    }
}

impl Drop for Projection {
    fn drop(&mut self) {
        // SAFETY: the projection is running, and no callback is made once this returns.
        unsafe { (self.state.library.stop)(self.context) };
    }
}
