//! Git's configuration as a flat list of settings.
//!
//! A guard is only as good as its agreement with git on every odd escape and line end, which
//! libraries do not promise. A property test holds this parser against git itself.

use std::path::PathBuf;

use crate::os;

/// Each setting holds a copy of its header, so a long one would multiply a file's size.
const MAX_HEADER: usize = 1024;

/// One `key = value` with its section. Section and key are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub key: String,
    /// A key with no `=` has none, which means true.
    pub value: Option<Vec<u8>>,
}

impl Setting {
    /// Its name as git lists it.
    pub fn name(&self) -> Vec<u8> {
        let parts = [self.section.as_bytes()].into_iter().chain(self.subsection.as_deref());
        parts.chain([self.key.as_bytes()]).collect::<Vec<_>>().join(&b'.')
    }
}

/// The settings of one file, in order.
#[derive(Debug, Default)]
pub(crate) struct GitConfig(pub(super) Vec<Setting>);

impl GitConfig {
    /// Fails where git does, with the number of the line.
    pub fn parse(content: &[u8]) -> Result<Self, usize> {
        let mut input = Input(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content));
        input.settings().map(Self).ok_or_else(|| {
            let read = &content[..content.len().saturating_sub(input.0.len() + 1)];
            read.split(|byte| *byte == b'\n').count()
        })
    }

    /// The values of a key, in any subsection, as paths.
    pub fn paths(&self, section: &str, key: &str) -> impl Iterator<Item = PathBuf> {
        let set = self.0.iter().filter(move |set| set.section == section && set.key == key);
        let values = set.filter_map(|set| set.value.as_deref()).filter(|value| !value.is_empty());
        values.map(|value| os::from_bytes(value).into())
    }
}

/// What is left to read.
struct Input<'a>(&'a [u8]);

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

impl Input<'_> {
    /// The next byte. CRLF and the end of the file both read as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.0 {
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\n', self.0),
        };
        self.0 = rest;
        byte
    }

    fn skip(&mut self, skipped: impl Fn(u8) -> bool) -> u8 {
        std::iter::repeat_with(|| self.next()).find(|byte| !skipped(*byte)).unwrap_or(b'\n')
    }

    /// A run of letters, digits and `others`, in lower case.
    fn name(&mut self, others: &[u8]) -> String {
        let name =
            self.0.iter().take_while(|byte| byte.is_ascii_alphanumeric() || others.contains(byte));
        let name: String = name.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        self.0 = &self.0[name.len()..];
        name
    }

    fn settings(&mut self) -> Option<Vec<Setting>> {
        let (mut settings, mut section) = (Vec::new(), Setting::default());
        while let Some(first) = self.0.first() {
            if first.is_ascii_alphabetic() {
                let key = self.name(b"-");
                let value = match self.skip(|byte| matches!(byte, b' ' | b'\t')) {
                    b'\n' => None,
                    b'=' => Some(self.value()?),
                    _ => return None,
                };
                settings.push(Setting { key, value, ..section.clone() });
                continue;
            }
            match self.next() {
                b'[' => section = self.header()?,
                b'#' | b';' => _ = self.skip(|byte| byte != b'\n'),
                byte if byte == b'\n' || is_space(byte) => {}
                _ => return None,
            }
        }
        Some(settings)
    }

    fn header(&mut self) -> Option<Setting> {
        let mut name = self.name(b"-.").into_bytes();
        let mut end = self.next();
        if is_space(end) && self.skip(is_space) == b'"' {
            name.push(b'.');
            loop {
                let byte = match self.next() {
                    b'"' => break,
                    b'\\' => self.next(),
                    byte => byte,
                };
                name.push((byte != b'\n').then_some(byte)?);
            }
            end = self.next();
        }
        let mut parts = name.splitn(2, |byte| *byte == b'.');
        let section = String::from_utf8_lossy(parts.next()?).into();
        let subsection = parts.next().map(Vec::from);
        let is_valid = end == b']' && (1..=MAX_HEADER).contains(&name.len());
        is_valid.then(|| Setting { section, subsection, ..Setting::default() })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        // Unquoted space counts only once something follows it, so `kept` lags behind.
        let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
        loop {
            match self.next() {
                b'\n' => break,
                b'#' | b';' if !quoted => {
                    self.skip(|byte| byte != b'\n');
                    break;
                }
                byte if is_space(byte) && !quoted => {
                    value.extend((!value.is_empty()).then_some(byte));
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(0x08),
                    b'n' => value.push(b'\n'),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
        value.truncate(kept);
        (!quoted).then_some(value)
    }
}
