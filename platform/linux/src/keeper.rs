//! The process that mounts a view and stays in its namespaces.
//!
//! The server never enters them. The keeper holds no descriptor of the FUSE device, so it can act
//! on the mount, and can abort it when the server dies.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, Pid, getegid, geteuid, getppid};
use rustix::mount::UnmountFlags;
use rustix::thread::CapabilitySet;

use crate::error::{Result, Step};
use crate::mounts::{self, Layout};
use crate::process;
use crate::socket::{self, Tag};

/// A view's user and mount namespaces.
#[derive(Debug)]
pub struct Namespaces(pub [OwnedFd; 2]);

/// The server's end of a keeper.
#[derive(Debug)]
pub struct Keeper {
    pid: Pid,
    reports: OwnedFd,
}

/// Whether a view made by this process keeps every user and group id, rather than just its own.
pub fn maps_all_ids() -> bool {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    rustix::thread::capabilities(None).is_ok_and(|held| held.effective.contains(needed))
}

impl Keeper {
    /// Starts a keeper, and gives the FUSE device that it mounted and a stream to it. The keeper
    /// runs `errands` on its end of the stream, with the view as its root.
    ///
    /// Call it before starting any thread, from the thread that lasts as long as the process.
    pub fn start(layout: &Layout, errands: fn(UnixStream)) -> Result<(Self, OwnedFd, UnixStream)> {
        let (reports, keepers_reports) = socket::pair()?;
        let (stream, keepers_stream) = UnixStream::pair().step("make a socket pair")?;
        let server = Pid::this();
        // SAFETY: the process has one thread, so its copy can do anything it could.
        let ForkResult::Parent { child } = unsafe { nix::unistd::fork() }.step("fork")? else {
            drop((reports, stream));
            if let Err(error) =
                keep(layout, server, &keepers_reports, move || errands(keepers_stream))
            {
                socket::report_failure(&keepers_reports, &error);
            }
            process::exit(0)
        };
        drop((keepers_reports, keepers_stream));
        let keeper = Self { pid: child, reports };
        let [] = keeper.next()?;
        map_ids(child).step("map ids in a user namespace")?;
        socket::report(&keeper.reports, Tag::Done, 0, &[])?;
        let [device] = keeper.next()?;
        Ok((keeper, device, stream))
    }

    /// Waits until the view is complete. Its device must be served meanwhile.
    pub fn namespaces(&self) -> Result<Namespaces> {
        self.next().map(Namespaces)
    }

    /// Aborts the view, and waits for the keeper to exit.
    pub fn stop(&self) {
        // Either fails only if the keeper is gone already.
        let _ = nix::sys::signal::kill(self.pid, Signal::SIGTERM);
        let _ = nix::sys::wait::waitpid(self.pid, None);
    }

    fn next<const FDS: usize>(&self) -> Result<[OwnedFd; FDS]> {
        let fds = socket::next_report(&self.reports)?.and_then(|report| report.fds.try_into().ok());
        fds.ok_or(Errno::ECHILD).step("mount the view")
    }
}

fn map_ids(pid: Pid) -> std::io::Result<()> {
    let all = maps_all_ids();
    if !all {
        fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    }
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let ours = if all {
            fs::read_to_string(format!("/proc/self/{file}"))?
        } else {
            format!("{own} {own} 1")
        };
        let same = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [first, _, count] => format!("{first} {first} {count}\n"),
            _ => String::new(),
        };
        fs::write(format!("/proc/{pid}/{file}"), ours.lines().map(same).collect::<String>())?;
    }
    Ok(())
}

/// Builds the view, and ends it when the server is gone.
fn keep(
    layout: &Layout, server: Pid, reports: &OwnedFd, errands: impl FnOnce() + Send + 'static,
) -> Result<()> {
    // The server's standard input is its first caller, who must see it hang up when it dies.
    File::open("/dev/null")
        .and_then(|null| Ok(nix::unistd::dup2_stdin(null)?))
        .step("open /dev/null")?;
    // Not the server's name: whoever kills that by name must leave this process to clean up.
    nix::sys::prctl::set_name(c"view-keeper").step("name the keeper")?;
    unshare(CloneFlags::CLONE_NEWUSER).step("create a user namespace")?;
    socket::report(reports, Tag::Done, 0, &[])?;
    socket::next_report(reports)?.ok_or(Errno::ESRCH).step("reach the server")?;
    unshare(CloneFlags::CLONE_NEWNS).step("create a mount namespace")?;
    let open = |path| File::open(path).step("open the view's namespaces");
    let (user, mount) = (open("/proc/self/ns/user")?, open("/proc/self/ns/mnt")?);
    mounts::build(layout, |device| socket::report(reports, Tag::Done, 0, &[device.as_fd()]))?;

    // This signal follows the thread that forked, so it comes even if another thread is stuck.
    let ending = SigSet::from(Signal::SIGTERM);
    ending.thread_block().step("block signals")?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM).step("follow the server")?;
    socket::report(reports, Tag::Done, 0, &[user.as_fd(), mount.as_fd()])?;
    mounts::hold_view().step("keep hold of the view")?;
    std::thread::Builder::new().spawn(errands).step("start a thread")?;
    if getppid() == server {
        ending.wait().step("wait for the server")?;
    }
    // A server thread that was killed while it waited for a lock of the view keeps the device
    // open, and so keeps the lock's holder waiting for good. Forcing the unmount ends both.
    rustix::mount::unmount(".", UnmountFlags::FORCE | UnmountFlags::DETACH).step("end the view")
}
