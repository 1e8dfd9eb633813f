//! File operations through the same view as a sandboxed command's, without a mount.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::journal::Journal;
use super::{Change, DirEntry, FileError, Kind, Store};
use crate::audit::{Denial, Op};
use crate::error::{Context, Result};
use crate::policy::Access;
use crate::resolve::{Resolved, SessionHold};
use crate::view::{Fault, View};

pub(super) struct Confined {
    view: View,
    journal: Journal,
    _session: SessionHold,
}

impl Confined {
    pub fn new(resolved: &Arc<Resolved>) -> Result<Self> {
        let _session = resolved.prepare()?;
        let view = View::new(Arc::clone(&resolved.policy), &resolved.tmp, None, None);
        let view = view.context("cannot open the view")?;
        Ok(Self { view, journal: Journal::new(resolved)?, _session })
    }
}

impl Store for Confined {
    fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>, FileError> {
        let failed = |fault| self.failed(path, Access::Read, fault);
        let mut file = self.view.open_path(path, OFlags::RDONLY).map_err(failed)?;
        file.redaction.take().map(|redaction| self.journal.refuse(redaction));
        file.read(0, limit).map_err(failed)
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError> {
        let file = self.view.open_path(path, OFlags::WRONLY | OFlags::CREATE);
        let written = file.and_then(|file| file.replace(content));
        written.map_err(|fault| self.failed(path, Access::Write, fault))
    }

    fn update(&self, path: &Path, limit: usize, change: Change) -> Result<(), FileError> {
        let failed = |fault| self.failed(path, Access::Write, fault);
        let file = self.view.open_path(path, OFlags::RDWR).map_err(failed)?;
        file.replace(&change(file.read(0, limit).map_err(failed)?)?).map_err(failed)
    }

    fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError> {
        let names = self.view.list_path(path, limit);
        let names = names.map_err(|fault| self.failed(path, Access::Read, fault))?;
        let entry = |(name, kind)| {
            let kind = match kind {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Folder,
                FileType::Symlink => Kind::Link,
                _ => Kind::Other,
            };
            DirEntry { name, kind }
        };
        Ok(names.into_iter().map(entry).collect())
    }
}

impl Confined {
    /// The error for a fault on the way to `path`. A refusal that made a difference is logged.
    fn failed(&self, path: &Path, access: Access, fault: Fault) -> FileError {
        let errno = fault.errno();
        if let Fault::Refused(_, mut denial) = fault {
            // A folder that was to be made on the way says no more than one that was looked up.
            let on_the_way = matches!(denial.op, Op::Lookup | Op::Mkdir);
            let op = if on_the_way { Op::Lookup } else { denial.op };
            let mut whole = Denial { op, ..*denial.clone() };
            if self.view.extend_refusal(&mut whole, path) {
                *denial =
                    Denial { access: if on_the_way { access } else { whole.access }, ..whole };
            }
            if self.view.is_news(&denial) {
                let op = if denial.op == Op::Lookup { Op::Open } else { denial.op };
                return self.journal.refuse(Denial { op, ..*denial });
            }
        }
        if errno == Errno::NXIO { FileError::NotAFile } else { io::Error::from(errno).into() }
    }
}
