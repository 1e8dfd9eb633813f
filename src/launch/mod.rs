//! Running a command under a resolved policy.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod backend;
#[cfg(not(target_os = "linux"))]
mod links;
mod switch;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::process::Command;
use std::sync::Arc;

pub use self::switch::KillSwitch;
use crate::audit::{Denial, Log, Record, Recorder, RunId};
use crate::error::{Error, Result};
use crate::resolve::Resolved;

/// The status of a run that vfsbox could not start, or that lost its view.
pub const FAILED: u8 = 125;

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
    /// Ends the command, and in a sandbox all it started, from another thread.
    pub kill_switch: KillSwitch,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

impl Exit {
    /// The status that a shell would give.
    pub fn status(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
            Self::NotExecutable => 126,
            Self::NotFound => 127,
        }
    }

    #[cfg(unix)]
    fn of(status: std::process::ExitStatus) -> Self {
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        signal.map_or_else(|| Self::Code(status.code().unwrap_or_default()), Self::Signal)
    }

    /// How a run ends whose program could not be started for this reason.
    fn unstarted(error: &std::io::Error) -> Self {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        if matches!(error.kind(), NotFound | NotADirectory) {
            Self::NotFound
        } else {
            Self::NotExecutable
        }
    }
}

/// A run, as a back end is given it.
struct Launch<'a> {
    resolved: &'a Resolved,
    job: Job,
    run: RunId,
    /// For the refusals that this process makes or hears of itself.
    recorder: Arc<Recorder>,
}

impl Launch<'_> {
    /// Records a refusal, from any thread.
    fn on_denial(&self) -> impl Fn(Denial) + Send + Sync + use<> {
        let (recorder, observer) = (self.recorder.clone(), self.job.observer.clone());
        move |denial| {
            if let Some((record, observer)) = recorder.record(denial).zip(observer.as_ref()) {
                observer(&record);
            }
        }
    }
}

/// `program` with no sandbox, but in the resolved directory and environment.
fn command(resolved: &Resolved, program: &OsStr, stdin: Option<File>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&resolved.cwd).env_clear().envs(&resolved.env);
    stdin.map(|stdin| command.stdin(stdin));
    command
}

/// Runs `job` to its end, as the one thing that this process does: the command gets its streams and
/// its signals. When this returns, every write is on the host and every refusal is in the log.
pub fn run(resolved: &Resolved, job: Job) -> Result<Outcome> {
    if job.command.is_empty() {
        return Err(Error::new("no command was given"));
    }
    let _session = resolved.enabled.then(|| resolved.prepare()).transpose()?;
    if !resolved.enabled {
        resolved.sources.downloads.save()?;
    }
    let (log, run) = (Log::open(&resolved.dirs)?.with(resolved.log_options()), RunId::new());
    let start = resolved.start(&job.command, job.name.as_deref());
    log.start(run, &start)?;
    let recorder = Arc::new(Recorder::new(&log, run, start.name));
    let switch = job.kill_switch.clone();
    let keep_view = !job.no_keep;
    let launch = Launch { resolved, job, run, recorder: recorder.clone() };
    let ended = if resolved.enabled {
        backend::confined(launch, keep_view)
    } else {
        backend::unconfined(launch).map(|exit| (exit, Vec::new()))
    };
    switch.disarm();
    let own = recorder.finish();
    // The command has run, so its status matters more than a log that has no room for it.
    let _ = log.end(run, ended.as_ref().map_or(FAILED.into(), |(exit, _)| exit.status()));
    let (exit, mut refusals) = ended?;
    refusals.extend(own);
    Ok(Outcome { run, exit, refusals })
}
