//! Changing the user's settings on their behalf, from commands and from the dialog. Each change
//! is resolved before it is saved, so none can stop later launches.

pub mod dialog;
mod paths;

use std::path::PathBuf;

use crate::dirs::Dirs;
use crate::error::Context;

use crate::resolve::{Request, Resolved, Server, ServerKind, canonical, resolve};
use crate::settings::edit::{self, Action, Value};
use crate::settings::{self, Setting, Settings};
use crate::text::show;
use crate::{Error, Result};

/// What happens to one setting.
pub type Step = (Setting, Action);

/// The user's settings file, and the place from which its effect is judged.
pub struct Config {
    /// The file.
    pub file: PathBuf,
    /// The server whose section is changed, instead of the shared one.
    pub server: Option<String>,
    request: Request,
    dirs: Dirs,
    home: PathBuf,
    cwd: PathBuf,
}

/// What came of a change.
pub struct Saved {
    /// What was asked of the file.
    pub steps: Vec<Step>,
    /// Whether the file differs.
    pub changed: bool,
    /// Why a new entry does not do all that it seems to.
    pub warnings: Vec<String>,
}

impl Saved {
    /// What was done, in words.
    pub fn summary(&self) -> String {
        let describe = |(setting, action): &Step| match (action, setting.short_name()) {
            (Action::Add(entry), name) => format!("added {entry} to {name}"),
            (Action::Remove(entry), name) => format!("removed {entry} from {name}"),
            (Action::Set(Value::Switch(on)), name) => format!("set {name} to {on}"),
            (Action::Set(_), name) => format!("set {name}"),
            (Action::Unset, name) => format!("unset {name}"),
        };
        let done: Vec<_> = self.steps.iter().map(describe).collect();
        if self.changed { show(&done.join(", ")).to_string() } else { "nothing to change".into() }
    }
}

impl Config {
    /// The settings that `request` reads. They need not exist yet, nor be valid.
    pub fn new(request: Request, server: Option<String>) -> Result<Self> {
        let dirs = Dirs::from_env()?;
        let cwd = std::path::absolute(request.cwd.as_deref().unwrap_or(".".as_ref()));
        let cwd = canonical(&cwd.context("cannot find the working directory")?);
        let home = std::env::home_dir().unwrap_or_default();
        let mut config =
            Self { file: settings::user_file(&dirs), server, request, dirs, home, cwd };
        if let Some(file) = &config.request.settings {
            config.file = config.absolute(file);
        }
        Ok(config)
    }

    /// The setting with this name, in the server's section if there is one.
    pub fn setting(&self, name: &str) -> Result<Setting> {
        self.scoped(Setting::named(name)?)
    }

    /// Every setting that the section has.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        Setting::all().filter_map(|setting| self.scoped(setting).ok())
    }

    fn scoped(&self, setting: Setting) -> Result<Setting> {
        let Some(server) = self.server.as_deref().filter(|_| setting.server().is_none()) else {
            return Ok(setting);
        };
        let own = Setting::of(setting.key.shape, Some(server)).filter(|own| own.server().is_some());
        own.ok_or_else(|| {
            Error::new(format_args!("{} cannot be set for one server", setting.path.join(".")))
        })
    }

    /// The policy for `server`, or for any command, if the file held `draft`.
    fn resolve(&self, server: Option<&str>, draft: Option<Settings>) -> Result<Resolved> {
        let server = server.map(|name| Server { name: name.into(), kind: ServerKind::Mcp });
        resolve(&Request { server, draft, ..self.request.clone() })
    }

    /// The policy as things stand.
    pub fn resolved(&self) -> Result<Resolved> {
        self.resolve(self.server.as_deref(), None)
    }

    /// The value of a setting, as [`Setting::get`] gives it.
    pub fn get(&self, setting: &Setting) -> Result<Option<Value>> {
        setting.get(&self.resolve(setting.server(), None)?.sources)
    }

    /// Takes all of these steps, or none.
    pub fn save(&self, steps: Vec<Step>) -> Result<Saved> {
        self.save_planned(|_| Ok(steps), |_, _| Ok(()))
    }

    /// Takes the steps that `plan` makes from the file as it is, if `review` accepts the policy
    /// that results.
    fn save_planned(
        &self, plan: impl FnOnce(&Settings) -> Result<Vec<Step>>,
        review: impl FnOnce(&Resolved, &mut Vec<String>) -> Result<()>,
    ) -> Result<Saved> {
        let (steps, mut warnings) = (std::cell::OnceCell::new(), Vec::new());
        let plan = |old: &Settings| {
            let planned = plan(old)?;
            let steps = steps.get_or_init(|| planned).iter();
            Ok(steps.map(|(setting, action)| setting.change(action.clone())).collect())
        };
        let accept = |new| {
            let steps = steps.get().map_or(&[][..], Vec::as_slice);
            // Taking things out must work even while the settings are at fault, to mend them.
            let removes = |action: &Action| matches!(action, Action::Remove(_) | Action::Unset);
            let Some((setting, _)) = steps.iter().find(|(_, action)| !removes(action)) else {
                return Ok(());
            };
            let resolved = self.resolve(setting.server(), Some(new))?;
            steps.iter().try_for_each(|step| obeys(step, &resolved))?;
            warnings.extend(notes_about(steps, &resolved));
            review(&resolved, &mut warnings)
        };
        let changed = edit::apply_if(&self.dirs, &self.file, plan, accept);
        let changed = changed.context("nothing was changed")?;
        Ok(Saved { steps: steps.into_inner().unwrap_or_default(), changed, warnings })
    }
}

/// Refuses a value that another source would override.
fn obeys((setting, action): &Step, resolved: &Resolved) -> Result<()> {
    let Action::Set(value) = action else { return Ok(()) };
    match setting.fixed_by(&resolved.sources) {
        Some(source) if setting.get(&resolved.sources)?.as_ref() != Some(value) => Err(Error::new(
            format_args!("{} do not let {} change", source.label(), setting.short_name()),
        )),
        _ => Ok(()),
    }
}

/// What resolving said about the entries that `steps` add, less their place in the file.
fn notes_about(steps: &[Step], resolved: &Resolved) -> Vec<String> {
    let added = steps.iter().flat_map(|(_, action)| match action {
        Action::Add(entry) => std::slice::from_ref(entry),
        Action::Set(Value::List(entries)) => entries,
        _ => &[],
    });
    let about = |entry: &String| {
        let quoted = format!("\"{}\": ", show(entry));
        resolved.notes.iter().find_map(|note| Some(note[note.find(&quoted)?..].to_owned()))
    };
    added.filter_map(about).collect()
}
