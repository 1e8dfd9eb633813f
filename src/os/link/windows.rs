//! A private connection between a process and its child, on Windows.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::process::{Child, Command};
use std::time::Duration;

/// An open file of any kind.
pub type Owned = OwnedHandle;
/// One end of the connection.
pub type Link = TcpStream;
/// Where nothing comes from.
pub const NULL_DEVICE: &str = "NUL";
/// Tells a child `ADDRESS PASSWORD`.
const LINK_VARIABLE: &str = "VFSBOX_LINK";

/// This process's standard input.
pub fn duplicate_stdin() -> io::Result<Owned> {
    io::stdin().as_handle().try_clone_to_owned()
}

/// Starts `command`, which calls [`take_link`], with `stdin`. A pipe cannot be read and written at
/// once, so the child connects over loopback, and proves who it is with a password.
pub fn spawn_linked(mut command: Command, stdin: Owned) -> io::Result<(Child, Link)> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    let password = format!("{:032x}", u128::from_ne_bytes(random));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    command.env(LINK_VARIABLE, format!("{} {password}", listener.local_addr()?));
    let mut child = command.stdin(stdin).spawn()?;
    while child.try_wait()?.is_none() {
        let Ok((mut link, _)) = listener.accept() else {
            std::thread::sleep(Duration::from_millis(1));
            continue;
        };
        let mut given = [0; 32];
        link.set_nonblocking(false)?;
        link.set_read_timeout(Some(Duration::from_secs(5)))?;
        if link.read_exact(&mut given).is_ok() && given == password.as_bytes() {
            link.set_read_timeout(None)?;
            return Ok((child, link));
        }
    }
    Err(io::Error::other("it ended before it connected"))
}

/// The child's end of [`spawn_linked`].
pub fn take_link() -> io::Result<Link> {
    let told = std::env::var(LINK_VARIABLE).map_err(io::Error::other)?;
    let (address, password) = told.split_once(' ').ok_or(io::ErrorKind::InvalidInput)?;
    let mut link = TcpStream::connect(address)?;
    link.write_all(password.as_bytes()).map(|()| link)
}

/// Whether there is a process with this id.
pub fn is_running(pid: u32) -> bool {
    !vfsbox_windows::has_ended(pid)
}

/// Starts a thread. There are no signals to keep from it.
pub fn spawn_deaf(work: impl FnOnce() + Send + 'static) {
    std::thread::spawn(work);
}
