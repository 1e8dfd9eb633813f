//! Changes to a settings file. A change that would leave the file invalid is not made.

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};

use super::{List, Settings, Switch, rewrite};
use crate::Result;
use crate::dirs::Dirs;
use crate::error::Context;
use crate::policy::Source;
use crate::text::show;

/// The value of one setting.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    /// On or off.
    Switch(bool),
    /// One string.
    Text(String),
    /// An array of strings.
    List(Vec<String>),
}

/// One change to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The key's names under `sandbox`, outermost first.
    pub key: Vec<String>,
    /// What happens to it.
    pub action: Action,
}

/// What a [`Change`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Gives the key this value.
    Set(Value),
    /// Removes the key, so that its default applies.
    Unset,
    /// Appends an entry to an array, unless it is already in force there.
    Add(String),
    /// Removes an entry from an array.
    Remove(String),
}

impl Change {
    /// Does `action` to the key with these names.
    pub fn new(key: &[impl AsRef<str>], action: Action) -> Self {
        Self { key: key.iter().map(|name| name.as_ref().into()).collect(), action }
    }

    /// Turns a switch on or off.
    pub fn switch(switch: Switch, on: bool) -> Self {
        Self::new(&switch.path(), Action::Set(Value::Switch(on)))
    }

    /// Appends an entry to a list.
    pub fn add(list: List, entry: impl Into<String>) -> Self {
        Self::new(&list.path(), Action::Add(entry.into()))
    }

    /// Removes an entry from a list.
    pub fn remove(list: List, entry: impl Into<String>) -> Self {
        Self::new(&list.path(), Action::Remove(entry.into()))
    }

    /// The same change in the section of one MCP or language server, if one is named.
    #[must_use]
    pub fn for_server(mut self, server: Option<&str>) -> Self {
        self.key.splice(..0, server.into_iter().flat_map(|name| ["servers".into(), name.into()]));
        self
    }

    fn make(&self, root: &CstRootNode) {
        let Some((name, parents)) = self.key.split_last() else { return };
        let parents = || std::iter::once("sandbox").chain(parents.iter().map(String::as_str));
        let existing =
            || parents().try_fold(root.object_value()?, |object, name| object.object_value(name));
        let created = || -> CstObject {
            parents().fold(root.object_value_or_set(), |parent, name| {
                let object = parent.object_value_or_set(name);
                if object.properties().is_empty() {
                    object.ensure_multiline();
                }
                object
            })
        };
        let set = |value: CstInputValue| match created().get(name) {
            Some(property) => property.set_value(value),
            None => drop(created().append(name, value)),
        };
        match &self.action {
            Action::Set(Value::Switch(on)) => set((*on).into()),
            Action::Set(Value::Text(text)) => set(text.into()),
            Action::Set(Value::List(entries)) => {
                assign(&created().array_value_or_set(name), entries);
            }
            Action::Add(entry) => add(&created().array_value_or_set(name), entry),
            Action::Unset => {
                // A group that is left with nothing in it, not even a comment, goes too.
                let is_bare = |group: &CstObject| {
                    group.properties().is_empty()
                        && !group.children().iter().any(CstNode::is_comment)
                };
                let mut doomed = existing().and_then(|object| object.get(name));
                for _ in &self.key {
                    let Some(property) = doomed else { break };
                    let group = property.parent().and_then(|parent| parent.as_object());
                    property.remove();
                    doomed =
                        group.filter(is_bare).and_then(|group| group.parent()?.as_object_prop());
                }
            }
            Action::Remove(entry) => {
                let array = existing().and_then(|object| object.array_value(name));
                let elements = array.iter().flat_map(CstArray::elements);
                elements.filter(|element| text(element) == *entry).for_each(remove);
            }
        }
    }
}

/// Makes all of `changes` to the user's settings in `file`, or none, and says whether it differs.
pub fn apply(dirs: &Dirs, file: &Path, changes: &[Change]) -> Result<bool> {
    apply_if(dirs, file, |_| Ok(changes.to_vec()), |_| Ok(()))
}

/// Like [`apply`], with changes that `plan` makes from the file as it is, and a result that
/// `accept` can refuse. No other edit comes between them.
pub fn apply_if(
    dirs: &Dirs, file: &Path, plan: impl FnOnce(&Settings) -> Result<Vec<Change>>,
    accept: impl FnOnce(Settings) -> Result<()>,
) -> Result<bool> {
    rewrite::update(dirs, file, |old| {
        let mut bytes = old.to_vec();
        for change in plan(&Settings::parse(old, file, Source::User)?)? {
            bytes = rewrite::changed(&bytes, file, |root| {
                change.make(root);
                Ok(())
            })?;
        }
        accept(Settings::parse(&bytes, file, Source::User)?)?;
        Ok(bytes)
    })
}

/// The entry that stands for exactly this absolute path.
pub fn path_entry(path: &Path, home: &Path) -> Result<String> {
    let rest = path.strip_prefix(home).ok().filter(|_| home.parent().is_some());
    let short: PathBuf =
        rest.map_or(path.into(), |rest| Path::new("~").join(rest).iter().collect());
    let entry = short.to_str().filter(|entry| !entry.contains(char::is_control));
    let entry = entry.ok_or("settings hold only printable UTF-8 names; use a flag");
    let entry = entry.context(show(path))?.replace('$', "$$");
    Ok(if entry.ends_with(char::is_whitespace) { entry + "/" } else { entry })
}

fn text(element: &CstNode) -> String {
    element.as_string_lit().and_then(|string| string.decoded_value().ok()).unwrap_or_default()
}

/// An earlier copy of the entry is not enough once an exception follows it, and the same holds
/// for an exception that other entries follow.
fn add(array: &CstArray, entry: &str) {
    let entries: Vec<_> = array.elements().iter().map(text).collect();
    let same_kind = |other: &&String| other.starts_with('!') == entry.starts_with('!');
    if !entries.iter().rev().take_while(same_kind).any(|other| other == entry) {
        append(array, entry);
    }
}

fn append(array: &CstArray, entry: &str) {
    if array.elements().is_empty() {
        array.ensure_multiline();
    }
    array.append(entry.into());
}

/// Leaves the entries that stay in their places, beside their comments.
fn assign(array: &CstArray, entries: &[String]) {
    let (mut wanted, mut old) = (entries.iter().peekable(), array.elements());
    let present: HashSet<_> = old.iter().map(text).collect();
    old.retain(|element| {
        let kept = wanted.next_if(|entry| **entry == text(element)).is_some();
        let mut replace = || {
            element
                .as_string_lit()?
                .replace_with(wanted.next_if(|entry| !present.contains(*entry))?.into())
        };
        !kept && replace().is_none()
    });
    wanted.for_each(|entry| append(array, entry));
    // Each removal moves all that follows it.
    old.into_iter().rev().for_each(remove);
}

/// Removes an element. The parser's own removal would take the comments beside it along.
fn remove(element: CstNode) {
    let comma = element.next_siblings().find(|node| !node.is_trivia()).filter(CstNode::is_comma);
    let on_line = |node: &CstNode| !node.is_newline();
    let to_comma = element.next_siblings().take_while(|node| comma.is_some() && node.is_trivia());
    let after = comma.as_ref().unwrap_or(&element).next_siblings().take_while(on_line);
    let mut beside = element.previous_siblings().take_while(on_line).chain(to_comma).chain(after);
    match element.as_string_lit().filter(|_| beside.any(|node| node.is_comment())) {
        Some(string) => {
            comma.iter().cloned().for_each(CstNode::remove);
            let space = element.next_sibling().filter(CstNode::is_whitespace);
            space.into_iter().for_each(CstNode::remove);
            string.set_raw_value(String::new());
        }
        None => element.clone().remove(),
    }
}
