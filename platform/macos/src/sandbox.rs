//! Running a command under `sandbox-exec`.

use std::ffi::{OsString, c_int, c_void};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{fs, io};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The sandbox's first process. It becomes the command only once the canary has been refused.
const FIRST: &str = r#"if (: <"$1") 2>/dev/null || (: >"$2") 2>/dev/null; then exit 125; fi
: >"$3" && shift 3 && exec -- "$@""#;

const FORWARDED: [Signal; 6] = {
    use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]
};

/// The process that signals are passed to, or 0.
static CHILD: AtomicI32 = AtomicI32::new(0);

/// Files by which a sandbox proves that it is in force.
pub struct Canary<'a> {
    /// Exists, and must be refused.
    pub unreadable: &'a Path,
    /// Its creation must be refused.
    pub unwritable: &'a Path,
    /// Is created just before the command starts.
    pub passed: &'a Path,
}

/// `command` under the profile that `options` give. It inherits no descriptor above 2.
pub fn sandboxed(
    options: &[OsString], canary: &Canary, command: &[OsString],
) -> io::Result<Command> {
    let mut sandbox = Command::new("/usr/bin/sandbox-exec");
    // With -p, bash reads no start-up file and takes no function from the environment.
    sandbox.args(options).args(["--", "/bin/bash", "-p", "-c", FIRST, "vfsbox"]);
    sandbox.args([canary.unreadable, canary.unwritable, canary.passed]).args(command);

    let names = fs::read_dir("/dev/fd")?.flatten();
    let open: Vec<c_int> =
        names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: between fork and exec this calls only fcntl, which ignores a number no longer open.
    unsafe {
        sandbox.pre_exec(move || {
            for &descriptor in open.iter().filter(|descriptor| **descriptor > 2) {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        });
    }
    Ok(sandbox)
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`, and kill may be called in a handler.
    unsafe {
        // The terminal, which has no pid, has signalled the whole group already.
        let by_terminal = (*info).si_pid == 0 && matches!(signal, libc::SIGINT | libc::SIGQUIT);
        if child > 0 && !by_terminal {
            libc::kill(child, signal);
        }
    }
}

/// Waits for `child`. Meanwhile signals for this process go to it, unless another is getting them.
pub fn wait(child: &mut Child) -> io::Result<ExitStatus> {
    if CHILD.compare_exchange(0, child.id() as i32, Ordering::Relaxed, Ordering::Relaxed).is_err() {
        return child.wait();
    }
    let action =
        SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler is async-signal-safe.
    let before = FORWARDED.map(|signal| (signal, unsafe { sigaction(signal, &action) }));
    let status = child.wait();
    for (signal, action) in before {
        // SAFETY: this is the action that was in place.
        _ = action.and_then(|action| unsafe { sigaction(signal, &action) });
    }
    CHILD.store(0, Ordering::Relaxed);
    status
}
