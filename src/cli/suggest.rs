//! `vfsbox suggest`.

use std::path::Path;
use std::process::ExitCode;

use super::fit::fit;
use super::log::{find, parse_id};
use super::print;
use crate::audit::{Log, Wanted, Weight};
use crate::error::{Error, Result};
use crate::resolve::{Request, Server, ServerKind, resolve};
use crate::suggest::{self, Advice, Grant, Hint, Table};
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
            None => (log.find(&Wanted::In(here.workspace.clone()))?)
                .ok_or_else(|| Error::new("the log has no run started in this workspace"))?,
        };
        // Flags given now add to the sources that the run had, or replace them.
        let (now, then) = (here.start(&[], None).origin, run.start.origin);
        let still_there = |file: &String| file.starts_with('~') || Path::new(file).exists();
        let resolved = resolve(&Request {
            cwd: Some(if run.start.cwd.is_dir() { run.start.cwd } else { here.cwd }),
            settings: now.settings.or(then.settings).map(Into::into),
            managed: now
                .managed
                .into_iter()
                .chain(then.managed.into_iter().filter(still_there))
                .map(Into::into)
                .collect(),
            session: then.session.or(now.session),
            command: run.start.command,
            server: run.start.name.map(|name| Server { name, kind: ServerKind::Mcp }),
            ..self.request
        })?;
        let table = Table::of(&resolved);
        let hints = suggest::hints(&resolved, &run.refusals);
        // A run that succeeded did without what it probed for.
        let is_wanted = |hint: &&Hint| run.status != Some(0) || hint.weight < Weight::Probe;
        let hints: Vec<_> = suggest::notable(&hints).iter().filter(is_wanted).cloned().collect();
        let mut grants = suggest::grants(&hints);
        if self.apply {
            grants = grants.iter().flat_map(Grant::as_saved).cloned().collect();
        }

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
                "Add them to the command, or save them: vfsbox suggest --run {} --apply\n",
                run.id
            );
        }
        print(&fit(&report, &std::io::stdout()))?;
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
