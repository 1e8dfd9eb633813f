//! File operations with the sandbox off, when commands are not confined either.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::{DirEntry, FileError, Kind, Store};

pub(super) struct Direct;

/// Opening a FIFO would wait for good.
fn refuse_special(path: &Path) -> Result<(), FileError> {
    match path.metadata() {
        Ok(found) if !found.is_file() && !found.is_dir() => Err(FileError::NotAFile),
        _ => Ok(()),
    }
}

impl Store for Direct {
    fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>, FileError> {
        refuse_special(path)?;
        let mut content = Vec::new();
        File::open(path)?.take(limit as u64).read_to_end(&mut content)?;
        Ok(content)
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), FileError> {
        refuse_special(path)?;
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(path, content)?)
    }

    fn list(&self, path: &Path, limit: usize) -> Result<Vec<DirEntry>, FileError> {
        let entries = fs::read_dir(path)?.take(limit).map(|entry| {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind.is_file() => Kind::File,
                kind if kind.is_dir() => Kind::Folder,
                kind if kind.is_symlink() => Kind::Link,
                _ => Kind::Other,
            };
            Ok(DirEntry { name: entry.file_name(), kind })
        });
        entries.collect()
    }
}
