//! What `run`, `mcp` and `lsp` share: what they say around a command, and how they end.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::{fmt, slice};

use crate::audit::{Record, Weight};
use crate::launch::{self, Exit, Job, Observer, Outcome};
use crate::policy::Source;
use crate::resolve::Resolved;
use crate::suggest::{self, Table};
use crate::{Result, doctor, os};

/// Writes to standard error in one piece. Nobody may be reading it, which is no reason to stop.
pub fn say(text: impl fmt::Display) {
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

/// Says what the user should know before anything runs.
pub fn warn(resolved: &Resolved) {
    for warning in &resolved.warnings {
        say(format_args!("vfsbox: {warning}\n"));
    }
    if !resolved.enabled {
        let why = match resolved.decision.source {
            Source::Flag => "bypassed with --bypass".into(),
            Source::Session => "disabled for this session".into(),
            source => format!("disabled in {}", source.label()),
        };
        say(format_args!("vfsbox: running unconfined: the sandbox is {why}\n"));
    }
}

/// Runs `job`, saying beforehand what the user should know, and afterwards why it did not start.
pub fn launch(resolved: &Resolved, job: Job) -> Result<Outcome> {
    warn(resolved);
    let outcome = launch::run(resolved, job).map_err(doctor::explain)?;
    if let Some(why) = suggest::not_started(resolved, &outcome) {
        say(format_args!("vfsbox: {why}\n"));
    }
    Ok(outcome)
}

/// Prints each new refusal of the server `name` but a probe, with its fix, as it happens.
pub fn live_reporter(resolved: &Resolved, name: &str) -> Observer {
    let (resolved, name) = (resolved.clone(), crate::text::quote(name));
    Arc::new(move |record: &Record| {
        if record.denial.weight(&resolved.cwd) < Weight::Probe {
            let hints = suggest::hints(&resolved, slice::from_ref(record));
            let rows = hints.iter().map(|hint| (&hint.record, Some(&hint.advice)));
            say(format_args!("vfsbox: {name} was refused{}", Table::of(&resolved).rows(rows)));
        }
    })
}

/// Ends as the command did. A shell stops its loop only if its child really dies of Ctrl-C.
pub fn finish(exit: Exit) -> ExitCode {
    if let Exit::Signal(signal) = exit {
        os::die_of(signal);
    }
    // Windows has statuses that do not fit a byte.
    u8::try_from(exit.status()).map_or_else(|_| std::process::exit(exit.status()), ExitCode::from)
}
