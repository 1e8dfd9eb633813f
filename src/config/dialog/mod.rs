//! The settings dialog. It keeps no settings of its own: each change is saved as a command would
//! save it, and the screen is then read back from the file.

mod draw;
mod preview;
mod prompt;
mod rows;

use std::io::{self, IsTerminal};

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::ListState;

use self::preview::Preview;
use self::prompt::Prompt;
use self::rows::{Field, Kind, Row, TABS};
use super::{Config, Saved, Step};
use crate::error::Context;
use crate::resolve::Resolved;
use crate::settings::edit::{Action, Value};
use crate::settings::{Setting, Shape, jsonc, rewrite};
use crate::{Error, Result, suggest};

/// The most refusals that are listed.
const REFUSALS: usize = 30;
/// The lines that a page key scrolls the preview by.
const PAGE: isize = 6;

/// Shows the dialog until the user leaves it. `report` words a policy for the preview.
pub fn run(config: &Config, report: fn(&Resolved) -> String) -> Result<()> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(Error::new(
            "the dialog needs a terminal; see vfsbox config --help for scripts",
        ));
    }
    let mut dialog = Dialog::new(config, report)?;
    let outcome = ratatui::try_init().and_then(|mut terminal| {
        while !dialog.done {
            terminal.draw(|frame| dialog.draw(frame))?;
            match event::read()? {
                Event::Key(key) if !key.is_release() => dialog.press(key),
                _ => {}
            }
        }
        Ok(())
    });
    ratatui::restore();
    outcome.context("cannot use the terminal")
}

struct Dialog<'a> {
    config: &'a Config,
    report: fn(&Resolved) -> String,
    resolved: Resolved,
    /// The rows of each tab, and which is selected.
    tabs: [(Vec<Row>, ListState); TABS.len()],
    tab: usize,
    preview: Preview,
    prompt: Option<Prompt>,
    /// What the last key did, or why it did nothing.
    message: Option<Result<String>>,
    /// The file before and after each change.
    history: Vec<[Vec<u8>; 2]>,
    done: bool,
}

impl<'a> Dialog<'a> {
    fn new(config: &'a Config, report: fn(&Resolved) -> String) -> Result<Self> {
        let mut dialog = Self {
            config,
            report,
            resolved: config.resolved()?,
            tabs: std::array::from_fn(|_| {
                (Vec::new(), ListState::default().with_selected(Some(0)))
            }),
            tab: 0,
            preview: Preview::default(),
            prompt: None,
            message: None,
            history: Vec::new(),
            done: false,
        };
        dialog.refresh()?;
        Ok(dialog)
    }

    fn refresh(&mut self) -> Result<()> {
        self.resolved = self.config.resolved()?;
        self.preview.update(&(self.report)(&self.resolved));
        let hints = suggest::recent(&self.resolved, REFUSALS)?;
        for (tab, (rows, _)) in TABS.iter().zip(&mut self.tabs) {
            *rows = tab.rows(self.config, &self.resolved, &hints);
        }
        Ok(())
    }

    fn selected(&self) -> Option<&Row> {
        let (rows, state) = &self.tabs[self.tab];
        rows.get(state.selected()?).or(rows.last())
    }

    fn press(&mut self, key: KeyEvent) {
        let outcome = match self.prompt.take() {
            _ if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL => {
                self.done = true;
                Ok(None)
            }
            Some(prompt) => self.type_into(prompt, key),
            None if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => Ok(None),
            None => self.browse(key.code),
        };
        self.message = outcome.transpose();
    }

    fn browse(&mut self, key: KeyCode) -> Result<Option<String>> {
        let (count, selection) = (TABS.len(), &mut self.tabs[self.tab].1);
        match key {
            KeyCode::PageDown => self.preview.scroll(PAGE),
            KeyCode::PageUp => self.preview.scroll(-PAGE),
            KeyCode::Char('p') => self.preview.is_large ^= true,
            // The rows are out of sight, so no key may act on them.
            _ if self.preview.is_large => match key {
                KeyCode::Down | KeyCode::Char('j') => self.preview.scroll(1),
                KeyCode::Up | KeyCode::Char('k') => self.preview.scroll(-1),
                _ => self.preview.is_large = false,
            },
            KeyCode::Char('q') | KeyCode::Esc => self.done = true,
            KeyCode::Tab | KeyCode::Right => self.tab = (self.tab + 1) % count,
            KeyCode::BackTab | KeyCode::Left => self.tab = (self.tab + count - 1) % count,
            KeyCode::Char(digit @ '1'..='4') => self.tab = digit as usize - '1' as usize,
            KeyCode::Down | KeyCode::Char('j') => selection.select_next(),
            KeyCode::Up | KeyCode::Char('k') => selection.select_previous(),
            KeyCode::Home => selection.select_first(),
            KeyCode::End => selection.select_last(),
            KeyCode::Char('u') => return self.undo().map(Some),
            _ => return self.act(key),
        }
        Ok(None)
    }

    /// Does to the selected row what `key` stands for.
    fn act(&mut self, key: KeyCode) -> Result<Option<String>> {
        let (config, Some(row)) = (self.config, self.selected()) else { return Ok(None) };
        let chooses = matches!(key, KeyCode::Enter | KeyCode::Char(' '));
        let removes = matches!(key, KeyCode::Delete | KeyCode::Char('d'));
        let steps = match (&row.kind, row.lock) {
            (
                Kind::Heading(field)
                | Kind::Field(field @ (Field::Entry(_) | Field::Credential), _),
                _,
            ) if key == KeyCode::Char('a') || chooses && matches!(row.kind, Kind::Heading(_)) => {
                self.prompt = Some(Prompt::new(field.clone(), String::new()));
                return Ok(None);
            }
            (_, Some(source)) if chooses || removes => {
                return Err(Error::new(format_args!("locked by {}", source.label())));
            }
            (Kind::Field(field, old), _) if chooses => {
                self.prompt = Some(Prompt::new(field.clone(), old.clone()));
                return Ok(None);
            }
            (Kind::Refusal(grants), _) if chooses && !grants.is_empty() => {
                let (grants, resolved) = (grants.clone(), self.resolved.clone());
                let flags: Vec<_> = grants.iter().map(|grant| grant.flag(&resolved.home)).collect();
                let done = format!("saved {}", flags.join(" "));
                return self.change(|| suggest::save(&grants, &resolved).map(|()| done));
            }
            (Kind::Field(field, old), _) if removes => removal(field, old),
            (Kind::Switch(setting, on), _) if chooses => {
                vec![(setting.clone(), Action::Set(Value::Switch(!on)))]
            }
            _ => return Ok(None),
        };
        self.change(|| config.save(steps).map(describe))
    }

    fn type_into(&mut self, mut prompt: Prompt, key: KeyEvent) -> Result<Option<String>> {
        let (config, mut outcome) = (self.config, Ok(None));
        match key.code {
            KeyCode::Esc => return outcome,
            KeyCode::Enter => {
                outcome = self.change(|| submit(config, &prompt).map(describe));
                // What was refused stays, to be corrected.
                if outcome.is_ok() {
                    return outcome;
                }
            }
            KeyCode::Tab if prompt.path_list().is_some() => {
                let names = prompt.complete(config);
                outcome = Ok((names.len() > 1).then(|| names.join("  ")));
            }
            _ => prompt.edit(key),
        }
        self.prompt = Some(prompt);
        outcome
    }

    /// Runs something that saves the file, so that it can be undone.
    fn change(&mut self, save: impl FnOnce() -> Result<String>) -> Result<Option<String>> {
        let content = || jsonc::read_if_present(&self.config.file).map(Option::unwrap_or_default);
        let (before, message, after) = (content()?, save()?, content()?);
        if before != after {
            self.history.push([before, after]);
        }
        self.refresh().map(|()| Some(message))
    }

    fn undo(&mut self) -> Result<String> {
        let [before, after] = self.history.pop().ok_or_else(|| Error::new("nothing to undo"))?;
        rewrite::update(&self.config.dirs, &self.config.file, |now| {
            let changed = || Error::new("the file has been changed elsewhere since");
            (now == after).then_some(before).ok_or_else(changed)
        })?;
        self.refresh().map(|()| "undone".into())
    }
}

fn describe(saved: Saved) -> String {
    [saved.summary()].into_iter().chain(saved.warnings).collect::<Vec<_>>().join("; ")
}

/// The setting and hosts that `NAME HOST...` stands for.
fn credential(text: &str) -> Option<(Setting, Vec<String>)> {
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
    Some((Setting::of(Shape::InjectHosts, Some(words.next()?))?, words.map(Into::into).collect()))
}

/// The steps that take away a field's value.
fn removal(field: &Field, old: &str) -> Vec<Step> {
    let step = match field {
        _ if old.is_empty() => None,
        Field::Text(setting) => Some((setting.clone(), Action::Unset)),
        Field::Entry(setting) => Some((setting.clone(), Action::Remove(old.into()))),
        Field::Credential => credential(old).map(|(setting, _)| (setting, Action::Unset)),
    };
    step.into_iter().collect()
}

/// Saves what was typed. Nothing at all removes the old value.
fn submit(config: &Config, prompt: &Prompt) -> Result<Saved> {
    let (typed, old) = (format!("{}{}", prompt.before, prompt.after), &prompt.old);
    let text = typed.trim();
    let steps = match &prompt.field {
        _ if typed == *old => Vec::new(),
        field if text.is_empty() => removal(field, old),
        Field::Text(setting) => vec![(setting.clone(), Action::Set(Value::Text(typed)))],
        Field::Entry(setting) if !old.is_empty() => {
            // The entry keeps its place, which matters beside exceptions, and is saved as typed.
            let Some(Value::List(entries)) = config.get(setting)? else {
                return config.save(Vec::new());
            };
            let entries =
                entries.into_iter().map(|entry| if entry == *old { text.into() } else { entry });
            vec![(setting.clone(), Action::Set(Value::List(entries.collect())))]
        }
        Field::Entry(setting) => match prompt.path_list() {
            Some(list) => return config.add_paths(list, &[text.into()]),
            None => vec![(setting.clone(), Action::Add(text.into()))],
        },
        Field::Credential => {
            let typed = credential(text).filter(|(_, hosts)| !hosts.is_empty());
            let (setting, hosts) =
                typed.ok_or_else(|| Error::new("name a variable, then its hosts"))?;
            let mut steps = removal(&prompt.field, old);
            steps.retain(|(other, _)| *other != setting);
            steps.push((setting, Action::Set(Value::List(hosts))));
            steps
        }
    };
    config.save(steps)
}
