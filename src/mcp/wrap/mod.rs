//! Putting the local servers of a client's config file behind vfsbox, and back.

mod config;
mod propose;

use std::path::{Path, PathBuf};

use config::{Entry, Local};
use propose::Origin;
pub use propose::Proposal;

use crate::dirs::Dirs;
use crate::error::{Context, Error, Result};
use crate::resolve::{ServerKind, canonical};
use crate::settings::{self, jsonc, rewrite};
use crate::text::show;

/// Programs that only ask a daemon to run the server, out of any sandbox's reach.
const CONTAINER_CLIENTS: [&str; 3] = ["docker", "podman", "nerdctl"];

/// What became of one server.
#[derive(Debug)]
pub enum Change {
    /// It is now behind vfsbox, with these flags.
    Wrapped(Proposal),
    /// It is started directly again.
    Unwrapped,
    /// It was behind a vfsbox at another path.
    Repointed,
    /// It was as wanted already.
    Unchanged,
    /// It runs elsewhere, so no policy covers it.
    Remote,
    /// It runs in a container, so no policy covers it.
    Container,
    /// Its entry has this fault.
    Invalid(String),
}

/// The servers of a file, by name.
pub type Changes = Vec<(String, Change)>;

/// Puts each local server in `file` behind this program. `cwd` is the working directory of those
/// that name none, in place of the file's project.
pub fn wrap(file: &Path, cwd: Option<&Path>, dry_run: bool) -> Result<Changes> {
    let program = own_path()?;
    let home = canonical(&std::env::home_dir().ok_or("set HOME").context("cannot find the home")?);
    let absolute = std::path::absolute(file).context(format_args!("cannot find {}", show(file)))?;
    // The file's own link is not followed: it is where the client finds it that counts.
    let folder = canonical(absolute.parent().unwrap_or(&absolute));
    let place = folder.join(absolute.file_name().unwrap_or_default());
    let cwd = cwd.map(|cwd| cwd.canonicalize().context(format_args!("-C {}", show(cwd))));
    let cwd = cwd.transpose()?;
    let user_settings = settings::user_file(&Dirs::from_env()?);

    edit(file, dry_run, |entry, local| {
        if is_wrapper(local, &program) {
            if local.command == program {
                return Ok(Change::Unchanged);
            }
            local.set_command(&program);
            return Ok(Change::Repointed);
        }
        if is_named(&local.command, "vfsbox") && local.args.first().is_some_and(|a| a == "tools") {
            return Ok(Change::Unchanged);
        }
        if CONTAINER_CLIENTS.iter().any(|client| is_named(&local.command, client)) {
            return Ok(Change::Container);
        }
        if local.args.is_empty()
            && local.command.contains(' ')
            && !Path::new(&local.command).exists()
        {
            return Ok(Change::Invalid("move the arguments in its \"command\" to \"args\"".into()));
        }
        let project = entry.project.as_deref().or(cwd.as_deref()).or(config::project_of(&place));
        let origin = Origin { home: &home, project: project.filter(|dir| !home.starts_with(dir)) };
        let mut proposal = Proposal::new(entry, local, origin, &place)?;
        // The entry's variables reach vfsbox too, which is not confined.
        let for_loader = |name: &&str| name.starts_with("LD_") || name.starts_with("DYLD_");
        if let Some(name) = proposal.values("--env").find(for_loader).map(show) {
            return Ok(Change::Invalid(format!(
                "its {name} would load code into vfsbox itself; set it with the command \
                 `env {name}=VALUE PROGRAM` instead"
            )));
        }
        // With these it would miss the user's denies, even those that are added later.
        if proposal.values("--env").any(|name| ["HOME", "XDG_CONFIG_HOME"].contains(&name)) {
            if !dry_run && !user_settings.exists() {
                rewrite::replace(&user_settings, b"{}\n")?;
            }
            proposal.add("--settings", &user_settings.to_string_lossy());
        }
        local.wrap(&program, &words(entry, local, &proposal));
        Ok(Change::Wrapped(proposal))
    })
}

/// Starts each server in `file` directly again.
pub fn unwrap(file: &Path, dry_run: bool) -> Result<Changes> {
    let program = own_path()?;
    edit(file, dry_run, |_, local| {
        if !is_wrapper(local, &program) {
            return Ok(Change::Unchanged);
        }
        Ok(match local.args.iter().position(|arg| arg == "--") {
            Some(end) if end + 1 < local.args.len() => {
                local.unwrap(end + 1, local.args[1].starts_with("--name="));
                Change::Unwrapped
            }
            _ => Change::Invalid("put \"--\" before the server's command".into()),
        })
    })
}

/// vfsbox's arguments, up to the server's own command.
fn words(entry: &Entry, local: &Local, proposal: &Proposal) -> Vec<String> {
    let mut words = vec![if entry.kind == ServerKind::Lsp { "lsp" } else { "mcp" }.to_owned()];
    // The joined spelling is how `unwrap` knows to leave an empty `args` rather than none.
    if local.has_args && local.args.is_empty() {
        words.push(format!("--name={}", entry.name));
    } else {
        words.extend(["--name".into(), entry.name.clone()]);
    }
    for (flag, value) in &proposal.flags {
        words.extend([(*flag).to_owned()].into_iter().chain(value.clone()));
    }
    words.push("--".into());
    words
}

/// Applies `change` to each local server in `file`, in one atomic replacement.
fn edit(
    file: &Path, dry_run: bool, change: impl Fn(&Entry, &Local) -> Result<Change>,
) -> Result<Changes> {
    let mut changes = Vec::new();
    let mut update = |bytes: &[u8]| {
        rewrite::changed(bytes, file, |root| {
            let entries = config::entries(root).ok_or_else(|| {
                Error::new(format_args!(
                    "{} lists no servers under \"mcpServers\", \"servers\" or \"lspServers\"",
                    show(file)
                ))
            })?;
            for entry in entries {
                let made = match entry.local() {
                    Ok(Some(local)) => change(&entry, &local)?,
                    Ok(None) => Change::Remote,
                    Err(fault) => Change::Invalid(fault),
                };
                changes.push((entry.name, made));
            }
            Ok(())
        })
    };
    let bytes = jsonc::read_if_present(file)?
        .ok_or_else(|| Error::new(format_args!("{} does not exist", show(file))))?;
    if dry_run {
        update(&bytes)?;
    } else {
        rewrite::update(&Dirs::from_env()?, file, update)?;
    }
    Ok(changes)
}

fn is_wrapper(local: &Local, program: &str) -> bool {
    (local.command == program || is_named(&local.command, "vfsbox"))
        && local.args.first().is_some_and(|first| first == "mcp" || first == "lsp")
}

fn is_named(command: &str, name: &str) -> bool {
    let file = Path::new(command).file_name().and_then(|file| file.to_str());
    file.is_some_and(|file| file.strip_suffix(".exe").unwrap_or(file) == name)
}

/// This program's absolute path. A client started from a desktop has another `PATH`.
fn own_path() -> Result<String> {
    let path = std::env::current_exe().context("cannot find vfsbox's own path")?;
    let not_text = |path| Error::new(format_args!("{} is not UTF-8, as JSON needs", show(&path)));
    PathBuf::into_os_string(path).into_string().map_err(not_text)
}
