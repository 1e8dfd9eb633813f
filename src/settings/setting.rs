//! One setting, as a person names it and types its value.

use super::edit::{Action, Change, Value};
use super::jsonc::SYNTAX;
use super::keys::{self, ANY_NAME, Key, Shape, Text};
use super::spelling::{self, quote};
use super::{Item, Sources};
use crate::policy::Source;
use crate::{Error, Result};

/// A key that holds a value, with its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its names under `sandbox`, outermost first.
    pub path: Vec<String>,
    /// Its description.
    pub key: &'static Key,
    /// The server or variable that it is about, if any.
    pub owner: Option<String>,
}

/// The keys that the user's file can give a value.
pub(super) fn leaves() -> impl Iterator<Item = (Vec<&'static str>, &'static Key)> {
    keys::all().into_iter().filter(|(_, key)| {
        !matches!(
            key.shape,
            Shape::Group(_) | Shape::Named(_) | Shape::Ignored | Shape::Text(Text::ServerUrl)
        )
    })
}

impl Setting {
    /// The setting with this shape, for every command or for `owner`.
    pub fn of(shape: Shape, owner: Option<&str>) -> Option<Self> {
        let (path, key) = leaves().find(|(path, key)| {
            key.shape == shape && path.contains(&ANY_NAME) == owner.is_some()
        })?;
        let named = |name| owner.filter(|_| name == ANY_NAME).unwrap_or(name).to_owned();
        let path = path.into_iter().map(named).collect();
        Some(Self { path, key, owner: owner.map(Into::into) })
    }

    /// Every setting that is about no one server or variable.
    pub fn all() -> impl Iterator<Item = Self> {
        let shared = leaves().filter(|(path, _)| !path.contains(&ANY_NAME));
        shared.filter_map(|(_, key)| Self::of(key.shape, None))
    }

    /// The setting with this dotted name. The names of enclosing groups may be left out:
    /// `deniedPaths`, `proxy.url` and `servers.NAME.deniedPaths` all name one.
    pub fn named(typed: &str) -> Result<Self> {
        let name = typed.strip_prefix("sandbox.").unwrap_or(typed);
        let found = leaves().find_map(|(path, key)| {
            let tails = |names: &[&str]| -> Vec<_> {
                (0..names.len()).map(|from| names[from..].join(".")).collect()
            };
            let owner = match path.iter().position(|part| *part == ANY_NAME) {
                None => tails(&path).iter().any(|tail| tail == name).then_some(None)?,
                Some(at) => {
                    let rest = name.strip_prefix(&path[..at].join("."))?.strip_prefix('.')?;
                    let tails = tails(&path[at + 1..]);
                    Some(tails.iter().find_map(|tail| rest.strip_suffix(tail)?.strip_suffix('.'))?)
                }
            };
            Self::of(key.shape, owner)
        });
        found.ok_or_else(|| {
            let (typed, advice) = (quote(typed), spelling::nearest_setting(name));
            Error::new(format_args!("no setting is named {typed}; {advice}"))
        })
    }

    /// The server whose section it is in, if any.
    pub fn server(&self) -> Option<&str> {
        self.owner.as_deref().filter(|_| self.key.shape != Shape::InjectHosts)
    }

    /// Its name without the groups that only lengthen it.
    pub fn short_name(&self) -> String {
        let says_little =
            |name: &&str| ["userPolicy", "filesystem", "network", "seatbelt"].contains(name);
        let names = self.path.iter().map(String::as_str).filter(|name| !says_little(name));
        names.collect::<Vec<_>>().join(".")
    }

    /// Whether its value is kept off the screen.
    pub fn is_secret(&self) -> bool {
        self.key.shape == Shape::Text(Text::ProxyPassword)
    }

    /// The project or managed source that decides it, whatever the user sets.
    pub fn fixed_by(&self, sources: &Sources) -> Option<Source> {
        let source = match self.key.shape {
            Shape::Switch(switch) => sources.switch(switch).source,
            Shape::Text(Text::ProxyUrl) => sources.proxy().ok()??.1,
            _ => return None,
        };
        matches!(source, Source::Managed | Source::Project).then_some(source)
    }

    /// Reads a value from command-line words. A list is a JSON array, or one word an entry.
    pub fn value(&self, words: &[String]) -> Result<Value> {
        let wrong = |wanted| Error::new(format_args!("{} takes {wanted}", self.key.name));
        match (self.key.shape, words) {
            (Shape::Switch(_), [word]) => match word.trim().to_lowercase().as_str() {
                "true" | "on" | "yes" => Ok(Value::Switch(true)),
                "false" | "off" | "no" => Ok(Value::Switch(false)),
                _ => Err(wrong("true or false")),
            },
            (Shape::Text(_), [word]) => Ok(Value::Text(word.clone())),
            (Shape::Switch(_) | Shape::Text(_), _) => Err(wrong("one value")),
            (_, [array]) if array.trim().starts_with('[') && array.trim().ends_with(']') => {
                let entries = jsonc_parser::parse_to_serde_value(array, &SYNTAX);
                entries.map(Value::List).map_err(|_| wrong("an array such as '[\"a\", \"b\"]'"))
            }
            _ => Ok(Value::List(words.to_vec())),
        }
    }

    /// The value in force of a switch or the proxy, and the user's own entries of a list.
    /// `sources` are those loaded for this setting's server.
    pub fn get(&self, sources: &Sources) -> Result<Option<Value>> {
        let (user, owner) = (&sources.user, self.owner.as_ref());
        let list = |items: Option<&Vec<Item>>| {
            Some(Value::List(items.into_iter().flatten().map(|item| item.text.clone()).collect()))
        };
        let section = owner.map_or(Some(&user.shared), |name| user.servers.get(name));
        Ok(match self.key.shape {
            Shape::Switch(switch) => Some(Value::Switch(sources.switch(switch).on)),
            Shape::List(name) => list(section.and_then(|section| section.lists.get(&name))),
            Shape::InjectHosts => list(owner.and_then(|name| user.credentials.get(name))),
            Shape::Text(Text::ProxyUrl) => {
                sources.proxy()?.and_then(|(proxy, _)| proxy.url).map(|url| Value::Text(url.text))
            }
            Shape::Text(Text::ProxyUsername) => {
                section.and_then(|section| section.proxy.username.clone()).map(Value::Text)
            }
            Shape::Text(Text::ProxyPassword) => {
                section.and_then(|section| section.proxy.password.clone()).map(Value::Text)
            }
            _ => None,
        })
    }

    /// A change to this setting.
    pub fn change(&self, action: Action) -> Change {
        Change::new(&self.path, action)
    }
}
