//! The Linux mechanisms behind vfsbox. This crate is given plain data and knows no policy.
//!
//! [`Keeper`] mounts a view once, in namespaces of its own. [`Sandbox`] starts a command in a copy
//! of them, under a small pid 1.
#![cfg(target_os = "linux")]

mod caller;
mod confine;
mod error;
mod init;
mod keeper;
mod mounts;
mod network;
mod process;
mod sandbox;
mod seccomp;
mod signals;
pub mod socket;
mod stdio;

pub use caller::{Call, Caller, Verb, watched_inodes};
pub use confine::can_scope_sockets;
pub use error::{Error, Result};
pub use keeper::{Keeper, Namespaces, maps_all_ids};
pub use mounts::Layout;
pub use network::socket_beside;
pub use process::{become_daemon, set_patient};
pub use sandbox::{Event, Sandbox, Spec};
pub use signals::{hear_children, wait_forwarding};
