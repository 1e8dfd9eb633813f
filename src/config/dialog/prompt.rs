//! A line being typed, with completion of paths.

use std::path::is_separator;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::rows::Field;
use crate::config::Config;
use crate::settings::{List, Shape};

pub(super) struct Prompt {
    pub field: Field,
    /// What is being replaced; empty for something new.
    pub old: String,
    /// The text on each side of the cursor.
    pub before: String,
    pub after: String,
}

impl Prompt {
    pub fn new(field: Field, old: String) -> Self {
        Self { field, before: old.clone(), old, after: String::new() }
    }

    /// The list that the text is for, if that holds paths.
    pub fn path_list(&self) -> Option<List> {
        let Field::Entry(setting) = &self.field else { return None };
        let Shape::List(list) = setting.key.shape else { return None };
        list.holds_paths().then_some(list)
    }

    /// Does what a shell's line editor does for `key`.
    pub fn edit(&mut self, key: KeyEvent) {
        let Self { before, after, .. } = self;
        let mut take_next = || (!after.is_empty()).then(|| after.remove(0));
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(before.pop()),
            (KeyCode::Delete, _) => drop(take_next()),
            (KeyCode::Right, _) => before.extend(take_next()),
            (KeyCode::Left, _) => before.pop().into_iter().for_each(|c| after.insert(0, c)),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                *after = std::mem::take(before) + after
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => *before += &std::mem::take(after),
            (KeyCode::Char('u'), true) => before.clear(),
            (KeyCode::Char('k'), true) => after.clear(),
            (KeyCode::Char('w'), true) => {
                let is_break = |c| c == ' ' || is_separator(c);
                let word = before.trim_end_matches(is_break).rfind(is_break);
                before.truncate(word.map_or(0, |at| at + 1));
            }
            (KeyCode::Char(c), false) => before.push(c),
            _ => {}
        }
    }

    /// Extends the name before the cursor as far as its matches agree, and gives those matches.
    pub fn complete(&mut self, config: &Config) -> Vec<String> {
        if self.before == "~" {
            self.before.push('/');
        }
        let start = self.before.rfind(is_separator).map_or(0, |at| at + 1);
        let (folder, stem) = self.before.split_at(start);
        let entries = config.absolute(folder.as_ref()).read_dir().into_iter().flatten().flatten();
        let matching = |entry: std::fs::DirEntry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| name.starts_with(stem))?;
            Some(if entry.path().is_dir() { name + "/" } else { name })
        };
        let mut names: Vec<_> = entries.filter_map(matching).collect();
        names.sort_unstable();
        if let (Some(first), Some(last)) = (names.first(), names.last()) {
            self.before.truncate(start);
            self.before
                .extend(first.chars().zip(last.chars()).map_while(|(a, b)| (a == b).then_some(a)));
        }
        names
    }
}
