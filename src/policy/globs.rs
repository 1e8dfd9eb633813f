//! Matching one name against many globs.

use std::ffi::OsStr;

use aho_corasick::AhoCorasick;
use glob::Pattern;
use unicode_normalization::UnicodeNormalization;

/// Up to this many globs, trying each is faster than building an index.
const SCAN_LIMIT: usize = 16;

/// The form in which names that differ only in case or Unicode composition are equal.
pub fn fold(name: &OsStr) -> String {
    // Lowering first takes `ẞ`, its own upper case, to `ß` and so to `SS`.
    let upper = name.to_string_lossy().to_lowercase().to_uppercase();
    upper.chars().flat_map(char::to_lowercase).nfc().collect()
}

/// Globs with a value each, indexed so that a match does not slow down as globs are added.
#[derive(Debug)]
pub(super) struct Globs<T> {
    /// Tried for every name.
    scanned: Vec<(Pattern, T)>,
    /// Tried for the names in which `index` finds their longest run of plain characters.
    indexed: Vec<(Pattern, T)>,
    index: Option<AhoCorasick>,
}

impl<T: Copy> Globs<T> {
    pub fn new(globs: impl Iterator<Item = (String, T)>) -> Self {
        let compile = |glob: &str| Pattern::new(glob).or_else(|_| Pattern::new("*"));
        // A target's globs are valid, and folding keeps them so; `*` is there to fail closed.
        let mut scanned: Vec<_> =
            globs.filter_map(|(glob, value)| Some((compile(&glob).ok()?, value))).collect();
        let mut indexed = Vec::new();
        let mut index = None;
        if scanned.len() > SCAN_LIMIT {
            indexed.extend(scanned.extract_if(.., |(glob, _)| !longest_run(glob).is_empty()));
            index = AhoCorasick::new(indexed.iter().map(|(glob, _)| longest_run(glob))).ok();
            if index.is_none() {
                scanned.append(&mut indexed);
            }
        }
        Self { scanned, indexed, index }
    }

    /// The values of the globs that match `name`, perhaps with repeats.
    pub fn matching<'a>(&'a self, name: &'a str) -> impl Iterator<Item = T> + 'a {
        let found = self.index.iter().flat_map(move |index| index.find_overlapping_iter(name));
        (found.map(|found| &self.indexed[found.pattern()]).chain(&self.scanned))
            .filter(move |(glob, _)| glob.matches(name))
            .map(|(_, value)| *value)
    }
}

/// The longest text that every match of `glob` contains. Character classes are passed over whole.
fn longest_run(glob: &Pattern) -> &str {
    let glob = glob.as_str();
    let (before, after) = match (glob.find('['), glob.rfind(']')) {
        (Some(open), Some(close)) => (&glob[..open], &glob[close + 1..]),
        _ => (glob, ""),
    };
    before
        .split(['*', '?'])
        .chain(after.split(['*', '?']))
        .max_by_key(|run| run.len())
        .unwrap_or("")
}
