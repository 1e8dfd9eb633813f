//! File names and other people's text, kept as data.

use std::ffi::OsStr;
use std::fmt::{self, Display, Write};

/// Displays `text` with control characters, direction overrides and invalid bytes escaped.
pub fn show(text: &(impl AsRef<OsStr> + ?Sized)) -> impl Display + '_ {
    fmt::from_fn(move |f| {
        for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
            for c in chunk.valid().chars() {
                let hidden = matches!(c, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if c.is_control() || hidden { c.escape_default().fmt(f)? } else { f.write_char(c)? }
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    })
}

/// Serialises a path between vfsbox's processes. serde's own form refuses names that are not UTF-8.
pub mod raw_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
