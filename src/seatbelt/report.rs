//! Seatbelt's reports in the unified log, as `log --style ndjson` prints them.

use std::path::Path;

use serde::Deserialize;

use crate::audit::{Denial, Op};
use crate::policy::{Access, Case, Level, Policy, Refusal};

/// One refusal, or a summary of its repeats.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    /// When it was logged. With the denial it identifies a report that is read twice.
    pub time: u64,
    /// What was refused.
    pub denial: Denial,
    /// How many times.
    pub count: u64,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "eventMessage")]
    message: String,
    #[serde(rename = "processID")]
    process: u32,
    #[serde(rename = "machTimestamp")]
    time: u64,
}

/// The predicate that selects the reports of the profile with `tag`.
pub fn predicate(tag: &str) -> String {
    format!("processIdentifier == 0 AND eventMessage ENDSWITH \"{tag}\"")
}

/// Reads one line of the log. Anything but a refused file or connection under `tag` gives `None`.
pub fn parse(line: &str, tag: &str, policy: &Policy) -> Option<Report> {
    // Any process can log a line that looks like a report; only the kernel is process 0.
    let event = serde_json::from_str::<Event>(line).ok().filter(|event| event.process == 0)?;
    let (repeats, report) = event.message.strip_suffix(tag)?.split_once("Sandbox: ")?;
    let count = match repeats.split_once(" duplicate report") {
        Some((count, _)) => count.parse().ok()?,
        None => 1,
    };
    let (caller, refused) = report.strip_suffix('\n')?.split_once(") deny(")?;
    let (program, pid) = caller.rsplit_once('(')?;
    let (operation, subject) = refused.split_once(") ")?.1.split_once(' ')?;

    let (op, access) = meaning(operation)?;
    let denial = match subject.strip_prefix("remote:") {
        Some(address) => Denial::new(op, access, address, Refusal::by(None)),
        None if subject.starts_with('/') => explain(policy, op, access, Path::new(subject)),
        None => return None,
    };
    let denial = Denial { pid: pid.parse().ok()?, program: program.to_owned(), ..denial };
    Some(Report { time: event.time, denial, count })
}

fn meaning(operation: &str) -> Option<(Op, Access)> {
    Some(match operation {
        "file-read-metadata" | "file-test-existence" => (Op::Lookup, Access::Read),
        "file-read-data" | "file-map-executable" | "file-clone" => (Op::Open, Access::Read),
        "file-read-xattr" => (Op::Xattr, Access::Read),
        "file-write-create" | "network-bind" => (Op::Create, Access::Write),
        "file-write-data" => (Op::Open, Access::Write),
        "file-write-unlink" => (Op::Remove, Access::Write),
        "file-write-xattr" => (Op::Xattr, Access::Write),
        "file-link" => (Op::Link, Access::Write),
        "network-outbound" => (Op::Connect, Access::Connect),
        _ if operation.starts_with("file-write") => (Op::Setattr, Access::Write),
        _ if operation.starts_with("process-exec") => (Op::Open, Access::Read),
        _ => return None,
    })
}

/// A report names no rule, so the policy is asked again.
fn explain(policy: &Policy, op: Op, access: Access, path: &Path) -> Denial {
    let cursor = policy.walk(path, Case::Folded);
    let verdict = policy.verdict(&cursor);
    let (rule, stricter) = match (verdict.permits(access), verdict.level) {
        _ if access == Access::Connect => (None, None),
        _ if cursor.is_private() => (None, Some("on macOS the session's own folder is $TMPDIR")),
        (Err(refusal), _) => (refusal.rule, None),
        (_, Level::Blanked) => (verdict.rule, Some("macOS cannot blank its secrets")),
        (_, Level::Guarded(_)) => (verdict.rule, Some("macOS cannot check its new content")),
        _ => (policy.pinned_by(&cursor), Some("macOS enforces a rule more strictly here")),
    };
    Denial { detail: stricter.map(Into::into), ..Denial::new(op, access, path, Refusal::by(rule)) }
}
