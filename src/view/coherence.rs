//! Keeping the kernel's caches true.
//!
//! What is watched stays cached until an event says otherwise. Anything else is lent for a moment,
//! and taken back before the next run starts.

use std::collections::VecDeque;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::View;
use super::echo::Echo;
use super::lookup::Life;
use super::nodes::{Name, NodeId, Pages, ROOT};
use super::outside::Marks;
use crate::hostfs::sys::Watcher;

/// How long an answer is cached that no event would correct.
pub const BRIEF: Duration = Duration::from_millis(50);
/// Events gather for this long between rounds, so that a busy writer costs few wake-ups.
const ROUND: Duration = Duration::from_millis(10);
/// Above this many nodes the kernel is asked to forget files: it would wait for memory to run short.
const MAX_NODES: usize = 250_000;
/// How many removed names keep their node, which the replay of their events may still need.
const MAX_REMOVED: usize = 1000;

/// Something that the kernel must no longer trust.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stale {
    /// What a name leads to, or that it leads nowhere.
    Name(Name),
    Attributes(NodeId),
    /// A node's attributes, and its pages, listing or target.
    Content(NodeId),
}

/// The caches of the kernel that a view is mounted in.
pub trait Kernel: Send + Sync + std::fmt::Debug {
    /// Only [`Stale::Attributes`] may be passed on a thread that serves requests: the others wait
    /// for locks that a request may hold.
    fn invalidate(&self, stale: &Stale);
    /// Fills a file's cache from `offset` on, and raises its size to match.
    fn store(&self, id: NodeId, offset: u64, content: &[u8]);
    /// Drops a name, and with it its node if nothing else holds that.
    fn evict(&self, name: &Name);
    /// Whether a name can be made stale while what is mounted on it stays. Without that, no name
    /// is lent.
    fn can_expire(&self) -> bool;
    /// Whether writes can pass the page cache by and keep it true.
    fn can_bypass_cache(&self) -> bool;
}

/// What a view needs in order to be cached.
#[derive(Debug)]
pub struct Coherence {
    /// Without one, everything is lent.
    pub(super) watcher: Option<Watcher>,
    pub(super) kernel: OnceLock<Box<dyn Kernel>>,
    pub(super) echo: OnceLock<Echo>,
    pub(super) marks: Mutex<Marks>,
    debts: Mutex<Debts>,
    alarm: (PipeReader, PipeWriter),
    /// Held through a round. It has what the last one invalidated, which an answer that was then on
    /// its way to the kernel may have put back.
    round: Mutex<Vec<Stale>>,
}

#[derive(Debug, Default)]
struct Debts {
    /// Names that were removed outside, oldest first.
    removed: VecDeque<Name>,
    due: Vec<Stale>,
    lent: VecDeque<(Instant, Stale)>,
    /// The thread that collects them waits for the alarm.
    asleep: bool,
}

impl Coherence {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            watcher: Watcher::new().ok(),
            kernel: OnceLock::new(),
            echo: OnceLock::new(),
            marks: Mutex::default(),
            debts: Mutex::default(),
            alarm: std::io::pipe()?,
            round: Mutex::default(),
        })
    }

    /// Has `stale` invalidated soon.
    pub(super) fn owe(&self, stale: Stale) {
        self.with_debts(|debts| debts.due.push(stale));
    }

    fn with_debts(&self, add: impl FnOnce(&mut Debts)) {
        let mut debts = self.debts.lock();
        add(&mut debts);
        if std::mem::take(&mut debts.asleep) {
            let _ = (&self.alarm.1).write(&[0]);
        }
    }

    /// Sleeps until there is something to do.
    fn rest(&self) {
        let settled = self.round.lock().is_empty() && self.marks.lock().is_empty();
        let mut debts = self.debts.lock();
        if !settled || !debts.due.is_empty() || !debts.lent.is_empty() {
            return;
        }
        debts.asleep = true;
        drop(debts);
        if let Some(watcher) = &self.watcher {
            watcher.wait(self.alarm.0.as_fd());
            if std::mem::take(&mut self.debts.lock().asleep) {
                return;
            }
        }
        let _ = (&self.alarm.0).read(&mut [0]);
    }
}

impl View {
    pub(super) fn kernel(&self) -> Option<&dyn Kernel> {
        self.coherence.as_ref()?.kernel.get().map(|kernel| &**kernel)
    }

    pub(super) fn can_bypass_cache(&self) -> bool {
        self.kernel().is_some_and(Kernel::can_bypass_cache)
    }

    pub(super) fn invalidate_attributes(&self, id: NodeId) {
        self.kernel().inspect(|kernel| kernel.invalidate(&Stale::Attributes(id)));
    }

    /// How long an answer may be kept. One that is not watched is noted as lent.
    pub(super) fn life(&self, watched: bool, answer: impl FnOnce() -> Stale) -> Life {
        if watched {
            return Life::Watched;
        }
        if let Some((coherence, kernel)) = self.coherence.as_ref().zip(self.kernel()) {
            let answer = answer();
            if kernel.can_expire() || !matches!(answer, Stale::Name(_)) {
                coherence.with_debts(|debts| debts.lent.push_back((Instant::now(), answer)));
            }
        }
        Life::Brief
    }

    /// Notes that the kernel now caches a link's target.
    pub(super) fn note_pages(&self, id: NodeId) {
        if let Some(node) = self.nodes.lock().get_mut(id) {
            node.pages = Pages::Unknown;
        }
    }

    /// A write failed, and its bytes are still in the kernel's cache.
    pub fn distrust_content(&self, id: NodeId) {
        self.note_pages(id);
        self.coherence.as_ref().inspect(|coherence| coherence.owe(Stale::Content(id)));
    }

    /// A folder's mode has become stricter, so the host must judge each name in it again.
    pub(super) fn recheck_folder(&self, id: NodeId) {
        let stale = self.all_in(|folder| folder == id);
        self.coherence
            .as_ref()
            .inspect(|coherence| coherence.with_debts(|debts| debts.due.extend(stale)));
    }

    /// The listings of the chosen folders, and every name in them.
    pub(super) fn all_in(&self, chosen: impl Fn(NodeId) -> bool) -> Vec<Stale> {
        let nodes = self.nodes.lock();
        let mut stale: Vec<_> =
            nodes.misses().filter(|miss| chosen(miss.parent)).cloned().map(Stale::Name).collect();
        for (parent, dir) in nodes.folders().filter(|(id, _)| chosen(*id)) {
            stale.push(Stale::Content(parent));
            stale.extend(
                dir.children.keys().map(|name| Stale::Name(Name { parent, name: name.clone() })),
            );
        }
        stale
    }

    /// Applies outside changes as they come, for good.
    pub fn follow_host(&self) {
        let Some(coherence) = &self.coherence else { return };
        loop {
            if !self.handles.lock().abandon_retries() {
                coherence.rest();
            }
            self.round(false);
            self.shrink();
            std::thread::sleep(ROUND);
        }
    }

    /// Returns once the kernel holds nothing that was out of date when it was called. Never call it
    /// on a thread that serves requests.
    pub fn catch_up(&self) {
        self.denied_files.lock().forget();
        self.round(true);
    }

    fn round(&self, recall_loans: bool) {
        let Some((coherence, kernel)) = self.coherence.as_ref().zip(self.kernel()) else { return };
        let mut repeat = coherence.round.lock();
        let events = coherence.watcher.as_ref().map(Watcher::events).unwrap_or_default();
        if !events.is_empty() {
            // An operation that saw the host before these events has now put that in the table.
            drop(self.tree.write());
        }
        let own = coherence.marks.lock().turn();
        let news = self.apply(&events, &own);

        let mut debts = coherence.debts.lock();
        let mut stale = std::mem::take(&mut debts.due);
        let now = Instant::now();
        // The margin is for an answer that took long to reach the kernel, and for the clock's tick.
        let is_over =
            |(since, _): &mut (Instant, Stale)| recall_loans || now - *since > BRIEF + ROUND;
        while let Some((_, loan)) = debts.lent.pop_front_if(is_over) {
            // Names and attributes lapse by themselves.
            if recall_loans || matches!(loan, Stale::Content(_)) {
                stale.push(loan);
            }
        }
        // The kernel keeps the node of an expired name until that is looked up, which may be never.
        let excess = debts.removed.len().saturating_sub(MAX_REMOVED);
        let mut removed: Vec<_> = debts.removed.drain(..excess).collect();
        debts.removed.extend(news.removed);
        drop(debts);
        removed.retain(|name| self.nodes.lock().child(name.parent, &name.name).is_none());
        removed.iter().for_each(|name| kernel.evict(name));
        stale.iter().chain(&*repeat).chain(&news.stale).for_each(|stale| kernel.invalidate(stale));
        *repeat = news.repeat;
        coherence.echo.get().inspect(|echo| echo.offer(news.changes));
    }

    /// Wakes the thread that shrinks the table, which no event may do during a long walk.
    pub(super) fn note_growth(&self, nodes: usize) {
        if let Some(coherence) = self.coherence.as_ref().filter(|_| nodes > MAX_NODES) {
            coherence.with_debts(|_| ());
        }
    }

    fn shrink(&self) {
        let nodes = self.nodes.lock();
        let Some(kernel) = self.kernel().filter(|_| nodes.len() > MAX_NODES) else { return };
        let handles = self.handles.lock();
        let files = nodes.iter().filter(|(id, node)| {
            // A socket may have a mount on it.
            *id != ROOT
                && node.dir.is_none()
                && node.identity.kind != rustix::fs::FileType::Socket
                && handles.of(*id).is_empty()
        });
        let excess = nodes.len() - MAX_NODES + MAX_NODES / 10;
        let names: Vec<_> =
            files.flat_map(|(_, node)| node.names.iter().cloned()).take(excess).collect();
        drop((handles, nodes));
        names.iter().for_each(|name| kernel.evict(name));
    }
}
