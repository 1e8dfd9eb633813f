//! Git's configuration: granting the user's, and guarding repositories' own.

use std::path::{Path, PathBuf};

use super::disk::{Kind, normalise};
use super::draft::{Draft, beneath, built_in};
use super::host::Host;
use super::repository::GitDirs;
use crate::guard::GitConfig;
use crate::policy::{Effect, Entry, GitFile, Rule, Source, Target};

/// Git's own limit on nested includes.
const MAX_INCLUDE_DEPTH: usize = 10;
/// The list that holds the hooks and their exception; configured lists count from 1.
const HOOKS: u32 = 0;

/// Keys whose values name files that git reads.
const FILES: &[(&str, &str)] = &[
    ("core", "excludesfile"),
    ("core", "attributesfile"),
    ("core", "hookspath"),
    ("commit", "template"),
    ("init", "templatedir"),
    ("http", "sslcainfo"),
    ("http", "sslcapath"),
];

/// Visits `file` and all that it includes, whatever the condition: a command can change branch.
/// A missing file is visited as an empty one.
fn visit(host: &Host, file: PathBuf, mut each: impl FnMut(&Path, &GitConfig)) {
    let (mut pending, mut seen) = (vec![(file, 0)], foldhash::HashSet::default());
    while let Some((file, depth)) = pending.pop() {
        if depth > MAX_INCLUDE_DEPTH || !seen.insert(normalise(&file)) {
            continue;
        }
        let content = host.disk.read(&file).unwrap_or_default();
        let config = GitConfig::parse(&content).unwrap_or_default();
        each(&file, &config);
        let included = config.paths("include", "path").chain(config.paths("includeif", "path"));
        pending.extend(
            included.map(|path| (file.with_file_name("").join(host.tilde(&path)), depth + 1)),
        );
    }
}

/// Grants the user's git configuration and the files that it names.
pub(super) fn grant_user_config(draft: &mut Draft) {
    let host = draft.host;
    let files = match host.path_var("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file],
        None => vec![host.home.join(".gitconfig"), host.in_home(".config/git/config")],
    };
    let mut named =
        vec![host.in_home(".config/git/ignore"), host.in_home(".config/git/attributes")];
    for file in files.into_iter().chain(host.path_var("GIT_CONFIG_SYSTEM")) {
        visit(host, file, |file, config| {
            draft.grant(file, Effect::Blank, Source::System);
            draft.protect(file, Effect::ProtectWrites, "git's configuration");
            let paths = FILES.iter().flat_map(|(section, key)| config.paths(section, key));
            named.extend(paths.map(|path| host.tilde(&path)));
            let hooks = config.paths("core", "hookspath").map(|path| host.tilde(&path));
            for dir in hooks.filter(|dir| dir.is_absolute()) {
                draft.protect(&dir, Effect::ProtectWrites, "core.hooksPath");
            }
        });
    }
    for path in named.iter().filter(|path| path.is_absolute()) {
        draft.grant(path, Effect::Tool, Source::System);
    }
}

/// Guards every `.git` in the policy's scopes, and the workspace's real git directories.
pub(super) fn guard(draft: &mut Draft, git: Option<&GitDirs>) {
    let host = draft.host;
    let dot_git = beneath(&Target::anywhere(), ".git").remove(0);
    let pointer = built_in(Effect::Guard(GitFile::Pointer), "**/.git");
    draft.rules.push(Rule { target: dot_git.clone(), ..pointer });
    guard_git_dir(draft, &dot_git);

    let Some(git) = git else { return };
    let is_dot_git = git.common.starts_with(&host.workspace) && git.common.ends_with(".git");
    if !is_dot_git {
        guard_git_dir(draft, &Target::path(&git.common));
    }
    // Hooks are often links to scripts in the work tree, which the host then runs unasked.
    let hooks = git.common.join("hooks");
    let linked = [git.common.join("config"), hooks.clone()].into_iter();
    let linked = linked.filter(|path| matches!(host.disk.kind(path), Kind::Link(_)));
    for link in linked.chain(host.disk.links(&hooks)) {
        draft.protect(&link, Effect::ProtectWrites, "what git's hooks or config link to");
    }
    for config in [git.common.join("config"), git.own.join("config.worktree")] {
        visit(host, config.clone(), |file, _| {
            if file != config {
                draft.protect(file, Effect::ProtectWrites, "included by git's configuration");
            }
        });
    }
}

/// Lets the user's own grant of a hooks folder open the hooks in it, as their installers need.
pub(super) fn open_granted_hooks(draft: &mut Draft) {
    let is_writable = |rule: &&Rule| rule.effect == Effect::Write && rule.is_configured_grant();
    let granted = draft.rules.iter().filter(is_writable).map(|rule| rule.target.to_path());
    for dir in granted.filter(|dir| dir.ends_with("hooks")).collect::<Vec<_>>() {
        if draft.host.disk.kind(&dir.with_file_name("HEAD")) == Kind::File {
            let target = beneath(&Target::path(&dir), "*").remove(0);
            let except = built_in(Effect::Except, dir.join("*").to_string_lossy());
            draft.rules.push(Rule {
                target,
                entry: Some(Entry { list: HOOKS, index: 2 }),
                ..except
            });
        }
    }
}

fn guard_git_dir(draft: &mut Draft, dir: &Target) {
    let hooks = |index| Some(Entry { list: HOOKS, index });
    let guards = [
        ("config", Effect::Guard(GitFile::Config), None),
        ("config.worktree", Effect::Guard(GitFile::Config), None),
        ("commondir", Effect::Guard(GitFile::CommonDir), None),
        ("hooks/*", Effect::ProtectWrites, hooks(0)),
        ("hooks/*.sample", Effect::Except, hooks(1)),
    ];
    // A submodule's name may have any number of slashes.
    for place in ["", "modules/*/**/", "worktrees/*/", "worktrees/*/modules/*/**/"] {
        for (name, effect, entry) in guards {
            let target = beneath(dir, &[place, name].concat()).remove(0);
            draft.rules.push(Rule { target, entry, ..built_in(effect, [".git/", name].concat()) });
        }
    }
}
