//! The process that keeps a view mounted and warm between runs, and how launchers talk to it.
//!
//! The first run of a policy starts its server; later ones find its socket by the plan's digest.

mod client;
mod plan;
mod runs;
mod serve;
mod witness;

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::process::Uid;
use serde::{Deserialize, Serialize};

pub(crate) use self::client::{Connection, Heard};
pub use self::client::{stop, views};
pub(crate) use self::plan::Plan;
pub use self::serve::main;
use crate::audit::{self, Record, RunId};

/// The subcommand that makes the `vfsbox` binary a server.
pub const SUBCOMMAND: &str = "serve-view";

/// Fails unless a process of `user` is at the other end. Under `sudo -E` or `su` the runtime
/// folder may be someone else's, and a launcher enters whatever namespaces it is handed.
fn require_peer(stream: &UnixStream, user: Uid) -> io::Result<()> {
    if rustix::net::sockopt::socket_peercred(stream)?.uid == user {
        return Ok(());
    }
    Err(io::Error::other("it belongs to another user; set HOME and XDG_RUNTIME_DIR to your own"))
}

/// A view that is mounted now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewStatus {
    /// Its name for [`stop`].
    pub id: String,
    /// Its server's process.
    pub pid: u32,
    /// The workspace of its latest run.
    pub workspace: String,
    /// How long it has had no run.
    pub idle: Option<Duration>,
    /// The commands that are running in it.
    pub runs: Vec<RunStatus>,
}

/// A command that is running now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStatus {
    /// Its id in the log, and its name for [`stop`].
    pub run: RunId,
    /// Its launcher's process.
    pub pid: u32,
    /// The server's name, for `mcp` and `lsp`.
    pub name: Option<String>,
    /// The program, without its arguments, which may hold secrets.
    pub program: String,
    /// Its workspace.
    pub workspace: String,
    /// When it started.
    pub started: jiff::Timestamp,
    /// The settings that a server started with.
    pub settings: Option<Box<crate::settings::Snapshot>>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Request {
    /// Answered by [`Reply::Joined`]. The run lasts until `Finish`, or until the connection closes.
    Join {
        run: RunStatus,
        log: audit::Options,
        live: bool,
    },
    Finish,
    Status,
    StopRun(RunId),
    Stop {
        only_if_idle: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
enum Reply {
    /// The view is mounted, or this is why not.
    Started(Result<(), String>),
    /// The view is up to date. Its namespaces follow.
    Joined,
    /// A new refusal, for a run that asked to hear of them live.
    Refused(Record),
    Finished(Vec<Record>),
    Status(ViewStatus),
    /// The run is to end, since someone asked for that.
    Stopped,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_users_process_is_not_spoken_to() {
        let ((stream, _peer), own) = (UnixStream::pair().unwrap(), rustix::process::geteuid());
        assert!(require_peer(&stream, own).is_ok());
        assert!(require_peer(&stream, Uid::from_raw(own.as_raw() + 1)).is_err());
    }
}
