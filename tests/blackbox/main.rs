//! Tests of the built binary and of the library's public interface, as users meet them.
//!
//! `scripts/test` runs them as an ordinary user, on real mounts and with real tools.

pub mod harness;

mod agents;
mod completions;
#[cfg(unix)]
mod config;
#[cfg(unix)]
mod dialog;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod managed;
#[cfg(target_os = "linux")]
mod policy;
