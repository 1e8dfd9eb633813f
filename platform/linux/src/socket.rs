//! Passing descriptors, and the small reports that a child sends to the process that made it.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::error::{Error, Result, Step};

const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// Sends `parts` with up to two descriptors, and gives the bytes sent. It allocates nothing.
pub fn send(socket: impl AsFd, parts: &[IoSlice], fds: &[BorrowedFd]) -> std::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(Errno::EMSGSIZE.into());
    }
    Ok(retry_on_intr(|| rustix::net::sendmsg(&socket, parts, &mut control, SendFlags::NOSIGNAL))?)
}

/// Receives bytes, and the descriptors that were sent with them.
pub fn receive(socket: impl AsFd, bytes: &mut [u8]) -> std::io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(bytes)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| rustix::net::recvmsg(&socket, parts, &mut control, flags))?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok((received.bytes, fds))
}

/// Both ends of a channel for reports.
pub(crate) fn pair() -> Result<(OwnedFd, OwnedFd)> {
    rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
        .step("make a socket pair")
}

/// What a report says. Each carries one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    /// A step failed with this errno.
    Failed,
    /// The next thing that the receiver expects is done, with any descriptors it gave.
    Done,
    /// A descriptor that stands in for the standard stream of this number.
    Reopened,
    /// A socket that listens in the new network namespace.
    Listening,
    /// `execve` failed with this errno.
    ExecFailed,
    /// The command's wait status.
    Status,
}

const TAGS: [Tag; 6] =
    [Tag::Failed, Tag::Done, Tag::Reopened, Tag::Listening, Tag::ExecFailed, Tag::Status];

pub(crate) struct Report {
    pub tag: Tag,
    pub number: i32,
    pub fds: Vec<OwnedFd>,
}

pub(crate) fn report(socket: impl AsFd, tag: Tag, number: i32, fds: &[BorrowedFd]) -> Result<()> {
    let (tag, number) = ([tag as u8], number.to_ne_bytes());
    send(socket, &[IoSlice::new(&tag), IoSlice::new(&number)], fds).map(drop).step("send a report")
}

pub(crate) fn report_failure(socket: impl AsFd, error: &Error) {
    let (tag, errno) = ([Tag::Failed as u8], (error.errno as i32).to_ne_bytes());
    // With nobody left to tell, there is nothing more to do.
    let _ = send(socket, &[&tag, &errno[..], error.step.as_bytes()].map(IoSlice::new), &[]);
}

/// The next report, or the failure that it tells of; `None` once the other end is gone.
pub(crate) fn next_report(socket: impl AsFd) -> Result<Option<Report>> {
    let mut bytes = [0; 512];
    let (len, fds) = match receive(&socket, &mut bytes) {
        // The other end left something unread. That is said once, ahead of its last reports.
        Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => {
            return next_report(socket);
        }
        received => received.step("receive a report")?,
    };
    let Some((&[tag, a, b, c, d], text)) = bytes[..len].split_first_chunk() else {
        return Ok(None);
    };
    let number = i32::from_ne_bytes([a, b, c, d]);
    match TAGS.get(usize::from(tag)) {
        Some(Tag::Failed) | None => {
            Err(Errno::from_raw(number)).step(String::from_utf8_lossy(text).into_owned())
        }
        Some(&tag) => Ok(Some(Report { tag, number, fds })),
    }
}
