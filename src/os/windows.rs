//! Windows.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// The user's profile folder.
pub fn account_home() -> Option<PathBuf> {
    std::env::home_dir()
}

/// A name that was read from a file.
pub fn from_bytes(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// A folder in the user's profile inherits access for that user alone.
pub fn make_private(_dir: &Path) -> io::Result<()> {
    Ok(())
}

/// Whether this user may change `path`, as far as its attributes tell.
pub fn is_writable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_dir() || !found.permissions().readonly())
}

/// Handles have no limit that a process could raise.
pub fn raise_descriptor_limit() {}
