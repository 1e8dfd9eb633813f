//! Raising inotify events inside for changes made outside.
//!
//! Invalidation raises no event, but an operation through the mount does. So another process acts
//! each change out, and is answered from a script that never touches the host.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::coherence::Stale;
use super::lookup::{Attributes, Life};
use super::nodes::{Identity, Name, NodeId};
use super::{Entry, Result, Thread, View};
use crate::hostfs::{Happened, Stat, sys};
use crate::text::raw_path;
use crate::wire;

/// Rounds of events that may wait to be acted out. Later ones are dropped, as inotify would.
const BACKLOG: usize = 1024;
/// The longest pause between two rounds of acting.
const MAX_REST: Duration = Duration::from_millis(40);
/// Another process can look a name up between its expiry and the actor's lookup.
const ATTEMPTS: usize = 4;

/// A name that changed.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    pub name: Name,
    /// The node that had the name and has lost it.
    pub node: Option<(NodeId, Identity)>,
    /// The numbers under which a watch on it, or on its folder, would be listed.
    pub inos: [u64; 4],
}

/// One change from outside.
#[derive(Debug)]
pub(super) struct Change {
    pub kind: Happened,
    pub subject: Subject,
    /// Where it was moved from, if that is in sight.
    pub from: Option<Subject>,
    /// The folder's node, if the table has followed the move.
    pub followed: Option<NodeId>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Errand {
    ListWatches,
    Act(Act, #[serde(with = "raw_path")] PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
enum Act {
    Create { folder: bool },
    Remove { folder: bool },
    MoveFrom(#[serde(with = "raw_path")] PathBuf),
    Write,
    Close,
    Touch,
}

/// What the actor's lookup of one name is told.
#[derive(Debug)]
struct Line {
    name: Name,
    /// The kind of what is there, and its node if the kernel may still have that.
    answer: Option<(FileType, Option<(NodeId, Identity)>)>,
    heard: bool,
}

/// The view's side of the actor.
#[derive(Debug)]
pub struct Echo {
    actor: Thread,
    queue: SyncSender<Vec<Change>>,
    listening: AtomicBool,
    script: Mutex<Vec<Line>>,
}

impl Echo {
    pub(super) fn offer(&self, changes: Vec<Change>) {
        if !changes.is_empty() && self.listening.load(Ordering::Relaxed) {
            let _ = self.queue.try_send(changes);
        }
    }
}

/// The actor's side: does what comes down `stream`, with the view as its root.
pub fn perform_echoes(
    stream: &UnixStream, own_id: Thread, watches: fn() -> HashSet<u64>,
) -> std::io::Result<()> {
    wire::write(stream, &own_id)?;
    loop {
        match wire::read(stream)? {
            Errand::ListWatches => wire::write(stream, &watches())?,
            Errand::Act(act, path) => {
                let done = perform(&act, &path).is_ok();
                // A folder that has the name now was unhooked from it, and a lookup hooks it back.
                let _ = path.symlink_metadata();
                wire::write(stream, &done)?;
            }
        }
    }
}

fn perform(act: &Act, path: &Path) -> rustix::io::Result<()> {
    let touch = |access| {
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let times = Timestamps { last_access: time(access), last_modification: time(UTIME_NOW) };
        rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
    };
    match act {
        Act::Create { folder: true } => rustix::fs::mkdir(path, Mode::empty()),
        Act::Create { folder: false } => {
            sys::make_node(CWD, path.as_ref(), FileType::RegularFile, Mode::empty())
        }
        Act::Remove { folder: true } => rustix::fs::rmdir(path),
        Act::Remove { folder: false } => rustix::fs::unlink(path),
        Act::MoveFrom(from) => rustix::fs::rename(from, path),
        Act::Write => touch(UTIME_OMIT),
        Act::Touch => touch(UTIME_NOW),
        Act::Close => rustix::fs::open(
            path,
            OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK,
            Mode::empty(),
        )
        .map(drop),
    }
}

impl View {
    fn echo(&self) -> Option<&Echo> {
        self.coherence.as_ref()?.echo.get()
    }

    /// Says whether any command is running that might watch files.
    pub fn set_listening(&self, listening: bool) {
        self.echo().inspect(|echo| echo.listening.store(listening, Ordering::Relaxed));
    }

    /// Meets the actor at the other end of `stream`, and gives the work of directing it. Paths that
    /// lead to `mount_points` are left alone, since a lookup that fails would detach the mount.
    pub fn hire_actor(
        &self, stream: UnixStream, mount_points: Vec<PathBuf>,
    ) -> std::io::Result<impl FnOnce(&Self) + use<>> {
        let (queue, rounds) = sync_channel(BACKLOG);
        let echo = Echo {
            actor: wire::read(&stream)?,
            queue,
            listening: false.into(),
            script: Mutex::default(),
        };
        self.coherence.as_ref().map(|coherence| coherence.echo.set(echo));
        Ok(move |view: &Self| drop(view.direct(&stream, &rounds, &mount_points)))
    }

    fn direct(
        &self, actor: &UnixStream, rounds: &Receiver<Vec<Change>>, mount_points: &[PathBuf],
    ) -> std::io::Result<()> {
        for first in rounds {
            let changes: Vec<_> = first.into_iter().chain(rounds.try_iter().flatten()).collect();
            let asked = Instant::now();
            wire::write(actor, &Errand::ListWatches)?;
            let watched: HashSet<u64> = wire::read(actor)?;
            // Listing them reads every process's entry in `/proc`, so a busy host is asked less often.
            let rest = (asked.elapsed() * 20).min(MAX_REST);
            for change in changes {
                let subjects = || change.from.iter().chain([&change.subject]);
                if !subjects().flat_map(|subject| subject.inos).any(|ino| watched.contains(&ino)) {
                    continue;
                }
                let path = |subject: &Subject| {
                    let path = self.nodes.lock().path(&subject.name)?;
                    (!mount_points.iter().any(|mount| mount.starts_with(&path))).then_some(path)
                };
                for _ in 0..ATTEMPTS {
                    let Some((errand, script)) = self.stage(&change, path) else { break };
                    if self.act(actor, &errand, script)? {
                        break;
                    }
                }
            }
            std::thread::sleep(rest);
        }
        Ok(())
    }

    /// The errand for a change, and a script that shows its names as they were before it.
    fn stage(
        &self, change: &Change, path: impl Fn(&Subject) -> Option<PathBuf>,
    ) -> Option<(Errand, Vec<Line>)> {
        let subject = &change.subject;
        let line =
            |subject: &Subject, answer| Line { name: subject.name.clone(), answer, heard: false };
        let there = |folder, node| {
            Some((if folder { FileType::Directory } else { FileType::RegularFile }, node))
        };
        let (act, script) = match (change.kind, &change.from) {
            (Happened::MovedTo { folder, .. }, Some(from)) => {
                let followed =
                    change.followed.and_then(|id| Some((id, self.nodes.lock().get(id)?.identity)));
                let replaced =
                    subject.node.filter(|_| !folder).and_then(|node| there(false, Some(node)));
                let script = vec![
                    line(from, there(folder, followed.or(from.node))),
                    line(subject, replaced),
                ];
                (Act::MoveFrom(path(from)?), script)
            }
            (Happened::Created { folder } | Happened::MovedTo { folder, .. }, _) => {
                (Act::Create { folder }, vec![line(subject, None)])
            }
            (Happened::Removed { folder } | Happened::MovedFrom { folder, .. }, _) => {
                (Act::Remove { folder }, vec![line(subject, there(folder, subject.node))])
            }
            (Happened::Written, _) => (Act::Write, Vec::new()),
            (Happened::ClosedAfterWriting, _) => (Act::Close, Vec::new()),
            _ => (Act::Touch, Vec::new()),
        };
        Some((Errand::Act(act, path(subject)?), script))
    }

    fn act(&self, actor: &UnixStream, errand: &Errand, script: Vec<Line>) -> std::io::Result<bool> {
        let Some((echo, kernel)) = self.echo().zip(self.kernel()) else { return Ok(true) };
        script.iter().for_each(|line| kernel.invalidate(&Stale::Name(line.name.clone())));
        *echo.script.lock() = script;
        wire::write(actor, errand)?;
        wire::read(actor)
    }

    /// Whether a request is the actor's. Its changes must be answered by [`pretend`](Self::pretend).
    pub fn is_actor(&self, thread: Thread) -> bool {
        self.echo().is_some_and(|echo| echo.actor == thread)
    }

    /// What the script says of a name, if anything. The answer must not be cached.
    pub fn scripted_lookup(&self, parent: NodeId, name: &OsStr) -> Option<Result<Entry>> {
        let mut script = self.echo()?.script.lock();
        let line = script
            .iter_mut()
            .find(|line| (line.name.parent, &*line.name.name) == (parent, name))?;
        line.heard = true;
        Some(line.answer.map(|(kind, node)| self.stand_in(kind, node)).ok_or(Errno::NOENT.into()))
    }

    /// Agrees to the actor's change, if the kernel has the script's names rather than real ones.
    pub fn pretend(&self) -> Result<()> {
        let script =
            self.echo().map(|echo| std::mem::take(&mut *echo.script.lock())).unwrap_or_default();
        if script.iter().all(|line| line.heard) { Ok(()) } else { Err(Errno::AGAIN.into()) }
    }

    /// An entry for something that is not there: its old node, so that watches on that hear of it
    /// too, or one that the table does not have.
    pub fn stand_in(&self, kind: FileType, node: Option<(NodeId, Identity)>) -> Entry {
        let mut nodes = self.nodes.lock();
        let old = node.and_then(|(id, identity)| {
            let is_same = |node: &&mut super::nodes::Node| {
                node.identity == identity && node.dir.is_some() == (kind == FileType::Directory)
            };
            let node = nodes.get_mut(id).filter(is_same)?;
            node.lookups += 1;
            Some((id, identity.kind, node.size))
        });
        let (id, kind, size) = old.unwrap_or_else(|| (nodes.alias(), kind, 0));
        let (uid, gid) = self.only_owner.unwrap_or_default();
        let stat = Stat { ino: id, uid, gid, size, ..Stat::empty(kind) };
        Entry { id, attributes: Attributes { stat, life: Life::None }, life: Life::None }
    }
}
