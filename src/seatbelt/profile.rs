//! The text of a profile. Paths and patterns are parameters, so no name is ever parsed as code.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::{Error, Result};

/// The profile is passed as arguments, which share 1 MiB with the command and its environment.
const MAX_BYTES: usize = 512 << 10;

/// A profile in Apple's sandbox profile language, with its parameters.
#[derive(Debug)]
pub struct Profile {
    text: String,
    /// The number of each value's parameter.
    parameters: HashMap<OsString, usize>,
    parameter_bytes: usize,
    message: String,
}

impl Profile {
    /// A profile that refuses everything, and ends its reports with `tag`.
    pub(super) fn new(tag: &str) -> Self {
        let message = format!("(with message \"{tag}\")");
        // The operations of the last line are allowed unless they are named, whatever the default.
        let text = format!(
            "(version 1)\n(deny default {message})\n\
             (deny file-link file-clone file-map-executable file-test-existence process-info* {message})\n"
        );
        Self { text, parameters: HashMap::new(), parameter_bytes: 0, message }
    }

    /// The options that make `sandbox-exec` apply it.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = vec!["-p".into(), self.text.clone().into()];
        for (value, number) in &self.parameters {
            let mut definition = OsString::from(format!("-DP{number}="));
            definition.push(value);
            arguments.push(definition);
        }
        arguments
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Allows `operations` where any of `filters` matches.
    pub(super) fn allow(&mut self, operations: &str, filters: &[String]) {
        // A rule with no filter would match everything.
        if !filters.is_empty() {
            self.text += &format!("(allow {operations} {})\n", filters.join(" "));
        }
    }

    /// Refuses and reports `operations` where any of `filters` matches.
    pub(super) fn deny(&mut self, operations: &str, filters: &[String]) {
        if !filters.is_empty() {
            self.text += &format!("(deny {operations} {} {})\n", filters.join(" "), self.message);
        }
    }

    /// A filter of the kind `literal` or `subpath`.
    pub(super) fn path(&mut self, kind: &str, path: &Path) -> String {
        self.filter(kind, path.as_os_str())
    }

    pub(super) fn regex(&mut self, regex: &str) -> String {
        self.filter("regex", regex.as_ref())
    }

    fn filter(&mut self, kind: &str, value: &OsStr) -> String {
        let fresh = self.parameters.len();
        let number = *self.parameters.entry(value.to_owned()).or_insert(fresh);
        if number == fresh {
            self.parameter_bytes += value.len() + "-DP00000= ".len();
        }
        format!("({kind} (param \"P{number}\"))")
    }

    /// Fails unless the profile, with `more` bytes, is still small enough.
    pub(super) fn check_room(&self, more: usize) -> Result<()> {
        if self.text.len() + self.parameter_bytes + more <= MAX_BYTES {
            return Ok(());
        }
        Err(Error::new(format_args!(
            "these rules make a Seatbelt profile of more than {} KiB; \
             replace lists of paths with their folder or a pattern",
            MAX_BYTES >> 10
        )))
    }
}

pub(super) fn all(filters: &[String]) -> String {
    format!("(require-all {})", filters.join(" "))
}

pub(super) fn any(filters: &[String]) -> String {
    format!("(require-any {})", filters.join(" "))
}

pub(super) fn not(filter: &str) -> String {
    format!("(require-not {filter})")
}
