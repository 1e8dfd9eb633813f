//! The host's files, reached without following a link. This module knows no policy.
//!
//! Every path is walked afresh from the root. A kept descriptor would go on reaching a folder that
//! has been moved to a denied name, and would keep its disk from being unmounted.

mod snapshot;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
pub mod sys;

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, FileType, OFlags};
use rustix::io::Result;

pub use self::snapshot::Snapshot;
use crate::policy::Case;

/// Less than any system's limit on one path.
const PATH_CHUNK: usize = 1000;

/// What `stat` says of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub dev: u64,
    pub ino: u64,
    pub kind: FileType,
    /// The permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub rdev: u32,
    pub size: u64,
    pub blocks: u64,
    pub block_size: u32,
    pub atime: SystemTime,
    pub mtime: SystemTime,
    pub ctime: SystemTime,
}

/// A digest of a [`Stat`] that changes whenever the file does, as far as `stat` can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stat {
    /// The attributes of nothing in particular.
    pub fn empty(kind: FileType) -> Self {
        let time = SystemTime::UNIX_EPOCH;
        let (atime, mtime, ctime) = (time, time, time);
        Self {
            dev: 0,
            ino: 0,
            kind,
            mode: 0,
            links: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            size: 0,
            blocks: 0,
            block_size: 0,
            atime,
            mtime,
            ctime,
        }
    }

    pub fn of(file: impl AsFd) -> Result<Self> {
        rustix::fs::fstat(file).map(Self::from)
    }

    pub fn at(folder: impl AsFd, name: &OsStr) -> Result<Self> {
        rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map(Self::from)
    }

    pub fn is_dir(&self) -> bool {
        self.kind == FileType::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind == FileType::RegularFile
    }

    pub fn stamp(&self) -> Stamp {
        let Self { size, mtime, ctime, mode, links, uid, gid, .. } = *self;
        let hasher = foldhash::quality::FixedState::default();
        Stamp(hasher.hash_one((size, mtime, ctime, mode, links, uid, gid)))
    }

    /// The stamp, unless the file changed so lately that another change might keep the same times.
    pub fn settled_stamp(&self) -> Option<Stamp> {
        let fine =
            self.ctime.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|t| t.subsec_nanos() > 0);
        let tick = Duration::from_millis(if fine { 20 } else { 2000 });
        (self.ctime + tick < SystemTime::now()).then(|| self.stamp())
    }
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(stat: rustix::fs::Stat) -> Self {
        let time = |seconds: i64, nanos: u64| {
            let whole = Duration::from_secs(seconds.unsigned_abs());
            let epoch = SystemTime::UNIX_EPOCH;
            (if seconds < 0 { epoch - whole } else { epoch + whole }) + Duration::from_nanos(nanos)
        };
        Self {
            dev: stat.st_dev as u64,
            ino: stat.st_ino,
            kind: FileType::from_raw_mode(stat.st_mode),
            mode: stat.st_mode as u32 & 0o7777,
            links: stat.st_nlink as u32,
            uid: stat.st_uid,
            gid: stat.st_gid,
            rdev: stat.st_rdev as u32,
            size: stat.st_size as u64,
            blocks: stat.st_blocks as u64,
            block_size: stat.st_blksize as u32,
            atime: time(stat.st_atime, stat.st_atime_nsec as u64),
            mtime: time(stat.st_mtime, stat.st_mtime_nsec as u64),
            ctime: time(stat.st_ctime, stat.st_ctime_nsec as u64),
        }
    }
}

/// How the filesystem behind a folder behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    /// `Folded` where it may fold names, even if that cannot be known.
    pub case: Case,
    /// Every change to it raises an event, under the name that lookups use.
    pub watchable: bool,
    /// A position in a listing means the same to a later descriptor, whatever has changed.
    pub keeps_positions: bool,
    /// It is a window on processes or the kernel, which would lead out of the sandbox.
    pub forbidden: bool,
}

/// One entry of a folder.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    pub name: &'a OsStr,
    pub ino: u64,
    pub kind: FileType,
    /// Where the listing goes on after this entry.
    pub next: u64,
}

/// Something that happened to a watched folder, or to `name` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub watch: Watch,
    pub name: std::ffi::OsString,
    pub kind: Happened,
}

/// Identifies a watched folder of the host.
pub type Watch = i32;

/// The kinds of [`Event`]. Both halves of a move carry the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Happened {
    Created {
        folder: bool,
    },
    Removed {
        folder: bool,
    },
    MovedFrom {
        folder: bool,
        pair: u32,
    },
    MovedTo {
        folder: bool,
        pair: u32,
    },
    Written,
    ClosedAfterWriting,
    Attributes,
    /// The watch has ended, since its folder is gone.
    Unwatched,
    /// Events were lost, or mounts have changed: anything may have happened.
    Anything,
}

/// Opens an absolute path of any length. A link anywhere in it is an error, but that
/// [`sys::NAME_ONLY`] opens a final link itself.
pub fn open(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    let (mut start, mut rest) = (None::<OwnedFd>, path.as_os_str().as_bytes());
    loop {
        let from = start.as_ref().map_or(CWD, AsFd::as_fd);
        let cut = rest.get(..PATH_CHUNK).and_then(|chunk| chunk.iter().rposition(|b| *b == b'/'));
        let Some(cut) = cut.filter(|cut| *cut > 0) else {
            return sys::open_without_links(from, OsStr::from_bytes(rest), flags);
        };
        let folder = OsStr::from_bytes(&rest[..cut]);
        start = Some(sys::open_without_links(from, folder, sys::NAME_ONLY | OFlags::DIRECTORY)?);
        rest = &rest[cut + 1..];
    }
}
