//! What a command may write into git's own files: nothing that makes git run a program later.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::git_config::{GitConfig, Setting};
use crate::os;
use crate::policy::{Case, GitFile, Level, Policy, Segment, Target};
use crate::text::show;

/// Keys that name no program and no file to read. `*` stands for a subsection, or ends a prefix.
#[rustfmt::skip]
const INERT: &[&str] = &[
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.sparsecheckout*", "core.ignorecase", "core.symlinks", "core.precomposeunicode",
    "core.autocrlf", "core.safecrlf", "core.eol", "core.quotepath", "core.longpaths",
    "core.untrackedcache", "core.commitgraph", "core.compression", "core.abbrev",
    "remote.*.fetch", "remote.*.push", "remote.*.mirror",
    "remote.*.tagopt", "remote.*.promisor", "remote.*.partialclonefilter", "remote.*.prune",
    "remote.*.gh-resolved",
    "submodule.active", "submodule.*.active", "submodule.*.branch",
    "extensions.worktreeconfig", "extensions.objectformat", "extensions.partialclone",
    "extensions.relativeworktrees", "index.sparse", "index.version",
    "user.name", "user.email", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default",
    "push.autosetupremote", "fetch.prune", "merge.ff", "merge.conflictstyle", "rebase.autostash",
    "rebase.autosquash", "rerere.enabled", "gc.auto", "maintenance.auto", "advice.*", "color.*",
    "diff.algorithm", "diff.renames", "diff.colormoved", "branch.sort", "tag.sort", "log.date",
    "commit.verbose", "fetch.prunetags", "push.followtags", "rebase.updaterefs",
    "lfs.repositoryformatversion", "lfs.*.access",
];

/// Keys that are inert with one of these values.
const INERT_VALUES: &[(&str, &[&str])] = &[
    ("submodule.*.update", &["checkout", "rebase", "merge", "none"]),
    ("extensions.refstorage", &["files", "reftable"]),
    ("commit.gpgsign", &["false"]),
    ("tag.gpgsign", &["false"]),
    ("core.fsmonitor", &["false"]),
];

/// Checks that the file at `path` may go from `old` to `new`. The error says what was refused.
pub fn check_git_file(
    policy: &Policy, kind: GitFile, path: &Path, old: &[u8], new: &[u8],
) -> Result<(), String> {
    let dir = path.parent().unwrap_or(path);
    let named = match kind {
        _ if old == new => return Ok(()),
        GitFile::Config if is_ref(path, old) && is_ref(path, new) => return Ok(()),
        GitFile::Config => return check_config(policy, dir, old, new),
        _ if new.is_empty() => return Ok(()),
        GitFile::Pointer => pointer_path(new).ok_or("it must be `gitdir: PATH`")?,
        GitFile::CommonDir => path_in_file(new).ok_or("it must be a path")?,
    };
    // A relative pointer moves with its folder, and only a `.git` is guarded wherever it is.
    let holds_anywhere = named.is_absolute()
        || kind == GitFile::CommonDir
        || named.components().any(|part| part.as_os_str() == ".git");
    let is_guarded = |git_dir: &PathBuf| {
        let config = policy.walk(&git_dir.join("config"), Case::USUAL);
        policy.verdict(&config).level == Level::Guarded(GitFile::Config)
            || is_lifted(policy, git_dir)
    };
    let Some(git_dir) = locate(dir, &named).filter(|git_dir| holds_anywhere && is_guarded(git_dir))
    else {
        return Err(format!(
            "it would lead git to {}, which is not a guarded git directory",
            show(&named)
        ));
    };
    // `..` is taken on the real disk, but any name on the way down could later be made a link.
    let mut descent =
        git_dir.ancestors().take_while(|above| named.is_absolute() || !dir.starts_with(above));
    match descent
        .find(|above| can_be_linked(policy, above))
        .filter(|_| !is_lifted(policy, &git_dir))
    {
        Some(above) => Err(format!(
            "it leads through {}, which could be replaced by a link; run vfsbox in that repository",
            show(above)
        )),
        None => Ok(()),
    }
}

/// Whether this is a ref or its log, which in a submodule may have a config's name. No line of it
/// opens a section, so read as a config it sets nothing.
fn is_ref(path: &Path, content: &[u8]) -> bool {
    let has_hash =
        |line: &[u8]| line.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit));
    path.iter().any(|name| name == "refs")
        && content.split_inclusive(|byte| *byte == b'\n').all(has_hash)
}

fn can_be_linked(policy: &Policy, path: &Path) -> bool {
    let cursor = policy.walk(path, Case::USUAL);
    let in_writable =
        path.parent().is_some_and(|dir| policy.verdict_at(dir).level > Level::ReadOnly);
    in_writable
        && policy.verdict(&cursor).level == Level::Writable
        && policy.pinned_by(&cursor).is_none()
}

/// Whether the user has granted this folder's `config` by name, and so answers for it.
fn is_lifted(policy: &Policy, git_dir: &Path) -> bool {
    let config = git_dir.join("config");
    let verdict = policy.verdict_at(&config);
    verdict.level == Level::Writable
        && verdict.rule.is_some_and(|rule| rule.target.to_path() == config)
}

/// The path in a `.git` file.
pub(crate) fn pointer_path(content: &[u8]) -> Option<PathBuf> {
    path_in_file(content.strip_prefix(b"gitdir: ")?)
}

/// The path in `commondir` or `gitdir`. Git drops line ends there, and nothing else.
pub(crate) fn path_in_file(content: &[u8]) -> Option<PathBuf> {
    let end = content.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n'))?;
    let path = &content[..=end];
    (!path.iter().any(u8::is_ascii_control)).then(|| os::from_bytes(path).into())
}

/// Where `named` leads from `dir`. After a name, which could be a link, `..` could lead anywhere.
fn locate(dir: &Path, named: &Path) -> Option<PathBuf> {
    let (mut place, mut descended) = (dir.to_owned(), false);
    for part in named.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if descended => return None,
            Component::ParentDir => drop(place.pop()),
            _ => {
                place.push(part);
                descended = true;
            }
        }
    }
    Some(place)
}

fn check_config(policy: &Policy, dir: &Path, old: &[u8], new: &[u8]) -> Result<(), String> {
    // Git would end a name or a value there.
    if new.contains(&0) {
        return Err("it holds a zero byte".into());
    }
    let new = GitConfig::parse(new).map_err(|line| format!("git cannot read line {line}"))?;
    let old = GitConfig::parse(old).unwrap_or_default();
    let [old, new] = [&old, &new].map(|config| {
        config.0.iter().filter(|set| !is_inert(policy, dir, set)).collect::<Vec<_>>()
    });
    // Order counts too: the last value of a key wins, and an include takes effect where it stands.
    if old == new {
        return Ok(());
    }
    let mut surplus = HashMap::<_, isize>::new();
    new.iter().for_each(|set| *surplus.entry(set).or_default() += 1);
    old.iter().for_each(|set| *surplus.entry(set).or_default() -= 1);
    let changed = new.iter().chain(&old).find(|set| surplus[set] != 0);
    let changes = |set: &&Setting| format!("it changes {}", show(&os::from_bytes(&set.name())));
    Err(changed.map_or("it reorders settings".into(), changes))
}

fn is_inert(policy: &Policy, dir: &Path, set: &Setting) -> bool {
    let name =
        format!("{}.{}{}", set.section, if set.subsection.is_some() { "*." } else { "" }, set.key);
    let value = set.value.as_deref().unwrap_or_default();
    match &*name {
        "core.worktree" => is_own_work_tree(policy, dir, value),
        // `ext::COMMAND` runs it, and any other `NAME::` runs a helper. A leading dash is an option.
        "remote.*.url"
        | "remote.*.pushurl"
        | "submodule.*.url"
        | "branch.*.remote"
        | "branch.*.pushremote"
        | "remote.pushdefault" => {
            let scheme = value
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
            !value.starts_with(b"-") && !value[scheme.count()..].starts_with(b"::")
        }
        // These go to `git merge`, where a strategy is a program.
        "branch.*.mergeoptions" => false,
        _ if set.section == "branch" => true,
        _ => {
            let matches = |key: &&str| {
                key.strip_suffix('*').map_or(name == *key, |start| name.starts_with(start))
            };
            INERT.iter().any(matches)
                || INERT_VALUES.iter().any(|(key, values)| {
                    name == *key && values.iter().any(|known| value == known.as_bytes())
                })
        }
    }
}

/// A checkout outside writes wherever `core.worktree` says, so it must be a folder that commands
/// can write already, and no part of a git directory. Only a submodule's is git's to choose.
fn is_own_work_tree(policy: &Policy, dir: &Path, value: &[u8]) -> bool {
    let Some(tree) = locate(dir, Path::new(&os::from_bytes(value))) else { return false };
    let config = |dir: &Path| {
        let verdict = policy.verdict_at(&dir.join("config"));
        verdict.rule.filter(|_| verdict.level == Level::Guarded(GitFile::Config))
    };
    let of_submodule =
        config(dir).is_some_and(|rule| rule.target.segments.contains(&Segment::AnyDepth));
    (of_submodule || dir == tree.join(".git") || policy.scopes().contains(&Target::path(&tree)))
        && policy.verdict_at(&tree.join(".git")).level == Level::Guarded(GitFile::Pointer)
        && !tree.ancestors().any(|dir| config(dir).is_some())
}
