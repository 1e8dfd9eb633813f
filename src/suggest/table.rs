//! Refusals as rows of a table, the same in a run's summary, in the log and as they happen.

use std::fmt::Write;
use std::path::Path;
use std::slice;

use anstyle::{AnsiColor, Style};

use super::{Advice, Grant};
use crate::audit::{Denial, Record, Weight};
use crate::policy::{Access, Reason, Source};
use crate::resolve::Resolved;
use crate::text;

/// A longer name pushes the rest of its own row along, and leaves the others alone.
const MAX_COLUMN: usize = 40;

/// Lays out refusals for someone who ran a command in `cwd`.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    /// Paths in it are shown from there.
    pub cwd: &'a Path,
    /// What `~` stands for.
    pub home: &'a Path,
}

impl<'a> Table<'a> {
    /// The table for a command that runs under `resolved`.
    pub fn of(resolved: &'a Resolved) -> Self {
        Self { cwd: &resolved.cwd, home: &resolved.home }
    }

    /// One indented line for each refusal, ending in its advice if it has any.
    pub fn rows<'r>(
        self, refusals: impl Iterator<Item = (&'r Record, Option<&'r Advice>)>,
    ) -> String {
        let rows: Vec<_> =
            refusals.map(|(record, advice)| (self.cells(record), record, advice)).collect();
        let [access_width, path_width, program_width] = [0, 1, 2].map(|column| {
            let widths = rows.iter().map(|(cells, ..)| cells[column].chars().count());
            widths.filter(|width| *width <= MAX_COLUMN).max().unwrap_or(0)
        });
        let mut table = String::new();
        for ([access, path, program], record, advice) in rows {
            let style = match record.denial.weight(self.cwd) {
                Weight::Serious => AnsiColor::Red.on_default(),
                Weight::Ordinary => AnsiColor::Yellow.on_default(),
                Weight::Probe | Weight::Background => Style::new().dimmed(),
            };
            let why = self.why(record, advice);
            let _ = writeln!(
                table,
                "  {style}{access:access_width$}{style:#}  {path:path_width$}  {program:program_width$}  {why}"
            );
        }
        table
    }

    /// One refusal on its own: `cannot read PATH: WHY`.
    pub fn sentence(self, record: &Record, advice: &Advice) -> String {
        let [access, path, _] = self.cells(record);
        let to = if record.denial.access == Access::Connect { " to" } else { "" };
        format!("cannot {access}{to} {path}: {}", self.why(record, Some(advice)))
    }

    /// The access, the path and the program.
    fn cells(self, Record { denial, .. }: &Record) -> [String; 3] {
        let access = denial.access.label();
        let link = denial.via.iter().map(|via| self.path(via.as_ref()) + " -> ");
        let path = link.chain([self.path(denial.path.as_ref())]).collect();
        let program = if denial.program.is_empty() { "-" } else { &denial.program };
        [access.into(), path, text::show(program).to_string()]
    }

    /// `path` in its shortest familiar form.
    pub fn path(self, path: &Path) -> String {
        let beneath =
            |base: &Path| path.strip_prefix(base).ok().filter(|rest| !rest.as_os_str().is_empty());
        match (beneath(self.cwd).filter(|_| !self.home.starts_with(self.cwd)), beneath(self.home)) {
            (Some(rest), _) => text::show(rest).to_string(),
            (None, Some(rest)) => text::show(&Path::new("~").join(rest)).to_string(),
            (None, None) if path == self.home => "~".into(),
            (None, None) => text::show(path).to_string(),
        }
    }

    fn why(self, record: &Record, advice: Option<&Advice>) -> String {
        let mut why = reason(&record.denial);
        if record.count > 1 {
            why += &format!(", {} times", record.count);
        }
        if record.dropped > 0 {
            why += &format!(", with {} more like it not recorded", record.dropped);
        }
        why.extend(advice.map(|advice| self.remedy(&record.denial, advice, Style::new().bold())));
        why
    }

    /// What follows the reason for `denial`, with its flags in `style`.
    pub fn remedy(self, denial: &Denial, advice: &Advice, style: Style) -> String {
        let fix = |grants| format!("{style}{}{style:#}", self.flags(grants));
        match advice {
            Advice::Propose(grants) => format!("; allow with {}", fix(grants)),
            Advice::ByHand(grant, _) if denial.reason == Reason::Redacted => {
                format!("; {} gives the real file", fix(slice::from_ref(grant)))
            }
            Advice::ByHand(grant, caution) => {
                format!("; {caution}, so only {} lifts that", fix(slice::from_ref(grant)))
            }
            Advice::Decline(objection) => format!("; {objection}"),
            Advice::Respect | Advice::Allowed => String::new(),
        }
    }

    /// The flags for `grants`, and the command that makes their paths if any are missing.
    pub fn flags(self, grants: &[Grant]) -> String {
        let flags: Vec<_> = grants.iter().map(|grant| grant.flag(self.home)).collect();
        let steps: Vec<_> =
            grants.iter().filter_map(|grant| grant.preparation(self.home)).collect();
        if steps.is_empty() {
            return flags.join(" ");
        }
        format!("{} (first: {})", flags.join(" "), steps.join("; "))
    }
}

/// Why something was refused, and by whose rule.
pub(super) fn reason(denial: &Denial) -> String {
    let mut reason = String::from(match denial.reason {
        Reason::Denied => "denied",
        Reason::ReadOnly => "read-only",
        Reason::NotGranted => "not granted",
        Reason::Protected => "protected",
        Reason::Redacted => "secrets blanked",
    });
    if let Some(source) = denial.source.filter(|_| denial.reason != Reason::Redacted) {
        // An automatic rule is only a path, and the row has that already.
        let rule = denial.rule.as_ref().filter(|_| source <= Source::Session);
        reason.extend(rule.map(|rule| format!(" by {}", text::show(rule))));
        reason += &format!(" ({})", source.label());
    }
    reason.extend(denial.detail.iter().map(|detail| format!(": {}", text::show(detail))));
    reason
}
