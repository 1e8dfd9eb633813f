//! The names that a rule is about: one path, or a pattern.

use std::ffi::{OsStr, OsString};
use std::path::{Component, MAIN_SEPARATOR_STR, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The most alternatives that the braces of one pattern may stand for.
const MAX_ALTERNATIVES: usize = 256;

/// One component of a [`Target`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Segment {
    /// Exactly this name.
    Name(OsString),
    /// One name, by `*`, `?` and `[...]`. These match a leading dot too.
    Glob(String),
    /// Any number of names, or none: `**`.
    AnyDepth,
}

/// A path or a pattern. What it matches includes everything beneath.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    /// Starts at any depth of the policy's scopes instead of at the root.
    pub floating: bool,
    /// Its components, outermost first.
    pub segments: Vec<Segment>,
}

/// The names along an absolute, normalised path. A Windows drive counts as the first name.
pub(super) fn names(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.components().filter(|part| *part != Component::RootDir).map(Component::as_os_str)
}

impl Target {
    /// An absolute, normalised path, taken literally.
    pub fn path(path: impl AsRef<Path>) -> Self {
        let segments = names(path.as_ref()).map(|name| Segment::Name(name.to_owned())).collect();
        Self { floating: false, segments }
    }

    /// Any depth of the policy's scopes; [`join`](Self::join) says what to match there.
    pub fn anywhere() -> Self {
        Self { floating: true, segments: Vec::new() }
    }

    /// Appends a pattern whose components are separated by `/`, giving one target for each
    /// alternative of its `{a,b}` groups. The error says what is wrong with the pattern.
    pub fn join(&self, pattern: &str) -> Result<Vec<Self>, String> {
        alternatives(pattern)?.iter().map(|pattern| self.clone().join_one(pattern)).collect()
    }

    fn join_one(mut self, pattern: &str) -> Result<Self, String> {
        for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
            let any_depth = self.segments.last().map_or(self.floating, |s| *s == Segment::AnyDepth);
            match part {
                ".." if self.is_literal() => drop(self.segments.pop()),
                ".." => return Err("`..` cannot follow a wildcard".into()),
                "**" if any_depth => {}
                "**" => self.segments.push(Segment::AnyDepth),
                _ if part.split_once("[:").is_some_and(|(_, rest)| rest.contains(":]")) => {
                    return Err(format!("`{part}`: classes have no names; write `[0-9]`, say"));
                }
                _ if part.contains(['*', '?', '[']) => {
                    // Shells and git negate a set either way; the crate takes `^` for a member.
                    let glob = part.replace("[^", "[!");
                    glob::Pattern::new(&glob).map_err(|bad| format!("`{part}`: {}", bad.msg))?;
                    self.segments.push(Segment::Glob(glob));
                }
                _ => self.segments.push(Segment::Name(part.into())),
            }
        }
        // `a/**` is what `a` holds, not `a` itself, and a match covers its subtree already.
        if self.segments.last().map_or(self.floating, |s| *s == Segment::AnyDepth) {
            self.segments.pop();
            self.segments.push(Segment::Glob("*".into()));
        }
        Ok(self)
    }

    /// Whether this is one path rather than a pattern.
    pub fn is_literal(&self) -> bool {
        !self.floating && self.segments.iter().all(|s| matches!(s, Segment::Name(_)))
    }

    /// The path, or the pattern as text. A floating target starts with `**`.
    pub fn to_path(&self) -> PathBuf {
        let mut path = PathBuf::from(if self.floating { "**" } else { MAIN_SEPARATOR_STR });
        for segment in &self.segments {
            match segment {
                Segment::Name(name) => path.push(name),
                Segment::Glob(glob) => path.push(glob),
                Segment::AnyDepth => path.push("**"),
            }
            // A Windows drive has just replaced the root.
            if !self.floating && !path.has_root() {
                path.push(MAIN_SEPARATOR_STR);
            }
        }
        path
    }
}

/// Expands `{a,b}` groups, innermost first. Braces that hold no comma are ordinary characters.
fn alternatives(pattern: &str) -> Result<Vec<String>, String> {
    let (mut pending, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let group = pattern.rmatch_indices('{').find_map(|(open, _)| {
            let close = open + 1 + pattern[open + 1..].find(['{', '}'])?;
            let inner = &pattern[open + 1..close];
            (pattern[close..].starts_with('}') && inner.contains(',')).then_some((open, close))
        });
        match group {
            Some((open, close)) => pending.extend(
                (pattern[open + 1..close].split(',').flat_map(spaced).take(MAX_ALTERNATIVES + 1))
                    .map(|choice| [&pattern[..open], choice, &pattern[close + 1..]].concat()),
            ),
            None if is_unclosed(&pattern) => {
                return Err("a `{` has no `}`; if it is part of a name, write `[{]`".into());
            }
            None => done.push(pattern),
        }
        if pending.len() + done.len() > MAX_ALTERNATIVES {
            return Err(format!("its braces give more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    Ok(done)
}

/// A space beside a comma may be layout or part of a name, so it counts as either.
fn spaced(choice: &str) -> impl Iterator<Item = &str> {
    let trimmed = choice.trim();
    [choice].into_iter().chain((trimmed != choice).then_some(trimmed))
}

/// Whether a group was begun and never ended, so that the pattern would match none of its choices.
fn is_unclosed(pattern: &str) -> bool {
    pattern.rsplit_once('{').is_some_and(|(_, rest)| {
        rest.contains(',') && !rest.contains('}') && !rest.starts_with(']')
    })
}
