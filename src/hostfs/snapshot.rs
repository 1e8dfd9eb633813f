//! Listing a folder whose own positions are counts, which shift when an entry is added or removed.
//!
//! Each name's position is its hash instead, so a listing can go on from any later snapshot.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::os::fd::BorrowedFd;

use rustix::fs::FileType;
use rustix::io::Result;

use super::{Listed, sys};

#[derive(Debug)]
struct Entry {
    position: u64,
    name: OsString,
    ino: u64,
    kind: FileType,
}

/// All that a folder held at one moment.
#[derive(Debug)]
pub struct Snapshot(Vec<Entry>);

impl Snapshot {
    pub fn take(folder: BorrowedFd) -> Result<Self> {
        let mut entries = Vec::new();
        sys::list(folder, 0, |Listed { name, ino, kind, .. }| {
            let position = match name.as_encoded_bytes() {
                b"." => 0,
                b".." => 1,
                name => 2 + (foldhash::quality::FixedState::default().hash_one(name) >> 2),
            };
            entries.push(Entry { position, name: name.into(), ino, kind });
            true
        })?;
        entries.sort_unstable_by_key(|entry| entry.position);
        Ok(Self(entries))
    }

    /// As [`sys::list`].
    pub fn list(&self, from: u64, mut each: impl FnMut(Listed) -> bool) -> bool {
        let rest = &self.0[self.0.partition_point(|entry| entry.position < from)..];
        rest.iter().enumerate().all(|(index, entry)| {
            let next = if index + 1 < rest.len() { entry.position + 1 } else { u64::MAX };
            each(Listed { name: &entry.name, ino: entry.ino, kind: entry.kind, next })
        })
    }
}
