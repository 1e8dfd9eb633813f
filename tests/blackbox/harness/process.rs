//! Child processes with deadlines, and checks of how they ended.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde_json::Value;

use super::{PATIENCE, eventually};

/// Ways to run a [`Command`] that fail the test when it hangs.
pub trait Run {
    /// Starts it with a pipe for its input.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    fn run(&mut self) -> Ran;

    /// Runs it to its end on this input.
    #[track_caller]
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut running = self.start();
        running.send(input);
        running.finish()
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Running {
        Running::spawn(self.stdin(Stdio::piped()))
    }

    #[track_caller]
    fn run(&mut self) -> Ran {
        Running::spawn(self).finish()
    }
}

/// A process that is killed when dropped.
pub struct Running {
    /// For its id, or to kill it.
    pub child: Child,
    command: String,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    patience: Duration,
}

impl Running {
    /// Starts `command` with its streams as they are set.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let shown = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{shown}: {error}"));
        let (stdout, stderr) = (lines(child.stdout.take()), lines(child.stderr.take()));
        Self { child, command: shown, stdout, stderr, patience: PATIENCE }
    }

    /// Allows each wait this long instead of [`PATIENCE`].
    #[must_use]
    pub fn within(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Writes to its input. That it has stopped reading shows in what it prints.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.child.stdin.as_mut().expect("an open input").write_all(input.as_ref());
    }

    /// The next line of its output, without the line's end.
    #[track_caller]
    pub fn line(&self) -> String {
        self.next(&self.stdout).trim_end_matches(['\r', '\n']).into()
    }

    /// The next line of its error stream, without the line's end.
    #[track_caller]
    pub fn error_line(&self) -> String {
        self.next(&self.stderr).trim_end_matches(['\r', '\n']).into()
    }

    /// Closes its input, and waits for its end and for the end of both its streams.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + self.patience;
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|stream| {
            let mut text = String::new();
            loop {
                match stream.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                    Ok(line) => text += &line,
                    Err(RecvTimeoutError::Disconnected) => break text,
                    Err(RecvTimeoutError::Timeout) => self.give_up(&format!("hangs after {text}")),
                }
            }
        });
        let status = eventually("the process ends", || self.child.try_wait().unwrap());
        Ran { command: std::mem::take(&mut self.command), status, stdout, stderr }
    }

    #[track_caller]
    fn next(&self, stream: &Receiver<String>) -> String {
        match stream.recv_timeout(self.patience) {
            Ok(line) => line,
            Err(error) => self.give_up(&format!("printed no line: {error}")),
        }
    }

    #[track_caller]
    fn give_up(&self, what: &str) -> ! {
        let wait = || self.stderr.recv_timeout(Duration::from_millis(200)).ok();
        let stderr: String = std::iter::from_fn(wait).take(100).collect();
        panic!("`{}` {what}\n--- stderr\n{stderr}", self.command)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    if let Some(mut stream) = stream.map(BufReader::new) {
        thread::spawn(move || {
            let mut line = Vec::new();
            while stream.read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
                && sender.send(String::from_utf8_lossy(&line).into()).is_ok()
            {
                line.clear();
            }
        });
    }
    receiver
}

/// A command that has ended. Its checks print all of it when they fail.
#[derive(Debug)]
pub struct Ran {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its output.
    pub stdout: String,
    /// Its error stream.
    pub stderr: String,
}

impl Ran {
    /// Checks that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.code(0)
    }

    /// Checks its status.
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected status {code}: {self}");
        self
    }

    /// Checks that the command failed by itself, which a failed launch would only resemble.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(matches!(self.status.code(), Some(1..125)), "expected a failure: {self}");
        self
    }

    /// Checks that it succeeded with exactly this output.
    #[track_caller]
    pub fn prints(self, stdout: &str) -> Self {
        assert!(self.stdout == stdout, "expected the output {stdout:?}: {self}");
        self.ok()
    }

    /// Checks that its error stream contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr: {self}");
        self
    }

    /// Its output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// Its output as one JSON value a line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let values: Result<_, _> = self.stdout.lines().map(serde_json::from_str).collect();
        values.unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(f, "`{command}` ended with {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// A `bash` that keeps its state from one script to the next.
pub struct Shell(pub Running);

impl Shell {
    /// Starts `command`, which runs `bash`, and waits until it answers.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut shell = Self(command.start());
        shell.run("true").ok();
        shell
    }

    /// Runs `script` in the shell.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> Ran {
        const END: char = '\x1e';
        self.0.send(format!("{{ {script}\n}} </dev/null; echo \"{END}$?\"; echo {END} >&2\n"));
        let [stdout, stderr] = [&self.0.stdout, &self.0.stderr].map(|stream| {
            let mut text = String::new();
            while !text.contains(END) {
                text += &self.0.next(stream);
            }
            text
        });
        let (stdout, code) = stdout.split_once(END).unwrap();
        Ran {
            command: script.into(),
            status: exit_status(code.trim().parse().unwrap()),
            stdout: stdout.into(),
            stderr: stderr.split_once(END).unwrap().0.into(),
        }
    }

    /// Ends the shell, and with it the run.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        self.0.send("exit 0\n");
        self.0.finish().ok()
    }
}

fn exit_status(code: u8) -> ExitStatus {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::from_raw(i32::from(code) << 8);
    #[cfg(windows)]
    return std::os::windows::process::ExitStatusExt::from_raw(code.into());
}
