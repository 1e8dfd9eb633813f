//! The command line. It parses and prints; each command's logic is in the library.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::Result;

/// vfsbox itself failed, and the command did not start or lost its view.
const FAILED: u8 = 125;

/// A sandbox for coding agents' commands and servers that explains every refusal.
#[derive(Parser)]
#[command(name = "vfsbox", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(
                    shell,
                    &mut Cli::command(),
                    "vfsbox",
                    &mut std::io::stdout(),
                );
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    Cli::parse().command.execute().unwrap_or_else(|error| {
        eprintln!("vfsbox: {error}");
        ExitCode::from(FAILED)
    })
}
