//! File names and other people's text, kept as data.

use std::ffi::OsStr;
use std::fmt::{self, Display, Write};
use std::path::{MAIN_SEPARATOR, Path};

/// Displays `text` with control characters, direction overrides and invalid bytes escaped.
pub fn show(text: &(impl AsRef<OsStr> + ?Sized)) -> impl Display + '_ {
    fmt::from_fn(move |f| {
        for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
            for c in chunk.valid().chars() {
                if is_unsafe(c) { c.escape_default().fmt(f)? } else { f.write_char(c)? }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    })
}

/// Displays one line of JSON with the characters that [`show`] escapes escaped in JSON's way.
pub fn show_json(json: &str) -> impl Display + '_ {
    fmt::from_fn(move |f| {
        json.chars().try_for_each(|c| {
            if is_unsafe(c) { write!(f, "\\u{:04x}", u32::from(c)) } else { f.write_char(c) }
        })
    })
}

/// Whether a terminal would act on `c` rather than show it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `word` as a shell reads it back, with nothing in it that a terminal would act on.
pub fn quote(word: &(impl AsRef<OsStr> + ?Sized)) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+:,=@%".contains(c) || c == MAIN_SEPARATOR;
    let word = word.as_ref();
    match word.to_str().filter(|word| !word.contains(is_unsafe)) {
        Some(word) if !word.is_empty() && word.chars().all(is_plain) => word.into(),
        Some(word) => format!("'{}'", word.replace('\'', r"'\''")),
        None => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

/// Like [`quote`], with `~` for `home`.
pub fn quote_path(path: &Path, home: &Path) -> String {
    match path.strip_prefix(home) {
        Ok(rest) if rest.as_os_str().is_empty() => "~".into(),
        Ok(rest) => format!("~{MAIN_SEPARATOR}{}", quote(rest)),
        Err(_) => quote(path),
    }
}

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 access", "2 accesses".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// Serialises a path between vfsbox's processes. serde's own form refuses names that are not UTF-8.
pub mod raw_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, P: From<PathBuf>>(
        deserializer: D,
    ) -> Result<P, D::Error> {
        OsString::deserialize(deserializer).map(|name| PathBuf::from(name).into())
    }
}
