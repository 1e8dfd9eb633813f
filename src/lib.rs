//! A sandbox for the commands that coding agents run, and for MCP and language servers.

pub mod audit;
pub mod cli;
mod config;
pub mod dial;
pub mod dirs;
pub mod doctor;
mod error;
pub mod guard;
#[cfg(target_os = "linux")]
mod hostfs;
pub mod launch;
pub mod mcp;
pub mod net;
mod os;
pub mod policy;
#[cfg(any(windows, all(test, target_os = "linux")))]
pub mod projection;
pub mod resolve;
mod sandbox;
#[cfg(any(target_os = "macos", all(test, unix)))]
pub mod seatbelt;
#[cfg(target_os = "linux")]
pub mod server;
pub mod session;
pub mod settings;
pub mod suggest;
mod text;
#[cfg(target_os = "linux")]
mod view;
mod wire;

// macFUSE takes no notifications, so there nothing calls the half of these that keeps a kernel's
// caches true. They are no part of the interface.
#[cfg(target_os = "macos")]
#[doc(hidden)]
pub mod hostfs;
#[cfg(target_os = "macos")]
#[doc(hidden)]
pub mod view;

pub use error::{Error, Result};
pub use launch::Exit;
pub use policy::{Access, Reason, Source};
pub use sandbox::{
    Builder, Child, Command, DirEntry, FileError, Files, Input, Kind, Output, Refusal, Sandbox,
};
