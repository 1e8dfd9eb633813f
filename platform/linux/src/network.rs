//! Reaching into a sandbox's network namespace from the launcher.

use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, setns};
use nix::sys::wait::waitpid;
use rustix::net::{AddressFamily, SocketType};

use crate::error::{Result, Step};
use crate::process;
use crate::sandbox::{STACK, uninterrupted};
use crate::socket::{self, Tag};

const SIOCGSKNS: libc::c_ulong = 0x894c;
const NS_GET_USERNS: libc::c_ulong = 0xb701;

/// The namespace that `request` finds for `fd`.
fn namespace(fd: &impl AsRawFd, request: libc::c_ulong) -> nix::Result<OwnedFd> {
    // SAFETY: both requests take no argument, and give a new descriptor that nothing else owns.
    unsafe {
        Errno::result(libc::ioctl(fd.as_raw_fd(), request as _)).map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// An unconnected socket in the network namespace of `listener`. A process with threads cannot
/// join the user namespace that owns it, so a short-lived child does.
pub fn socket_beside(listener: &TcpListener, ipv6: bool) -> Result<TcpStream> {
    const STEP: &str = "make a socket in the sandbox's network";
    let network = namespace(listener, SIOCGSKNS).step(STEP)?;
    let user = namespace(&network, NS_GET_USERNS).step(STEP)?;
    let (ours, childs) = socket::pair()?;
    let make = || {
        setns(&user, CloneFlags::CLONE_NEWUSER).step(STEP)?;
        setns(&network, CloneFlags::CLONE_NEWNET).step(STEP)?;
        let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
        let made = rustix::net::socket(family, SocketType::STREAM, None).step(STEP)?;
        socket::report(&childs, Tag::Done, 0, &[made.as_fd()])
    };
    uninterrupted(|_| {
        let mut made = Err(Errno::ECHILD).step(STEP);
        // SAFETY: `make` only makes system calls, and signals are blocked.
        let child = unsafe {
            process::vfork(&mut Box::new_uninit_slice(STACK), || {
                made = make();
                0
            })
        };
        let _ = waitpid(child.step(STEP)?, None);
        made
    })?;
    let made = socket::next_report(&ours)?.and_then(|mut report| report.fds.pop());
    made.map(TcpStream::from).ok_or(Errno::EMFILE).step(STEP)
}
