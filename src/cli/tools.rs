//! `vfsbox tools`, and the hidden subcommands that it and the library start.

use std::io::{self, BufWriter};
use std::process::ExitCode;

use super::outcome;
use crate::error::{Context, Result};
use crate::mcp::search::Search;
use crate::mcp::tools;
use crate::resolve::Request;
use crate::sandbox::{Sandbox, link};

pub fn serve(request: Request) -> Result<ExitCode> {
    let binary = Some(std::env::current_exe().context("cannot find vfsbox's own path")?);
    let sandbox = Sandbox::new(Request { binary, ..request })?;
    outcome::warn(&sandbox.resolved);
    tools::serve(sandbox).map(|()| ExitCode::SUCCESS)
}

pub fn search() -> Result<ExitCode> {
    let search: Search = serde_json::from_reader(io::stdin().lock()).context("bad query")?;
    if let Err(error) = search.run(BufWriter::new(io::stdout().lock())) {
        outcome::say(format_args!("{error}\n"));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

pub fn hosted(version: &str) -> Result<ExitCode> {
    link::serve(version, outcome::launch).map(|()| ExitCode::SUCCESS)
}
