//! `vfsbox run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;

use super::fit::fit;
use super::report::Report;
use super::{ask, outcome};
use crate::audit::Weight;
use crate::launch::{Exit, Job, Outcome};
use crate::resolve::{Request, Resolved, resolve};
use crate::suggest::Summary;
use crate::{Result, os};

/// The command succeeded, but `--fail-on-denial` does not accept how.
const REFUSED: i32 = 122;

#[derive(clap::Args)]
pub struct Args {
    /// Run a line of shell
    #[arg(
        short = 'c',
        value_name = "LINE",
        conflicts_with = "command",
        allow_hyphen_values = true
    )]
    line: Option<OsString>,
    /// Print no summary of refusals
    #[arg(short, long)]
    quiet: bool,
    /// At exit, write the run's id, status and refusals to FILE as JSON
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    report: Option<PathBuf>,
    /// Exit with 122 if the command succeeded but a write or a denied path was refused
    #[arg(long)]
    fail_on_denial: bool,
    /// Use a view of this run's own, gone at exit
    #[arg(long)]
    no_keep: bool,
    /// Run unconfined, if allowBypass permits
    #[arg(long)]
    bypass: bool,
    /// After refusals, offer on the terminal to grant them and run again
    #[arg(long)]
    ask: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required_unless_present = "line", trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    request: Request,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let report = self.report.as_deref().map(Report::prepare).transpose()?;
        let (resolved, outcome) = match self.run() {
            Ok(ran) => ran,
            Err(error) => {
                report.map(|report| report.failed(&error)).transpose()?;
                return Err(error);
            }
        };
        let mut weights = outcome.refusals.iter().map(|record| record.denial.weight(&resolved.cwd));
        let overruled = self.fail_on_denial
            && outcome.exit == Exit::Code(0)
            && weights.any(|weight| weight == Weight::Serious);
        let exit = if overruled { Exit::Code(REFUSED) } else { outcome.exit };
        report.map(|report| report.ended(&resolved, &outcome, exit)).transpose()?;
        // Freeing the policy piece by piece would only delay the exit.
        std::mem::forget(resolved);
        Ok(outcome::finish(exit))
    }

    /// Runs the command, and again for as long as the user asks.
    fn run(&self) -> Result<(Resolved, Outcome)> {
        let command = self.line.as_deref().map_or_else(|| self.command.clone(), os::shell);
        let mut request = Request { command, bypass: self.bypass, ..self.request.clone() };
        let asks = self.ask && ask::is_possible();
        loop {
            let resolved = resolve(&request)?;
            let job =
                Job { command: request.command.clone(), no_keep: self.no_keep, ..Job::default() };
            let outcome = outcome::launch(&resolved, job)?;
            if asks || !self.quiet {
                let summary = Summary::new(&resolved, &outcome);
                if !summary.is_empty() {
                    outcome::say(fit(&summary.to_string(), &std::io::stderr()));
                    if asks && ask::offer(&summary, &resolved, &mut request)? {
                        continue;
                    }
                }
            }
            return Ok((resolved, outcome));
        }
    }
}
