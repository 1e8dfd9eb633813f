//! The calls on the host's files that differ between systems, for Linux.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{
    Access, AtFlags, CWD, FallocateFlags, FileType, Gid, MemfdFlags, Mode, OFlags, RawDir,
    ResolveFlags, SeekFrom, Timestamps, Uid,
};
use rustix::io::{Errno, ReadWriteFlags, Result};

use super::{Event, Happened, Listed, Store, Watch};
use crate::policy::Case;

/// Opens a file of any kind for its name and attributes, needing no right to its content.
pub const NAME_ONLY: OFlags = OFlags::PATH;

/// The kernel's mark on the flags of an open that is for `execve`.
pub const FOR_EXECUTION: OFlags = OFlags::from_bits_retain(0x20);

pub fn open_without_links(from: BorrowedFd, path: &OsStr, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A path that leads to exactly the file that `fd` is open on, even if that is a link.
pub fn path_to(fd: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// Where an open file is now.
pub fn current_path(fd: BorrowedFd) -> Result<PathBuf> {
    rustix::fs::readlink(path_to(fd), []).map(|path| OsString::from_vec(path.into_bytes()).into())
}

pub fn reopen(fd: BorrowedFd, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::open(path_to(fd), flags | OFlags::CLOEXEC, Mode::empty())
}

/// Makes a file that has no name yet.
pub fn create_unnamed(folder: BorrowedFd, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    rustix::fs::openat(folder, ".", flags | OFlags::TMPFILE | OFlags::CLOEXEC, mode)
}

/// Makes a file that is on no disk.
pub fn create_in_memory() -> Result<OwnedFd> {
    rustix::fs::memfd_create("vfsbox", MemfdFlags::CLOEXEC)
}

pub fn make_node(folder: BorrowedFd, name: &OsStr, kind: FileType, mode: Mode) -> Result<()> {
    rustix::fs::mknodat(folder, name, kind, mode, 0)
}

pub fn link(fd: BorrowedFd, folder: BorrowedFd, name: &OsStr) -> Result<()> {
    rustix::fs::linkat(CWD, path_to(fd), folder, name, AtFlags::SYMLINK_FOLLOW)
}

pub fn read_link(fd: BorrowedFd) -> Result<Vec<u8>> {
    rustix::fs::readlinkat(fd, "", []).map(std::ffi::CString::into_bytes)
}

pub fn check_access(fd: BorrowedFd, access: Access) -> Result<()> {
    rustix::fs::accessat(CWD, path_to(fd), access, AtFlags::EACCESS)
}

pub fn set_mode(fd: BorrowedFd, mode: Mode) -> Result<()> {
    match rustix::fs::fchmod(fd, mode) {
        Err(Errno::BADF) => rustix::fs::chmod(path_to(fd), mode),
        result => result,
    }
}

pub fn set_owner(fd: BorrowedFd, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
    rustix::fs::chownat(fd, "", uid.map(Uid::from_raw), gid.map(Gid::from_raw), AtFlags::EMPTY_PATH)
}

pub fn set_times(fd: BorrowedFd, times: &Timestamps) -> Result<()> {
    rustix::fs::utimensat(fd, "", times, AtFlags::EMPTY_PATH)
}

/// Writes at the end, wherever other writers have put that.
pub fn append(fd: BorrowedFd, data: &[u8]) -> Result<usize> {
    rustix::io::pwritev2(fd, &[IoSlice::new(data)], 0, ReadWriteFlags::APPEND)
}

pub fn allocate(fd: BorrowedFd, mode: u32, offset: u64, len: u64) -> Result<()> {
    rustix::fs::fallocate(fd, FallocateFlags::from_bits_retain(mode), offset, len)
}

pub fn copy_range(from: (BorrowedFd, u64), to: (BorrowedFd, u64), len: usize) -> Result<usize> {
    rustix::fs::copy_file_range(from.0, Some(&mut { from.1 }), to.0, Some(&mut { to.1 }), len)
}

/// Takes or releases a lock that belongs to the open file, without waiting.
pub fn set_lock(fd: BorrowedFd, lock: &libc::flock) -> Result<()> {
    fcntl(fd, FcntlArg::F_OFD_SETLK(lock)).map(drop).map_err(from_nix)
}

/// Replaces `lock` with one that is in its way, or marks it `F_UNLCK`.
pub fn test_lock(fd: BorrowedFd, lock: &mut libc::flock) -> Result<()> {
    fcntl(fd, FcntlArg::F_OFD_GETLK(lock)).map(drop).map_err(from_nix)
}

fn from_nix(errno: nix::errno::Errno) -> Errno {
    Errno::from_raw_os_error(errno as i32)
}

/// Gives `mode` for the next file that this thread creates under `umask`. The host applies the
/// mask, since a default ACL overrides it.
pub fn under_umask(mode: Mode, umask: Mode) -> Result<Mode> {
    thread_local!(static CURRENT: Cell<Option<Mode>> = const { Cell::new(None) });
    if CURRENT.get().is_none() {
        unshare(CloneFlags::CLONE_FS).map_err(from_nix)?;
    }
    if CURRENT.replace(Some(umask)) != Some(umask) {
        rustix::process::umask(umask);
    }
    Ok(mode)
}

/// Shows `each` the entries from position `from` on, until it gives false. Returns whether they ran out.
pub fn list(folder: BorrowedFd, from: u64, mut each: impl FnMut(Listed) -> bool) -> Result<bool> {
    if from != 0 {
        rustix::fs::seek(folder, SeekFrom::Start(from))?;
    }
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(folder, &mut buffer);
    // One entry behind, so that the last can say that nothing follows it.
    let (mut name, mut held) = (OsString::new(), None);
    loop {
        let entry = entries.next().transpose()?;
        if let Some((ino, kind, next)) = held {
            let next = if entry.is_some() { next } else { u64::MAX };
            if !each(Listed { name: &name, ino, kind, next }) {
                return Ok(false);
            }
        }
        let Some(entry) = entry else { return Ok(true) };
        name.clear();
        name.push(OsStr::from_bytes(entry.file_name().to_bytes()));
        held = Some((entry.ino(), entry.file_type(), entry.next_entry_cookie()));
    }
}

/// How the filesystem of an open file behaves.
pub fn store(fd: BorrowedFd) -> Result<Store> {
    // Magic numbers from linux/magic.h.
    const WINDOWS: [u32; 7] =
        [0x9fa0, 0x6265_6572, 0x0027_e0eb, 0x6367_7270, 0x6462_6720, 0x7472_6163, 0x6573_5543];
    const EXT4_F2FS_TMPFS_BCACHEFS_OVERLAY: [u32; 5] =
        [0xef53, 0xf2f5_2010, 0x0102_1994, 0xca45_1a4e, 0x794c_7630];
    const XFS_BTRFS_RAMFS_SQUASHFS_EROFS: [u32; 5] =
        [0x5846_5342, 0x9123_683e, 0x8584_58f6, 0x7371_7368, 0xe0f5_e1e2];
    const NFS_CEPH: [u32; 2] = [0x6969, 0x00c3_6400];
    const EXT4_XFS_BTRFS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
    const ZFS: u32 = 0x2fc1_2fc1;
    const FOLDER_FOLDS_CASE: u32 = 0x4000_0000;

    let magic = rustix::fs::fstatfs(fd)?.f_type as u32;
    let folds =
        || rustix::fs::ioctl_getflags(fd).map(|flags| flags.bits() & FOLDER_FOLDS_CASE != 0);
    let (case, watchable) = match magic {
        _ if EXT4_F2FS_TMPFS_BCACHEFS_OVERLAY.contains(&magic) => match folds() {
            Ok(false) | Err(Errno::NOTTY | Errno::INVAL) => (Case::Exact, true),
            _ => (Case::Folded, false),
        },
        _ if XFS_BTRFS_RAMFS_SQUASHFS_EROFS.contains(&magic) => (Case::Exact, true),
        _ if NFS_CEPH.contains(&magic) => (Case::Exact, false),
        _ => (Case::Folded, magic == ZFS),
    };
    let keeps_positions = EXT4_XFS_BTRFS.contains(&magic);
    Ok(Store { case, watchable, keeps_positions, forbidden: WINDOWS.contains(&magic) })
}

/// Hears of changes to folders, and to the mount table.
#[derive(Debug)]
pub struct Watcher {
    inotify: OwnedFd,
    /// A poll reports each change once for each descriptor: one is to wake by, one to ask.
    mounts: [File; 2],
    /// How many watches one view may take, leaving most of the user's to their editor.
    pub budget: usize,
}

impl Watcher {
    pub fn new() -> std::io::Result<Self> {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
        let mounts = || File::open("/proc/self/mounts");
        Ok(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            mounts: [mounts()?, mounts()?],
            budget: limit.trim().parse().unwrap_or(0) / 8,
        })
    }

    pub fn add(&self, folder: BorrowedFd) -> Result<Watch> {
        let names =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let content = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        inotify::add_watch(&self.inotify, path_to(folder), names | content)
    }

    pub fn remove(&self, watch: Watch) {
        // It fails only if the folder's removal has ended the watch already.
        let _ = inotify::remove_watch(&self.inotify, watch);
    }

    /// Sleeps until there may be events, or `alarm` is readable.
    pub fn wait(&self, alarm: BorrowedFd) {
        let [events, alarm] =
            [self.inotify.as_fd(), alarm].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let _ = poll(&mut [events, alarm, PollFd::new(&self.mounts[0], PollFlags::PRI)], None);
    }

    /// Every event that was raised before this call.
    pub fn events(&self) -> Vec<Event> {
        let anything = || Event { watch: -1, name: OsString::new(), kind: Happened::Anything };
        let mut fds = [
            PollFd::new(&self.inotify, PollFlags::IN),
            PollFd::new(&self.mounts[1], PollFlags::PRI),
        ];
        let polled = poll(&mut fds, Some(&Timespec::default()));
        if polled == Ok(0) {
            return Vec::new();
        }
        let remounted = polled.is_err() || !fds[1].revents().is_empty();
        let mut events = Vec::from_iter(remounted.then(anything));
        // One read of what is queued now, so that a busy writer cannot keep a launch waiting.
        let queued = rustix::io::ioctl_fionread(&self.inotify).unwrap_or(1 << 20) as usize;
        let mut buffer = Box::new_uninit_slice(queued + 512);
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) => events.push(Event {
                    watch: event.wd(),
                    name: OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes())
                        .into(),
                    kind: happened(event.events(), event.cookie()),
                }),
                Err(Errno::AGAIN) => {}
                Err(_) => events.push(anything()),
            }
            if reader.is_buffer_empty() {
                return events;
            }
        }
    }
}

fn happened(flags: ReadFlags, pair: u32) -> Happened {
    let folder = flags.contains(ReadFlags::ISDIR);
    match flags - ReadFlags::ISDIR {
        ReadFlags::CREATE => Happened::Created { folder },
        ReadFlags::DELETE => Happened::Removed { folder },
        ReadFlags::MOVED_FROM => Happened::MovedFrom { folder, pair },
        ReadFlags::MOVED_TO => Happened::MovedTo { folder, pair },
        ReadFlags::MODIFY => Happened::Written,
        ReadFlags::CLOSE_WRITE => Happened::ClosedAfterWriting,
        ReadFlags::IGNORED => Happened::Unwatched,
        flags if flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) => {
            Happened::Anything
        }
        flags if flags.contains(ReadFlags::MODIFY) => Happened::Written,
        _ => Happened::Attributes,
    }
}
