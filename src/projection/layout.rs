//! Where the host's paths are in the view.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::key;
use crate::os::win32;
use crate::policy::{Case, Effect, Level, Policy, Rule, Segment, Target};
use crate::resolve::canonical;

/// The view's root, and the folder in it for each volume that holds a grant.
#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
    volumes: Vec<(PathBuf, PathBuf)>,
    direct: Vec<PathBuf>,
}

impl Layout {
    /// A view at `root`. Windows lets every AppContainer read the `direct` trees, so they keep
    /// their own paths.
    pub fn new(policy: &Policy, root: &Path, direct: Vec<PathBuf>) -> Self {
        let granted = policy.rules().iter().filter(|rule| rule.effect.grants());
        let first_names: BTreeSet<_> =
            granted.flat_map(|rule| rule.target.segments.first()).collect();
        let volumes = first_names.into_iter().map(|name| {
            let host = Target { floating: false, segments: vec![name.clone()] }.to_path();
            let name = host.to_string_lossy().trim_matches(['\\', '/', ':']).replace('\\', "@");
            (name.into(), host)
        });
        Self { root: canonical(root), volumes: volumes.collect(), direct }
    }

    /// The view's root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn volumes(&self) -> impl Iterator<Item = &Path> {
        self.volumes.iter().map(|(name, _)| &**name)
    }

    /// The host's path for one of the view, if all its names are plain.
    pub(super) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let (rest, host) =
            self.volumes.iter().find_map(|(name, host)| Some((below(path, name)?, host)))?;
        rest.iter().all(win32::is_plain).then(|| host.iter().chain(&rest).collect())
    }

    /// The view's path for one of the host, if its volume is in the view.
    pub fn in_view(&self, host: &Path) -> Option<PathBuf> {
        let (name, rest) =
            self.volumes.iter().find_map(|(name, root)| Some((name, below(host, root)?)))?;
        Some(name.iter().chain(&rest).collect())
    }

    fn is_direct(&self, host: &Path) -> bool {
        self.direct.iter().any(|tree| below(host, tree).is_some())
    }

    /// How a command names `word` if that is a path on the host; any other word stays as it is.
    pub fn inside(&self, word: &OsStr) -> OsString {
        let host = Path::new(word).is_absolute().then(|| canonical(word.as_ref()));
        let projected =
            host.filter(|host| !self.is_direct(host)).and_then(|host| self.in_view(&host));
        projected.map_or_else(|| word.to_owned(), |path| self.root.join(path).into())
    }

    /// Like [`inside`](Self::inside), for each entry of a variable's value.
    pub fn inside_list(&self, value: &OsStr) -> OsString {
        let entries = || std::env::split_paths(value);
        if !entries().any(|entry| entry.is_absolute()) {
            return value.to_owned();
        }
        let moved = std::env::join_paths(entries().map(|entry| self.inside(entry.as_os_str())));
        moved.unwrap_or_else(|_| value.to_owned())
    }

    /// A rule that holds back part of a direct tree, which nothing here can enforce.
    pub fn unenforceable<'p>(policy: &'p Policy, direct: &[PathBuf]) -> Option<&'p Rule> {
        let hides = |rule: &&Rule| matches!(rule.effect, Effect::Deny | Effect::Protect);
        direct.iter().find_map(|tree| {
            let cursor = policy.walk(tree, Case::Folded);
            let verdict = policy.verdict(&cursor);
            if verdict.level <= Level::Denied && verdict.rule.is_some() {
                return verdict.rule;
            }
            let in_scope = policy
                .scopes()
                .iter()
                .map(Target::to_path)
                .any(|scope| below(&scope, tree).is_some() || below(tree, &scope).is_some());
            policy.rules().iter().filter(hides).find(|rule| match rule.target.floating {
                true => in_scope,
                false => reaches(&rule.target, tree),
            })
        })
    }
}

/// Whether an anchored target could match in `tree`, taking a wildcard to match anything.
fn reaches(target: &Target, tree: &Path) -> bool {
    let literal = target.segments.iter().take_while(|s| matches!(s, Segment::Name(_)));
    let start = Target { floating: false, segments: literal.cloned().collect() }.to_path();
    below(&start, tree).is_some() || !target.is_literal() && below(tree, &start).is_some()
}

/// The rest of `path`, if it starts with `base` in any case.
fn below(path: &Path, base: &Path) -> Option<PathBuf> {
    key(path).starts_with(&key(base)).then(|| path.iter().skip(base.iter().count()).collect())
}
