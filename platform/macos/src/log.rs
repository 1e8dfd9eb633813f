//! The unified log, as lines of JSON. Only administrators may read it.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

fn log(action: &str, predicate: &str) -> Command {
    let mut command = Command::new("/usr/bin/log");
    command.args([action, "--style", "ndjson", "--predicate", predicate]).stdin(Stdio::null());
    command
}

/// The events that `predicate` selects among those of the last `period`.
pub fn show(predicate: &str, period: Duration) -> io::Result<String> {
    let minutes = format!("{}m", period.as_secs() / 60 + 1);
    let output = log("show", predicate).args(["--last", &minutes]).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A running `log stream`. Dropping it ends its lines.
pub struct Stream(Child);

/// Events as they happen. Those of the first moments are missed.
pub fn stream(predicate: &str) -> io::Result<(Stream, impl Iterator<Item = String> + use<>)> {
    let (reader, writer) = io::pipe()?;
    // In a group of its own, it outlives a Ctrl-C that the command survives.
    let child =
        log("stream", predicate).stdout(writer).stderr(Stdio::null()).process_group(0).spawn()?;
    Ok((Stream(child), BufReader::new(reader).lines().map_while(Result::ok)))
}

impl Drop for Stream {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
