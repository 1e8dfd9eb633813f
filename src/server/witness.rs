//! From a refusal in the view to a record: whose it was, and what was really asked for.

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;
use vfsbox_linux::{Caller, Verb};

use super::Reply;
use super::runs::{Run, Runs};
use crate::audit::{Denial, Op};
use crate::policy::Access;
use crate::view::{Thread, View};

/// Threads whose `/proc` files are kept open, since one refusal is often the first of many.
const KNOWN_THREADS: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// An ancestor may exit while a lineage is being read.
const ATTEMPTS: usize = 3;

struct Known {
    caller: Caller,
    pid: u32,
    run: Weak<Run>,
}

pub struct Witness {
    runs: Arc<Runs>,
    known: Mutex<LruCache<Thread, Arc<Known>>>,
}

impl Witness {
    pub fn new(runs: Arc<Runs>) -> Self {
        Self { runs, known: Mutex::new(LruCache::new(KNOWN_THREADS)) }
    }

    /// Closes the descriptors of threads that are gone.
    pub fn forget_threads(&self) {
        self.known.lock().clear();
    }

    /// A thread and its name. It belongs to the run whose launcher it descends from.
    fn identify(&self, thread: Thread) -> Option<(Arc<Known>, String)> {
        let known = self.known.lock().get(&thread).cloned();
        if let Some(found) = known.and_then(|known| known.caller.name().map(|name| (known, name))) {
            return Some(found);
        }
        let (caller, runs) = (Caller::new(thread)?, self.runs.all());
        let run_of = |pid| runs.iter().find(|run| run.status.pid == pid);
        let run = (0..ATTEMPTS).find_map(|_| caller.lineage().find_map(run_of))?;
        let (pid, name) = (caller.lineage().next()?, caller.name()?);
        let known = Arc::new(Known { caller, pid, run: Arc::downgrade(run) });
        self.known.lock().put(thread, known.clone());
        Some((known, name))
    }

    pub fn record(&self, view: &View, thread: Thread, mut denial: Denial) {
        if view.is_actor(thread) {
            return;
        }
        let runs = match self.identify(thread) {
            Some((known, program)) => {
                (denial.pid, denial.program) = (known.pid, program);
                let of_lookup = denial.op == Op::Lookup;
                if let Some(call) = known.caller.call()
                    && call.paths.iter().any(|path| view.extend_refusal(&mut denial, path))
                    && of_lookup
                {
                    denial.op = op(call.verb);
                    denial.access = if call.writes { Access::Write } else { Access::Read };
                }
                Vec::from_iter(known.run.upgrade())
            }
            // The kernel wrote a page back, or the thread is gone. Better in every run than in none.
            None => self.runs.all(),
        };
        if view.is_news(&denial) {
            for run in runs {
                if let Some(record) =
                    run.recorder.record(denial.clone()).filter(|_| run.live.is_some())
                {
                    run.tell(Reply::Refused(record));
                }
            }
        }
    }
}

fn op(verb: Verb) -> Op {
    match verb {
        Verb::Look => Op::Lookup,
        Verb::Open => Op::Open,
        Verb::Create => Op::Create,
        Verb::Mkdir => Op::Mkdir,
        Verb::Symlink => Op::Symlink,
        Verb::Link => Op::Link,
        Verb::Rename => Op::Rename,
        Verb::Remove => Op::Remove,
        Verb::Setattr => Op::Setattr,
    }
}
