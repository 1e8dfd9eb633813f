//! Pid 1 of a sandbox: it finishes the namespaces, starts the command, and ends all with it.
//!
//! It is a copy of a process that may have had threads, so nothing here allocates or takes a lock.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};
use rustix::fs::{Mode, OFlags};
use rustix::process::{WaitOptions, wait};

use crate::error::{Result, Step};
use crate::socket::{self, Tag};
use crate::{confine, mounts, process, signals};

/// All that pid 1 needs, made ready beforehand.
pub(crate) struct Init<'a> {
    /// Reports go up it and signals come down it. When it closes, the sandbox ends.
    pub lifeline: BorrowedFd<'a>,
    /// Null-terminated, as `execve` takes them.
    pub argv: &'a [*const c_char],
    pub envp: &'a [*const c_char],
    pub cwd: &'a CStr,
    pub files: &'a [(CString, &'a [u8])],
    pub port: Option<u16>,
    pub filter: &'a [libc::sock_filter],
    /// The caller's signal mask, which the command gets.
    pub mask: SigSet,
    pub stay: &'a process::Stay,
}

impl Init<'_> {
    pub fn run(&self, terminal: Option<OwnedFd>, stack: &mut [MaybeUninit<u8>]) -> ! {
        if let Err(error) = self.prepare(terminal).and_then(|()| self.supervise(stack)) {
            socket::report_failure(self.lifeline, &error);
        }
        process::exit(0)
    }

    fn prepare(&self, terminal: Option<OwnedFd>) -> Result<()> {
        // This memory holds the launcher's environment, with all that was withheld.
        nix::sys::prctl::set_dumpable(false).step("hide pid 1")?;
        nix::sys::prctl::set_name(c"init").step("name pid 1")?;
        mounts::make_own(nix::unistd::geteuid().is_root())?;
        if let Some(terminal) = terminal {
            mounts::attach(terminal, c"/dev/console").step("show the terminal")?;
        }
        for (path, content) in self.files {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY;
            let file =
                rustix::fs::open(path.as_c_str(), flags, Mode::RUSR).map(std::fs::File::from);
            std::io::Write::write_all(&mut file.step("create a file")?, content)
                .step("write a file")?;
        }
        if let Some(port) = self.port {
            let listener = listen(port).step("listen on the sandbox's loopback")?;
            socket::report(self.lifeline, Tag::Listening, 0, &[listener.as_fd()])?;
        }
        // SAFETY: the owners of these descriptors are in frames that this process never returns to.
        unsafe { process::close_from(3, Some(self.lifeline.as_raw_fd())) }
            .step("close inherited descriptors")?;
        nix::unistd::chdir(self.cwd).step("enter the working directory")?;
        confine::confine(self.filter, self.port.is_none())
    }

    fn supervise(&self, stack: &mut [MaybeUninit<u8>]) -> Result<()> {
        let mut heard = SigSet::from_iter(signals::FORWARDED);
        heard.add(Signal::SIGCHLD);
        let heard = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        let heard = heard.step("listen for signals")?;
        signals::set(Signal::SIGCHLD, SigHandler::SigDfl).step("listen for signals")?;
        // Those that came before the command existed have not reached it.
        while let Ok(Some(_)) = heard.read_signal() {}

        let mut failure = None;
        // SAFETY: `exec` makes only system calls, and every signal is blocked.
        let command = unsafe {
            process::vfork(stack, || {
                failure = Some(self.exec());
                0
            })
        };
        let command = command.step("start the command")?;
        if let Some(errno) = failure {
            return socket::report(self.lifeline, Tag::ExecFailed, errno as i32, &[]);
        }

        let Some(status) = self.wait_for(command, &heard)? else { return Ok(()) };
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        while wait(WaitOptions::from_bits_retain(libc::__WALL as u32)).is_ok() {}
        // Closing a file does not wait for the view. This request queues behind those that did so.
        let _ = rustix::fs::statfs(c"/");
        socket::report(self.lifeline, Tag::Status, status, &[])
    }

    fn exec(&self) -> Errno {
        // Rust ignores this signal at start-up, and an ignored signal survives `execve`.
        let _ = signals::set(Signal::SIGPIPE, SigHandler::SigDfl);
        let _ = self.mask.thread_set_mask();
        self.stay.end();
        // SAFETY: both arrays are null-terminated, and no other thread is left to read `environ`,
        // which is set so that the command's own PATH is searched.
        unsafe {
            unsafe extern "C" {
                static mut environ: *const *const c_char;
            }
            environ = self.envp.as_ptr();
            libc::execvp(self.argv[0], self.argv.as_ptr());
        }
        Errno::last()
    }

    /// The command's wait status, or `None` if the launcher died first.
    fn wait_for(&self, command: Pid, heard: &SignalFd) -> Result<Option<i32>> {
        // We are in the launcher's process group, so a signal that reached us both was sent to the
        // group, and has reached the command too.
        let mut sent_to_group = [0u32; 64];
        loop {
            let mut fds =
                [self.lifeline, heard.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut fds, PollTimeout::NONE).step("wait for the command")?;
            let told = fds[0].any() == Some(true);
            while let Ok(Some(signal)) = heard.read_signal() {
                let from_outside = signal.ssi_pid == 0;
                sent_to_group[signal.ssi_signo as usize % 64] += u32::from(from_outside);
            }
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                match (pid.as_raw_pid() == command.as_raw(), status.stopped()) {
                    (true, false) => return Ok(Some(status.as_raw())),
                    (true, true) => {
                        socket::report(self.lifeline, Tag::Status, status.as_raw(), &[])?
                    }
                    (false, _) => {}
                }
            }
            if told {
                let mut signal = [0];
                let Ok(1) = nix::unistd::read(self.lifeline, &mut signal) else { return Ok(None) };
                let count = &mut sent_to_group[usize::from(signal[0]) % 64];
                let arrived = *count > 0 && getpgid(Some(command)) == Ok(getpgrp());
                *count = count.saturating_sub(1);
                if !arrived {
                    let _ = kill(command, Signal::try_from(i32::from(signal[0])).ok());
                }
            }
        }
    }
}

/// Brings the loopback of a new network namespace up, and listens on it.
fn listen(port: u16) -> std::io::Result<TcpListener> {
    use rustix::net::{AddressFamily, SocketType};
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    // SAFETY: an `ifreq` of zeroes is valid, and the kernel only reads it.
    Errno::result(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })?;
    rustix::net::bind(&socket, &std::net::SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
    rustix::net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket.into())
}
