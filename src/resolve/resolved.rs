//! The result of resolving, and what a launch and its hints ask of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::host::Host;
use super::{Limits, Request, caches, status};
use crate::audit::{Origin, Start};
use crate::dirs::{Dirs, create_private};
use crate::policy::network::NetworkPolicy;
use crate::policy::{Access, Effect, Level, Policy};
use crate::session::{Session, SessionHold};
use crate::settings::{Decision, Snapshot, Sources, Switch};
use crate::text::{raw_path, show};
use crate::{Error, Result, guard};

/// Everything that a launch needs, fixed before the command starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolved {
    /// What was asked for.
    pub request: Request,
    /// Whether the command is confined at all.
    pub enabled: bool,
    /// Who decided that: the flag `--bypass`, the session, a file, or the default.
    pub decision: Decision,
    /// The rules for files.
    pub policy: Arc<Policy>,
    /// The rules for hosts.
    pub network: NetworkPolicy,
    /// Host sockets that the command may connect to, with links resolved.
    pub sockets: Vec<PathBuf>,
    /// Where the command starts, with links resolved.
    #[serde(with = "raw_path")]
    pub cwd: PathBuf,
    /// The repository's root, else the working directory.
    #[serde(with = "raw_path")]
    pub workspace: PathBuf,
    /// The user's home, with links resolved.
    #[serde(with = "raw_path")]
    pub home: PathBuf,
    /// The session that the command belongs to.
    pub session: Session,
    /// The folder on the host that serves as the session's `/tmp`.
    #[serde(with = "raw_path")]
    pub tmp: PathBuf,
    /// The command's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// The variables that were kept from it.
    pub withheld: Vec<OsString>,
    /// vfsbox's own folders.
    pub dirs: Dirs,
    /// The settings files that apply.
    pub sources: Arc<Sources>,
    /// For a server, what tells later whether they have changed.
    pub snapshot: Option<Snapshot>,
    /// What managed settings let the user grant.
    pub limits: Limits,
    /// The ecosystems that are active.
    pub tools: Vec<String>,
    /// What was left out or ignored, and why; for a report.
    pub notes: Vec<String>,
    /// What a run says on stderr before it starts.
    pub warnings: Vec<String>,
    /// Caches that do not exist yet.
    pub(super) missing: Vec<PathBuf>,
    /// The workspace's own git directory, which only reports need.
    #[serde(skip)]
    pub(super) git_dir: Option<PathBuf>,
}

impl Resolved {
    /// Makes the session's `/tmp` and missing caches, and keeps the session from being cleared
    /// while the result lives. It fails if the working directory is denied.
    pub fn prepare(&self) -> Result<SessionHold> {
        let verdict = self.policy.verdict_at(&self.cwd);
        if let Some(rule) = verdict.rule.filter(|_| verdict.level <= Level::Denied) {
            return Err(Error::new(format_args!(
                "the working directory, {}, is denied by {} ({}); work elsewhere with -C DIR",
                show(&self.cwd),
                show(rule.written.as_deref().unwrap_or_default()),
                rule.source.label()
            )));
        }
        for dir in &self.missing {
            if matches!(self.policy.verdict_at(dir).level, Level::Writable | Level::Passage) {
                // A home that cannot be written stops no command that needs no cache.
                let _ = create_private(dir);
            }
        }
        self.sources.downloads.save()?;
        self.session.hold(&self.tmp)
    }

    /// What the log keeps of a run of `command`, which is the server `name` if it is one.
    pub fn start(&self, command: &[OsString], name: Option<&str>) -> Start {
        let named =
            |file: &PathBuf| if file.starts_with("~") { file.clone() } else { self.cwd.join(file) };
        let lossy = |file: PathBuf| file.to_string_lossy().into_owned();
        Start {
            command: command.into(),
            cwd: self.cwd.clone(),
            workspace: self.workspace.clone(),
            name: name.map(Into::into),
            unconfined: !self.enabled,
            origin: Origin {
                settings: self.request.settings.iter().map(named).map(lossy).next(),
                managed: self.request.managed.iter().map(named).map(lossy).collect(),
                session: self.session.name.clone(),
            },
        }
    }

    /// Where else than the log its records go.
    pub fn log_options(&self) -> crate::audit::Options {
        crate::audit::Options { syslog: self.sources.switch(Switch::AuditSyslog).on }
    }

    /// Fails, naming the file that forbids `attempt`, where `allowBypass` is off.
    pub fn permit_bypass(&self, attempt: &str) -> Result<()> {
        status::permit_bypass(&self.sources, attempt)
    }

    /// The inactive ecosystem whose `--tool` would give `access` to a resolved path.
    pub fn tool_for(&self, path: &Path, access: Access) -> Option<&'static str> {
        caches::covering(&self.host()?, path, access)
            .filter(|name| !self.tools.iter().any(|active| active == name))
    }

    /// The cache of an inactive ecosystem that `program` would make `folder` for.
    pub fn cache_beneath(&self, folder: &Path, program: &str, is_shared: bool) -> Option<PathBuf> {
        caches::beneath_folder(&self.host()?, folder, program, is_shared)
            .filter(|cache| self.tool_for(cache, Access::Write).is_some())
    }

    /// Whether a resolved path is where a tool reads its configuration.
    pub fn is_tool_configuration(&self, path: &Path) -> bool {
        self.host().is_some_and(|host| caches::is_configuration(&host, path))
    }

    fn host(&self) -> Option<Host> {
        let (cwd, environment) = (Some(self.cwd.clone()), Some(self.env.clone()));
        Host::new(&Request { cwd, environment, ..Request::default() }).ok()
    }

    /// The folders of a `PATH`, with links resolved, in which no command can have put a program.
    pub fn trusted_folders(&self, path: &std::ffi::OsStr) -> Vec<PathBuf> {
        // Earlier runs could write the workspace, even if this one cannot.
        let workspace = Some(&self.workspace).filter(|at| !self.home.starts_with(at));
        let fixed = |folder: &PathBuf| {
            self.policy.verdict_at(folder).permits(Access::Write).is_err()
                && !workspace.is_some_and(|workspace| folder.starts_with(workspace))
        };
        let named = std::env::split_paths(path).filter(|folder| folder.is_absolute());
        named.filter(fixed).flat_map(fs::canonicalize).filter(fixed).collect()
    }

    /// The files that are served without secrets that they now hold.
    pub fn blanked(&self) -> Vec<PathBuf> {
        let rules = self.policy.rules().iter().filter(|rule| rule.effect == Effect::Blank);
        let mut files: Vec<_> = rules.map(|rule| rule.target.to_path()).collect();
        files.dedup();
        files.retain(|file| {
            self.policy.verdict_at(file).level == Level::Blanked
                && fs::read(file).is_ok_and(|content| guard::blank(file, &content) != content)
        });
        files
    }
}
