//! Reading, writing, editing and listing in this process, for an agent's built-in tools.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod confined;
mod direct;
mod journal;

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf, is_separator};
use std::sync::Arc;

use memchr::memmem;
use parking_lot::RwLock;

use super::Refusal;
use crate::resolve::Resolved;

/// The size of the largest file that is read, written or edited.
const MAX_BYTES: usize = 64 << 20;
/// The most names that a listed folder may have.
const MAX_NAMES: usize = 1_000_000;

/// File operations under a sandbox's policy, from [`Sandbox::files`](super::Sandbox::files).
///
/// They give what a sandboxed command would get, with the same checks of git's files, blanked
/// secrets, `/tmp` and log. Each name is judged as it is opened, so a link that changes meanwhile
/// cannot lead out. Relative paths start at the sandbox's working directory. Calls block; from
/// async code, use `spawn_blocking`.
#[derive(Clone)]
pub struct Files {
    /// Changes take turns, so that agents' parallel edits of one file lose nothing.
    store: Arc<RwLock<Box<dyn Store>>>,
    cwd: PathBuf,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirEntry {
    /// The name.
    pub name: OsString,
    /// What it is.
    pub kind: Kind,
}

/// What a name in a folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link, wherever it leads.
    Link,
    /// A FIFO, socket or device.
    Other,
}

/// Why a file operation failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum FileError {
    /// The policy refused it, and the log has that.
    Refused(Box<Refusal>),
    /// It would have failed without a sandbox too.
    Io(io::Error),
    /// The path is not that of a regular file.
    NotAFile,
    /// The file is over 64 MiB, or the folder has over a million names.
    TooLarge,
    /// The text to replace occurs this many times: never, or more than once.
    Occurrences(usize),
    /// The file to edit holds NUL bytes, as binary and UTF-16 files do.
    NotText,
}

/// Makes a file's new content from its old.
type Change<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>, FileError>;

/// The operations on absolute paths. Each gives at most `limit` bytes or names.
trait Store: Send + Sync {
    fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>, FileError>;
    fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError>;
    fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError>;

    fn update(&self, path: &Path, limit: usize, change: Change) -> Result<(), FileError> {
        self.write(path, &change(self.read(path, limit)?)?)
    }
}

impl Files {
    pub(super) fn new(resolved: &Arc<Resolved>) -> crate::Result<Self> {
        let store: Box<dyn Store> = match resolved.enabled {
            true => Box::new(confined::Confined::new(resolved)?),
            false => Box::new(direct::Direct),
        };
        Ok(Self { store: Arc::new(RwLock::new(store)), cwd: resolved.cwd.clone() })
    }

    /// The content of a file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>, FileError> {
        let content = self.store.read().read(&self.file(path.as_ref())?, MAX_BYTES + 1)?;
        within(content.len(), MAX_BYTES).map(|()| content)
    }

    /// Makes `content` the whole of a file, creating it and its folders if need be. An existing
    /// file is written in place, and so keeps its mode and its links.
    pub fn write(
        &self, path: impl AsRef<Path>, content: impl AsRef<[u8]>,
    ) -> Result<(), FileError> {
        within(content.as_ref().len(), MAX_BYTES)?;
        self.store.write().write(&self.file(path.as_ref())?, content.as_ref())
    }

    /// Replaces the one occurrence of `old` in a file. Every other byte stays, and in a file whose
    /// lines end in CRLF, a `\n` in either text stands for that.
    pub fn edit(&self, path: impl AsRef<Path>, old: &str, new: &str) -> Result<(), FileError> {
        self.replace(path.as_ref(), old, new, false).map(drop)
    }

    /// Like [`edit`](Self::edit), for every occurrence. It gives their number, which is never 0.
    pub fn edit_all(
        &self, path: impl AsRef<Path>, old: &str, new: &str,
    ) -> Result<usize, FileError> {
        self.replace(path.as_ref(), old, new, true)
    }

    /// The names in a folder, sorted.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<DirEntry>, FileError> {
        let mut entries = self.store.read().list(&self.cwd.join(path), MAX_NAMES + 1)?;
        within(entries.len(), MAX_NAMES)?;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn replace(&self, path: &Path, old: &str, new: &str, all: bool) -> Result<usize, FileError> {
        let mut count = 0;
        self.store.write().update(&self.file(path)?, MAX_BYTES + 1, &mut |content| {
            let changed;
            (changed, count) = replaced(&content, old, new, all)?;
            Ok(changed)
        })?;
        Ok(count)
    }

    /// The absolute form of a file's path. `Path` would lose a slash at its end, which means a folder.
    fn file(&self, path: &Path) -> Result<PathBuf, FileError> {
        let text = path.to_string_lossy();
        let means_folder = text.strip_suffix('.').unwrap_or(&text).ends_with(is_separator);
        if means_folder { Err(FileError::NotAFile) } else { Ok(self.cwd.join(path)) }
    }
}

fn within(size: usize, limit: usize) -> Result<(), FileError> {
    if size <= limit { Ok(()) } else { Err(FileError::TooLarge) }
}

/// `content` with `new` for `old`, and how many there were.
fn replaced(
    content: &[u8], old: &str, new: &str, all: bool,
) -> Result<(Vec<u8>, usize), FileError> {
    within(content.len(), MAX_BYTES)?;
    if content.contains(&0) {
        return Err(FileError::NotText);
    }
    let has = |text: &str| !text.is_empty() && memmem::find(content, text.as_bytes()).is_some();
    let crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let is_crlf = memchr::memchr(b'\n', content).is_some_and(|at| content[..at].ends_with(b"\r"));
    let mut spellings = [(old.into(), new.into()), (crlf(old), crlf(new))];
    spellings.rotate_left(is_crlf.into());
    let found = spellings.into_iter().find(|(old, _): &(String, String)| has(old));
    let (old, new) = found.ok_or(FileError::Occurrences(0))?;

    let (mut changed, mut done, mut count) = (Vec::with_capacity(content.len()), 0, 0);
    for at in memmem::find_iter(content, &old) {
        changed.extend(&content[done..at]);
        changed.extend(new.as_bytes());
        within(changed.len(), MAX_BYTES)?;
        (done, count) = (at + old.len(), count + 1);
    }
    // Occurrences that overlap are as ambiguous as any others.
    let overlaps = memmem::rfind(content, old.as_bytes()) != Some(done - old.len());
    if !all && (count > 1 || overlaps) {
        return Err(FileError::Occurrences(count.max(2)));
    }
    changed.extend(&content[done..]);
    within(changed.len(), MAX_BYTES).map(|()| (changed, count))
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Io(error) => error.fmt(f),
            Self::NotAFile => f.write_str("not a regular file"),
            Self::TooLarge => f.write_str("larger than the limit of 64 MiB, or of a million names"),
            Self::Occurrences(0) => f.write_str("the text to replace is not in the file"),
            Self::Occurrences(count) => {
                write!(
                    f,
                    "the text to replace occurs {count} times; give more of what surrounds it"
                )
            }
            Self::NotText => f.write_str("a binary or UTF-16 file cannot be edited as text"),
        }
    }
}

impl std::error::Error for FileError {}
