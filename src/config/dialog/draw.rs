//! The dialog's screen, laid out to fit 80 by 24.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, List, Paragraph, Tabs, Wrap};

use super::Dialog;
use super::prompt::Prompt;
use super::rows::{Field, Kind, Row, TABS};
use crate::policy::Source;
use crate::text::{quote_path, show};

impl Dialog<'_> {
    pub(super) fn draw(&mut self, frame: &mut Frame) {
        let rows = Fill(if self.preview.is_large { 0 } else { 3 });
        let layout = Layout::vertical([Length(1), rows, Fill(2), Length(3), Length(1)]);
        let [top, rows, preview, help, bottom] = frame.area().layout(&layout);

        let tabs = Tabs::new(TABS.iter().map(|tab| tab.title)).select(self.tab);
        frame.render_widget(tabs.highlight_style(Style::new().bold().reversed()), top);
        self.draw_rows(frame, rows);
        self.draw_preview(frame, preview);

        let help_text = match (&self.message, self.selected()) {
            (Some(Ok(message)), _) => show(message).to_string().green(),
            (Some(Err(error)), _) => self.shortened(&error.to_string()).red(),
            (None, Some(row)) if !self.preview.is_large => row.about.as_str().into(),
            (None, _) => Span::default(),
        };
        let help_text = Paragraph::new(help_text).wrap(Wrap { trim: true });
        frame.render_widget(help_text.block(rule(String::new())), help);
        match &self.prompt {
            Some(prompt) => draw_prompt(frame, prompt, bottom),
            None => frame.render_widget(self.keys().dim(), bottom),
        }
    }

    /// A message without the name of the settings file, which is on the screen already.
    fn shortened(&self, message: &str) -> String {
        message.replace(&format!("{}:", show(&self.config.file)), "line ")
    }

    fn draw_rows(&mut self, frame: &mut Frame, area: Rect) {
        let mut title = quote_path(&self.config.file, &self.config.home);
        title.extend(self.config.server.iter().map(|name| format!(", server {}", show(name))));
        let (rows, selection) = &mut self.tabs[self.tab];
        let room = usize::from(area.width).saturating_sub(2);
        let list = List::new(rows.iter().map(|row| line(row, room))).block(rule(title));
        let list = list.highlight_symbol("› ").highlight_style(Style::new().reversed());
        frame.render_stateful_widget(list.scroll_padding(1), area, selection);
    }

    fn draw_preview(&self, frame: &mut Frame, area: Rect) {
        let (lines, place) =
            self.preview.view(area.width.into(), area.height.saturating_sub(1).into());
        let block = rule("Effective policy".into()).title(Line::from(place).right_aligned());
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }

    /// The keys that do something now.
    fn keys(&self) -> String {
        let own = match self.selected().map(|row| (&row.kind, row.lock)) {
            _ if self.preview.is_large => return "↑↓ PgUp PgDn scroll  p back".into(),
            Some((Kind::Heading(_), _)) => "Enter add  ",
            Some((Kind::Field(Field::Entry(_), _), Some(_))) => "a add  ",
            Some((_, Some(_))) => "",
            Some((Kind::Switch(..), _)) => "Space flip  ",
            Some((Kind::Field(Field::Text(_), _), _)) => "Enter edit  d clear  ",
            Some((Kind::Field(..), _)) => "Enter edit  a add  d remove  ",
            Some((Kind::Refusal(grants), _)) if !grants.is_empty() => "Enter allow  ",
            _ => "",
        };
        let undo = if self.history.is_empty() { "" } else { "u undo  " };
        format!("{own}{undo}Tab next tab  p policy  q quit")
    }
}

/// A horizontal line with a title.
fn rule(title: String) -> Block<'static> {
    let title = if title.is_empty() { title } else { format!("─ {title} ") };
    Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title)
}

/// The end of `text` that fits in `room` columns.
fn tail(text: &str, room: usize) -> String {
    if Span::raw(text).width() <= room {
        return text.into();
    }
    let starts = text.char_indices().rev().map(|(at, _)| at);
    let start = starts.take_while(|&at| Span::raw(&text[at..]).width() < room).last();
    format!("…{}", &text[start.unwrap_or(text.len())..])
}

/// A row, cut in the middle if need be so that the end of its path and its mark stay in sight.
fn line(row: &Row, room: usize) -> Line<'static> {
    let aside = match (row.lock, &row.kind) {
        (Some(Source::Managed), _) => "  (managed)".to_owned().yellow(),
        (Some(_), _) => "  (project)".to_owned().yellow(),
        (None, Kind::Heading(_)) => "  + add".to_owned().dim(),
        (None, _) => format!("  {}", row.aside).dim(),
    };
    let (head, rest) = row.text.split_at(row.text.floor_char_boundary(20));
    let room = room.saturating_sub(aside.width() + Span::raw(head).width());
    let text = Span::raw(format!("{head}{}", tail(rest, room)));
    let is_heading = matches!(row.kind, Kind::Heading(_) | Kind::Title);
    Line::from(vec![if is_heading { text.bold() } else { text }, aside])
}

fn draw_prompt(frame: &mut Frame, prompt: &Prompt, area: Rect) {
    let (label, is_secret) = match &prompt.field {
        _ if prompt.path_list().is_some() => ("Path (Tab completes)".into(), false),
        Field::Text(setting) | Field::Entry(setting) => (setting.short_name(), setting.is_secret()),
        Field::Credential => ("NAME HOST...".into(), false),
    };
    let shown = |text: &str| {
        if is_secret { "•".repeat(text.chars().count()) } else { show(text).to_string() }
    };
    let label = format!("{label}: ").bold();
    let room = usize::from(area.width).saturating_sub(label.width() + 1);
    let mut line = Line::from(vec![label, tail(&shown(&prompt.before), room).into()]);
    frame.set_cursor_position((area.x + line.width() as u16, area.y));
    line.push_span(shown(&prompt.after));
    frame.render_widget(line, area);
}
