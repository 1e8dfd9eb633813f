//! One entry of a list of paths, as people write it: `~`, variables and wildcards.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf, is_separator};

use super::host::Host;
use crate::policy::Target;

/// An entry with its variables expanded.
#[derive(Debug)]
pub(super) struct Expanded {
    /// The whole entry as a path, which may be relative.
    pub literal: PathBuf,
    pub pattern: Option<Pattern>,
}

/// An entry that has wildcards.
#[derive(Debug)]
pub(super) struct Pattern {
    /// The folders before the first wildcard.
    pub prefix: PathBuf,
    /// Whether it matches at any depth.
    pub floats: bool,
    /// The rest, beneath an empty target.
    tails: Vec<Target>,
}

impl Pattern {
    /// The targets that this pattern has when its prefix leads to `base`.
    pub fn beneath(&self, base: &Target) -> Vec<Target> {
        let join = |tail: &Target| {
            // A floating base stands for the leading `**` already.
            let tail = &tail.segments[usize::from(self.floats && base.floating)..];
            Target { floating: base.floating, segments: [&base.segments, tail].concat() }
        };
        self.tails.iter().map(join).collect()
    }
}

/// What is wrong with an entry.
#[derive(Debug)]
pub(super) enum Fault {
    Unset(String),
    Invalid(String),
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset(name) => write!(f, "${name} is not set (write $$ for a dollar sign)"),
            Self::Invalid(problem) => f.write_str(problem),
        }
    }
}

/// A stretch of an entry.
enum Piece<'a> {
    Typed(&'a str),
    /// What `~` or a variable stands for, in which nothing is a wildcard.
    Value(OsString),
}

/// Expands `text`. An administrator's entry depends on nothing that the user can set.
pub(super) fn expand(host: &Host, text: &str, managed: bool) -> Result<Expanded, Fault> {
    let text = crate::os::plain_entry(text);
    let pieces = split(host, &text, managed)?;
    let mut literal = OsString::new();
    // The text before the folder that holds the first wildcard, and the pattern from there on.
    let (mut prefix, mut tail, mut wild) = (OsString::new(), String::new(), false);
    for piece in &pieces {
        match piece {
            Piece::Typed(text) => {
                let first = text.find(['*', '?', '[']).into_iter().chain(brace_group(text)).min();
                let plain = &text[..first.unwrap_or(text.len())];
                match plain.rfind(is_separator).filter(|_| !wild) {
                    Some(slash) => {
                        prefix.clone_from(&literal);
                        prefix.push(&text[..=slash]);
                        tail = text[slash + 1..].into();
                    }
                    None => tail += text,
                }
                wild |= first.is_some();
                literal.push(text);
            }
            Piece::Value(value) => {
                literal.push(value);
                let value = value.to_string_lossy();
                match Path::new(&literal).parent().filter(|_| !wild && value.contains(is_separator))
                {
                    Some(parent) if !value.ends_with(is_separator) => {
                        prefix = parent.into();
                        tail =
                            glob::Pattern::escape(value.rsplit(is_separator).next().unwrap_or(""));
                    }
                    Some(_) => (prefix, tail) = (literal.clone(), String::new()),
                    None => tail += &glob::Pattern::escape(&value),
                }
            }
        }
    }
    let pattern = wild.then(|| pattern(prefix.into(), &tail.replace(is_separator, "/")));
    Ok(Expanded { literal: literal.into(), pattern: pattern.transpose().map_err(Fault::Invalid)? })
}

/// Where a `{a,b}` group starts.
fn brace_group(text: &str) -> Option<usize> {
    let open = text.find('{')?;
    text[open..text.rfind('}')?.max(open)].contains(',').then_some(open)
}

fn pattern(prefix: PathBuf, tail: &str) -> Result<Pattern, String> {
    let tail = tail.trim_end_matches('/');
    let floats = prefix.as_os_str().is_empty() && (tail.starts_with("**/") || !tail.contains('/'));
    let tail = if floats { format!("**/{tail}") } else { tail.into() };
    if tail.split('/').any(|part| part == "..") {
        return Err("`..` cannot follow a wildcard".into());
    }
    let empty = Target::path("");
    let mut tails = empty.join(&tail)?;
    if tail.contains('[') {
        // Brackets are also part of real names, as in `app/[id]/*.ts`.
        tails.extend(empty.join(&tail.replace('[', "[[]"))?);
    }
    if floats && tails.iter().any(|tail| tail.segments.len() < 2) {
        return pattern(prefix, "*");
    }
    Ok(Pattern { prefix, floats, tails })
}

fn split<'a>(host: &Host, text: &'a str, managed: bool) -> Result<Vec<Piece<'a>>, Fault> {
    let invalid = |problem: &str| Err(Fault::Invalid(problem.into()));
    let (mut pieces, mut rest) = (Vec::new(), text);
    if let Some(after) = text.strip_prefix('~') {
        if after.is_empty() || after.starts_with(is_separator) {
            pieces.push(Piece::Value(if managed { &host.account_home } else { &host.home }.into()));
            rest = after;
        } else if after.starts_with(char::is_alphabetic) && after.contains(is_separator) {
            return invalid("only `~/` is expanded; write the full path, or start with `./`");
        }
    }
    while let Some((before, after)) = rest.split_once('$') {
        pieces.push(Piece::Typed(before));
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, after) = match after.strip_prefix('{').map(|inner| inner.split_once('}')) {
            Some(Some((name, after))) if !name.is_empty() => (name, after),
            Some(_) => return invalid("`${` needs a name and a closing `}`"),
            None => after.split_at(end.unwrap_or(after.len())),
        };
        rest = after;
        if name.is_empty() {
            pieces.push(Piece::Typed("$"));
            rest = after.strip_prefix('$').unwrap_or(after);
        } else if managed {
            return invalid("managed settings cannot use variables; write the path, or `~`");
        } else {
            let value = host.var(name).ok_or_else(|| Fault::Unset(name.into()))?;
            pieces.push(Piece::Value(value.into()));
        }
    }
    pieces.push(Piece::Typed(rest));
    Ok(pieces)
}
