//! Every settings file that applies to a command, combined in the strictest direction.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parse::check_rule_count;
use super::{
    Downloads, Item, List, PROJECT_FILE, Proxy, Section, Settings, Switch, jsonc, managed,
};
use crate::Result;
use crate::dirs::Dirs;
use crate::policy::Source;

/// The user's own settings file, which need not exist.
pub fn user_file(dirs: &Dirs) -> PathBuf {
    dirs.config.join("settings.json")
}

/// Where to look for settings, and whom they are for.
#[derive(Clone, Copy, Debug)]
pub struct Locations<'a> {
    /// vfsbox's own folders.
    pub dirs: &'a Dirs,
    /// The working directory, with links resolved.
    pub cwd: &'a Path,
    /// `--settings`: replaces the user's file, and must exist.
    pub settings: Option<&'a Path>,
    /// `--managed`: apply like an administrator's files, whoever owns them.
    pub managed: &'a [PathBuf],
    /// The MCP or language server whose sections apply too.
    pub server: Option<&'a str>,
}

/// The settings that apply to one command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// The user's file, empty if there is none.
    pub user: Settings,
    /// Project files, nearest first. Each is anchored at its own folder.
    pub projects: Vec<Settings>,
    /// Managed sources.
    pub managed: Vec<Settings>,
    /// The server whose sections apply too.
    pub server: Option<String>,
    /// What a launch should save of managed servers' answers.
    pub downloads: Downloads,
}

/// The value of a switch, and who chose it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether it is on.
    pub on: bool,
    /// The source that decided; [`Source::BuiltIn`] for a default.
    pub source: Source,
    /// The file that decided, unless it is a default.
    pub file: Option<Arc<Path>>,
}

impl Decision {
    /// Whether a project or an administrator decided, so that the user cannot change it.
    pub fn is_forced(&self) -> bool {
        matches!(self.source, Source::Managed | Source::Project)
    }
}

impl Sources {
    /// Reads every source. A file that is absent costs one system call.
    pub fn load(at: &Locations) -> Result<Self> {
        Self::load_with(at, None)
    }

    /// Like [`load`](Self::load), with `draft` standing in for the user's file if there is one.
    pub fn load_with(at: &Locations, draft: Option<Settings>) -> Result<Self> {
        let user = match (draft, at.settings) {
            (Some(draft), _) => draft,
            (None, Some(file)) => Settings::parse(&jsonc::read(file)?, file, Source::User)?,
            (None, None) => {
                let file = user_file(at.dirs);
                let bytes = jsonc::read_if_present(&file)?.unwrap_or_default();
                Settings::parse(&bytes, &file, Source::User)?
            }
        };
        let mut projects = Vec::new();
        for file in at.cwd.ancestors().map(|dir| dir.join(PROJECT_FILE)) {
            if let Some(bytes) = jsonc::read_if_present(&file)? {
                projects.push(Settings::parse(&bytes, &file, Source::Project)?);
            }
        }
        let mut downloads = Downloads::default();
        let managed = managed::load(at, &mut downloads)?;
        let sources =
            Self { user, projects, managed, server: at.server.map(Into::into), downloads };
        check_rule_count(sources.files().map(Settings::rule_count).sum(), "all settings together")?;
        sources.proxy()?;
        Ok(sources)
    }

    /// Every file: managed sources, then projects, then the user's.
    pub fn files(&self) -> impl Iterator<Item = &Settings> {
        self.managed.iter().chain(&self.projects).chain([&self.user])
    }

    /// The sections that apply, in the order of [`files`](Self::files), a server's own first.
    pub(super) fn sections(&self) -> impl Iterator<Item = (&Settings, &Section)> {
        self.files().flat_map(|file| {
            let own = self.server.as_ref().and_then(|name| file.servers.get(name));
            own.into_iter().chain([&file.shared]).map(move |section| (file, section))
        })
    }

    /// The value of a switch. Projects and managed sources hold only strict values, so the first
    /// source that sets it decides.
    pub fn switch(&self, switch: Switch) -> Decision {
        let set = self.sections().find_map(|(file, section)| {
            let on = *section.switches.get(&switch)?;
            Some(Decision { on, source: file.source, file: Some(file.file.clone()) })
        });
        set.unwrap_or(Decision { on: switch.default_value(), source: Source::BuiltIn, file: None })
    }

    /// Every array that is set for `list`, with its file. What an array means depends on the
    /// file's source: a managed list of grants is a limit, and grants nothing.
    pub fn lists(&self, list: List) -> impl Iterator<Item = (&Settings, &[Item])> {
        (self.sections())
            .filter_map(move |(file, section)| Some((file, &section.lists.get(&list)?[..])))
    }

    /// The entries of `list` that come from one kind of source.
    pub fn items(&self, list: List, source: Source) -> impl Iterator<Item = &Item> {
        self.lists(list).filter(move |(file, _)| file.source == source).flat_map(|(_, items)| items)
    }

    /// The upstream proxy, with the source of its URL. A managed source fixes the URL; the user's
    /// name and password go along unless they are meant for another proxy.
    pub fn proxy(&self) -> Result<Option<(Proxy, Source)>> {
        let proxies = || self.sections().map(|(file, section)| (file.source, &section.proxy));
        let mut urls = proxies().filter_map(|(source, proxy)| Some((source, proxy.url.as_ref()?)));
        let Some((source, url)) = urls.next() else { return Ok(None) };
        let differs =
            |other: &Item| other.text.trim_end_matches('/') != url.text.trim_end_matches('/');
        if let Some((_, other)) = urls.find(|(by, other)| *by == Source::Managed && differs(other))
        {
            return Err(other.error(format_args!("{url} fixes another proxy; keep one of them")));
        }
        let signed = proxies()
            .map(|(_, proxy)| proxy)
            .find(|proxy| proxy.username.is_some() && !proxy.url.as_ref().is_some_and(differs));
        Ok(Some((Proxy { url: Some(url.clone()), ..signed.cloned().unwrap_or_default() }, source)))
    }

    /// What was ignored in any file, and why.
    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.files().flat_map(|file| &file.notes)
    }
}
