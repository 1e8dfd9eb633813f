//! `vfsbox suggest`.

use std::process::ExitCode;

use super::log::{find, parse_id};
use super::print;
use super::refusals::Table;
use crate::audit::{Log, Wanted};
use crate::error::{Error, Result};
use crate::resolve::{Request, Server, ServerKind, resolve};
use crate::suggest::{self, Advice, Hint};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The run to let through [default: the latest one started in this workspace]
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    run: Option<String>,
    /// Save the rules in your settings
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    request: Request,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let here = resolve(&self.request)?;
        let log = Log::open(&here.dirs)?;
        let run = match &self.run {
            Some(id) => find(&log, id)?,
            None => (log.find(&Wanted::In(here.workspace))?)
                .ok_or_else(|| Error::new("the log has no run started in this workspace"))?,
        };
        let from_here = |file: std::path::PathBuf| {
            if file.starts_with("~") { file } else { here.cwd.join(file) }
        };
        let resolved = resolve(&Request {
            cwd: Some(if run.start.cwd.is_dir() { run.start.cwd } else { here.cwd.clone() }),
            settings: self.request.settings.clone().map(from_here),
            managed: self.request.managed.iter().cloned().map(from_here).collect(),
            command: run.start.command,
            server: run.start.name.map(|name| Server { name, kind: ServerKind::Mcp }),
            ..self.request
        })?;
        let table = Table { cwd: &resolved.cwd, home: &resolved.home };
        let hints = suggest::hints(&resolved, &run.refusals);
        // A run that succeeded did without what it probed for.
        let is_wanted =
            |hint: &&Hint| run.status != Some(0) || hint.weight < crate::audit::Weight::Probe;
        let hints: Vec<_> = suggest::notable(&hints).iter().filter(is_wanted).cloned().collect();
        let grants = suggest::grants(&hints);

        let mut report = if grants.is_empty() {
            format!("There is nothing to propose for run {}.\n", run.id)
        } else if self.apply {
            suggest::save(&grants, &resolved)?;
            format!("Saved in {}:\n", text::quote_path(&resolved.sources.user.file, &resolved.home))
        } else {
            format!("Run {} needs:\n", run.id)
        };
        for grant in grants.chunks(1) {
            report += &format!("  {}\n", table.flags(grant));
        }
        let declined: Vec<_> =
            hints.iter().filter_map(|hint| Some((&hint.record, why_not(hint)?))).collect();
        if !declined.is_empty() {
            report += "Not proposed:\n";
            report += &table.rows(declined.iter().map(|(record, why)| (*record, Some(why))));
        }
        if !grants.is_empty() && !self.apply {
            report += &format!(
                "Add the flags to the command, or save them: vfsbox suggest --run {} --apply\n",
                run.id
            );
        }
        print(&report)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn why_not(hint: &Hint) -> Option<Advice> {
    Some(Advice::Decline(match &hint.advice {
        Advice::Propose(_) => return None,
        Advice::ByHand(_, caution) => caution.to_string(),
        Advice::Decline(why) => why.clone(),
        Advice::Respect => "a restriction is never lifted for you".into(),
        Advice::Allowed => "the policy allows it now".into(),
    }))
}
