//! Whether this machine can run a sandbox, and the fix if it cannot.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod host;

use std::fmt::{self, Display};
use std::fs::File;

use anstyle::AnsiColor;
use serde::Serialize;

#[cfg(target_os = "linux")]
pub use host::{apparmor_profile, is_nested};

use crate::audit::Log;
use crate::error::{Context, Error, Result};
use crate::launch::{self, Exit, Job};
use crate::os;
use crate::resolve::{Request, resolve};

/// One thing that a sandbox needs. It displays as whole lines, coloured for `anstream`.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What was looked at.
    pub name: &'static str,
    /// How that went.
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How a [`Check`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All is well.
    Ok,
    /// Sandboxes work, but less well than they could.
    Note,
    /// Sandboxes do not work.
    Fail,
}

impl Check {
    fn passed(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn noted(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, status: Status::Note, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fail, ..Self::noted(name, detail, fix) }
    }

    /// An error of vfsbox's own names its fix already.
    fn of(name: &'static str, result: Result<String>) -> Self {
        result.map_or_else(
            |error| Self { status: Status::Fail, ..Self::passed(name, error.to_string()) },
            |detail| Self::passed(name, detail),
        )
    }

    fn fix_lines(&self, indent: usize) -> String {
        let mut lead = "fix:";
        let lines = self.fix.iter().flat_map(|fix| fix.lines());
        lines.map(|line| format!("\n{:indent$}{:5}{line}", "", std::mem::take(&mut lead))).collect()
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, style) = match self.status {
            Status::Ok => ("ok", AnsiColor::Green.on_default()),
            Status::Note => ("note", AnsiColor::Yellow.on_default()),
            Status::Fail => ("FAIL", AnsiColor::Red.on_default().bold()),
        };
        writeln!(
            f,
            "{style}{word:4}{style:#}  {:10}  {}{}",
            self.name,
            self.detail,
            self.fix_lines(6)
        )
    }
}

/// Launches a sandbox, and looks at everything that it depends on.
pub fn examine() -> Vec<Check> {
    let launched = try_launch();
    let mut checks = host::checks(launched.as_ref().err().map(Error::to_string).as_deref());
    if launched.is_ok() {
        // The kernel has the last word on what looked like an obstacle.
        checks.retain(|check| check.status != Status::Fail);
    }
    let settings = resolve(&Request::default()).map(|resolved| match resolved.enabled {
        true => "valid".into(),
        false => format!("valid, but the sandbox is off ({})", resolved.decision.source.label()),
    });
    checks.extend([Check::of("settings", settings), Check::of("launch", launched)]);
    checks
}

/// Adds to the error of a failed launch whatever about the host explains it.
pub fn explain(error: Error) -> Error {
    let mut message = error.to_string();
    for check in host::checks(Some(&message)).iter().filter(|check| check.status == Status::Fail) {
        message += &format!("\n  {}{}", check.detail, check.fix_lines(2));
    }
    Error::new(message)
}

/// Runs a command that reads a denied file, whatever the user's own settings say.
fn try_launch() -> Result<String> {
    const NO_SCRATCH: &str = "cannot make a scratch folder";
    let scratch = tempfile::tempdir().context(NO_SCRATCH)?;
    let [settings, _] =
        ["settings.json", "denied"].map(|name| File::create(scratch.path().join(name)));
    settings.context(NO_SCRATCH)?;
    let request = Request {
        cwd: Some(scratch.path().into()),
        settings: Some("settings.json".into()),
        deny: vec!["denied".into()],
        session: Some("vfsbox doctor".into()),
        command: os::shell(host::READ_DENIED.as_ref()),
        ..Request::default()
    };
    let resolved = resolve(&request)?;
    let job = Job { command: request.command, no_keep: true, ..Job::default() };
    let outcome = launch::run(&resolved, job)?;
    if outcome.refusals.is_empty() || !matches!(outcome.exit, Exit::Code(1..)) {
        let status = outcome.exit.status();
        return Err(Error::new(format_args!("a denied file was not refused (status {status})")));
    }
    Ok(format!("a command ran, and its refusal is in {}", Log::open(&resolved.dirs)?))
}
