//! `vfsbox ps` and `vfsbox stop`.

use std::fmt::Write;
use std::process::ExitCode;

use serde_json::json;

use crate::Result;
use crate::dirs::Dirs;
use crate::server::{self, RunStatus, ViewStatus};
use crate::settings::Snapshot;
use crate::text::{show, show_json};

/// Enough of a view's id to tell it from the others.
const SHORT_ID: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct StopArgs {
    /// A run or a view, as `vfsbox ps` shows it
    id: Option<String>,
    /// Every view, with the runs in it
    #[arg(long)]
    all: bool,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let mut views = server::views(&Dirs::from_env()?)?;
        views.sort_by_key(|view| view.idle);
        super::print(&if self.json { json(&views) } else { table(&views) })?;
        Ok(ExitCode::SUCCESS)
    }
}

impl StopArgs {
    pub fn execute(self) -> Result<ExitCode> {
        server::stop(&Dirs::from_env()?, self.id.as_deref()).map(|()| ExitCode::SUCCESS)
    }
}

fn json(views: &[ViewStatus]) -> String {
    let run = |run: &RunStatus| {
        json!({
            "run": run.run.to_string(), "pid": run.pid, "name": run.name, "program": run.program,
            "workspace": run.workspace, "started": run.started, "needsRestart": is_stale(run),
        })
    };
    let view = |view: &ViewStatus| {
        json!({
            "id": view.id, "pid": view.pid, "workspace": view.workspace,
            "idleSeconds": view.idle.map(|idle| idle.as_secs()),
            "runs": view.runs.iter().map(run).collect::<Vec<_>>(),
        })
    };
    let all = json!({ "v": 1, "views": views.iter().map(view).collect::<Vec<_>>() });
    format!("{}\n", show_json(&all.to_string()))
}

fn table(views: &[ViewStatus]) -> String {
    let mut text = String::from(if views.is_empty() {
        "No sandbox is running, and no view is kept.\n"
    } else {
        ""
    });
    for view in views {
        let idle = view
            .idle
            .map(|idle| format!("  idle for {}", span(idle.as_secs())))
            .unwrap_or_default();
        let _ = writeln!(
            text,
            "view {:.SHORT_ID$}  pid {}  {}{idle}",
            view.id,
            view.pid,
            show(&view.workspace)
        );
        for run in &view.runs {
            let age =
                span(jiff::Timestamp::now().duration_since(run.started).as_secs().unsigned_abs());
            let what = show(run.name.as_ref().unwrap_or(&run.program));
            let stale =
                if is_stale(run) { "  needs a restart: its settings have changed" } else { "" };
            let _ = writeln!(text, "  run {}  pid {}  {what}  for {age}{stale}", run.run, run.pid);
        }
    }
    text
}

fn is_stale(run: &RunStatus) -> bool {
    run.settings.as_deref().is_some_and(Snapshot::is_stale)
}

fn span(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
