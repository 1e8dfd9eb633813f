//! Carrying the command's changes to the host.
//!
//! Vetoes do not see every change, so the policy is asked again here. A host file is replaced whole
//! or not at all, and only in the state that the command saw. What cannot be saved is kept aside.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::journal::Stamp;
use super::{Changes, Fault, Place, Provider, Result, examine, key};
use crate::audit::Op;
use crate::policy::{Access, Level};

/// A change that did not reach the host.
#[derive(Debug)]
pub struct Unsaved {
    /// The host's path.
    pub path: PathBuf,
    /// Why.
    pub fault: Fault,
    /// Where the command's version is now, if it has content.
    pub kept: Option<PathBuf>,
}

pub(super) fn conflict() -> Fault {
    io::Error::other("it was changed outside the sandbox meanwhile").into()
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Changes {
    fn note(&mut self, path: &Path, saved: Option<Stamp>) -> io::Result<()> {
        self.touched.insert(key(path), (path.to_owned(), saved));
        self.journal.append(path, saved)
    }
}

impl Provider {
    /// The command has made or overwritten the file `path`, or is about to write it.
    pub fn touched(&self, path: &Path) -> Result<()> {
        Ok(self.changes.lock().note(path, None)?)
    }

    /// The command has closed `path` after writing it, or has made it as a folder.
    pub fn written(&self, path: &Path) -> Result<()> {
        self.save(&mut self.changes.lock(), path)
    }

    /// The command has removed `path`.
    pub fn removed(&self, path: &Path) -> Result<()> {
        let changes = &mut self.changes.lock();
        let gone = self.remove(changes, path);
        // Another process can have made the name again before this one's notice arrived.
        if gone && fs::symlink_metadata(self.layout.root().join(path)).is_ok() {
            return self.save(changes, path);
        }
        Ok(())
    }

    /// The command has moved `from` to `to`. The old name goes only once the new one is safe.
    pub fn renamed(&self, from: &Path, to: &Path) -> Result<()> {
        let changes = &mut self.changes.lock();
        if key(from) == key(to) {
            let old = self.locate(from)?.require(Op::Rename, Access::Write)?.host;
            return Ok(fs::rename(&old, old.with_file_name(to.file_name().unwrap_or_default()))?);
        }
        // Only a folder that the command made can move, so all that it holds has been touched.
        let moved =
            changes.touched.range(key(from)..).take_while(|(k, _)| k.starts_with(&key(from)));
        let depth = from.iter().count();
        let mut names: Vec<PathBuf> =
            moved.map(|(_, (path, _))| path.iter().skip(depth).collect()).collect();
        if names.first().is_none_or(|name| !name.as_os_str().is_empty()) {
            names.insert(0, PathBuf::new());
        }
        let beneath = |base: &Path, name: &Path| PathBuf::from_iter(base.iter().chain(name));
        let saved: Vec<_> =
            names.iter().map(|name| self.save(changes, &beneath(to, name))).collect();
        for (name, saved) in names.iter().zip(&saved).rev() {
            if saved.is_ok() {
                self.remove(changes, &beneath(from, name));
            }
        }
        saved.into_iter().collect()
    }

    /// Saves what is left, once no process of the command's is. Writes through a mapping, and those
    /// of a process that was killed, raise no notice.
    pub fn finish(&self) -> Vec<Unsaved> {
        let changes = &mut self.changes.lock();
        let mut unsaved: Vec<_> = std::mem::take(&mut changes.not_removed).into_values().collect();
        let mut is_safe = true;
        for (path, saved) in changes.touched.clone().into_values() {
            let found = fs::symlink_metadata(self.layout.root().join(&path));
            if if_present(found)
                .is_ok_and(|now| now.is_none_or(|now| Some(Stamp::of(&now)) == saved))
            {
                continue;
            }
            if let Err(fault) = self.save(changes, &path) {
                let kept =
                    self.open_in_view(&path).ok().map(|file| changes.journal.keep(&path, file));
                is_safe &= !matches!(kept, Some(Err(_)));
                let kept = kept.map(|kept| kept.unwrap_or_else(|_| self.layout.root().join(&path)));
                unsaved.push(Unsaved {
                    path: self.layout.on_host(&path).unwrap_or(path),
                    fault,
                    kept,
                });
            }
        }
        if is_safe {
            changes.journal.close();
        }
        unsaved
    }

    /// Whether the view holds the only copy of something, and so must stay for a later run.
    pub fn needs_view(&self) -> bool {
        self.changes.lock().journal.is_open()
    }

    fn save(&self, changes: &mut Changes, path: &Path) -> Result<()> {
        changes.note(path, None)?;
        let place = self.locate(path)?.require(Op::Write, Access::Write)?;
        let found = fs::symlink_metadata(self.layout.root().join(path))?;
        let saved = if found.is_dir() {
            if !place.host.is_dir() {
                fs::create_dir(&place.host)?;
            }
            Stamp::of(&found)
        } else {
            self.replace(path, &place, self.open_in_view(path)?)?
        };
        changes.not_removed.remove(&key(path));
        Ok(changes.note(path, Some(saved))?)
    }

    /// Gives the host the content of `file`, and says what state that was.
    fn replace(&self, path: &Path, place: &Place, mut file: File) -> Result<Stamp> {
        let written = file.metadata()?;
        let folder = place.host.parent().ok_or(ErrorKind::NotFound)?;
        let mut draft = tempfile::Builder::new().prefix(".vfsbox-").tempfile_in(folder)?;
        if let Level::Guarded(kind) = place.verdict.level {
            let content = examine(&file)?;
            self.check(place, kind, &content)?;
            draft.write_all(&content)?;
        } else {
            io::copy(&mut file, &mut draft)?;
        }
        draft.as_file().set_modified(written.modified()?)?;
        let stamp = Stamp::of(&draft.as_file().metadata()?);

        let draft = draft.into_temp_path();
        if self.is_on_host(path, place)? {
            draft.persist(&place.host)?;
        } else {
            draft.persist_noclobber(&place.host)?;
        }
        self.seen.lock().insert(key(path), stamp);
        if written.permissions().readonly() {
            fs::set_permissions(&place.host, written.permissions())?;
        }
        Ok(Stamp::of(&written))
    }

    /// Whether the host has `path`. It is a conflict if that is not as the command last saw it.
    fn is_on_host(&self, path: &Path, place: &Place) -> Result<bool> {
        let now = if_present(fs::symlink_metadata(&place.host))?.as_ref().map(Stamp::of);
        if now.as_ref() == self.seen.lock().get(&key(path)) {
            Ok(now.is_some())
        } else {
            Err(conflict())
        }
    }

    /// Removes `path` from the host, or notes why not.
    fn remove(&self, changes: &mut Changes, path: &Path) -> bool {
        changes.touched.remove(&key(path));
        let removed = self.locate(path).and_then(|place| {
            let Some(found) = if_present(fs::symlink_metadata(&place.host))? else { return Ok(()) };
            let place = place.require(Op::Remove, Access::Write)?;
            if found.is_dir() {
                fs::remove_dir(&place.host)?;
            } else if self.is_on_host(path, &place)? {
                fs::remove_file(&place.host)?;
            }
            Ok(())
        });
        match removed {
            Err(fault) if fault.error.kind() != ErrorKind::NotFound => {
                let host = self.layout.on_host(path).unwrap_or_else(|| path.to_owned());
                changes.not_removed.insert(key(path), Unsaved { path: host, fault, kept: None });
                false
            }
            _ => {
                self.seen.lock().remove(&key(path));
                true
            }
        }
    }
}
