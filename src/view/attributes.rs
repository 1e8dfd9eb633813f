//! Reading and changing what a file has besides its content.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags, StatVfs, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use super::coherence::Stale;
use super::lookup::{Attributes, Life};
use super::nodes::{NodeId, Nodes};
use super::{Fault, Handle, Result, Thread, View};
use crate::audit::Op;
use crate::hostfs::{Stat, sys};
use crate::policy::{Access, Level};

/// The other namespaces hold capabilities, labels and ACLs, which mean something to the host.
const XATTR_PREFIX: &[u8] = b"user.";
const XATTR_MAX: usize = 1 << 16;

const SETUID: u32 = 0o4000;
const SETGID: u32 = 0o2000;

/// The bits of `mode` that would let a file run with its owner's rights.
pub(super) fn privilege_bits(mode: u32, is_dir: bool) -> u32 {
    if is_dir { 0 } else { mode & (SETUID | SETGID) }
}

/// What a `setattr` asks for.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Timespec>,
    pub mtime: Option<Timespec>,
}

impl View {
    /// Notes that the kernel is given `stat` for a node, and puts it in the view's terms.
    pub(super) fn tell(&self, nodes: &mut Nodes, id: NodeId, mut stat: Stat) -> Attributes {
        let watched = nodes.get(id).is_some_and(|node| match (&node.dir, &node.names[..]) {
            (Some(dir), _) => dir.traits.watched,
            // A change through another link raises its event in another folder.
            (None, [name]) => {
                stat.links == 1 && nodes.dir(name.parent).is_some_and(|d| d.traits.watched)
            }
            (None, _) => false,
        });
        if let Some(node) = nodes.get_mut(id) {
            node.resized |= node.size != stat.size;
            (node.told, node.size, stat.ino) = (stat.stamp(), stat.size, node.identity.ino);
        }
        // The kernel refuses every change to a file whose owner it cannot name.
        (stat.uid, stat.gid) = self.only_owner.unwrap_or((stat.uid, stat.gid));
        Attributes { stat, life: self.life(watched, || Stale::Attributes(id)) }
    }

    pub fn attributes(&self, thread: Thread, id: NodeId) -> Result<Attributes> {
        let _tree = self.tree.read();
        let stat = match self.reach_for(thread, Op::Lookup, id) {
            Ok((_, stat)) => stat,
            Err(fault) => {
                let mut nodes = self.nodes.lock();
                let last =
                    nodes.dir(id).and_then(|dir| dir.removed.as_deref()).ok_or(fault).copied()?;
                return Ok(self.tell(&mut nodes, id, last));
            }
        };
        Ok(self.tell(&mut self.nodes.lock(), id, stat))
    }

    pub fn set_attributes(
        &self, thread: Thread, id: NodeId, changes: &Changes, handle: Option<&Handle>,
    ) -> Result<Attributes> {
        let _tree = self.tree.read();
        let level = self.require(id, Op::Setattr, Access::Write)?;
        let (file, stat) = self.reach_for(thread, Op::Setattr, id)?;
        self.require_no_denied_link(id, &stat, Op::Setattr, Access::Write)?;
        let file = file.as_fd();
        self.mark_node(id);
        // Giving a file to the owner that it is shown with changes nothing.
        let (shown_uid, shown_gid) = self.only_owner.unzip();
        let (uid, gid) = (
            changes.uid.filter(|_| changes.uid != shown_uid),
            changes.gid.filter(|_| changes.gid != shown_gid),
        );
        if uid.is_some() || gid.is_some() {
            sys::set_owner(file, uid, gid)?;
        }
        if let Some(mode) = changes.mode {
            if privilege_bits(mode, stat.is_dir()) & !stat.mode != 0 {
                return Err(Fault::forbidden(
                    Op::Setattr,
                    &self.explain(id)?.0,
                    "setuid or setgid",
                ));
            }
            sys::set_mode(file, Mode::from_bits_retain(mode as _))?;
            if stat.is_dir() && stat.mode & !mode & 0o555 != 0 {
                self.recheck_folder(id);
            }
        }
        if let Some(size) = changes.size {
            let _opening = self.opening(id);
            match handle {
                Some(handle) => self.truncate(id, level, &handle.file, size)?,
                None => {
                    self.truncate(id, level, &self.open_file(0, id, OFlags::WRONLY)?.0, size)?
                }
            }
        }
        if changes.atime.is_some() || changes.mtime.is_some() {
            let or_keep = |time: Option<_>| {
                time.unwrap_or(Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT })
            };
            let times = Timestamps {
                last_access: or_keep(changes.atime),
                last_modification: or_keep(changes.mtime),
            };
            sys::set_times(file, &times)?;
        }
        let stat = Stat::of(file)?;
        Ok(self.tell(&mut self.nodes.lock(), id, stat))
    }

    pub fn check_access(
        &self, thread: Thread, id: NodeId, wanted: rustix::fs::Access,
    ) -> Result<()> {
        let _tree = self.tree.read();
        if wanted.contains(rustix::fs::Access::WRITE_OK) {
            self.require(id, Op::Access, Access::Write)?;
        } else if wanted.is_empty() {
            return Ok(());
        }
        let (file, stat) = self.reach_for(thread, Op::Access, id)?;
        if stat.is_dir() {
            self.require_way(id, Op::Access)?;
        } else {
            self.require(id, Op::Access, Access::Read)?;
            self.require_no_denied_link(id, &stat, Op::Access, Access::Read)?;
        }
        Ok(sys::check_access(file.as_fd(), wanted)?)
    }

    pub fn read_link(&self, id: NodeId) -> Result<Vec<u8>> {
        let _tree = self.tree.read();
        self.require_way(id, Op::Lookup)?;
        let (link, stat) = self.reach(id)?;
        // Another link may come to have this one's number, and the kernel caches targets.
        if self.tell(&mut self.nodes.lock(), id, stat).life == Life::Brief {
            self.life(false, || Stale::Content(id));
        }
        self.note_pages(id);
        Ok(sys::read_link(link.as_fd())?)
    }

    pub fn disk_usage(&self, id: NodeId) -> Result<StatVfs> {
        let _tree = self.tree.read();
        Ok(rustix::fs::fstatvfs(self.reach(id)?.0)?)
    }

    /// Runs `action` on a path to the node, if that may be given `access`.
    fn with_xattrs<T>(
        &self, id: NodeId, access: Access, action: impl FnOnce(&str) -> rustix::io::Result<T>,
    ) -> Result<T> {
        let _tree = self.tree.read();
        self.require(id, Op::Xattr, access)?;
        let (file, stat) = self.reach(id)?;
        self.require_no_denied_link(id, &stat, Op::Xattr, access)?;
        if access == Access::Write {
            self.mark_node(id);
        }
        Ok(action(&sys::path_to(file.as_fd()))?)
    }

    pub fn xattr(&self, id: NodeId, name: &OsStr) -> Result<Vec<u8>> {
        require_user_xattr(name)?;
        let mut value = Vec::with_capacity(XATTR_MAX);
        let spare = rustix::buffer::spare_capacity(&mut value);
        self.with_xattrs(id, Access::Read, |path| rustix::fs::getxattr(path, name, spare))?;
        Ok(value)
    }

    /// The names of a node's attributes, each ending in a NUL.
    pub fn xattr_names(&self, id: NodeId) -> Result<Vec<u8>> {
        // `ls -l` asks this of every name that it lists.
        if self.level(id)? < Level::Blanked {
            return Ok(Vec::new());
        }
        let mut names = Vec::with_capacity(XATTR_MAX);
        let spare = rustix::buffer::spare_capacity(&mut names);
        let _tree = self.tree.read();
        rustix::fs::listxattr(sys::path_to(self.reach(id)?.0.as_fd()), spare)?;
        let names = names.split_inclusive(|byte| *byte == 0);
        Ok(names.filter(|name| name.starts_with(XATTR_PREFIX)).flatten().copied().collect())
    }

    pub fn set_xattr(
        &self, id: NodeId, name: &OsStr, value: &[u8], flags: XattrFlags,
    ) -> Result<()> {
        require_user_xattr(name)?;
        self.with_xattrs(id, Access::Write, |path| rustix::fs::setxattr(path, name, value, flags))
    }

    pub fn remove_xattr(&self, id: NodeId, name: &OsStr) -> Result<()> {
        require_user_xattr(name)?;
        self.with_xattrs(id, Access::Write, |path| rustix::fs::removexattr(path, name))
    }
}

fn require_user_xattr(name: &OsStr) -> Result<()> {
    if name.as_bytes().starts_with(XATTR_PREFIX) { Ok(()) } else { Err(Errno::OPNOTSUPP.into()) }
}
