//! A sandbox for the commands that coding agents run, and for their own file tools.
//!
//! A [`Sandbox`] is one fixed, deny-by-default policy: the user's and the administrator's settings,
//! with what a [`Builder`] adds. Under it you can
//!
//! - run a [`Command`], from sync or async code on any thread;
//! - read, write, edit and list [`Files`] in this process;
//! - [`check`](Sandbox::check) what would be allowed.
//!
//! Each gives a [`Refusal`] with the rule that decided it and the flags that would allow it.
//! Commands are started by the `vfsbox` binary; see [`Builder::binary`].
//!
//! ```no_run
#![doc = include_str!("../docs/examples/agent.rs")]
//! ```

mod audit;
#[doc(hidden)]
pub mod cli;
mod config;
mod dial;
mod dirs;
mod doctor;
mod error;
mod guard;
#[cfg(target_os = "linux")]
mod hostfs;
mod hosts;
mod launch;
mod mcp;
#[cfg(unix)]
mod net;
mod os;
mod policy;
#[cfg(windows)]
mod projection;
mod resolve;
mod sandbox;
#[cfg(target_os = "macos")]
mod seatbelt;
#[cfg(target_os = "linux")]
mod server;
mod session;
mod settings;
mod suggest;
mod text;
#[cfg(target_os = "linux")]
mod view;
mod wire;

// The other systems' logic is tested here too, without the back ends that call the rest of it.
#[cfg(all(test, target_os = "linux"))]
pub mod projection;
#[cfg(all(test, target_os = "linux"))]
pub mod seatbelt;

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

/// What this package's own tests reach for. It is no part of the interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::dial::tls::provider;
    pub use crate::guard::check_git_file;
    pub use crate::policy::{Level, Policy};
    pub use crate::resolve::{Request, Resolved, Server, ServerKind, canonical, resolve};
}
