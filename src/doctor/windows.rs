//! What keeps Windows from running a sandbox.

use vfsbox_windows::projfs::Library;

use super::Check;

/// Reads a file, and says nothing if it cannot.
pub(super) const READ_DENIED: &str =
    "try { Get-Content denied -ErrorAction Stop } catch { exit 1 }";

/// Looks at the host, in the light of why a launch has just failed, if one has.
pub(super) fn checks(failure: Option<&str>) -> Vec<Check> {
    let untried = Check::noted(
        "back end",
        "AppContainer and ProjFS; it is compiled and unit-tested, but has not been run on Windows",
        "try it on your own work before you rely on it",
    );
    let projfs = match Library::load() {
        Ok(_) if failure.is_some_and(|failure| failure.contains("cannot start ProjFS")) => {
            Check::failed(
                "projfs",
                "the Projected File System is enabled, but did not start",
                "restart if it was enabled since; %LOCALAPPDATA% must be on a local NTFS volume",
            )
        }
        Ok(_) => Check::passed("projfs", "enabled"),
        Err(_) => Check::failed(
            "projfs",
            "the Projected File System is an optional part of Windows, and is off",
            "in PowerShell, as an administrator:\n\
             Enable-WindowsOptionalFeature -Online -FeatureName Client-ProjFS -NoRestart",
        ),
    };
    vec![untried, projfs]
}
