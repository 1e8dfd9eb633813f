//! Standard streams that give no more than they were opened for.
//!
//! `/proc/self/fd/N` opens a file afresh, on the host's mount and with any access that its mode
//! allows. So a file that is open for reading is swapped for itself on a read-only mount, and a file
//! that is open for writing and has earlier content is put behind a pipe.

use std::ffi::CString;
use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::thread::JoinHandle;

use nix::errno::Errno;
use rustix::fs::{FileType, Mode, OFlags, SeekFrom, Stat, fstat};

use crate::error::{Result, Step};
use crate::mounts;

/// The streams of one run.
#[derive(Debug, Default)]
pub(crate) struct Streams {
    /// The caller's own, by number.
    given: Vec<OwnedFd>,
    /// What the command gets instead of one of them.
    pub replaced: [Option<OwnedFd>; 3],
    /// The paths of those that are to be reopened.
    pub read_only: [Option<CString>; 3],
    /// The terminal, which is shown as `/dev/console` so that `ttyname` finds it.
    pub terminal: Option<CString>,
    /// Those that are files on the host's own mounts, with the modes that they came with.
    exposed: Vec<(usize, Mode)>,
    relays: Vec<JoinHandle<std::io::Result<u64>>>,
}

fn same_file(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn path_of(fd: BorrowedFd) -> Result<CString> {
    rustix::fs::readlink(format!("/proc/self/fd/{}", fd.as_raw_fd()), [])
        .step("name a standard stream")
}

impl Streams {
    pub fn examine(stdio: [BorrowedFd; 3]) -> Result<Self> {
        let mut streams = Self::default();
        let mut relayed: Option<(Stat, usize)> = None;
        for (number, fd) in stdio.into_iter().enumerate() {
            let inspect = fstat(fd).and_then(|stat| Ok((stat, rustix::fs::fcntl_getfl(fd)?)));
            let (stat, flags) = inspect.step("inspect a standard stream")?;
            let copy = |fd: BorrowedFd| fd.try_clone_to_owned().step("copy a standard stream");
            streams.given.push(copy(fd)?);
            let mut replacement = None;
            match (FileType::from_raw_mode(stat.st_mode), flags & OFlags::ACCMODE) {
                (FileType::Directory, _) => {
                    return Err(Errno::EISDIR).step("pass a folder as a standard stream");
                }
                // No mount makes a device read-only.
                (FileType::BlockDevice, _) => {
                    return Err(Errno::EPERM).step("pass a disk as a standard stream (use a pipe)");
                }
                (FileType::CharacterDevice, _)
                    if streams.terminal.is_none() && fd.is_terminal() =>
                {
                    streams.terminal = Some(path_of(fd)?);
                }
                (FileType::RegularFile, _) if stat.st_nlink == 0 => {}
                (FileType::RegularFile, OFlags::RDONLY) => {
                    streams.read_only[number] = Some(path_of(fd)?);
                }
                (FileType::RegularFile, OFlags::WRONLY) if stat.st_size > 0 => {
                    // One pipe for both streams of `>>log 2>&1` keeps their order.
                    let shared = relayed.filter(|(other, _)| same_file(other, &stat));
                    replacement =
                        Some(match shared.and_then(|(_, n)| streams.replaced[n].as_ref()) {
                            Some(pipe) => copy(pipe.as_fd())?,
                            None => {
                                streams.relay(copy(fd)?.into()).step("relay a standard stream")?
                            }
                        });
                    relayed = Some((stat, number));
                }
                (FileType::RegularFile, _) => {
                    streams.exposed.push((number, Mode::from_raw_mode(stat.st_mode)));
                }
                _ => {}
            }
            if replacement.is_none() && fd.as_raw_fd() != number as RawFd {
                replacement = Some(copy(fd)?);
            }
            streams.replaced[number] = replacement;
        }
        Ok(streams)
    }

    fn relay(&mut self, mut file: File) -> std::io::Result<OwnedFd> {
        let (mut from, to) = std::io::pipe()?;
        let relay =
            std::thread::Builder::new().spawn(move || std::io::copy(&mut from, &mut file))?;
        self.relays.push(relay);
        Ok(to.into())
    }

    /// Whether any stream needs a mount of the host's.
    pub fn need_mounts(&self) -> bool {
        self.terminal.is_some() || self.read_only.iter().any(Option::is_some)
    }

    /// Stream `number` on a read-only mount, if it needs one. It allocates nothing.
    pub fn reopen(&self, number: usize) -> std::io::Result<Option<OwnedFd>> {
        let Some(path) = &self.read_only[number] else { return Ok(None) };
        let (given, mount) = (&self.given[number], mounts::copy_read_only(path.as_c_str())?);
        if !same_file(&fstat(given)?, &fstat(&mount)?) {
            return Err(Errno::ESTALE.into());
        }
        let fds =
            rustix::fs::open(c"/proc/self/fd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let name = rustix::path::DecInt::from_fd(&mount);
        let file = rustix::fs::openat(fds, name, OFlags::CLOEXEC, Mode::empty())?;
        copy_position(given, &file)?;
        Ok(Some(file))
    }

    /// Leaves the caller's stream `number` where the command left `reopened`.
    pub fn catch_up(&self, number: usize, reopened: &OwnedFd) -> Result<()> {
        copy_position(reopened, &self.given[number]).step("keep the position of a standard stream")
    }

    /// Waits until all that the command wrote is in its files.
    pub fn drain(&mut self) -> Result<()> {
        for relay in self.relays.drain(..) {
            relay.join().unwrap_or(Err(Errno::EIO.into())).step("write the command's output")?;
        }
        Ok(())
    }

    /// Takes from each file any setuid or setgid bit that the command gave it, past the view.
    pub fn drop_new_privileges(&self) {
        for (number, before) in &self.exposed {
            let file = &self.given[*number];
            let Ok(now) = fstat(file).map(|stat| Mode::from_raw_mode(stat.st_mode)) else {
                continue;
            };
            let gained = (now - *before) & (Mode::SUID | Mode::SGID);
            if !gained.is_empty() {
                // Whoever could set the bits can clear them.
                let _ = rustix::fs::fchmod(file, now - gained);
            }
        }
    }

    /// The terminal among the caller's streams.
    pub fn terminal_fd(&self) -> Option<&OwnedFd> {
        self.terminal.as_ref().and_then(|_| self.given.iter().find(|fd| fd.is_terminal()))
    }
}

fn copy_position(from: &OwnedFd, to: &OwnedFd) -> rustix::io::Result<()> {
    rustix::fs::seek(to, SeekFrom::Start(rustix::fs::tell(from)?)).map(drop)
}
