//! Reads that were the first step of a write. `cp` and `rm` look at a path before they change it,
//! and give up when it is hidden, so the write is never tried.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::goal::as_path;
use crate::audit::{Denial, Op, Record};
use crate::policy::{Access, Reason};
use crate::resolve::{Resolved, canonical};

/// Programs that change every path that they are given, and how.
#[rustfmt::skip]
const CHANGERS: &[(&str, Op)] = &[
    ("rm", Op::Remove), ("rmdir", Op::Remove), ("chmod", Op::Setattr), ("chown", Op::Setattr),
    ("chgrp", Op::Setattr),
];
/// Programs that write into the folder that they are given last.
const COPIERS: &[&str] = &["cp", "mv", "ln", "install", "rsync", "scp"];

pub(super) struct Intents {
    /// The folders that something was to be copied into.
    destinations: HashSet<PathBuf>,
    /// The files that `sed -i` was given.
    edited: HashSet<PathBuf>,
}

impl Intents {
    pub fn new(resolved: &Resolved, records: &[Record]) -> Self {
        // GNU's programs open their destination first, but `stat` a source.
        let opened = records.iter().map(|record| &record.denial).filter(|denial| {
            (denial.op, denial.access) == (Op::Open, Access::Read)
                && matches!(&*denial.program, "cp" | "mv" | "ln" | "install")
        });
        let mut destinations: HashSet<_> = opened.map(|denial| (&denial.path).into()).collect();
        let mut edited = HashSet::default();

        let words: Vec<_> = resolved.request.command.iter().filter_map(|w| w.to_str()).collect();
        let lines = words.iter().flat_map(|word| word.split([';', '&', '|', '\n']));
        let commands = lines.map(|line| line.split_whitespace().collect());
        let path = |word: &&str| canonical(&as_path(resolved, word.trim_matches(['"', '\''])));
        for command in commands.chain([words.clone()]) {
            let Some((program, arguments)) = command.split_first() else { continue };
            let program = program.rsplit('/').next().unwrap_or(program);
            let has = |short: char, long: &str| {
                let mut flags = arguments.iter().filter_map(|word| word.strip_prefix('-'));
                flags.any(|flag| match flag.strip_prefix('-') {
                    Some(name) => name.starts_with(long),
                    None => flag.contains(short),
                })
            };
            if COPIERS.contains(&program) && (program == "rsync" || !has('t', "target")) {
                destinations.extend(arguments.last().map(path));
            } else if program == "sed" && has('i', "in-place") {
                edited.extend(arguments.last().map(path));
            }
        }
        destinations.retain(|path| path.is_dir());
        Self { destinations, edited }
    }

    /// The write that `denial` kept its program from trying, if there is one.
    pub fn behind(&self, denial: &Denial) -> Option<Denial> {
        let (path, program) = (Path::new(&denial.path), &*denial.program);
        let op = if denial.reason != Reason::NotGranted {
            return None;
        } else if COPIERS.contains(&program) && self.destinations.contains(path) {
            Op::Open
        } else if program == "sed" && self.edited.contains(path) {
            Op::Rename
        } else {
            CHANGERS.iter().find(|(name, _)| *name == program)?.1
        };
        Some(Denial { op, access: Access::Write, ..denial.clone() })
    }
}
