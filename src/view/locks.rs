//! Locks, taken on the host's files so that both sides see them.
//!
//! `flock` is forwarded on the handle's own descriptor. Record locks belong to a process, so each
//! owner gets a descriptor of its own for the file, and locks that belong to that descriptor.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use nix::libc;
use parking_lot::{Condvar, Mutex};
use rustix::fs::{FlockOperation, OFlags};
use rustix::io::{Errno, Result};

use super::coherence::Stale;
use super::nodes::Pages;
use super::{Handle, NodeId, View};
use crate::hostfs::{Stat, sys};
use crate::policy::Level;

/// The host cannot be asked to say when a lock is free without tying up a thread for each waiter.
const RETRY: Duration = Duration::from_millis(5);

/// More than there are threads, each of which may be about to submit an interrupted request.
const MAX_EARLY: usize = 256;

/// The lock bytes of SQLite's `-shm` file. Its content is shared through a mapping, which cannot be
/// coherent across FUSE, so one view at a time claims them all and shuts everyone else out.
const SQLITE_CLAIM: Range = Range { kind: Kind::Write, start: 120, end: 128 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    Unlock,
}

/// A record lock on the bytes from `start` to `end`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub kind: Kind,
    pub start: u64,
    pub end: u64,
}

/// The kernel's name for who holds a record lock, and that process.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub id: u64,
    pub pid: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Lock {
    Whole(Kind),
    Record(Owner, Range),
}

/// A request to take a lock.
pub struct Request {
    pub id: u64,
    pub handle: Arc<Handle>,
    pub lock: Lock,
    pub wait: bool,
    pub answer: Box<dyn FnOnce(Result<()>) + Send>,
}

struct Holder {
    fd: OwnedFd,
    pid: u32,
    /// The handle it last locked through.
    handle: u64,
}

#[derive(Default)]
struct FileLocks {
    holders: HashMap<u64, Holder>,
    /// The descriptor that holds SQLite's bytes on the host, and a file on which to arbitrate inside.
    claim: Option<(OwnedFd, OwnedFd)>,
    /// The kernel's caches have been refreshed since the claim was made.
    is_current: bool,
}

#[derive(Default)]
struct State {
    files: HashMap<NodeId, FileLocks>,
    pending: Vec<Request>,
    /// The latest requests to be interrupted. An interrupt can overtake its request on another thread.
    interrupted: VecDeque<u64>,
    /// A request has come, or a lock has gone, since the pending ones were tried.
    stirred: bool,
}

/// The locks of one view.
#[derive(Default)]
pub struct Locks {
    state: Mutex<State>,
    stirred: Condvar,
}

impl Range {
    fn to_host(self) -> libc::flock {
        let kind = match self.kind {
            Kind::Read => libc::F_RDLCK,
            Kind::Write => libc::F_WRLCK,
            Kind::Unlock => libc::F_UNLCK,
        };
        let len = if self.end >= i64::MAX as u64 { 0 } else { self.end - self.start + 1 };
        libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: self.start as _,
            l_len: len as _,
            l_pid: 0,
        }
    }

    /// A lock that is in the way of this one on `fd`.
    fn obstacle(self, fd: BorrowedFd) -> Result<Option<Self>> {
        let mut lock = self.to_host();
        sys::test_lock(fd, &mut lock)?;
        let kind =
            if lock.l_type == libc::F_RDLCK as libc::c_short { Kind::Read } else { Kind::Write };
        let end = if lock.l_len == 0 { i64::MAX } else { lock.l_start + lock.l_len - 1 };
        let range = Self { kind, start: lock.l_start as u64, end: end as u64 };
        Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then_some(range))
    }
}

impl State {
    /// The descriptor for `owner`'s locks on a file. It fails with `AGAIN` if SQLite's bytes are taken.
    fn holder(&mut self, view: &View, handle: &Handle, owner: Owner) -> Result<BorrowedFd<'_>> {
        if !self.files.get(&handle.node).is_some_and(|file| file.holders.contains_key(&owner.id)) {
            let reopen = |fd: BorrowedFd| {
                // The owner may go on to take a write lock through another handle.
                let writable = view.level(handle.node).is_ok_and(|level| level == Level::Writable);
                (if writable { sys::reopen(fd, OFlags::RDWR) } else { Err(Errno::ACCESS) })
                    .or_else(|_| sys::reopen(fd, handle.flags & OFlags::ACCMODE))
                    .or_else(|_| rustix::io::fcntl_dupfd_cloexec(fd, 0))
            };
            if !self.files.contains_key(&handle.node)
                && handle.writes()
                && view.sqlite_companions(handle.node).is_some()
            {
                let host = reopen(handle.file.as_fd())?;
                sys::set_lock(host.as_fd(), &SQLITE_CLAIM.to_host())?;
                self.files.entry(handle.node).or_default().claim =
                    Some((host, sys::create_in_memory()?));
            }
            let claim = self.files.get(&handle.node).and_then(|file| file.claim.as_ref());
            let fd = reopen(claim.map_or(handle.file.as_fd(), |(_, inside)| inside.as_fd()))?;
            let holder = Holder { fd, pid: owner.pid, handle: handle.id };
            self.files.entry(handle.node).or_default().holders.insert(owner.id, holder);
        }
        let holder =
            self.files.get_mut(&handle.node).and_then(|file| file.holders.get_mut(&owner.id));
        let holder = holder.ok_or(Errno::NOLCK)?;
        (holder.handle, holder.pid) = (handle.id, holder.pid.max(owner.pid));
        Ok(holder.fd.as_fd())
    }

    fn attempt(&mut self, view: &View, handle: &Handle, lock: Lock) -> Result<()> {
        let operation = match lock {
            Lock::Record(owner, range) if range.kind == Kind::Unlock => {
                let holder =
                    self.files.get(&handle.node).and_then(|file| file.holders.get(&owner.id));
                return holder
                    .map_or(Ok(()), |holder| sys::set_lock(holder.fd.as_fd(), &range.to_host()));
            }
            Lock::Record(owner, range) => {
                return sys::set_lock(self.holder(view, handle, owner)?, &range.to_host());
            }
            Lock::Whole(Kind::Read) => FlockOperation::NonBlockingLockShared,
            Lock::Whole(Kind::Write) => FlockOperation::NonBlockingLockExclusive,
            Lock::Whole(Kind::Unlock) => FlockOperation::Unlock,
        };
        rustix::fs::flock(&handle.file, operation)
    }
}

impl Locks {
    fn stir(&self, state: &mut State) {
        if !state.pending.is_empty() {
            state.stirred = true;
            self.stirred.notify_one();
        }
    }

    /// Answers an unlock now, and leaves anything else to [`serve`](Self::serve).
    pub fn submit(&self, view: &View, request: Request) {
        let mut state = self.state.lock();
        match request.lock {
            Lock::Whole(Kind::Unlock) | Lock::Record(_, Range { kind: Kind::Unlock, .. }) => {
                (request.answer)(state.attempt(view, &request.handle, request.lock));
            }
            // Nobody else has had the database since the claim, so there is nothing to catch up with.
            Lock::Record(..)
                if state.files.get(&request.handle.node).is_some_and(|file| file.is_current)
                    && state.attempt(view, &request.handle, request.lock).is_ok() =>
            {
                return (request.answer)(Ok(()));
            }
            _ if request.wait && state.interrupted.contains(&request.id) => {
                (request.answer)(Err(Errno::INTR));
            }
            _ => state.pending.push(request),
        }
        self.stir(&mut state);
    }

    pub fn interrupt(&self, id: u64) {
        let mut state = self.state.lock();
        state.interrupted.truncate(MAX_EARLY);
        state.interrupted.push_front(id);
        for request in state.pending.extract_if(.., |request| request.id == id && request.wait) {
            (request.answer)(Err(Errno::INTR));
        }
    }

    /// A lock that is in the way of `range`, and the process inside that holds it, or else 0.
    pub fn test(
        &self, view: &View, handle: &Handle, owner: Owner, range: Range,
    ) -> Result<Option<(Range, u32)>> {
        let mut state = self.state.lock();
        let obstacle = match state.holder(view, handle, owner) {
            Err(Errno::AGAIN) => return Ok(Some((SQLITE_CLAIM, 0))),
            fd => range.obstacle(fd?)?,
        };
        Ok(obstacle.map(|obstacle| {
            // A lock is in everyone's way but its holder's.
            let mut holders =
                state.files.get(&handle.node).into_iter().flat_map(|file| file.holders.values());
            let holder =
                holders.find(|holder| range.obstacle(holder.fd.as_fd()) != Ok(Some(obstacle)));
            (obstacle, holder.map_or(0, |holder| holder.pid))
        }))
    }

    /// Whether any process has locked the file's records.
    pub fn is_locked(&self, node: NodeId) -> bool {
        self.state.lock().files.contains_key(&node)
    }

    /// A process has closed a descriptor of the file, which ends its record locks.
    pub fn closed_by(&self, node: NodeId, owner: u64) {
        self.release(node, |id, _| id == owner);
    }

    /// A handle is gone, with its `flock` and any record lock that was left.
    pub fn released(&self, node: NodeId, handle: u64) {
        self.release(node, |_, holder| holder.handle == handle);
    }

    fn release(&self, node: NodeId, ends: impl Fn(u64, &Holder) -> bool) {
        let mut state = self.state.lock();
        if let Some(file) = state.files.get_mut(&node) {
            for (_, holder) in file.holders.extract_if(|id, holder| ends(*id, holder)) {
                // Closing is not enough where the descriptor is a copy of the handle's.
                let all = Range { kind: Kind::Unlock, start: 0, end: u64::MAX };
                let _ = sys::set_lock(holder.fd.as_fd(), &all.to_host());
            }
            if file.holders.is_empty() {
                state.files.remove(&node);
            }
        }
        self.stir(&mut state);
    }

    /// Grants locks, for good. `await_closes` returns once the closes that came earlier are done.
    pub fn serve(&self, view: &View, await_closes: impl Fn()) {
        loop {
            let mut state = self.state.lock();
            match (state.stirred, state.pending.is_empty()) {
                (true, _) => {}
                (false, true) => self.stirred.wait(&mut state),
                (false, false) => drop(self.stirred.wait_for(&mut state, RETRY)),
            }
            state.stirred = false;
            let ready: Vec<_> = state.pending.iter().map(|request| request.id).collect();
            parking_lot::MutexGuard::unlocked(&mut state, &await_closes);
            let mut decided = Vec::new();
            for request in std::mem::take(&mut state.pending) {
                match ready
                    .contains(&request.id)
                    .then(|| state.attempt(view, &request.handle, request.lock))
                {
                    None => state.pending.push(request),
                    Some(Err(Errno::AGAIN)) if request.wait => state.pending.push(request),
                    Some(result) => decided.push((request, result)),
                }
            }
            drop(state);
            for (request, result) in decided {
                if result.is_ok() {
                    view.refresh_for_lock(&request.handle);
                    // The request's holder keeps the claim, and its process is waiting for this answer.
                    if let Some(file) = self.state.lock().files.get_mut(&request.handle.node) {
                        file.is_current = file.claim.is_some();
                    }
                }
                (request.answer)(result);
            }
        }
    }
}

impl View {
    /// The database and the log that a node is the `-shm` file of, if it is one.
    fn sqlite_companions(&self, id: NodeId) -> Option<[Option<NodeId>; 2]> {
        let nodes = self.nodes.lock();
        let name = nodes.get(id)?.names.first()?;
        let database = name.name.as_bytes().strip_suffix(b"-shm")?;
        let sibling = |suffix: &[u8]| {
            nodes.child(name.parent, OsStr::from_bytes(&[database, suffix].concat()))
        };
        Some([sibling(b""), sibling(b"-wal")])
    }

    /// Whoever gets a lock sees all that its last holder did: to this file, and to any other.
    fn refresh_for_lock(&self, handle: &Handle) {
        self.catch_up();
        // Events alone would miss stores through a mapping, and all that cannot be watched.
        let stat = Stat::of(&handle.file).ok();
        let stamp = stat.and_then(|stat| stat.settled_stamp());
        let companions = self.sqlite_companions(handle.node);
        let pages = stamp.filter(|_| companions.is_none()).map_or(Pages::Unknown, Pages::Of);
        let before = self
            .nodes
            .lock()
            .get_mut(handle.node)
            .map(|node| std::mem::replace(&mut node.pages, pages));
        if let Some(kernel) =
            self.kernel().filter(|_| pages == Pages::Unknown || before != Some(pages))
        {
            stat.inspect(|stat| self.raise_size(handle.node, &handle.file, stat.size));
            for id in companions.into_iter().flatten().flatten().chain([handle.node]) {
                kernel.invalidate(&Stale::Content(id));
            }
        }
    }
}
