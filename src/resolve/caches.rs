//! Which ecosystems are active, where their files are, and granting those.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Request;
use super::disk::Kind;
use super::draft::{Draft, beneath};
use super::ecosystems::{ECOSYSTEMS, Ecosystem, Mover, UNSET};
use super::host::Host;
use crate::audit::SHELLS;
use crate::policy::{Access, Effect, Rule, Source, Target};
use crate::text::show;
use crate::{Error, Result};

const SOURCE: Source = Source::DevTools;
/// A larger folder is asked for manifests by name, so that its size costs a launch nothing.
const MAX_LISTED: usize = 400;

impl Ecosystem {
    fn is_named(&self, program: &str) -> bool {
        // `native` is no program's name.
        self.programs.contains(&program) || self.name == program && program != "native"
    }

    fn is_installed(&self, host: &Host) -> bool {
        let names = self.programs.iter().chain([&self.name]);
        let mut files = names.flat_map(|name| ["", "3"].map(|version| [name, version].concat()));
        let dirs: Vec<_> = host.list_var("PATH").collect();
        files.any(|file| dirs.iter().any(|dir| dir.join(&file).is_file()))
    }

    fn has_manifest(&self, name: &str) -> bool {
        self.manifests.iter().any(|manifest| match manifest.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => name == *manifest,
        })
    }

    /// Where `path` is by default on this system.
    fn default_place(&self, host: &Host, path: &str) -> Option<PathBuf> {
        let column = usize::from(cfg!(target_os = "macos")) + 2 * usize::from(cfg!(windows));
        let native =
            self.native.iter().find_map(|row| Some([row[column], rest(path, row[0])?].concat()));
        (!path.starts_with(UNSET)).then(|| host.in_home(native.as_deref().unwrap_or(path)))
    }

    /// Where `path` is for this user. `read` gives the content of a config file that may move it.
    fn place(
        &self, host: &Host, path: &str, read: &dyn Fn(&Path) -> Option<Vec<u8>>,
    ) -> Option<PathBuf> {
        let moved = self.moves.iter().find_map(|(from, mover)| {
            let rest = rest(path, from)?.trim_start_matches('/');
            let to = match mover {
                Mover::Var(name) if *name == "GOPATH" => host.list_var(name).next()?,
                Mover::Var(name) => host.var(name)?.into(),
                Mover::Key(file, key) => setting(&read(&self.place(host, file, read)?)?, key)?,
            };
            let to = host.tilde(&to);
            to.is_absolute().then(|| if rest.is_empty() { to } else { to.join(rest) })
        });
        moved.or_else(|| self.default_place(host, path))
    }

    /// Where `paths` are for this user, with links resolved. It is for hints, which grant nothing.
    fn places<'a>(
        &self, host: &Host, paths: impl IntoIterator<Item = &'a &'static str>,
    ) -> impl Iterator<Item = PathBuf> {
        let place = |path: &&str| self.place(host, path, &|file| host.disk.read(file));
        paths.into_iter().filter_map(place).map(|place| host.disk.trace(&place).real)
    }
}

/// What follows `folder` in `path`.
fn rest<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The last value of `key` in an INI, TOML, YAML or XML file.
fn setting(content: &[u8], key: &str) -> Option<PathBuf> {
    let content = String::from_utf8_lossy(content);
    // Maven's stock settings hold an example inside a comment.
    let uncommented: String =
        (content.split("<!--").enumerate())
            .map(|(index, part)| {
                if index == 0 {
                    part
                } else {
                    part.split_once("-->").map_or("", |(_, after)| after)
                }
            })
            .collect();
    let element =
        uncommented.split_once(&format!("<{key}>")).and_then(|(_, after)| after.split('<').next());
    let value = element.or_else(|| {
        uncommented.lines().rev().find_map(|line| {
            let after = line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix(key)?;
            let value =
                after.strip_prefix(['=', ':', ' ', '\t'])?.trim_start_matches(['=', ' ', '\t']);
            match value.chars().next()? {
                quote @ ('"' | '\'') => value[1..].split(quote).next(),
                _ => value.split(" #").next(),
            }
        })
    })?;
    let homes = ["${HOME}", "$HOME", "${user.home}", "${env.HOME}"];
    let in_home = homes.iter().find_map(|home| value.trim().strip_prefix(home));
    let value = in_home.map_or_else(|| value.trim().into(), |rest| format!("~{rest}"));
    // What is left is a template, which only the tool can fill in.
    (!value.contains(['$', '{'])).then(|| value.into())
}

/// The programs that a command may name: the base name of each word, less any version.
fn programs(command: &[OsString]) -> foldhash::HashSet<String> {
    let mut programs = foldhash::HashSet::default();
    for argument in command.iter().map(|argument| argument.to_string_lossy()) {
        for word in argument.split(|c: char| c.is_whitespace() || "\"'`;&|()<>{}=,".contains(c)) {
            let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
            let name = [".exe", ".cmd", ".bat"]
                .iter()
                .find_map(|end| name.strip_suffix(end))
                .unwrap_or(name);
            let name = name.split('@').next().unwrap_or(name);
            programs.insert(
                name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c)).into(),
            );
        }
    }
    programs
}

/// The ecosystems that `command` names.
pub(super) fn named(command: &[OsString]) -> impl Iterator<Item = &'static str> {
    let programs = programs(command);
    let is_named = move |known: &&Ecosystem| programs.iter().any(|program| known.is_named(program));
    ECOSYSTEMS.iter().filter(is_named).map(|known| known.name)
}

/// Whether `command` is a shell with no script, which may be told to run anything.
pub(super) fn is_open_shell(command: &[OsString]) -> bool {
    command.split_first().is_some_and(|(program, arguments)| {
        let name = Path::new(program).file_name().unwrap_or_default();
        SHELLS.iter().any(|shell| name == *shell)
            && arguments.iter().all(|word| word.as_encoded_bytes().starts_with(b"-"))
    })
}

/// The ecosystems that the project, the command or `--tool` calls for.
pub(super) fn active(host: &Host, request: &Request) -> Result<Vec<&'static Ecosystem>> {
    let is_asked = |known: &Ecosystem, tool: &str| known.name == tool || known.is_named(tool);
    if let Some(unknown) =
        request.tool.iter().find(|tool| !ECOSYSTEMS.iter().any(|known| is_asked(known, tool)))
    {
        let names: Vec<_> = ECOSYSTEMS.iter().map(|known| known.name).collect();
        return Err(Error::new(format_args!(
            "--tool {}: choose from {}",
            show(unknown),
            names.join(", ")
        )));
    }
    let mut files = Vec::new();
    for dir in host.project_dirs() {
        let listed = files.len();
        files.extend(host.disk.list(dir).take(MAX_LISTED));
        if files.len() == listed + MAX_LISTED {
            // Which names come first is chance, and the policy must not be.
            files.truncate(listed);
            let names = ECOSYSTEMS
                .iter()
                .flat_map(|known| known.manifests)
                .map(|name| name.replace('*', ""));
            files.extend(
                names
                    .filter(|name| host.disk.kind(&dir.join(name)) != Kind::Missing)
                    .map(Into::into),
            );
        }
    }
    let files: Vec<_> = files.iter().filter_map(|name| name.to_str()).collect();
    let named: Vec<_> = named(&request.command).collect();
    let is_open = is_open_shell(&request.command);
    let is_active = |known: &&Ecosystem| {
        request.tool.iter().any(|tool| is_asked(known, tool))
            || named.contains(&known.name)
            || files.iter().any(|name| known.has_manifest(name))
            || is_open && known.is_installed(host)
    };
    Ok(ECOSYSTEMS.iter().filter(is_active).collect())
}

/// Marks every cache as a place where commands write, since an earlier run may have had it.
pub(super) fn expose(draft: &mut Draft) {
    let host = draft.host;
    for known in ECOSYSTEMS {
        for path in known.caches.iter().filter_map(|cache| known.place(host, cache, &|_| None)) {
            let linked = (host.home.as_os_str() != host.homes[0].as_os_str())
                .then(|| path.strip_prefix(&host.home));
            let path =
                linked.and_then(Result::ok).map(|rest| host.homes[0].join(rest)).unwrap_or(path);
            if !host.is_too_wide(&path) {
                draft.exposed.insert(path);
            }
        }
    }
}

/// Grants what `ecosystem` needs, and adds the folders that a launch must create to `missing`.
pub(super) fn grant(draft: &mut Draft, ecosystem: &Ecosystem, missing: &mut Vec<PathBuf>) {
    let host = draft.host;
    let place = |draft: &Draft, path: &str| {
        let read = |file: &Path| {
            let trace = host.disk.trace(file);
            let is_users = draft.planted(&trace).is_none() && !draft.exposed.covers(&trace.real);
            is_users.then(|| host.disk.read(file))?
        };
        ecosystem.place(host, path, &read)
    };
    for (paths, effect) in [(ecosystem.tools, Effect::Tool), (ecosystem.config, Effect::Blank)] {
        for path in paths {
            place(draft, path).and_then(|path| draft.grant(&path, effect, SOURCE));
        }
    }
    grant_inherited(draft, ecosystem.inherited);

    for path in ecosystem.caches {
        if let Some(dir) =
            place(draft, path).and_then(|dir| writable(draft, ecosystem, path, &dir, missing))
        {
            draft.add(&dir, Effect::Write, SOURCE);
            draft.exposed.insert(dir);
        }
    }
    for (folder, names) in ecosystem.scratch.iter().filter_map(|path| path.rsplit_once('/')) {
        let trace = place(draft, folder).and_then(|dir| draft.vet(&dir));
        if let Some(trace) = trace.filter(|_| draft.ceiling.is_none()) {
            draft.show_way(&trace, SOURCE);
            let targets = beneath(&Target::path(&trace.real), names).into_iter();
            draft.rules.extend(targets.map(|target| Rule::new(target, Effect::Write, SOURCE)));
            missing.extend((trace.kind == Kind::Missing).then_some(trace.real));
        }
    }
}

/// Grants the files with these names in the folders above the workspace.
pub(super) fn grant_inherited(draft: &mut Draft, names: &[&str]) {
    let host = draft.host;
    for dir in host.workspace.ancestors().skip(1) {
        for file in names.iter().map(|name| dir.join(name)) {
            // Any of these folders but the home may have been the workspace of an earlier run.
            if host.is_too_wide(dir) || host.disk.trace(&file).hops.is_empty() {
                draft.grant(&file, Effect::Blank, SOURCE);
            }
        }
    }
}

/// The cache that the table calls `path` and the user has at `dir`, if it is safe to grant.
fn writable(
    draft: &mut Draft, ecosystem: &Ecosystem, path: &str, dir: &Path, missing: &mut Vec<PathBuf>,
) -> Option<PathBuf> {
    let trace = draft.host.disk.trace(dir);
    let is_moved = trace.real != draft.host.homes[0].join(path);
    if is_moved && trace.real == Path::new("/tmp") {
        return None;
    }
    if is_moved && (draft.host.is_too_wide(&trace.real) || draft.is_protected(&trace.real)) {
        let (name, dir) = (ecosystem.name, show(&trace.real));
        draft
            .notes
            .push(format!("{name}'s cache {dir} is not granted: it overlaps a protected path"));
        return None;
    }
    let trace = draft.vet(dir).filter(|trace| matches!(trace.kind, Kind::Dir | Kind::Missing))?;
    draft.show_way(&trace, SOURCE);
    if trace.kind == Kind::Missing && draft.ceiling.is_none() {
        missing.push(trace.real.clone());
    }
    Some(trace.real)
}

/// The ecosystem that would give `access` to a resolved path.
pub(super) fn covering(host: &Host, path: &Path, access: Access) -> Option<&'static str> {
    let covers = |known: &&Ecosystem| {
        let readable = known.tools.iter().chain(known.config).filter(|_| access == Access::Read);
        known.places(host, readable.chain(known.caches).chain(known.scratch)).any(|place| {
            let start = place.as_os_str().as_encoded_bytes().strip_suffix(b"*");
            path.starts_with(&place)
                || start.is_some_and(|start| path.as_os_str().as_encoded_bytes().starts_with(start))
        })
    };
    ECOSYSTEMS.iter().find(covers).map(|known| known.name)
}

/// The cache that `program` was on its way to when it made the resolved `folder`. Many tools
/// share `~/.cache` and its like, so there only a tool's own programs count.
pub(super) fn beneath_folder(
    host: &Host, folder: &Path, program: &str, is_shared: bool,
) -> Option<PathBuf> {
    let programs = programs(&[program.into()]);
    let is_candidate =
        |known: &&Ecosystem| !is_shared || programs.iter().any(|program| known.is_named(program));
    ECOSYSTEMS.iter().filter(is_candidate).find_map(|known| {
        let mut caches = known.places(host, known.caches);
        caches.find(|cache| cache.starts_with(folder) && cache != folder)
    })
}

/// Whether a resolved path is a tool's configuration, which can name programs for it to run.
pub(super) fn is_configuration(host: &Host, path: &Path) -> bool {
    ECOSYSTEMS.iter().any(|known| known.places(host, known.config).any(|file| file == path))
}
