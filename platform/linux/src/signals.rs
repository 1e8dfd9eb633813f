//! The launcher's side of signals: each one that it gets is told to pid 1, which decides.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

pub(crate) const FORWARDED: [Signal; 12] = {
    use Signal::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN,
        SIGTTOU, SIGCONT,
    ]
};

static LIFELINE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward(signal: c_int) {
    let (errno, byte) = (Errno::last_raw(), signal as u8);
    let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
    // SAFETY: `send` is async-signal-safe, and reads one byte that lives across the call.
    unsafe { libc::send(LIFELINE.load(Ordering::Relaxed), (&raw const byte).cast(), 1, flags) };
    Errno::set_raw(errno);
}

/// Swaps the action for `signal`.
pub(crate) fn set(signal: Signal, handler: SigHandler) -> nix::Result<SigAction> {
    // SAFETY: the only handler that this crate installs is `forward`.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) }
}

fn restore(signal: Signal, action: &SigAction) {
    // SAFETY: this action was in force before.
    let _ = unsafe { sigaction(signal, action) };
}

/// Forwards this process's signals until it is dropped. A process has one at a time.
#[derive(Debug)]
pub(crate) struct Forwarding([Option<SigAction>; FORWARDED.len()]);

impl Forwarding {
    pub fn start(lifeline: BorrowedFd) -> Self {
        LIFELINE.store(lifeline.as_raw_fd(), Ordering::Relaxed);
        Self(FORWARDED.map(|signal| set(signal, SigHandler::Handler(forward)).ok()))
    }

    /// Stops this process as the command was stopped, so that the shell sees a stopped job.
    pub fn stop_with(&self, signal: Signal) {
        if let Ok(forwarding) = set(signal, SigHandler::SigDfl) {
            let _ = raise(signal);
            restore(signal, &forwarding);
        }
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, action) in FORWARDED.into_iter().zip(&self.0) {
            action.iter().for_each(|action| restore(signal, action));
        }
        LIFELINE.store(-1, Ordering::Relaxed);
    }
}

/// Undoes a caller's ignoring of `SIGCHLD`, under which a child ends with no signal and no status.
pub fn hear_children() -> std::io::Result<()> {
    Ok(set(Signal::SIGCHLD, SigHandler::SigDfl).map(drop)?)
}

/// Waits for a child that is in no sandbox, passing on the signals that are sent to this process.
pub fn wait_forwarding(
    child: &mut std::process::Child,
) -> std::io::Result<std::process::ExitStatus> {
    let mut heard =
        SigSet::from_iter(FORWARDED.into_iter().take_while(|signal| *signal != Signal::SIGTSTP));
    heard.add(Signal::SIGCHLD);
    let before = heard.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
    let heard = nix::sys::signalfd::SignalFd::new(&heard)?;
    loop {
        if let Some(status) = child.try_wait()? {
            // What is still pending was for the child.
            rustix::io::ioctl_fionbio(&heard, true)?;
            while let Ok(Some(_)) = heard.read_signal() {}
            return Ok(before.thread_set_mask().map(|()| status)?);
        }
        // The terminal's signals go to the whole process group.
        let sent = heard.read_signal()?.filter(|signal| signal.ssi_code <= libc::SI_USER);
        if let Some(signal) = sent.and_then(|signal| Signal::try_from(signal.ssi_signo as i32).ok())
        {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id() as i32), signal)?;
        }
    }
}
