//! `vfsbox mcp` and `vfsbox lsp`.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;

use super::outcome;
use crate::Result;
use crate::mcp::server;
use crate::resolve::{Request, Server, ServerKind, resolve};
use crate::text::quote;

#[derive(clap::Args)]
pub struct Args {
    /// Its name in the log and under `servers` in the settings [default: its package or program]
    #[arg(long, allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// The server's program and its arguments
    #[arg(value_name = "SERVER", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    request: Request,
}

impl Args {
    pub fn execute(self, kind: ServerKind) -> Result<ExitCode> {
        let name = self.name.unwrap_or_else(|| server::default_name(&self.command));
        let server = Server { name, kind };
        let (command, named) = (self.command.clone(), Some(server.clone()));
        let resolved = resolve(&Request { command, server: named, ..self.request })?;
        if !resolved.withheld.is_empty() {
            let names: Vec<_> = resolved.withheld.iter().map(quote).collect();
            outcome::say(format_args!(
                "vfsbox: withheld from {}: {}; pass one with --env NAME\n",
                quote(&server.name),
                names.join(", ")
            ));
        }
        let mut job = server::job(&server, self.command)?;
        job.observer = Some(outcome::live_reporter(&resolved, &server.name));
        Ok(outcome::finish(outcome::launch(&resolved, job)?.exit))
    }
}
