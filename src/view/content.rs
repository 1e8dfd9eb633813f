//! Opening, reading and writing files.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::attributes::privilege_bits;
use super::coherence::Stale;
use super::fault::STALE;
use super::handles::Retry;
use super::nodes::{Node, NodeId, Pages};
use super::{Fault, Handle, Result, Thread, View};
use crate::audit::{Denial, Op};
use crate::guard;
use crate::hostfs::{Stat, sys};
use crate::policy::{Access, Level, Refusal};

/// The largest file whose content is blanked or checked.
pub(super) const MAX_EXAMINED: u64 = 4 << 20;
/// The largest file that is given to the kernel before it asks.
const MAX_PREFILLED: u64 = 128 << 10;

/// By this time after a change, every invalidation for it has been sent.
const ANNOUNCED: Duration = Duration::from_millis(500);

/// The flags of an open that mean the same to the host. Appends and truncation come separately.
/// The kernel sends no `fsync` for a synchronous write that passes its cache by.
pub(super) const HOST_FLAGS: OFlags = OFlags::ACCMODE.union(OFlags::NONBLOCK).union(OFlags::SYNC);

/// A file that has just been opened.
#[derive(Debug)]
pub struct Opened {
    pub handle: Arc<Handle>,
    pub stat: Stat,
    /// Whatever the kernel has cached of its content is current.
    pub keep_pages: bool,
    /// This handle's reads and writes should pass the kernel's cache by.
    pub uncached: bool,
    /// Its secrets were blanked, which belongs in the log.
    pub redaction: Option<Denial>,
}

pub(super) fn read_whole(file: impl Into<File>) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    file.into().take(MAX_EXAMINED + 1).read_to_end(&mut content)?;
    if content.len() as u64 > MAX_EXAMINED { Err(Errno::FBIG.into()) } else { Ok(content) }
}

impl View {
    pub fn open(&self, thread: Thread, id: NodeId, flags: OFlags) -> Result<Opened> {
        let _tree = self.tree.read();
        self.open_in_tree(thread, id, flags)
    }

    pub(super) fn open_in_tree(&self, thread: Thread, id: NodeId, flags: OFlags) -> Result<Opened> {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let level =
            self.require(id, Op::Open, if writes { Access::Write } else { Access::Read })?;
        let _opening = self.opening(id);
        let executes = flags.contains(sys::FOR_EXECUTION);
        let is_first_try = executes && !self.handles.lock().is_retrying(thread);
        let (file, mut stat) = self.open_file(thread, id, flags & HOST_FLAGS)?;
        if executes {
            // `execve` maps a file without asking for its size. With no handle open, no request can
            // hold its last page; otherwise a retry looks it up again.
            if self.handles.lock().of(id).is_empty() {
                self.raise_size(id, &file, stat.size);
            } else if is_first_try
                && self.nodes.lock().get(id).is_some_and(|node| node.size != stat.size)
            {
                self.handles.lock().expect_retry(thread, Op::Open, id);
                return Err(STALE);
            }
            sys::check_access(file.as_fd(), rustix::fs::Access::EXEC_OK)?;
        }
        if writes {
            self.mark_node(id);
        }
        if flags.contains(OFlags::TRUNC) {
            let reopened = (flags & OFlags::ACCMODE == OFlags::RDONLY)
                .then(|| sys::reopen(file.as_fd(), OFlags::WRONLY));
            let reopened = reopened.transpose()?.map(File::from);
            self.truncate(id, level, reopened.as_ref().unwrap_or(&file), 0)?;
            stat = Stat::of(&file)?;
        }
        let (mut blanked, mut redaction) = (None, None);
        if level == Level::Blanked {
            let ((path, verdict), real) = (self.explain(id)?, read_whole(file.try_clone()?)?);
            let content = blanked.insert(guard::blank(&path, &real));
            stat.size = content.len() as u64;
            let refusal = Refusal::by(verdict.rule);
            redaction =
                (*content != real).then(|| Denial::new(Op::Open, Access::Read, path, refusal));
        }
        Ok(Opened { redaction, ..self.register(id, file, flags, stat, blanked) })
    }

    pub(super) fn register(
        &self, id: NodeId, file: File, flags: OFlags, stat: Stat, blanked: Option<Vec<u8>>,
    ) -> Opened {
        let handle = self.handles.lock().insert(id, file, flags, blanked);
        // The page cache would copy what is only written, and would split an append at a page's end.
        let mut uncached =
            flags.intersects(OFlags::WRONLY | OFlags::APPEND) && self.can_bypass_cache();
        let (mut pages, mut changed) = (Pages::Unknown, true);
        if let Some(node) = self.nodes.lock().get_mut(id) {
            let after = match stat.settled_stamp().filter(|_| !handle.writes()) {
                _ if uncached && node.pages == Pages::None && flags.contains(OFlags::WRONLY) => {
                    Pages::None
                }
                settled => settled.map_or(Pages::Unknown, Pages::Of),
            };
            pages = std::mem::replace(&mut node.pages, after);
            changed = node.told != stat.stamp();
            // The kernel ignores attributes that were on their way during any invalidation, so
            // while a resize is being announced it may cut or pad a read to the old size.
            let lately = || stat.ctime.elapsed().is_ok_and(|age| age < ANNOUNCED);
            node.resized = (node.resized || node.size != stat.size) && (changed || lately());
            uncached |= node.resized && self.can_bypass_cache();
        }
        if changed {
            // Dropping the pages would not refresh the size.
            self.invalidate_attributes(id);
        }
        let current = pages == Pages::None || pages == Pages::Of(stat.stamp());
        if pages == Pages::None && !changed && !handle.writes() {
            self.prefill(&handle, stat.size);
        }
        Opened { handle, stat, keep_pages: current, uncached, redaction: None }
    }

    /// Invalidating does not bring a new size for certain, but storing the file's last byte does.
    /// The kernel takes no size from an empty store. It waits for the lock of each cached page.
    pub(super) fn raise_size(&self, id: NodeId, file: &File, size: u64) {
        let resized =
            |node: &Node| node.level != Level::Blanked && (node.resized || node.size != size);
        let resized = size > 0 && self.nodes.lock().get(id).is_some_and(resized);
        let Some(kernel) = self.kernel().filter(|_| resized) else { return };
        if self.handles.lock().of(id).iter().any(|handle| handle.writes()) {
            // Stores through a mapping must reach the host first, or this byte would undo one.
            kernel.invalidate(&Stale::Content(id));
        }
        let mut byte = [0];
        if rustix::io::pread(file, &mut byte, size - 1) == Ok(1) {
            kernel.store(id, size - 1, &byte);
        }
    }

    /// Keeps other opens of a node waiting.
    pub(super) fn opening(&self, id: NodeId) -> parking_lot::MutexGuard<'_, ()> {
        self.opening[id as usize % self.opening.len()].lock()
    }

    /// Hands the kernel a small file as it is first opened. That saves a read, and the `getattr` that
    /// follows any read. With no other handle, no request can hold one of its pages.
    fn prefill(&self, handle: &Handle, size: u64) {
        let alone =
            (1..=MAX_PREFILLED).contains(&size) && self.handles.lock().of(handle.node).len() == 1;
        if let Some(kernel) = self.kernel().filter(|_| alone && handle.blanked.is_none()) {
            let mut content = Vec::with_capacity(size as usize);
            if rustix::io::pread(&handle.file, rustix::buffer::spare_capacity(&mut content), 0)
                == Ok(size as usize)
            {
                kernel.store(handle.node, 0, &content);
            }
        }
    }

    /// Opens a node's file on the host, without truncating it.
    pub(super) fn open_file(
        &self, thread: Thread, id: NodeId, flags: OFlags,
    ) -> Result<(File, Stat)> {
        let retry = self.handles.lock().take_retry(thread, Op::Open);
        // Until its identity is checked it may be a FIFO or a terminal.
        let (fd, stat) = match self.open_node(id, flags | OFlags::NONBLOCK | OFlags::NOCTTY) {
            Err(Fault::Host(Errno::STALE)) => {
                // The retry came back to this node: through `/proc/self/fd`, or just ahead of
                // another replacement.
                let fd = match retry {
                    Some(Retry { found: Some((node, file)), .. }) if node == id => {
                        self.reopen_nameless(file.as_fd(), id, flags)?
                    }
                    Some(Retry { node, .. }) if node == id => {
                        let handle = self.handles.lock().any_of(id).ok_or(STALE)?;
                        self.reopen_nameless(handle.file.as_fd(), id, flags)?
                    }
                    _ => {
                        self.handles.lock().expect_retry(thread, Op::Open, id);
                        return Err(STALE);
                    }
                };
                let stat = Stat::of(&fd)?;
                (fd, stat)
            }
            opened => opened?,
        };
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        let access = if writes { Access::Write } else { Access::Read };
        self.require_no_denied_link(id, &stat, Op::Open, access)?;
        // A write would drop these bits, unless the server is root's.
        let privileges = privilege_bits(stat.mode, stat.is_dir());
        if writes && privileges != 0 && rustix::process::geteuid().is_root() {
            sys::set_mode(fd.as_fd(), Mode::from_bits_retain((stat.mode & !privileges) as _))?;
        }
        Ok((fd.into(), stat))
    }

    /// Opens a file again that has lost its name, unless it was moved to a place with fewer rights.
    pub(super) fn reopen_nameless(
        &self, file: BorrowedFd, id: NodeId, flags: OFlags,
    ) -> Result<OwnedFd> {
        let now = || {
            Ok::<_, Errno>(self.policy.verdict_at(&self.shown_path(sys::current_path(file)?)).level)
        };
        if Stat::of(file)?.links > 0 && now()? < self.level(id)? {
            return Err(STALE);
        }
        Ok(sys::reopen(file, flags)?)
    }

    pub fn handle(&self, node: NodeId, id: u64) -> Result<Arc<Handle>> {
        self.handles.lock().get(node, id).ok_or(Errno::BADF.into())
    }

    pub fn release(&self, node: NodeId, id: u64) {
        let handle = self.handles.lock().remove(node, id);
        if let Some(handle) = handle.filter(|handle| handle.writes()) {
            self.mark_written(&handle);
        }
    }

    /// Fills `buffer` from `offset` on, and gives less only at the end of the file.
    pub fn read(&self, handle: &Handle, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.require(handle.node, Op::Open, Access::Read)?;
        if let Some(content) = &handle.blanked {
            return Ok(content.get(offset as usize..).unwrap_or_default().read(buffer)?);
        }
        let mut filled = 0;
        while filled < buffer.len() {
            match rustix::io::pread(&handle.file, &mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }

    /// Writes at `offset`, or with none at the end.
    pub fn write(&self, handle: &Handle, offset: Option<u64>, data: &[u8]) -> Result<usize> {
        let level = self.require(handle.node, Op::Write, Access::Write)?;
        self.mark_node(handle.node);
        let edit = |content: &mut Vec<u8>| {
            let start = offset.map_or(content.len(), |offset| offset as usize);
            content.resize(content.len().max(start + data.len()), 0);
            content[start..start + data.len()].copy_from_slice(data);
        };
        let _checked =
            self.check_edit(handle.node, level, &handle.file, offset.unwrap_or(0), edit)?;
        Ok(match offset {
            Some(offset) => rustix::io::pwrite(&handle.file, data, offset)?,
            None => sys::append(handle.file.as_fd(), data)?,
        })
    }

    /// Makes `content` the whole of a file, as one edit.
    pub(super) fn replace(&self, handle: &Handle, content: &[u8]) -> Result<()> {
        let level = self.require(handle.node, Op::Write, Access::Write)?;
        let _checked =
            self.check_edit(handle.node, level, &handle.file, 0, |new| *new = content.into())?;
        std::os::unix::fs::FileExt::write_all_at(&handle.file, content, 0)?;
        Ok(handle.file.set_len(content.len() as u64)?)
    }

    pub(super) fn truncate(&self, id: NodeId, level: Level, file: &File, size: u64) -> Result<()> {
        let _checked =
            self.check_edit(id, level, file, size, |content| content.resize(size as usize, 0))?;
        Ok(file.set_len(size)?)
    }

    /// A handle's file, for a change that bypasses [`write`](Self::write). Programs fall back on
    /// that where this is not supported.
    fn unchecked<'h>(&self, handle: &'h Handle) -> Result<BorrowedFd<'h>> {
        self.mark_node(handle.node);
        match self.require(handle.node, Op::Write, Access::Write)? {
            Level::Writable => Ok(handle.file.as_fd()),
            _ => Err(Errno::OPNOTSUPP.into()),
        }
    }

    pub fn allocate(&self, handle: &Handle, mode: u32, offset: u64, len: u64) -> Result<()> {
        Ok(sys::allocate(self.unchecked(handle)?, mode, offset, len)?)
    }

    pub fn copy_range(
        &self, from: (&Handle, u64), to: (&Handle, u64), len: usize,
    ) -> Result<usize> {
        self.require(from.0.node, Op::Open, Access::Read)?;
        if from.0.blanked.is_some() {
            return Err(Errno::OPNOTSUPP.into());
        }
        Ok(sys::copy_range((from.0.file.as_fd(), from.1), (self.unchecked(to.0)?, to.1), len)?)
    }

    /// The next data, or the next hole, from `offset` on.
    pub fn seek(&self, handle: &Handle, offset: u64, to_hole: bool) -> Result<u64> {
        use rustix::fs::SeekFrom::{Data, Hole};
        match handle.blanked.as_ref().map(|content| content.len() as u64) {
            Some(size) if offset >= size => Err(Errno::NXIO.into()),
            Some(size) => Ok(if to_hole { size } else { offset }),
            None => Ok(rustix::fs::seek(
                &handle.file,
                if to_hole { Hole(offset) } else { Data(offset) },
            )?),
        }
    }

    pub fn sync_folder(&self, id: NodeId) -> Result<()> {
        let folder = {
            let _tree = self.tree.read();
            self.open_folder(&self.folder(id)?, OFlags::RDONLY)?
        };
        Ok(rustix::fs::fsync(folder)?)
    }
}
