//! What a command was really after. `mkdir -p`, `cd` and `realpath` go down a path one folder at a
//! time, so they are refused at the first that they cannot see, and granting that is too much.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use super::place::Places;
use crate::audit::{Denial, Op, Record};
use crate::policy::Access;
use crate::resolve::{Resolved, canonical, normalise};

/// Programs whose name says nothing of what they run.
const INTERPRETERS: &[&str] = &["python", "node", "ruby", "perl", "php", "bash", "sh", "mkdir"];

pub(super) struct Goals<'a> {
    resolved: &'a Resolved,
    places: &'a Places<'a>,
    /// For each refused path, its most demanding refusal.
    refused: BTreeMap<&'a Path, &'a Denial>,
    /// The words of the command, taken as paths.
    named: BTreeSet<PathBuf>,
}

impl<'a> Goals<'a> {
    pub fn new(resolved: &'a Resolved, places: &'a Places<'a>, records: &'a [Record]) -> Self {
        let mut denials: Vec<_> = records.iter().map(|record| &record.denial).collect();
        denials.sort_by_key(|denial| denial.access);
        let refused = denials.into_iter().map(|denial| (Path::new(&denial.path), denial)).collect();
        let words = resolved.request.command.iter().filter_map(|word| word.to_str());
        let words = words.flat_map(|word| {
            word.split(|c: char| c.is_whitespace() || "\"';&|=".contains(c)).chain([word])
        });
        let named = words.map(|word| as_path(resolved, word)).collect();
        Self { resolved, places, refused, named }
    }

    /// The refusal that `denial` was only a step towards, if it was.
    pub fn beyond(&self, denial: &Denial) -> Option<Denial> {
        let folder = Path::new(&denial.path);
        let is_beneath = |path: &&Path| path.starts_with(folder) && *path != folder;
        let instead = |path: &Path, op, access| Denial {
            path: path.into(),
            op,
            access,
            via: None,
            ..denial.clone()
        };
        if denial.is_search_for_program() {
            let program = canonical(&on_host(self.resolved)?);
            return Some(&*program)
                .filter(is_beneath)
                .map(|program| instead(program, Op::Open, Access::Read));
        }
        if denial.op == Op::Mkdir && !self.named.iter().any(|path| path.starts_with(folder)) {
            let is_shared = self.places.is_too_wide(folder);
            if let Some(cache) = self.resolved.cache_beneath(folder, &denial.program, is_shared) {
                return Some(instead(&cache, Op::Mkdir, Access::Write));
            }
        }
        if !matches!(denial.op, Op::Lookup | Op::Mkdir)
            || self.named.contains(folder)
            || !folder.is_dir()
        {
            return None;
        }
        // In the order of paths, what a folder holds comes right after it.
        let after = (Excluded(folder), Unbounded);
        let mut deeper =
            self.refused.range::<Path, _>(after).take_while(|(path, _)| is_beneath(path));
        let mut named =
            self.named.range::<Path, _>(after).map(PathBuf::as_path).take_while(is_beneath);
        if self.refused.get(folder)?.op != Op::Mkdir {
            let named = || {
                named.find(|path| path.exists()).map(|path| instead(path, Op::Open, Access::Read))
            };
            return deeper.next().map(|(_, deeper)| (*deeper).clone()).or_else(named);
        }
        let made = deeper.find(|(_, deeper)| deeper.op == Op::Mkdir).map(|(path, _)| *path);
        let goal =
            made.or(named.next()).map(PathBuf::from).or_else(|| self.own_folder(folder, denial))?;
        Some(instead(&goal, Op::Mkdir, Access::Write))
    }

    /// Programs name their folder in `~/.config` after themselves. If this one does not, a grant of
    /// the guess still lets it into `~/.config`, and the next refusal has the right name.
    fn own_folder(&self, shared: &Path, denial: &Denial) -> Option<PathBuf> {
        let program = denial.program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let script = || {
            let mut arguments = self.resolved.request.command.iter().map(Path::new).skip(1);
            arguments.find(|word| self.resolved.cwd.join(word).is_file())?.file_stem()
        };
        let name = if INTERPRETERS.contains(&program) {
            script()?
        } else {
            Path::new(program).file_stem()?
        };
        let shared = if shared.ends_with(".local") { shared.join("share") } else { shared.into() };
        self.places.is_too_wide(&shared).then(|| shared.join(name))
    }
}

/// A word of the command, taken as a path.
pub(super) fn as_path(resolved: &Resolved, word: &str) -> PathBuf {
    normalise(&match word.strip_prefix("~/").or(word.strip_prefix("$HOME/")) {
        Some(rest) => resolved.home.join(rest),
        None => resolved.cwd.join(word),
    })
}

/// Where a shell outside the sandbox would find the command's program, with the links in its folder resolved.
pub(super) fn on_host(resolved: &Resolved) -> Option<PathBuf> {
    let program = resolved.request.command.first()?;
    let search = resolved
        .env
        .get(OsStr::new("PATH"))
        .filter(|_| Path::new(program).components().count() == 1);
    let folders = search.map_or(vec![PathBuf::new()], |list| std::env::split_paths(list).collect());
    let mut paths = folders.iter().map(|folder| resolved.cwd.join(folder).join(program));
    let path = paths.find(|path| path.is_file())?;
    Some(canonical(path.parent()?).join(path.file_name()?))
}
