//! From a node or a name to its verdict, and to a descriptor of the right file on the host.
//!
//! Every operation comes through here, and says what access it needs.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use smallvec::SmallVec;

use super::fault::STALE;
use super::nodes::{Identity, Name, NodeId, ROOT, Traits};
use super::{Fault, Handle, Result, Thread, View};
use crate::audit::Op;
use crate::hostfs::{self, Stat, sys};
use crate::policy::{Access, Case, Cursor, Level, Refusal, Verdict};

/// Starts a name that no view shows. The kernel's locks keep out only this view's commands, so a
/// file has such a name between its check and its arrival.
const IN_TRANSIT: &str = ".vfsbox-in-transit-";

/// A folder of the view, as the table had it.
#[derive(Debug)]
pub struct Folder {
    pub id: NodeId,
    pub path: PathBuf,
    pub identity: Identity,
    pub level: Level,
    pub traits: Traits,
}

/// A name in a folder, whether or not anything has it.
#[derive(Debug)]
pub struct Place<'a> {
    pub folder: &'a Folder,
    pub name: &'a OsStr,
    pub cursor: Cursor,
    pub verdict: Verdict<'a>,
}

impl Place<'_> {
    pub fn path(&self) -> PathBuf {
        self.folder.path.join(self.name)
    }

    pub fn table_name(&self) -> Name {
        Name::new(self.folder.id, self.name)
    }

    /// It is the host's, though it is listed in the session's folder.
    pub fn shows_through(&self) -> bool {
        self.folder.traits.cursor.is_private() && !self.cursor.is_private()
    }

    pub fn refuse(&self, op: Op, access: Access, refusal: Refusal) -> Fault {
        Fault::refused(op, access, &self.path(), refusal)
    }

    pub fn require(&self, op: Op, access: Access) -> Result<()> {
        self.verdict.permits(access).map_err(|refusal| self.refuse(op, access, refusal))
    }
}

/// One end of a move: the name, and the host's folder that holds it.
pub struct End<'a> {
    pub place: Place<'a>,
    pub dir: OwnedFd,
}

/// A node's file on the host.
#[derive(Debug)]
pub enum Reached {
    ByName(OwnedFd),
    ByHandle(Arc<Handle>),
}

impl AsFd for Reached {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::ByName(fd) => fd.as_fd(),
            Self::ByHandle(handle) => handle.file.as_fd(),
        }
    }
}

impl View {
    pub(super) fn folder(&self, id: NodeId) -> Result<Folder> {
        let nodes = self.nodes.lock();
        let node = nodes.get(id).ok_or(STALE)?;
        let traits = node.dir.as_ref().ok_or(Errno::NOTDIR)?.traits.clone();
        let path = nodes.path_of(id).ok_or(STALE)?;
        Ok(Folder { id, path, identity: node.identity, level: node.level, traits })
    }

    fn step(&self, traits: &Traits, name: &OsStr) -> Cursor {
        let exact = self.policy.step(&traits.cursor, name, Case::Exact);
        if traits.store.case == Case::Exact {
            return exact;
        }
        // The store may not fold after all, so folding takes rights away and never gives any.
        let folded = self.policy.step(&traits.cursor, name, Case::Folded);
        std::cmp::min_by_key(folded, exact, |cursor| self.policy.verdict(cursor).level)
    }

    pub(super) fn place<'a>(&'a self, folder: &'a Folder, name: &'a OsStr) -> Place<'a> {
        let cursor = self.step(&folder.traits, name);
        let start = name.as_encoded_bytes().get(..IN_TRANSIT.len());
        let verdict =
            if start.is_some_and(|start| start.eq_ignore_ascii_case(IN_TRANSIT.as_bytes())) {
                Verdict { level: Level::Hidden, rule: None }
            } else {
                self.policy.verdict(&cursor)
            };
        Place { folder, name, verdict, cursor }
    }

    /// A new name beside `place` that no command can reach.
    pub(super) fn transit_name(&self, place: &Place) -> OsString {
        let name = OsString::from(format!("{IN_TRANSIT}{:016x}", fastrand::u64(..)));
        self.mark(place.folder.id, &name);
        name
    }

    pub(super) fn host_path<'p>(&self, path: &'p Path, private: bool) -> Cow<'p, Path> {
        let moved = self.private.as_ref().filter(|_| private).and_then(|(shown, host)| {
            Some(host.components().chain(path.strip_prefix(shown).ok()?.components()).collect())
        });
        moved.map_or(Cow::Borrowed(path), Cow::Owned)
    }

    /// The path in the view of a path on the host.
    pub(super) fn shown_path(&self, path: PathBuf) -> PathBuf {
        let moved = self.private.as_ref();
        moved
            .and_then(|(shown, host)| Some(shown.join(path.strip_prefix(host).ok()?)))
            .unwrap_or(path)
    }

    /// Opens a path that must still lead to the file with this identity.
    fn open_expecting(
        &self, path: &Path, identity: Identity, flags: OFlags,
    ) -> Result<(OwnedFd, Stat)> {
        let fd = hostfs::open(path, flags).map_err(|errno| match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR | Errno::NXIO => Errno::STALE,
            other => other,
        })?;
        let stat = Stat::of(&fd)?;
        if self.nodes.lock().identity(&stat) == identity { Ok((fd, stat)) } else { Err(STALE) }
    }

    pub(super) fn open_folder(&self, folder: &Folder, flags: OFlags) -> Result<OwnedFd> {
        let path = self.host_path(&folder.path, folder.traits.cursor.is_private());
        Ok(self.open_expecting(&path, folder.identity, flags | OFlags::DIRECTORY)?.0)
    }

    /// The host's folder that holds `place`.
    pub(super) fn open_parent(&self, place: &Place) -> Result<OwnedFd> {
        if place.shows_through() {
            return Ok(hostfs::open(&place.folder.path, sys::NAME_ONLY | OFlags::DIRECTORY)?);
        }
        self.open_folder(place.folder, sys::NAME_ONLY)
    }

    /// Opens a node by name. The kernel does not say which name it used, so all must be current.
    pub(super) fn open_node(&self, id: NodeId, flags: OFlags) -> Result<(OwnedFd, Stat)> {
        let nodes = self.nodes.lock();
        let node = nodes.get(id).ok_or(STALE)?;
        let (identity, private) = (node.identity, node.private);
        let open = |path: Option<PathBuf>, flags| {
            self.open_expecting(&self.host_path(&path.ok_or(STALE)?, private), identity, flags)
        };
        if id == ROOT || node.names.len() < 2 {
            let path = nodes.path_of(id);
            drop(nodes);
            return open(path, flags);
        }
        let names: SmallVec<[_; 2]> =
            node.names.iter().map(|n| (n.clone(), nodes.path(n))).collect();
        drop(nodes);
        let mut first = Ok(names[0].1.clone());
        for (name, path) in names {
            if open(path, sys::NAME_ONLY).is_err() {
                self.disown(id, name);
                first = Err(STALE);
            }
        }
        open(first?, flags)
    }

    /// A node's file for its attributes. One that is open may have no name, and needs none.
    pub(super) fn reach(&self, id: NodeId) -> Result<(Reached, Stat)> {
        let handle = self.handles.lock().any_of(id);
        match handle {
            Some(handle) => Ok((Reached::ByHandle(handle.clone()), Stat::of(&handle.file)?)),
            None => {
                self.open_node(id, sys::NAME_ONLY).map(|(fd, stat)| (Reached::ByName(fd), stat))
            }
        }
    }

    /// As [`reach`](Self::reach), but a retry gets the file that it has just looked up, even if that
    /// has been replaced in turn.
    pub(super) fn reach_for(&self, thread: Thread, op: Op, id: NodeId) -> Result<(Reached, Stat)> {
        let retry = self.handles.lock().take_retry(thread, op);
        match (self.reach(id), retry.and_then(|retry| retry.found)) {
            (Err(Fault::Host(Errno::STALE)), Some((node, file))) if node == id => {
                let fd = self.reopen_nameless(file.as_fd(), id, sys::NAME_ONLY)?;
                Ok((Reached::ByName(fd), Stat::of(file)?))
            }
            (Err(Fault::Host(Errno::STALE)), _) => {
                self.handles.lock().expect_retry(thread, op, id);
                Err(STALE)
            }
            (reached, _) => reached,
        }
    }

    pub(super) fn level(&self, id: NodeId) -> Result<Level> {
        self.nodes.lock().get(id).map(|node| node.level).ok_or(STALE)
    }

    /// A node's path and the verdict there, which the table does not keep.
    pub(super) fn explain(&self, id: NodeId) -> Result<(PathBuf, Verdict<'_>)> {
        let nodes = self.nodes.lock();
        let node = nodes.get(id).ok_or(STALE)?;
        let named = nodes.path_of(id).and_then(|path| {
            let cursor = match (&node.dir, node.names.first()) {
                (Some(dir), _) => Cursor::clone(&dir.traits.cursor),
                (None, name) => self.step(&nodes.dir(name?.parent)?.traits, &name?.name),
            };
            Some((path, self.policy.verdict(&cursor)))
        });
        drop(nodes);
        named.map_or_else(|| self.explain_open(&self.handles.lock().any_of(id).ok_or(STALE)?), Ok)
    }

    /// Where an open file is now, and the verdict there.
    pub(super) fn explain_open(&self, handle: &Arc<Handle>) -> Result<(PathBuf, Verdict<'_>)> {
        let path = self.shown_path(sys::current_path(handle.file.as_fd())?);
        let verdict = self.policy.verdict_at(&path);
        Ok((path, verdict))
    }

    /// A node's level, if that permits `access`.
    pub(super) fn require(&self, id: NodeId, op: Op, access: Access) -> Result<Level> {
        let level = self.level(id)?;
        if (Verdict { level, rule: None }).permits(access).is_ok() {
            return Ok(level);
        }
        let (path, verdict) = self.explain(id)?;
        let rule = verdict.permits(access).err().and_then(|refusal| refusal.rule);
        Err(Fault::refused(op, access, &path, Refusal::by(rule)))
    }

    /// As [`require`](Self::require) for reading, but a passage will do.
    pub(super) fn require_way(&self, id: NodeId, op: Op) -> Result<()> {
        if self.level(id)? == Level::Passage {
            Ok(())
        } else {
            self.require(id, op, Access::Read).map(drop)
        }
    }
}
