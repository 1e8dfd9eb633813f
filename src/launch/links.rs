//! For a back end that knows files only by name.

use crate::error::{Error, Result};
use crate::os;
use crate::policy::{Effect, Policy};
use crate::text::show;

/// Fails if a file that is denied by name has another, since the deny is meant to cover that too.
pub(super) fn require_single_names(policy: &Policy) -> Result<()> {
    let denies = policy.rules().iter().filter(|rule| rule.effect == Effect::Deny);
    let mut files =
        denies.filter(|rule| rule.target.is_literal()).map(|rule| rule.target.to_path());
    match files.find(|file| file.is_file() && os::link_count(file).is_ok_and(|count| count > 1)) {
        Some(file) => Err(Error::new(format_args!(
            "cannot deny {}: it has another hard link, which this system would leave readable; \
             replace it with a copy",
            show(&file)
        ))),
        None => Ok(()),
    }
}
