//! Ending a run from another thread.

use std::sync::Arc;

use parking_lot::Mutex;

/// Kills a job's command when it is pulled, be that before the command starts or after.
#[derive(Clone, Default)]
pub struct KillSwitch(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_pulled: bool,
    kill: Option<Box<dyn Fn() + Send>>,
}

impl KillSwitch {
    /// Ends the run, which then finishes as any other does.
    pub fn pull(&self) {
        let mut state = self.0.lock();
        state.is_pulled = true;
        state.kill.as_ref().inspect(|kill| kill());
    }

    /// Forgets the command, whose id may be another's by the time the switch is pulled.
    pub(super) fn disarm(&self) {
        self.0.lock().kill = None;
    }

    /// Says how to end the command.
    pub(super) fn arm(&self, kill: impl Fn() + Send + 'static) {
        let mut state = self.0.lock();
        if state.is_pulled {
            kill();
        }
        state.kill = Some(Box::new(kill));
    }
}
