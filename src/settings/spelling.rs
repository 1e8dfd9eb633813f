//! What a mistyped or misplaced key was meant to be.

use super::keys::{self, Key, Shape};
use crate::text::show;

/// Other people's text in quotes, cut to a length that fits a message.
pub(super) fn quote(text: &str) -> String {
    let end = text.floor_char_boundary(120);
    format!("\"{}{}\"", show(&text[..end]), if end < text.len() { "…" } else { "" })
}

/// The typing mistakes between two names, not counting case, spaces and punctuation.
fn distance(a: &str, b: &str) -> usize {
    let letters = |name: &str| -> String {
        name.chars().filter(|c| c.is_alphanumeric()).take(64).collect::<String>().to_lowercase()
    };
    strsim::osa_distance(&letters(a), &letters(b))
}

/// Whether `typed` is `name` with a slip or two. Short names allow fewer.
pub(super) fn resembles(typed: &str, name: &str) -> bool {
    distance(typed, name) <= (name.len() / 3).min(2)
}

/// The keys that do something, with their paths.
fn settings() -> impl Iterator<Item = (Vec<&'static str>, &'static Key)> {
    keys::all().into_iter().filter(|(_, key)| key.shape != Shape::Ignored)
}

/// Says what to write instead of `typed`, which is none of the `keys` that belong in its place.
pub(super) fn advice(typed: &str, keys: &[Key]) -> String {
    let names = || keys.iter().filter(|key| key.shape != Shape::Ignored).map(|key| key.name);
    let nearest = names().min_by_key(|name| distance(typed, name)).unwrap_or_default();
    let last = typed.rsplit('.').next().unwrap_or(typed);
    if !resembles(typed, nearest)
        && let Some((path, _)) = settings().find(|(_, key)| resembles(last, key.name))
    {
        return belongs(&path);
    }
    if distance(typed, nearest) <= nearest.len() / 2 {
        return format!("did you mean \"{nearest}\"?");
    }
    format!("the keys here are {}", names().collect::<Vec<_>>().join(", "))
}

fn belongs(path: &[&str]) -> String {
    let nested: String = path.iter().map(|name| format!(": {{\"{name}\"")).collect();
    format!("it belongs at \"sandbox\"{nested}: …{}", "}".repeat(path.len()))
}

/// Tells keys of the sandbox from those of a program that shares the file.
pub(super) struct Strays(Vec<(Vec<&'static str>, &'static Key)>);

impl Strays {
    pub(super) fn new() -> Self {
        Self(settings().filter(|(_, key)| key.name != keys::SERVER_URL.name).collect())
    }

    /// Advice for a top-level key, if it is one of ours or a slip away from one.
    pub(super) fn at_top(&self, typed: &str) -> Option<String> {
        if resembles(typed, "sandbox") {
            return Some("did you mean \"sandbox\"?".into());
        }
        let (first, last) = typed.split_once('.').unwrap_or(("", typed));
        if resembles(first, "sandbox") {
            return Some(advice(last.rsplit('.').next().unwrap_or(last), &[]));
        }
        let is = |key: &Key| {
            let slip = || typed.len().abs_diff(key.name.len()) < 4 && resembles(typed, key.name);
            typed.eq_ignore_ascii_case(key.name) || is_distinctive(key) && slip()
        };
        self.0.iter().find(|(_, key)| is(key)).map(|(path, _)| belongs(path))
    }

    /// Advice for a key inside another program's settings, if only the sandbox has such a key.
    pub(super) fn nested(&self, typed: &str) -> Option<String> {
        let is = |key: &Key| typed.eq_ignore_ascii_case(key.name) && is_distinctive(key);
        self.0.iter().find(|(_, key)| is(key)).map(|(path, _)| belongs(path))
    }
}

/// Any program may have an `enabled` or a `url`; names of several words are the sandbox's own.
fn is_distinctive(key: &Key) -> bool {
    key.name.contains(char::is_uppercase) && !matches!(key.shape, Shape::Named(_))
}
