//! A step that failed, and the kernel's reason.

use std::borrow::Cow;
use std::fmt;

use nix::errno::Errno;

/// A step of a launch that failed. Making one from a literal allocates nothing.
#[derive(Debug)]
pub struct Error {
    /// What could not be done, as in "cannot mount /proc".
    pub step: Cow<'static, str>,
    /// Why not.
    pub errno: Errno,
}

/// The result of a step.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.step, self.errno.desc())
    }
}

impl std::error::Error for Error {}

pub(crate) trait Step<T> {
    fn step(self, step: impl Into<Cow<'static, str>>) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Step<T> for std::result::Result<T, E> {
    fn step(self, step: impl Into<Cow<'static, str>>) -> Result<T> {
        self.map_err(|error| {
            let errno = error.into().raw_os_error().map_or(Errno::EIO, Errno::from_raw);
            Error { step: step.into(), errno }
        })
    }
}
