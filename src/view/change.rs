//! Making and removing names.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::attributes::privilege_bits;
use super::content::{HOST_FLAGS, Opened};
use super::fault::STALE;
use super::lookup::Life;
use super::nodes::{Node, NodeId};
use super::place::Place;
use super::{Entry, Fault, Result, Thread, View};
use crate::audit::Op;
use crate::hostfs::{Stat, sys};
use crate::policy::{Access, Level, Refusal};

/// The mode that a new file is asked for.
#[derive(Clone, Copy, Debug)]
pub struct NewMode {
    pub mode: u32,
    /// The caller's, unless that is this process.
    pub umask: Option<u32>,
}

impl NewMode {
    fn for_host(self, op: Op, path: impl FnOnce() -> std::path::PathBuf) -> Result<Mode> {
        if privilege_bits(self.mode, op == Op::Mkdir) != 0 {
            return Err(Fault::forbidden(op, &path(), "setuid or setgid"));
        }
        let bits = |bits: u32| Mode::from_bits_retain(bits as _);
        Ok(self
            .umask
            .map_or(Ok(bits(self.mode)), |umask| sys::under_umask(bits(self.mode), bits(umask)))?)
    }
}

impl View {
    /// A grant is of a file or a tree, not of its name: to remove that, or make it lead elsewhere,
    /// the folder must be writable too. A pattern's grant is of names.
    pub(super) fn require_name(&self, place: &Place, op: Op) -> Result<()> {
        place.require(op, Access::Write)?;
        let of_names = place.verdict.rule.is_some_and(|rule| !rule.target.is_literal());
        let of_folder =
            match self.policy.verdict(&place.folder.traits.cursor).permits(Access::Write) {
                _ if place.shows_through() => Err(Refusal::by(None)),
                permitted => permitted,
            };
        of_folder.or_else(|refusal| {
            if of_names { Ok(()) } else { Err(place.refuse(op, Access::Write, refusal)) }
        })
    }

    /// A link at `place` must not lead a restriction, or git, somewhere else.
    pub(super) fn require_linkable(&self, place: &Place, op: Op) -> Result<()> {
        let guard = place.verdict.rule.filter(|_| place.verdict.level != Level::Writable);
        match guard.or_else(|| self.policy.pinned_by(&place.cursor)) {
            Some(rule) => Err(place.refuse(op, Access::Write, Refusal::by(Some(rule)))),
            None => Ok(()),
        }
    }

    /// Git tries a link to `testing` in each new git directory, and if that fails it checks links
    /// out as files for good. It leads nowhere new when the same rules hold for both names.
    fn is_gits_probe(&self, place: &Place, target: &Path) -> bool {
        target.as_os_str() == "testing"
            && place.verdict.level == Level::Writable
            && place.cursor.same_subtree(&self.place(place.folder, target.as_os_str()).cursor)
    }

    /// Runs `make` in the host's folder of a name that may be created, and enters the result.
    fn make(
        &self, (parent, name): (NodeId, &OsStr), op: Op, known: Option<NodeId>,
        make: impl FnOnce(&Place, BorrowedFd) -> Result<()>,
    ) -> Result<Entry> {
        let _tree = self.tree.read();
        let folder = self.folder(parent)?;
        let place = self.place(&folder, name);
        place.require(op, Access::Write)?;
        let dir = self.open_parent(&place)?;
        self.mark(parent, name);
        make(&place, dir.as_fd())?;
        self.admit(&place, dir.as_fd(), Stat::at(&dir, name)?, known)
    }

    pub fn make_folder(&self, parent: NodeId, name: &OsStr, mode: NewMode) -> Result<Entry> {
        self.make((parent, name), Op::Mkdir, None, |place, dir| {
            Ok(rustix::fs::mkdirat(dir, name, mode.for_host(Op::Mkdir, || place.path())?)?)
        })
    }

    pub fn make_node(
        &self, parent: NodeId, name: &OsStr, kind: FileType, mode: NewMode,
    ) -> Result<Entry> {
        self.make((parent, name), Op::Create, None, |place, dir| {
            if !matches!(kind, FileType::RegularFile | FileType::Fifo | FileType::Socket) {
                return Err(Fault::forbidden(Op::Create, &place.path(), "a device"));
            }
            // The host's git would read a FIFO's writer unchecked.
            if kind != FileType::RegularFile && place.verdict.level != Level::Writable {
                self.require_linkable(place, Op::Create)?;
            }
            Ok(sys::make_node(dir, name, kind, mode.for_host(Op::Create, || place.path())?)?)
        })
    }

    pub fn make_symlink(&self, parent: NodeId, name: &OsStr, target: &Path) -> Result<Entry> {
        self.make((parent, name), Op::Symlink, None, |place, dir| {
            self.require_name(place, Op::Symlink)?;
            if !self.is_gits_probe(place, target) {
                self.require_linkable(place, Op::Symlink)?;
            }
            Ok(rustix::fs::symlinkat(target, dir, name)?)
        })
    }

    pub fn make_link(&self, id: NodeId, parent: NodeId, name: &OsStr) -> Result<Entry> {
        self.make((parent, name), Op::Link, Some(id), |place, dir| {
            // The new name would give more than the old one. Tools copy instead, which is judged.
            let level = self.require(id, Op::Link, Access::Read)?;
            if level != Level::Writable || place.verdict.level != Level::Writable {
                return Err(Errno::XDEV.into());
            }
            let (file, stat) = self.reach(id)?;
            self.require_no_denied_link(id, &stat, Op::Link, Access::Write)?;
            if stat.kind == FileType::Symlink {
                self.require_name(place, Op::Link)?;
                self.require_linkable(place, Op::Link)?;
            }
            self.mark_node(id);
            Ok(sys::link(file.as_fd(), dir, name)?)
        })
    }

    pub fn create(
        &self, thread: Thread, parent: NodeId, name: &OsStr, flags: OFlags, mode: NewMode,
    ) -> Result<(Entry, Opened)> {
        let _tree = self.tree.read();
        let folder = self.folder(parent)?;
        let place = self.place(&folder, name);
        place.require(Op::Create, Access::Write)?;
        let (dir, mode) = (self.open_parent(&place)?, mode.for_host(Op::Create, || place.path())?);
        self.mark(parent, name);
        let exclusive = flags & HOST_FLAGS | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        loop {
            match rustix::fs::openat(&dir, name, exclusive, mode) {
                Ok(file) => {
                    let stat = Stat::of(&file)?;
                    let entry = self.admit(&place, dir.as_fd(), stat, None)?;
                    return Ok((entry, self.register(entry.id, file.into(), flags, stat, None)));
                }
                Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => {}
                Err(errno) => return Err(errno.into()),
            }
            // It was made outside since the kernel looked, so this is an ordinary open.
            let mut entry = match Stat::at(&dir, name) {
                Ok(stat) if stat.is_file() => self.admit(&place, dir.as_fd(), stat, None)?,
                Err(Errno::NOENT) => continue,
                _ => return Err(STALE),
            };
            match self.open_in_tree(thread, entry.id, flags) {
                Ok(opened) => {
                    entry.attributes = self.tell(&mut self.nodes.lock(), entry.id, opened.stat);
                    return Ok((entry, opened));
                }
                Err(fault) => {
                    self.forget([(entry.id, 1)]);
                    if fault.errno() != Errno::STALE {
                        return Err(fault);
                    }
                }
            }
        }
    }

    /// Makes a file with no name, as `O_TMPFILE` does.
    pub fn create_unnamed(
        &self, parent: NodeId, flags: OFlags, mode: NewMode,
    ) -> Result<(Entry, Opened)> {
        let _tree = self.tree.read();
        self.require(parent, Op::Create, Access::Write)?;
        let folder = self.folder(parent)?;
        let (dir, mode) = (
            self.open_folder(&folder, sys::NAME_ONLY)?,
            mode.for_host(Op::Create, || folder.path.clone())?,
        );
        let file = sys::create_unnamed(dir.as_fd(), flags & (HOST_FLAGS | OFlags::EXCL), mode)?;
        let stat = Stat::of(&file)?;
        let mut nodes = self.nodes.lock();
        let node = Node::new(
            nodes.identity(&stat),
            Level::Writable,
            folder.traits.cursor.is_private(),
            &stat,
        );
        let id = nodes.insert(Node { lookups: 1, ..node });
        // The kernel takes a link away itself.
        let attributes = self.tell(&mut nodes, id, Stat { links: 1, ..stat });
        drop(nodes);
        Ok((
            Entry { id, attributes, life: Life::Brief },
            self.register(id, file.into(), flags, stat, None),
        ))
    }

    /// Whether the writable folder at `place` has entries.
    fn holds_anything(&self, place: &Place, name: &OsStr) -> Option<bool> {
        place.verdict.permits(Access::Write).ok()?;
        let parent = self.open_parent(place).ok()?;
        let dir = sys::open_without_links(parent.as_fd(), name, OFlags::DIRECTORY).ok()?;
        let mut entries = rustix::fs::Dir::new(dir).ok()?.map_while(|entry| entry.ok());
        Some(entries.any(|entry| ![c".", c".."].contains(&entry.file_name())))
    }

    pub fn remove(&self, parent: NodeId, name: &OsStr, is_folder: bool) -> Result<()> {
        let _tree = self.tree.read();
        let folder = self.folder(parent)?;
        let place = self.place(&folder, name);
        self.require_name(&place, Op::Remove).map_err(|refused| {
            // Git tidies up by trying to remove each parent of a file, its own folder included.
            let in_vain = is_folder && self.holds_anything(&place, name) == Some(true);
            if in_vain { Errno::NOTEMPTY.into() } else { refused }
        })?;
        let dir = self.open_parent(&place)?;
        self.mark(parent, name);
        let last = is_folder.then(|| Stat::at(&dir, name)).transpose()?;
        rustix::fs::unlinkat(
            dir,
            name,
            if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        )?;
        let mut nodes = self.nodes.lock();
        if let Some((last, id)) = last.zip(nodes.child(parent, name))
            && let Some(dir) = nodes.get_mut(id).and_then(|node| node.dir.as_mut())
        {
            dir.removed = Some(Box::new(Stat { links: 0, ..last }));
        }
        nodes.unname(parent, name);
        Ok(())
    }
}
