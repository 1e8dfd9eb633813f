//! What a command would get of a path, worked out without running one.

use std::fs;
use std::path::{Path, PathBuf};

use super::disk::{Disk, normalise};
use super::host::KERNEL_TREES;
use super::{Resolved, index};
use crate::guard::GitConfig;
use crate::os;
use crate::policy::{Access, Case, Effect, Level, Reason, Refusal, Source, Verdict};

/// The answer for one path.
#[derive(Debug)]
pub struct Finding<'p> {
    /// The name that decides: where the path leads, or the link at which the way is barred.
    pub path: PathBuf,
    /// What the policy says of that name.
    pub verdict: Verdict<'p>,
    /// Whose file it is.
    pub place: Place,
}

/// What a command finds at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The host's file.
    Host,
    /// A socket of the host's that was granted.
    Socket,
    /// A name in the session's own `/tmp`.
    Session,
    /// The sandbox's own `/proc`, `/sys` or `/dev`, which the policy does not govern.
    Kernel,
}

impl<'p> Finding<'p> {
    /// Whether the command would be allowed `access`.
    pub fn permits(&self, access: Access) -> Result<(), Refusal<'p>> {
        match self.place {
            Place::Kernel if access != Access::Read && self.path.starts_with("/sys") => {
                Err(Refusal { reason: Reason::ReadOnly, rule: None })
            }
            Place::Kernel | Place::Socket => Ok(()),
            Place::Host | Place::Session => self.verdict.permits(access),
        }
    }
}

impl Resolved {
    /// Follows `path` from the working directory as a command would.
    pub fn find(&self, path: &Path) -> Finding<'_> {
        let trace = Disk::default().trace(&self.cwd.join(path));
        let at = |path: PathBuf| {
            let cursor = self.policy.walk(&path, Case::USUAL);
            let place = match () {
                () if KERNEL_TREES.iter().any(|tree| path.starts_with(tree)) => Place::Kernel,
                () if self.sockets.contains(&path) => Place::Socket,
                () if cursor.is_private() => Place::Session,
                () => Place::Host,
            };
            Finding { verdict: self.policy.verdict(&cursor), path, place }
        };
        // A command does not get past a link that it cannot see, or that is not the host's.
        let barred = trace.hops.iter().find(|hop| {
            let link = at(hop.link.clone());
            link.place != Place::Host || link.verdict.level < Level::Passage
        });
        at(barred.map_or(trace.real.clone(), |hop| normalise(&hop.link.join(&hop.rest))))
    }

    /// The denied files that git tracks, whose content stays readable in the repository.
    pub fn denied_but_tracked(&self) -> Vec<PathBuf> {
        let denies = self
            .policy
            .rules()
            .iter()
            .any(|rule| rule.effect == Effect::Deny && rule.source != Source::BuiltIn);
        let Some(git_dir) = self.git_dir.as_ref().filter(|_| denies) else { return Vec::new() };
        let read = |file: PathBuf| file.is_file().then(|| fs::read(file).ok()).flatten();
        let config = read(git_dir.join("config")).or_else(|| read(git_dir.join("../../config")));
        let config = GitConfig::parse(&config.unwrap_or_default()).unwrap_or_default();
        let sha256 =
            config.paths("extensions", "objectformat").any(|format| format == Path::new("sha256"));
        let index = read(git_dir.join("index")).unwrap_or_default();
        index::tracked(&index, if sha256 { 32 } else { 20 })
            .map(|name| self.workspace.join(os::from_bytes(&name)))
            .filter(|path| {
                self.policy.verdict(&self.policy.walk(path, Case::USUAL)).level == Level::Denied
            })
            .collect()
    }
}
