//! Finding runs in the log, and following it as it grows.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use bstr::ByteSlice;
use foldhash::HashMap;
use jiff::Timestamp;

use super::line::{self, Item};
use super::{Log, Record, RunId, Start};
use crate::error::{Context, Result};

/// What the log has of one run.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// When it started.
    pub time: Timestamp,
    /// What it was of. Only the server's name is known of a run whose start was rotated out.
    pub start: Start,
    /// How it ended; none while it lasts, or if vfsbox was killed.
    pub status: Option<i32>,
    /// What it was refused, in the order of first occurrence.
    pub refusals: Vec<Record>,
}

/// One run to look for. Of several that fit, the latest is meant.
#[derive(Clone, Debug)]
pub enum Wanted {
    /// A run started in this workspace.
    In(PathBuf),
    /// A run whose id begins with this.
    Id(String),
}

impl Log {
    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.follow().read()
    }

    /// One run. Only its own lines are parsed, so a full log costs little more than an empty one.
    pub fn find(&self, wanted: &Wanted) -> Result<Option<Run>> {
        let needle = match wanted {
            Wanted::In(workspace) => line::start_in(workspace),
            Wanted::Id(prefix) => line::of_run(&prefix.to_ascii_lowercase()),
        };
        self.reading(|mut files| {
            let (mut text, mut found, mut runs) = (Vec::new(), None, Runs::default());
            // Going back in time, until the run's start has been passed.
            let mut age = 0;
            while let Some(file) = files.get_mut(age) {
                load(file, 0, &mut text)?;
                age += 1;
                found = found.or_else(|| {
                    let lines: Vec<_> = lines_with(&text, &needle).collect();
                    lines.into_iter().rev().find_map(line::parse).map(|(id, ..)| id)
                });
                if found.is_some_and(|id| text.contains_str(line::start_of(id))) {
                    break;
                }
            }
            let Some(id) = found else { return Ok(None) };
            for file in files[..age].iter_mut().rev() {
                load(file, 0, &mut text)?;
                lines_with(&text, &line::of_run(&id.to_string())).for_each(|line| runs.add(line));
            }
            Ok(runs.list.into_iter().find(|run| run.id == id))
        })
    }

    /// A reader that starts at the oldest record.
    pub fn follow(&self) -> Follower<'_> {
        Follower { log: self, offsets: HashMap::default() }
    }

    fn reading<T>(&self, read: impl FnOnce(Vec<File>) -> io::Result<T>) -> Result<T> {
        self.files().and_then(read).context(format_args!("cannot read the audit log in {self}"))
    }
}

/// Reads each line of the log once, across rotations.
#[derive(Debug)]
pub struct Follower<'log> {
    log: &'log Log,
    /// How far each file has been read. Names change, so a file is known by its first bytes, which
    /// hold a time and a run's id.
    offsets: HashMap<Vec<u8>, u64>,
}

impl Follower<'_> {
    /// What has been added since the last call, as runs that hold only that.
    pub fn read(&mut self) -> Result<Vec<Run>> {
        self.log.reading(|files| {
            let (mut text, mut runs, mut offsets) =
                (Vec::new(), Runs::default(), HashMap::default());
            for mut file in files.into_iter().rev() {
                let mut head = Vec::new();
                (&file).take(64).read_to_end(&mut head)?;
                let offset = self.offsets.get(&head).copied().unwrap_or(0);
                load(&mut file, offset, &mut text)?;
                let whole = text.rfind_byte(b'\n').map_or(0, |end| end + 1);
                text[..whole].lines().for_each(|line| runs.add(line));
                offsets.insert(head, offset + whole as u64);
            }
            self.offsets = offsets;
            Ok(runs.list)
        })
    }
}

fn load(file: &mut File, offset: u64, text: &mut Vec<u8>) -> io::Result<()> {
    text.clear();
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(text).map(drop)
}

fn lines_with<'a>(text: &'a [u8], needle: &'a str) -> impl Iterator<Item = &'a [u8]> {
    text.find_iter(needle).filter_map(|at| {
        let start = text[..at].rfind_byte(b'\n').map_or(0, |end| end + 1);
        text[start..].lines().next()
    })
}

/// Gathers lines into runs.
#[derive(Default)]
struct Runs {
    list: Vec<Run>,
    by_id: HashMap<RunId, usize>,
    /// Where each record is among its run's, by the hash of what its repeats share.
    by_identity: HashMap<u64, usize>,
}

impl Runs {
    fn add(&mut self, line: &[u8]) {
        use std::hash::BuildHasher;

        let Some((id, time, item)) = line::parse(line) else { return };
        let index = *self.by_id.entry(id).or_insert(self.list.len());
        if index == self.list.len() {
            let (start, refusals) = Default::default();
            self.list.push(Run { id, time, start, status: None, refusals });
        }
        let run = &mut self.list[index];
        match item {
            Item::Start(start) => (run.time, run.start) = (time, start),
            Item::End(status) => run.status = Some(status),
            Item::Refusal(record, name) => {
                run.start.name = name;
                let identity = self.by_identity.hasher().hash_one((id, record.denial.identity()));
                match self.by_identity.entry(identity) {
                    Entry::Occupied(earlier) => run.refusals[*earlier.get()] = record,
                    Entry::Vacant(first) => {
                        first.insert(run.refusals.len());
                        run.refusals.push(record);
                    }
                }
            }
        }
    }
}
