//! `vfsbox config`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint::{AnyPath, DirPath, FilePath};
use serde_json::json;

use crate::Result;
use crate::config::{Config, Saved, dialog};
use crate::resolve::Request;
use crate::settings::edit::{Action, Value};
use crate::settings::{self, List, Setting, Shape};
use crate::text::show;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Use FILE instead of your settings
    #[arg(long, global = true, value_name = "FILE", value_hint = FilePath)]
    settings: Option<PathBuf>,
    /// Also obey FILE as managed settings
    #[arg(long, global = true, value_name = "FILE", value_hint = FilePath)]
    managed: Vec<PathBuf>,
    /// Work in DIR; relative paths start there
    #[arg(short = 'C', global = true, value_name = "DIR", value_hint = DirPath)]
    cwd: Option<PathBuf>,
    /// Use the section of this MCP or language server
    #[arg(long, global = true, value_name = "NAME")]
    server: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Grant reading and writing of paths
    Allow {
        /// Grant only reading
        #[arg(long)]
        ro: bool,
        /// A file or folder; a link's target is granted too
        #[arg(required = true, value_hint = AnyPath)]
        path: Vec<String>,
    },
    /// Refuse paths, whatever is granted
    Deny {
        /// A path, or a quoted pattern: '**/.env' applies in every project
        #[arg(required = true, value_hint = AnyPath)]
        path: Vec<String>,
    },
    /// Remove entries from every list that has them
    Remove {
        /// A path, pattern, host or variable
        #[arg(required = true, value_hint = AnyPath)]
        entry: Vec<String>,
    },
    /// Print a setting, or all of them
    Get {
        /// A dotted name, or its end: enabled, deniedPaths, proxy.url
        key: Option<String>,
    },
    /// Give a setting a value
    Set {
        /// A dotted name, or its end: enabled, deniedPaths, proxy.url
        key: String,
        /// true or false, a string, or a list as a JSON array or as one word an entry
        #[arg(required = true)]
        value: Vec<String>,
    },
    /// Append entries to a list
    Add {
        /// A dotted name, or its end: blockedHosts, passEnv
        key: String,
        /// Saved as typed
        #[arg(required = true)]
        entry: Vec<String>,
    },
    /// Return a setting to its default
    Unset {
        /// A dotted name, or its end
        key: String,
    },
    /// Print where your settings file is
    Path,
    /// Print the JSON Schema of a settings file
    Schema,
}

impl Args {
    pub fn execute(self) -> Result<ExitCode> {
        let Self { command, settings, managed, cwd, server } = self;
        let config = Config::new(Request { settings, managed, cwd, ..Request::default() }, server)?;
        let Some(command) = command else {
            return dialog::run(&config, super::policy::text).map(|()| ExitCode::SUCCESS);
        };
        let saved = |saved| report(&config, &saved);
        let output = match command {
            Command::Allow { ro, path } => {
                let list = if ro { List::ReadonlyPaths } else { List::ReadwritePaths };
                saved(config.add_paths(list, &path)?)
            }
            Command::Deny { path } => saved(config.add_paths(List::DeniedPaths, &path)?),
            Command::Remove { entry } => saved(config.remove(&entry)?),
            Command::Set { key, value } => {
                let setting = config.setting(&key)?;
                let value = setting.value(&value)?;
                saved(config.save(vec![(setting, Action::Set(value))])?)
            }
            Command::Add { key, entry } => {
                let setting = config.setting(&key)?;
                if !matches!(setting.key.shape, Shape::List(_) | Shape::InjectHosts) {
                    return Err(crate::Error::new(format_args!("{key} is not a list; use `set`")));
                }
                let add = |entry| (setting.clone(), Action::Add(entry));
                saved(config.save(entry.into_iter().map(add).collect())?)
            }
            Command::Unset { key } => {
                saved(config.save(vec![(config.setting(&key)?, Action::Unset)])?)
            }
            Command::Get { key: Some(key) } => match config.get(&config.setting(&key)?)? {
                Some(Value::Text(text)) => format!("{}\n", show(&text)),
                Some(value) => format!("{}\n", json!(value)),
                None => return Ok(ExitCode::FAILURE),
            },
            Command::Get { key: None } => everything(&config)?,
            Command::Path => format!("{}\n", show(&config.file)),
            Command::Schema => format!("{:#}\n", settings::schema()),
        };
        super::print(&output).map(|()| ExitCode::SUCCESS)
    }
}

fn report(config: &Config, saved: &Saved) -> String {
    saved
        .warnings
        .iter()
        .for_each(|warning| super::outcome::say(format_args!("vfsbox: {warning}\n")));
    format!("{} in {}\n", saved.summary(), show(&config.file))
}

/// One line a setting, with passwords left out.
fn everything(config: &Config) -> Result<String> {
    let sources = config.resolved()?.sources;
    let credentials = sources.user.credentials.keys();
    let credentials = credentials.filter_map(|name| Setting::of(Shape::InjectHosts, Some(name)));
    let line = |setting: Setting| {
        let value = setting.get(&sources)?;
        let value =
            if setting.is_secret() { value.map(|_| Value::Text("…".into())) } else { value };
        let mark = setting.fixed_by(&sources).map(|source| format!(" ({})", source.label()));
        let line =
            format!("{} = {}{}", setting.path.join("."), json!(value), mark.unwrap_or_default());
        Ok(format!("{}\n", show(&line)))
    };
    config.settings().chain(credentials).map(line).collect()
}
