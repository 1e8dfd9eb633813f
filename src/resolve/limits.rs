//! What an administrator lets users grant.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::disk::normalise;
use super::draft::{Draft, Trees};
use super::entry::expand;
use crate::Result;
use crate::policy::{Access, Source};
use crate::settings::{Item, List, Sources};

/// The managed lists that every configured grant must be within.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    paths: Vec<(Access, Trees)>,
    variables: Vec<Vec<String>>,
}

impl Limits {
    pub(super) fn new(draft: &Draft, sources: &Sources) -> Result<Self> {
        let managed = |list| sources.lists(list).filter(|(file, _)| file.source == Source::Managed);
        let mut limits = Self::default();
        for (_, items) in managed(List::ReadwritePaths) {
            limits.paths.push((Access::Write, trees(draft, items)?));
        }
        for (file, items) in managed(List::ReadonlyPaths) {
            let writable = managed(List::ReadwritePaths).filter(|(by, _)| std::ptr::eq(*by, file));
            let items = items.iter().chain(writable.flat_map(|(_, items)| items));
            limits.paths.push((Access::Read, trees(draft, items)?));
        }
        for (_, items) in managed(List::SocketPaths) {
            limits.paths.push((Access::Connect, trees(draft, items)?));
        }
        for (_, items) in managed(List::PassEnv) {
            limits.variables.push(items.iter().map(|item| item.text.clone()).collect());
        }
        Ok(limits)
    }

    /// Whether a resolved path may be granted with `--ro`, `--rw` or `--socket`.
    pub fn permit(&self, access: Access, path: &Path) -> bool {
        self.paths.iter().all(|(limited, trees)| *limited != access || trees.covers(path))
    }

    /// Whether a withheld variable may be passed.
    pub fn permit_variable(&self, name: &OsStr) -> bool {
        self.variables.iter().all(|names| names.iter().any(|permitted| name == &**permitted))
    }
}

fn trees<'a>(draft: &Draft, items: impl IntoIterator<Item = &'a Item>) -> Result<Trees> {
    let (host, mut trees) = (draft.host, Trees::default());
    for item in items {
        let entry = expand(host, &item.text, true).map_err(|fault| item.error(fault))?;
        let trace = host.disk.trace(&normalise(&host.cwd.join(entry.literal)));
        if draft.planted(&trace).is_none() {
            trees.insert(trace.real);
        }
    }
    Ok(trees)
}
