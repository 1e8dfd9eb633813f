//! The file operations' refusals, as one run in the log.

use std::sync::{Arc, OnceLock};

use super::FileError;
use crate::Result;
use crate::audit::{Denial, Log, Recorder, RunId};
use crate::resolve::Resolved;
use crate::sandbox::Refusal;

/// What the log has for a command.
const COMMAND: &str = "(file tools)";

pub(super) struct Journal {
    resolved: Arc<Resolved>,
    log: Log,
    /// The run begins with its first refusal, so that one without any is not the log's latest.
    run: OnceLock<(RunId, Recorder)>,
}

impl Journal {
    pub fn new(resolved: &Arc<Resolved>) -> Result<Self> {
        let log = Log::open(&resolved.dirs)?.with(resolved.log_options());
        Ok(Self { resolved: Arc::clone(resolved), log, run: OnceLock::new() })
    }

    /// Logs `denial`, and gives the error for it.
    pub fn refuse(&self, denial: Denial) -> FileError {
        let denial = Denial { pid: std::process::id(), program: "vfsbox".into(), ..denial };
        let (_, recorder) = self.run.get_or_init(|| {
            let run = RunId::new();
            // The operation is refused whether or not the log has room to say so.
            _ = self.log.start(run, &self.resolved.start(&[COMMAND.into()], None));
            (run, Recorder::new(&self.log, run, None))
        });
        recorder.record(denial.clone());
        recorder.flush();
        FileError::Refused(Refusal::of(&self.resolved, denial))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some((run, recorder)) = self.run.get() {
            recorder.finish();
            _ = self.log.end(*run, 0);
        }
    }
}
