//! Reading and writing files in this process, under the same view as a sandboxed command's.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

use std::ffi::OsString;
use std::io;

pub use native::Files;

use crate::audit::Denial;

/// Why a file operation failed.
#[derive(Debug)]
pub struct FileError {
    /// The error that a sandboxed command would have got.
    pub error: io::Error,
    /// The refusal behind it, unless it would have failed without a sandbox too.
    pub denial: Option<Box<Denial>>,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    /// The name.
    pub name: OsString,
    /// Whether it is a folder. A link to one is not.
    pub is_dir: bool,
    /// Whether it is a symbolic link.
    pub is_symlink: bool,
}
