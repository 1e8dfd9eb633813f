//! A command to run in a sandbox.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::process::{self, ChildStdin, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::child::{Child, Listener, Output, Watch};
use super::link::{self, Order};
use super::{Refusal, Sandbox};
use crate::error::{Context, Result};
use crate::text::show;
use crate::{os, wire};

/// Where a command's standard input comes from.
#[derive(Debug, Default)]
pub enum Input {
    /// Nowhere: it is at its end at once.
    #[default]
    Null,
    /// This process's own.
    Inherit,
    /// A pipe, whose other end is [`Child::stdin`].
    Piped,
    /// These bytes.
    Bytes(Vec<u8>),
    /// An open file.
    File(File),
}

/// A command to run in a [`Sandbox`], from [`Sandbox::command`] or [`Sandbox::shell`].
///
/// It has no input, and its output is collected, unless that is set otherwise.
#[must_use = "a command does nothing until it is spawned"]
pub struct Command {
    sandbox: Sandbox,
    words: Vec<OsString>,
    stdin: Input,
    stdout: Stdio,
    stderr: Stdio,
    timeout: Option<Duration>,
    max_output: usize,
    listener: Option<Listener>,
}

impl Command {
    pub(super) fn new(sandbox: &Sandbox, words: Vec<OsString>) -> Self {
        Self {
            sandbox: sandbox.clone(),
            words,
            stdin: Input::Null,
            stdout: Stdio::piped(),
            stderr: Stdio::piped(),
            timeout: None,
            max_output: usize::MAX,
            listener: None,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets its standard input.
    pub fn stdin(self, stdin: Input) -> Self {
        Self { stdin, ..self }
    }

    /// Sets its standard output.
    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: stdout.into(), ..self }
    }

    /// Sets its standard error.
    pub fn stderr(self, stderr: impl Into<Stdio>) -> Self {
        Self { stderr: stderr.into(), ..self }
    }

    /// Kills it, with all it started, once it has run this long. See [`Output::timed_out`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Keeps about this many bytes of each collected stream: its start and its end, with a line
    /// between them that says how much is missing.
    pub fn max_output(self, bytes: usize) -> Self {
        Self { max_output: bytes, ..self }
    }

    /// Calls `listener`, on a thread of the library's, with each new refusal as it happens.
    pub fn on_refusal(self, listener: impl FnMut(Refusal) + Send + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Starts it. It lives on when the calling thread ends, and dies with this process.
    ///
    /// A sandbox that cannot be set up is an error of [`Child::wait`].
    pub fn spawn(self) -> Result<Child> {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let resolved = self.sandbox.resolved_for(&self.words)?;
        let binary = self.sandbox.binary()?;
        let (input, stdin) = self.stdin.open().context("cannot set up the command's input")?;
        let mut launcher = process::Command::new(binary);
        launcher.args([link::SUBCOMMAND, link::VERSION]).stdout(self.stdout).stderr(self.stderr);
        launcher.env_clear().envs(resolved.request.environment.iter().flatten());
        let (mut process, link) = (os::spawn_linked(launcher, input))
            .context(format_args!("cannot start {}", show(binary)))?;
        let (stdout, stderr) = (process.stdout.take(), process.stderr.take());

        let live = self.listener.is_some();
        let order = Order { resolved: Cow::Borrowed(&resolved), command: self.words, live };
        let sent = wire::write(&link, &order);
        let watch = Watch { process, link: Arc::new(link), resolved, deadline };
        let mut child = watch.start(sent, self.listener, self.max_output)?;
        (child.stdin, child.stdout, child.stderr) = (stdin, stdout, stderr);
        Ok(child)
    }

    /// Runs it to its end.
    pub fn output(self) -> Result<Output> {
        self.spawn()?.wait()
    }

    /// Runs it to its end without holding up the executor. Dropping the future kills it.
    pub async fn output_async(self) -> Result<Output> {
        self.spawn()?.wait_async().await
    }
}

impl Input {
    /// The command's end, and the host's end of a pipe.
    fn open(self) -> std::io::Result<(os::Owned, Option<ChildStdin>)> {
        Ok(match self {
            Self::Null => (File::open(os::NULL_DEVICE)?.into(), None),
            Self::Inherit => (os::duplicate_stdin()?, None),
            Self::File(file) => (file.into(), None),
            Self::Bytes(bytes) => {
                let (reader, mut writer) = std::io::pipe()?;
                // A command need not read them all.
                thread::Builder::new().spawn(move || _ = writer.write_all(&bytes))?;
                (reader.into(), None)
            }
            Self::Piped => {
                let (reader, writer) = std::io::pipe()?;
                (reader.into(), Some(os::Owned::from(writer).into()))
            }
        })
    }
}
