//! The working directory and its repository.

use std::path::{Path, PathBuf};

use super::disk::Kind;
use super::draft::Draft;
use super::host::Host;
use crate::guard::{self, GitConfig};
use crate::policy::{Effect, Level, Policy, Rule, Source, Target};
use crate::text::show;

const SOURCE: Source = Source::WorkingDirectory;

/// Where git keeps the workspace's repository, with links resolved.
#[derive(Debug)]
pub(super) struct GitDirs {
    /// This work tree's own: its `HEAD` and index.
    pub own: PathBuf,
    /// What all work trees share: objects, refs, config and hooks.
    pub common: PathBuf,
}

/// Finds the workspace's git directories. Anyone who can write the workspace can write its `.git`
/// file, so it counts only if the folder it names points back.
pub(super) fn find(draft: &mut Draft) -> Option<GitDirs> {
    let host = draft.host;
    let root = host.repository()?;
    let dot_git = root.join(".git");
    let found = host.disk.trace(&dot_git);
    let own = match found.kind {
        Kind::Dir if found.hops.is_empty() => {
            return Some(GitDirs { own: dot_git.clone(), common: dot_git });
        }
        Kind::Dir => found.real,
        _ => follow(host, &dot_git, guard::pointer_path)?,
    };
    if follow(host, &own.join("gitdir"), guard::path_in_file).as_ref() == Some(&dot_git) {
        // `commondir` is as writable as the pointer, so the folder's place decides instead.
        let worktrees = own.parent().filter(|dir| dir.ends_with("worktrees"));
        let common = worktrees.and_then(Path::parent).map(Path::to_owned);
        if let Some(common) = common.filter(|dir| is_git_dir(host, dir)) {
            return Some(GitDirs { own, common });
        }
    } else if is_git_dir(host, &own) && work_tree(host, &own).as_deref() == Some(root) {
        return Some(GitDirs { own: own.clone(), common: own });
    }
    draft.notes.push(format!(
        "{} names {}, which does not point back and is not granted",
        show(&dot_git),
        show(&own)
    ));
    None
}

fn is_git_dir(host: &Host, dir: &Path) -> bool {
    host.disk.kind(&dir.join("HEAD")) != Kind::Missing
        && host.disk.kind(&dir.join("objects")) != Kind::Missing
        && !host.is_too_wide(dir)
}

/// The resolved path that a file of git's holds, which may be relative to its folder.
fn follow(host: &Host, file: &Path, parse: fn(&[u8]) -> Option<PathBuf>) -> Option<PathBuf> {
    Some(host.disk.trace(&file.parent()?.join(parse(&host.disk.read(file)?)?)).real)
}

/// The work tree that a submodule's git directory names.
fn work_tree(host: &Host, git_dir: &Path) -> Option<PathBuf> {
    let named = ["config.worktree", "config"].iter().find_map(|file| {
        let config = GitConfig::parse(&host.disk.read(&git_dir.join(file))?).ok()?;
        config.paths("core", "worktree").last()
    });
    Some(host.disk.trace(&git_dir.join(named?)).real)
}

/// Grants the working directory and its repository. Call it after the configured rules are in.
pub(super) fn grant(draft: &mut Draft, git: Option<&GitDirs>) {
    let host = draft.host;
    if host.is_too_wide(&host.cwd) {
        return;
    }
    if host.workspace != host.cwd {
        draft.add(&host.workspace, Effect::Read, SOURCE);
    }
    draft.add(&host.cwd, Effect::Write, SOURCE);
    let Some(git) = git else { return };
    if !git.common.starts_with(&host.cwd) {
        // Only a configured rule can take writing from the working directory.
        let configured = draft.rules.iter().filter(|rule| rule.source <= Source::Session);
        let own = Rule::new(Target::path(&host.cwd), Effect::Write, SOURCE);
        let configured = Policy::new(configured.cloned().chain([own]).collect(), &draft.scopes);
        let writable = configured.verdict_at(&host.cwd).level == Level::Writable;
        draft.add(&git.common, if writable { Effect::Write } else { Effect::Read }, SOURCE);
    }
    // Git reaches its folder by the spelling in the pointer, which may pass through links.
    let pointer = host.disk.read(&host.workspace.join(".git"));
    if let Some(named) = pointer.as_deref().and_then(guard::pointer_path) {
        draft.show_way(&host.disk.trace(&host.workspace.join(named)), SOURCE);
    }
    // Git prunes a worktree whose `.git` file it cannot see.
    let worktrees = git.common.join("worktrees");
    for entry in host.disk.list(&worktrees).map(|name| worktrees.join(name)) {
        let named = host.disk.read(&entry.join("gitdir"));
        let Some(named) = named.as_deref().and_then(guard::path_in_file) else { continue };
        let pointer = host.disk.trace(&entry.join(named));
        if pointer.real.ends_with(".git") && pointer.kind == Kind::File && entry != git.own {
            let leads_back = follow(host, &pointer.real, guard::pointer_path) == Some(entry);
            if leads_back {
                draft.show_way(&pointer, SOURCE);
                draft.add(&pointer.real, Effect::Tool, SOURCE);
            }
        }
    }
}
