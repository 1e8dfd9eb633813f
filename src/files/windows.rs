//! File operations by the provider that answers ProjFS, with a scratch folder for its view.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{DirEntry, FileError};
use crate::audit::{Denial, Log, Op, Recorder, RunId};
use crate::error::{Context, Result};
use crate::projection::{Fault, Layout, Provider};
use crate::resolve::{Resolved, SessionHold, canonical};

/// File operations under one policy. Relative paths start at its working directory.
pub struct Files {
    /// An operation is several of the provider's, which must see one state of the file.
    provider: Mutex<Provider>,
    cwd: PathBuf,
    recorder: Recorder,
    _scratch: TempDir,
    _session: SessionHold,
}

impl Files {
    /// Operations under `resolved`, whose refusals are logged as those of the run `run`.
    pub fn new(resolved: &Resolved, run: RunId) -> Result<Self> {
        let session = resolved.prepare()?;
        let scratch = tempfile::tempdir_in(&resolved.dirs.state).context("cannot open the view")?;
        let layout = Layout::new(&resolved.policy, &scratch.path().join("view"), Vec::new());
        let provider =
            Provider::new(resolved.policy.clone(), layout, scratch.path(), vfsbox_windows::path_of);
        let provider = Mutex::new(provider.context("cannot open the view")?);
        let recorder =
            Recorder::new(&Log::open(&resolved.dirs)?.with(resolved.log_options()), run, None);
        Ok(Self {
            provider,
            cwd: resolved.cwd.clone(),
            recorder,
            _scratch: scratch,
            _session: session,
        })
    }

    /// Up to `limit` bytes of a file, from `offset` on.
    pub fn read(&self, path: &Path, offset: u64, limit: usize) -> Result<Vec<u8>, FileError> {
        self.at(path, |provider, path| {
            provider.describe(path)?;
            let (mut file, mut content) = (provider.read(path)?, Vec::new());
            io::copy(&mut (&mut file).take(offset), &mut io::sink())?;
            file.take(limit as u64).read_to_end(&mut content)?;
            Ok(content)
        })
    }

    /// Makes `content` the whole of a file, creating it and its folders if need be.
    pub fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError> {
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

    /// Up to `limit` of the names in a folder, in no order. Links are left out.
    pub fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError> {
        let entries =
            self.at(path, Provider::list)?.into_iter().take(limit).map(|entry| DirEntry {
                name: entry.path.file_name().unwrap_or_default().into(),
                is_dir: entry.metadata.is_dir(),
                is_symlink: false,
            });
        Ok(entries.collect())
    }

    /// Runs `action` on the view's form of what `path` leads to, and logs its refusal.
    fn at<T>(
        &self,
        path: &Path,
        action: impl FnOnce(&Provider, &Path) -> Result<T, Fault>,
    ) -> Result<T, FileError> {
        let (provider, host) = (self.provider.lock(), canonical(&self.cwd.join(path)));
        let result = match provider.layout().in_view(&host) {
            Some(path) => action(&provider, &path),
            // Nothing on that volume is granted.
            None => provider.permits(&host, Op::Open).and(Err(ErrorKind::NotFound.into())),
        };
        result.map_err(|Fault { error, denial }| {
            let own = |denial: Box<Denial>| Denial {
                pid: std::process::id(),
                program: "vfsbox".into(),
                ..*denial
            };
            let denial = denial.map(own).inspect(|denial| _ = self.recorder.record(denial.clone()));
            FileError { error, denial: denial.map(Box::new) }
        })
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.recorder.finish();
    }
}
