//! An accented letter can be one character or two. Editors and macOS change which without
//! showing it, while most filesystems tell them apart.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::disk::Kind;
use super::host::Host;

/// The other ways to write `text`.
pub(super) fn other_forms(text: &str) -> Vec<String> {
    if text.is_ascii() {
        return Vec::new();
    }
    [text.nfc().collect(), text.nfd().collect()].into_iter().filter(|form| form != text).collect()
}

/// `path` with each name in the form that the disk has, if that differs.
pub(super) fn as_on_disk(host: &Host, path: &Path) -> Option<PathBuf> {
    path.to_str().filter(|text| !text.is_ascii())?;
    let found = path.iter().fold(PathBuf::new(), |parent, name| {
        let exists = |path: &PathBuf| host.disk.trace(&host.cwd.join(path)).kind != Kind::Missing;
        let others = other_forms(&name.to_string_lossy()).into_iter().map(|form| parent.join(form));
        let written = parent.join(name);
        [written.clone()].into_iter().chain(others).find(exists).unwrap_or(written)
    });
    (found != path).then_some(found)
}
