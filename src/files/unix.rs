//! File operations by the view that is otherwise mounted.

use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};

use super::{DirEntry, FileError};
use crate::audit::{Denial, Log, Op, Recorder, RunId};
use crate::error::{Context, Result};
use crate::policy::Access;
use crate::resolve::{Resolved, SessionHold};
use crate::view::{Fault, View};

/// File operations under one policy. Relative paths start at its working directory.
pub struct Files {
    view: View,
    cwd: PathBuf,
    recorder: Recorder,
    _session: SessionHold,
}

impl Files {
    /// Operations under `resolved`, whose refusals are logged as those of the run `run`.
    pub fn new(resolved: &Resolved, run: RunId) -> Result<Self> {
        let session = resolved.prepare()?;
        let view = View::new(resolved.policy.clone(), &resolved.tmp, None, None)
            .context("cannot open the view")?;
        let recorder =
            Recorder::new(&Log::open(&resolved.dirs)?.with(resolved.log_options()), run, None);
        Ok(Self { view, cwd: resolved.cwd.clone(), recorder, _session: session })
    }

    /// Up to `limit` bytes of a file, from `offset` on.
    pub fn read(&self, path: &Path, offset: u64, limit: usize) -> Result<Vec<u8>, FileError> {
        self.at(path, Access::Read, |path| {
            let mut file = self.view.open_path(path, OFlags::RDONLY)?;
            file.redaction.take().map(|redaction| self.record(redaction));
            file.read(offset, limit)
        })
    }

    /// Makes `content` the whole of a file, creating it and its folders if need be.
    pub fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError> {
        self.at(path, Access::Write, |path| {
            self.view.open_path(path, OFlags::WRONLY | OFlags::CREATE)?.replace(content)
        })
    }

    /// Up to `limit` of the names in a folder, in no order.
    pub fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError> {
        let names = self.at(path, Access::Read, |path| self.view.list_path(path, limit))?;
        let entry = |(name, kind)| DirEntry {
            name,
            is_dir: kind == FileType::Directory,
            is_symlink: kind == FileType::Symlink,
        };
        Ok(names.into_iter().map(entry).collect())
    }

    /// Runs `action` on the absolute form of `path`, and logs its refusal.
    fn at<T>(
        &self,
        path: &Path,
        access: Access,
        action: impl FnOnce(&Path) -> Result<T, Fault>,
    ) -> Result<T, FileError> {
        let path = self.cwd.join(path);
        action(&path).map_err(|fault| {
            let error = fault.errno().into();
            let Fault::Refused(_, mut denial) = fault else {
                return FileError { error, denial: None };
            };
            if self.view.extend_refusal(&mut denial, &path) && denial.op == Op::Lookup {
                (denial.op, denial.access) = (Op::Open, access);
            }
            FileError {
                error,
                denial: self.view.is_news(&denial).then(|| self.record(*denial).into()),
            }
        })
    }

    fn record(&self, denial: Denial) -> Denial {
        let denial = Denial { pid: std::process::id(), program: "vfsbox".into(), ..denial };
        self.recorder.record(denial.clone());
        denial
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.recorder.finish();
    }
}
