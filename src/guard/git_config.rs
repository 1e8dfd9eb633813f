//! Git's configuration as a flat list of settings.

use std::path::PathBuf;

use gix_config::parse::{EventRef, Events};

use crate::os;

/// One `key = value` with its section. Section and key are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub key: String,
    /// A key with no `=` has none, which means true.
    pub value: Option<Vec<u8>>,
}

/// The settings of one file, in order.
#[derive(Debug, Default)]
pub(crate) struct GitConfig(pub(super) Vec<Setting>);

impl GitConfig {
    pub fn parse(content: &[u8]) -> Result<Self, String> {
        let events = Events::from_bytes(content, None).map_err(|error| error.to_string())?;
        let (mut settings, mut next, mut raw) = (Vec::new(), Setting::default(), None::<Vec<u8>>);
        let lower = |name: &[u8]| String::from_utf8_lossy(name).to_ascii_lowercase();
        for event in events.iter() {
            match event {
                EventRef::SectionHeader { name, subsection_name, .. } => {
                    next.section = lower(name);
                    next.subsection = subsection_name.map(|name| name.to_vec());
                }
                EventRef::SectionValueName(key) => next.key = lower(key),
                EventRef::KeyValueSeparator => raw = Some(Vec::new()),
                EventRef::ValueNotDone(part) => raw.get_or_insert_default().extend(part.iter()),
                EventRef::Value(part) | EventRef::ValueDone(part) => {
                    if !part.is_empty() {
                        raw.get_or_insert_default().extend(part.iter());
                    }
                    let value =
                        raw.take().map(|raw| gix_config::value::normalize(&raw[..]).to_vec());
                    settings.push(Setting { value, ..next.clone() });
                }
                EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
            }
        }
        Ok(Self(settings))
    }

    /// The values of a key, in any subsection, as paths.
    pub fn paths(&self, section: &str, key: &str) -> impl Iterator<Item = PathBuf> {
        let set = self.0.iter().filter(move |set| set.section == section && set.key == key);
        let values = set.filter_map(|set| set.value.as_deref()).filter(|value| !value.is_empty());
        values.map(|value| os::from_bytes(value).into())
    }
}
