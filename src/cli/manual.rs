//! `vfsbox completions` and `vfsbox man`.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;

use super::{Cli, print};
use crate::error::{Context, Result};
use crate::text;

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // clap_complete would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut cli =
        clap::Command::new("vfsbox").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "vfsbox", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn pages(folder: &Path) -> Result<ExitCode> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .context(format_args!("cannot write man pages to {}", text::show(folder)))?;
    Ok(ExitCode::SUCCESS)
}
