//! One thing to allow: as a flag, in the user's settings, or for the session.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::policy::{Access, Source};
use crate::resolve::{Request, Resolved, resolve};
use crate::settings::List;
use crate::settings::edit::{self, Change};
use crate::text::{self, quote, quote_path};

/// One thing to allow. Its paths have their links resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grant {
    /// Reading a path.
    Read(PathBuf),
    /// Changing a path. If it is missing it has to be made first, or the grant is left out.
    Write {
        /// The path.
        path: PathBuf,
        /// Whether to make a folder rather than a file.
        is_folder: bool,
    },
    /// Changing a path that a read-only rule names. That rule would win, so it has to go.
    Upgrade {
        /// The path.
        path: PathBuf,
        /// The rule, as written.
        rule: String,
        /// Whose rule it is.
        source: Source,
    },
    /// The caches and configuration of an ecosystem.
    Tool {
        /// Its name.
        name: String,
        /// What is saved for it, since settings list paths and not tools.
        paths: Vec<Grant>,
    },
    /// Connecting to a socket.
    Socket(PathBuf),
    /// Connecting to a host.
    Host(String),
}

impl Grant {
    pub(super) fn folder(path: impl Into<PathBuf>) -> Self {
        Self::Write { path: path.into(), is_folder: true }
    }

    /// The one path that it opens, and to what.
    pub(super) fn opens(&self) -> Option<(&Path, Access)> {
        match self {
            Self::Read(path) => Some((path, Access::Read)),
            Self::Write { path, .. } | Self::Upgrade { path, .. } => Some((path, Access::Write)),
            Self::Socket(path) => Some((path, Access::Connect)),
            Self::Tool { .. } | Self::Host(_) => None,
        }
    }

    /// What the settings hold for it.
    pub fn as_saved(&self) -> &[Self] {
        match self {
            Self::Tool { paths, .. } => paths,
            one => std::slice::from_ref(one),
        }
    }

    /// The flag, quoted for a shell whose `~` is `home`.
    pub fn flag(&self, home: &Path) -> String {
        match self {
            Self::Read(path) => format!("--ro {}", quote_path(path, home)),
            Self::Write { path, .. } => format!("--rw {}", quote_path(path, home)),
            Self::Upgrade { path, .. } => {
                format!("--rw {} in place of its read-only rule", quote_path(path, home))
            }
            Self::Tool { name, .. } => format!("--tool {}", quote(name)),
            Self::Socket(path) => format!("--socket {}", quote_path(path, home)),
            Self::Host(host) => format!("--allow-host {}", quote(host)),
        }
    }

    /// The command that makes its path, if that is missing.
    pub fn preparation(&self, home: &Path) -> Option<String> {
        let Self::Write { path, is_folder } = self else { return None };
        let command = if *is_folder { "mkdir -p" } else { "touch" };
        (!path.exists()).then(|| format!("{command} {}", quote_path(path, home)))
    }

    /// Makes its paths where they are missing.
    pub fn prepare(&self) -> Result<()> {
        match self {
            Self::Write { path, is_folder } if !path.exists() => {
                let folder = path.parent().filter(|_| !is_folder).unwrap_or(path);
                (fs::create_dir_all(folder))
                    .and_then(|()| {
                        if *is_folder { Ok(()) } else { fs::File::create_new(path).map(drop) }
                    })
                    .context(format_args!("cannot create {}", text::show(path)))
            }
            Self::Tool { paths, .. } => paths.iter().try_for_each(Self::prepare),
            _ => Ok(()),
        }
    }

    /// The edits that put it in a settings file. [`prepare`](Self::prepare) it when they are saved.
    pub fn changes(&self, home: &Path) -> Result<Vec<Change>> {
        let add = |list, path: &Path| Ok(Change::add(list, edit::path_entry(path, home)?));
        match self {
            Self::Read(path) => vec![add(List::ReadonlyPaths, path)],
            Self::Write { path, .. } => vec![add(List::ReadwritePaths, path)],
            Self::Upgrade { path, rule, .. } => {
                vec![Ok(Change::remove(List::ReadonlyPaths, rule)), add(List::ReadwritePaths, path)]
            }
            Self::Tool { paths, .. } => return changes(paths, home),
            Self::Socket(path) => vec![add(List::SocketPaths, path)],
            Self::Host(host) => vec![Ok(Change::add(List::AllowedHosts, host))],
        }
        .into_iter()
        .collect()
    }

    /// Whether saving it only widens. A first saved host would shut later runs off from all others.
    pub fn fits_settings(&self, resolved: &Resolved) -> bool {
        !matches!(self, Self::Host(_))
            || resolved.sources.items(List::AllowedHosts, Source::User).next().is_some()
    }

    /// Whether a session can hold it. Sessions have only paths, and replace no saved rule.
    pub fn fits_session(&self) -> bool {
        !matches!(
            self,
            Self::Socket(_) | Self::Host(_) | Self::Upgrade { source: Source::User, .. }
        )
    }

    /// Grants it until the session of `resolved` is cleared, if it [fits](Self::fits_session).
    pub fn give_to_session(&self, resolved: &Resolved) -> Result<()> {
        self.prepare()?;
        match self {
            Self::Read(path) => resolved.session.grant(path, false),
            Self::Write { path, .. } | Self::Upgrade { path, .. } => {
                resolved.session.grant(path, true)
            }
            Self::Tool { paths, .. } => {
                paths.iter().try_for_each(|path| path.give_to_session(resolved))
            }
            _ => Ok(()),
        }
    }
}

fn changes(grants: &[Grant], home: &Path) -> Result<Vec<Change>> {
    let changes: Result<Vec<_>> = grants.iter().map(|grant| grant.changes(home)).collect();
    Ok(changes?.concat())
}

/// Adds `grants` to the user's settings: to the server's own, if `resolved` is for a server.
pub fn save(grants: &[Grant], resolved: &Resolved) -> Result<()> {
    if let Some(host) = grants.iter().find(|grant| !grant.fits_settings(resolved)) {
        let flag = host.flag(&resolved.home);
        return Err(Error::new(format_args!(
            "your settings list no hosts, so saving one would block all others; use {flag}"
        )));
    }
    let server = resolved.sources.server.as_deref();
    let changes =
        changes(grants, &resolved.home)?.into_iter().map(|change| change.for_server(server));
    // Settings that do not resolve would stop every later launch.
    let accept =
        |draft| resolve(&Request { draft: Some(draft), ..resolved.request.clone() }).map(drop);
    edit::apply_if(&resolved.dirs, &resolved.sources.user.file, |_| Ok(changes.collect()), accept)?;
    grants.iter().try_for_each(|grant| match grant {
        Grant::Upgrade { source: Source::Session, .. } => grant.give_to_session(resolved),
        _ => grant.prepare(),
    })
}
