//! What `/proc` tells of sandboxed processes. It is theirs to falsify: fit for a log, not a verdict.

use std::collections::HashSet;
use std::ffi::{OsStr, c_long};
use std::fs::{self, File};
use std::io::IoSliceMut;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// How long a thread that has sent a request gets to fall asleep, which is when its call shows.
const PATIENCE: Duration = Duration::from_millis(50);

/// A thread that is waiting for the view.
#[derive(Debug)]
pub struct Caller {
    tid: u32,
    comm: File,
    syscall: Option<File>,
}

/// The system call that a [`Caller`] is in.
#[derive(Debug)]
pub struct Call {
    /// The paths it was given, made absolute.
    pub paths: Vec<PathBuf>,
    /// Whether it would change anything.
    pub writes: bool,
    /// What it does with them.
    pub verb: Verb,
}

/// What a system call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Only finds it: `stat`, `chdir`, or `connect` on its way to a socket.
    Look,
    /// Opens or executes it.
    Open,
    /// Makes a file or a special file.
    Create,
    /// Makes a folder.
    Mkdir,
    /// Makes a symbolic link.
    Symlink,
    /// Makes a hard link.
    Link,
    /// Moves it, or moves onto it.
    Rename,
    /// Removes it.
    Remove,
    /// Changes its attributes.
    Setattr,
}

/// Which arguments hold a path, each with the one that holds its starting folder.
type Paths = &'static [(Option<usize>, usize)];

enum Intent {
    Look,
    Run,
    /// The argument points to a socket's address rather than to a string.
    Connect,
    Change(Verb),
    /// As the flags in this argument say.
    Open(usize),
    /// As the flags that this argument points to say.
    OpenHow(usize),
}

fn signature(number: c_long) -> Option<(Paths, Intent)> {
    use Intent::{Change, Connect, Look, Open, OpenHow, Run};
    use Verb::{Create, Link, Mkdir, Remove, Rename, Setattr, Symlink};
    use libc::*;
    const PLAIN: Paths = &[(None, 0)];
    const SECOND: Paths = &[(None, 1)];
    const AT: Paths = &[(Some(0), 1)];
    const BOTH_AT: Paths = &[(Some(0), 1), (Some(2), 3)];
    #[allow(non_upper_case_globals)]
    Some(match number {
        SYS_openat => (AT, Open(2)),
        SYS_openat2 => (AT, OpenHow(2)),
        SYS_execve => (PLAIN, Run),
        SYS_execveat => (AT, Run),
        SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_readlinkat => (AT, Look),
        SYS_chdir | SYS_statfs | SYS_getxattr | SYS_lgetxattr => (PLAIN, Look),
        SYS_inotify_add_watch => (SECOND, Look),
        SYS_connect => (SECOND, Connect),
        SYS_mkdirat => (AT, Change(Mkdir)),
        SYS_mknodat => (AT, Change(Create)),
        SYS_unlinkat => (AT, Change(Remove)),
        SYS_fchmodat | SYS_fchownat | SYS_utimensat => (AT, Change(Setattr)),
        SYS_truncate | SYS_setxattr | SYS_lsetxattr => (PLAIN, Change(Setattr)),
        SYS_renameat | SYS_renameat2 => (BOTH_AT, Change(Rename)),
        SYS_linkat => (BOTH_AT, Change(Link)),
        SYS_symlinkat => (&[(Some(1), 2)], Change(Symlink)),
        #[cfg(target_arch = "x86_64")]
        older => match older {
            SYS_open => (PLAIN, Open(1)),
            SYS_stat | SYS_lstat | SYS_access | SYS_readlink => (PLAIN, Look),
            SYS_creat | SYS_mknod => (PLAIN, Change(Create)),
            SYS_mkdir => (PLAIN, Change(Mkdir)),
            SYS_rmdir | SYS_unlink => (PLAIN, Change(Remove)),
            SYS_chmod | SYS_chown | SYS_lchown => (PLAIN, Change(Setattr)),
            SYS_rename => (&[(None, 0), (None, 1)], Change(Rename)),
            SYS_link => (&[(None, 0), (None, 1)], Change(Link)),
            SYS_symlink => (SECOND, Change(Symlink)),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

fn status_field(pid: u32, field: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix(field))?.trim().parse().ok()
}

impl Caller {
    /// The thread with this id, if it is still there.
    pub fn new(tid: u32) -> Option<Self> {
        let open = |file| File::open(format!("/proc/{tid}/{file}")).ok();
        Some(Self { tid, comm: open("comm")?, syscall: open("syscall") })
    }

    /// Its process, then that process's ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = u32> {
        std::iter::successors(status_field(self.tid, "Tgid:"), |pid| status_field(*pid, "PPid:"))
    }

    /// Its name now; `None` once it has exited, even if another thread has its id.
    pub fn name(&self) -> Option<String> {
        let mut name = [0; 64];
        let len = self.comm.read_at(&mut name, 0).ok()?;
        Some(String::from_utf8_lossy(name[..len].trim_ascii_end()).into_owned())
    }

    /// The call that it waits in, if that takes a path.
    pub fn call(&self) -> Option<Call> {
        let (mut line, started) = ([0; 256], Instant::now());
        let len = loop {
            let len = self.syscall.as_ref()?.read_at(&mut line, 0).ok()?;
            if !line.starts_with(b"running") || started.elapsed() > PATIENCE {
                break len;
            }
            std::thread::yield_now();
        };
        let mut words = str::from_utf8(&line[..len]).ok()?.split_ascii_whitespace();
        let (paths, intent) = signature(words.next()?.parse().ok()?)?;
        let hex = |word: &str| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let arguments: Vec<_> = words.map_while(hex).collect();
        let changes = |flags: i32| flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
        let (writes, verb) = match intent {
            Intent::Look | Intent::Connect => (false, Verb::Look),
            Intent::Run => (false, Verb::Open),
            Intent::Change(verb) => (true, verb),
            Intent::Open(flags) => (changes(*arguments.get(flags)? as i32), Verb::Open),
            Intent::OpenHow(how) => {
                let mut flags = [0; 8];
                self.read(*arguments.get(how)?, &mut flags)?;
                (changes(u64::from_ne_bytes(flags) as i32), Verb::Open)
            }
        };
        let offset = if matches!(intent, Intent::Connect) {
            offset_of!(libc::sockaddr_un, sun_path)
        } else {
            0
        };
        let path = |&(folder, path): &(Option<usize>, usize)| {
            let folder = folder.and_then(|folder| arguments.get(folder));
            self.path(
                folder.map_or(libc::AT_FDCWD, |fd| *fd as i32),
                arguments.get(path)?.checked_add(offset)?,
            )
        };
        Some(Call { paths: paths.iter().filter_map(path).collect(), writes, verb })
    }

    /// Reads its memory, up to the first page that is not mapped.
    fn read<'b>(&self, base: usize, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let (pid, remote) =
            (Pid::from_raw(self.tid as i32), RemoteIoVec { base, len: buffer.len() });
        let len = process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &[remote]).ok()?;
        Some(&buffer[..len])
    }

    fn path(&self, folder: i32, address: usize) -> Option<PathBuf> {
        // No further than the string's own pages: the next may be a file of the view, not yet read.
        const PAGE: usize = 4096;
        let mut buffer = [0; 2 * PAGE];
        let first = self.read(address, &mut buffer[..PAGE - address % PAGE])?.len();
        if !buffer[..first].contains(&0) {
            self.read(address.checked_add(first)?, &mut buffer[first..first + PAGE])?;
        }
        let path = Path::new(OsStr::from_bytes(buffer.split(|byte| *byte == 0).next()?));
        let start = match folder {
            _ if path.is_absolute() => return Some(path.to_owned()),
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.tid),
            fd => format!("/proc/{}/fd/{fd}", self.tid),
        };
        Some(fs::read_link(start).ok()?.join(path))
    }
}

/// The inode numbers that sandboxed processes watch with inotify or fanotify. FUSE is not told of
/// watches.
///
/// Call it in a keeper, which may inspect the processes of its own sandboxes and no others.
pub fn watched_inodes() -> HashSet<u64> {
    let list = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let mut inodes = HashSet::new();
    for process in list(Path::new("/proc")).map(|entry| entry.path()) {
        if fs::read_link(process.join("ns/pid")).is_err() {
            continue;
        }
        for fd in list(&process.join("fd")) {
            if fs::read_link(fd.path()).is_ok_and(|target| {
                matches!(target.to_str(), Some("anon_inode:inotify" | "anon_inode:[fanotify]"))
            }) {
                let info = fs::read_to_string(process.join("fdinfo").join(fd.file_name()));
                let watches = info.iter().flat_map(|info| info.split(' '));
                let numbers = watches.filter_map(|word| word.strip_prefix("ino:"));
                inodes.extend(numbers.filter_map(|ino| u64::from_str_radix(ino, 16).ok()));
            }
        }
    }
    inodes
}
