//! The results, as JSON and as Markdown tables.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contender::NAMES;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub machine: String,
    pub workloads: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    results: BTreeMap<String, Outcome>,
    /// Each contender's median over the native one.
    pub ratios: BTreeMap<String, f64>,
    targets: Vec<Target>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Timed { median_ms: f64, min_ms: f64, max_ms: f64, samples: usize },
    Failed { error: String },
    Absent,
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    of: String,
    at_most: f64,
    /// None when one of the two was not timed.
    ratio: Option<f64>,
}

impl Target {
    pub fn new(at_most: f64, of: &str) -> Self {
        Self { of: of.into(), at_most, ratio: None }
    }
}

impl Outcome {
    pub fn timed(mut millis: Vec<f64>) -> Self {
        millis.sort_by(f64::total_cmp);
        let samples = millis.len();
        Self::Timed {
            median_ms: round(millis[(samples - 1) / 2].midpoint(millis[samples / 2])),
            min_ms: round(millis[0]),
            max_ms: round(millis[samples - 1]),
            samples,
        }
    }
}

fn round(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

impl Row {
    pub fn new(
        name: &str, results: impl Iterator<Item = (String, Outcome)>, targets: Vec<Target>,
    ) -> Self {
        let mut row =
            Self { name: name.into(), results: results.collect(), ratios: [].into(), targets };
        let ratio =
            |name: &String| Some((name.clone(), round(row.median(name)? / row.median("native")?)));
        row.ratios = row.results.keys().filter_map(ratio).collect();
        row
    }

    fn median(&self, contender: &str) -> Option<f64> {
        match self.results.get(contender)? {
            Outcome::Timed { median_ms, .. } => Some(*median_ms),
            Outcome::Failed { .. } | Outcome::Absent => None,
        }
    }

    fn cell(&self, contender: &str) -> String {
        match (self.results.get(contender), self.ratios.get(contender)) {
            (None, _) => String::new(),
            (Some(Outcome::Absent), _) => "absent".into(),
            (Some(Outcome::Failed { .. }), _) => "failed".into(),
            (Some(Outcome::Timed { median_ms, .. }), Some(ratio)) if contender != "native" => {
                format!("{} ({}×)", figure(*median_ms), figure(*ratio))
            }
            (Some(Outcome::Timed { median_ms, .. }), _) => figure(*median_ms),
        }
    }
}

impl Report {
    pub fn new(machine: String) -> Self {
        Self { machine, workloads: Vec::new() }
    }

    /// Fills in the targets' ratios.
    pub fn judge(&mut self) {
        for i in 0..self.workloads.len() {
            let mut targets = std::mem::take(&mut self.workloads[i].targets);
            let row = &self.workloads[i];
            for target in &mut targets {
                let (workload, peer) = target.of.split_once('/').unwrap_or((&row.name, &target.of));
                let other = self.workloads.iter().find(|it| it.name == workload);
                let times = row.median("vfsbox").zip(other.and_then(|it| it.median(peer)));
                target.ratio = times.map(|(ours, theirs)| round(ours / theirs));
            }
            self.workloads[i].targets = targets;
        }
    }

    /// Those that took part, in a fixed order.
    pub fn contenders(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.workloads.iter().flat_map(|row| row.results.keys()).map(String::as_str).collect();
        names.sort_by_key(|&name| (NAMES.iter().position(|it| name.starts_with(it)), name));
        names.dedup();
        names
    }

    pub fn vfsbox_failed(&self) -> bool {
        self.failures().any(|(_, contender, _)| contender.starts_with("vfsbox"))
    }

    fn failures(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.workloads.iter().flat_map(|row| {
            row.results.iter().filter_map(|(contender, outcome)| match outcome {
                Outcome::Failed { error } => Some((&*row.name, &**contender, &**error)),
                Outcome::Timed { .. } | Outcome::Absent => None,
            })
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "\nMedians in ms, and against native. {}.\n", self.machine)?;
        let contenders = self.contenders();
        let times = self.workloads.iter().map(|row| {
            [row.name.clone()].into_iter().chain(contenders.iter().map(|it| row.cell(it))).collect()
        });
        table(f, &[&["workload"], &contenders[..]].concat(), times.collect())?;

        let targets = self.workloads.iter().flat_map(|row| {
            row.targets.iter().filter_map(|Target { of, at_most, ratio }| {
                let verdict = if (*ratio)? <= *at_most { "met" } else { "MISSED" };
                let [ratio, at_most] = [(*ratio)?, *at_most].map(|it| format!("{it:.2}×"));
                Some(vec![row.name.clone(), of.clone(), ratio, at_most, verdict.into()])
            })
        });
        table(f, &["workload", "against", "vfsbox", "target", ""], targets.collect())?;

        self.failures().try_for_each(|(workload, contender, error)| {
            writeln!(f, "{contender} failed at {workload}: {error}")
        })
    }
}

/// About three significant digits.
fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

fn table(f: &mut fmt::Formatter, head: &[&str], mut rows: Vec<Vec<String>>) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, head.iter().map(ToString::to_string).collect());
    let width = |i: usize| rows.iter().map(|row| row[i].chars().count()).fold(3, usize::max);
    let widths: Vec<_> = (0..head.len()).map(width).collect();
    let rule = |(i, width): (usize, &usize)| "-".repeat(width - 1) + if i == 0 { "-" } else { ":" };
    rows.insert(1, widths.iter().enumerate().map(rule).collect());
    for row in rows {
        write!(f, "| {:<1$} |", row[0], widths[0])?;
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            write!(f, " {cell:>width$} |")?;
        }
        writeln!(f)?;
    }
    writeln!(f)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_show_medians_ratios_missed_targets_and_absent_peers() {
        let results = [
            ("native".into(), Outcome::timed(vec![30.0, 10.0, 500.0, 10.0])),
            ("vfsbox".into(), Outcome::timed(vec![30.0])),
            ("srt".into(), Outcome::Absent),
        ];
        let targets = vec![Target::new(1.25, "native"), Target::new(0.2, "srt")];
        let mut report = Report::new("a machine".into());
        report.workloads.push(Row::new("find", results.into_iter(), targets));
        report.judge();
        let text = report.to_string();
        assert!(text.contains("| find     |   20.0 | 30.0 (1.50×) | absent |"), "{text}");
        assert!(text.ends_with("| find     |  native |  1.50× |  1.25× | MISSED |\n\n"), "{text}");
    }
}
