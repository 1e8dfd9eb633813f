//! What the tests of the Linux sandbox share.

use std::fs;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Ran, Run, Scratch, Shell, VFSBOX, eventually};

/// The content of every file that must stay unread.
pub const SECRET: &str = "hunter2\n";

/// Starts each Python script. `errno_of(f, args...)` names the error of a call, or gives `ok`.
const PRELUDE: &str = "
import ctypes, errno, fcntl, mmap, os, signal, socket, sqlite3, stat, sys, time
libc = ctypes.CDLL(None, use_errno=True)
def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), 'libc')
    return result
def errno_of(call, *args, **named):
    try: call(*args, **named)
    except OSError as error: return errno.errorcode[error.errno]
    return 'ok'
";

impl Scratch {
    /// A Python script in the sandbox.
    pub fn python(&self, flags: &[&str], script: &str) -> Command {
        self.sandboxed(flags, &["python3", "-uc", &format!("{PRELUDE}{script}")])
    }

    /// A Python script on the host.
    pub fn host_python(&self, script: &str) -> Command {
        let mut command = self.command("python3");
        command.args(["-uc", &format!("{PRELUDE}{script}")]);
        command
    }

    /// A shell on a host whose mounts the test may change. Its `vfsbox` has no such power.
    pub fn host_with_own_mounts(&self) -> Shell {
        let mut command = self.command("unshare");
        let mut shell =
            Shell::start(command.args(["--map-current-user", "--mount", "--keep-caps", "bash"]));
        shell.run(&format!(r#"vfsbox() {{ setpriv --ambient-caps=-all {VFSBOX} "$@"; }}"#)).ok();
        shell
    }

    /// The view servers that this user has.
    pub fn servers(&self) -> Vec<Pid> {
        let views = self.vfsbox(&["ps", "--json"]).run().ok().json();
        views["views"]
            .as_array()
            .unwrap()
            .iter()
            .map(|view| Pid::from_raw(view["pid"].as_i64().unwrap() as i32))
            .collect()
    }

    /// The one view server that this user has.
    #[track_caller]
    pub fn server(&self) -> Pid {
        let servers = self.servers();
        assert_eq!(servers.len(), 1, "{servers:?}");
        servers[0]
    }

    /// A word that only this test's processes have in their command lines.
    pub fn tag(&self) -> String {
        format!("tag-{}", self.root.file_name().unwrap().display())
    }

    /// The live processes that carry [`Self::tag`], with their command lines.
    pub fn tagged(&self) -> Vec<(Pid, String)> {
        let tag = self.tag();
        let processes = fs::read_dir("/proc").unwrap().filter_map(|entry| {
            let pid = Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?);
            Some((pid, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?))
        });
        processes.filter(|(_, line)| line.contains(&tag)).collect()
    }

    /// Checks that no tagged process outlives its run.
    #[track_caller]
    pub fn assert_none_left(&self) {
        eventually("every process of the run is gone", || self.tagged().is_empty().then_some(()));
    }
}

impl Ran {
    /// Checks that it failed for want of permission, and showed no secret.
    #[track_caller]
    pub fn refused(self) -> Self {
        assert!(!self.stdout.contains(SECRET.trim()), "{self}");
        self.fails().says("Permission denied")
    }

    /// Checks that it failed as if the file were not there.
    #[track_caller]
    pub fn hidden(self) -> Self {
        self.fails().says("No such file or directory")
    }
}

impl Shell {
    /// Waits until `script` prints `expected`.
    #[track_caller]
    pub fn sees(&mut self, script: &str, expected: &str) {
        let what = format!("`{script}` prints {expected:?}");
        eventually(&what, || (self.run(script).stdout == expected).then_some(()));
    }
}

/// Sends a signal to a process that the test started.
pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

/// A field of `/proc/PID/status`, while the process exists.
pub fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().into()))
}

/// Waits until every thread of a process has ended. Its parent may not have reaped it.
#[track_caller]
pub fn assert_ends(pid: Pid) {
    eventually("the process has ended", || {
        let zombie = status_field(pid, "State").is_none_or(|state| state.starts_with('Z'));
        (zombie && status_field(pid, "Threads").is_none_or(|count| count == "1")).then_some(())
    });
}
