//! From settings, flags and the machine to a fixed policy. Resolving runs no program, walks no
//! tree and creates nothing.

mod accents;
mod caches;
mod configured;
mod disk;
mod draft;
mod ecosystems;
mod entry;
mod environment;
mod git;
mod host;
mod index;
mod inspect;
mod limits;
mod network;
mod protections;
mod repository;
mod request;
mod resolved;
mod status;
mod system;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

pub use disk::canonical;
pub(crate) use disk::normalise;
pub use inspect::{Finding, Place};
pub use limits::Limits;
pub use request::{Request, Server, ServerKind};
pub use resolved::Resolved;

use self::draft::Draft;
use self::host::Host;
use self::repository::GitDirs;
use crate::Result;
use crate::policy::{Effect, Level, Source};
use crate::session::Session;
pub use crate::session::SessionHold;
use crate::settings::{Locations, Snapshot, Sources, Switch};
use crate::text::quote_path;

/// The workspace of a command started here. No settings are read, so broken ones do not matter.
pub fn workspace() -> Result<PathBuf> {
    Ok(Host::new(&Request::default())?.workspace)
}

/// Works out the policy for `request` from the settings and the state of the machine.
pub fn resolve(request: &Request) -> Result<Resolved> {
    let host = Host::new(request)?;
    let (sources, snapshot) = load_settings(&host, request)?;
    Ok(Resolved { snapshot, ..resolve_from(host, Arc::new(sources), request)? })
}

/// `base` with the ecosystems that `command` names; none if it has them all.
/// The settings are not read again.
pub fn for_command(base: &Resolved, command: &[OsString]) -> Result<Option<Resolved>> {
    let is_active = |named| base.tools.iter().any(|active| active == named);
    if caches::named(command).all(is_active) && !caches::is_open_shell(command) {
        return Ok(None);
    }
    let (cwd, tool) = (Some(base.cwd.clone()), base.tools.clone());
    let request = Request { cwd, tool, command: command.into(), ..base.request.clone() };
    let Resolved { policy, tools, missing, .. } =
        resolve_from(Host::new(&request)?, Arc::clone(&base.sources), &request)?;
    Ok(Some(Resolved { policy, tools, missing, ..base.clone() }))
}

fn resolve_from(host: Host, sources: Arc<Sources>, request: &Request) -> Result<Resolved> {
    let (dirs, cwd) = (&host.dirs, &host.cwd);
    let named = host.var("VFSBOX_SESSION").map(|name| name.to_string_lossy().into_owned());
    let session = Session::new(dirs, request.session.clone().or(named), &host.workspace);
    let state = session.state()?;
    let decision = status::decide(request, &sources, state.switch())?;

    let mut env = environment::requested(&host, request)?;
    // Tools go by the command's variables, which `--env` may have changed.
    let changed = (!request.env.is_empty()).then(|| host.with(env.clone()));

    let mut draft = Draft::new(&host);
    draft.notes.extend(sources.notes().cloned());
    let git = repository::find(&mut draft);
    protect(&mut draft, request, &sources, git.as_ref());
    if let Some(changed) = &changed {
        draft.on(changed, |draft| {
            caches::expose(draft);
            protections::add(draft);
        });
    }
    let for_tools = changed.as_ref().unwrap_or(&host);
    let lines = configured::read(&mut draft, request, &sources, &state.grants)?;
    let limits = Limits::new(&draft, &sources)?;
    let sockets = configured::apply(&mut draft, &lines, &limits);
    git::open_granted_hooks(&mut draft);

    draft.on(for_tools, system::grant);
    // The tool server's searches run it inside.
    request.binary.as_ref().and_then(|binary| draft.grant(binary, Effect::Read, Source::System));
    git::grant_user_config(&mut draft);
    draft.add(cwd, Effect::Passage, Source::WorkingDirectory);
    draft.show_way(&host.disk.trace(&host.pwd), Source::WorkingDirectory);
    if !request.no_cwd {
        let switch = sources.switch(Switch::AddCurrentWorkingDirectory);
        draft.switched(&switch, |draft| repository::grant(draft, git.as_ref()));
    }
    let (mut ecosystems, mut missing) = (caches::active(for_tools, request)?, Vec::new());
    let switch = sources.switch(Switch::AllowDevToolAccess);
    if !request.no_dev_tools {
        draft.on(for_tools, |draft| {
            draft.switched(&switch, |draft| {
                ecosystems.iter().for_each(|active| caches::grant(draft, active, &mut missing));
                tools::grant(draft);
            });
        });
    }
    ecosystems.retain(|_| switch.on && !request.no_dev_tools);
    let policy = draft.compile();
    draft.notes.extend(configured::idle_exceptions(&policy));
    if policy.verdict_at(cwd).level == Level::Passage && decision.on {
        let fix = match host.is_too_wide(cwd) {
            true => "start in a project's folder, or name what you need with --ro or --rw".into(),
            false => format!("allow with --rw {}", quote_path(cwd, &host.homes[0])),
        };
        draft.warnings.push(format!("the working directory is not granted and looks empty; {fix}"));
    }

    let mut withheld = Vec::new();
    let sockets = network::undenied(&mut draft, &policy, sockets);
    let mut network = network::rules(&mut draft, request, &sources)?;
    if decision.on {
        network.credentials = network::credentials(&mut draft, &sources, git.as_ref(), &env)?;
        withheld = network::withhold(&mut env, &network);
        withheld.extend(environment::withhold(&mut draft, &mut env, request, &sources, &limits));
        network::pass_socket_variables(&draft, &mut env, &mut withheld, &sockets);
        environment::add_options(&mut env, &ecosystems);
        environment::redirect_temporary(&draft, &mut env, &policy);
        environment::forget_previous_directory(&mut env, &policy);
    }
    let Draft { notes, warnings, .. } = draft;
    Ok(Resolved {
        request: request.clone(),
        enabled: decision.on,
        decision,
        policy: Arc::new(policy),
        network,
        sockets,
        tmp: session.tmp(sources.server.as_deref()),
        session,
        env,
        withheld,
        sources,
        snapshot: None,
        limits,
        tools: ecosystems.iter().map(|active| active.name.into()).collect(),
        missing,
        git_dir: git.map(|git| git.own),
        notes,
        warnings,
        home: host.homes[0].clone(),
        cwd: host.cwd,
        workspace: host.workspace,
        dirs: host.dirs,
    })
}

/// Gives the settings, and for a server, what tells later whether they have changed.
fn load_settings(host: &Host, request: &Request) -> Result<(Sources, Option<Snapshot>)> {
    let locate = |file: &PathBuf| disk::normalise(&host.cwd.join(host.tilde(file)));
    let settings = request.settings.as_ref().map(locate);
    let managed: Vec<_> = request.managed.iter().map(locate).collect();
    let at = Locations {
        dirs: &host.dirs,
        cwd: &host.cwd,
        settings: settings.as_deref(),
        managed: &managed,
        server: request.server.as_ref().map(|server| &*server.name),
    };
    let sources = Sources::load_with(&at, request.draft.clone())?;
    let snapshot = at.server.map(|_| Snapshot::new(&at, &sources));
    Ok((sources, snapshot))
}

/// Adds the built-in protections, and marks where commands write without being granted anything.
/// Both come before any grant, which is judged against them.
fn protect(draft: &mut Draft, request: &Request, sources: &Sources, git: Option<&GitDirs>) {
    let host = draft.host;
    if !host.is_too_wide(&host.workspace) {
        draft.scopes.push(host.workspace.clone());
    }
    let workspaces = host.repositories.iter().chain([&host.workspace]);
    for dir in workspaces.chain(git.map(|git| &git.common)).filter(|dir| !host.is_too_wide(dir)) {
        draft.exposed.insert(dir);
    }
    caches::expose(draft);
    protections::add(draft);
    protections::add_own(draft, sources, request.binary.as_deref());
    git::guard(draft, git);
}
