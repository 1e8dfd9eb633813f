//! Following links name by name, so that a caller sees every hop.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf, is_separator};

use foldhash::HashMap;

/// The kernel gives up on a path after this many links.
const MAX_LINKS: usize = 40;
/// Discovery reads pointers and configuration, and nothing of that kind is larger.
const MAX_FILE: u64 = 4 << 20;

/// What a name holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Nothing, or nothing that this user can reach.
    Missing,
    Dir,
    File,
    /// A socket, FIFO or device.
    Special,
    Link(PathBuf),
}

/// Where a path leads, and by which way.
#[derive(Debug)]
pub(super) struct Trace {
    /// The path with every link resolved.
    pub real: PathBuf,
    /// What is there; never a link.
    pub kind: Kind,
    pub hops: Vec<Hop>,
    /// Folders that the way enters and leaves again by `..`.
    pub detours: Vec<PathBuf>,
}

/// One link on the way.
#[derive(Debug)]
pub(super) struct Hop {
    /// The link, with its parents resolved.
    pub link: PathBuf,
    /// What was left of the path at that point.
    pub rest: PathBuf,
}

impl Hop {
    /// Whether the path itself is this link, rather than beneath it.
    pub fn is_last(&self) -> bool {
        self.rest.as_os_str().is_empty()
    }
}

/// The host's files. Each name is asked about once, and nothing beneath a missing one.
#[derive(Clone, Debug, Default)]
pub(super) struct Disk {
    kinds: RefCell<HashMap<OsString, Kind>>,
    spellings: RefCell<HashMap<OsString, PathBuf>>,
}

impl Disk {
    /// What is at `path`, whose parents are resolved.
    pub fn kind(&self, path: &Path) -> Kind {
        if let Some(kind) = self.kinds.borrow().get(path.as_os_str()) {
            return kind.clone();
        }
        let kind = match fs::symlink_metadata(path).map(|found| found.file_type()) {
            Ok(kind) if kind.is_symlink() => fs::read_link(path).map_or(Kind::Missing, Kind::Link),
            Ok(kind) if kind.is_dir() => Kind::Dir,
            Ok(kind) if kind.is_file() => Kind::File,
            Ok(_) => Kind::Special,
            Err(_) => Kind::Missing,
        };
        self.kinds.borrow_mut().insert(path.into(), kind.clone());
        kind
    }

    /// Gives the last name of `path` its true spelling, on a system where it has others.
    fn respell(&self, path: &mut PathBuf) {
        if let Some(spell) = crate::os::TRUE_SPELLING {
            let mut known = self.spellings.borrow_mut();
            *path = known.entry(path.clone().into()).or_insert_with(|| spell(path)).clone();
        }
    }

    /// Follows an absolute path as the kernel would, as far as it exists.
    pub fn trace(&self, path: &Path) -> Trace {
        let real = PathBuf::with_capacity(path.as_os_str().len());
        let mut trace = Trace { real, kind: Kind::Dir, hops: Vec::new(), detours: Vec::new() };
        let (start, rest) = self.split_at_known(path).unwrap_or(("", path));
        trace.real.push(start);
        let mut pending = self.advance(&mut trace, rest);
        while let Some(path) = pending {
            pending = self.advance(&mut trace, &path);
        }
        trace
    }

    /// Most paths are in a folder that is known already, and the walk can start there.
    fn split_at_known<'p>(&self, path: &'p Path) -> Option<(&'p str, &'p Path)> {
        let (text, known) = (path.to_str()?, self.kinds.borrow());
        let mut splits = text.rmatch_indices(MAIN_SEPARATOR).map(|(at, _)| text.split_at(at));
        let (dir, rest) = splits.find(|(dir, _)| known.get(OsStr::new(dir)) == Some(&Kind::Dir))?;
        Some((dir, Path::new(rest.trim_start_matches(is_separator))))
    }

    /// Walks `path` up to its first link, and gives what is then left to walk.
    fn advance(&self, trace: &mut Trace, path: &Path) -> Option<PathBuf> {
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => {}
                Component::Prefix(_) | Component::RootDir => {
                    trace.real.push(part);
                    self.respell(&mut trace.real);
                }
                Component::ParentDir => {
                    trace.detours.push(trace.real.clone());
                    trace.real.pop();
                }
                Component::Normal(name) => {
                    trace.real.push(name);
                    self.respell(&mut trace.real);
                    let reached = trace.kind == Kind::Dir;
                    trace.kind = if reached { self.kind(&trace.real) } else { Kind::Missing };
                }
            }
            if let Kind::Link(target) = &trace.kind {
                if trace.hops.len() == MAX_LINKS {
                    trace.kind = Kind::Missing;
                    continue;
                }
                let pending = target.join(parts.as_path());
                trace.hops.push(Hop { link: trace.real.clone(), rest: parts.as_path().into() });
                trace.real.pop();
                trace.kind = Kind::Dir;
                return Some(pending);
            }
        }
        None
    }

    /// The content of a regular file. Opening a FIFO that a command left would wait for good.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let trace = Some(self.trace(path)).filter(|trace| trace.kind == Kind::File)?;
        let mut content = Vec::with_capacity(4096);
        File::open(trace.real).ok()?.take(MAX_FILE).read_to_end(&mut content).ok()?;
        Some(content)
    }

    /// The names in a folder.
    pub fn list(&self, dir: &Path) -> impl Iterator<Item = OsString> + use<> {
        entries(dir).map(|entry| entry.file_name())
    }

    /// The links in a folder.
    pub fn links(&self, dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let links =
            entries(dir).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        links.map(|entry| entry.path())
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

/// The absolute form of `path`, with links resolved as far as it exists.
pub fn canonical(path: &Path) -> PathBuf {
    Disk::default().trace(&std::path::absolute(path).unwrap_or_else(|_| path.into())).real
}

/// Whether `path` is `dir` or beneath it. Both are normalised, which spares parsing them.
pub(super) fn is_within(path: impl AsRef<OsStr>, dir: impl AsRef<OsStr>) -> bool {
    let (path, dir) = (path.as_ref().as_encoded_bytes(), dir.as_ref().as_encoded_bytes());
    let is_boundary = |byte: &u8| is_separator(char::from(*byte));
    let rest = path.strip_prefix(dir);
    rest.is_some_and(|rest| {
        rest.first().is_none_or(is_boundary) || dir.last().is_some_and(is_boundary)
    })
}

/// Drops `.`, `..`, and doubled and trailing slashes, without a look at the disk.
pub(crate) fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}
