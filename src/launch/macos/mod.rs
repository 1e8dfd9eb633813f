//! The macOS back end: the command under a Seatbelt profile, and its refusals from the unified log.

mod mount;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use vfsbox_macos::log;

use self::mount::Mounted;
use super::{Exit, KillSwitch, Launch};
use crate::audit::{Denial, Record};
use crate::dirs::create_private;
use crate::error::{Context, Error, Result};
use crate::net::Proxy;
use crate::policy::Policy;
use crate::resolve::canonical;
use crate::seatbelt::{Canary, Confinement, Network, report};
use crate::settings::Switch;

/// Gives how the command ended. Refusals go to the launch's own recorder, and no view is kept.
pub(super) fn confined(mut launch: Launch, _keep_view: bool) -> Result<(Exit, Vec<Record>)> {
    const NO_FOLDER: &str = "cannot make the run's folder";
    let stdin = launch.job.stdin.take();
    let resolved = launch.resolved;
    super::links::require_single_names(&resolved.policy)?;
    create_private(&resolved.dirs.runtime)?;
    let run_dir = tempfile::tempdir_in(canonical(&resolved.dirs.runtime)).context(NO_FOLDER)?;
    let (run_dir, tmp) = (run_dir.path(), canonical(&resolved.tmp));
    let canary = Canary::at(run_dir);
    File::create(&canary.unreadable).context(NO_FOLDER)?;

    let proxy = (!resolved.network.is_open()).then(|| proxy(&launch, run_dir)).transpose()?;
    let mut env = proxy.as_ref().map_or(&resolved.env, |(proxy, _)| &proxy.env).clone();
    for name in ["TMPDIR", "TMP", "TEMP"].map(OsString::from) {
        if env.get(&name).map_or(name == "TMPDIR", |value| value == "/tmp") {
            env.insert(name, tmp.clone().into());
        }
    }
    let view = Mounted::if_wanted(&launch)?;
    let cwd = view.as_ref().map_or_else(|| resolved.cwd.clone(), |view| view.inside(&resolved.cwd));
    if view.is_some() {
        env.insert("PWD".into(), cwd.clone().into());
    }

    let (tag, with_secrets) = (format!("vfsbox:{}", launch.run), resolved.blanked());
    let profile = Confinement {
        policy: &resolved.policy,
        has_no_secrets: &|file| !with_secrets.iter().any(|other| other == file),
        tmp: &tmp,
        run_dir,
        view: view.as_ref().map(Mounted::workspace),
        sockets: &resolved.sockets,
        network: proxy.as_ref().map_or(Network::Open, |(proxy, _)| Network::Proxy(proxy.port)),
        keychain: resolved.sources.switch(Switch::KeychainAccess).on,
        tag: &tag,
    }
    .compile()?;

    let Canary { unreadable, unwritable, passed } = &canary;
    let files = vfsbox_macos::Canary { unreadable, unwritable, passed };
    let mut command = vfsbox_macos::sandboxed(&profile.arguments(), &files, &launch.job.command)
        .context("cannot list open files")?;
    command.current_dir(cwd).env_clear().envs(&env);
    stdin.map(|stdin| command.stdin(stdin));

    let reports = Reports {
        tag,
        policy: &resolved.policy,
        run_dir: run_dir.to_owned(),
        heard: Mutex::default(),
        on_denial: launch.on_denial(),
    };
    let status = reports.during(launch.job.observer.is_some(), || {
        let mut child = command.spawn().context("cannot start /usr/bin/sandbox-exec")?;
        let serving = proxy.map(|(proxy, listener)| proxy.serve(listener, launch.on_denial()));
        let _serving = serving.transpose().inspect_err(|_| _ = child.kill())?;
        wait(&mut child, &launch.job.kill_switch)
    })?;
    if !passed.exists() {
        return Err(Error::new(format_args!(
            "Seatbelt did not confine the sandbox ({status}), so the command was not started; \
             a sandbox cannot start inside another"
        )));
    }
    Ok((Exit::of(status), Vec::new()))
}

fn wait(child: &mut Child, switch: &KillSwitch) -> Result<ExitStatus> {
    // The number may be another process's once this one has been waited for.
    let pid = Arc::new(Pid::from_child(child));
    let live = Arc::downgrade(&pid);
    switch.arm(move || _ = live.upgrade().map(|pid| kill_process(*pid, Signal::KILL)));
    vfsbox_macos::wait(child).context("cannot wait for the command")
}

fn proxy(launch: &Launch, run_dir: &Path) -> Result<(Proxy, TcpListener)> {
    const NO_PROXY: &str = "cannot set the proxy up";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(NO_PROXY)?;
    let port = listener.local_addr().context(NO_PROXY)?.port();
    let proxy = Proxy::prepare(launch.resolved, port, run_dir)?;
    proxy.files.iter().try_for_each(|(file, bytes)| fs::write(file, bytes)).context(NO_PROXY)?;
    Ok((proxy, listener))
}

/// One run's reports in the unified log.
struct Reports<'a, F> {
    tag: String,
    policy: &'a Policy,
    run_dir: PathBuf,
    heard: Mutex<HashSet<(u64, OsString)>>,
    on_denial: F,
}

impl<F: Fn(Denial) + Sync> Reports<'_, F> {
    /// Records what is refused during `run`: as it happens if `live`, and in any case afterwards,
    /// since a stream misses its first and last moments.
    fn during<T>(&self, live: bool, run: impl FnOnce() -> T) -> T {
        let (predicate, started) = (report::predicate(&self.tag), SystemTime::now());
        let ended = std::thread::scope(|scope| {
            let _stream =
                live.then(|| log::stream(&predicate).ok()).flatten().map(|(stream, lines)| {
                    scope.spawn(|| lines.for_each(|line| self.hear(&line)));
                    stream
                });
            run()
        });
        match log::show(&predicate, started.elapsed().unwrap_or_default()) {
            Ok(lines) => lines.lines().for_each(|line| self.hear(line)),
            Err(error) => eprintln!("vfsbox: refusals are not logged: {error}"),
        }
        ended
    }

    fn hear(&self, line: &str) {
        let Some(report) = report::parse(line, &self.tag, self.policy) else { return };
        let path: &OsStr = &report.denial.path;
        let is_canary = Path::new(path).starts_with(&self.run_dir);
        if !is_canary && self.heard.lock().insert((report.time, path.to_owned())) {
            (0..report.count).for_each(|_| (self.on_denial)(report.denial.clone()));
        }
    }
}

pub(super) fn unconfined(Launch { resolved, job, .. }: Launch) -> Result<Exit> {
    match super::command(resolved, &job.command[0], job.stdin).args(&job.command[1..]).spawn() {
        Ok(mut child) => wait(&mut child, &job.kill_switch).map(Exit::of),
        Err(error) => Ok(Exit::unstarted(&error)),
    }
}
