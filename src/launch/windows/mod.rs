//! The Windows back end: the command in an AppContainer of its own, on a ProjFS view.

mod program;
mod source;

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::os::windows::io::AsHandle;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::sync::Arc;

use vfsbox_windows::projfs::{Library, Projection};
use vfsbox_windows::{Container, Spawn, killer, path_of};

use self::program::Program;
use self::source::Answers;
use super::{Exit, Launch};
use crate::audit::{Op, Record};
use crate::error::{Context, Error, Result};
use crate::os;
use crate::policy::network::NetworkPolicy;
use crate::projection::{Layout, Provider, Unsaved, abandoned};
use crate::text::show;

/// Gives how the command ended. Refusals go to the launch's own recorder, and no view is kept.
pub(super) fn confined(launch: Launch, _keep_view: bool) -> Result<(Exit, Vec<Record>)> {
    let resolved = launch.resolved;
    super::links::require_single_names(&resolved.policy)?;
    let network = may_connect(&resolved.network)?;
    if let Some(rule) = Layout::unenforceable(&resolved.policy, &os::system_trees()) {
        let target = rule.written.as_deref().map_or_else(|| rule.target.to_path(), Into::into);
        return Err(Error::new(format_args!(
            "cannot deny {} ({}): every AppContainer can read Windows and Program Files; \
             narrow the rule, or move the files",
            show(&target),
            rule.source.label()
        )));
    }
    let library = Library::load().context("ProjFS is not enabled")?;

    let runs = resolved.dirs.state.join("unsaved");
    for run in abandoned(&runs, path_of) {
        for copy in &run.kept {
            eprintln!("vfsbox: a run was killed before it saved what is now {}", show(copy));
        }
        _ = Container::delete(&run.name.to_string_lossy());
    }
    let name = format!("vfsbox.{}", launch.run);
    let container = Container::create(&name).context("cannot create an AppContainer")?;
    // Each character here comes out of the 260 that many programs allow a path.
    let root = container.folder.join("v");
    let layout = Layout::new(&resolved.policy, &root, os::system_trees());
    let provider = fs::create_dir(&root)
        .and_then(|()| Provider::new(resolved.policy.clone(), layout, &runs.join(&name), path_of))
        .inspect_err(|_| _ = Container::delete(&name))
        .context("cannot prepare the view")?;

    let answers = Arc::new(Answers { provider, on_denial: Box::new(launch.on_denial()) });
    let projection = Projection::start(library, &root, &container.sid, answers.clone());
    let ended = (projection.as_ref().context("cannot start ProjFS"))
        .and_then(|_| run(&launch, &answers, &container, network));
    let unsaved = answers.provider.finish();
    drop(projection);
    if !answers.provider.needs_view() {
        _ = Container::delete(&name);
    }
    let exit = ended?;
    if unsaved.is_empty() { Ok((exit, Vec::new())) } else { Err(describe(exit, unsaved, &answers)) }
}

/// An AppContainer cannot reach loopback, where the proxy would be, so it gets all or nothing.
fn may_connect(network: &NetworkPolicy) -> Result<bool> {
    if network.is_open() || network.is_off() {
        return Ok(network.is_open());
    }
    Err(Error::new(
        "on Windows the network is either open or off, so host rules, a proxy and stand-in \
         credentials cannot be enforced; remove them, or add --no-network",
    ))
}

fn run(launch: &Launch, answers: &Answers, container: &Container, network: bool) -> Result<Exit> {
    let (resolved, layout) = (launch.resolved, answers.provider.layout());
    let Some(found) = program::find(resolved, &launch.job.command[0]) else {
        return Ok(Exit::NotFound);
    };
    if answers.heard(answers.provider.permits(&found, Op::Open), None).is_err() {
        return Ok(Exit::NotExecutable);
    }
    let arguments = launch.job.command[1..].iter().map(|word| layout.inside(word));
    let program = Program::new(Path::new(&layout.inside(found.as_ref())), arguments)?;

    let mut env = resolved.env.clone();
    for (name, value) in &mut env {
        // Windows finds the container's folders by this one, and points it there.
        if !name.eq_ignore_ascii_case("LOCALAPPDATA") {
            *value = layout.inside_list(value);
        }
    }
    env.retain(|name, _| {
        !["TEMP", "TMP", "TMPDIR"].iter().any(|own| name.eq_ignore_ascii_case(own))
    });
    env.extend(
        ["TEMP", "TMP", "TMPDIR"].map(|name| (name.into(), container.folder.join("Temp").into())),
    );

    let canary = resolved.dirs.state.join("canary");
    File::options().append(true).create(true).open(&canary).context("cannot make the canary")?;
    let own = (io::stdin(), io::stdout(), io::stderr());
    let stdin = launch.job.stdin.as_ref().map_or(own.0.as_handle(), AsHandle::as_handle);
    let spawn = Spawn {
        program: &program.file,
        line: &program.line,
        env: &env,
        cwd: &std::path::PathBuf::from(layout.inside(resolved.cwd.as_ref())),
        stdio: [stdin, own.1.as_handle(), own.2.as_handle()],
        container: &container.sid,
        network,
        canary: &canary,
    };
    vfsbox_windows::survive_interrupts().context("cannot handle Ctrl-C")?;
    let child = spawn.start().context(format_args!("cannot start {}", show(&found)))?;
    launch.job.kill_switch.arm(killer(child.as_handle()).context("cannot watch the command")?);
    Ok(Exit::Code(child.wait().context("cannot wait for the command")?.cast_signed()))
}

/// A write that did not reach the host must not pass for a success.
fn describe(exit: Exit, unsaved: Vec<Unsaved>, answers: &Answers) -> Error {
    let mut message = format!(
        "the command ended with status {}, but these changes were not saved:",
        exit.status()
    );
    for Unsaved { path, fault, kept } in unsaved {
        _ = write!(message, "\n  {}: {}", show(&path), fault.error);
        _ = kept.map(|kept| write!(message, "; its content is in {}", show(&kept)));
        _ = answers.heard::<()>(Err(fault), None);
    }
    Error::new(message)
}

pub(super) fn unconfined(Launch { resolved, job, .. }: Launch) -> Result<Exit> {
    let Some(found) = program::find(resolved, &job.command[0]) else { return Ok(Exit::NotFound) };
    let program = Program::new(&found, job.command[1..].iter().cloned())?;
    let mut command = super::command(resolved, program.file.as_ref(), job.stdin);
    command.raw_arg(program.arguments());
    vfsbox_windows::survive_interrupts().context("cannot handle Ctrl-C")?;
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Exit::unstarted(&error)),
    };
    job.kill_switch.arm(killer(child.as_handle()).context("cannot watch the command")?);
    let status = child.wait().context("cannot wait for the command")?;
    Ok(Exit::Code(status.code().unwrap_or_default()))
}
