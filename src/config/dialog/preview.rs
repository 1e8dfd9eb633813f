//! The pane that shows the effective policy, and what the last change did to it.

use foldhash::HashSet;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

/// How far the later parts of a long line are indented.
const HANGING: &str = "    ";

#[derive(Default)]
pub(super) struct Preview {
    /// Each line, and whether it is new.
    lines: Vec<(String, bool)>,
    /// The first line on the screen.
    top: usize,
    pub is_large: bool,
}

impl Preview {
    /// Shows `report`, from where it first differs from the last one.
    pub fn update(&mut self, report: &str) {
        let report = anstream::adapter::strip_str(report).to_string();
        let old = std::mem::take(&mut self.lines);
        let seen: HashSet<_> = old.iter().map(|(line, _)| &**line).collect();
        let mark = |line: &str| (line.into(), !old.is_empty() && !seen.contains(line));
        self.lines = report.lines().filter(|line| !line.is_empty()).map(mark).collect();
        if let Some(first) = self.lines.iter().zip(&old).position(|(new, old)| new.0 != old.0) {
            self.top = first.saturating_sub(2);
        }
        self.scroll(0);
    }

    pub fn scroll(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines).min(self.lines.len().saturating_sub(1));
    }

    /// What fits in a pane of this size, and how much of the whole that is.
    pub fn view(&self, width: usize, height: usize) -> (Vec<Line<'static>>, String) {
        let (mut shown, mut last) = (Vec::new(), self.top);
        for (text, is_new) in &self.lines[self.top..] {
            if shown.len() >= height {
                break;
            }
            shown.extend(fold(text, width).into_iter().map(|part| match Line::from(part) {
                line if *is_new => line.green(),
                line if text.starts_with(' ') => line,
                line => line.bold(),
            }));
            last += 1;
        }
        (shown, format!(" {}-{last} of {} ", self.top + 1, self.lines.len()))
    }
}

/// Breaks a line between words, and within a word, such as a path, that fits on no line.
fn fold(text: &str, width: usize) -> Vec<String> {
    let columns = |text: &str| Span::raw(text).width();
    let pieces = text.split_inclusive(' ').flat_map(|word| {
        let is_long = HANGING.len() + columns(word) > width;
        word.split_inclusive(move |_| is_long)
    });
    let (mut parts, mut part) = (Vec::new(), String::new());
    for piece in pieces {
        if columns(&part) + columns(piece.trim_end()) > width && piece != " " {
            parts.push(std::mem::replace(&mut part, HANGING.into()));
        }
        part += piece;
    }
    parts.push(part);
    parts
}
