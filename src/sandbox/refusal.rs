//! A refusal as the library's users get it.

use std::ffi::OsString;
use std::fmt::{self, Display};

use crate::audit::{Denial, Record, RunId, Weight};
use crate::policy::{Access, Reason, Source};
use crate::resolve::Resolved;
use crate::suggest::{self, Advice, Hint, Table};

/// An access that the policy does not allow. It displays as one line with its rule and its fix,
/// fit for a person or a model:
///
/// ```text
/// cannot write ~/.config/app/state.db: not granted; allow with --rw ~/.config/app
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// What was needed.
    pub access: Access,
    /// The full path, with links resolved; for a connection, `host:port`.
    pub path: OsString,
    /// Why it is refused.
    pub reason: Reason,
    /// The deciding rule, as written.
    pub rule: Option<String>,
    /// Where that rule came from.
    pub source: Option<Source>,
    /// The name of the program that asked, if there was one and it is known.
    pub program: Option<String>,
    /// How many times it was refused.
    pub count: u64,
    /// Whether it looks like something a program tries by habit, and does without.
    pub is_probe: bool,
    /// The flags that would allow it. There are none where a rule or a protection means it.
    pub fix: Vec<String>,
    message: String,
}

impl Refusal {
    /// `records` with their fixes, the likeliest to matter first. The C library's search for name
    /// services, which nearly every command makes, is left to the log.
    pub(super) fn all(resolved: &Resolved, mut records: Vec<Record>) -> Vec<Self> {
        records.retain(|record| record.denial.weight(&resolved.cwd) < Weight::Background);
        if records.is_empty() {
            return Vec::new();
        }
        suggest::hints(resolved, &records)
            .into_iter()
            .map(|hint| Self::new(resolved, hint))
            .collect()
    }

    /// One that is of no run.
    pub(super) fn of(resolved: &Resolved, denial: Denial) -> Box<Self> {
        let time = jiff::Timestamp::now();
        let record = Record { run: RunId(0), time, denial, count: 1, dropped: 0 };
        Box::new(Self::new(resolved, suggest::hints(resolved, &[record]).remove(0)))
    }

    fn new(resolved: &Resolved, Hint { record, weight, advice }: Hint) -> Self {
        let message = Table::of(resolved).sentence(&record, &advice);
        let grants = if let Advice::Propose(grants) = advice { grants } else { Vec::new() };
        let Denial { access, path, reason, rule, source, program, .. } = record.denial;
        Self {
            access,
            path,
            reason,
            rule,
            source,
            program: (!program.is_empty()).then_some(program),
            count: record.count,
            is_probe: weight >= Weight::Probe,
            fix: grants.iter().map(|grant| grant.flag(&resolved.home)).collect(),
            message: anstream::adapter::strip_str(&message).to_string(),
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
