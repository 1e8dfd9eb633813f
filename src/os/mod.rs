//! The little that the standard library does not offer portably.

#[cfg_attr(unix, path = "link/unix.rs")]
#[cfg_attr(windows, path = "link/windows.rs")]
mod link;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod variant;
#[cfg(any(windows, all(test, target_os = "linux")))]
pub mod win32;

pub use link::*;
pub use native::*;
#[cfg(unix)]
pub use variant::*;
