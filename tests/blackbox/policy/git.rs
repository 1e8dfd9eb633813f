//! Repositories, worktrees, submodules and git's configuration, with git itself.

use crate::harness::Scratch;

fn repository() -> Scratch {
    let user = Scratch::new();
    user.write("sub/file", "1\n");
    user.git_init();
    user
}

/// Does a day's work from `dir`, and checks the result from outside.
#[track_caller]
fn everyday_git_works_from(user: &Scratch, dir: &str) {
    let remote = user.abs("~/remote.git");
    user.outside(&format!("git clone -q --bare . {remote}; git -C {dir} remote add up {remote}"))
        .ok();
    let script = "echo 2 > new; git add new; git commit -qm second; git branch side
        echo 3 >> new; git stash -q; git stash pop -q; git commit -qam third
        git checkout -q side; echo 4 > other; git add other; git commit -qm fourth
        git rebase -q @{-1}; git gc -q; git fetch -q up; git status --short; cat new";
    let ran = user.inside(&["-C", dir, "--ro", &remote], script).prints("2\n3\n");
    assert_eq!(ran.stderr, "");
    let verify =
        format!("cd {dir}; git fsck --strict >&2; git log -3 --format=%s; git status --short");
    user.outside(&verify).prints("fourth\nthird\nsecond\n");
}

#[test]
fn git_works_from_the_root() {
    everyday_git_works_from(&repository(), ".");
}

#[test]
fn git_works_from_a_subdirectory_and_the_rest_is_read_only() {
    let user = repository();
    user.gets(&["-C", "sub"], &["rw sub/a", "ro a", "rw .git/index", "ro .git/hooks/pre-commit"]);
    user.gets(&["-C", "sub", "--ro", "."], &["ro sub/a", "ro .git/index"]);
    everyday_git_works_from(&user, "sub");
}

#[test]
fn a_grant_of_the_hooks_folder_opens_those_hooks_alone() {
    let user = repository();
    user.outside("git init -q nested").ok();
    let others = "ro nested/.git/hooks/pre-push";
    user.gets(&["--rw", ".git/hooks"], &["rw .git/hooks/pre-push", others]);
    user.gets(&["--rw", ".git"], &["ro .git/hooks/pre-push"]);
    user.inside(&["--rw", ".git/hooks"], "git config core.fsmonitor evil").fails();
}

#[test]
fn git_works_from_a_linked_worktree() {
    let user = repository();
    user.outside("git worktree add -q ../linked").ok();
    user.gets(
        &["-C", "../linked"],
        &["-- sub/file", "rw .git/objects", "ro .git/hooks/pre-commit"],
    );
    everyday_git_works_from(&user, "../linked");
    user.inside(&["-C", "../linked"], "git config core.fsmonitor evil").fails();
}

#[test]
fn git_works_from_a_submodule() {
    let user = repository();
    user.outside(
        "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib deps/lib",
    )
    .ok();
    user.gets(
        &["-C", "deps/lib"],
        &["-- .git/config", "ro .git/modules/deps/lib/hooks/pre-commit"],
    );
    everyday_git_works_from(&user, "deps/lib");
    user.inside(&["-C", "deps/lib"], "git config core.fsmonitor evil").fails();
}

#[test]
fn commits_carry_the_identity_from_an_include_of_the_xdg_config() {
    let user = Scratch::new();
    let config = user.abs("~/xdg");
    let user = user.env("XDG_CONFIG_HOME", config);
    user.write(
        "~/xdg/git/config",
        "[include]\npath = ../../dotfiles/git\n[core]\nexcludesFile = ~/ignored\n",
    );
    user.write("~/dotfiles/git", "[user]\nname = Ada\n[includeIf \"gitdir:~/\"]\npath = ~/work\n");
    user.write("~/work", "[user]\nemail = ada@example.com\n[http]\nextraHeader = hunter2\n");
    user.write("~/ignored", "*.o\n");
    user.outside("git init -q; touch a a.o").ok();
    let script = "git add .; git commit -qm a; git log --format='%an %ae'; git ls-files; ! git config -l | grep hunter2";
    user.inside(&[], script).prints("Ada ada@example.com\na\n");
}

#[test]
fn a_pointer_to_someone_elses_repository_grants_nothing() {
    let user = Scratch::new();
    user.outside("git init -q ~/victim; cd ~/victim; git -c user.name=a -c user.email=a@a commit -qm a --allow-empty; git worktree add -q ../theirs").ok();
    user.write("fake/worktrees/a/gitdir", user.abs(".git"));
    user.write("fake/worktrees/a/commondir", user.abs("~/victim/.git"));
    for named in ["~/victim/.git", "~/victim/.git/worktrees/theirs", "fake/worktrees/a"] {
        user.write(".git", format!("gitdir: {}\n", user.abs(named)));
        user.gets(&[], &["-- ~/victim/.git/HEAD", "-- ~/victim/.git/worktrees/theirs/HEAD"]);
        user.notes(&[], "does not point back");
    }
    user.outside("rm .git; ln -s ~/victim/.git .git").ok();
    user.gets(&[], &["-- ~/victim/.git/HEAD"]);
}

#[test]
fn a_sibling_worktree_survives_pruning_and_shows_only_its_pointer() {
    let user = repository();
    user.write("~/other/.git", "private");
    user.outside("git worktree add -q ../sibling").ok();
    user.inside(&[], "git worktree prune; git gc -q --prune=now; ls -A ../sibling")
        .prints(".git\n");
    user.outside("git -C ../sibling status --short").prints("");
    user.write(".git/worktrees/made/gitdir", user.abs("~/other/.git"));
    user.gets(&[], &["ro ~/sibling/.git", "-- ~/other/.git"]);
}

#[test]
fn what_the_repositorys_config_includes_is_read_only() {
    let user = repository();
    user.outside("git config include.path ../common.gitconfig; mkdir .git/worktrees; mkfifo .git/config.worktree").ok();
    user.gets(&[], &["ro common.gitconfig"]);
}

#[test]
fn what_a_hook_links_to_is_read_only() {
    let user = repository();
    user.link(".git/hooks/pre-commit", "../../scripts/lint");
    user.gets(&[], &["ro scripts/lint", "rw scripts/build"]);
    user.outside("rm -r .git/hooks; ln -s ../hooks .git/hooks").ok();
    user.outside("git config --global core.hooksPath ~/hooks").ok();
    user.gets(&["--rw", "~"], &["ro hooks/pre-push", "ro ~/hooks/pre-push"]);
}
