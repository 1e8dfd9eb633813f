//! Windows.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use vfsbox_windows::KnownFolder;

use super::win32;

/// The user's profile folder.
pub fn account_home() -> Option<PathBuf> {
    KnownFolder::Profile.path().ok()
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

/// The folder for the user's settings, under the home.
pub const CONFIG_HOME: &str = r"AppData\Roaming";
/// The folder for the log and sessions, under the home.
pub const STATE_HOME: &str = r"AppData\Local";

/// Credentials under the home that only this system has.
pub const CREDENTIALS: &[&str] = &[
    "_netrc",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Microsoft/Protect",
    "AppData/Roaming/GitHub CLI",
    "AppData/Roaming/gcloud",
    "AppData/Roaming/gnupg",
    "AppData/Roaming/Mozilla",
    "AppData/Roaming/pypoetry/auth.toml",
    "AppData/Local/Microsoft/Credentials",
    "AppData/Local/Microsoft/Edge/User Data",
    "AppData/Local/Google/Chrome/User Data",
    "AppData/Local/BraveSoftware",
];

/// What only this system runs unasked, under the home.
pub const START_UP: &[&str] = &[
    "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup",
    "Documents/PowerShell",
    "Documents/WindowsPowerShell",
];

/// How this system departs from the policy; for the report.
pub const DEPARTURES: &[&str] = &[
    "the Windows back end is compiled and unit-tested, but has not been run on Windows",
    "stricter on Windows: links, host sockets and loopback are out of reach, and %TEMP% lasts one run",
    "on Windows a launch stops for a deny within Windows or Program Files, and for a network that \
     is neither open nor off",
];

/// The system's programs and libraries, which Windows lets every AppContainer read.
pub fn system_trees() -> Vec<PathBuf> {
    let folders = [KnownFolder::Windows, KnownFolder::ProgramFiles, KnownFolder::ProgramFilesX86];
    folders.into_iter().filter_map(|folder| folder.path().ok()).collect()
}

/// The administrator's folder.
pub fn managed_folder() -> io::Result<PathBuf> {
    Ok(KnownFolder::ProgramFiles.path()?.join("vfsbox"))
}

/// Settings from Group Policy or device management, with the name of their place.
pub fn device_settings() -> io::Result<Option<(&'static str, String)>> {
    let text = vfsbox_windows::machine_policy(r"SOFTWARE\Policies\vfsbox", "Settings")?;
    Ok(text.map(|text| (r"HKLM\SOFTWARE\Policies\vfsbox\Settings", text)))
}

/// How anyone but an administrator could change `path`, with the fix.
pub fn exposure(path: &Path, _found: &std::fs::Metadata) -> Option<&'static str> {
    let is_safe = vfsbox_windows::is_administrators_only(path).unwrap_or(false);
    (!is_safe).then_some(
        "others than administrators own it or can change it; an administrator can fix that with \
         icacls /reset and icacls /setowner Administrators",
    )
}

/// Gives the last name of a path its one true spelling: long, in its own case, and with no stream.
pub const TRUE_SPELLING: Option<fn(&Path) -> PathBuf> = Some(respell);

/// `entry` without the prefix `\\?\`, whose question mark is no wildcard.
pub fn plain_entry(entry: &str) -> std::borrow::Cow<'_, str> {
    match Path::new(entry).components().next() {
        Some(Component::Prefix(prefix)) => {
            let (prefix, rest) = entry.split_at(prefix.as_os_str().len());
            (win32::usual_prefix(prefix) + rest).into()
        }
        _ => entry.into(),
    }
}

fn respell(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    let file = path.file_name().and_then(|name| name.to_str()).map(win32::file_of);
    if let Some(file) = file.map(str::to_owned) {
        path.set_file_name(file);
    }
    // A drive with no root stands for a working directory.
    if path.is_absolute() && path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
        path = path.canonicalize().unwrap_or(path);
    }
    let mut parts = path.components();
    if let Some(Component::Prefix(prefix)) = parts.next() {
        let prefix = win32::usual_prefix(&prefix.as_os_str().to_string_lossy());
        return [prefix.as_ref()].into_iter().chain(parts.map(Component::as_os_str)).collect();
    }
    path
}

/// The command that runs a line of shell.
pub fn shell(line: &std::ffi::OsStr) -> Vec<OsString> {
    vec!["powershell.exe".into(), "-NoProfile".into(), "-Command".into(), line.into()]
}

/// There are no signals to die of.
pub fn die_of(_signal: i32) {}

/// The console is left as the command left it.
pub fn reclaim_terminal() {}

/// How many names the file at `path` has.
pub fn link_count(path: &Path) -> io::Result<u64> {
    vfsbox_windows::link_count(path).map(u64::from)
}
