//! An MCP server that offers a shell, searches and file tools under one fixed policy.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answers::{self, Answer, MAX_BYTES};
use super::search::{self, Glob, Grep, Search};
use crate::error::{Context, Result};
use crate::policy::Access;
use crate::sandbox::{Command, FileError, Files, Input, Sandbox};
use crate::text::{count, show};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    /// The line or script to run.
    command: String,
    /// Seconds after which it is killed. Default: 120. At most 3600.
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// The file.
    path: String,
    /// The first line to give, from 1.
    offset: Option<usize>,
    /// The most lines to give.
    limit: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Write {
    /// The file.
    path: String,
    /// All of its new content.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    /// The file.
    path: String,
    /// The exact text to replace, with enough around it to occur only once.
    old_text: String,
    /// What takes its place.
    new_text: String,
    /// Replace every occurrence.
    #[serde(default)]
    replace_all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The folder. Default: the working directory.
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Explain {
    /// A file or folder to ask about.
    path: Option<String>,
    /// A host, host:port or URL to ask about.
    host: Option<String>,
}

#[derive(Clone)]
struct Tools {
    sandbox: Sandbox,
    files: Files,
    router: std::sync::Arc<ToolRouter<Self>>,
}

/// Serves standard input and output until the client closes them.
pub fn serve(sandbox: Sandbox) -> Result<()> {
    let tools = Tools { files: sandbox.files()?, sandbox, router: Tools::tool_router().into() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the server")?;
    let served = runtime.block_on(async {
        match tools.serve(rmcp::transport::io::stdio_pipes()).await {
            Ok(service) => service.waiting().await.map(drop).context("the server failed"),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the client did not start an MCP session"),
        }
    });
    // A read of standard input cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    served
}

#[tool_router]
impl Tools {
    /// Runs a bash command in the sandbox. Each call starts afresh in the working directory, with no
    /// input; /tmp is kept between calls, and background processes end with the call. Of long
    /// output, the start and the end are given.
    #[tool]
    async fn shell(
        &self, Parameters(call): Parameters<Shell>, request: RequestContext<RoleServer>,
    ) -> Answer {
        let timeout = call.timeout_seconds.map_or(Ok(TIMEOUT), Duration::try_from_secs_f64).ok();
        let timeout = timeout.filter(|timeout| !timeout.is_zero() && *timeout <= MAX_TIMEOUT);
        let timeout = timeout.ok_or("timeout_seconds must be above 0 and at most 3600.")?;
        run(self.sandbox.shell(call.command), timeout, &request).await
    }

    /// Reads a text file. A long one comes in parts.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read(&self, Parameters(Read { path, offset, limit }): Parameters<Read>) -> Answer {
        let (first, limit) = (offset.unwrap_or(1).max(1), limit.map_or(usize::MAX, usize::from));
        self.on_file(path, move |files, path| Ok(answers::page(&files.read(path)?, first, limit)))
            .await?
    }

    /// Creates or overwrites a file, and creates the folders that lead to it.
    #[tool(annotations(idempotent_hint = true, open_world_hint = false))]
    async fn write(&self, Parameters(Write { path, content }): Parameters<Write>) -> Answer {
        let done = format!("Wrote {} to {}.", count(content.len(), "byte", "bytes"), show(&path));
        self.on_file(path, move |files, path| files.write(path, content)).await.map(|()| done)
    }

    /// Replaces a piece of text in a file.
    #[tool(annotations(open_world_hint = false))]
    async fn edit(&self, Parameters(call): Parameters<Edit>) -> Answer {
        let Edit { path, old_text, new_text, replace_all } = call;
        let edited = self.on_file(path, move |files, path| match replace_all {
            true => files.edit_all(path, &old_text, &new_text),
            false => files.edit(path, &old_text, &new_text).map(|()| 1),
        });
        Ok(format!("Replaced {}.", count(edited.await?, "occurrence", "occurrences")))
    }

    /// Lists a folder. Folders end in / and links in @.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list(&self, Parameters(List { path }): Parameters<List>) -> Answer {
        let path = path.unwrap_or_else(|| ".".into());
        self.on_file(path, |files, path| Ok(answers::listing(&files.list(path)?))).await
    }

    /// Searches the content of files, and gives path:line:text. Binary files, and those that git
    /// ignores, are skipped.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn grep(
        &self, Parameters(grep): Parameters<Grep>, request: RequestContext<RoleServer>,
    ) -> Answer {
        self.search(&Search::Grep(grep), &request).await
    }

    /// Finds files by name. Those that git ignores are skipped.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn glob(
        &self, Parameters(glob): Parameters<Glob>, request: RequestContext<RoleServer>,
    ) -> Answer {
        self.search(&Search::Glob(glob), &request).await
    }

    /// Says whether the sandbox allows reading and writing a path, or reaching a host, and if not,
    /// which rule refuses it and what the user could do. It changes nothing.
    #[tool(annotations(read_only_hint = true))]
    async fn explain(&self, Parameters(Explain { path, host }): Parameters<Explain>) -> Answer {
        let sandbox = self.sandbox.clone();
        let path = path.or_else(|| host.is_none().then(|| ".".into()));
        blocking(move || {
            let mut text = String::new();
            if let Some(path) = path {
                for (doing, access) in [("read", Access::Read), ("write", Access::Write)] {
                    let refusal = sandbox.check(locate(&sandbox, &path), access).err();
                    text += &answers::verdict(doing, &path, refusal);
                }
            }
            if let Some(host) = host {
                let refusal = sandbox.check_host(&host).map_err(|error| error.to_string())?;
                text += &answers::verdict("connect to", &host, refusal);
            }
            Ok(text)
        })
        .await
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let confinement = match self.sandbox.is_enabled() {
            true => {
                "A path that the sandbox does not grant seems not to exist; `explain` says why."
            }
            false => "The user has turned the sandbox off, so nothing is confined.",
        };
        let cwd = show(self.sandbox.cwd());
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("vfsbox", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("These tools work in {cwd}. {confinement}"))
    }
}

impl Tools {
    async fn on_file<T: Send + 'static>(
        &self, path: String,
        work: impl FnOnce(&Files, PathBuf) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, String> {
        let (files, located) = (self.files.clone(), locate(&self.sandbox, &path));
        blocking(move || work(&files, located).map_err(|error| answers::failure(&path, error)))
            .await
    }

    async fn search(&self, search: &Search, request: &RequestContext<RoleServer>) -> Answer {
        let query = serde_json::to_string(search).map_err(|error| error.to_string())?;
        let binary = self.sandbox.binary().map_err(|error| error.to_string())?;
        // The query goes in as input: as an argument, a word like `cargo` in it would grant caches.
        let command = self.sandbox.command(binary).args([search::SUBCOMMAND]);
        run(command.stdin(Input::Bytes(query.into())), TIMEOUT, request).await
    }
}

fn locate(sandbox: &Sandbox, path: &str) -> PathBuf {
    search::in_home(path.as_ref(), &sandbox.resolved.home)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

/// Runs `command`. If the client cancels, the future is dropped, which kills the tree.
async fn run(command: Command, timeout: Duration, request: &RequestContext<RoleServer>) -> Answer {
    let output = command.timeout(timeout).max_output(MAX_BYTES).output_async();
    let output = request.ct.run_until_cancelled(output).await.ok_or("Cancelled.")?;
    answers::command(&output.map_err(|error| format!("vfsbox: {error}"))?, timeout)
}
