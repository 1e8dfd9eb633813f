//! Asking the user's own `git` and `gh` for a credential. They run unconfined, so nothing that a
//! sandboxed command can write has a say: not the repository's config, nor a folder on `PATH`.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::error::{Context, Error, Result};
use crate::policy::network::{Origin, Secret};
use crate::resolve::Resolved;

/// Long enough to unlock a keyring.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

/// A real credential.
pub(super) struct Login {
    pub user: Option<String>,
    pub password: Secret,
}

pub(super) struct Helpers {
    /// The only folders that they are sought in.
    path: Vec<PathBuf>,
}

impl Helpers {
    pub fn new(resolved: &Resolved) -> Self {
        Self { path: resolved.trusted_folders(&std::env::var_os("PATH").unwrap_or_default()) }
    }

    pub async fn fetch(&self, origin: &Origin) -> Result<Login> {
        match origin {
            Origin::Variable(_, value) => Ok(Login { user: None, password: value.clone() }),
            Origin::Gh => {
                let token =
                    self.run("gh", &["auth", "token", "--hostname", "github.com"], "").await;
                let token = token.context("auth.gh has no token; run `gh auth login` outside")?;
                Ok(Login { user: None, password: Secret(token.trim().into()) })
            }
            Origin::Git(url) => {
                const NONE: &str = "auth.git got no login from git's credential helper";
                let question = format!("url={url}\n\n");
                let answer =
                    self.run("git", &["credential", "fill"], &question).await.context(NONE)?;
                let field = |key| answer.lines().find_map(|line| line.strip_prefix(key));
                let password = Secret(field("password=").ok_or_else(|| Error::new(NONE))?.into());
                Ok(Login { user: field("username=").map(Into::into), password })
            }
        }
    }

    async fn run(&self, program: &str, arguments: &[&str], input: &str) -> Result<String> {
        let root = self.path.first().and_then(|folder| folder.ancestors().last());
        let root = root.ok_or("the command can write every folder on PATH").context(program)?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(root).kill_on_drop(true);
        command.env("PATH", std::env::join_paths(&self.path).context(program)?);
        command.env("GIT_TERMINAL_PROMPT", "0").env_remove("GIT_DIR");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context(program)?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(input.as_bytes()).await.context(program)?;
        }
        let output = tokio::time::timeout(HELPER_TIMEOUT, child.wait_with_output()).await;
        let output = output.context(program)?.context(program)?;
        if !output.status.success() {
            return Err(output.status).context(program);
        }
        String::from_utf8(output.stdout).map_err(|_| "its answer is not UTF-8").context(program)
    }
}
