//! Which paths a refused command needs: enough to get it through, and as little else as can be.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Grant;
use crate::audit::{Denial, Op};
use crate::os;
use crate::policy::{Access, Source};
use crate::resolve::{Resolved, canonical};

/// The folders in the home that all programs share, each keeping its own folder in them.
#[rustfmt::skip]
const SHARED: &[&str] = &[
    ".config", ".cache", ".local", ".local/share", ".local/state", "Library",
    "Library/Application Support", "Library/Caches", "Library/Preferences", "AppData",
    "AppData/Local", "AppData/Roaming",
];
const SHARED_VARIABLES: &[&str] =
    &["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"];
/// Folders that hold too much to be granted for the sake of one file in them.
#[rustfmt::skip]
const MIXED: &[&str] = &[
    "Desktop", "Documents", "Downloads", "Pictures", "/var/tmp", "/var/lib", "/var/log",
    "/var/cache", "/usr/local", "/run/user",
];
/// Where other people's homes are.
const HOMES: &[&str] = &["/home", "/Users"];
/// Places in the home that an installer writes together, though it stops at the first refusal.
const INSTALLS: &[&[&str]] = &[
    &[".cargo/bin", ".cargo/.crates.toml", ".cargo/.crates2.json"],
    &["go/bin"],
    &[".local/share/uv/tools", ".local/bin"],
    &[".local/share/pipx", ".local/state/pipx", ".local/bin"],
];

/// What is known about where things are, for one run.
pub(super) struct Places<'a> {
    resolved: &'a Resolved,
    home: &'a Path,
    /// That and the account's home, which Java and ssh use whatever `$HOME` says.
    homes: Vec<PathBuf>,
    shared: Vec<PathBuf>,
}

impl<'a> Places<'a> {
    pub fn new(resolved: &'a Resolved) -> Self {
        let home = &resolved.home;
        let moved = SHARED_VARIABLES.iter().filter_map(|name| resolved.env.get(OsStr::new(name)));
        let account = os::account_home().map(|home| canonical(&home)).filter(|other| other != home);
        let homes: Vec<_> = account.into_iter().chain([home.clone()]).collect();
        let usual = homes.iter().flat_map(|home| SHARED.iter().map(|name| home.join(name)));
        let shared = (usual.chain(moved.map(PathBuf::from)))
            .flat_map(|folder| [canonical(&folder), folder])
            .collect();
        Self { resolved, home, homes, shared }
    }

    /// Whether `path` is too much to propose even when a command asks for exactly that.
    pub fn is_too_wide(&self, path: &Path) -> bool {
        self.homes.iter().chain(&self.shared).any(|wide| wide.starts_with(path))
            || path.ancestors().take(2).any(|dir| HOMES.iter().any(|homes| dir == *homes))
            || path == "/root"
    }

    /// Whether a grant may grow from a name in `folder` to all of it.
    fn is_one_purpose(&self, folder: &Path) -> bool {
        !self.is_too_wide(folder)
            && folder.components().count() > 2
            && !self.resolved.workspace.starts_with(folder)
            && !MIXED.iter().any(|mixed| self.home.join(mixed) == folder)
    }

    /// The folder of the one program that `path` belongs to: `~/.config/app` or `~/.app`.
    fn program_folder<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().skip(1).filter(|folder| self.is_one_purpose(folder)).find(|folder| {
            let is_hidden =
                folder.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
            folder.parent().is_some_and(|parent| {
                is_hidden && self.homes.iter().any(|home| home == parent)
                    || self.shared.iter().any(|shared| shared == parent)
            })
        })
    }

    /// The grants that would let a command past `denial`, the one that covers it first.
    pub fn needed(&self, denial: &Denial) -> Vec<Grant> {
        let path = Path::new(&denial.path);
        let linked = denial.via.as_ref().and_then(|via| self.link_target(via.as_ref(), path));
        match (denial.access, linked) {
            (Access::Read, linked) => vec![Grant::Read(linked.unwrap_or_else(|| path.into()))],
            (_, Some(target)) if target.is_dir() => vec![Grant::folder(target)],
            _ if denial.source == Some(Source::WorkingDirectory)
                && path.starts_with(&self.resolved.workspace) =>
            {
                vec![Grant::folder(&self.resolved.workspace)]
            }
            _ => self
                .installation(path, denial.op)
                .unwrap_or_else(|| vec![self.to_write(path, denial.op)]),
        }
    }

    /// A link in the workspace says that all of its target belongs with the project.
    fn link_target(&self, via: &Path, path: &Path) -> Option<PathBuf> {
        let inside = via.ancestors().take_while(|link| link.starts_with(&self.resolved.workspace));
        let mut targets = inside.filter(|link| link.is_symlink()).map(canonical);
        targets.find(|target| path.starts_with(target) && self.is_one_purpose(target))
    }

    /// The places that a global install writes, if `path` is in one.
    fn installation(&self, path: &Path, op: Op) -> Option<Vec<Grant>> {
        let known = INSTALLS.iter().find_map(|places| {
            let mut places: Vec<_> = places.iter().map(|place| self.home.join(place)).collect();
            let is_ours =
                |place: &PathBuf| path.starts_with(place) && !place.ends_with(".local/bin");
            let covering = places.iter().position(is_ours)?;
            places.swap(0, covering);
            Some(places)
        });
        // npm's PREFIX/lib/node_modules and pip's PREFIX/lib/python3.N go with PREFIX/bin.
        let under_prefix = || {
            path.ancestors().find_map(|packages| {
                let (name, lib) = (packages.file_name()?.to_str()?, packages.parent()?);
                let is_packages = name == "node_modules" || name.starts_with("python3.");
                let is_package = is_packages
                    && lib.ends_with("lib")
                    && !path.iter().any(|name| name == "__pycache__");
                is_package.then(|| vec![packages.into(), lib.with_file_name("bin")])
            })
        };
        let new_prefix = || {
            (op == Op::Mkdir && path.ends_with("lib"))
                .then(|| vec![path.into(), path.with_file_name("bin")])
        };
        let grant = |path: PathBuf| Grant::Write {
            is_folder: !path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b".crates")),
            path,
        };
        Some(known.or_else(under_prefix).or_else(new_prefix)?.into_iter().map(grant).collect())
    }

    fn to_write(&self, path: &Path, op: Op) -> Grant {
        let parent = path.parent().filter(|parent| self.is_one_purpose(parent));
        let in_place = matches!(
            op,
            Op::Lookup | Op::Access | Op::Open | Op::Write | Op::Setattr | Op::Xattr | Op::Mkdir
        );
        match (self.program_folder(path), parent) {
            _ if in_place && path.is_dir() => Grant::folder(path),
            // A program writes more than one file of its own: a lock, a journal, a copy to rename.
            (Some(own), Some(parent))
                if !parent.is_dir() || own.iter().any(|name| name == ".cache") =>
            {
                Grant::folder(own)
            }
            (Some(_), Some(parent)) => Grant::folder(parent),
            (None, Some(parent)) if !(in_place && path.exists()) && parent.is_dir() => {
                Grant::folder(parent)
            }
            (None, Some(parent)) if op != Op::Mkdir && !parent.exists() => Grant::folder(parent),
            // Only a grant of its folder lets a name come or go, however wide that folder is.
            _ if matches!(op, Op::Rename | Op::Remove | Op::Link | Op::Symlink)
                || is_temporary(path) =>
            {
                Grant::folder(path.parent().unwrap_or(path))
            }
            _ => Grant::Write { path: path.into(), is_folder: op == Op::Mkdir },
        }
    }

    /// The folder that `path` could be granted as part of, and how many grants in it justify that.
    pub fn merged<'p>(&self, path: &'p Path) -> Option<(&'p Path, usize)> {
        let parent = path.parent().filter(|parent| self.is_one_purpose(parent))?;
        Some((parent, if self.program_folder(path).is_some() { 2 } else { 3 }))
    }
}

/// Whether `path` looks like a lock or a copy to rename. Making one beforehand would not help.
fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_random = |word: &str| word.len() >= 12 && word.bytes().all(|c| c.is_ascii_hexdigit());
    let is_marked = name.split(['.', '-', '_']).any(|word| {
        word.starts_with("tmp")
            || matches!(word, "lock" | "swp" | "journal" | "new")
            || is_random(word)
    });
    let has_original = path.extension().is_some() && path.with_extension("").is_file();
    !path.exists() && (is_marked || has_original)
}
