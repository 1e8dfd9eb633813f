//! The macOS mechanisms behind vfsbox: a command under Seatbelt, the unified log, and managed
//! preferences. This crate knows no policy.

#![cfg(target_os = "macos")]

mod locks;
pub mod log;
mod preferences;
mod sandbox;

pub use locks::{set_lock, test_lock};
pub use preferences::forced_preference;
pub use sandbox::{Canary, sandboxed, wait};
