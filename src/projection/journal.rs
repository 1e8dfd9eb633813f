//! A list on disk of what the command has written, so that a run that is killed loses nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::open_beneath;

const JOURNAL: &str = "journal";

/// Tells one state of a name from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stamp {
    Folder,
    File { len: u64, age: Option<std::time::Duration> },
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let age =
            found.modified().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        if found.is_dir() { Self::Folder } else { Self::File { len: found.len(), age } }
    }
}

/// A path, and the state in which it was saved. The first line holds the view's root.
type Line = (OsString, Option<Stamp>);

pub(super) struct Journal {
    dir: PathBuf,
    /// Locked for as long as its run lives.
    file: Option<File>,
}

impl Journal {
    pub fn create(dir: &Path, root: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        let file = File::create_new(dir.join(JOURNAL))?;
        file.lock()?;
        let mut journal = Self { dir: dir.to_owned(), file: Some(file) };
        journal.append(root, None)?;
        Ok(journal)
    }

    pub fn append(&mut self, path: &Path, saved: Option<Stamp>) -> io::Result<()> {
        let line = serde_json::to_vec(&(path.as_os_str(), saved))?;
        self.file.as_ref().map_or(Ok(()), |mut file| file.write_all(&line))
    }

    /// Copies the command's version of `path` out of the view, and says where to.
    pub fn keep(&self, path: &Path, mut content: File) -> io::Result<PathBuf> {
        let copy = self.dir.join("files").join(path);
        copy.parent().map_or(Ok(()), fs::create_dir_all)?;
        io::copy(&mut content, &mut File::create(&copy)?)?;
        Ok(copy)
    }

    /// Removes the journal, and its folder unless something is kept there.
    pub fn close(&mut self) {
        self.file = None;
        // One that stays is read again by the next run, which does no harm.
        _ = fs::remove_file(self.dir.join(JOURNAL));
        _ = fs::remove_dir(&self.dir);
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }
}

/// What a run that was killed left behind. Its view is no longer needed.
#[derive(Debug)]
pub struct Abandoned {
    /// The name of its folder.
    pub name: OsString,
    /// Copies of the files that it had not saved. They are not put on the host, since they may be
    /// half written.
    pub kept: Vec<PathBuf>,
}

/// Rescues the files of each dead run that has a folder in `runs`.
pub fn abandoned(runs: &Path, path_of: fn(&File) -> io::Result<PathBuf>) -> Vec<Abandoned> {
    let folders = fs::read_dir(runs).into_iter().flatten().flatten();
    let rescued = |folder: fs::DirEntry| {
        Some(Abandoned { name: folder.file_name(), kept: rescue(folder.path(), path_of).ok()? })
    };
    folders.filter_map(rescued).collect()
}

fn rescue(dir: PathBuf, path_of: fn(&File) -> io::Result<PathBuf>) -> io::Result<Vec<PathBuf>> {
    let mut file = File::open(dir.join(JOURNAL))?;
    file.try_lock()?;
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    // The last line may be cut short.
    let mut lines =
        serde_json::Deserializer::from_slice(&text).into_iter::<Line>().map_while(Result::ok);
    let root = PathBuf::from(lines.next().ok_or(io::ErrorKind::UnexpectedEof)?.0);

    let mut journal = Journal { dir, file: Some(file) };
    let mut kept = Vec::new();
    for (path, saved) in BTreeMap::from_iter(lines) {
        let Ok(content) = open_beneath(&root, path.as_ref(), path_of) else { continue };
        if Some(Stamp::of(&content.metadata()?)) != saved {
            kept.push(journal.keep(path.as_ref(), content)?);
        }
    }
    journal.close();
    Ok(kept)
}
