//! Listing a folder. The kernel opens folders unasked, so a position must hold without a handle.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::sync::Arc;

use lru::LruCache;
use rustix::fs::{FileType, OFlags};

use super::nodes::NodeId;
use super::place::Folder;
use super::{Entry, Result, View};
use crate::audit::Op;
use crate::hostfs::{Listed, Snapshot, Stat, sys};
use crate::policy::Level;

/// The position after the last entry. Names that the policy adds have the positions just below it.
const END: u64 = i64::MAX as u64;

/// The snapshots of folders that are being listed, so that each is read once and not for each part.
#[derive(Debug)]
pub(super) struct Snapshots(LruCache<NodeId, Arc<Snapshot>>);

impl Default for Snapshots {
    fn default() -> Self {
        Self(LruCache::new(const { NonZeroUsize::new(16).unwrap() }))
    }
}

/// Takes a listing, an entry at a time.
pub trait Listing {
    /// Whether an entry with this name would fit.
    fn has_room(&self, name: &OsStr) -> bool;
    /// Whether to look each name up on the way.
    fn wants_entries(&self) -> bool;
    /// Adds a name, with its entry if that was looked up.
    fn add(&mut self, listed: Listed, entry: Option<Entry>);
}

impl View {
    /// Lists a folder from position `from` on, until `listing` is full.
    pub fn list(&self, id: NodeId, from: u64, listing: &mut impl Listing) -> Result<()> {
        let _tree = self.tree.read();
        self.require_way(id, Op::List)?;
        if from == END {
            return Ok(());
        }
        let folder = self.folder(id)?;
        self.life(folder.traits.watched, || super::coherence::Stale::Content(id));
        let is_passage = folder.level == Level::Passage || folder.traits.store.forbidden;
        let mut added = Vec::new();
        if is_passage {
            added.extend([".", ".."].map(OsStr::new));
        }
        if (is_passage || folder.traits.cursor.is_private()) && !folder.traits.store.forbidden {
            added.extend(self.policy.ways_on(&folder.traits.cursor));
            added.sort_unstable();
            added.dedup();
        }
        let first_added = END - added.len() as u64;
        if !is_passage
            && from < first_added
            && !self.list_host(&folder, from, first_added, listing)?
        {
            return Ok(());
        }
        for (name, next) in
            added.into_iter().zip(first_added + 1..).filter(|(_, next)| *next > from)
        {
            let place = self.place(&folder, name);
            let is_dot = name == "." || name == "..";
            let stat = self.open_parent(&place).and_then(|dir| Ok(Stat::at(dir, name)?));
            let Some(stat) = stat.ok().filter(|_| is_dot || place.verdict.level > Level::Hidden)
            else {
                continue;
            };
            if !listing.has_room(name) {
                break;
            }
            let ino = self.nodes.lock().shown_ino(stat.dev, stat.ino);
            listing.add(Listed { name, ino, kind: stat.kind, next }, None);
        }
        Ok(())
    }

    /// Lists the host's folder, calling the position after its last entry `end`. Returns whether
    /// it got that far.
    fn list_host(
        &self, folder: &Folder, from: u64, end: u64, listing: &mut impl Listing,
    ) -> Result<bool> {
        let dir = self.open_folder(folder, OFlags::RDONLY)?;
        let each = |listed: Listed| {
            if !listing.has_room(listed.name) {
                return false;
            }
            let mut listed = Listed { next: listed.next.min(end), ..listed };
            let mut entry = None;
            if listed.name != "." && listed.name != ".." {
                let place = self.place(folder, listed.name);
                if place.verdict.level == Level::Hidden || place.shows_through() {
                    return true;
                }
                if listing.wants_entries() || listed.kind == FileType::Unknown {
                    // A name that cannot be looked up is still listed, as the host would list it.
                    let stat = Stat::at(&dir, listed.name).ok();
                    listed.kind = stat.map_or(listed.kind, |stat| stat.kind);
                    let stat = stat.filter(|_| listing.wants_entries());
                    entry = stat.and_then(|stat| self.admit(&place, dir.as_fd(), stat, None).ok());
                }
            }
            listed.ino = match entry {
                Some(entry) => entry.attributes.stat.ino,
                None => self.nodes.lock().shown_ino(folder.traits.dev, listed.ino),
            };
            listing.add(listed, entry);
            true
        };
        if folder.traits.store.keeps_positions {
            return Ok(sys::list(dir.as_fd(), from, each)?);
        }
        let kept = self.snapshots.lock().0.get(&folder.id).filter(|_| from != 0).cloned();
        let snapshot = match kept {
            Some(kept) => kept,
            None => {
                let taken = Arc::new(Snapshot::take(dir.as_fd())?);
                self.snapshots.lock().0.put(folder.id, taken.clone());
                taken
            }
        };
        let is_done = snapshot.list(from, each);
        if is_done {
            self.snapshots.lock().0.pop(&folder.id);
        }
        Ok(is_done)
    }
}
