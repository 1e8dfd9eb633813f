//! The command line. It parses and prints; each command's logic is in the library.

mod ask;
mod check;
mod config;
mod doctor;
mod fit;
mod log;
mod manual;
mod outcome;
mod policy;
#[cfg(target_os = "linux")]
mod ps;
mod report;
mod run;
mod server;
mod status;
mod suggest;
mod tools;
mod wrap;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Context, Result};
use crate::launch::FAILED;
use crate::resolve::ServerKind;

/// A sandbox for coding agents' commands and servers that explains every refusal.
#[derive(Parser)]
#[command(name = "vfsbox", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command in the sandbox
    Run(run::Args),
    /// Show the policy that a command would get here
    Policy(policy::Args),
    /// Say whether a path or host is allowed, and by which rule
    Check(check::Args),
    /// Say whether the sandbox is on, and who decided
    Status(status::Args),
    /// Turn the sandbox on
    Enable(status::SwitchArgs),
    /// Turn the sandbox off
    Disable(status::SwitchArgs),
    /// Show what was refused, and by which rule
    Log(log::Args),
    /// Work out the narrowest rules that would have let a run through
    Suggest(suggest::Args),
    /// Change your settings, in a dialog or from a script
    Config(config::Args),
    /// Run an MCP server in the sandbox
    Mcp(server::Args),
    /// Run a language server in the sandbox
    Lsp(server::Args),
    /// Offer sandboxed shell, search and file tools as an MCP server
    Tools(crate::resolve::Request),
    #[command(hide = true, name = crate::mcp::search::SUBCOMMAND)]
    Search,
    #[command(hide = true, name = crate::sandbox::link::SUBCOMMAND)]
    Hosted { of_version: String },
    /// Put the local servers of an MCP client's config behind vfsbox
    Wrap(wrap::Args),
    /// Undo `wrap`
    Unwrap(wrap::Config),
    /// List running sandboxes and kept views
    #[cfg(target_os = "linux")]
    Ps(ps::Args),
    /// End a run, or a view and the runs in it
    #[cfg(target_os = "linux")]
    Stop(ps::StopArgs),
    /// Try what the sandbox needs on this machine, and give the fix for what fails
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    Man { folder: std::path::PathBuf },
}

impl Command {
    /// Whether it is about the settings, the log or the sessions, none of which a sandbox shows.
    #[cfg(target_os = "linux")]
    fn needs_the_host(&self) -> bool {
        use Command::{Check, Config, Disable, Enable, Log, Policy, Ps, Status, Stop, Suggest};
        matches!(self, Policy(_) | Check(_) | Status(_) | Enable(_) | Disable(_) | Config(_))
            || matches!(self, Log(_) | Suggest(_) | Ps(_) | Stop(_))
    }

    fn execute(self) -> Result<ExitCode> {
        #[cfg(target_os = "linux")]
        if self.needs_the_host() && crate::doctor::is_nested() {
            outcome::say(
                "vfsbox: this is inside a sandbox, which hides vfsbox's settings and log; \
                 run it in a terminal outside\n",
            );
            return Ok(ExitCode::from(2));
        }
        match self {
            Self::Policy(args) => args.execute(),
            Self::Check(args) => Ok(args.execute()),
            Self::Status(args) => args.execute(),
            Self::Enable(args) => args.execute(true),
            Self::Disable(args) => args.execute(false),
            Self::Run(args) => args.execute(),
            Self::Doctor(args) => args.execute(),
            Self::Log(args) => args.execute(),
            Self::Suggest(args) => args.execute(),
            Self::Config(args) => args.execute(),
            Self::Mcp(args) => args.execute(ServerKind::Mcp),
            Self::Lsp(args) => args.execute(ServerKind::Lsp),
            Self::Tools(request) => tools::serve(request),
            Self::Search => tools::search(),
            Self::Hosted { of_version } => tools::hosted(&of_version),
            Self::Wrap(args) => args.execute(),
            Self::Unwrap(config) => config.restore(),
            #[cfg(target_os = "linux")]
            Self::Ps(args) => args.execute(),
            #[cfg(target_os = "linux")]
            Self::Stop(args) => args.execute(),
            Self::Man { folder } => manual::pages(&folder),
            Self::Completions { shell } => manual::completions(shell),
        }
    }
}

/// Writes to standard output, with colour only where it is wanted. A closed pipe is no error.
fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// Describing every command to clap takes a tenth of a launch, so a valid `run` is parsed alone.
fn parse() -> Result<Command, clap::Error> {
    #[derive(Parser)]
    #[command(disable_help_flag = true)]
    struct Run {
        #[command(flatten)]
        args: run::Args,
    }
    let mut words = std::env::args_os().skip(1).peekable();
    match words.peek().is_some_and(|word| word == "run").then(|| Run::try_parse_from(words)) {
        Some(Ok(Run { args })) => Ok(Command::Run(args)),
        _ => Cli::try_parse().map(|cli| cli.command).map_err(point_to_run),
    }
}

/// A first word that is none of vfsbox's commands is most likely a program to run.
fn point_to_run(mut usage: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    if let Some(ContextValue::String(word)) = usage.get(ContextKind::InvalidSubcommand)
        && std::env::args_os().nth(1).is_some_and(|first| first == word.as_str())
    {
        let tip =
            format!("to run a program in the sandbox: vfsbox run {} ...", crate::text::quote(word));
        usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    usage
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os().nth(1).is_some_and(|word| word == crate::server::SUBCOMMAND) {
        return crate::server::main().map_or(FAILED.into(), |()| ExitCode::SUCCESS);
    }
    let command = match parse() {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            // Where the status is a command's, 2 would pass for one of its own.
            let wraps = std::env::args_os()
                .nth(1)
                .is_some_and(|name| ["run", "mcp", "lsp"].iter().any(|wrapper| name == *wrapper));
            return ExitCode::from(if !usage.use_stderr() {
                0
            } else if wraps {
                FAILED
            } else {
                2
            });
        }
    };
    command.execute().unwrap_or_else(|error| {
        outcome::say(format_args!("vfsbox: {error}\n"));
        ExitCode::from(FAILED)
    })
}
