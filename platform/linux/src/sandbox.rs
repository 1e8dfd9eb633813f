//! Starting a command in a view, and the launcher's hold on it.
//!
//! The launcher stays in its own namespaces. A short-lived child joins the view's and leaves pid 1
//! behind as the launcher's child, so terminal, cgroup and limits are the caller's.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::error::{Result, Step};
use crate::init::Init;
use crate::keeper::Namespaces;
use crate::signals::Forwarding;
use crate::socket::{self, Tag};
use crate::stdio::Streams;
use crate::{mounts, process, seccomp};

/// Enough for each child's frames. Pages that are not touched cost nothing.
pub(crate) const STACK: usize = 256 * 1024;

/// A command, and what it starts with.
#[derive(Debug)]
pub struct Spec<'a> {
    /// The program, which is searched for on the `PATH` in `env`, and its arguments.
    pub command: &'a [OsString],
    /// Its whole environment, as `NAME=value`.
    pub env: &'a [OsString],
    /// Its working directory.
    pub cwd: &'a Path,
    /// Its standard streams.
    pub stdio: [BorrowedFd<'a>; 3],
    /// Read-only files to create under `/dev/shm`.
    pub files: &'a [(PathBuf, Vec<u8>)],
    /// Gives it a network namespace of its own, with a listener on this port of the loopback.
    pub port: Option<u16>,
}

/// What a launcher has to act on.
#[derive(Debug)]
pub enum Event {
    /// The listener that [`Spec::port`] asked for.
    Listening(TcpListener),
    /// The descriptor given to [`Sandbox::next`] is readable, or closed.
    Readable,
    /// The program could not be executed.
    ExecFailed(std::io::Error),
    /// The command ended, and nothing that it started is left.
    Ended(ExitStatus),
}

/// A running sandbox. It gets this process's signals, and ends if this is dropped or the process dies.
#[derive(Debug)]
pub struct Sandbox {
    // Dropped before the lifeline, which its handler writes to.
    forwarding: Forwarding,
    init: Pid,
    lifeline: Arc<OwnedFd>,
    streams: Streams,
    reopened: Vec<(usize, OwnedFd)>,
}

fn c_string(text: &OsStr) -> Result<CString> {
    CString::new(text.as_bytes()).map_err(|_| Errno::EINVAL).step("pass text that holds a NUL byte")
}

fn c_strings(texts: &[OsString]) -> Result<Vec<CString>> {
    texts.iter().map(|text| c_string(text)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

/// Runs `action` with every signal blocked, and gives it the mask that was in force.
pub(crate) fn uninterrupted<T>(action: impl FnOnce(SigSet) -> Result<T>) -> Result<T> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).step("block signals")?;
    let result = action(mask);
    mask.thread_set_mask().step("unblock signals")?;
    result
}

impl Sandbox {
    /// Starts `spec` in a copy of the view that `namespaces` hold.
    pub fn start(namespaces: &Namespaces, spec: &Spec) -> Result<Self> {
        spec.command.first().ok_or(Errno::EINVAL).step("run an empty command")?;
        let mut streams = Streams::examine(spec.stdio)?;
        let (argv, envp) = (c_strings(spec.command)?, c_strings(spec.env)?);
        let files =
            spec.files.iter().map(|(path, bytes)| Ok((c_string(path.as_ref())?, &bytes[..])));
        let (files, cwd) = (files.collect::<Result<Vec<_>>>()?, c_string(spec.cwd.as_ref())?);
        let (lifeline, inits_end) = socket::pair()?;
        // `execvp` copies the arguments to its stack for a script without `#!`.
        let mut stacks = Box::<[u8]>::new_uninit_slice(2 * STACK + size_of_val(&argv[..]));
        let (joiners_stack, commands_stack) = stacks.split_at_mut(STACK);

        uninterrupted(|mask| {
            let stay = process::Stay::here();
            let init = Init {
                stay: &stay,
                lifeline: inits_end.as_fd(),
                argv: &pointers(&argv),
                envp: &pointers(&envp),
                cwd: &cwd,
                files: &files,
                port: spec.port,
                filter: &seccomp::filter(),
                mask,
            };
            let mut started = Err(Errno::ECHILD).step("join the view");
            // SAFETY: `join` and `Init::run` only make system calls, and signals are blocked.
            let joiner = unsafe {
                process::vfork(joiners_stack, || {
                    started = join(namespaces, &streams, &init).and_then(|terminal| {
                        let own = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
                        let network = if init.port.is_some() { libc::CLONE_NEWNET } else { 0 };
                        let child = process::fork_with(libc::CLONE_PARENT | own | network);
                        let child = child.step("create the sandbox's namespaces")?;
                        Ok(child.unwrap_or_else(|| init.run(terminal, commands_stack)))
                    });
                    0
                })
            };
            let _ = waitpid(joiner.step("fork")?, None);
            streams.replaced = Default::default();
            let (init, forwarding) = (started?, Forwarding::start(lifeline.as_fd()));
            Ok(Self { forwarding, init, lifeline: lifeline.into(), streams, reopened: Vec::new() })
        })
    }

    /// Gives what ends the sandbox from any thread, as the launcher's death would.
    pub fn killer(&self) -> impl Fn() + Send + use<> {
        let lifeline = Arc::downgrade(&self.lifeline);
        move || {
            _ = lifeline.upgrade().map(|fd| rustix::net::shutdown(fd, rustix::net::Shutdown::Write))
        }
    }

    /// Waits for the next event, or for `other` to be readable.
    pub fn next(&mut self, other: BorrowedFd) -> Result<Event> {
        loop {
            let mut fds =
                [self.lifeline.as_fd(), other].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut fds, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                polled => polled.step("wait for the command")?,
            };
            if fds[0].any() != Some(true) {
                return Ok(Event::Readable);
            }
            let Some(mut report) = socket::next_report(&self.lifeline)? else {
                // Pid 1 was killed, and the kernel has killed the rest.
                return Ok(Event::Ended(ExitStatus::from_raw(libc::SIGKILL)));
            };
            let status = ExitStatus::from_raw(report.number);
            match (report.tag, report.fds.pop()) {
                (Tag::Listening, Some(fd)) => return Ok(Event::Listening(fd.into())),
                (Tag::Reopened, Some(fd)) => self.reopened.push((report.number as usize, fd)),
                (Tag::ExecFailed, _) => {
                    return Ok(Event::ExecFailed(std::io::Error::from_raw_os_error(report.number)));
                }
                (Tag::Status, _) => match status.stopped_signal().map(Signal::try_from) {
                    None => return self.settle_streams().map(|()| Event::Ended(status)),
                    Some(Ok(signal @ (Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU))) => {
                        self.forwarding.stop_with(signal);
                    }
                    // Whoever sent SIGSTOP will continue the command, and would not continue us.
                    Some(_) => {}
                },
                _ => return Err(Errno::EPROTO).step("hear from pid 1"),
            }
        }
    }

    fn settle_streams(&mut self) -> Result<()> {
        self.reopened.iter().try_for_each(|(number, fd)| self.streams.catch_up(*number, fd))?;
        self.streams.drain()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = kill(self.init, Signal::SIGKILL);
        while waitpid(self.init, None) == Err(Errno::EINTR) {}
        self.streams.drop_new_privileges();
        // A shell inside cannot name our process group, so it could not hand the terminal back.
        if let Some(terminal) = self.streams.terminal_fd()
            && tcgetpgrp(terminal).is_ok_and(|group| killpg(group, None) == Err(Errno::ESRCH))
        {
            let _ = uninterrupted(|_| tcsetpgrp(terminal, getpgrp()).step("take the terminal"));
        }
    }
}

/// Enters the view's namespaces with the command's streams in place, and gives a mount of the
/// terminal. It allocates nothing.
fn join(
    Namespaces([user, mount]): &Namespaces, streams: &Streams, init: &Init,
) -> Result<Option<OwnedFd>> {
    setns(user, CloneFlags::CLONE_NEWUSER).step("join the view's user namespace")?;
    if streams.need_mounts() {
        // The host's mounts can be copied only from a namespace that is ours.
        unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
    }
    let installers: [fn(&OwnedFd) -> nix::Result<()>; 3] =
        [|fd| dup2_stdin(fd), |fd| dup2_stdout(fd), |fd| dup2_stderr(fd)];
    for (number, install) in installers.into_iter().enumerate() {
        let reopened =
            streams.reopen(number).step("protect a redirected file (pipe it in instead)")?;
        if let Some(fd) = &reopened {
            socket::report(init.lifeline, Tag::Reopened, number as i32, &[fd.as_fd()])?;
        }
        if let Some(fd) = reopened.as_ref().or(streams.replaced[number].as_ref()) {
            install(fd).step("set up a standard stream")?;
        }
    }
    // A terminal that has no name here, as in some containers, has none inside either.
    let terminal = streams.terminal.as_deref().and_then(|path| mounts::copy_read_only(path).ok());
    setns(mount, CloneFlags::CLONE_NEWNS).step("join the view's mount namespace")?;
    Ok(terminal)
}
