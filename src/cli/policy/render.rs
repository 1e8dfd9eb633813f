//! The report as text: paths by source and level, then network, capabilities and notes.

use std::fmt::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use serde_json::{Map, Value};

use super::{Class, Line, Report};
use crate::policy::Source;
use crate::text::show;

const WIDTH: usize = 80;
/// The width of the column of levels.
const LABEL: usize = 12;
const HEADING: Style = Style::new().bold();

const SOURCES: [(Source, &str); 10] = [
    (Source::Managed, "Managed settings (managed)"),
    (Source::Flag, "Flags"),
    (Source::User, "User settings"),
    (Source::Project, "Project settings"),
    (Source::WorkingDirectory, "Working directory"),
    (Source::Session, "Session"),
    (Source::DevTools, "Dev tools"),
    (Source::Skills, "Skills"),
    (Source::System, "System"),
    (Source::BuiltIn, "Built-in protections"),
];

const CLASSES: [(Class, &str, AnsiColor); 3] = [
    (Class::ReadWrite, "read-write", AnsiColor::Green),
    (Class::ReadOnly, "read-only", AnsiColor::Yellow),
    (Class::Denied, "denied", AnsiColor::Red),
];

pub(super) fn text(report: &Report, home: &Path) -> String {
    let mut out = String::new();
    for (source, title) in SOURCES {
        let mut rows = String::new();
        // These are the same everywhere, and should not push the user's own off the screen.
        let packed = matches!(source, Source::System | Source::BuiltIn);
        let mut add = |label, style, lines: &[Line], class| {
            let lines = lines.iter().filter(|line| line.source == source && line.access == class);
            let mut names: Vec<_> = lines.map(|line| name(line, home)).collect();
            names.sort_unstable();
            names.dedup();
            rows += &row(label, style, &names, packed);
        };
        for (class, label, colour) in CLASSES {
            add(label, colour.on_default(), &report.rules, Some(class));
        }
        add("checked", Style::new(), &report.guarded, None);
        add("except", Style::new(), &report.exceptions, None);
        match source {
            Source::BuiltIn => {
                rows += &row("withheld", Style::new(), &shown(&report.withheld), true)
            }
            Source::DevTools => {
                rows.insert_str(0, &row("active", Style::new(), &shown(&report.tools), true))
            }
            _ => {}
        }
        section(&mut out, title, &rows);
    }
    let sockets = row("sockets", Style::new(), &shown(&report.sockets), false);
    section(&mut out, "Network", &(settings(&report.network, &report.managed) + &sockets));
    section(&mut out, "Capabilities", &settings(&report.capabilities, &report.managed));
    let notes: String = report.notes.iter().map(|note| format!("  {note}\n")).collect();
    section(&mut out, "Notes", &notes);
    out
}

fn shown(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| show(name.as_ref()).to_string()).collect()
}

fn name(line: &Line, home: &Path) -> String {
    if let Some(rule) = line.rule.as_ref().filter(|_| line.source == Source::BuiltIn) {
        return show(rule).to_string();
    }
    let path = line
        .path
        .strip_prefix(home)
        .map_or(line.path.clone(), |rest| Path::new("~").join(rest).components().collect());
    let remark = line.remark.map(|remark| format!(" ({remark})"));
    format!("{}{}", show(&path), remark.unwrap_or_default())
}

fn section(out: &mut String, title: &str, rows: &str) {
    if !rows.is_empty() {
        let _ = write!(out, "\n{HEADING}{title}{HEADING:#}\n{rows}");
    }
}

/// `names` beside a label: one a line, or as many as fit.
fn row(label: &str, style: Style, names: &[String], packed: bool) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines
            .last_mut()
            .filter(|line| packed && 2 + LABEL + line.len() + 2 + name.len() <= WIDTH)
        {
            Some(line) => *line = format!("{line}  {name}"),
            None => lines.push(name.clone()),
        }
    }
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels
        .zip(lines)
        .map(|(label, line)| format!("  {style}{label:LABEL$}{style:#}{line}\n"))
        .collect()
}

fn settings(values: &Map<String, Value>, managed: &[&str]) -> String {
    let width = values.keys().map(String::len).max().unwrap_or(0);
    let line = |(key, value): (&String, &Value)| {
        let mark = if managed.contains(&&**key) { " (managed)" } else { "" };
        format!("  {key:width$}  {}{mark}\n", show(&words(value)))
    };
    values.iter().map(line).collect()
}

fn words(value: &Value) -> String {
    match value {
        Value::Bool(on) => if *on { "on" } else { "off" }.into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => {
            let joint = if items[0].is_array() { "; and " } else { ", " };
            items.iter().map(words).collect::<Vec<_>>().join(joint)
        }
        Value::Object(map) => map
            .iter()
            .map(|(name, hosts)| format!("{name} for {}", words(hosts)))
            .collect::<Vec<_>>()
            .join("; "),
        other => other.to_string(),
    }
}
