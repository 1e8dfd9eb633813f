//! Record locks that belong to an open file, which nix offers only on Linux.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::libc;

/// Takes or releases `lock`, without waiting.
pub fn set_lock(fd: BorrowedFd, lock: &libc::flock) -> nix::Result<()> {
    // SAFETY: this command reads one `flock`.
    Errno::result(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_OFD_SETLK, &raw const *lock) })
        .map(drop)
}

/// Replaces `lock` with one that is in its way, or marks it `F_UNLCK`.
pub fn test_lock(fd: BorrowedFd, lock: &mut libc::flock) -> nix::Result<()> {
    // SAFETY: this command reads and writes one `flock`.
    Errno::result(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_OFD_GETLK, &raw mut *lock) })
        .map(drop)
}
