//! Pure checks of files' content: what may go into git's own files, and what is kept out of
//! configuration that is granted automatically.

mod blank;
mod git;
mod git_config;
mod secrets;
#[cfg(test)]
mod tests;

pub use blank::blank;
pub use git::check_git_file;
pub(crate) use git::{path_in_file, pointer_path};
pub(crate) use git_config::GitConfig;
pub(crate) use secrets::names_secret;
