//! File operations by the provider that answers ProjFS, with a scratch folder for its view.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::journal::Journal;
use super::{DirEntry, FileError, Kind, Store};
use crate::audit::Op;
use crate::error::{Context, Result};
use crate::projection::{Fault, Layout, Provider};
use crate::resolve::{Resolved, SessionHold, canonical};

pub(super) struct Confined {
    /// An operation is several of the provider's, which must see one state of the file.
    provider: Mutex<Provider>,
    journal: Journal,
    _scratch: TempDir,
    _session: SessionHold,
}

impl Confined {
    pub fn new(resolved: &Arc<Resolved>) -> Result<Self> {
        let _session = resolved.prepare()?;
        let scratch = tempfile::tempdir_in(&resolved.dirs.state).context("cannot open the view")?;
        let layout = Layout::new(&resolved.policy, &scratch.path().join("view"), Vec::new());
        let provider =
            Provider::new(resolved.policy.clone(), layout, scratch.path(), vfsbox_windows::path_of);
        let provider = Mutex::new(provider.context("cannot open the view")?);
        Ok(Self { provider, journal: Journal::new(resolved)?, _scratch: scratch, _session })
    }
}

impl Store for Confined {
    fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>, FileError> {
        self.at(path, |provider, path| {
            provider.describe(path)?;
            let mut content = Vec::new();
            provider.read(path)?.take(limit as u64).read_to_end(&mut content)?;
            Ok(content)
        })
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError> {
        self.at(path, |provider, path| {
            provider.may_write(path)?;
            let in_view = |path| provider.layout().root().join(path);
            let missing =
                path.ancestors().skip(1).take_while(|dir| provider.describe(dir).is_err());
            fs::create_dir_all(in_view(path.parent().ok_or(ErrorKind::NotFound)?))?;
            missing.collect::<Vec<_>>().iter().rev().try_for_each(|dir| provider.written(dir))?;
            // This fixes the state that is to be replaced, which may be that there is no file.
            _ = provider.describe(path);
            fs::write(in_view(path), content)?;
            let written = provider.written(path);
            fs::remove_file(in_view(path))?;
            written
        })
    }

    /// Links are left out.
    fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError> {
        let entries =
            self.at(path, Provider::list)?.into_iter().take(limit).map(|entry| DirEntry {
                name: entry.path.file_name().unwrap_or_default().into(),
                kind: if entry.metadata.is_dir() { Kind::Folder } else { Kind::File },
            });
        Ok(entries.collect())
    }
}

impl Confined {
    /// Runs `action` on the view's form of what `path` leads to, and logs its refusal.
    fn at<T>(
        &self, path: &Path, action: impl FnOnce(&Provider, &Path) -> Result<T, Fault>,
    ) -> Result<T, FileError> {
        let (provider, host) = (self.provider.lock(), canonical(path));
        let result = match provider.layout().in_view(&host) {
            Some(path) => action(&provider, &path),
            // Nothing on that volume is granted.
            None => provider.permits(&host, Op::Open).and(Err(ErrorKind::NotFound.into())),
        };
        result.map_err(|Fault { error, denial }| {
            denial.map_or_else(|| error.into(), |denial| self.journal.refuse(*denial))
        })
    }
}
