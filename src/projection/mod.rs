//! The host as ProjFS shows it to a command. This is all of the Windows back end's judgement; it
//! uses only the standard library, and is tested on every system.
//!
//! The view is a folder in which `C:\app` is `C\app`. ProjFS asks for names and content as they
//! are used, keeps every change to itself, and tells of them; [`write_back`] carries them out.

mod journal;
mod layout;
#[cfg(test)]
mod tests;
mod write_back;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::journal::{Journal, Stamp};
use crate::audit::{Denial, Op};
use crate::os::win32;
use crate::policy::{Access, Case, Cursor, GitFile, Level, Policy, Refusal, Verdict};
use crate::{guard, resolve};

pub use journal::abandoned;
pub use layout::Layout;
pub use write_back::Unsaved;

/// Files that are blanked or checked are read whole, and none of that kind is larger.
const MAX_EXAMINED: u64 = 4 << 20;

/// Why an operation failed.
#[derive(Debug)]
pub struct Fault {
    /// What the command is told.
    pub error: io::Error,
    /// What the log is told, if the policy refused it.
    pub denial: Option<Box<Denial>>,
}

impl<E: Into<io::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self { error: error.into(), denial: None }
    }
}

type Result<T> = std::result::Result<T, Fault>;

/// A name as the view shows it.
#[derive(Debug)]
pub struct Entry {
    /// Its path in the view, in the host's case.
    pub path: PathBuf,
    /// The host's attributes.
    pub metadata: Metadata,
    /// It is a folder in which nothing may be created. ProjFS has no veto for that, so its access
    /// list must say so.
    pub is_closed: bool,
}

/// Answers ProjFS for one run. Every path given to it is relative to the view's root.
pub struct Provider {
    policy: Arc<Policy>,
    layout: Layout,
    /// The true path of an open file.
    path_of: fn(&File) -> io::Result<PathBuf>,
    /// The state of each host file that the view's copy stems from.
    seen: Mutex<HashMap<String, Stamp>>,
    /// Held for the whole of a write-back. ProjFS may call back meanwhile, but only to read.
    changes: Mutex<Changes>,
}

struct Changes {
    journal: Journal,
    /// What the command has made or written, with the state in which it was last saved.
    touched: BTreeMap<String, (PathBuf, Option<Stamp>)>,
    /// What it removed, but the host still has.
    not_removed: BTreeMap<String, Unsaved>,
}

/// A path of the view, on the host and in the policy.
struct Place<'p> {
    host: PathBuf,
    cursor: Cursor,
    verdict: Verdict<'p>,
}

impl Place<'_> {
    fn refuse(&self, op: Op, access: Access, refusal: Refusal) -> Fault {
        let denial = Some(Box::new(Denial::new(op, access, &self.host, refusal)));
        Fault { error: ErrorKind::PermissionDenied.into(), denial }
    }

    fn require(self, op: Op, access: Access) -> Result<Self> {
        self.verdict.permits(access).map_err(|refusal| self.refuse(op, access, refusal))?;
        Ok(self)
    }

    fn blanked(&self) -> io::Result<Vec<u8>> {
        Ok(guard::blank(&self.host, &examine(File::open(&self.host)?)?))
    }
}

fn examine(file: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    let len = file.take(MAX_EXAMINED + 1).read_to_end(&mut content)?;
    if len as u64 > MAX_EXAMINED { Err(ErrorKind::FileTooLarge.into()) } else { Ok(content) }
}

/// Equal for the paths that NTFS takes for one.
fn key(path: &Path) -> String {
    path.iter().map(|name| win32::upper(name) + "/").collect()
}

impl Provider {
    /// A provider that keeps its journal, and whatever it cannot save, in `keep`.
    pub fn new(
        policy: Arc<Policy>, layout: Layout, keep: &Path, path_of: fn(&File) -> io::Result<PathBuf>,
    ) -> io::Result<Self> {
        let journal = Journal::create(keep, layout.root())?;
        let changes = Changes { journal, touched: BTreeMap::new(), not_removed: BTreeMap::new() };
        Ok(Self { policy, layout, path_of, seen: Mutex::default(), changes: Mutex::new(changes) })
    }

    /// Where the host's paths are.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether `op` may read the host's resolved path `host`, in the view or not.
    pub fn permits(&self, host: &Path, op: Op) -> Result<()> {
        let place = self.place(self.policy.walk(host, Case::Folded), host.to_owned());
        place.require(op, Access::Read).map(drop)
    }

    /// A path that the host would resolve to another name, by a link or a short name, is not there.
    fn locate(&self, path: &Path) -> Result<Place<'_>> {
        let asked = self.layout.on_host(path).ok_or(ErrorKind::NotFound)?;
        let host = resolve::canonical(&asked);
        if key(&host) != key(&asked) {
            return Err(io::Error::new(ErrorKind::NotFound, "the host has a link there").into());
        }
        Ok(self.place(self.policy.walk(&host, Case::Folded), host))
    }

    fn place(&self, cursor: Cursor, host: PathBuf) -> Place<'_> {
        let mut verdict = self.policy.verdict(&cursor);
        if cursor.is_private() {
            verdict = Verdict { level: Level::Hidden, rule: None };
        }
        Place { host, cursor, verdict }
    }

    fn entry(&self, place: &Place, metadata: Metadata) -> Result<Entry> {
        let level = place.verdict.level;
        if level == Level::Hidden {
            let refused = place.refuse(Op::Lookup, Access::Read, Refusal::by(place.verdict.rule));
            return Err(Fault { error: ErrorKind::NotFound.into(), ..refused });
        }
        if !metadata.is_dir() && !metadata.is_file() {
            return Err(ErrorKind::NotFound.into());
        }
        let path = self.layout.in_view(&place.host).ok_or(ErrorKind::NotFound)?;
        Ok(Entry { path, is_closed: metadata.is_dir() && level <= Level::ReadOnly, metadata })
    }

    /// What to put in a placeholder. A denied file has one too, so that git sees no deletion; its
    /// content is never served, and so never cached.
    pub fn describe(&self, path: &Path) -> Result<Entry> {
        let place = self.locate(path)?;
        let found = fs::symlink_metadata(&place.host)
            .inspect_err(|_| _ = self.seen.lock().remove(&key(path)));
        let entry = self.entry(&place, found?)?;
        self.seen.lock().insert(key(path), Stamp::of(&entry.metadata));
        Ok(entry)
    }

    /// What a folder holds, in no order.
    pub fn list(&self, path: &Path) -> Result<Vec<Entry>> {
        if path.as_os_str().is_empty() {
            return Ok(self.layout.volumes().filter_map(|name| self.describe(name).ok()).collect());
        }
        let mut folder = self.locate(path)?;
        if folder.verdict.level != Level::Passage {
            folder = folder.require(Op::List, Access::Read)?;
        }
        let mut entries = Vec::new();
        for found in fs::read_dir(&folder.host)? {
            let found = found?;
            let (name, Ok(metadata)) = (found.file_name(), found.metadata()) else { continue };
            let place =
                self.place(self.policy.step(&folder.cursor, &name, Case::Folded), found.path());
            entries.extend(self.entry(&place, metadata).ok().filter(|_| win32::is_plain(&name)));
        }
        Ok(entries)
    }

    /// The content that a placeholder stands for.
    pub fn read(&self, path: &Path) -> Result<Box<dyn Read>> {
        let place = self.locate(path)?.require(Op::Open, Access::Read)?;
        let file = File::open(&place.host)?;
        // The placeholder has fixed the length already.
        if self.seen.lock().get(&key(path)) != Some(&Stamp::of(&file.metadata()?)) {
            return Err(write_back::conflict());
        }
        match place.verdict.level {
            Level::Blanked => Ok(Box::new(io::Cursor::new(place.blanked()?))),
            _ => Ok(Box::new(file)),
        }
    }

    /// The veto of a file's first write.
    pub fn may_write(&self, path: &Path) -> Result<()> {
        self.locate(path)?.require(Op::Open, Access::Write)?;
        self.touched(path)
    }

    /// The veto of a removal.
    pub fn may_remove(&self, path: &Path) -> Result<()> {
        self.locate(path)?.require(Op::Remove, Access::Write).map(drop)
    }

    /// The veto of a rename. An empty path is outside the view. `CrossesDevices` makes the caller
    /// copy instead, and so each file is judged.
    pub fn may_rename(&self, from: &Path, to: &Path, is_folder: bool) -> Result<()> {
        if from.as_os_str().is_empty() || to.as_os_str().is_empty() {
            return Err(ErrorKind::CrossesDevices.into());
        }
        let [source, target] =
            [from, to].map(|path| self.locate(path)?.require(Op::Rename, Access::Write));
        let (source, target) = (source?, target?);
        if is_folder {
            let alike = source.cursor.same_subtree(&target.cursor);
            return if alike { Ok(()) } else { Err(ErrorKind::CrossesDevices.into()) };
        }
        let mut file = self.open_in_view(from)?;
        if let Level::Guarded(kind) = target.verdict.level {
            return self.check(&target, kind, &examine(file)?);
        }
        // A moved placeholder goes on asking for its old name. One read fetches all of it now.
        io::copy(&mut (&mut file).take(1), &mut io::sink())?;
        Ok(())
    }

    fn check(&self, place: &Place, kind: GitFile, new: &[u8]) -> Result<()> {
        let old = match File::open(&place.host) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            file => examine(file?)?,
        };
        guard::check_git_file(&self.policy, kind, &place.host, &old, new).map_err(|detail| {
            let mut fault = place.refuse(Op::Write, Access::Write, Refusal::by(place.verdict.rule));
            fault.denial.iter_mut().for_each(|denial| denial.detail = Some(detail.clone()));
            fault
        })
    }

    fn open_in_view(&self, path: &Path) -> io::Result<File> {
        open_beneath(self.layout.root(), path, self.path_of)
    }
}

/// Opens a file that a command controls. This process has the user's rights, so a link of the
/// command's making must not lead it elsewhere; the handle is asked, as a name could be swapped.
fn open_beneath(
    root: &Path, path: &Path, path_of: fn(&File) -> io::Result<PathBuf>,
) -> io::Result<File> {
    let path = root.join(path);
    let file = File::open(&path)?;
    if key(&resolve::canonical(&path_of(&file)?)) == key(&path) && file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("links are not copied to the host"))
    }
}
