//! Finding, starting and asking servers.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use vfsbox_linux::Namespaces;

use super::{Plan, Reply, Request, RunStatus, SUBCOMMAND, ViewStatus};
use crate::audit::{self, Record};
use crate::dirs::{self, Dirs};
use crate::error::{Context, Error, Result};
use crate::text::show;
use crate::wire;

const EXTENSION: &str = "view";
/// A server may go idle and exit between being found and being joined.
const ATTEMPTS: usize = 5;
/// How long a listing waits for one server.
const PATIENCE: Duration = Duration::from_secs(5);

/// The folder of servers' sockets.
#[derive(Debug)]
pub(super) struct Sockets(File);

impl Sockets {
    pub fn open(dirs: &Dirs) -> Result<Self> {
        let folder = File::open(&dirs.runtime).or_else(|_| {
            dirs::create_private(&dirs.runtime)?;
            File::open(&dirs.runtime).context(format_args!("cannot open {}", show(&dirs.runtime)))
        });
        folder.map(Self)
    }

    /// By way of the descriptor, since a socket's path must fit in 108 bytes.
    pub fn path(&self, id: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{id}.{EXTENSION}", self.0.as_raw_fd()).into()
    }

    pub fn ids(&self) -> Vec<String> {
        let entries = self.path("").parent().and_then(|folder| folder.read_dir().ok());
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        let id = |path: PathBuf| Some(path.file_stem()?.to_str()?.to_owned());
        paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).filter_map(id).collect()
    }

    /// Runs `action` while no other process starts a server or removes a socket.
    fn alone<T>(&self, action: impl FnOnce() -> T) -> io::Result<T> {
        self.0.lock()?;
        let result = action();
        self.0.unlock().map(|()| result)
    }

    /// Sends one request to a server. A socket that none listens on is removed.
    pub fn ask(&self, id: &str, request: &Request) -> io::Result<UnixStream> {
        let path = self.path(id);
        let is_stale = |error: &io::Error| error.kind() == ErrorKind::ConnectionRefused;
        let stream = match UnixStream::connect(&path) {
            Err(error) if is_stale(&error) => self.alone(|| {
                UnixStream::connect(&path)
                    .inspect_err(|error| drop(is_stale(error).then(|| std::fs::remove_file(&path))))
            })?,
            connected => connected,
        }?;
        stream.set_read_timeout(Some(PATIENCE))?;
        wire::write(&stream, request).map(|()| stream)
    }

    pub fn statuses(&self) -> Vec<ViewStatus> {
        let status = |id: String| match wire::read(self.ask(&id, &Request::Status).ok()?) {
            Ok(Reply::Status(status)) => Some(status),
            _ => None,
        };
        self.ids().into_iter().filter_map(status).collect()
    }
}

/// The views that this user has mounted, and what runs in them.
pub fn views(dirs: &Dirs) -> Result<Vec<ViewStatus>> {
    Ok(if dirs.runtime.exists() { Sockets::open(dirs)?.statuses() } else { Vec::new() })
}

/// Ends the run or the view whose id starts with `id`, or with none, every view.
pub fn stop(dirs: &Dirs, id: Option<&str>) -> Result<()> {
    let mut chosen = Vec::new();
    for view in views(dirs)? {
        let named = |name: &str| id.is_some_and(|id| name.starts_with(id));
        let runs = view.runs.iter().filter(|run| named(&run.run.to_string()));
        chosen.extend(runs.map(|run| (view.id.clone(), Request::StopRun(run.run))));
        if id.is_none() || named(&view.id) {
            chosen.push((view.id, Request::Stop { only_if_idle: false }));
        }
    }
    if let Some(id) = id.filter(|_| chosen.len() != 1) {
        let problem =
            if chosen.is_empty() { "no run or view" } else { "more than one run or view" };
        return Err(Error::new(format_args!("{problem} has the id {}; see vfsbox ps", show(id))));
    }
    for (view, request) in chosen {
        // The server closes the connection when it is done. One that is gone needs no stopping.
        if let Ok(mut stream) = Sockets::open(dirs)?.ask(&view, &request) {
            let _ = io::copy(&mut stream, &mut io::sink());
        }
    }
    Ok(())
}

/// A run's hold on a view.
#[derive(Debug)]
pub struct Connection(UnixStream);

/// What a server says to a run.
#[derive(Debug)]
pub enum Heard {
    /// One new refusal.
    Refused(Record),
    /// All of the run's refusals.
    Finished(Vec<Record>),
}

impl Connection {
    /// Joins the view of `plan`, starting its server if there is none or if it is not to be kept.
    /// When this returns, the view shows every change that was made before the call.
    pub fn join(
        plan: &Plan, keep: bool, run: RunStatus, log: audit::Options, live: bool,
    ) -> Result<(Self, Namespaces)> {
        let id = if keep {
            plan.id()?
        } else {
            format!("{:032x}", fastrand::u128(..) ^ u128::from(run.pid))
        };
        let (sockets, request) = (Sockets::open(&plan.dirs)?, Request::Join { run, log, live });
        let path = sockets.path(&id);
        let mut joined = Err(ErrorKind::NotFound.into());
        for _ in 0..ATTEMPTS {
            let connect_or_start =
                || UnixStream::connect(&path).or_else(|_| start(plan, &id, keep, &path));
            let stream = match UnixStream::connect(&path) {
                Ok(stream) => stream,
                Err(_) if keep => {
                    sockets.alone(connect_or_start).context("cannot lock the runtime folder")??
                }
                Err(_) => connect_or_start()?,
            };
            joined = Self::enter(stream, &request);
            if joined.is_ok() {
                break;
            }
        }
        joined.context("cannot join the view server")
    }

    fn enter(stream: UnixStream, request: &Request) -> io::Result<(Self, Namespaces)> {
        super::require_peer(&stream, rustix::process::geteuid())?;
        wire::write(&stream, request)?;
        let Reply::Joined = wire::read(&stream)? else { return Err(ErrorKind::InvalidData.into()) };
        let (_, fds) = vfsbox_linux::socket::receive(&stream, &mut [0])?;
        let fds: [OwnedFd; 2] = fds.try_into().map_err(|_| ErrorKind::UnexpectedEof)?;
        Ok((Self(stream), Namespaces(fds)))
    }

    /// Says that the run's processes are gone. The server answers with [`Heard::Finished`].
    pub fn finish(&self) -> Result<()> {
        wire::write(&self.0, &Request::Finish).map_err(|_| lost())
    }

    pub fn hear(&self) -> Result<Heard> {
        match wire::read(&self.0) {
            Ok(Reply::Refused(record)) => Ok(Heard::Refused(record)),
            Ok(Reply::Finished(records)) => Ok(Heard::Finished(records)),
            Ok(Reply::Stopped) => Err(Error::new("the run was ended by vfsbox stop")),
            _ => Err(lost()),
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn lost() -> Error {
    Error::new("the view server died, so the command was ended; run it again to start a new one")
}

/// Starts a server, and gives the connection that is its standard input once it listens at `path`.
fn start(plan: &Plan, id: &str, keep: bool, path: &Path) -> Result<UnixStream> {
    let _ = std::fs::remove_file(path);
    let started = UnixStream::pair().and_then(|(ours, theirs)| {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("vfsbox").arg(SUBCOMMAND).env_clear();
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        drop(command);
        wire::write(&ours, &(plan, id, keep))?;
        Ok((wire::read(&ours)?, ours))
    });
    match started.context("cannot start the view server")? {
        (Reply::Started(Ok(())), stream) => Ok(stream),
        (Reply::Started(Err(why)), _) => Err(Error::new(why)),
        _ => Err(lost()),
    }
}
