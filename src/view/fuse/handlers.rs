//! fuser's operations, each a thin shim over the view's.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fuser::*;
use rustix::fs::OFlags;

use super::Served;
use super::convert::{self, GENERATION, ListingPlus};
use super::mount::{NO_OPENDIR, WANTED};
use crate::view::content::Opened;
use crate::view::locks::{self, Kind, Lock, Range};
use crate::view::lookup::{Attributes, Found};
use crate::view::{Entry, Fault, Result};

const MAX_TRANSFER: u32 = 1 << 20;
/// A transfer of this size is worth calling another thread in for.
const LARGE: usize = 128 << 10;

pub struct Handlers(pub Arc<Served>);

impl std::ops::Deref for Handlers {
    type Target = Served;

    fn deref(&self) -> &Served {
        &self.0
    }
}

/// Answers `$reply` from `$result`, during one turn of the pacer. A refusal is recorded first.
macro_rules! answer {
    ($self:ident, $req:ident, $reply:ident, $result:expr, |$value:pat_param| $send:expr) => {
        answer!($self, $req, $reply, _turn, $result, |$value| $send)
    };
    ($self:ident, $req:ident, $reply:ident, $turn:ident, $result:expr, |$value:pat_param| $send:expr) => {{
        let $turn = $self.pacer.turn(Some($req.pid()));
        match $result {
            Ok($value) => $send,
            Err(fault) => $reply.error($self.report($req, fault)),
        };
    }};
}

impl Handlers {
    fn report(&self, req: &Request, fault: Fault) -> Errno {
        let errno = convert::errno(fault.errno());
        if let Fault::Refused(_, denial) = fault {
            (self.witness)(&self.view, req.pid(), *denial);
        }
        errno
    }

    /// Makes a change, unless the request only acts out one that was made outside.
    fn change<T>(
        &self, req: &Request, real: impl FnOnce() -> Result<T>, acted: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.view.is_actor(req.pid()) {
            self.view.pretend().and_then(|()| acted())
        } else {
            real()
        }
    }

    fn make(
        &self, req: &Request, kind: FileType, reply: ReplyEntry,
        real: impl FnOnce() -> Result<Entry>,
    ) {
        let acted = || Ok(self.view.stand_in(convert::our_kind(kind), None));
        answer!(self, req, reply, self.change(req, real, acted), |entry| self
            .send_entry(&entry, reply));
    }

    fn alter(&self, req: &Request, reply: ReplyEmpty, real: impl FnOnce() -> Result<()>) {
        answer!(self, req, reply, self.change(req, real, || Ok(())), |()| reply.ok());
    }

    fn send_entry(&self, entry: &Entry, reply: ReplyEntry) {
        let (attr_ttl, name_ttl, attr) = self.view.entry_parts(entry);
        reply.entry_with_ttls(&attr_ttl, &name_ttl, &attr, GENERATION);
    }

    fn send_created(&self, req: &Request, (entry, opened): (Entry, Opened), reply: ReplyCreate) {
        let ((attr_ttl, name_ttl, attr), (handle, flags)) =
            (self.view.entry_parts(&entry), self.opened(req, opened));
        reply.created_with_ttls(&attr_ttl, &name_ttl, &attr, GENERATION, handle, flags);
    }

    fn opened(&self, req: &Request, opened: Opened) -> (FileHandle, FopenFlags) {
        if let Some(redaction) = opened.redaction {
            (self.witness)(&self.view, req.pid(), redaction);
        }
        // A flush costs a round trip and only ends record locks. Readers and those who write a file
        // afresh seldom take any, and theirs end with the handle.
        let handle = &opened.handle;
        let afresh = handle.flags.contains(OFlags::WRONLY)
            && handle.flags.intersects(OFlags::TRUNC | OFlags::EXCL);
        let mut flags = FopenFlags::empty();
        flags.set(
            FopenFlags::FOPEN_NOFLUSH,
            (!handle.writes() || afresh) && !self.locks.is_locked(handle.node),
        );
        flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.keep_pages);
        flags.set(FopenFlags::FOPEN_DIRECT_IO, opened.uncached);
        (FileHandle(handle.id), flags)
    }

    fn lock(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, lock: Lock, wait: bool,
        reply: ReplyEmpty,
    ) {
        answer!(self, req, reply, self.view.handle(ino.0, fh.0), |handle| {
            let answer = Box::new(|result: rustix::io::Result<()>| match result {
                Ok(()) => reply.ok(),
                Err(errno) => reply.error(convert::errno(errno)),
            });
            self.locks.submit(
                &self.view,
                locks::Request { id: req.request_id().0, handle, lock, wait, answer },
            );
        });
    }
}

fn send_attributes(attributes: &Attributes, reply: ReplyAttr) {
    reply.attr(&convert::ttl(attributes.life), &convert::attr(&attributes.stat));
}

fn send_xattr(value: &[u8], room: u32, reply: ReplyXattr) {
    match room as usize {
        0 => reply.size(value.len() as u32),
        room if room < value.len() => reply.error(Errno::ERANGE),
        _ => reply.data(value),
    }
}

impl Filesystem for Handlers {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.offered.store(config.capabilities().bits(), Ordering::Relaxed);
        let unsupported = |_| io::Error::from(io::ErrorKind::Unsupported);
        config.add_capabilities(WANTED & config.capabilities()).map_err(unsupported)?;
        // Closes are background requests, and must not be held back behind later ones.
        let _ = (config.set_max_write(MAX_TRANSFER), config.set_max_background(u16::MAX));
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> std::result::Result<(), Errno> {
        self.locks.interrupt(request.0);
        Ok(())
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let find = || match self
            .view
            .is_actor(req.pid())
            .then(|| self.view.scripted_lookup(parent.0, name))
        {
            Some(Some(scripted)) => scripted.map(Found::Entry),
            _ => self.view.lookup(req.pid(), parent.0, name),
        };
        answer!(self, req, reply, find(), |found| match found {
            Found::Entry(entry) => self.send_entry(&entry, reply),
            Found::Nothing(life) =>
                reply.entry(&self.view.name_ttl(life), &convert::no_attr(), GENERATION),
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        let _turn = self.pacer.turn(None);
        self.view.forget([(ino.0, lookups)]);
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        let _turn = self.pacer.turn(None);
        self.view.forget(nodes.iter().map(|node| (node.ino().0, node.nlookup())));
    }

    fn getattr(&self, req: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer!(self, req, reply, self.view.attributes(req.pid(), ino.0), |attributes| {
            send_attributes(&attributes, reply)
        });
    }

    fn setattr(
        &self, req: &Request, ino: INodeNo, set: SetAttr, fh: Option<FileHandle>, _: bool,
        reply: ReplyAttr,
    ) {
        let real = || {
            let handle = fh.map(|fh| self.view.handle(ino.0, fh.0)).transpose()?;
            self.view.set_attributes(req.pid(), ino.0, &convert::changes(&set), handle.as_deref())
        };
        let result = || self.change(req, real, || self.view.attributes(req.pid(), ino.0));
        answer!(self, req, reply, result(), |attributes| send_attributes(&attributes, reply));
    }

    fn access(&self, req: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let wanted = rustix::fs::Access::from_bits_truncate(mask.bits() as _);
        answer!(self, req, reply, self.view.check_access(req.pid(), ino.0, wanted), |()| reply
            .ok());
    }

    fn readlink(&self, req: &Request, ino: INodeNo, reply: ReplyData) {
        answer!(self, req, reply, self.view.read_link(ino.0), |target| reply.data(&target));
    }

    fn statfs(&self, req: &Request, ino: INodeNo, reply: ReplyStatfs) {
        answer!(self, req, reply, self.view.disk_usage(ino.0), |disk| {
            let (block, fragment, name) =
                (disk.f_bsize as u32, disk.f_frsize as u32, disk.f_namemax as u32);
            reply.statfs(
                disk.f_blocks,
                disk.f_bfree,
                disk.f_bavail,
                disk.f_files,
                disk.f_ffree,
                block,
                name,
                fragment,
            );
        });
    }

    fn mknod(
        &self, req: &Request, parent: INodeNo, name: &OsStr, kind: FileType, mode: Mode,
        umask: Mode, _: u32, _: Owner, _: &[SecurityContext], reply: ReplyEntry,
    ) {
        let mode = convert::new_mode(mode, umask);
        self.make(req, kind, reply, || {
            self.view.make_node(parent.0, name, convert::our_kind(kind), mode)
        });
    }

    fn mkdir(
        &self, req: &Request, parent: INodeNo, name: &OsStr, mode: Mode, umask: Mode, _: Owner,
        _: &[SecurityContext], reply: ReplyEntry,
    ) {
        let mode = convert::new_mode(mode, umask);
        self.make(req, FileType::Directory, reply, || self.view.make_folder(parent.0, name, mode));
    }

    fn symlink(
        &self, req: &Request, parent: INodeNo, name: &OsStr, target: &Path, _: Owner,
        _: &[SecurityContext], reply: ReplyEntry,
    ) {
        self.make(req, FileType::Symlink, reply, || self.view.make_symlink(parent.0, name, target));
    }

    fn link(&self, req: &Request, ino: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.make(req, FileType::RegularFile, reply, || self.view.make_link(ino.0, parent.0, name));
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.alter(req, reply, || self.view.remove(parent.0, name, false));
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.alter(req, reply, || self.view.remove(parent.0, name, true));
    }

    fn rename(
        &self, req: &Request, parent: INodeNo, name: &OsStr, new_parent: INodeNo, new_name: &OsStr,
        flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty,
    ) {
        let flags = rustix::fs::RenameFlags::from_bits_retain(flags.bits());
        self.alter(req, reply, || {
            self.view.rename((parent.0, name), (new_parent.0, new_name), flags)
        });
    }

    fn open(&self, req: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let real =
            || Ok(self.opened(req, self.view.open(req.pid(), ino.0, convert::open_flags(flags))?));
        let acted = || Ok((FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE));
        answer!(self, req, reply, self.change(req, real, acted), |(handle, flags)| reply
            .opened(handle, flags));
    }

    fn create(
        &self, req: &Request, parent: INodeNo, name: &OsStr, mode: Mode, umask: Mode,
        flags: OpenFlags, _: bool, _: Owner, _: &[SecurityContext], reply: ReplyCreate,
    ) {
        let (flags, mode) = (convert::open_flags(flags), convert::new_mode(mode, umask));
        let create = || self.view.create(req.pid(), parent.0, name, flags, mode);
        answer!(self, req, reply, create(), |created| self.send_created(req, created, reply));
    }

    fn tmpfile(
        &self, req: &Request, parent: INodeNo, mode: Mode, umask: Mode, flags: OpenFlags, _: bool,
        _: Owner, _: &[SecurityContext], reply: ReplyCreate,
    ) {
        let (flags, mode) = (convert::open_flags(flags), convert::new_mode(mode, umask));
        let create = || self.view.create_unnamed(parent.0, flags, mode);
        answer!(self, req, reply, create(), |created| self.send_created(req, created, reply));
    }

    fn read(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, offset: u64, size: u32, _: OpenFlags,
        _: Option<LockOwner>, reply: ReplyData,
    ) {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        BUFFER.with_borrow_mut(|buffer| {
            let size = size as usize;
            buffer.resize(buffer.len().max(size), 0);
            answer!(
                self,
                req,
                reply,
                turn,
                {
                    (size >= LARGE).then(|| turn.will_be_slow());
                    self.view
                        .handle(ino.0, fh.0)
                        .and_then(|handle| self.view.read(&handle, offset, &mut buffer[..size]))
                },
                |read| reply.data(&buffer[..read])
            );
        });
    }

    fn write(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, offset: u64, data: &[u8],
        how: WriteFlags, flags: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite,
    ) {
        // A mapping's pages are written back through whichever handle there is.
        let appends = convert::open_flags(flags).contains(OFlags::APPEND)
            && !how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let write = || {
            let written = self.view.write(
                &*self.view.handle(ino.0, fh.0)?,
                (!appends).then_some(offset),
                data,
            );
            if written.as_ref().ok() != Some(&data.len()) {
                self.view.distrust_content(ino.0);
            }
            written
        };
        answer!(self, req, reply, write(), |written| reply.written(written as u32));
    }

    fn flush(&self, _: &Request, ino: INodeNo, _: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        let _turn = self.pacer.turn(None);
        self.locks.closed_by(ino.0, owner.0);
        reply.ok();
    }

    fn release(
        &self, _: &Request, ino: INodeNo, fh: FileHandle, _: OpenFlags, _: Option<LockOwner>,
        _: bool, reply: ReplyEmpty,
    ) {
        // Before the next request can start, so that whoever asks after that one waits for this.
        let closing = self.closing.read_recursive();
        let _turn = self.pacer.turn(None);
        self.view.release(ino.0, fh.0);
        self.locks.released(ino.0, fh.0);
        drop(closing);
        reply.ok();
    }

    fn fsync(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, data_only: bool, reply: ReplyEmpty,
    ) {
        answer!(
            self,
            req,
            reply,
            turn,
            {
                turn.will_be_slow();
                let sync =
                    if data_only { std::fs::File::sync_data } else { std::fs::File::sync_all };
                self.view.handle(ino.0, fh.0).and_then(|handle| Ok(sync(&handle.file)?))
            },
            |()| reply.ok()
        );
    }

    fn fsyncdir(&self, req: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        answer!(self, req, reply, self.view.sync_folder(ino.0), |()| reply.ok());
    }

    /// The kernel then opens folders without asking, and caches their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let _turn = self.pacer.turn(None);
        if InitFlags::from_bits_retain(self.offered.load(Ordering::Relaxed)).intersects(NO_OPENDIR)
        {
            reply.error(Errno::ENOSYS);
        } else {
            reply.opened(FileHandle(0), FopenFlags::empty());
        }
    }

    fn readdir(
        &self, req: &Request, ino: INodeNo, _: FileHandle, from: u64, mut reply: ReplyDirectory,
    ) {
        answer!(self, req, reply, self.view.list(ino.0, from, &mut reply), |()| reply.ok());
    }

    fn readdirplus(
        &self, req: &Request, ino: INodeNo, _: FileHandle, from: u64, reply: ReplyDirectoryPlus,
    ) {
        let _turn = self.pacer.turn(None);
        let mut listing = ListingPlus(&self.view, reply);
        match self.view.list(ino.0, from, &mut listing) {
            Ok(()) => listing.1.ok(),
            Err(fault) => listing.1.error(self.report(req, fault)),
        }
    }

    fn getxattr(&self, req: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        answer!(self, req, reply, self.view.xattr(ino.0, name), |value| send_xattr(
            &value, room, reply
        ));
    }

    fn listxattr(&self, req: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        answer!(self, req, reply, self.view.xattr_names(ino.0), |names| send_xattr(
            &names, room, reply
        ));
    }

    fn setxattr(
        &self, req: &Request, ino: INodeNo, name: &OsStr, value: &[u8], flags: XattrFlags, _: u32,
        _: bool, reply: ReplyEmpty,
    ) {
        let flags = rustix::fs::XattrFlags::from_bits_retain(flags.bits() as _);
        self.alter(req, reply, || self.view.set_xattr(ino.0, name, value, flags));
    }

    fn removexattr(&self, req: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.alter(req, reply, || self.view.remove_xattr(ino.0, name));
    }

    fn getlk(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner, start: u64, end: u64,
        kind: LockType, reply: ReplyLock,
    ) {
        let test = || {
            self.await_closes();
            let (owner, range) = (
                locks::Owner { id: owner.0, pid: 0 },
                Range { kind: convert::lock_kind(kind), start, end },
            );
            Result::Ok(self.locks.test(
                &self.view,
                &*self.view.handle(ino.0, fh.0)?,
                owner,
                range,
            )?)
        };
        answer!(self, req, reply, test(), |obstacle| match obstacle {
            Some((Range { kind: Kind::Read, start, end }, pid)) =>
                reply.locked(start, end, LockType::Read, pid),
            Some((Range { start, end, .. }, pid)) => reply.locked(start, end, LockType::Write, pid),
            None => reply.locked(start, end, LockType::Unlock, 0),
        });
    }

    fn setlk(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner, start: u64, end: u64,
        kind: LockType, pid: u32, wait: bool, reply: ReplyEmpty,
    ) {
        let lock = Lock::Record(
            locks::Owner { id: owner.0, pid },
            Range { kind: convert::lock_kind(kind), start, end },
        );
        self.lock(req, ino, fh, lock, wait, reply);
    }

    fn flock(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, _: LockOwner, kind: LockType, _: u32,
        wait: bool, reply: ReplyEmpty,
    ) {
        self.lock(req, ino, fh, Lock::Whole(convert::lock_kind(kind)), wait, reply);
    }

    fn fallocate(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, offset: u64, len: u64,
        mode: FallocateFlags, reply: ReplyEmpty,
    ) {
        self.alter(req, reply, || {
            self.view.allocate(&*self.view.handle(ino.0, fh.0)?, mode.bits() as u32, offset, len)
        });
    }

    fn lseek(
        &self, req: &Request, ino: INodeNo, fh: FileHandle, offset: u64, whence: Whence,
        reply: ReplyLseek,
    ) {
        let seek =
            || self.view.seek(&*self.view.handle(ino.0, fh.0)?, offset, whence == Whence::Hole);
        answer!(self, req, reply, seek(), |offset| reply.offset(offset));
    }

    fn copy_file_range(
        &self, req: &Request, from: INodeNo, from_fh: FileHandle, from_offset: u64, to: INodeNo,
        to_fh: FileHandle, to_offset: u64, len: u64, _: CopyFileRangeFlags,
        reply: ReplyCopyFileRange,
    ) {
        let copy = || {
            let (from, to) =
                (self.view.handle(from.0, from_fh.0)?, self.view.handle(to.0, to_fh.0)?);
            self.view.copy_range((&from, from_offset), (&to, to_offset), len as usize)
        };
        answer!(self, req, reply, copy(), |copied| reply.copied(copied as u64));
    }

    /// `isatty` asks this of many files.
    fn ioctl(
        &self, _: &Request, _: INodeNo, _: FileHandle, _: IoctlFlags, _: u32, _: &[u8], _: u32,
        reply: ReplyIoctl,
    ) {
        let _turn = self.pacer.turn(None);
        reply.error(Errno::ENOTTY);
    }
}
