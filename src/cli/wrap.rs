//! `vfsbox wrap` and `vfsbox unwrap`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueHint::{DirPath, FilePath};

use crate::Result;
use crate::mcp::wrap::{self, Change, Changes};
use crate::resolve::canonical;
use crate::text::{quote_path, show};

#[derive(clap::Args)]
pub struct Config {
    /// The config file of Copilot CLI, VS Code, Claude or Cursor
    #[arg(value_hint = FilePath)]
    file: PathBuf,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: Config,
    /// Run servers that name no working directory in DIR [default: the file's project]
    #[arg(short = 'C', value_name = "DIR", value_hint = DirPath)]
    cwd: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let Self { config, cwd } = self;
        config.report(&wrap::wrap(&config.file, cwd.as_deref(), config.dry_run)?, "already wrapped")
    }
}

impl Config {
    pub fn restore(self) -> Result<ExitCode> {
        self.report(&wrap::unwrap(&self.file, self.dry_run)?, "not wrapped")
    }

    /// Prints a line for each server. The status is 1 if any had to be left as it was for a fault.
    fn report(&self, changes: &Changes, unchanged: &str) -> Result<ExitCode> {
        let home = canonical(&std::env::home_dir().unwrap_or_default());
        let mut text = String::new();
        for (name, change) in changes {
            let _ = writeln!(text, "{}: {}", show(name), describe(change, unchanged, &home));
        }
        let any = |is: fn(&Change) -> bool| changes.iter().any(|(_, change)| is(change));
        let differs =
            any(|it| matches!(it, Change::Wrapped(_) | Change::Unwrapped | Change::Repointed));
        let file = show(&self.file);
        let _ = match (differs, self.dry_run) {
            (false, _) => writeln!(text, "{file} is unchanged."),
            (true, true) => writeln!(text, "This was a dry run; {file} is unchanged."),
            (true, false) => writeln!(text, "Saved {file}. Restart its servers to apply it."),
        };
        super::print(&text)?;
        Ok(u8::from(any(|change| matches!(change, Change::Invalid(_)))).into())
    }
}

fn describe(change: &Change, unchanged: &str, home: &Path) -> String {
    match change {
        Change::Wrapped(proposal) => {
            let flags = proposal.flags.iter().map(|(flag, value)| match value {
                Some(value) => format!("\n  {flag} {}", quote_path(value.as_ref(), home)),
                None => format!("\n  {flag}"),
            });
            let notes = proposal.notes.iter().map(|note| format!("\n  note: {note}"));
            ["wrapped".into()].into_iter().chain(flags).chain(notes).collect()
        }
        Change::Unwrapped => "unwrapped".into(),
        Change::Repointed => "now behind this copy of vfsbox".into(),
        Change::Unchanged => unchanged.into(),
        Change::Remote => "remote, so left alone; no policy covers it".into(),
        Change::Container => "runs in a container, so left alone; no policy covers it".into(),
        Change::Invalid(fault) => format!("left alone: {fault}"),
    }
}
