//! The macOS mechanisms behind vfsbox: a command under Seatbelt, the unified log, and managed
//! preferences. This crate knows no policy.

#![cfg(target_os = "macos")]

pub mod log;
mod preferences;
mod sandbox;

pub use preferences::forced_preference;
pub use sandbox::{Canary, sandboxed, wait};
