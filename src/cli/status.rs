//! `vfsbox status`, `enable` and `disable`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::print;
use crate::policy::Source;
use crate::resolve::{Request, Resolved, resolve};
use crate::settings::Switch;
use crate::settings::edit::{self, Change};
use crate::text::{show, show_json};
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    request: Request,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let resolved = resolve(&self.request)?;
        let name = resolved.session.name.as_ref();
        let report = if self.json {
            let status = json!({
                "v": 1,
                "enabled": resolved.enabled,
                "source": resolved.decision.source,
                "file": resolved.decision.file.as_ref().map(|file| file.to_string_lossy()),
                "allowBypass": resolved.sources.switch(Switch::AllowBypass).on,
                "session": name,
                "workspace": resolved.workspace.to_string_lossy(),
                "tmp": resolved.tmp.to_string_lossy(),
            });
            format!("{}\n", show_json(&status.to_string()))
        } else {
            let session = name.map_or_else(
                || format!("the workspace {}", show(&resolved.workspace)),
                |name| show(name).to_string(),
            );
            format!(
                "{}Session: {session}\nIts /tmp: {}\n",
                headline(&resolved),
                show(&resolved.tmp)
            )
        };
        print(&report).map(|()| ExitCode::SUCCESS)
    }
}

/// One line that says whether the sandbox is on, and who decided.
pub fn headline(resolved: &Resolved) -> String {
    let why = match (resolved.decision.source, &resolved.decision.file) {
        (source, Some(file)) => format!("by {} ({})", source.label(), show(&**file)),
        (Source::Session, None) => "for this session".into(),
        (Source::Flag, None) => "by --bypass".into(),
        (_, None) => "by default".into(),
    };
    format!("The sandbox is {}, {why}.\n", if resolved.enabled { "on" } else { "off" })
}

#[derive(clap::Args)]
pub struct SwitchArgs {
    /// Only for one session, for twelve hours [default: $VFSBOX_SESSION, else the workspace's]
    #[arg(long, value_name = "NAME")]
    session: Option<Option<String>>,
    /// Work in DIR
    #[arg(short = 'C', value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Change FILE instead of your settings
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Also obey FILE as managed settings
    #[arg(long, value_name = "FILE")]
    managed: Vec<PathBuf>,
}

impl SwitchArgs {
    pub fn execute(self, on: bool) -> Result<ExitCode> {
        let Self { session, cwd, settings, managed } = self;
        let for_session = session.is_some();
        let request =
            Request { session: session.flatten(), cwd, settings, managed, ..Request::default() };
        let before = resolve(&request)?;
        if for_session {
            if !on {
                before.permit_bypass("disable --session")?;
            }
            before.session.set_switch(Some(on))?;
        } else {
            let saved = before.sources.switch(Switch::Enabled);
            if let Some(file) = saved.file.as_ref().filter(|_| saved.is_forced() && !on) {
                let (source, file) = (saved.source.label(), show(&**file));
                return Err(Error::new(format_args!("{source} keep the sandbox on ({file})")));
            }
            edit::apply(
                &before.dirs,
                &before.sources.user.file,
                &[Change::switch(Switch::Enabled, on)],
            )?;
            if before.decision.source == Source::Session {
                before.session.set_switch(None)?;
            }
        }
        print(&headline(&resolve(&request)?)).map(|()| ExitCode::SUCCESS)
    }
}
