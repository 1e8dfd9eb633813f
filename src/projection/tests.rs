//! The provider between two real folders. The tests play ProjFS, and give its notices in its order.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Fault, Layout, Provider, abandoned};
use crate::policy::{Effect, GitFile, Policy, Reason, Rule, Source, Target};
use crate::resolve::canonical;

#[cfg(windows)]
use vfsbox_windows::path_of;

#[cfg(target_os = "linux")]
fn path_of(file: &File) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)))
}

const NPMRC: &str = "registry=https://npm.example/\n//npm.example/:_authToken=hunter2\n";

struct Run {
    provider: Provider,
    host: PathBuf,
    keep: PathBuf,
    _scratch: TempDir,
}

fn rule(target: Target, effect: Effect) -> Rule {
    Rule::new(target, effect, Source::User)
}

fn anywhere(pattern: &str, effect: Effect) -> Rule {
    rule(Target::anywhere().join(pattern).unwrap().remove(0), effect)
}

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn reason<T>(result: Result<T, Fault>) -> Reason {
    result.err().expect("it was allowed").denial.expect("it was not logged").reason
}

impl Run {
    fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let [host, view, keep] =
            ["host", "view", "keep"].map(|dir| canonical(scratch.path()).join(dir));
        for file in ["app/a", "app/.env", "app/private/key", "docs/guide", "hidden/x"] {
            write(&host.join(file), "old");
        }
        write(&host.join(".npmrc"), NPMRC);
        write(&host.join("app/.git/config"), "[core]\n");
        let at = |path, effect| rule(Target::path(host.join(path)), effect);
        let rules = vec![
            at("app", Effect::Write),
            at("app/private", Effect::Deny),
            at("docs", Effect::Read),
            at(".npmrc", Effect::Blank),
            anywhere(".env", Effect::Deny),
            anywhere(".git/config", Effect::Guard(GitFile::Config)),
        ];
        let policy = Arc::new(Policy::new(rules, [host.join("app")]));
        let layout = Layout::new(&policy, &view, Vec::new());
        let provider = Provider::new(policy, layout, &keep.join("run"), path_of).unwrap();
        Self { provider, host, keep, _scratch: scratch }
    }

    /// The path that ProjFS gives for a name under the host's folder.
    fn at(&self, name: &str) -> PathBuf {
        self.provider.layout.in_view(&self.host.join(name)).unwrap()
    }

    fn in_view(&self, name: &str) -> PathBuf {
        self.provider.layout.root().join(self.at(name))
    }

    fn on_host(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.host.join(name)).ok()
    }

    fn list(&self, name: &str) -> Vec<String> {
        let entries = self.provider.list(&self.at(name)).unwrap();
        let mut names: Vec<_> = entries
            .iter()
            .map(|entry| entry.path.file_name().unwrap().display().to_string())
            .collect();
        names.sort();
        names
    }

    fn read(&self, name: &str) -> Result<String, Fault> {
        let entry = self.provider.describe(&self.at(name))?;
        let mut content = String::new();
        self.provider.read(&self.at(name))?.read_to_string(&mut content)?;
        assert_eq!(entry.metadata.len(), content.len() as u64);
        write(&self.in_view(name), &content);
        Ok(content)
    }

    /// Writes a file, with no veto asked, and leaves it open.
    fn start_writing(&self, name: &str, content: &str) {
        write(&self.in_view(name), content);
        self.provider.touched(&self.at(name)).unwrap();
    }

    fn write(&self, name: &str, content: &str) -> Result<(), Fault> {
        self.start_writing(name, content);
        self.provider.written(&self.at(name))
    }

    fn mkdir(&self, name: &str) {
        fs::create_dir_all(self.in_view(name)).unwrap();
        self.provider.written(&self.at(name)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.in_view(name)).unwrap();
        self.provider.removed(&self.at(name)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), Fault> {
        self.provider.may_rename(&self.at(from), &self.at(to), self.in_view(from).is_dir())?;
        fs::rename(self.in_view(from), self.in_view(to)).unwrap();
        self.provider.renamed(&self.at(from), &self.at(to))
    }

    /// The content of each change that was not saved; empty for one that has none.
    fn unsaved(&self) -> Vec<String> {
        let content = |kept: PathBuf| fs::read_to_string(kept).unwrap();
        self.provider
            .finish()
            .into_iter()
            .map(|left| left.kept.map(content).unwrap_or_default())
            .collect()
    }
}

#[test]
fn only_granted_names_are_shown_and_only_readable_content_is_served() {
    let run = Run::new();
    assert_eq!(run.provider.list(Path::new("")).unwrap().len(), 1);
    assert_eq!(run.list(""), [".npmrc", "app", "docs"]);
    assert_eq!(run.list("app"), [".env", ".git", "a", "private"]);
    assert_eq!(run.read("app/a").unwrap(), "old");
    assert_eq!(reason(run.read("app/.env")), Reason::Denied);
    assert_eq!(reason(run.provider.list(&run.at("app/private"))), Reason::Denied);
    assert_eq!(run.read("hidden/x").unwrap_err().error.kind(), ErrorKind::NotFound);
    assert_eq!(reason(run.read("hidden/x")), Reason::NotGranted);
    assert!(run.read("hidden/missing").unwrap_err().denial.is_none());

    let npmrc = run.read(".npmrc").unwrap();
    assert!(npmrc.contains("registry=https://npm.example/") && !npmrc.contains("hunter2"));
    let is_closed = |name| run.provider.describe(&run.at(name)).unwrap().is_closed;
    assert_eq!(["", "docs", "app/private", "app"].map(is_closed), [true, true, true, false]);
}

#[test]
fn no_other_spelling_reaches_a_denied_name() {
    let run = Run::new();
    for name in [".ENV", ".env.", ".env ", ".env::$DATA", "nul", "../hidden/x"] {
        let path = run.at("app").join(name);
        assert!(run.provider.read(&path).is_err(), "{name}");
        assert!(run.provider.may_write(&path).is_err(), "{name}");
    }
}

#[test]
fn each_veto_asks_the_policy() {
    let run = Run::new();
    assert_eq!(reason(run.provider.may_write(&run.at("docs/guide"))), Reason::ReadOnly);
    assert_eq!(reason(run.provider.may_remove(&run.at("app/.env"))), Reason::Denied);
    run.read("app/a").unwrap();
    assert_eq!(reason(run.rename("app/a", "app/.env")), Reason::Denied);
    assert_eq!(reason(run.rename("app/.env", "app/b")), Reason::Denied);
    run.mkdir("app/made");
    let outwards = run.provider.may_rename(&run.at("app/a"), Path::new(""), false);
    for refused in [outwards, run.rename("app/made", "app/made/.git")] {
        assert_eq!(refused.unwrap_err().error.kind(), ErrorKind::CrossesDevices);
    }
}

#[test]
fn changes_reach_the_host_as_they_are_made() {
    let run = Run::new();
    run.read("app/a").unwrap();
    run.write("app/a", "first").unwrap();
    run.write("app/a", "second").unwrap();
    assert_eq!(run.on_host("app/a").unwrap(), "second");

    run.mkdir("app/d");
    run.mkdir("app/d/sub");
    run.write("app/d.txt", "beside").unwrap();
    run.rename("app/a", "app/d/sub/a").unwrap();
    run.rename("app/d", "app/e").unwrap();
    assert_eq!(run.on_host("app/e/sub/a").unwrap(), "second");
    assert_eq!(run.list("app"), [".env", ".git", "d.txt", "e", "private"]);

    run.remove("app/d.txt");
    assert_eq!(run.on_host("app/d.txt"), None);
    run.start_writing("app/e/sub/a", "never closed");
    assert!(run.unsaved().is_empty());
    assert_eq!(run.on_host("app/e/sub/a").unwrap(), "never closed");
    assert!(!run.provider.needs_view() && !run.keep.join("run").exists());
}

#[test]
fn what_no_veto_stopped_is_refused_and_kept_aside() {
    let run = Run::new();
    run.mkdir("app/d");
    assert_eq!(reason(run.write("app/d/.env", "one")), Reason::Denied);
    assert_eq!(reason(run.write("docs/guide", "two")), Reason::ReadOnly);
    assert_eq!(run.unsaved(), ["one", "two"]);
    assert_eq!(
        (run.on_host("app/d/.env"), run.on_host("docs/guide").unwrap()),
        (None, "old".into())
    );
}

#[test]
fn gits_config_is_checked_when_renamed_and_again_when_saved() {
    let run = Run::new();
    let (inert, runs) = ("[core]\n\tbare = false\n", "[core]\n\tfsmonitor = ./x\n");
    run.read("app/.git/config").unwrap();
    run.write("app/.git/config.lock", inert).unwrap();
    run.rename("app/.git/config.lock", "app/.git/config").unwrap();
    run.write("app/.git/config.lock", runs).unwrap();
    let refused = run.rename("app/.git/config.lock", "app/.git/config").unwrap_err();
    assert!(refused.denial.unwrap().detail.unwrap().contains("fsmonitor"));
    assert!(run.write("app/.git/config", runs).is_err());
    assert_eq!(run.on_host("app/.git/config").unwrap(), inert);
}

#[test]
fn a_conflict_loses_neither_version() {
    let run = Run::new();
    for name in ["app/edited", "app/gone", "app/removed"] {
        write(&run.host.join(name), "old");
        run.read(name).unwrap();
    }
    for name in ["app/edited", "app/made", "app/removed"] {
        write(&run.host.join(name), "outside");
    }
    fs::remove_file(run.host.join("app/gone")).unwrap();

    for name in ["app/edited", "app/gone", "app/made"] {
        assert!(run.write(name, name).is_err(), "{name}");
    }
    run.remove("app/removed");
    assert_eq!(run.unsaved(), ["", "app/edited", "app/gone", "app/made"]);
    for name in ["app/edited", "app/made", "app/removed"] {
        assert_eq!(run.on_host(name).unwrap(), "outside");
    }
    assert_eq!(run.list("app"), [".env", ".git", "a", "edited", "made", "private", "removed"]);
}

#[test]
fn a_rename_that_cannot_be_saved_leaves_the_old_name() {
    let run = Run::new();
    run.read("app/a").unwrap();
    write(&run.host.join("app/b"), "outside");
    assert!(run.rename("app/a", "app/b").is_err());
    assert_eq!([run.on_host("app/a").unwrap(), run.on_host("app/b").unwrap()], ["old", "outside"]);
}

#[test]
fn a_placeholder_is_not_filled_from_a_file_that_has_changed() {
    let run = Run::new();
    run.provider.describe(&run.at("app/a")).unwrap();
    write(&run.host.join("app/a"), "much longer");
    assert!(run.provider.read(&run.at("app/a")).is_err());
}

#[test]
fn the_next_run_rescues_what_a_killed_run_had_not_saved() {
    let run = Run::new();
    run.write("app/saved", "whole").unwrap();
    run.write("app/reopened", "whole").unwrap();
    write(&run.in_view("app/reopened"), "whole and more");
    run.read("app/a").unwrap();
    run.start_writing("app/a", "half");
    assert!(abandoned(&run.keep, path_of).is_empty(), "a live run is left alone");

    let Run { provider, host, keep, _scratch } = run;
    drop(provider);
    let mut journal = File::options().append(true).open(keep.join("run/journal")).unwrap();
    io::Write::write_all(&mut journal, b"[{\"cut").unwrap();
    drop(journal);
    // A child that another test is starting shares the lock until it has executed its program.
    let dead = std::iter::repeat_with(|| abandoned(&keep, path_of)).take(10_000).flatten().next();
    let kept = dead.unwrap().kept.into_iter().map(|copy| fs::read_to_string(copy).unwrap());
    assert_eq!(kept.collect::<Vec<_>>(), ["half", "whole and more"]);
    assert_eq!(fs::read_to_string(host.join("app/a")).unwrap(), "old");
    assert!(abandoned(&keep, path_of).is_empty());
}

#[cfg(unix)]
#[test]
fn no_link_is_followed_on_either_side() {
    use std::os::unix::fs::symlink;
    let run = Run::new();
    symlink(run.host.join("hidden"), run.host.join("app/out")).unwrap();
    assert!(!run.list("app").contains(&"out".into()) && run.read("app/out/x").is_err());
    assert!(run.write("app/out/x", "through").is_err());

    run.mkdir("app/d");
    fs::remove_dir(run.in_view("app/d")).unwrap();
    symlink(run.host.join("hidden"), run.in_view("app/d")).unwrap();
    assert!(run.provider.written(&run.at("app/d/x")).is_err());
    assert_eq!(run.unsaved(), ["", "", "through"]);
    assert_eq!((run.on_host("app/d/x"), run.on_host("hidden/x").unwrap()), (None, "old".into()));
}

#[test]
fn paths_move_into_the_view_except_in_trees_that_no_rule_can_hide() {
    let run = Run::new();
    let (system, policy) = (run.host.join("docs"), &run.provider.policy);
    let layout = Layout::new(policy, run.provider.layout.root(), vec![system.clone()]);
    let path =
        |first: PathBuf| std::env::join_paths([first, system.join("bin"), "rel".into()]).unwrap();
    assert_eq!(layout.inside_list(&path(run.host.join("app"))), path(run.in_view("app")));
    assert_eq!(layout.inside_list("say \"a;b\"".as_ref()), "say \"a;b\"");

    assert_eq!(Layout::unenforceable(policy, std::slice::from_ref(&system)), None);
    let pattern = Target::path(&run.host).join("*/secret").unwrap().remove(0);
    for target in [Target::path(system.join("guide")), Target::path(&run.host), pattern] {
        let policy = Policy::new(vec![rule(target, Effect::Deny)], None::<&Path>);
        assert_eq!(
            Layout::unenforceable(&policy, std::slice::from_ref(&system)),
            policy.rules().first()
        );
    }
}
