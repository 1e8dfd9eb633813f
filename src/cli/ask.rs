//! `run --ask`: what to do about a refused run, decided on the terminal once it has ended.

use std::io::{self, IsTerminal};

use anstyle::{Reset, Style};

use super::outcome::say;
use crate::error::{Context, Result};
use crate::os;
use crate::resolve::{Request, Resolved};
use crate::settings::Switch;
use crate::suggest::{self, Grant, Summary};

#[derive(Clone, Copy)]
enum Choice {
    Hosts,
    Session,
    Always,
    Outside,
    Disable,
    Keep,
}

impl Choice {
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Hosts => ("h", "allow those hosts this time, and run again"),
            Self::Session => ("s", "grant that for this session, and run again"),
            Self::Always => ("a", "always grant that, and run again"),
            Self::Outside => ("o", "run once outside the sandbox"),
            Self::Disable => ("d", "disable the sandbox for this session, and run again"),
            Self::Keep => ("k", "keep this result"),
        }
    }
}

/// Whether someone can be asked. Input that was piped in could not be read twice anyway.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks, and acts on the answer. Says whether to run again, with `request` as it then is.
pub fn offer(summary: &Summary, resolved: &Resolved, request: &mut Request) -> Result<bool> {
    let grants = summary.grants();
    let may_bypass = resolved.sources.switch(Switch::AllowBypass).on;
    // A session holds no hosts, and leaving the sandbox must not be the only way to reach one.
    let hosts = grants
        .iter()
        .filter_map(|grant| if let Grant::Host(host) = grant { Some(host.clone()) } else { None });
    let choices = [
        (Choice::Hosts, hosts.clone().next().is_some()),
        (Choice::Session, !grants.is_empty() && grants.iter().all(Grant::fits_session)),
        (
            Choice::Always,
            !grants.is_empty() && grants.iter().all(|grant| grant.fits_settings(resolved)),
        ),
        (Choice::Outside, may_bypass),
        (Choice::Disable, may_bypass),
        (Choice::Keep, true),
    ];
    let choices: Vec<_> =
        choices.into_iter().filter_map(|(choice, on)| on.then_some(choice)).collect();
    if choices.len() == 1 {
        return Ok(false);
    }
    // The command had the terminal: it may have hidden the text, or provoked replies as input.
    os::reclaim_terminal();
    say(format_args!("{Reset}\n"));
    for (index, grant) in grants.iter().enumerate() {
        let lead = if index == 0 { "The command needs" } else { "              and" };
        say(format_args!("{lead} {}\n", grant.flag(&resolved.home)));
    }
    match choose(&choices)? {
        Choice::Hosts => {
            request.allow_host.extend(hosts);
            return Ok(true);
        }
        Choice::Session => grants.iter().try_for_each(|grant| grant.give_to_session(resolved))?,
        Choice::Always => suggest::save(&grants, resolved)?,
        Choice::Outside => request.bypass = true,
        Choice::Disable => resolved.session.set_switch(Some(false))?,
        Choice::Keep => return Ok(false),
    }
    for grant in &grants {
        if let Grant::Upgrade { rule, .. } = grant {
            request.ro.retain(|flag| flag != rule);
        }
    }
    Ok(true)
}

fn choose(choices: &[Choice]) -> Result<Choice> {
    let bold = Style::new().bold();
    for (key, meaning) in choices.iter().map(|choice| choice.describe()) {
        say(format_args!("  {bold}{key}{bold:#}  {meaning}\n"));
    }
    loop {
        say("Your choice [k]: ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        let answer = Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or("k");
        if let Some(choice) =
            choices.iter().find(|choice| choice.describe().0.eq_ignore_ascii_case(answer))
        {
            return Ok(*choice);
        }
    }
}
