//! The Windows mechanisms behind vfsbox: an AppContainer and a job object confine a command, and
//! ProjFS shows it files. This crate knows no policy.

#![cfg(windows)]

mod container;
mod process;
pub mod projfs;
mod security;
mod system;

pub use container::Container;
pub use process::{Child, Spawn, has_ended, killer, survive_interrupts};
pub use security::is_administrators_only;
pub use system::{KnownFolder, link_count, machine_policy, path_of};
