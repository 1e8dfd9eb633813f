//! A private connection between a process and its child, on Linux and macOS.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

/// An open file of any kind.
pub type Owned = OwnedFd;
/// One end of the connection.
pub type Link = UnixStream;
/// Where nothing comes from.
pub const NULL_DEVICE: &str = "/dev/null";

/// This process's standard input.
pub fn duplicate_stdin() -> io::Result<Owned> {
    io::stdin().as_fd().try_clone_to_owned()
}

/// Starts `command`, which calls [`take_link`], with `stdin`. The link travels as its standard
/// input and carries the real one, as no other descriptor can be passed on in safe code.
pub fn spawn_linked(mut command: Command, stdin: Owned) -> io::Result<(Child, Link)> {
    use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
    let (ours, theirs) = UnixStream::pair()?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (files, mut control) = ([stdin.as_fd()], SendAncillaryBuffer::new(&mut space));
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(&ours, &[io::IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok((command.stdin(Owned::from(theirs)).spawn()?, ours))
}

/// The child's end of [`spawn_linked`].
pub fn take_link() -> io::Result<Link> {
    use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
    let link = Link::from(duplicate_stdin()?);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&link, &mut [io::IoSliceMut::new(&mut [0])], &mut control, RecvFlags::DONTWAIT)?;
    let stdin = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    nix::unistd::dup2_stdin(stdin.ok_or(io::ErrorKind::InvalidData)?)?;
    Ok(link)
}

/// Whether there is a process with this id.
pub fn is_running(pid: u32) -> bool {
    let pid = pid.try_into().ok().and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

/// Starts a thread that takes no signals, which a launch needs for the thread that runs it.
pub fn spawn_deaf(work: impl FnOnce() + Send + 'static) {
    use nix::sys::signal::{SigSet, SigmaskHow};
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    std::thread::spawn(work);
    _ = before.and_then(|mask| mask.thread_set_mask());
}
