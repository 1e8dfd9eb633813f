//! Where macOS differs from Linux.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The folder for the user's settings, under the home.
pub const CONFIG_HOME: &str = "Library/Application Support";

/// Credentials under the home that only this system has.
pub const CREDENTIALS: &[&str] = &[
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Microsoft Edge",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/pypoetry/auth.toml",
];

/// What only this system runs unasked, under the home.
pub const START_UP: &[&str] = &["Library/LaunchAgents"];

/// How this system departs from the policy; for the report.
pub const DEPARTURES: &[&str] = &[
    "the macOS back end is compiled and unit-tested, but has not been run on macOS",
    "stricter on macOS: git's config is read-only, a file with secrets to blank is denied, and \
     the session's folder is $TMPDIR, not /tmp",
    "stricter on macOS: a pattern for any depth holds in every writable folder, and a folder that \
     another rule depends on cannot be made or removed",
];

/// The system's programs and libraries, beyond the usual Unix trees. `/System/Volumes` leads to
/// everyone's files, so `/System` is not among them.
pub fn system_trees() -> Vec<PathBuf> {
    #[rustfmt::skip]
    const TREES: &[&str] = &[
        "/System/Library", "/System/iOSSupport", "/System/Cryptexes",
        "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Developer",
        "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
        "/Library/Preferences/com.apple.dt.Xcode.plist", "/Applications/Xcode.app", "/var/select",
        "/var/db/dyld", "/var/db/timezone", "/var/db/xcode_select_link",
    ];
    TREES.iter().map(PathBuf::from).collect()
}

/// The administrator's folder.
pub fn managed_folder() -> io::Result<PathBuf> {
    Ok("/Library/Application Support/vfsbox".into())
}

/// Settings from a configuration profile, with the name of their place.
pub fn device_settings() -> io::Result<Option<(&'static str, String)>> {
    let text = vfsbox_macos::forced_preference("vfsbox", "Settings")?;
    Ok(text.map(|text| ("/Library/Managed Preferences/vfsbox.plist", text)))
}

/// How many names the file at `path` has.
pub fn link_count(path: &Path) -> io::Result<u64> {
    Ok(path.symlink_metadata()?.nlink())
}
