//! `vfsbox check`.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::print;
use crate::audit::{Denial, Op};
use crate::error::{Context, Result};
use crate::hosts;
use crate::policy::network::Endpoint;
use crate::policy::{Access, Effect, Level, Reason, Source};
use crate::resolve::{self, Finding, Place, Request, Resolved};
use crate::suggest::{self, Table};
use crate::text::{quote_path, show, show_json};

const REFUSED: u8 = 1;
const ERROR: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Ask about changing, not reading
    #[arg(long)]
    write: bool,
    /// Ask about reaching HOST[:PORT]
    #[arg(long, value_name = "HOST")]
    host: Vec<String>,
    /// Print one JSON object for each answer
    #[arg(long)]
    json: bool,
    /// The paths to ask about
    #[arg(value_name = "PATH", required_unless_present = "host")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    request: Request,
}

#[derive(Serialize)]
struct Answer {
    v: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    access: Access,
    allowed: bool,
    reason: Option<Reason>,
    rule: Option<String>,
    source: Option<Source>,
    /// The answer in words.
    detail: String,
}

impl Answer {
    fn allowed(access: Access, detail: &str) -> Self {
        let (path, host, reason, rule, source) = (None, None, None, None, None);
        Self {
            v: 1,
            path,
            host,
            access,
            allowed: true,
            reason,
            rule,
            source,
            detail: detail.into(),
        }
    }
}

impl Args {
    pub fn execute(self) -> ExitCode {
        self.check().unwrap_or_else(|error| {
            super::outcome::say(format_args!("vfsbox: {error}\n"));
            ExitCode::from(ERROR)
        })
    }

    fn check(self) -> Result<ExitCode> {
        let resolved = resolve::resolve(&self.request)?;
        resolved
            .warnings
            .iter()
            .for_each(|warning| super::outcome::say(format_args!("vfsbox: {warning}\n")));
        let access = if self.write { Access::Write } else { Access::Read };
        let tracked = resolved.denied_but_tracked();
        let mut answers = Vec::new();
        for path in &self.paths {
            let found = resolved.find(path);
            let mut answer = about_path(&resolved, &found, access);
            if resolved.enabled && tracked.iter().any(|file| file.starts_with(&found.path)) {
                answer.detail += "; git tracks it, so its content is readable in the repository";
            }
            let mut shown = show(path).to_string();
            if found.path != resolved.cwd.join(path)
                && path.components().all(|part| part.as_os_str() != "..")
            {
                shown = format!("{shown} -> {}", show(&found.path));
            }
            answers.push((
                shown,
                Answer { path: Some(found.path.to_string_lossy().into()), ..answer },
            ));
        }
        for host in &self.host {
            let answer = about_host(&resolved, host)?;
            answers.push((show(host).to_string(), Answer { host: Some(host.clone()), ..answer }));
        }

        let mut out = String::new();
        for (asked, answer) in &answers {
            let (word, colour) = if answer.allowed {
                ("allowed", AnsiColor::Green)
            } else {
                ("refused", AnsiColor::Red)
            };
            let style = colour.on_default();
            let _ = if self.json {
                writeln!(
                    out,
                    "{}",
                    show_json(&serde_json::to_string(answer).context("cannot write JSON")?)
                )
            } else {
                writeln!(out, "{style}{word}{style:#}  {asked}: {}", answer.detail)
            };
        }
        print(&out)?;
        let all = answers.iter().all(|(_, answer)| answer.allowed);
        Ok(if all { ExitCode::SUCCESS } else { ExitCode::from(REFUSED) })
    }
}

const OFF: &str = "the sandbox is off";

fn about_path(resolved: &Resolved, found: &Finding, access: Access) -> Answer {
    if !resolved.enabled {
        return Answer::allowed(access, OFF);
    }
    let (level, rule) = (found.verdict.level, found.verdict.rule);
    let refusal = found.permits(access).err();
    let by = rule.map(|rule| {
        let path = || quote_path(&rule.target.to_path(), &resolved.home);
        let text = rule.written.as_ref().map_or_else(path, |text| show(text).to_string());
        format!(" by {text} ({})", rule.source.label())
    });
    let by = by.unwrap_or_default();
    let mut detail = match (found.place, level) {
        (Place::Kernel, _) => "the sandbox has its own, not the host's".into(),
        (Place::Socket, _) => "a granted socket".into(),
        (Place::Session, Level::Writable) => "in the session's own /tmp, not the host's".into(),
        (_, Level::Hidden) if rule.is_none() => "not granted".into(),
        (_, Level::Passage) => "not granted, and shows only what leads to a grant".into(),
        (_, Level::Hidden | Level::Denied) => format!("denied{by}"),
        (_, Level::Blanked) => format!("read-only, with any secrets blanked,{by}"),
        (_, Level::ReadOnly) => format!("read-only{by}"),
        (_, Level::Guarded(_)) => format!("read-write, with each change checked,{by}"),
        (_, Level::Writable) => format!("read-write{by}"),
    };
    let is_final = rule.is_some_and(|rule| matches!(rule.effect, Effect::Deny | Effect::Seal));
    if let Some(refusal) = refusal.filter(|_| !is_final && found.place == Place::Host) {
        let op = if found.path.exists() { Op::Open } else { Op::Create };
        let denial = Denial::new(op, access, &found.path, refusal);
        let advice = suggest::advise(resolved, &denial);
        detail += &Table::of(resolved).remedy(&denial, &advice, Style::new());
    }
    Answer {
        allowed: refusal.is_none(),
        reason: refusal.map(|refusal| refusal.reason),
        rule: rule.and_then(|rule| rule.written.clone()),
        source: rule.map(|rule| rule.source),
        ..Answer::allowed(access, &detail)
    }
}

fn about_host(resolved: &Resolved, host: &str) -> Result<Answer> {
    let target = Endpoint::of_text(host).context(format_args!("--host {}", show(host)))?;
    if !resolved.enabled {
        return Ok(Answer::allowed(Access::Connect, OFF));
    }
    Ok(match hosts::check(&resolved.network, &target) {
        Ok(None) => Answer::allowed(Access::Connect, "no rule holds it back"),
        Ok(Some(rule)) => {
            let detail = format!("allowed by {} ({})", show(&rule.written), rule.source.label());
            let (rule, source) = (Some(rule.written.clone()), Some(rule.source));
            Answer { rule, source, ..Answer::allowed(Access::Connect, &detail) }
        }
        Err(denial) => {
            let answer = Answer::allowed(Access::Connect, &hosts::explain(&target, &denial));
            let (reason, rule, source) = (Some(denial.reason), denial.rule, denial.source);
            Answer { allowed: false, reason, rule, source, ..answer }
        }
    })
}
