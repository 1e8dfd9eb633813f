//! What a host and the `vfsbox` process that runs a command for it say to each other.
//!
//! A launch needs a process to itself, which a threaded host cannot offer. So the host starts the
//! binary and sends it the policy, already resolved. The same connection is the lifeline: when the
//! host's end closes, for whatever reason, the sandbox is killed.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::Read;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::audit::{Record, RunId};
use crate::error::{Context, Error, Result};
use crate::launch::{Exit, Job, Observer, Outcome};
use crate::resolve::Resolved;
use crate::{os, wire};

/// The hidden subcommand.
pub const SUBCOMMAND: &str = "hosted";
/// The messages are the crate's own types, so both ends must be of one version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The one message to the binary.
#[derive(Serialize, Deserialize)]
pub struct Order<'a> {
    pub resolved: Cow<'a, Resolved>,
    pub command: Vec<OsString>,
    /// Whether the host wants each refusal as it happens.
    pub live: bool,
}

/// A message to the host.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Refused(Record),
    Ended(RunId, Exit, Vec<Record>),
    Failed(String),
}

/// Takes the order of the host, which is of `version`, has `launch` run it, and reports back.
pub fn serve(version: &str, launch: impl FnOnce(&Resolved, Job) -> Result<Outcome>) -> Result<()> {
    let link = os::take_link().context("only the vfsbox library can use this subcommand")?;
    let mut lifeline = link.try_clone().context("cannot watch the host")?;
    let link = Arc::new(Mutex::new(link));
    let run = || {
        if version != VERSION {
            return Err(Error::new(format_args!(
                "the vfsbox binary is version {VERSION}, and the library {version}; install the \
                 same one, and restart"
            )));
        }
        let Order { resolved, command, live } =
            wire::read(&lifeline).context("cannot read the policy from the host")?;
        let mut resolved = resolved.into_owned();
        // The host has had them, and they are no part of each command's output.
        resolved.warnings.clear();
        let link = Arc::clone(&link);
        let observer: Observer =
            Arc::new(move |record| _ = wire::write(&*link.lock(), &Event::Refused(record.clone())));
        let job = Job { command, observer: live.then_some(observer), ..Job::default() };
        let switch = job.kill_switch.clone();
        os::spawn_deaf(move || {
            // The host sends nothing more, so this returns only at the end of the link.
            _ = lifeline.read_exact(&mut [0]);
            switch.pull();
        });
        launch(&resolved, job)
    };
    let event = match run() {
        Ok(outcome) => Event::Ended(outcome.run, outcome.exit, outcome.refusals),
        Err(error) => Event::Failed(error.to_string()),
    };
    // A host that has gone needs no answer.
    _ = wire::write(&*link.lock(), &event);
    Ok(())
}
