//! Using a view without a kernel: this walks paths and follows links as the kernel would, a name at
//! a time, through the same operations.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::change::NewMode;
use super::listing::Listing;
use super::lookup::Found;
use super::nodes::ROOT;
use super::{Entry, Fault, Handle, NodeId, Result, Thread, View};
use crate::audit::Denial;
use crate::hostfs::Listed;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// How often a walk starts again when a name changes under it.
const ATTEMPTS: usize = 4;

/// The nodes of one walk, which are forgotten with it.
struct Walk<'v> {
    view: &'v View,
    thread: Thread,
    held: Vec<NodeId>,
}

/// Where a path leads.
enum End {
    Found(NodeId, FileType),
    /// To a name that this folder does not show, for this reason.
    Missing(NodeId, OsString, Fault),
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        self.view.forget(self.held.iter().map(|id| (*id, 1)));
    }
}

impl Walk<'_> {
    fn hold(&mut self, entry: Entry) -> (NodeId, FileType) {
        self.held.push(entry.id);
        (entry.id, entry.attributes.stat.kind)
    }

    /// With `make_parents`, folders that are missing on the way are made.
    fn resolve(&mut self, path: &Path, make_parents: bool) -> Result<End> {
        let steps = |path: &Path| -> Vec<OsString> {
            let steps = path.components().filter(|step| *step != Component::CurDir);
            steps.rev().map(|step| step.as_os_str().into()).collect()
        };
        let (mut pending, mut trail, mut links) = (steps(path), Vec::new(), 0);
        while let Some(name) = pending.pop() {
            let (parent, FileType::Directory) =
                *trail.last().unwrap_or(&(ROOT, FileType::Directory))
            else {
                return Err(Errno::NOTDIR.into());
            };
            if name == "/" || name == ".." {
                trail.truncate(if name == "/" { 0 } else { trail.len().saturating_sub(1) });
                continue;
            }
            let found = match self.view.lookup(self.thread, parent, &name) {
                Ok(Found::Entry(entry)) => Ok(entry),
                Ok(Found::Nothing(_)) => Err(Errno::NOENT.into()),
                Err(fault) => Err(fault),
            };
            let entry = match found {
                Err(fault) if fault.errno() != Errno::NOENT => return Err(fault),
                Err(fault) if pending.is_empty() => return Ok(End::Missing(parent, name, fault)),
                Err(_) if make_parents => {
                    self.view.make_folder(parent, &name, NewMode { mode: 0o777, umask: None })?
                }
                found => found?,
            };
            match self.hold(entry) {
                (_, FileType::Symlink) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                (link, FileType::Symlink) => {
                    links += 1;
                    pending.extend(steps(OsStr::from_bytes(&self.view.read_link(link)?).as_ref()));
                }
                node => trail.push(node),
            }
        }
        Ok(trail
            .last()
            .map_or(End::Found(ROOT, FileType::Directory), |(id, kind)| End::Found(*id, *kind)))
    }
}

/// A file that is open through a view.
pub struct OpenFile<'v> {
    handle: Arc<Handle>,
    /// Its secrets were blanked.
    pub redaction: Option<Denial>,
    walk: Walk<'v>,
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        self.walk.view.release(self.handle.node, self.handle.id);
    }
}

impl OpenFile<'_> {
    /// Up to `limit` bytes from `offset` on.
    pub fn read(&self, offset: u64, limit: usize) -> Result<Vec<u8>> {
        let size = self.walk.view.attributes(self.walk.thread, self.handle.node)?.stat.size;
        let mut content = vec![0; size.saturating_sub(offset).min(limit as u64) as usize];
        let read = self.walk.view.read(&self.handle, offset, &mut content)?;
        content.truncate(read);
        Ok(content)
    }

    /// Makes `content` the whole of the file. The old content stays if the new is refused.
    pub fn replace(&self, content: &[u8]) -> Result<()> {
        self.walk.view.replace(&self.handle, content)
    }
}

impl View {
    /// Runs `action` on a fresh walk, again if the walk went stale.
    fn walking<'v, T>(&'v self, action: impl Fn(Walk<'v>) -> Result<T>) -> Result<T> {
        static WALKS: AtomicU32 = AtomicU32::new(0);
        let thread = WALKS.fetch_add(1, Ordering::Relaxed);
        let attempt = || action(Walk { view: self, thread, held: Vec::new() });
        let is_stale =
            |result: &Result<T>| result.as_ref().is_err_and(|fault| fault.errno() == Errno::STALE);
        (1..ATTEMPTS).map(|_| attempt()).find(|result| !is_stale(result)).unwrap_or_else(attempt)
    }

    /// Opens the file at an absolute path. `CREATE` makes missing folders above it too.
    pub fn open_path(&self, path: &Path, flags: OFlags) -> Result<OpenFile<'_>> {
        let creates = flags.contains(OFlags::CREATE);
        self.walking(|mut walk| {
            let opened = match walk.resolve(path, creates)? {
                End::Found(id, FileType::RegularFile) => self.open(walk.thread, id, flags)?,
                End::Found(_, FileType::Directory) => return Err(Errno::ISDIR.into()),
                End::Found(..) => return Err(Errno::NXIO.into()),
                End::Missing(parent, name, _) if creates => {
                    let mode = NewMode { mode: 0o666, umask: None };
                    let (entry, opened) = self.create(walk.thread, parent, &name, flags, mode)?;
                    walk.hold(entry);
                    opened
                }
                End::Missing(.., fault) => return Err(fault),
            };
            Ok(OpenFile { handle: opened.handle, redaction: opened.redaction, walk })
        })
    }

    /// The names in the folder at an absolute path, up to `limit` of them.
    pub fn list_path(&self, path: &Path, limit: usize) -> Result<Vec<(OsString, FileType)>> {
        self.walking(|mut walk| match walk.resolve(path, false)? {
            End::Found(id, FileType::Directory) => {
                let mut names = Names(Vec::new(), limit);
                self.list(id, 0, &mut names).map(|()| names.0)
            }
            End::Found(..) => Err(Errno::NOTDIR.into()),
            End::Missing(.., fault) => Err(fault),
        })
    }
}

struct Names(Vec<(OsString, FileType)>, usize);

impl Listing for Names {
    fn has_room(&self, _: &OsStr) -> bool {
        self.0.len() < self.1
    }

    fn wants_entries(&self) -> bool {
        false
    }

    fn add(&mut self, listed: Listed, _: Option<Entry>) {
        if listed.name != "." && listed.name != ".." {
            self.0.push((listed.name.into(), listed.kind));
        }
    }
}
