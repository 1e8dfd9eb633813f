//! The runs that are in a view, and whether it is idle.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Reply, RunStatus};
use crate::audit::Recorder;
use crate::wire;

/// One command in the view.
#[derive(Debug)]
pub struct Run {
    pub status: RunStatus,
    pub recorder: Recorder,
    pub launcher: Mutex<UnixStream>,
    /// A queue to the launcher for one that hears of refusals live: it may be stopped, or slow.
    pub live: Option<Sender<Reply>>,
}

impl Run {
    pub fn tell(&self, reply: Reply) {
        // A launcher that is gone has closed its connection, which ends the run.
        match &self.live {
            Some(queue) => drop(queue.send(reply)),
            None => drop(wire::write(&*self.launcher.lock(), &reply)),
        }
    }
}

#[derive(Debug)]
struct State {
    runs: Vec<Arc<Run>>,
    workspace: String,
    /// When a run last ended.
    since: Instant,
    closed: bool,
}

#[derive(Debug)]
pub struct Runs {
    state: Mutex<State>,
    closing: Condvar,
}

impl Runs {
    pub fn new() -> Self {
        let state = State {
            runs: Vec::new(),
            workspace: String::new(),
            since: Instant::now(),
            closed: false,
        };
        Self { state: Mutex::new(state), closing: Condvar::new() }
    }

    /// Adds a run, unless the view is closing.
    pub fn add(&self, run: &Arc<Run>) -> bool {
        let mut state = self.state.lock();
        if !state.closed {
            state.workspace.clone_from(&run.status.workspace);
            state.runs.push(run.clone());
        }
        !state.closed
    }

    /// Removes a run, and calls `on_idle`, before any other can be added, if it was the last.
    pub fn remove(&self, run: &Arc<Run>, on_idle: impl FnOnce()) {
        let mut state = self.state.lock();
        state.runs.retain(|other| !Arc::ptr_eq(other, run));
        state.since = Instant::now();
        if state.runs.is_empty() {
            on_idle();
        }
    }

    pub fn all(&self) -> Vec<Arc<Run>> {
        self.state.lock().runs.clone()
    }

    /// The workspace of the latest run, and how long there has been none.
    pub fn activity(&self) -> (String, Option<Duration>) {
        let state = self.state.lock();
        (state.workspace.clone(), state.runs.is_empty().then(|| state.since.elapsed()))
    }

    pub fn close(&self, only_if_idle: bool) -> bool {
        let mut state = self.state.lock();
        state.closed |= !only_if_idle || state.runs.is_empty();
        self.closing.notify_all();
        state.closed
    }

    /// Returns once the view is closed, or has had no run for `limit`. No run is added after that.
    pub fn wait_until_closed(&self, limit: Duration) {
        let mut state = self.state.lock();
        while !state.closed {
            let idle = if state.runs.is_empty() { state.since.elapsed() } else { Duration::ZERO };
            match limit.checked_sub(idle) {
                Some(left) => drop(self.closing.wait_for(&mut state, left)),
                None => state.closed = true,
            }
        }
    }
}
