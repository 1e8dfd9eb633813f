//! One run's refusals on their way to the log: repeats fold and floods are capped.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Denial, Log, Record, RunId};

/// The most records that one rule gets in a run, for each kind of access.
const PER_RULE: usize = 500;
/// The most of those in one folder, so that a flood there leaves room for the rest.
const PER_FOLDER: usize = 50;

/// Records the refusals of one run, from any thread.
#[derive(Debug)]
pub struct Recorder {
    log: Log,
    run: RunId,
    name: Option<String>,
    /// Keyed, so that a command cannot choose a name that passes for a repeat of another.
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    tallies: Vec<Tally>,
    /// Indexes `tallies` by the hash of a denial's identity.
    seen: HashMap<u64, usize>,
    /// By the hash of a rule, or of a rule and a folder.
    quotas: HashMap<u64, Quota>,
}

#[derive(Debug)]
struct Tally {
    record: Record,
    /// How many accesses the log knows of.
    logged: u64,
}

impl Tally {
    fn unlogged(&self) -> u64 {
        self.record.count + self.record.dropped - self.logged
    }

    /// Waiting for a quarter more keeps a server that retries for days to a few dozen lines.
    fn is_due(&self) -> bool {
        self.unlogged() > self.logged / 4
    }
}

#[derive(Debug, Default)]
struct Quota {
    used: usize,
    /// The last record that it admitted, which counts those it drops.
    last: usize,
}

impl Recorder {
    /// A recorder for `run`, which is of the server `name` if it is one.
    pub fn new(log: &Log, run: RunId, name: Option<String>) -> Self {
        Self { log: log.clone(), run, name, hasher: RandomState::new(), state: Mutex::default() }
    }

    /// Counts a refusal. A new one is in the log when this returns, and is given back.
    pub fn record(&self, denial: Denial) -> Option<Record> {
        let identity = self.hasher.hash_one(denial.identity());
        let mut guard = self.state.lock();
        let State { tallies, seen, quotas } = &mut *guard;
        let unseen = match seen.entry(identity) {
            Entry::Vacant(unseen) => unseen,
            Entry::Occupied(index) => {
                tallies[*index.get()].record.count += 1;
                return None;
            }
        };

        let rule = self.hasher.hash_one((denial.access, denial.reason, &denial.rule));
        let mut limits = vec![(rule, PER_RULE)];
        if !denial.is_network() {
            limits
                .push((self.hasher.hash_one((rule, Path::new(&denial.path).parent())), PER_FOLDER));
        }
        let spent = |(key, limit): &_| quotas.get(key).filter(|quota| quota.used >= *limit);
        if let Some(quota) = limits.iter().find_map(spent) {
            tallies[quota.last].record.dropped += 1;
            return None;
        }
        for (key, _) in limits {
            let quota = quotas.entry(key).or_default();
            *quota = Quota { used: quota.used + 1, last: tallies.len() };
        }

        let record = Record { run: self.run, time: Timestamp::now(), denial, count: 1, dropped: 0 };
        unseen.insert(tallies.len());
        self.write(tallies.push_mut(Tally { record: record.clone(), logged: 0 }));
        Some(record)
    }

    /// Whether [`flush`](Self::flush) has anything to write.
    #[cfg(test)]
    pub fn has_pending(&self) -> bool {
        self.state.lock().tallies.iter().any(Tally::is_due)
    }

    /// Brings the counts in the log to within a fifth of the truth.
    pub fn flush(&self) {
        let tallies = &mut self.state.lock().tallies;
        tallies.iter_mut().filter(|tally| tally.is_due()).for_each(|tally| self.write(tally));
    }

    /// Makes the counts in the log exact, and gives every record.
    pub fn finish(&self) -> Vec<Record> {
        let tallies = &mut self.state.lock().tallies;
        tallies.iter_mut().filter(|tally| tally.unlogged() > 0).for_each(|tally| self.write(tally));
        tallies.iter().map(|tally| tally.record.clone()).collect()
    }

    /// A later line replaces an earlier one of the same record. One that fails stays due.
    fn write(&self, tally: &mut Tally) {
        if self.log.append(&tally.record.json(self.name.as_deref())).is_ok() {
            tally.logged += tally.unlogged();
        }
    }
}
