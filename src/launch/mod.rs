//! Running a command under a resolved policy.

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;

use crate::audit::{Record, RunId};

/// Is told of each new refusal, on any thread.
pub type Observer = Arc<dyn Fn(&Record) + Send + Sync>;

/// One run of a command.
#[derive(Default)]
pub struct Job {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The server's name, for `mcp` and `lsp`.
    pub name: Option<String>,
    /// Use a view of this run's own, gone at exit.
    pub no_keep: bool,
    /// The command's standard input, instead of this process's.
    pub stdin: Option<File>,
    /// Hears of refusals as they happen.
    pub observer: Option<Observer>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The command exited with this status.
    Code(i32),
    /// A signal ended the command.
    Signal(i32),
    /// The program is there, but could not be executed: status 126.
    NotExecutable,
    /// The program was not found: status 127.
    NotFound,
}

/// What became of a [`Job`].
#[derive(Debug)]
pub struct Outcome {
    /// The run's id in the log.
    pub run: RunId,
    /// How it ended.
    pub exit: Exit,
    /// Everything that it was refused, with repeats folded.
    pub refusals: Vec<Record>,
}
