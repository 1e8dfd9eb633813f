//! From settings, flags and the machine to a fixed policy. Resolving runs no program, walks no
//! tree and creates nothing.

mod configured;
mod disk;
mod draft;
mod entry;
mod environment;
mod git;
mod host;
mod limits;
mod network;
mod protections;
mod repository;
mod request;
mod status;
mod system;
mod tools;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use disk::canonical;
pub(crate) use disk::normalise;
pub use limits::Limits;
pub use request::{Request, Server, ServerKind};

use self::draft::Draft;
use self::host::Host;
use crate::dirs::Dirs;
use crate::policy::network::NetworkPolicy;
use crate::policy::{Effect, Level, Policy, Source};
use crate::session::Session;
pub use crate::session::SessionHold;
use crate::settings::{Decision, Locations, Sources, Switch};
use crate::text::show;
use crate::{Error, Result};

/// Everything that a launch needs, fixed before the command starts.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// Whether the command is confined at all.
    pub enabled: bool,
    /// Who decided that: [`Source::Flag`] for `--bypass`, the session, a file, or the default.
    pub decision: Decision,
    /// The rules for files.
    pub policy: Arc<Policy>,
    /// The rules for hosts.
    pub network: NetworkPolicy,
    /// Host sockets that the command may connect to, with links resolved.
    pub sockets: Vec<PathBuf>,
    /// Where the command starts, with links resolved.
    pub cwd: PathBuf,
    /// The repository's root, else the working directory.
    pub workspace: PathBuf,
    /// The user's home, with links resolved.
    pub home: PathBuf,
    /// The session that the command belongs to.
    pub session: Session,
    /// The folder on the host that serves as the session's `/tmp`.
    pub tmp: PathBuf,
    /// The command's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// The variables that were kept from it.
    pub withheld: Vec<OsString>,
    /// vfsbox's own folders.
    pub dirs: Dirs,
    /// The settings files that apply.
    pub sources: Arc<Sources>,
    /// What managed settings let the user grant.
    pub limits: Limits,
    /// What was left out or ignored, and why; for a report.
    pub notes: Vec<String>,
    /// What a run says on stderr before it starts.
    pub warnings: Vec<String>,
}

/// The workspace of a command started here. No settings are read, so broken ones do not matter.
pub fn workspace() -> Result<PathBuf> {
    Ok(Host::new(&Request::default())?.workspace)
}

/// Works out the policy for `request` from the settings and the state of the machine.
pub fn resolve(request: &Request) -> Result<Resolved> {
    let host = Host::new(request)?;
    let settings = request.settings.as_ref().map(|file| host.cwd.join(host.tilde(file)));
    let managed: Vec<_> =
        request.managed.iter().map(|file| host.cwd.join(host.tilde(file))).collect();
    let server = request.server.as_ref().map(|server| &*server.name);
    let (dirs, cwd) = (&host.dirs, &host.cwd);
    let sources = Sources::load_with(
        &Locations { dirs, cwd, settings: settings.as_deref(), managed: &managed, server },
        request.draft.clone(),
    )?;
    let named = host.var("VFSBOX_SESSION").map(|name| name.to_string_lossy().into_owned());
    let session = Session::new(dirs, request.session.clone().or(named), &host.workspace);
    let state = session.state()?;
    let decision = status::decide(request, &sources, state.switch())?;

    let mut draft = Draft::new(&host);
    draft.notes.extend(sources.notes().cloned());
    let git = repository::find(&mut draft);
    if !host.is_too_wide(&host.workspace) {
        draft.scopes.push(host.workspace.clone());
        draft.exposed.insert(&host.workspace);
    }
    git.iter().for_each(|git| draft.exposed.insert(&git.common));
    protections::add(&mut draft);
    protections::add_own(&mut draft, sources.files().map(|file| &*file.file));
    git::guard(&mut draft, git.as_ref());

    let lines = configured::read(&mut draft, request, &sources, &state.grants)?;
    let limits = Limits::new(&draft, &sources)?;
    let sockets = configured::apply(&mut draft, &lines, &limits);

    system::grant(&mut draft);
    git::grant_user_config(&mut draft);
    draft.add(cwd, Effect::Passage, Source::WorkingDirectory);
    draft.show_way(&host.disk.trace(&host.pwd), Source::WorkingDirectory);
    if !request.no_cwd && sources.switch(Switch::AddCurrentWorkingDirectory).on {
        repository::grant(&mut draft, git.as_ref());
    }
    if !request.no_dev_tools && sources.switch(Switch::AllowDevToolAccess).on {
        tools::grant(&mut draft);
    }
    let policy = draft.compile();
    draft.notes.extend(configured::idle_exceptions(&policy));
    if policy.verdict_at(cwd).level == Level::Passage && decision.on {
        draft.warnings.push(format!(
            "the working directory, {}, is not granted and looks empty; allow with --rw . or --ro .",
            show(cwd)
        ));
    }

    let mut env = environment::requested(&draft, request)?;
    let mut withheld = Vec::new();
    let mut network = network::rules(&mut draft, request, &sources)?;
    if decision.on {
        network.credentials = network::credentials(&mut draft, &sources, git.as_ref(), &env)?;
        withheld = network::withhold(&mut env, &network.credentials);
        withheld.extend(environment::withhold(&mut draft, &mut env, request, &sources, &limits));
        network::pass_socket_variables(&draft, &mut env, &mut withheld, &sockets);
        environment::redirect_temporary(&draft, &mut env, &policy);
    }
    let Draft { notes, warnings, .. } = draft;
    Ok(Resolved {
        enabled: decision.on,
        decision,
        policy: Arc::new(policy),
        network,
        sockets,
        tmp: session.tmp(server),
        session,
        env,
        withheld,
        sources: Arc::new(sources),
        limits,
        notes,
        warnings,
        home: host.homes[0].clone(),
        cwd: host.cwd,
        workspace: host.workspace,
        dirs: host.dirs,
    })
}

impl Resolved {
    /// Makes the session's `/tmp` and missing caches, and keeps the session from being cleared
    /// while the result lives. It fails if the working directory is denied.
    pub fn prepare(&self) -> Result<SessionHold> {
        self.check_cwd(&self.cwd)?;
        self.sources.downloads.save()?;
        self.session.hold(&self.tmp)
    }

    fn check_cwd(&self, cwd: &Path) -> Result<()> {
        let verdict = self.policy.verdict_at(cwd);
        match verdict.rule.filter(|_| verdict.level <= Level::Denied) {
            Some(rule) => Err(Error::new(format_args!(
                "the working directory, {}, is denied by {} ({}); work elsewhere with -C DIR",
                show(cwd),
                show(rule.written.as_deref().unwrap_or_default()),
                rule.source.label()
            ))),
            None => Ok(()),
        }
    }
}
