//! The table of files that the kernel knows, by which names, and what it was told of them.
//!
//! A node's id is its inode number wherever that is free, since fuser sends one field for both.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use lru::LruCache;
use rustix::fs::FileType;
use smallvec::SmallVec;

use crate::hostfs::{Stamp, Stat, Store, Watch};
use crate::policy::{Cursor, Level};

pub type NodeId = u64;
pub const ROOT: NodeId = 1;

/// Ids for nodes whose inode number is taken start here.
const FIRST_ALIAS: NodeId = 1 << 63;
/// The bits of an inode number that are the host's even on a device other than the workspace's.
const INO_BITS: u32 = 48;
/// The kernel never says that it has forgotten a miss, so the oldest are taken back.
const MAX_MISSES: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub parent: NodeId,
    pub name: Arc<OsStr>,
}

impl Name {
    pub fn new(parent: NodeId, name: &OsStr) -> Self {
        Self { parent, name: name.into() }
    }
}

/// What tells one file from another: its inode number as shown, and its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub ino: u64,
    pub kind: FileType,
}

/// What the kernel may have cached of a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    None,
    Of(Stamp),
    Unknown,
}

#[derive(Debug)]
pub struct Node {
    pub identity: Identity,
    pub level: Level,
    /// It is in the session's folder.
    pub private: bool,
    /// Empty once it has been removed, or moved where the view cannot follow.
    pub names: SmallVec<[Name; 1]>,
    /// How many times the kernel was given it, less those it has forgotten.
    pub lookups: u64,
    pub told: Stamp,
    pub size: u64,
    /// Its size has changed without the kernel's doing.
    pub resized: bool,
    pub pages: Pages,
    pub dir: Option<Box<Dir>>,
}

#[derive(Debug)]
pub struct Dir {
    pub traits: Traits,
    pub children: HashMap<Arc<OsStr>, NodeId>,
    /// The session's `/tmp` has two: its own folder's and the host's.
    pub watches: SmallVec<[Watch; 2]>,
    /// What it was when the view removed it. The kernel opens folders unasked, so no handle has it.
    pub removed: Option<Box<Stat>>,
}

/// What an operation in a folder needs to know of it.
#[derive(Clone, Debug)]
pub struct Traits {
    pub cursor: Arc<Cursor>,
    pub dev: u64,
    pub store: Store,
    pub watched: bool,
}

impl Node {
    pub fn new(identity: Identity, level: Level, private: bool, stat: &Stat) -> Self {
        let (names, told, size) = (SmallVec::new(), stat.stamp(), stat.size);
        Self {
            identity,
            level,
            private,
            names,
            lookups: 0,
            told,
            size,
            resized: false,
            pages: Pages::None,
            dir: None,
        }
    }
}

#[derive(Debug)]
pub struct Nodes {
    nodes: HashMap<NodeId, Box<Node>>,
    next_alias: NodeId,
    home_device: u64,
    /// The high bits that stand for each other device, and for each range of its inode numbers.
    prefixes: HashMap<(u64, u64), u64>,
    watchers: HashMap<Watch, SmallVec<[NodeId; 1]>>,
    /// Watches that no node needs any more, for the caller to remove.
    pub spent_watches: Vec<Watch>,
    misses: LruCache<Name, ()>,
}

impl Nodes {
    /// An empty table, in which the files of `home_device` keep their inode numbers.
    pub fn new(home_device: u64) -> Self {
        Self {
            nodes: HashMap::default(),
            next_alias: FIRST_ALIAS,
            home_device,
            prefixes: HashMap::default(),
            watchers: HashMap::default(),
            spent_watches: Vec::new(),
            misses: LruCache::unbounded(),
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().map(|(id, node)| (*id, &**node))
    }

    pub fn folders(&self) -> impl Iterator<Item = (NodeId, &Dir)> {
        self.iter().filter_map(|(id, node)| Some((id, node.dir.as_deref()?)))
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(|node| &**node)
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(&id).map(|node| &mut **node)
    }

    pub fn dir(&self, id: NodeId) -> Option<&Dir> {
        self.get(id)?.dir.as_deref()
    }

    fn dir_mut(&mut self, id: NodeId) -> Option<&mut Dir> {
        self.get_mut(id)?.dir.as_deref_mut()
    }

    pub fn child(&self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        self.dir(parent)?.children.get(name).copied()
    }

    /// The inode number that a file of the host has in the view.
    pub fn shown_ino(&mut self, dev: u64, ino: u64) -> u64 {
        if dev == self.home_device {
            return ino;
        }
        let next = (FIRST_ALIAS >> INO_BITS) - 1 - self.prefixes.len() as u64;
        let prefix = *self.prefixes.entry((dev, ino >> INO_BITS)).or_insert(next);
        prefix << INO_BITS | ino & ((1 << INO_BITS) - 1)
    }

    pub fn identity(&mut self, stat: &Stat) -> Identity {
        Identity { ino: self.shown_ino(stat.dev, stat.ino), kind: stat.kind }
    }

    /// The path of a name, unless a folder above it has lost its own.
    pub fn path(&self, name: &Name) -> Option<PathBuf> {
        let mut names = SmallVec::<[&OsStr; 16]>::from_slice(&[&name.name]);
        let mut at = name.parent;
        while at != ROOT {
            let above = self.get(at)?.names.first()?;
            names.push(&above.name);
            at = above.parent;
            // Moves from both sides at once can leave the table with a loop for a moment.
            if names.len() > self.nodes.len() {
                return None;
            }
        }
        let mut path = std::ffi::OsString::with_capacity(256);
        for name in names.into_iter().rev() {
            path.extend([OsStr::new("/"), name]);
        }
        Some(path.into())
    }

    pub fn path_of(&self, id: NodeId) -> Option<PathBuf> {
        if id == ROOT { Some("/".into()) } else { self.path(self.get(id)?.names.first()?) }
    }

    /// Adds a node, which has no name yet. The first is the root.
    pub fn insert(&mut self, node: Node) -> NodeId {
        let ino = node.identity.ino;
        let id = match ino {
            _ if self.nodes.is_empty() => ROOT,
            // An id is never given again while a request may still mean its last owner.
            1..FIRST_ALIAS if !self.nodes.contains_key(&ino) => ino,
            _ => self.alias(),
        };
        self.nodes.insert(id, Box::new(node));
        id
    }

    /// An id that no node has had.
    pub fn alias(&mut self) -> NodeId {
        self.next_alias += 1;
        self.next_alias
    }

    /// Gives a node one more name, taking it from any other. Says whether the kernel had been told
    /// something else of that name.
    pub fn name(&mut self, id: NodeId, name: Name) -> bool {
        let Some(dir) = self.dir_mut(name.parent) else { return false };
        let displaced = dir.children.insert(name.name.clone(), id);
        let was_miss = self.take_miss(&name);
        if let Some(node) = displaced.and_then(|other| self.get_mut(other)) {
            node.names.retain(|other| *other != name);
        }
        if let Some(node) = self.get_mut(id) {
            node.names.push(name);
        }
        was_miss || displaced.is_some()
    }

    /// Takes a name from the node that has it.
    pub fn unname(&mut self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        let id = self.dir_mut(parent)?.children.remove(name)?;
        self.get_mut(id)?.names.retain(|other| (other.parent, &*other.name) != (parent, name));
        self.collect(parent);
        Some(id)
    }

    pub fn forget(&mut self, id: NodeId, lookups: u64) {
        if let Some(node) = self.get_mut(id) {
            node.lookups = node.lookups.saturating_sub(lookups);
            self.collect(id);
        }
    }

    /// Drops a node that nothing needs, and then any folder that only it needed.
    fn collect(&mut self, id: NodeId) {
        let mut pending = SmallVec::<[NodeId; 4]>::from_slice(&[id]);
        while let Some(id) = pending.pop() {
            let unused =
                |node: &Node| node.lookups == 0 && node.dir.iter().all(|d| d.children.is_empty());
            if id == ROOT || !self.get(id).is_some_and(unused) {
                continue;
            }
            self.set_watches(id, SmallVec::new());
            for name in self.nodes.remove(&id).into_iter().flat_map(|node| node.names) {
                self.dir_mut(name.parent).map(|dir| dir.children.remove(&name.name));
                pending.push(name.parent);
            }
        }
    }

    pub fn watch_count(&self) -> usize {
        self.watchers.len()
    }

    /// The folders that a watch reports on: several, if the host shows one folder in several places.
    pub fn watchers(&self, watch: Watch) -> SmallVec<[NodeId; 1]> {
        self.watchers.get(&watch).cloned().unwrap_or_default()
    }

    pub fn set_watches(&mut self, id: NodeId, watches: SmallVec<[Watch; 2]>) {
        for watch in &watches {
            self.watchers.entry(*watch).or_default().push(id);
        }
        let Some(dir) = self.dir_mut(id) else { return };
        dir.traits.watched = !watches.is_empty();
        for watch in std::mem::replace(&mut dir.watches, watches) {
            let ids = self.watchers.entry(watch).or_default();
            ids.iter().position(|other| *other == id).map(|index| ids.remove(index));
            if ids.is_empty() {
                self.watchers.remove(&watch);
                self.spent_watches.push(watch);
            }
        }
    }

    /// Notes that the kernel caches a miss, and gives one that it must now forget.
    pub fn add_miss(&mut self, name: Name) -> Option<Name> {
        self.misses.put(name, ());
        (self.misses.len() > MAX_MISSES)
            .then(|| self.misses.pop_lru())
            .flatten()
            .map(|(name, ())| name)
    }

    /// Whether the kernel was caching this miss, which the caller will now take back.
    pub fn take_miss(&mut self, name: &Name) -> bool {
        self.misses.pop(name).is_some()
    }

    pub fn misses(&self) -> impl Iterator<Item = &Name> {
        self.misses.iter().map(|(name, ())| name)
    }
}
