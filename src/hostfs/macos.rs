//! The calls on the host's files that differ between systems, for macOS.
//!
//! There is no `/proc/self/fd`. What has no call on a descriptor goes by the file's present path,
//! follows no link, and checks that it reached the same file where that matters.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::libc;
use rustix::fs::{Access, AtFlags, CWD, Dir, FileType, Gid, Mode, OFlags, Timestamps, Uid};
use rustix::io::{Errno, Result};

use super::{Event, Listed, Stat, Store, Watch};
use crate::policy::Case;

const fn flag(bits: libc::c_int) -> OFlags {
    OFlags::from_bits_retain(bits.cast_unsigned())
}

/// Opens a file for its name and attributes. Unlike Linux's, this needs the right to read it.
pub const NAME_ONLY: OFlags = flag(libc::O_EVTONLY | libc::O_NONBLOCK);

/// The flag of an open that is for executing.
pub const FOR_EXECUTION: OFlags = flag(libc::O_EXEC);

pub fn open_without_links(from: BorrowedFd, path: &OsStr, flags: OFlags) -> Result<OwnedFd> {
    // The kernel refuses the two no-follow flags together.
    let flags = (flags - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
    let path = Path::new(path);
    let opens_links = flags.contains(NAME_ONLY) && !flags.contains(OFlags::DIRECTORY);
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| opens_links) else {
        return rustix::fs::openat(from, path, flags | flag(libc::O_NOFOLLOW_ANY), Mode::empty());
    };
    let folder = Some(folder.as_os_str()).filter(|folder| !folder.is_empty());
    let folder =
        folder.map(|folder| open_without_links(from, folder, flag(libc::O_SEARCH))).transpose()?;
    let from = folder.as_ref().map_or(from, AsFd::as_fd);
    rustix::fs::openat(from, name, flags | flag(libc::O_SYMLINK), Mode::empty())
}

/// A path that leads to no other file than the one that `fd` is open on. It has no extended
/// attributes.
pub fn path_to(fd: BorrowedFd) -> String {
    format!("/dev/fd/{}", fd.as_raw_fd())
}

/// Where an open file is now.
pub fn current_path(fd: BorrowedFd) -> Result<PathBuf> {
    rustix::fs::getpath(fd).map(|path| OsString::from_vec(path.into_bytes()).into())
}

fn require_same(fd: BorrowedFd, reached: Stat) -> Result<()> {
    let wanted = Stat::of(fd)?;
    if (wanted.dev, wanted.ino) == (reached.dev, reached.ino) { Ok(()) } else { Err(Errno::STALE) }
}

pub fn reopen(fd: BorrowedFd, flags: OFlags) -> Result<OwnedFd> {
    // With no name left, the file can only be shared, with the rights that it was opened with.
    if Stat::of(fd)?.links == 0 {
        return rustix::fs::open(path_to(fd), flags | OFlags::CLOEXEC, Mode::empty());
    }
    let file = open_without_links(CWD, current_path(fd)?.as_os_str(), flags - OFlags::TRUNC)?;
    require_same(fd, Stat::of(&file)?)?;
    if flags.contains(OFlags::TRUNC) {
        rustix::fs::ftruncate(&file, 0)?;
    }
    Ok(file)
}

/// macOS has no files without a name, so no program there asks for one.
pub fn create_unnamed(_: BorrowedFd, _: OFlags, _: Mode) -> Result<OwnedFd> {
    Err(Errno::NOTSUP)
}

/// Makes a file to hold locks on. It keeps its name, since only a name gives it a second open file.
pub fn create_in_memory() -> Result<OwnedFd> {
    let made = tempfile::Builder::new().prefix("vfsbox-locks-").disable_cleanup(true).tempfile();
    Ok(made.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?.into_file().into())
}

/// FIFOs and sockets cannot be opened by name alone, so the view could not serve them.
pub fn make_node(folder: BorrowedFd, name: &OsStr, kind: FileType, mode: Mode) -> Result<()> {
    if kind != FileType::RegularFile {
        return Err(Errno::NOTSUP);
    }
    rustix::fs::openat(folder, name, OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)
        .map(drop)
}

/// There is no call that links a descriptor, and a path could be made to lead to a refused file.
/// Tools copy on this error.
pub fn link(_: BorrowedFd, _: BorrowedFd, _: &OsStr) -> Result<()> {
    Err(Errno::XDEV)
}

/// Runs `action` on the folder and name that `fd` is at.
fn at_name<T>(fd: BorrowedFd, action: impl FnOnce(BorrowedFd, &OsStr) -> Result<T>) -> Result<T> {
    let path = current_path(fd)?;
    let (folder, name) = path.parent().zip(path.file_name()).unwrap_or((&path, ".".as_ref()));
    let folder = open_without_links(CWD, folder.as_os_str(), flag(libc::O_SEARCH))?;
    require_same(fd, Stat::at(&folder, name)?)?;
    action(folder.as_fd(), name)
}

pub fn read_link(fd: BorrowedFd) -> Result<Vec<u8>> {
    at_name(fd, |folder, name| Ok(rustix::fs::readlinkat(folder, name, [])?.into_bytes()))
}

pub fn check_access(fd: BorrowedFd, access: Access) -> Result<()> {
    let flags = AtFlags::EACCESS | AtFlags::SYMLINK_NOFOLLOW;
    at_name(fd, |folder, name| rustix::fs::accessat(folder, name, access, flags))
}

pub fn set_mode(fd: BorrowedFd, mode: Mode) -> Result<()> {
    rustix::fs::fchmod(fd, mode)
}

pub fn set_owner(fd: BorrowedFd, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
    rustix::fs::fchown(fd, uid.map(Uid::from_raw), gid.map(Gid::from_raw))
}

pub fn set_times(fd: BorrowedFd, times: &Timestamps) -> Result<()> {
    rustix::fs::futimens(fd, times)
}

/// Writes at the end, wherever other writers have put that.
pub fn append(fd: BorrowedFd, data: &[u8]) -> Result<usize> {
    if Stat::of(fd)?.links == 0 {
        return rustix::io::pwrite(fd, data, Stat::of(fd)?.size);
    }
    rustix::io::write(reopen(fd, OFlags::WRONLY | OFlags::APPEND)?, data)
}

/// The kernel then does without.
pub fn allocate(_: BorrowedFd, _mode: u32, _offset: u64, _len: u64) -> Result<()> {
    Err(Errno::NOTSUP)
}

pub fn copy_range(from: (BorrowedFd, u64), to: (BorrowedFd, u64), len: usize) -> Result<usize> {
    let mut piece = vec![0; len.min(1 << 20)];
    let read = rustix::io::pread(from.0, &mut piece, from.1)?;
    rustix::io::pwrite(to.0, &piece[..read], to.1)
}

/// Takes or releases a lock that belongs to the open file, without waiting.
pub fn set_lock(fd: BorrowedFd, lock: &libc::flock) -> Result<()> {
    vfsbox_macos::set_lock(fd, lock).map_err(|errno| Errno::from_raw_os_error(errno as i32))
}

/// Replaces `lock` with one that is in its way, or marks it `F_UNLCK`.
pub fn test_lock(fd: BorrowedFd, lock: &mut libc::flock) -> Result<()> {
    vfsbox_macos::test_lock(fd, lock).map_err(|errno| Errno::from_raw_os_error(errno as i32))
}

/// Gives `mode` less `umask`. The mask is the whole process's here, and no ACL overrides it.
pub fn under_umask(mode: Mode, umask: Mode) -> Result<Mode> {
    Ok(mode - umask)
}

/// Shows `each` the entries from position `from` on, until it gives false. Returns whether they ran out.
pub fn list(folder: BorrowedFd, from: u64, mut each: impl FnMut(Listed) -> bool) -> Result<bool> {
    // The system's own positions mean nothing to another descriptor, so entries are counted.
    for (entry, next) in Dir::read_from(folder)?.zip(1..).skip(from as usize) {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if !each(Listed { name, ino: entry.ino(), kind: entry.file_type(), next }) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// How the filesystem of an open file behaves. Even a case-sensitive volume folds Unicode forms.
pub fn store(fd: BorrowedFd) -> Result<Store> {
    let kind = rustix::fs::fstatfs(fd)?.f_fstypename.map(i8::cast_unsigned);
    Ok(Store {
        case: Case::Folded,
        watchable: false,
        keeps_positions: false,
        forbidden: kind.starts_with(b"devfs\0"),
    })
}

/// There is none: FSKit cannot be told to forget what it has cached, so events would be no use.
#[derive(Debug)]
pub struct Watcher {
    never: Infallible,
    pub budget: usize,
}

impl Watcher {
    pub fn new() -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn add(&self, _: BorrowedFd) -> Result<Watch> {
        match self.never {}
    }

    pub fn remove(&self, _: Watch) {
        match self.never {}
    }

    pub fn wait(&self, _: BorrowedFd) {
        match self.never {}
    }

    pub fn events(&self) -> Vec<Event> {
        match self.never {}
    }
}
