//! What keeps macOS from running a sandbox, or from logging its refusals.

use std::path::Path;
use std::time::Duration;

use super::Check;

/// Reads a file, and says nothing if it cannot.
pub(super) const READ_DENIED: &str = "(: < denied) 2>&-";

/// Looks at the host, in the light of why a launch has just failed, if one has.
pub(super) fn checks(failure: Option<&str>) -> Vec<Check> {
    let untried = Check::noted(
        "back end",
        "Seatbelt; it is compiled and unit-tested, but has not been run on macOS",
        "try it on your own work before you rely on it",
    );
    let seatbelt = match failure.filter(|failure| failure.contains("Seatbelt did not")) {
        Some(_) => Check::failed(
            "seatbelt",
            "sandbox-exec did not apply the profile",
            "if this is inside another sandbox, such as an agent's own, turn that one off",
        ),
        None => Check::passed("seatbelt", "no obstacle"),
    };
    let log = match vfsbox_macos::log::show("processIdentifier == -1", Duration::ZERO) {
        Ok(_) => Check::passed("log", "the unified log can be read"),
        Err(error) => Check::noted(
            "log",
            format!("commands are confined, but their refusals are not logged: {error}"),
            "use an administrator's account; only those may read the unified log",
        ),
    };
    let view = match Path::new("/Library/Filesystems/macfuse.fs").exists() {
        true => "installed; VFSBOX_VIEW=macfuse serves the workspace through it",
        false => "not installed, and needed only for VFSBOX_VIEW=macfuse",
    };
    vec![untried, seatbelt, log, Check::passed("macfuse", view)]
}
