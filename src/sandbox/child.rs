//! A command that is running in a sandbox, and what became of it.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::Shutdown;
use std::process::{self, ChildStderr, ChildStdin, ChildStdout};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Refusal;
use super::link::Event;
use crate::error::{Context, Error, Result};
use crate::launch::Exit;
use crate::os::Link;
use crate::resolve::Resolved;
use crate::wire;

/// How long a command's streams may outlast it where what it left running goes on, and may hold
/// them for good: with no sandbox, and on macOS.
const LINGER: Duration = Duration::from_secs(1);

pub(super) type Listener = Box<dyn FnMut(Refusal) + Send>;

/// How a command ended, what it wrote, and what it was refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The run's id, for `vfsbox log --run` and `vfsbox suggest --run`.
    pub run: String,
    /// How it ended.
    pub exit: Exit,
    /// Whether it was killed for running past its timeout.
    pub timed_out: bool,
    /// Its standard output, if that was collected.
    pub stdout: Vec<u8>,
    /// Its standard error, if that was collected.
    pub stderr: Vec<u8>,
    /// All that it was refused, with repeats folded, the likeliest to matter first.
    pub refusals: Vec<Refusal>,
}

impl Output {
    /// Whether the command exited with status 0.
    pub fn success(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// A running command. Dropping it kills the command and all it started.
///
/// Take a stream to use it yourself; tokio's `ChildStdout::from_std` and its like accept them.
#[derive(Debug)]
pub struct Child {
    /// Its standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// Its standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// Its standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    lifeline: Lifeline,
    watcher: JoinHandle<Result<Output>>,
    max_output: usize,
    /// Whether all that the command started ends with it.
    ends_all: bool,
}

impl Child {
    /// Kills the command and all it started. [`wait`](Self::wait) still gives its refusals.
    pub fn kill(&self) {
        self.lifeline.cut();
    }

    /// Whether it has ended.
    pub fn is_finished(&self) -> bool {
        self.watcher.is_finished()
    }

    /// Closes its input, collects the streams that were not taken, and waits for its end.
    pub fn wait(self) -> Result<Output> {
        drop(self.stdin);
        let (reading, all_read) = mpsc::channel::<()>();
        let stdout = collect(self.stdout, self.max_output, reading.clone())?;
        let stderr = collect(self.stderr, self.max_output, reading)?;
        let output = self.watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        _ = all_read.recv_timeout(if self.ends_all { Duration::MAX } else { LINGER });
        let (stdout, stderr) = (stdout.lock().take(), stderr.lock().take());
        Ok(Output { stdout, stderr, ..output? })
    }

    /// Like [`wait`](Self::wait), on any executor. Dropping the future kills the command.
    pub async fn wait_async(self) -> Result<Output> {
        let _lifeline = Lifeline(Arc::clone(&self.lifeline.0));
        let (sender, receiver) = tokio::sync::oneshot::channel();
        spawn(move || sender.send(self.wait()))?;
        receiver.await.context("the refusal listener panicked")?
    }
}

/// The host's end of the link. The launcher kills the sandbox when it reads the end of it.
#[derive(Debug)]
struct Lifeline(Arc<Link>);

impl Lifeline {
    fn cut(&self) {
        _ = self.0.shutdown(Shutdown::Write);
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.cut();
    }
}

/// A launcher to listen to, time and reap. That takes a thread of its own, or a launcher with much
/// to report would wait for a host that waits for its output.
pub(super) struct Watch {
    pub process: process::Child,
    pub link: Arc<Link>,
    pub resolved: Arc<Resolved>,
    pub deadline: Option<Instant>,
}

impl Watch {
    /// `sent` is how sending the order went.
    pub fn start(
        mut self, sent: io::Result<()>, listener: Option<Listener>, max_output: usize,
    ) -> Result<Child> {
        let lifeline = Lifeline(Arc::clone(&self.link));
        let ends_all = self.resolved.enabled && !cfg!(target_os = "macos");
        if sent.is_err() {
            lifeline.cut();
        }
        let watcher = spawn(move || {
            let heard = self.listen(listener);
            _ = self.link.shutdown(Shutdown::Both);
            let status = self.process.wait().map_or_else(|e| e.to_string(), |s| s.to_string());
            match (heard, sent) {
                (_, Err(error)) if error.kind() == ErrorKind::Other => {
                    Err(error).context("cannot encode the policy")
                }
                (Ok(output), _) => output,
                (Err(_), _) => {
                    Err(Error::new(format_args!("vfsbox ended unexpectedly ({status})")))
                }
            }
        })?;
        Ok(Child {
            stdin: None,
            stdout: None,
            stderr: None,
            lifeline,
            watcher,
            max_output,
            ends_all,
        })
    }

    fn listen(&self, mut listener: Option<Listener>) -> io::Result<Result<Output>> {
        let (mut events, mut timed_out) = (BufReader::new(&*self.link), false);
        loop {
            if let Some(deadline) = self.deadline.filter(|_| !timed_out) {
                timed_out = !self.hears_before(deadline, &mut events)?;
                if timed_out {
                    self.link.shutdown(Shutdown::Write)?;
                }
            }
            match wire::read(&mut events)? {
                Event::Refused(record) => {
                    if let Some(listener) = &mut listener {
                        Refusal::all(&self.resolved, vec![record]).into_iter().for_each(listener);
                    }
                }
                Event::Failed(message) => return Ok(Err(Error::new(message))),
                Event::Ended(run, exit, records) => {
                    return Ok(Ok(Output {
                        run: run.to_string(),
                        exit,
                        timed_out: timed_out && exit != Exit::Code(0),
                        stdout: Vec::new(),
                        stderr: Vec::new(),
                        refusals: Refusal::all(&self.resolved, records),
                    }));
                }
            }
        }
    }

    fn hears_before(&self, deadline: Instant, events: &mut impl BufRead) -> io::Result<bool> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            self.link.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
            let heard = events.fill_buf().map(drop).map_err(|error| error.kind());
            self.link.set_read_timeout(None)?;
            match heard {
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {}
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    thread::Builder::new().name("vfsbox".into()).spawn(work).context("cannot start a thread")
}

/// Reads `stream` on a thread, which drops `reading` at its end.
fn collect(
    stream: Option<impl Read + Send + 'static>, limit: usize, reading: mpsc::Sender<()>,
) -> Result<Arc<Mutex<Ends>>> {
    let ends = Arc::new(Mutex::new(Ends { half: limit / 2, ..Ends::default() }));
    if let Some(mut stream) = stream {
        let ends = Arc::downgrade(&ends);
        spawn(move || {
            let (_reading, mut buffer) = (reading, vec![0; 64 << 10]);
            loop {
                match (stream.read(&mut buffer), ends.upgrade()) {
                    (Ok(length @ 1..), Some(ends)) => ends.lock().push(&buffer[..length]),
                    (Err(error), _) if error.kind() == ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
        })?;
    }
    Ok(ends)
}

/// The start and the end of a stream, which is where a command says what it does and how it went.
#[derive(Default)]
struct Ends {
    half: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    omitted: u64,
}

impl Ends {
    fn push(&mut self, bytes: &[u8]) {
        let (start, end) = bytes.split_at(bytes.len().min(self.half - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        let excess = self.end.len().saturating_sub(self.half);
        self.end.drain(..excess);
        self.omitted += excess as u64;
    }

    fn take(&mut self) -> Vec<u8> {
        let Self { mut start, end, omitted, .. } = std::mem::take(self);
        if omitted > 0 {
            start.extend(format!("\n[{omitted} bytes omitted]\n").bytes());
        }
        start.extend(end);
        start
    }
}
