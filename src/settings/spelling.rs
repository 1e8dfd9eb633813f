//! What a mistyped or misplaced key was meant to be.

use jsonc_parser::ast::{Object, ObjectProp};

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
    let slips = (name.len() / 3).min(2);
    // A slip changes at most two letters' presence. Every launch asks this of each foreign key.
    let alphabet = |name: &str| {
        name.bytes().filter(u8::is_ascii_alphabetic).fold(0u32, |set, c| set | 1 << (c % 32))
    };
    (alphabet(typed) ^ alphabet(name)).count_ones() as usize <= 2 * slips
        && distance(typed, name) <= slips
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

/// Names the setting that `typed`, a dotted name, is most like.
pub(super) fn nearest_setting(typed: &str) -> String {
    let last = typed.rsplit('.').next().unwrap_or(typed);
    let nearest = settings().min_by_key(|(_, key)| distance(last, key.name));
    match nearest.filter(|(_, key)| distance(last, key.name) <= key.name.len() / 2) {
        Some((path, Key { shape: Shape::Group(keys) | Shape::Named(keys), .. })) => {
            let names: Vec<_> = keys.iter().map(|key| key.name).collect();
            format!("{} is a group, which holds {}", path.join("."), names.join(", "))
        }
        Some((_, key)) if *key == keys::SERVER_URL => {
            "only managed settings have a serverUrl".into()
        }
        Some((path, _)) => format!("did you mean {}?", path.join(".")),
        None => "`vfsbox config get` lists them all".into(),
    }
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
        if let Some((first, _)) = typed.split_once('.') {
            let ours = resembles(first, "sandbox")
                || typed.split('.').any(|n| self.only_ours(n).is_some());
            let last = typed.rsplit('.').next().unwrap_or(typed);
            let nearest = || self.0.iter().min_by_key(|(_, key)| distance(last, key.name));
            return ours.then(nearest)?.map(|(path, _)| belongs(path));
        }
        let is = |key: &Key| {
            let slip = || typed.len().abs_diff(key.name.len()) < 4 && resembles(typed, key.name);
            typed.eq_ignore_ascii_case(key.name) || is_distinctive(key) && slip()
        };
        self.0.iter().find(|(_, key)| is(key)).map(|(path, _)| belongs(path))
    }

    /// Advice for a key inside another program's settings, if only the sandbox has such a key.
    pub(super) fn nested(&self, property: &ObjectProp) -> Option<String> {
        let holds_ours =
            |object: &Object| keys::SANDBOX.iter().any(|key| object.get(key.name).is_some());
        match property.name.as_str() {
            "sandbox" if property.value.as_object().is_some_and(holds_ours) => {
                Some("it belongs at the top level".into())
            }
            name => self.only_ours(name),
        }
    }

    fn only_ours(&self, typed: &str) -> Option<String> {
        let is = |key: &Key| typed.eq_ignore_ascii_case(key.name) && is_distinctive(key);
        self.0.iter().find(|(_, key)| is(key)).map(|(path, _)| belongs(path))
    }
}

/// Any program may have an `enabled` or a `url`; names of several words are the sandbox's own.
fn is_distinctive(key: &Key) -> bool {
    key.name.contains(char::is_uppercase) && !matches!(key.shape, Shape::Named(_))
}
