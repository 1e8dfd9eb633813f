//! Between the view's types and fuser's.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};

use fuser::{
    FileAttr, Generation, INodeNo, LockType, ReplyDirectory, ReplyDirectoryPlus, SetAttr, TimeOrNow,
};
use rustix::fs::{FileType, OFlags, Timespec};

use crate::hostfs::{Listed, Stat};
use crate::view::attributes::Changes;
use crate::view::change::NewMode;
use crate::view::listing::Listing;
use crate::view::locks::Kind;
use crate::view::lookup::Life;
use crate::view::{Entry, View};

/// An id is never given to another file while the kernel knows it.
pub const GENERATION: Generation = Generation(0);

const KINDS: [(FileType, fuser::FileType); 7] = [
    (FileType::RegularFile, fuser::FileType::RegularFile),
    (FileType::Directory, fuser::FileType::Directory),
    (FileType::Symlink, fuser::FileType::Symlink),
    (FileType::Fifo, fuser::FileType::NamedPipe),
    (FileType::Socket, fuser::FileType::Socket),
    (FileType::CharacterDevice, fuser::FileType::CharDevice),
    (FileType::BlockDevice, fuser::FileType::BlockDevice),
];

pub fn their_kind(kind: FileType) -> fuser::FileType {
    KINDS.iter().find(|pair| pair.0 == kind).unwrap_or(&KINDS[0]).1
}

pub fn our_kind(kind: fuser::FileType) -> FileType {
    KINDS.iter().find(|pair| pair.1 == kind).map_or(FileType::Unknown, |pair| pair.0)
}

pub fn errno(errno: rustix::io::Errno) -> fuser::Errno {
    // The kernel would take ENOSYS to mean that the view never supports the operation.
    let errno =
        if errno == rustix::io::Errno::NOSYS { rustix::io::Errno::OPNOTSUPP } else { errno };
    fuser::Errno::from_i32(errno.raw_os_error())
}

pub fn open_flags(flags: fuser::OpenFlags) -> OFlags {
    OFlags::from_bits_retain(flags.0 as u32)
}

pub fn new_mode(mode: fuser::Mode, umask: fuser::Mode) -> NewMode {
    NewMode { mode: mode.bits().into(), umask: Some(umask.bits().into()) }
}

pub fn lock_kind(kind: LockType) -> Kind {
    match kind {
        LockType::Read => Kind::Read,
        LockType::Write => Kind::Write,
        LockType::Unlock => Kind::Unlock,
    }
}

pub fn changes(set: &SetAttr) -> Changes {
    let time = |time| match time {
        TimeOrNow::Now => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW },
        TimeOrNow::SpecificTime(time) => {
            let since = time.duration_since(SystemTime::UNIX_EPOCH);
            let nanos = since.map_or_else(
                |before| -(before.duration().as_nanos() as i128),
                |d| d.as_nanos() as i128,
            );
            Timespec {
                tv_sec: nanos.div_euclid(1_000_000_000) as _,
                tv_nsec: nanos.rem_euclid(1_000_000_000) as _,
            }
        }
    };
    let mode = set.mode.map(|mode| mode.bits().into());
    Changes {
        mode,
        uid: set.uid,
        gid: set.gid,
        size: set.size,
        atime: set.atime.map(time),
        mtime: set.mtime.map(time),
    }
}

pub fn attr(stat: &Stat) -> FileAttr {
    FileAttr {
        ino: INodeNo(stat.ino),
        size: stat.size,
        blocks: stat.blocks,
        atime: stat.atime,
        mtime: stat.mtime,
        ctime: stat.ctime,
        crtime: stat.ctime,
        kind: their_kind(stat.kind),
        perm: stat.mode as u16,
        nlink: stat.links,
        uid: stat.uid,
        gid: stat.gid,
        rdev: stat.rdev,
        blksize: stat.block_size,
        flags: 0,
    }
}

/// The attributes of a cached miss, which is an entry with no node.
pub fn no_attr() -> FileAttr {
    attr(&Stat::empty(FileType::RegularFile))
}

pub fn ttl(life: Life) -> Duration {
    match life {
        Life::Watched => Duration::from_secs(u32::MAX.into()),
        Life::Brief => crate::view::coherence::BRIEF,
        Life::None => Duration::ZERO,
    }
}

impl View {
    pub(super) fn name_ttl(&self, life: Life) -> Duration {
        let lends = self.kernel().is_some_and(|kernel| kernel.can_expire());
        ttl(if life == Life::Brief && !lends { Life::None } else { life })
    }

    /// An entry as fuser takes it: how long its attributes and its name last, and the attributes.
    pub(super) fn entry_parts(&self, entry: &Entry) -> (Duration, Duration, FileAttr) {
        let stat = &entry.attributes.stat;
        // An entry's inode number is its id. Where they differ, `getattr` must put that right.
        let life = if stat.ino == entry.id { entry.attributes.life } else { Life::None };
        (ttl(life), self.name_ttl(entry.life), attr(&Stat { ino: entry.id, ..*stat }))
    }
}

/// The sizes of the fixed parts of `fuse_dirent` and `fuse_direntplus`.
const DIRENT: usize = 24;
const DIRENT_PLUS: usize = 152;

impl Listing for ReplyDirectory {
    fn has_room(&self, name: &OsStr) -> bool {
        (DIRENT + name.len()).next_multiple_of(8) <= self.remaining_capacity()
    }

    fn wants_entries(&self) -> bool {
        false
    }

    fn add(&mut self, listed: Listed, _: Option<Entry>) {
        let _full = ReplyDirectory::add(
            self,
            INodeNo(listed.ino),
            listed.next,
            their_kind(listed.kind),
            listed.name,
        );
    }
}

pub struct ListingPlus<'a>(pub &'a View, pub ReplyDirectoryPlus);

impl Listing for ListingPlus<'_> {
    fn has_room(&self, name: &OsStr) -> bool {
        (DIRENT_PLUS + name.len()).next_multiple_of(8) <= self.1.remaining_capacity()
    }

    fn wants_entries(&self) -> bool {
        true
    }

    fn add(&mut self, listed: Listed, entry: Option<Entry>) {
        let Self(view, reply) = self;
        let _full = match entry {
            Some(entry) if entry.id == listed.ino => {
                let (attr_ttl, name_ttl, attr) = view.entry_parts(&entry);
                reply.add_with_ttls(
                    listed.next,
                    listed.name,
                    &attr_ttl,
                    &name_ttl,
                    &attr,
                    GENERATION,
                )
            }
            // With its id for an inode number, the listing would disagree with `stat`.
            _ => {
                view.forget(entry.map(|entry| (entry.id, 1)));
                reply.add_without_attr(
                    INodeNo(listed.ino),
                    listed.next,
                    their_kind(listed.kind),
                    listed.name,
                )
            }
        };
    }
}
