//! Tests of the built binary and of the library's public interface, as users meet them.
//!
//! `scripts/test` runs them as an ordinary user, on real mounts and with real tools.

pub mod harness;

mod agents;
#[cfg(target_os = "linux")]
mod ask;
#[cfg(target_os = "linux")]
mod audit_log;
mod completions;
#[cfg(unix)]
mod config;
#[cfg(unix)]
mod dialog;
#[cfg(target_os = "linux")]
mod docs;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod hints;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod managed;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod policy;
mod portable;
#[cfg(target_os = "linux")]
mod run_outcome;
