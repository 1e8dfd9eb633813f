//! From the text of one file to [`Settings`]. A typing mistake must never drop a deny, so
//! whatever is not understood is an error.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;

use super::jsonc::Document;
use super::keys::{self, Key, List, Shape, Text};
use super::spelling::{self, Strays, quote};
use super::{Item, MAX_RULES, Section, Settings};
use crate::policy::Source;
use crate::{Error, Result};

/// The longest entry of a list, in bytes.
const MAX_ENTRY: usize = 4096;

impl Settings {
    /// Reads the content of `file`. What `source` may not set is left out, with a note.
    pub fn parse(bytes: &[u8], file: &Path, source: Source) -> Result<Self> {
        let document = Document::decode(bytes, file)?;
        let mut parser = Parser { document: &document, settings: Self::empty(file, source) };
        if let Some(root) = document.value()? {
            parser.root(&root)?;
        }
        check_rule_count(parser.settings.rule_count(), crate::text::show(file))?;
        Ok(parser.settings)
    }
}

pub(super) fn check_rule_count(count: usize, holder: impl Display) -> Result<()> {
    if count <= MAX_RULES {
        return Ok(());
    }
    Err(Error::new(format_args!(
        "{holder}: {count} rules are more than the limit of {MAX_RULES}; \
         one pattern or folder can stand for many"
    )))
}

struct Parser<'a> {
    document: &'a Document<'a>,
    settings: Settings,
}

impl Parser<'_> {
    /// The top level, which another program may share.
    fn root(&mut self, root: &Value) -> Result<()> {
        let mut strays = None;
        let is_managed = self.settings.source == Source::Managed;
        for property in self.properties(root, "the file")? {
            match property.name.as_str() {
                "sandbox" => self.group(property, keys::SANDBOX, None)?,
                "$schema" => {}
                "serverUrl" => self.setting(property, &keys::SERVER_URL, None)?,
                name if is_managed && spelling::resembles(name, keys::SERVER_URL.name) => {
                    return Err(self.unknown(property, "did you mean \"serverUrl\"?"));
                }
                name => {
                    let strays = strays.get_or_insert_with(Strays::new);
                    if let Some(advice) = strays.at_top(name) {
                        return Err(self.unknown(property, advice));
                    }
                    self.foreign(&property.value, strays)?;
                }
            }
        }
        Ok(())
    }

    /// Looks through another program's settings for ours.
    fn foreign(&self, value: &Value, strays: &Strays) -> Result<()> {
        match value {
            Value::Array(array) => array.elements.iter().try_for_each(|v| self.foreign(v, strays)),
            Value::Object(object) => object.properties.iter().try_for_each(|property| {
                let stray = strays.nested(property).map(|advice| self.unknown(property, advice));
                stray.map_or_else(|| self.foreign(&property.value, strays), Err)
            }),
            _ => Ok(()),
        }
    }

    /// An object with known keys. `owner` is the server or variable that it is about.
    fn group(&mut self, group: &ObjectProp, keys: &[Key], owner: Option<&str>) -> Result<()> {
        for property in self.properties(&group.value, &quote(group.name.as_str()))? {
            let name = property.name.as_str();
            match keys.iter().find(|key| key.name == name) {
                Some(key) => self.setting(property, key, owner)?,
                None => return Err(self.unknown(property, spelling::advice(name, keys))),
            }
        }
        Ok(())
    }

    fn setting(&mut self, property: &ObjectProp, key: &Key, owner: Option<&str>) -> Result<()> {
        let (value, source) = (&property.value, self.settings.source);
        let is_null = value.as_null_keyword().is_some();
        match key.shape {
            Shape::Text(_) if is_null => {}
            Shape::Group(_) if is_null && key.name == "proxy" => {}
            Shape::Group(keys) => self.group(property, keys, owner)?,
            Shape::Named(keys) => {
                for named in self.properties(value, &quote(key.name))? {
                    let name = named.name.as_str();
                    if name.is_empty() || name.trim_matches(is_blank) != name {
                        return Err(self.unknown(named, "a name cannot start or end with a space"));
                    }
                    // A variable that names no hosts is still not to be read.
                    if keys[0].shape == Shape::InjectHosts && source == Source::User {
                        self.settings.credentials.insert(name.into(), Vec::new());
                    }
                    self.group(named, keys, Some(name))?;
                }
            }
            Shape::Switch(switch) => {
                let literal = value.as_boolean_lit();
                let wrong = || self.mistyped(value, &quote(key.name), "true or false");
                let on = literal.ok_or_else(wrong)?.value;
                if source == Source::User || on == switch.strict_value() {
                    self.section(owner).switches.insert(switch, on);
                } else if source == Source::Project {
                    self.only_tightens(property);
                }
            }
            Shape::List(list) => {
                let items = self.items(property, list.holds_paths())?;
                let widens =
                    matches!(list, List::ReadwritePaths | List::SocketPaths | List::PassEnv);
                if source != Source::Project || !widens {
                    self.section(owner).lists.insert(list, items);
                } else if !items.is_empty() {
                    self.only_tightens(property);
                }
            }
            Shape::InjectHosts => {
                let hosts = self.items(property, false)?;
                match owner.filter(|_| source == Source::User) {
                    Some(name) => drop(self.settings.credentials.insert(name.into(), hosts)),
                    None => self.only_tightens(property),
                }
            }
            Shape::Text(text) => self.text(property, text, owner)?,
            Shape::Ignored => self.note(property, "it has no effect in vfsbox"),
        }
        Ok(())
    }

    fn text(&mut self, property: &ObjectProp, text: Text, owner: Option<&str>) -> Result<()> {
        let mut item = self.string(&property.value, &quote(property.name.as_str()))?;
        if text != Text::ProxyPassword {
            item.text = item.text.trim_matches(is_blank).into();
        }
        match (text, self.settings.source) {
            (Text::ServerUrl, Source::Managed) => {
                let is_plain =
                    |url: url::Url| url.scheme() == "https" && !url.authority().contains('@');
                if !url::Url::parse(&item.text).is_ok_and(is_plain) {
                    let problem = "serverUrl must be an https:// address with no user name";
                    return Err(self.document.error(property.start(), problem));
                }
                if let Some(first) = self.settings.server_url.replace(item) {
                    return Err(self.repeated(property, first.line));
                }
            }
            (Text::ServerUrl, _) => self.note(property, "only managed settings can name a server"),
            _ if item.text.is_empty() => {}
            (_, Source::Project) => self.only_tightens(property),
            (Text::ProxyUrl, _) => self.section(owner).proxy.url = Some(item),
            (Text::ProxyUsername, _) => self.section(owner).proxy.username = Some(item.text),
            (Text::ProxyPassword, _) => self.section(owner).proxy.password = Some(item.text),
        }
        Ok(())
    }

    fn items(&self, property: &ObjectProp, are_paths: bool) -> Result<Vec<Item>> {
        let name = quote(property.name.as_str());
        let wrong = || self.mistyped(&property.value, &name, "an array, such as [\"a\", \"b\"]");
        let elements = &property.value.as_array().ok_or_else(wrong)?.elements;
        let what = format!("each entry of {name}");
        elements.iter().map(|element| entry(self.string(element, &what)?, are_paths)).collect()
    }

    fn string(&self, value: &Value, what: &str) -> Result<Item> {
        let wrong = || self.mistyped(value, what, "a string");
        let text = value.as_string_lit().ok_or_else(wrong)?.value.to_string();
        Ok(Item { text, file: self.settings.file.clone(), line: self.document.line(value.start()) })
    }

    /// The properties of an object, none of them repeated.
    fn properties<'v>(&self, value: &'v Value, what: &str) -> Result<&'v [ObjectProp<'v>]> {
        let wrong = || self.mistyped(value, what, "an object in { }");
        let properties = &value.as_object().ok_or_else(wrong)?.properties;
        let mut seen = HashMap::with_hasher(foldhash::fast::RandomState::default());
        for property in properties {
            if let Some(first) = seen.insert(property.name.as_str(), property.start()) {
                return Err(self.repeated(property, self.document.line(first)));
            }
        }
        Ok(properties)
    }

    fn section(&mut self, server: Option<&str>) -> &mut Section {
        match server {
            Some(name) => self.settings.servers.entry(name.into()).or_default(),
            None => &mut self.settings.shared,
        }
    }

    fn only_tightens(&mut self, property: &ObjectProp) {
        self.note(property, format_args!("{} can only tighten", self.settings.source.label()));
    }

    fn note(&mut self, property: &ObjectProp, why: impl Display) {
        let note = format_args!("{} is ignored: {why}", quote(property.name.as_str()));
        self.settings.notes.push(self.document.error(property.start(), note).to_string());
    }

    fn unknown(&self, property: &ObjectProp, advice: impl Display) -> Error {
        let problem = format_args!("unknown key {}; {advice}", quote(property.name.as_str()));
        self.document.error(property.start(), problem)
    }

    fn repeated(&self, property: &ObjectProp, first_line: usize) -> Error {
        let name = quote(property.name.as_str());
        let problem = format_args!("{name} is already set on line {first_line}; merge the two");
        self.document.error(property.start(), problem)
    }

    fn mistyped(&self, value: &Value, what: &str, wanted: &str) -> Error {
        let found = match value {
            Value::StringLit(_) => "a string",
            Value::NumberLit(_) => "a number",
            Value::BooleanLit(_) => "true or false",
            Value::Object(_) => "an object",
            Value::Array(_) => "an array",
            Value::NullKeyword(_) => "null",
        };
        self.document.error(value.start(), format_args!("{what} must be {wanted}, not {found}"))
    }
}

/// A space, or one of the invisible characters that come along with pasted text.
fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}')
}

/// Checks one entry of a list. Spaces around a host or variable mean nothing; around a path they
/// could be part of the name, and a wrong guess would drop a deny.
fn entry(mut item: Item, is_path: bool) -> Result<Item> {
    let trimmed = item.text.trim_matches(is_blank);
    let problem = if trimmed.is_empty() {
        "an entry cannot be empty".into()
    } else if trimmed.len() > MAX_ENTRY {
        format!("an entry cannot be longer than {MAX_ENTRY} bytes")
    } else if trimmed.contains(char::is_control) {
        r"it holds a control character; write a backslash as \\".into()
    } else if trimmed == item.text {
        return Ok(item);
    } else if is_path {
        "it starts or ends with a space or an invisible character; remove that, or if it is \
         part of the name, put ./ before or / after it"
            .into()
    } else {
        item.text = trimmed.into();
        return Ok(item);
    };
    Err(item.error(problem))
}
