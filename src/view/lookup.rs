//! Finding a name, and entering what is found in the table.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use smallvec::SmallVec;

use super::coherence::Stale;
use super::fault::STALE;
use super::nodes::{Dir, Name, Node, NodeId, Nodes, ROOT, Traits};
use super::place::Place;
use super::{Fault, Result, Thread, View};
use crate::audit::Op;
use crate::hostfs::{self, Stat, Store, Watch, sys};
use crate::policy::{Access, Cursor, Level, Refusal};

/// Opening a node checks each of its names, so further links get nodes of their own.
const MAX_NAMES: usize = 8;

/// How long the kernel may keep an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Until it is told otherwise: a change would be heard of.
    Watched,
    /// For a moment, and never into another run.
    Brief,
    /// Not at all.
    None,
}

/// A file's attributes as a command sees them.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub stat: Stat,
    pub life: Life,
}

/// A name that was found or made. Its node lives until it is [forgotten](View::forget).
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub id: NodeId,
    pub attributes: Attributes,
    pub life: Life,
}

/// The answer to a lookup.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    Entry(Entry),
    /// The host has no such name either.
    Nothing(Life),
}

impl View {
    pub fn lookup(&self, thread: Thread, parent: NodeId, name: &OsStr) -> Result<Found> {
        let _tree = self.tree.read();
        let folder = self.folder(parent)?;
        let place = self.place(&folder, name);
        let refusal = || place.refuse(Op::Lookup, Access::Read, Refusal::by(place.verdict.rule));
        if folder.level < Level::Passage {
            return Err(refusal());
        }
        if folder.traits.store.forbidden {
            return Ok(self.miss(&place));
        }
        let dir = self.open_parent(&place)?;
        let found = Stat::at(&dir, name);
        if place.verdict.level == Level::Hidden && found != Err(Errno::NOENT) {
            return Err(refusal().seen_as(Errno::NOENT));
        }
        match found.map_err(Fault::from).and_then(|stat| self.admit_for(thread, &place, dir, stat))
        {
            Err(Fault::Host(Errno::NOENT)) => {}
            found => return found.map(Found::Entry),
        }
        // The session's `/tmp` hides the host's, which is worth a record when the host has the name.
        let path = place.cursor.is_private().then(|| place.path());
        if let Some(path) = path.filter(|path| hostfs::open(path, sys::NAME_ONLY).is_ok()) {
            let refusal = Fault::refused(Op::Lookup, Access::Read, &path, Refusal::by(None));
            return Err(refusal.seen_as(Errno::NOENT));
        }
        Ok(self.miss(&place))
    }

    fn miss(&self, place: &Place) -> Found {
        let name = place.table_name();
        let life = self.life(place.folder.traits.watched, || Stale::Name(name.clone()));
        let mut nodes = self.nodes.lock();
        nodes.unname(name.parent, &name.name);
        if let Some(coherence) = &self.coherence
            && let Some(oldest) = nodes.add_miss(name)
        {
            coherence.owe(Stale::Name(oldest));
        }
        Found::Nothing(life)
    }

    /// For a thread whose operation found its file replaced, holds on to the new one: the kernel retries
    /// only once, and the file may be replaced again before then.
    fn admit_for(&self, thread: Thread, place: &Place, dir: OwnedFd, stat: Stat) -> Result<Entry> {
        if !stat.is_file() || !self.handles.lock().is_retrying(thread) {
            return self.admit(place, dir.as_fd(), stat, None);
        }
        let file = sys::open_without_links(dir.as_fd(), place.name, sys::NAME_ONLY)?;
        let entry = self.admit(place, dir.as_fd(), Stat::of(&file)?, None)?;
        self.handles.lock().hold_for_retry(thread, entry.id, file);
        Ok(entry)
    }

    pub(super) fn admit_root(&self) -> rustix::io::Result<()> {
        let (fd, cursor) = (open_to_watch(rustix::fs::CWD, "/".as_ref())?, self.policy.root());
        let (stat, store) = (Stat::of(&fd)?, sys::store(fd.as_fd())?);
        let mut nodes = self.nodes.lock();
        let mut root =
            Node::new(nodes.identity(&stat), self.policy.verdict(&cursor).level, false, &stat);
        root.dir = Some(new_dir(cursor, &stat, store));
        nodes.insert(root);
        let watches = self.watch(&nodes, &[Some(fd)], store);
        nodes.set_watches(ROOT, watches);
        Ok(())
    }

    /// Enters the file at `place` in the table, as the node `known` if the caller has just linked that.
    pub(super) fn admit(
        &self, place: &Place, dir: BorrowedFd, stat: Stat, known: Option<NodeId>,
    ) -> Result<Entry> {
        if stat.is_dir() {
            return self.admit_folder(place, dir);
        }
        if stat.is_file() && stat.dev != place.folder.traits.dev {
            let file = sys::open_without_links(dir, place.name, sys::NAME_ONLY)?;
            if sys::store(file.as_fd())?.forbidden {
                return Err(Errno::ACCESS.into());
            }
        }
        let (level, private) = (place.verdict.level, place.cursor.is_private());
        let known = known.or_else(|| self.other_link(place, &stat));
        let mut nodes = self.nodes.lock();
        let identity = nodes.identity(&stat);
        let fits = |id: &NodeId| {
            nodes
                .get(*id)
                .is_some_and(|n| (n.identity, n.level, n.private) == (identity, level, private))
        };
        let named = nodes.child(place.folder.id, place.name).filter(fits);
        let id = named.or(known.filter(fits));
        let id = id.unwrap_or_else(|| nodes.insert(Node::new(identity, level, private, &stat)));
        if named.is_none() {
            self.give_name(&mut nodes, id, place);
        }
        Ok(self.entry(&mut nodes, id, place, stat))
    }

    fn give_name(&self, nodes: &mut Nodes, id: NodeId, place: &Place) {
        let is_alias = nodes.get(id).is_some_and(|node| node.identity.ino != id);
        // A listing cannot carry an alias, so the kernel would keep an answer that the table has lost.
        if nodes.name(id, place.table_name())
            && is_alias
            && let Some(coherence) = &self.coherence
        {
            coherence.owe(Stale::Name(place.table_name()));
        }
    }

    /// The node by which the kernel already knows this file under another name. A node whose file
    /// is gone may have the same inode number, so it has to be open or have a name that holds.
    fn other_link(&self, place: &Place, stat: &Stat) -> Option<NodeId> {
        let mut nodes = self.nodes.lock();
        let id = nodes.identity(stat).ino;
        let room = nodes.get(id)?.names.len() < MAX_NAMES;
        let elsewhere = nodes.child(place.folder.id, place.name) != Some(id);
        drop(nodes);
        let open = || self.handles.lock().any_of(id).is_some();
        let named = || stat.links > 1 && self.open_node(id, sys::NAME_ONLY).is_ok();
        (room && elsewhere && (open() || named())).then_some(id)
    }

    fn admit_folder(&self, place: &Place, dir: BorrowedFd) -> Result<Entry> {
        let (level, private) = (place.verdict.level, place.cursor.is_private());
        let (fd, host_side) = if private && !place.folder.traits.cursor.is_private() {
            let open = |path: &Path| hostfs::open(path, OFlags::DIRECTORY);
            (open(&self.host_path(&place.path(), true))?, open(&place.path()).ok())
        } else {
            (open_to_watch(dir, place.name)?, None)
        };
        let store = sys::store(fd.as_fd())?;
        let fds = [Some(fd), host_side];
        let mut nodes = self.nodes.lock();
        // The watch comes before the attributes, so that no change falls between them.
        // Nor is there any use in watching a passage that leads nowhere, as `/dev` does, where each
        // write to `/dev/null` is an event.
        let shows_names = level > Level::Passage
            || level == Level::Passage && self.policy.ways_on(&place.cursor).next().is_some();
        let watches = if shows_names { self.watch(&nodes, &fds, store) } else { SmallVec::new() };
        let stat = Stat::of(fds[0].as_ref().ok_or(STALE)?)?;
        let identity = nodes.identity(&stat);
        // A folder that was removed and made again often has the same number, but never the same watch.
        let same = |id: &NodeId| {
            let watched_alike = |dir: &Dir| {
                dir.watches.first().is_none_or(|old| watches.first().is_none_or(|new| old == new))
            };
            nodes.get(*id).is_some_and(|n| n.identity == identity)
                && nodes.dir(*id).is_some_and(watched_alike)
        };
        let id = nodes.child(place.folder.id, place.name).filter(same).unwrap_or_else(|| {
            let dir = Some(new_dir(place.cursor.clone(), &stat, store));
            let id = nodes.insert(Node { dir, ..Node::new(identity, level, private, &stat) });
            self.give_name(&mut nodes, id, place);
            id
        });
        if !watches.is_empty() {
            nodes.set_watches(id, watches);
        }
        Ok(self.entry(&mut nodes, id, place, stat))
    }

    /// Watches all of `folders`, or gives no watch.
    fn watch(
        &self, nodes: &Nodes, folders: &[Option<OwnedFd>], store: Store,
    ) -> SmallVec<[Watch; 2]> {
        let watcher = self.coherence.as_ref().and_then(|coherence| coherence.watcher.as_ref());
        let watcher =
            watcher.filter(|watcher| store.watchable && nodes.watch_count() < watcher.budget);
        let add = |fd: &OwnedFd| watcher?.add(fd.as_fd()).ok();
        folders.iter().flatten().map(add).collect::<Option<_>>().unwrap_or_default()
    }

    fn entry(&self, nodes: &mut Nodes, id: NodeId, place: &Place, stat: Stat) -> Entry {
        if let Some(node) = nodes.get_mut(id) {
            node.lookups += 1;
        }
        self.note_growth(nodes.len());
        let life = self.life(place.folder.traits.watched, || Stale::Name(place.table_name()));
        Entry { id, attributes: self.tell(nodes, id, stat), life }
    }

    /// The kernel has dropped `lookups` of its references to each node.
    pub fn forget(&self, forgotten: impl IntoIterator<Item = (NodeId, u64)>) {
        let mut nodes = self.nodes.lock();
        for (id, lookups) in forgotten {
            nodes.forget(id, lookups);
        }
        let watcher = self.coherence.as_ref().and_then(|coherence| coherence.watcher.as_ref());
        for watch in std::mem::take(&mut nodes.spent_watches) {
            watcher
                .filter(|_| nodes.watchers(watch).is_empty())
                .inspect(|watcher| watcher.remove(watch));
        }
    }

    /// Takes a name from a node that it no longer leads to.
    pub(super) fn disown(&self, id: NodeId, name: Name) {
        let mut nodes = self.nodes.lock();
        if nodes.child(name.parent, &name.name) == Some(id) {
            nodes.unname(name.parent, &name.name);
            self.coherence.as_ref().inspect(|coherence| coherence.owe(Stale::Name(name)));
        }
    }
}

fn new_dir(cursor: Cursor, stat: &Stat, store: Store) -> Box<Dir> {
    let traits = Traits { cursor: Arc::new(cursor), dev: stat.dev, store, watched: false };
    Box::new(Dir { traits, children: Default::default(), watches: SmallVec::new(), removed: None })
}

/// Opens a folder for reading, which asking about its store needs, or failing that by name.
fn open_to_watch(dir: BorrowedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    let open = |flags| sys::open_without_links(dir, name, flags | OFlags::DIRECTORY);
    open(OFlags::RDONLY).or_else(|_| open(sys::NAME_ONLY))
}

pub(super) fn dir_file(dir: BorrowedFd, name: &OsStr) -> Result<OwnedFd> {
    Ok(sys::open_without_links(dir, name, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?)
}
