//! Orders of events that a real kernel produces too seldom to wait for.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use rustix::fs::OFlags;
use rustix::io::Errno;
use tempfile::TempDir;

use super::coherence::{Kernel, Stale};
use super::locks::{Kind, Lock, Locks, Request};
use super::lookup::Found;
use super::nodes::{Name, ROOT};
use super::{Coherence, NodeId, View};
use crate::policy::{Effect, Policy, Rule, Source, Target};

/// A kernel that only passes on what it is told to forget.
#[derive(Debug)]
struct Told(Sender<Stale>);

impl Kernel for Told {
    fn invalidate(&self, stale: &Stale) {
        self.0.send(stale.clone()).unwrap();
    }

    fn store(&self, _: NodeId, _: u64, _: &[u8]) {}

    fn evict(&self, _: &Name) {}

    fn can_expire(&self) -> bool {
        true
    }

    fn can_bypass_cache(&self) -> bool {
        true
    }
}

/// A view of a writable folder that holds the read-only file `frozen`.
struct Scene {
    view: View,
    path: PathBuf,
    folder: NodeId,
    told: Receiver<Stale>,
    _dir: TempDir,
}

fn find(view: &View, parent: NodeId, name: impl AsRef<Path>) -> Option<NodeId> {
    match view.lookup(0, parent, name.as_ref().as_os_str()).unwrap() {
        Found::Entry(entry) => Some(entry.id),
        Found::Nothing(_) => None,
    }
}

impl Scene {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let path = dir.path().canonicalize().unwrap();
        std::fs::write(path.join("frozen"), "").unwrap();
        let rules = [(path.clone(), Effect::Write), (path.join("frozen"), Effect::Read)]
            .map(|(path, effect)| Rule::new(Target::path(path), effect, Source::Flag));
        let (coherence, (tell, told)) = (Coherence::new().unwrap(), channel());
        coherence.kernel.set(Box::new(Told(tell))).unwrap();
        let policy = Arc::new(Policy::new(rules.into(), [&path]));
        let view = View::new(policy, &path, None, Some(coherence)).unwrap();
        let folder = path.iter().skip(1).fold(ROOT, |at, name| find(&view, at, name).unwrap());
        Self { view, path, folder, told, _dir: dir }
    }
}

#[test]
fn a_cached_miss_is_taken_back_though_a_listing_met_the_name_before_its_event() {
    let Scene { view, path, folder, told, _dir } = Scene::new();
    let frozen = find(&view, folder, "frozen").unwrap();
    assert_eq!(find(&view, folder, "new"), None);
    std::fs::hard_link(path.join("frozen"), path.join("new")).unwrap();
    // What a listing does with a name whose inode number is another node's id.
    let alias = find(&view, folder, "new").filter(|id| *id != frozen).unwrap();
    view.forget([(alias, 1)]);
    view.catch_up();
    let name = Stale::Name(Name::new(folder, "new".as_ref()));
    assert!(told.try_iter().any(|stale| stale == name));
}

#[test]
fn an_interrupt_that_overtakes_its_request_still_ends_the_wait() {
    let Scene { view, folder, told: _told, _dir, .. } = Scene::new();
    let file = find(&view, folder, "frozen").unwrap();
    let handle = view.open(0, file, OFlags::RDONLY).unwrap().handle;
    let (locks, (answer, answered)) = (Locks::default(), channel());
    let answer = Box::new(move |result| answer.send(result).unwrap());
    locks.interrupt(7);
    locks.submit(
        &view,
        Request { id: 7, handle, lock: Lock::Whole(Kind::Write), wait: true, answer },
    );
    assert_eq!(answered.try_recv(), Ok(Err(Errno::INTR)));
}
