//! The server's life: mount, answer launchers, exit when idle.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{getegid, geteuid};
use vfsbox_linux::{Keeper, Namespaces};

use super::client::Sockets;
use super::runs::{Run, Runs};
use super::witness::Witness;
use super::{Plan, Reply, Request, RunStatus, ViewStatus};
use crate::audit::{self, Log, Recorder};
use crate::error::{Context, Error, Result};
use crate::view::fuse::{Served, spawn};
use crate::view::{Coherence, View, perform_echoes};
use crate::wire;

const IDLE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// A new server ends the idle ones beyond this many, longest idle first.
const MAX_IDLE_VIEWS: usize = 8;
const MAX_WAITING: usize = 3;
/// How often the counts of repeated refusals are brought up to date in the log.
const FLUSH: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

struct Server {
    id: String,
    keep: bool,
    log: Log,
    sockets: Sockets,
    listener: UnixListener,
    /// How many threads wait for a launcher.
    waiting: AtomicUsize,
    served: Arc<Served>,
    keeper: Keeper,
    namespaces: Namespaces,
    runs: Arc<Runs>,
    witness: Arc<Witness>,
}

/// Serves the view whose plan comes down standard input, which is a connection to its first launcher.
pub fn main() -> Result<()> {
    vfsbox_linux::become_daemon(c"vfsbox").map_err(Error::new)?;
    // A thread that ended would leave its requests unanswered.
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    let (plan, id, keep) =
        wire::read(Unbuffered(io::stdin())).context("this command is for vfsbox's own use")?;
    let started = Server::start(&plan, id, keep);
    let first = take_stdin().context("cannot reach the launcher")?;
    let reply = Reply::Started(started.as_ref().map(drop).map_err(Error::to_string));
    wire::write(&first, &reply).context("cannot reach the launcher")?;

    let server = started?;
    let this = server.clone();
    spawn("launcher", move || this.listen(Some(first))).context("cannot start a thread")?;
    server.end_surplus_views();
    server.runs.wait_until_closed(IDLE_LIMIT);
    let _ = std::fs::remove_file(server.sockets.path(&server.id));
    for run in server.runs.all() {
        run.recorder.finish();
        run.tell(Reply::Stopped);
    }
    server.keeper.stop();
    Ok(())
}

/// Reads no further than it is asked to.
struct Unbuffered<F>(F);

impl<F: AsFd> io::Read for Unbuffered<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

fn take_stdin() -> io::Result<UnixStream> {
    let stream = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(io::stdout())?;
    Ok(stream.into())
}

impl Server {
    fn start(plan: &Plan, id: String, keep: bool) -> Result<Arc<Self>> {
        let layout = plan.layout();
        let errands = |stream| {
            let own_id = rustix::thread::gettid().as_raw_pid().unsigned_abs();
            let _ = perform_echoes(&stream, own_id, vfsbox_linux::watched_inodes);
        };
        let (keeper, device, actor) = Keeper::start(&layout, errands).map_err(Error::new)?;
        let mount_points: Vec<_> = layout.mount_points().map(Into::into).collect();
        let only_owner =
            (!vfsbox_linux::maps_all_ids()).then(|| (geteuid().as_raw(), getegid().as_raw()));
        let runs = Arc::new(Runs::new());
        let witness = Arc::new(Witness::new(runs.clone()));

        let serve = || {
            let view =
                View::new(plan.policy.clone(), &plan.tmp, only_owner, Some(Coherence::new()?))?;
            let witness = witness.clone();
            Served::start(
                view,
                device,
                mount_points.clone(),
                Box::new(move |view, thread, denial| witness.record(view, thread, denial)),
            )
        };
        let served = serve().context("cannot serve the view")?;
        let namespaces = keeper.namespaces().map_err(Error::new)?;
        let view = served.view.clone();
        (view
            .hire_actor(actor, mount_points)
            .and_then(|direct| spawn("echoes", move || direct(&view))))
        .context("cannot start to replay events")?;

        let (log, sockets) = (Log::open(&plan.dirs)?, Sockets::open(&plan.dirs)?);
        let listener =
            UnixListener::bind(sockets.path(&id)).context("cannot listen in the runtime folder")?;
        Ok(Arc::new(Self {
            id,
            keep,
            log,
            sockets,
            served,
            keeper,
            namespaces,
            runs,
            witness,
            listener,
            waiting: 1.into(),
        }))
    }

    fn end_surplus_views(&self) {
        if self.sockets.ids().len() > MAX_IDLE_VIEWS {
            let mut idle: Vec<_> =
                self.sockets.statuses().into_iter().filter(|view| view.idle.is_some()).collect();
            idle.sort_by_key(|view| view.idle);
            for view in idle.iter().skip(MAX_IDLE_VIEWS) {
                let _ = self.sockets.ask(&view.id, &Request::Stop { only_if_idle: true });
            }
        }
    }

    /// Attends to `first`, then to one launcher after another. It starts a thread like itself when
    /// none would be left waiting, so that a launch seldom waits for a new one.
    fn listen(self: Arc<Self>, mut first: Option<UnixStream>) {
        loop {
            let accepted =
                first.take().map_or_else(|| Ok(self.listener.accept()?.0), io::Result::Ok);
            let Ok(stream) = accepted else {
                std::thread::sleep(Duration::from_millis(10));
                continue;
            };
            if self.waiting.fetch_sub(1, SeqCst) == 1 {
                let this = self.clone();
                self.waiting.fetch_add(1, SeqCst);
                if spawn("launcher", move || this.listen(None)).is_err() {
                    self.waiting.fetch_sub(1, SeqCst);
                }
            }
            self.attend(&stream);
            let one_more = |waiting| (waiting < MAX_WAITING).then_some(waiting + 1);
            if self.waiting.fetch_update(SeqCst, SeqCst, one_more).is_err() {
                return;
            }
        }
    }

    fn attend(&self, stream: &UnixStream) {
        match super::require_peer(stream, geteuid()).and_then(|()| wire::read(stream)) {
            Ok(Request::Join { run, log, live }) => drop(self.host(stream, run, log, live)),
            Ok(Request::Status) => return drop(wire::write(stream, &Reply::Status(self.status()))),
            Ok(Request::StopRun(id)) => {
                self.runs
                    .all()
                    .iter()
                    .filter(|run| run.status.run == id)
                    .for_each(|run| run.tell(Reply::Stopped));
            }
            // The connection closes as the process exits.
            Ok(Request::Stop { only_if_idle }) if self.runs.close(only_if_idle) => loop {
                std::thread::park();
            },
            _ => {}
        }
        if !self.keep {
            self.runs.close(true);
        }
    }

    fn status(&self) -> ViewStatus {
        let (workspace, idle) = self.runs.activity();
        let runs = self.runs.all().iter().map(|run| run.status.clone()).collect();
        ViewStatus { id: self.id.clone(), pid: std::process::id(), workspace, idle, runs }
    }

    /// Sees one run through.
    fn host(
        &self, stream: &UnixStream, status: RunStatus, options: audit::Options, live: bool,
    ) -> io::Result<()> {
        let recorder =
            Recorder::new(&self.log.clone().with(options), status.run, status.name.clone());
        let (queue, queued) = std::sync::mpsc::channel();
        let run = Arc::new(Run {
            status,
            recorder,
            launcher: stream.try_clone()?.into(),
            live: live.then_some(queue),
        });
        let view = &self.served.view;
        // Nothing may be said to the launcher before it has its namespaces.
        let launcher = run.launcher.lock();
        if !self.runs.add(&run) {
            return Ok(());
        }
        view.catch_up();
        view.set_listening(true);
        let fds = self.namespaces.0.each_ref().map(AsFd::as_fd);
        let joined = wire::write(stream, &Reply::Joined).and_then(|()| {
            vfsbox_linux::socket::send(stream, &[IoSlice::new(&[0])], &fds).map(drop)
        });
        drop(launcher);
        let relay = |to: UnixStream| {
            spawn("live", move || {
                drop(queued.iter().try_for_each(|reply| wire::write(&to, &reply)))
            })
        };
        let joined =
            joined.and_then(|()| if live { stream.try_clone().and_then(relay) } else { Ok(()) });

        while joined.is_ok()
            && poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&FLUSH)) == Ok(0)
        {
            run.recorder.flush();
        }
        // Its next word is `Finish`, unless it has died.
        let finish = joined.and_then(|()| wire::read::<Request>(stream));
        self.served.await_closes();
        let records = run.recorder.finish();
        self.runs.remove(&run, || view.set_listening(false));
        run.tell(Reply::Finished(records));
        self.witness.forget_threads();
        if live && finish.is_ok() {
            // The answer is only queued, and a view that is not kept ends when this returns.
            let _ = io::copy(&mut { stream }, &mut io::sink());
        }
        finish.map(drop)
    }
}
