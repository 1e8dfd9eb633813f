//! A long-running stdio server in a sandbox.
//!
//! An MCP server inherits the client's streams, so vfsbox adds nothing to a request. A language
//! server's input is relayed, for the sake of one field.

use std::ffi::OsString;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use super::lsp;
use crate::error::{Context, Result};
use crate::launch::{Job, KillSwitch};
use crate::os;
use crate::resolve::{Server, ServerKind};

/// Programs that run the server which one of their arguments names.
const RUNNERS: [&str; 14] = [
    "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno", "node", "uvx", "uv", "pipx",
    "python", "python3",
];
const RUNNER_WORDS: [&str; 5] = ["run", "exec", "dlx", "tool", "x"];
/// How often a language server's client is looked for.
const PULSE: Duration = Duration::from_secs(1);

/// A name for the server that `command` starts: the package or program, without its version.
pub fn default_name(command: &[OsString]) -> String {
    let base = |word: &OsString| {
        let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        name.split(['@', '=']).next().unwrap_or_default().trim_end_matches(".exe").to_owned()
    };
    let program = command.first().map(base).unwrap_or_default();
    let operands = command.iter().skip(1).filter(|word| !word.to_string_lossy().starts_with('-'));
    let package =
        operands.map(base).find(|name| !name.is_empty() && !RUNNER_WORDS.contains(&&**name));
    package.filter(|_| RUNNERS.contains(&&*program)).unwrap_or(program)
}

/// The job that runs `command` as `server`, on this process's streams.
pub fn job(server: &Server, command: Vec<OsString>) -> Result<Job> {
    let mut job = Job { command, name: Some(server.name.clone()), ..Job::default() };
    if server.kind == ServerKind::Lsp {
        let switch = job.kill_switch.clone();
        lsp::take_client_argument(&mut job.command).inspect(|&pid| watch(pid, switch.clone()));
        let (reader, writer) = io::pipe().context("cannot make a pipe")?;
        job.stdin = Some(os::Owned::from(reader).into());
        // Whichever side ends the relay, the server sees the end of its input.
        os::spawn_deaf(move || {
            let client = BufReader::with_capacity(64 << 10, io::stdin());
            _ = lsp::relay(client, writer, |pid| watch(pid, switch));
        });
    }
    Ok(job)
}

/// Ends the server when its client has gone. A client that cannot be seen from here at all, as
/// across a container's border, is left to end it by closing its input.
fn watch(client: u32, switch: KillSwitch) {
    if os::is_running(client) {
        os::spawn_deaf(move || {
            while os::is_running(client) {
                thread::sleep(PULSE);
            }
            switch.pull();
        });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_is_named_after_its_package() {
        for (line, name) in [
            ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /data", "server-filesystem"),
            ("uvx mcp-server-git==1.0 --repository .", "mcp-server-git"),
            ("uv tool run ruff server", "ruff"),
            ("/usr/bin/gopls serve", "gopls"),
            ("node", "node"),
        ] {
            let command: Vec<_> = line.split(' ').map(Into::into).collect();
            assert_eq!(super::default_name(&command), name);
        }
    }
}
