//! Results in words for a model: bounded, and saying what to do next.

use std::fmt::Write;
use std::time::Duration;

use crate::launch::Exit;
use crate::sandbox::{DirEntry, FileError, Kind, Output, Refusal};
use crate::text::show;

/// The most text that one file, listing or stream gives.
pub const MAX_BYTES: usize = 48 << 10;
/// The most refusals that one answer lists.
const MAX_REFUSALS: usize = 8;

/// What a tool says: an error is a result that is marked as one.
pub type Answer = Result<String, String>;

const ADVICE: &str = "The policy is fixed, so trying again or by another route will not help. \
    Do without, or ask the user to allow it and restart this server.";

/// What a command wrote, how it ended and what it was refused.
pub fn command(output: &Output, timeout: Duration) -> Answer {
    let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
    if !output.stderr.is_empty() {
        paragraph(&mut text, &format!("[stderr]\n{}", String::from_utf8_lossy(&output.stderr)));
    }
    match output.exit {
        _ if output.timed_out => {
            paragraph(&mut text, &format!("[timed out and killed after {timeout:?}]"));
        }
        Exit::Code(0) if !text.is_empty() => {}
        Exit::Signal(signal) => paragraph(&mut text, &format!("[killed by signal {signal}]")),
        exit => paragraph(&mut text, &format!("[exit status {}]", exit.status())),
    }
    let notable: Vec<_> = output.refusals.iter().filter(|refusal| !refusal.is_probe).collect();
    if !notable.is_empty() {
        paragraph(&mut text, &format!("[refused by the sandbox in run {}]\n", output.run));
        text.extend(notable.iter().take(MAX_REFUSALS).map(|refusal| format!("{refusal}\n")));
        if notable.len() > MAX_REFUSALS {
            let _ = writeln!(text, "and {} more", notable.len() - MAX_REFUSALS);
        }
        text += ADVICE;
    }
    if output.success() { Ok(text) } else { Err(text) }
}

fn paragraph(text: &mut String, more: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    *text += more;
}

/// Why a file tool failed on `path`.
pub fn failure(path: &str, error: FileError) -> String {
    match error {
        FileError::Refused(refusal) => format!("[refused by the sandbox]\n{refusal}\n{ADVICE}"),
        error => format!("{}: {error}", show(path)),
    }
}

/// One line of `explain`.
pub fn verdict(doing: &str, subject: &str, refusal: Option<Box<Refusal>>) -> String {
    match refusal {
        None => format!("can {doing} {}\n", show(subject)),
        Some(refusal) => format!("{refusal}\n"),
    }
}

/// Up to `limit` lines of a file, from line `first`.
pub fn page(content: &[u8], first: usize, limit: usize) -> Answer {
    let (text, ..) = encoding_rs::UTF_8.decode(content);
    if text.contains('\0') {
        return Err(format!("This is a binary file of {} bytes; use shell.", content.len()));
    }
    let total = text.split_inclusive('\n').count();
    if first > total.max(1) {
        return Err(format!("The file has only {total} lines."));
    }
    let (mut page, mut next) = (String::new(), first);
    for line in text.split_inclusive('\n').skip(first - 1).take(limit) {
        if page.len() + line.len() <= MAX_BYTES {
            page += line;
        } else if page.is_empty() {
            let start = &line[..line.floor_char_boundary(MAX_BYTES)];
            page = format!("{start}\n[line cut; it has {} bytes]\n", line.len());
        } else {
            break;
        }
        next += 1;
    }
    if next <= total {
        let last = next - 1;
        paragraph(
            &mut page,
            &format!("[lines {first} to {last} of {total}; go on with offset {next}]"),
        );
    }
    Ok(if total == 0 { "[the file is empty]".into() } else { page })
}

/// A folder's names, one a line.
pub fn listing(entries: &[DirEntry]) -> String {
    let mut text = String::new();
    for (shown, entry) in entries.iter().enumerate() {
        if text.len() > MAX_BYTES {
            return text + &format!("[and {} more; use glob]", entries.len() - shown);
        }
        let mark = match entry.kind {
            Kind::Folder => "/",
            Kind::Link => "@",
            Kind::File | Kind::Other => "",
        };
        let _ = writeln!(text, "{}{mark}", show(&entry.name));
    }
    if entries.is_empty() { "[the folder is empty]".into() } else { text }
}
