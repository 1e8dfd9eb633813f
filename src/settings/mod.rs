//! Settings files: reading them, combining their sources, and changing them.
//!
//! [`Settings`] is one file. [`Sources`] is every file that applies to a command, and the place
//! where a project or an administrator is kept from widening access.

pub mod edit;
pub(crate) mod jsonc;
mod keys;
mod managed;
mod parse;
pub(crate) mod rewrite;
mod schema;
mod served;
mod setting;
mod snapshot;
mod sources;
mod spelling;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use keys::{List, Shape, Switch, Text};
pub use schema::schema;
pub use served::Downloads;
pub use setting::Setting;
pub use snapshot::Snapshot;
pub use sources::{Decision, Locations, Sources, user_file};

use crate::policy::Source;
use crate::text::raw_path;
use crate::{Error, text};

/// The name of a project's settings file.
pub const PROJECT_FILE: &str = ".vfsbox.json";
/// The most entries that all lists of all sources may hold together.
pub const MAX_RULES: usize = 20_000;

/// What one file says, less anything that its source may not say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Where it was read from: a path, or the address of a server.
    #[serde(with = "raw_path")]
    pub file: Arc<Path>,
    /// [`Source::User`], [`Source::Project`] or [`Source::Managed`].
    pub source: Source,
    /// What applies to every command.
    pub shared: Section,
    /// What is added for one MCP or language server, by its name.
    pub servers: BTreeMap<String, Section>,
    /// The hosts that may get each variable's real value. Only the user's file has any.
    pub credentials: BTreeMap<String, Vec<Item>>,
    /// Where more managed settings are served. Only a managed source has one.
    pub server_url: Option<Item>,
    /// What was ignored, and why.
    pub notes: Vec<String>,
}

impl Settings {
    /// A file that sets nothing.
    pub fn empty(file: &Path, source: Source) -> Self {
        Self {
            file: file.into(),
            source,
            shared: Section::default(),
            servers: BTreeMap::new(),
            credentials: BTreeMap::new(),
            server_url: None,
            notes: Vec::new(),
        }
    }

    /// The entries of all its lists.
    fn rule_count(&self) -> usize {
        let sections = self.servers.values().chain([&self.shared]);
        let lists = sections.flat_map(|section| section.lists.values());
        lists.chain(self.credentials.values()).map(Vec::len).sum()
    }
}

/// The settings under `sandbox`, or under one of its `servers`. A key that is not set is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    /// The switches that are set.
    pub switches: BTreeMap<Switch, bool>,
    /// The lists that are set, which may be empty.
    pub lists: BTreeMap<List, Vec<Item>>,
    /// The upstream proxy.
    pub proxy: Proxy,
}

/// An upstream proxy. There is none without a URL.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxy {
    /// Its address.
    pub url: Option<Item>,
    /// The name to sign in with.
    pub username: Option<String>,
    /// The password to sign in with.
    pub password: Option<String>,
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("url", &self.url).finish_non_exhaustive()
    }
}

/// A string in a settings file, with its place. It displays as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    /// The string, which is never empty.
    pub text: String,
    /// The file that holds it.
    #[serde(with = "raw_path")]
    pub file: Arc<Path>,
    /// Its line, from 1.
    pub line: usize,
}

impl Item {
    /// Gives `FILE:LINE: "text": problem`.
    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(format_args!("{self}: {}: {problem}", spelling::quote(&self.text)))
    }
}

impl Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", text::show(&*self.file), self.line)
    }
}
