//! The Linux back end: a view from the server, and namespaces of the run's own.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use vfsbox_linux::{Event, Sandbox, Spec};

use super::{Exit, Launch};
use crate::audit::Record;
use crate::error::{Context, Error, Result};
use crate::net::{Proxy, Serving};
use crate::server::{Connection, Heard, Plan, RunStatus};

/// Above the ephemeral range, and no port that a development server would choose.
const PROXY_PORT: u16 = 61080;

fn serve(mut proxy: Proxy, listener: TcpListener, launch: &Launch) -> Result<Serving> {
    let inside = listener.try_clone().context("cannot start the proxy")?;
    proxy.inside = Some(Box::new(move |address| {
        vfsbox_linux::socket_beside(&inside, address.is_ipv6()).map_err(io::Error::other)
    }));
    proxy.serve(listener, launch.on_denial())
}

/// Gives how the command ended, and the refusals that the view recorded.
pub(super) fn confined(mut launch: Launch, keep_view: bool) -> Result<(Exit, Vec<Record>)> {
    let stdin = launch.job.stdin.take();
    let Launch { resolved, job, .. } = &launch;
    // Where the host's abstract sockets cannot be scoped out, its network cannot be shared.
    let shares_network = resolved.network.is_open() && vfsbox_linux::can_scope_sockets();
    let mut proxy = (!shares_network)
        .then(|| Proxy::prepare(resolved, PROXY_PORT, "/dev/shm".as_ref()))
        .transpose()?;
    let status = RunStatus {
        run: launch.run,
        pid: std::process::id(),
        name: job.name.clone(),
        program: job.command[0].to_string_lossy().into(),
        workspace: resolved.workspace.to_string_lossy().into(),
        started: jiff::Timestamp::now(),
        settings: resolved.snapshot.clone().map(Box::new),
    };
    let (server, namespaces) = Connection::join(
        &Plan::new(resolved),
        keep_view,
        status,
        resolved.log_options(),
        job.observer.is_some(),
    )?;

    let env = proxy.as_ref().map_or(&resolved.env, |proxy| &proxy.env);
    let env: Vec<OsString> =
        env.iter().map(|(name, value)| [&**name, value].join("=".as_ref())).collect();
    let own = (io::stdin(), io::stdout(), io::stderr());
    let spec = Spec {
        command: &job.command,
        env: &env,
        cwd: &resolved.cwd,
        stdio: [stdin.as_ref().map_or(own.0.as_fd(), AsFd::as_fd), own.1.as_fd(), own.2.as_fd()],
        files: proxy.as_ref().map_or(&[], |proxy| &proxy.files),
        port: proxy.as_ref().map(|proxy| proxy.port),
    };
    let mut sandbox = Sandbox::start(&namespaces, &spec).map_err(Error::new)?;
    job.kill_switch.arm(sandbox.killer());

    let hear = || match server.hear()? {
        Heard::Refused(record) => {
            Ok::<_, Error>(job.observer.as_ref().inspect(|observer| observer(&record)).and(None))
        }
        Heard::Finished(records) => Ok(Some(records)),
    };
    let mut _serving = None;
    let exit = loop {
        match sandbox.next(server.as_fd()).map_err(Error::new)? {
            Event::Listening(listener) => {
                _serving = proxy.take().map(|proxy| serve(proxy, listener, &launch)).transpose()?;
            }
            Event::Readable => drop(hear()?),
            Event::ExecFailed(error) => break Exit::unstarted(&error),
            Event::Ended(status) => break Exit::of(status),
        }
    };
    server.finish()?;
    loop {
        if let Some(refusals) = hear()? {
            return Ok((exit, refusals));
        }
    }
}

pub(super) fn unconfined(Launch { resolved, job, .. }: Launch) -> Result<Exit> {
    vfsbox_linux::hear_children().context("cannot watch the command")?;
    match super::command(resolved, &job.command[0], job.stdin).args(&job.command[1..]).spawn() {
        Ok(mut child) => {
            let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
            let process = process.context("cannot watch the command")?;
            job.kill_switch.arm(move || _ = pidfd_send_signal(&process, Signal::KILL));
            let status = vfsbox_linux::wait_forwarding(&mut child);
            status.map(Exit::of).context("cannot wait for the command")
        }
        Err(error) => Ok(Exit::unstarted(&error)),
    }
}
