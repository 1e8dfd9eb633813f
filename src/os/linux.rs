//! Where Linux differs from macOS.

use std::io;
use std::path::PathBuf;

/// The folder for the user's settings, under the home.
pub const CONFIG_HOME: &str = ".config";
/// Credentials under the home that only this system has.
pub const CREDENTIALS: &[&str] = &[];
/// What only this system runs unasked, under the home.
pub const START_UP: &[&str] = &[];
/// How this system departs from the policy; for the report.
pub const DEPARTURES: &[&str] = &[];

/// The system's programs and libraries, beyond the usual Unix trees.
pub fn system_trees() -> Vec<PathBuf> {
    Vec::new()
}

/// The administrator's folder.
pub fn managed_folder() -> io::Result<PathBuf> {
    Ok("/etc/vfsbox".into())
}

/// Settings from device management, with the name of their place. Linux has no such channel.
pub fn device_settings() -> io::Result<Option<(&'static str, String)>> {
    Ok(None)
}
