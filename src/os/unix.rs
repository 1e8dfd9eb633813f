//! Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::{Uid, User};

/// The home that the account database gives this user, whatever `$HOME` says.
pub fn account_home() -> Option<PathBuf> {
    Some(User::from_uid(Uid::current()).ok()??.dir).filter(|home| home.is_absolute())
}

/// A name that was read from a file.
pub fn from_bytes(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}

/// Gives this user, and no other, full access to a folder.
pub fn make_private(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, fs::Permissions::from_mode(0o700))
}

/// Whether this user may change `path`, or the names in it.
pub fn is_writable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// Lets this process open as many files as it may. Children inherit that, so start them first.
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // macOS has no maximum, yet refuses more than OPEN_MAX.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
}

/// The folder for the log and sessions, under the home.
pub const STATE_HOME: &str = ".local/state";

/// A name is as it is written.
pub const TRUE_SPELLING: Option<fn(&Path) -> PathBuf> = None;

/// `entry` without anything that looks like a wildcard but is part of a path's form.
pub fn plain_entry(entry: &str) -> std::borrow::Cow<'_, str> {
    entry.into()
}

/// How anyone but the administrator could change `path`, with the fix.
pub fn exposure(_path: &Path, found: &fs::Metadata) -> Option<&'static str> {
    if found.uid() != 0 {
        Some("root does not own it; an administrator can fix that with chown root")
    } else if found.mode() & 0o022 != 0 {
        Some("others than root can write it; an administrator can fix that with chmod go-w")
    } else {
        None
    }
}

/// The command that runs a line of shell. People write for bash, which not every system has.
pub fn shell(line: &OsStr) -> Vec<OsString> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    vec![shell.into(), "-c".into(), line.into()]
}

/// Ends this process by `signal`, with no core dump of its own. Returns if that is not possible.
pub fn die_of(signal: i32) {
    use rustix::process::{Resource, Rlimit, setrlimit};
    // To a crash handler behind a pipe, only a limit of 1 means no.
    let limit = |size| Rlimit { current: Some(size), maximum: Some(size) };
    _ = setrlimit(Resource::Core, limit(1)).or_else(|_| setrlimit(Resource::Core, limit(0)));
    _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// Puts the terminal on standard input back to reading lines, and discards what is waiting there.
pub fn reclaim_terminal() {
    use nix::sys::termios::{InputFlags, LocalFlags, OutputFlags, SetArg, tcgetattr, tcsetattr};
    if let Ok(mut modes) = tcgetattr(io::stdin()) {
        modes.input_flags |= InputFlags::ICRNL;
        modes.output_flags |= OutputFlags::OPOST;
        modes.local_flags |= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
        _ = tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &modes);
    }
}
