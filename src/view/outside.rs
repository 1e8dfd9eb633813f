//! What the host's events mean: which cached answers they outdate, and which came from outside.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::fd::OwnedFd;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::coherence::Stale;
use super::echo::{Change, Subject};
use super::nodes::{Name, NodeId, Pages};
use super::place::{Folder, Place};
use super::rename::relocate;
use super::{Handle, View};
use crate::hostfs::{Event, Happened, Stamp, Stat, sys};
use crate::policy::Level;

/// How long a folder that was moved outside has no name. A request that came by its old one must
/// find it stale, not find it in its new place.
const GRACE: std::time::Duration = std::time::Duration::from_millis(5);

/// Names that the view has changed lately, each with the stamp that closing it left.
type Marked = HashMap<u64, Option<Stamp>>;

/// An event does not say who caused it, so the view marks each name before it changes it.
#[derive(Debug, Default)]
pub(super) struct Marks {
    current: Marked,
    previous: Marked,
}

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.current.is_empty() && self.previous.is_empty()
    }

    /// The marks for one round. Each serves two, since its event may be raised after the first.
    pub fn turn(&mut self) -> Marked {
        let current = std::mem::take(&mut self.current);
        let mut all = std::mem::replace(&mut self.previous, current.clone());
        all.extend(current);
        all
    }
}

fn key(parent: NodeId, name: &OsStr) -> u64 {
    foldhash::fast::FixedState::default().hash_one((parent, name))
}

/// The outcome of a round of events.
#[derive(Debug, Default)]
pub(super) struct News {
    pub stale: Vec<Stale>,
    /// What to invalidate again in the next round.
    pub repeat: Vec<Stale>,
    pub changes: Vec<Change>,
    /// Names that have lost their node.
    pub removed: Vec<Name>,
}

/// The events of one round for one name.
#[derive(Default)]
struct Touch {
    renamed: bool,
    written: bool,
    gone: bool,
    /// Set once it is known to be news to the sandbox.
    subject: Option<Subject>,
    last: Option<Happened>,
}

type Touches<'e> = HashMap<NodeId, HashMap<&'e OsStr, Touch>>;

impl View {
    pub(super) fn mark(&self, parent: NodeId, name: &OsStr) {
        self.put_marks([key(parent, name)], None);
    }

    pub(super) fn mark_node(&self, id: NodeId) {
        self.put_marks(self.keys(id), None);
    }

    pub(super) fn mark_written(&self, handle: &Handle) {
        let stat = Stat::of(&handle.file).ok();
        if let Some((stat, node)) = stat.zip(self.nodes.lock().get_mut(handle.node)) {
            node.size = stat.size;
        }
        self.put_marks(self.keys(handle.node), stat.map(|stat| stat.stamp()));
    }

    fn keys(&self, id: NodeId) -> SmallVec<[u64; 2]> {
        let nodes = self.nodes.lock();
        nodes.get(id).iter().flat_map(|node| &node.names).map(|n| key(n.parent, &n.name)).collect()
    }

    fn put_marks(&self, keys: impl IntoIterator<Item = u64>, stamp: Option<Stamp>) {
        if let Some(coherence) = self.coherence.as_ref().filter(|c| c.watcher.is_some()) {
            let mut marks = coherence.marks.lock();
            for key in keys {
                let left = marks.current.entry(key).or_default();
                *left = stamp.or(*left);
            }
        }
    }

    /// Brings the table up to date with `events`.
    pub(super) fn apply(&self, events: &[Event], own: &Marked) -> News {
        let mut news = News::default();
        if events.is_empty() {
            return news;
        }
        if events.iter().any(|event| event.kind == Happened::Anything) {
            news.stale = self.all_in(|_| true);
            news.stale.extend(self.nodes.lock().iter().map(|(id, _)| Stale::Content(id)));
        }
        let nodes = self.nodes.lock();
        let events: Vec<_> = events
            .iter()
            .flat_map(|e| nodes.watchers(e.watch).into_iter().map(move |id| (id, e)))
            .collect();
        drop(nodes);

        let mut touches = Touches::default();
        let mut sources = HashMap::default();
        let mut moves = Vec::new();
        for &(id, event) in &events {
            if event.name.is_empty() {
                self.apply_to_folder(id, event.kind, &mut news);
                continue;
            }
            let touch = touches.entry(id).or_default().entry(&event.name).or_default();
            match event.kind {
                Happened::Written | Happened::ClosedAfterWriting => touch.written = true,
                Happened::Removed { .. } | Happened::MovedFrom { .. } => {
                    (touch.renamed, touch.gone) = (true, true)
                }
                Happened::Created { .. } | Happened::MovedTo { .. } => {
                    (touch.renamed, touch.gone) = (true, false)
                }
                _ => {}
            }
            match event.kind {
                Happened::MovedFrom { pair, .. } => {
                    drop(sources.insert(pair, Name::new(id, &event.name)))
                }
                Happened::MovedTo { pair, folder: true } => {
                    let to = Name::new(id, &event.name);
                    let moved = sources.get(&pair).and_then(|from| self.let_go(from, &to));
                    moves.extend(moved.map(|moved| (pair, moved, to)));
                }
                _ => {}
            }
        }
        let mut followed = HashMap::default();
        if !moves.is_empty() {
            std::thread::sleep(GRACE);
        }
        for (pair, moved, to) in moves {
            followed.extend(self.follow(&moved, &to).map(|()| (pair, moved.id)));
            news.stale.push(Stale::Name(to));
        }
        for (id, names) in &mut touches {
            self.apply_to_names(*id, names, own, &mut news);
        }
        if !sources.is_empty() && !news.repeat.is_empty() {
            self.rejudge_open_files(&mut news);
        }
        news.changes = changes(&events, &mut touches, &followed);
        news
    }

    fn apply_to_folder(&self, id: NodeId, kind: Happened, news: &mut News) {
        let names = self.nodes.lock().get(id).map(|node| node.names.clone()).unwrap_or_default();
        if kind == Happened::Unwatched {
            self.nodes.lock().set_watches(id, SmallVec::new());
            // If it has a name still, the folder was not removed through the view.
            if let Some(name) = names.first() {
                news.stale.extend(self.all_in(|folder| folder == id));
                self.disown(id, name.clone());
            }
        }
        news.stale.extend(names.into_iter().map(Stale::Name).chain([Stale::Attributes(id)]));
    }

    /// Takes its old name from a folder that was moved outside, if it can be followed.
    fn let_go(&self, from: &Name, to: &Name) -> Option<Folder> {
        let id = self.nodes.lock().child(from.parent, &from.name)?;
        let (moved, folder) = (self.folder(id).ok()?, self.folder(to.parent).ok()?);
        self.fits(&moved, &self.place(&folder, &to.name))?;
        self.nodes.lock().unname(from.parent, &from.name);
        self.kernel()?.invalidate(&Stale::Name(from.clone()));
        Some(moved)
    }

    /// Gives such a folder its new name, so that a process that is in it can go on.
    fn follow(&self, moved: &Folder, to: &Name) -> Option<()> {
        let _tree = self.tree.write();
        let folder = self.folder(to.parent).ok()?;
        let place = self.place(&folder, &to.name);
        self.fits(moved, &place)?;
        let mut nodes = self.nodes.lock();
        // The kernel may have forgotten it meanwhile.
        nodes
            .get(moved.id)
            .filter(|node| node.identity == moved.identity && node.names.is_empty())?;
        relocate(&mut nodes, moved.id, &place);
        Some(())
    }

    /// `Some` if `moved` is now at `place`, where no other node is and every verdict is as it was.
    fn fits(&self, moved: &Folder, place: &Place) -> Option<()> {
        let stat = Stat::at(self.open_parent(place).ok()?, place.name).ok()?;
        let mut nodes = self.nodes.lock();
        let fits = [moved.level, place.verdict.level] == [Level::Writable; 2]
            && moved.traits.cursor.same_subtree(&place.cursor)
            && nodes.identity(&stat) == moved.identity
            && nodes.child(place.folder.id, place.name).is_none();
        fits.then_some(())
    }

    fn apply_to_names(
        &self, id: NodeId, names: &mut HashMap<&OsStr, Touch>, own: &Marked, news: &mut News,
    ) {
        let folder = self.folder(id).ok();
        let dir = folder.as_ref().and_then(|folder| self.open_folder(folder, sys::NAME_ONLY).ok());
        let (mut listing, mut from_outside) = (None, false);
        for (name, touch) in names {
            let before = news.stale.len();
            let shown =
                self.apply_to_name(id, folder.as_ref().zip(dir.as_ref()), name, touch, own, news);
            if touch.renamed {
                listing = listing.max(Some(shown));
            }
            if touch.subject.is_some() || !own.contains_key(&key(id, name)) {
                from_outside = true;
                news.repeat.extend_from_slice(&news.stale[before..]);
            }
        }
        let listing =
            listing.map(|shown| if shown { Stale::Content(id) } else { Stale::Attributes(id) });
        news.repeat.extend(listing.clone().filter(|_| from_outside));
        news.stale.extend(listing);
    }

    /// Returns whether the name shows in listings. With no `folder`, that has moved or is gone.
    fn apply_to_name(
        &self, parent: NodeId, folder: Option<(&Folder, &OwnedFd)>, name: &OsStr,
        touch: &mut Touch, own: &Marked, news: &mut News,
    ) -> bool {
        let table_name = Name::new(parent, name);
        let place = folder.map(|(folder, dir)| (self.place(folder, name), dir));
        let level = place.as_ref().map(|(place, _)| place.verdict.level);
        let child = self.nodes.lock().child(parent, name);
        let stat = place
            .filter(|_| level > Some(Level::Hidden) && (child.is_some() || !touch.gone))
            .and_then(|(place, dir)| {
                let host_side =
                    place.shows_through().then(|| self.open_parent(&place).ok()).flatten();
                Stat::at(host_side.as_ref().unwrap_or(dir), name).ok()
            });
        let is_open =
            child.is_some_and(|id| self.handles.lock().of(id).iter().any(|handle| handle.writes()));

        let mut nodes = self.nodes.lock();
        let identity = stat.map(|stat| nodes.identity(&stat));
        let stamp = stat.map(|stat| stat.stamp());
        let mark = own.get(&key(parent, name));
        let folder_ino = nodes.get(parent).map_or(0, |node| node.identity.ino);
        let mut subject =
            Subject { name: table_name.clone(), node: None, inos: [parent, folder_ino, 0, 0] };
        let mut as_left = child.is_none() && stat.is_none();
        if nodes.take_miss(&table_name) {
            news.stale.push(Stale::Name(table_name.clone()));
        }
        if let Some((id, node)) = child.and_then(|id| Some((id, nodes.get_mut(id)?))) {
            subject.inos[2..].copy_from_slice(&[id, node.identity.ino]);
            let same = identity == Some(node.identity);
            // A new file may have the old one's number, and a store through a mapping leaves no stamp.
            if (touch.written || touch.renamed && node.dir.is_none()) && node.pages != Pages::None {
                node.pages = Pages::Unknown;
                news.stale.push(Stale::Content(id));
            } else if Some(node.told) != stamp {
                news.stale.push(Stale::Attributes(id));
            }
            as_left = same
                && (!touch.written || is_open || stamp == Some(node.told) || mark == Some(&stamp));
            if !same {
                subject.node = Some((id, node.identity));
                news.removed.extend(stat.is_none().then(|| table_name.clone()));
                news.stale.push(Stale::Name(table_name));
                // An operation since the `stat` may have put the name right already.
                if folder.is_some() && nodes.child(parent, name) == Some(id) {
                    nodes.unname(parent, name);
                }
            }
        }
        let is_own = mark.is_some() && (as_left || child.is_none() && !touch.renamed);
        touch.subject = (!is_own && level >= Some(Level::Blanked)).then_some(subject);
        level != Some(Level::Hidden)
    }

    /// A handle does not keep rights that its file has lost by a move.
    fn rejudge_open_files(&self, news: &mut News) {
        let handles = self.handles.lock().one_each();
        for handle in handles {
            let linked = Stat::of(&handle.file).is_ok_and(|stat| stat.links > 0);
            if !linked || self.open_node(handle.node, sys::NAME_ONLY).is_ok() {
                continue;
            }
            let level =
                self.explain_open(&handle).map_or(Level::Hidden, |(_, verdict)| verdict.level);
            if let Some(node) =
                self.nodes.lock().get_mut(handle.node).filter(|node| level < node.level)
            {
                node.level = level;
                news.stale.push(Stale::Content(handle.node));
            }
        }
    }
}

/// The events that came from outside, in order, with both halves of a move as one.
fn changes(
    events: &[(NodeId, &Event)], touches: &mut Touches, followed: &HashMap<u32, NodeId>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut moving = HashMap::default();
    for (id, event) in events {
        let Some(touch) = touches.get_mut(id).and_then(|names| names.get_mut(&*event.name)) else {
            continue;
        };
        let Some(subject) = touch.subject.clone() else { continue };
        if touch.last.replace(event.kind) == Some(event.kind) {
            continue;
        }
        let mut change = Change { kind: event.kind, subject, from: None, followed: None };
        match event.kind {
            Happened::MovedFrom { pair, .. } => drop(moving.insert(pair, changes.len())),
            Happened::MovedTo { pair, .. } => {
                if let Some(index) = moving.remove(&pair) {
                    let from: &mut Change = &mut changes[index];
                    (change.from, change.followed) =
                        (Some(from.subject.clone()), followed.get(&pair).copied());
                    *from = change;
                    continue;
                }
            }
            _ => {}
        }
        changes.push(change);
    }
    changes
}
