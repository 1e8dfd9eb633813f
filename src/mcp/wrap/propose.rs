//! The flags that a server is likely to need, from its entry.

use std::path::{Path, PathBuf};

use super::config::{Entry, Local};
use crate::Result;
use crate::policy::{Level, Policy};
use crate::resolve::{self, Request, Server, ServerKind};
use crate::text::{quote, quote_path, show};

/// What VS Code and Cursor replace with the open project.
const WORKSPACE: &str = "${workspaceFolder}";
const HOME: [&str; 4] = ["~", "${userHome}", "${HOME}", "${env:HOME}"];
/// Files that mark the root of an installed program.
const PACKAGE_ROOTS: [&str; 4] = ["package.json", "pyproject.toml", "pyvenv.cfg", "deno.json"];
const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "dll"];
const DATABASES: [&str; 4] = ["db", "sqlite", "sqlite3", "duckdb"];

/// Policy flags for one server.
#[derive(Debug, Default)]
pub struct Proposal {
    /// Each flag with its value, if it takes one.
    pub flags: Vec<(&'static str, Option<String>)>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// Where an entry's paths start.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub home: &'a Path,
    /// The project that the entry belongs to; none in a user's own list of servers.
    pub project: Option<&'a Path>,
}

impl Origin<'_> {
    /// The path that a client makes of `word` for a server that starts in `cwd`, if it is known.
    fn expand(&self, word: &str, cwd: Option<&Path>) -> Option<PathBuf> {
        let mut names = Path::new(word).components();
        let start = match names.next()?.as_os_str().to_str()? {
            first if HOME.contains(&first) => self.home,
            WORKSPACE => self.project?,
            _ if word.contains("${") => return None,
            _ if Path::new(word).is_absolute() => return Some(resolve::canonical(word.as_ref())),
            _ => return Some(resolve::canonical(&cwd?.join(word))),
        };
        Some(resolve::canonical(&start.join(names.as_path())))
    }
}

impl Proposal {
    /// The flags for an entry of the file `config`.
    pub(super) fn new(entry: &Entry, local: &Local, origin: Origin, config: &Path) -> Result<Self> {
        let mut proposal = Self::default();
        let cwd = proposal.pin(entry.kind, local, origin);
        let pinned = cwd.clone().filter(|cwd| cwd.is_dir());
        let resolved = resolve::resolve(&Request {
            no_cwd: pinned.is_none(),
            cwd: pinned.or(Some(origin.home.into())),
            command: [&local.command].into_iter().chain(&local.args).map(Into::into).collect(),
            server: Some(Server { name: entry.name.clone(), kind: entry.kind }),
            ..Request::default()
        })?;
        for (index, word) in [&local.command].into_iter().chain(&local.args).enumerate() {
            let word = match word.split_once('=') {
                Some((flag, value)) if flag.starts_with('-') => value,
                _ => word,
            };
            let is_path = word.starts_with(['.', '~']) || Path::new(word).components().count() > 1;
            match origin.expand(word, cwd.as_deref()) {
                Some(path) if path.exists() && (is_path || Path::new(word).has_root()) => {
                    proposal.grant(&path, index == 0, &resolved.policy, origin.home);
                }
                Some(_) if Path::new(word).is_absolute() || word.starts_with('~') => {
                    proposal
                        .notes
                        .push(format!("{} does not exist, so is not granted", show(word)));
                }
                None if is_path && word.starts_with(['.', '$']) && !word.starts_with(WORKSPACE) => {
                    proposal.notes.push(format!("cannot tell where {} is; add --rw", show(word)));
                }
                _ => {}
            }
        }
        let env_file = local.env_file.as_ref().and_then(|file| origin.expand(file, origin.project));
        for file in env_file.iter().cloned().chain([resolve::canonical(config)]) {
            proposal.keep_unwritten(&file, &resolved.policy);
        }
        proposal.pass_variables(local, env_file);
        Ok(proposal)
    }

    /// Chooses the working directory, and gives it if it is known now.
    fn pin(&mut self, kind: ServerKind, local: &Local, origin: Origin) -> Option<PathBuf> {
        let known = match &local.cwd {
            Some(cwd) => origin.expand(cwd, origin.project),
            None => origin.project.map(Into::into),
        };
        let by_client = match &local.cwd {
            Some(cwd) => cwd.contains("${").then_some(cwd.as_str()),
            None => local.args.iter().any(|arg| arg.contains(WORKSPACE)).then_some(WORKSPACE),
        };
        match known.as_deref().and_then(Path::to_str).or(by_client) {
            Some(cwd) => self.add("-C", cwd),
            None if kind == ServerKind::Lsp => {
                self.notes.push("it gets the project that the client starts it in".into());
            }
            None => {
                self.flags.push(("--no-cwd", None));
                self.notes.push("it has no working directory; `wrap -C DIR` gives it one".into());
            }
        }
        known
    }

    /// Grants what `path` needs. A config file may come with a repository, so nothing is proposed
    /// that would lift a restriction or open the whole home.
    fn grant(&mut self, path: &Path, is_program: bool, policy: &Policy, home: &Path) {
        let has = |kinds: &[&str]| kinds.iter().any(|kind| path.extension() == Some(kind.as_ref()));
        let is_wide = |path: &Path| home.starts_with(path);
        let folder = path.parent().filter(|folder| !is_wide(folder));
        let (flag, wanted) = if path.is_dir() {
            ("--rw", path)
        } else if has(&DATABASES) {
            // A journal is made beside it.
            ("--rw", folder.unwrap_or(path))
        } else if is_program || has(&SCRIPTS) {
            let is_root = |dir: &&Path| PACKAGE_ROOTS.iter().any(|name| dir.join(name).exists());
            let root = path.ancestors().take_while(|dir| !is_wide(dir)).find(is_root);
            ("--ro", root.or(folder.filter(|_| !is_program)).unwrap_or(path))
        } else {
            ("--ro", path)
        };
        let (verdict, shown) = (policy.verdict_at(wanted), quote_path(wanted, home));
        let why_not = match verdict.level {
            level if level >= Level::Blanked => return,
            _ if is_wide(wanted) => "holds all your files",
            Level::Hidden | Level::Denied if verdict.rule.is_some() => "is protected or denied",
            _ => return self.add(flag, &wanted.to_string_lossy()),
        };
        self.notes.push(format!("{shown} {why_not}, so is not granted; add {flag} PATH by hand"));
    }

    /// A server that could write a file that says how it is started could start outside next time.
    fn keep_unwritten(&mut self, file: &Path, policy: &Policy) {
        let verdict = policy.verdict_at(file);
        let is_granted = self.values("--rw").any(|folder| file.starts_with(folder));
        if verdict.level == Level::Writable || is_granted && verdict.rule.is_none() {
            self.add("--ro", &file.to_string_lossy());
        }
    }

    /// Passes the entry's own variables, which would be withheld if they look like credentials.
    fn pass_variables(&mut self, local: &Local, path: Option<PathBuf>) {
        let mut names = local.env.clone();
        if let Some(file) = &local.env_file {
            match path.filter(|path| path.is_file()).and_then(|path| std::fs::read(path).ok()) {
                Some(bytes) => names.extend(assigned_names(&encoding_rs::UTF_8.decode(&bytes).0)),
                None => self.notes.push(format!(
                    "cannot read {}; add --env NAME for each secret in it",
                    quote(file)
                )),
            }
        }
        names.iter().for_each(|name| self.add("--env", name));
    }

    /// The values that `flag` is given.
    pub(super) fn values(&self, flag: &'static str) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |(own, _)| *own == flag).filter_map(|(_, it)| it.as_deref())
    }

    pub(super) fn add(&mut self, flag: &'static str, value: &str) {
        let flag = (flag, Some(value.to_owned()));
        if !self.flags.contains(&flag) {
            self.flags.push(flag);
        }
    }
}

/// The names that the lines of a `.env` file set.
fn assigned_names(text: &str) -> impl Iterator<Item = String> {
    let mut open_quote = None;
    text.lines().filter_map(move |line| {
        // A line of a quoted key can end in `=`, and must not be copied out as a name.
        if let Some(quote) = open_quote {
            open_quote = (!line.contains(quote)).then_some(quote);
            return None;
        }
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let (name, value) = (name.trim(), value.trim());
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(())?;
        let first = value.chars().next().filter(|c| "\"'`".contains(*c));
        open_quote = first.filter(|&quote| !value[1..].contains(quote));
        (!name.is_empty()).then(|| name.to_owned())
    })
}
