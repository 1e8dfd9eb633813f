//! JSON with comments and trailing commas, as editors save it.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use crate::error::Context;
use crate::text::show;
use crate::{Error, Result};

/// The size of the largest file that is read.
pub const MAX_BYTES: usize = 4 << 20;

/// Other relaxations would turn a typing mistake into a different file.
pub(super) const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The bytes of a file, up to one more than [`MAX_BYTES`].
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    let limited = File::open(path).map(|file| file.take(MAX_BYTES as u64 + 1));
    (limited.and_then(|mut file| file.read_to_end(&mut bytes)))
        .context(format_args!("cannot read {}", show(path)))?;
    Ok(bytes)
}

/// Like [`read`], for a file that need not exist. A link that leads nowhere is an error, since
/// the rules it stood for are missing.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    let Some(found) = look(path)? else { return Ok(None) };
    let found = if found.is_symlink() { path.metadata() } else { Ok(found) };
    // Opening a FIFO would wait for good.
    if found.context(format_args!("cannot follow the link {}", show(path)))?.is_file() {
        read(path).map(Some)
    } else {
        Err(Error::new(format_args!("{} is not a regular file; remove it", show(path))))
    }
}

/// What is at `path`, if anything, without following a link there.
pub(super) fn look(path: &Path) -> Result<Option<std::fs::Metadata>> {
    match path.symlink_metadata() {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some).context(format_args!("cannot read {}", show(path))),
    }
}

/// The decoded text of one file.
pub struct Document<'a> {
    pub(super) file: &'a Path,
    pub(super) text: std::borrow::Cow<'a, str>,
    line_ends: Vec<usize>,
}

impl<'a> Document<'a> {
    /// Decodes UTF-8, or what a byte-order mark announces.
    pub fn decode(bytes: &'a [u8], file: &'a Path) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let (file, limit) = (show(file), MAX_BYTES >> 20);
            return Err(Error::new(format_args!("{file} is larger than the limit of {limit} MiB")));
        }
        let (text, encoding, malformed): (_, &Encoding, _) = UTF_8.decode(bytes);
        let ends_line = |&(at, end): &(usize, &str)| end == "\n" || !text[at..].starts_with("\r\n");
        let line_ends = text.match_indices(['\n', '\r']).filter(ends_line).map(|(at, _)| at);
        let document = Self { file, line_ends: line_ends.collect(), text };
        let replaced = malformed.then(|| document.text.find(char::REPLACEMENT_CHARACTER));
        match replaced.flatten().or_else(|| document.text.find('\0')) {
            Some(at) => Err(document.error(
                at,
                format_args!("this is not {} text; save the file as UTF-8", encoding.name()),
            )),
            None => Ok(document),
        }
    }

    /// Its value. A file of only spaces and comments has none.
    pub fn value(&self) -> Result<Option<ast::Value<'_>>> {
        let parsed = jsonc_parser::parse_to_ast(&self.text, &CollectOptions::default(), &SYNTAX);
        parsed.map(|parsed| parsed.value).map_err(|error| self.syntax_error(&error))
    }

    /// The line, from 1, that holds a byte of the text.
    pub(super) fn line(&self, at: usize) -> usize {
        self.line_ends.partition_point(|&end| end < at) + 1
    }

    /// Gives `FILE:LINE: problem`.
    pub(super) fn error(&self, at: usize, problem: impl Display) -> Error {
        Error::new(format_args!("{}:{}: {problem}", show(self.file), self.line(at)))
    }

    pub(super) fn syntax_error(&self, error: &ParseError) -> Error {
        let at = error.range().start;
        let fix = match (self.text.get(at..).and_then(|rest| rest.chars().next()), error.kind()) {
            (Some('“' | '”' | '„' | '‘' | '’' | '\''), _) => {
                "; use straight double quotes"
            }
            (Some('`'), _) => "; remove the lines of ``` around the settings",
            (Some('#'), _) => "; a comment starts with //",
            (Some('\\'), _) => r"; write a backslash as \\",
            (_, ParseErrorKind::ExpectedStringObjectProperty) => "; put the key in double quotes",
            (_, ParseErrorKind::UnexpectedWord) => {
                "; put text in double quotes, and write true and false in lower case"
            }
            (Some(c), ParseErrorKind::UnexpectedToken) => &format!(" {c:?}"),
            _ => "",
        };
        let mut problem = error.kind().to_string();
        problem[..1].make_ascii_lowercase();
        self.error(at, format_args!("{}{fix}", show(&problem)))
    }
}
