//! What a person or an agent is told when a run has ended.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::path::Path;

use super::goal::on_host;
use super::{Advice, Grant, Hint, Table, grants, hints, notable};
use crate::audit::{Denial, Op, Record, Weight};
use crate::launch::{Exit, Outcome};
use crate::policy::{Access, Case, Reason, Refusal};
use crate::resolve::{Resolved, canonical};
use crate::text::{self, count};

/// The most refusals that a summary lists.
const ROWS: usize = 8;

/// The refusals of a run that are worth a word, with their fixes. It displays as whole lines,
/// coloured for `anstream`, and as nothing if there are none.
#[derive(Debug)]
pub struct Summary<'a> {
    resolved: &'a Resolved,
    /// The refusals, the weightiest first.
    pub hints: Vec<Hint>,
    /// Variables that were withheld from a failed command, and that look like its own.
    pub variables: Vec<&'a OsStr>,
}

impl<'a> Summary<'a> {
    /// Sums up the `outcome` of a command. One that succeeded did without what it could
    /// not read, so only its serious refusals count. For one that never ran, see [`not_started`].
    pub fn new(resolved: &'a Resolved, outcome: &Outcome) -> Self {
        let failed = outcome.exit != Exit::Code(0);
        let counts =
            |record: &&Record| failed || record.denial.weight(&resolved.cwd) == Weight::Serious;
        let records: Vec<_> = outcome.refusals.iter().filter(counts).cloned().collect();
        let mut hints = hints(resolved, &records);
        let has_started = matches!(outcome.exit, Exit::Code(_) | Exit::Signal(_));
        hints.truncate(if has_started { notable(&hints).len() } else { 0 });
        drop_steps(&mut hints);
        let withheld = resolved.withheld.iter().map(|name| name.as_os_str());
        let is_missed = |name: &&OsStr| {
            resolved.limits.permit_variable(name) && belongs_to(name, &resolved.request.command)
        };
        let variables = if failed { withheld.filter(is_missed).collect() } else { Vec::new() };
        Self { resolved, hints, variables }
    }

    /// Whether there is nothing to say.
    pub fn is_empty(&self) -> bool {
        self.hints.is_empty() && self.variables.is_empty()
    }

    /// Every grant that it proposes.
    pub fn grants(&self) -> Vec<Grant> {
        grants(&self.hints)
    }
}

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(run) = self.hints.first().map(|hint| hint.record.run) {
            let refused = count(self.hints.len(), "access", "accesses");
            writeln!(f, "vfsbox: {refused} refused (vfsbox log --run {run})")?;
            // One rule's many refusals must not crowd out another's only one.
            let mut shown: Vec<_> = (0..).zip(&self.hints).collect();
            let mut seen = foldhash::HashSet::default();
            shown.sort_by_cached_key(|(_, Hint { record, advice, .. })| {
                !seen.insert((&record.denial.rule, advice))
            });
            shown.truncate(ROWS);
            shown.sort_by_key(|(place, _)| *place);
            let rows = shown.iter().map(|(_, hint)| (&hint.record, Some(&hint.advice)));
            f.write_str(&Table::of(self.resolved).rows(rows))?;
            if self.hints.len() > ROWS {
                // Nobody should be led to save rules that they have not seen.
                let more = self.hints.len() - ROWS;
                writeln!(f, "  and {more} more; for all the fixes: vfsbox suggest --run {run}")?;
            } else if self.grants().iter().any(|grant| grant.fits_settings(self.resolved)) {
                writeln!(f, "  to allow from now on: vfsbox suggest --run {run} --apply")?;
            }
        }
        for name in self.variables.iter().map(text::quote) {
            writeln!(f, "vfsbox: {name} was withheld as a credential; pass it with --env {name}")?;
        }
        Ok(())
    }
}

/// A program looks at a path before it writes, and `mkdir -p` is refused at each folder on its way.
/// Where the fix is the same, the last refusal says it all.
fn drop_steps(hints: &mut Vec<Hint>) {
    let mut steps = foldhash::HashSet::default();
    for Hint { record: Record { denial, .. }, advice, .. } in &*hints {
        if matches!(advice, Advice::Propose(_)) && denial.access == Access::Write {
            let path = Path::new(&denial.path);
            let step = |path: &Path, access| (path.to_owned(), access, advice.clone());
            steps.insert(step(path, Access::Read));
            for above in path.ancestors().skip(1).filter(|_| denial.op == Op::Mkdir) {
                steps.extend([step(above, Access::Read), step(above, Access::Write)]);
            }
        }
    }
    hints.retain(|Hint { record: Record { denial, .. }, advice, .. }| {
        !steps.contains(&((&denial.path).into(), denial.access, advice.clone()))
    });
}

/// Whether `command` names a variable, or the tool that it is named after: `npm` for `NPM_TOKEN`.
fn belongs_to(variable: &OsStr, command: &[OsString]) -> bool {
    let variable = variable.to_string_lossy();
    let tool = variable.split('_').next().unwrap_or_default().to_lowercase();
    let tools: &[&str] = match &*tool {
        "npm" | "node" | "yarn" => &["npm", "npx", "pnpm", "yarn", "bun"],
        "github" => &["gh"],
        tool => &[tool],
    };
    command.iter().any(|word| {
        let word = word.to_string_lossy();
        let mut names = word.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
        names.any(|name| {
            name == variable || name.rsplit('/').next().is_some_and(|name| tools.contains(&name))
        })
    })
}

/// Why the command did not start, if it did not.
pub fn not_started(resolved: &Resolved, outcome: &Outcome) -> Option<String> {
    let program = resolved.request.command.first()?;
    let name = text::show(program);
    let problem = match outcome.exit {
        Exit::NotFound => "not found",
        Exit::NotExecutable => "cannot be executed",
        Exit::Code(_) | Exit::Signal(_) => return None,
    };
    let Some(found) = on_host(resolved).filter(|_| resolved.enabled) else {
        let is_line = outcome.exit == Exit::NotFound && needs_a_shell(&program.to_string_lossy());
        let fix = if is_line { "; for a line of shell, use vfsbox run -c 'LINE'" } else { "" };
        return Some(format!("{name}: {problem}{fix}"));
    };
    let (table, real) = (Table::of(resolved), canonical(&found));
    let refusal = |path: &Path| {
        let cursor = resolved.policy.walk(path, Case::Exact);
        let is_hidden = cursor.is_private().then(|| Refusal::by(None));
        is_hidden.or(resolved.policy.verdict(&cursor).permits(Access::Read).err())
    };
    Some(match refusal(&real).or_else(|| refusal(&found)) {
        Some(Refusal { reason: Reason::NotGranted, .. }) => {
            // The flag for a link grants its target too.
            let flag = Grant::Read(if refusal(&found).is_some() { found } else { real.clone() })
                .flag(&resolved.home);
            format!(
                "{name}: the host has it at {}, but it is not granted; allow with {flag}",
                table.path(&real)
            )
        }
        Some(refusal) => {
            let reason = super::table::reason(&Denial::new(Op::Open, Access::Read, &real, refusal));
            format!("{name}: {} is {reason}", table.path(&real))
        }
        None if outcome.exit == Exit::NotFound => {
            format!("{name}: its interpreter or loader was not found")
        }
        None => format!("{name}: {problem}"),
    })
}

/// Whether `word` is something that a shell would understand, rather than a program's name.
fn needs_a_shell(word: &str) -> bool {
    matches!(
        word,
        "cd" | "source" | "export" | "set" | "type" | "command" | "ulimit" | "for" | "if"
    ) || word.contains([' ', '=', ';', '|', '&'])
}
