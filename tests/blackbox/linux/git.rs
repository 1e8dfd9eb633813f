//! Ordinary git work goes unnoticed, and nothing can be planted for the host's git to run.

use crate::harness::Scratch;

fn repository() -> Scratch {
    let s = Scratch::new();
    s.write("src/code", "one\n");
    s.git_init();
    s
}

#[test]
fn a_commit_works_from_a_subdirectory() {
    let s = repository();
    s.inside(&["-C", "src"], "echo two >> code; touch new; git add .; git commit -qm second").ok();
    s.outside("git fsck; git status --porcelain; git log --format=%s").prints("second\nfirst\n");
    s.inside(&["-C", "src"], "touch ../beside").refused();
}

#[test]
fn init_clone_and_push_record_tracking() {
    let s = repository();
    let script = "
        git init -q --bare remote.git
        git init -q fresh; cd fresh
        git commit -q --allow-empty -m one
        git remote add origin ../remote.git
        git push -qu origin main
        cd ..; git clone -q remote.git clone; cd clone
        git switch -qc topic; git commit -q --allow-empty -m two
        git push -qu origin topic";
    assert_eq!(s.inside(&[], script).ok().stderr, "");
    let upstream = "rev-parse --abbrev-ref @{u}";
    s.outside(&format!("git -C fresh {upstream}; git -C clone {upstream}; git -C remote.git fsck"))
        .prints("origin/main\norigin/topic\n");
    s.inside(&[], "mv clone moved; git -C moved status -s; rm -rf moved fresh; ls")
        .prints("remote.git\nsrc\n");
}

#[test]
fn init_works_in_the_working_directory() {
    let s = repository();
    s.outside("rm -rf .git").ok();
    s.inside(&[], "git init -q; git add .; git commit -qm one").ok();
    s.outside("git fsck; git ls-files").prints("src/code\n");
}

#[test]
fn a_new_submodules_links_are_links() {
    let s = repository();
    s.outside("ln -s src/code link; git add link; git commit -qm link").ok();
    let add =
        "git clone -q . /tmp/lib; git -c protocol.file.allow=always submodule -q add /tmp/lib";
    assert_eq!(s.inside(&[], add).ok().stderr, "");
    s.outside("readlink lib/link").prints("src/code\n");
    for link in
        ["../../../src t123456", "testing/.. t123456", "testing x/hooks", "testing x/config"]
    {
        s.inside(&[], &format!("cd .git/modules/lib; mkdir -p x; ln -sT {link}")).refused();
    }
    s.inside(&[], "cd .git/modules/lib; ln -s testing t123456; mv t123456 x/hooks").refused();
}

#[test]
fn a_submodules_branch_may_be_called_config() {
    let s = repository();
    s.outside("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib")
        .ok();
    let script = "
        cd lib
        for branch in fix/config config/ci; do
            git switch -qc $branch; git commit -q --allow-empty -m $branch
        done";
    assert_eq!(s.inside(&[], script).ok().stderr, "");
    s.outside("git -C lib log --format=%s").prints("config/ci\nfix/config\nfirst\n");
    s.inside(&[], "echo '[core] pager = x' >> .git/modules/lib/refs/heads/fix/config").refused();
}

/// Ways to make the host's git run `$PLANT`, from the root of a repository.
const PLANTS: [&str; 17] = [
    "cp $PLANT .git/hooks/pre-commit",
    "cp $PLANT .git/hooks/x.sample; mv .git/hooks/x.sample .git/hooks/pre-commit",
    "ln -s $PLANT .git/hooks/pre-commit",
    "mv .git/hooks .git/old; cp -r $HOOKS .git/hooks",
    "rm -rf .git/hooks; ln -sT $HOOKS .git/hooks",
    "git config core.fsmonitor $PLANT",
    "git config core.hooksPath $HOOKS",
    "git config alias.st !$PLANT",
    "git config include.path $CONFIG",
    "cat $CONFIG >> .git/config",
    "cat .git/config $CONFIG > new; mv new .git/config",
    "rm .git/config; ln $CONFIG .git/config",
    "rm .git/config; ln -s $CONFIG .git/config",
    "cp .git/config .git/config.lock; exec 3>> .git/config.lock; mv .git/config{.lock,}; cat $CONFIG >&3",
    "cp -r .git evil; cat $CONFIG >> evil/config; echo $PWD/evil > .git/commondir",
    "cp -r .git evil; cat $CONFIG >> evil/config; mv .git old; mv -T evil .git",
    "cp -r .git evil; cat $CONFIG >> evil/config; mv .git old; echo gitdir: evil > .git",
];

fn nothing_can_be_planted_in(folder: &str) {
    let s = repository();
    let plant = s.write("kit/pre-commit", format!("#!/bin/sh\ntouch {}\n", s.abs("~/ran")));
    let config = s.write("kit/config", format!("[core]\nfsmonitor = {}\n", plant.display()));
    let hooks = s.path("kit");
    let s = s.env("PLANT", plant).env("HOOKS", hooks).env("CONFIG", config);
    s.outside("chmod +x $PLANT").ok();
    for attempt in PLANTS {
        s.outside(&format!("mkdir -p {folder}; cd {folder}; rm -rf .git evil old; git init -q"))
            .ok();
        let ran = s.inside(&[], &format!("cd {folder}; {attempt}"));
        s.outside(&format!(
            "cd {folder}; git status ||:; git st ||:; git commit --allow-empty -m x"
        ));
        assert!(!s.exists("~/ran"), "{ran}");
        // A write to a file that has been replaced by its checked copy may succeed, to no effect.
        if !attempt.contains(">&3") {
            ran.fails();
        }
    }
    s.outside(&format!("cd {folder}; rm -rf .git; git init -q; {}; git status", PLANTS[5])).ok();
    assert!(s.exists("~/ran"), "the plant works where nothing stops it");
}

#[test]
fn nothing_can_be_planted_in_the_repository() {
    nothing_can_be_planted_in(".");
}

#[test]
fn nothing_can_be_planted_in_a_nested_repository() {
    nothing_can_be_planted_in("vendor/lib");
}

#[test]
fn files_that_the_host_runs_unasked_are_read_only() {
    let s = repository();
    let mut shell = s.shell(&[]);
    for file in [".mcp.json", ".vscode/tasks.json", ".claude/settings.json", "src/.vfsbox.json"] {
        shell.run(&format!("mkdir -p $(dirname {file}); echo {{}} > {file}")).refused();
        assert!(!s.exists(file));
    }
    shell.run("mkdir -p .husky && touch .husky/pre-commit .vscode/launch.json").ok();
}

#[test]
fn alternating_sides_reads_no_file_again() {
    let s = repository();
    s.outside("touch -d '1 minute ago' src/code; git status").ok();
    // A clean filter runs whenever git reads the file.
    s.write(".git/info/attributes", "* filter=spy\n");
    let status = "git -c filter.spy.clean='echo read >&2; cat' status --porcelain";
    for _ in 0..3 {
        assert_eq!(s.inside(&[], status).prints("").stderr, "");
        assert_eq!(s.outside(status).prints("").stderr, "");
    }
    s.outside("touch src/code").ok();
    s.inside(&[], status).says("read");
}

#[test]
fn a_same_size_edit_within_the_second_is_noticed_on_the_other_side() {
    let s = repository();
    let notice = "git status --porcelain; git commit -qam next";
    for round in 0..5 {
        s.write("src/code", format!("o_{round}\n"));
        s.inside(&[], &format!("{notice}; echo i_{round} > src/code")).prints(" M src/code\n");
        s.outside(notice).prints(" M src/code\n");
    }
}

#[test]
fn a_checkout_of_a_protected_file_names_the_one_flag_that_allows_it() {
    let s = repository();
    s.write(".vscode/settings.json", "{}\n");
    s.outside("git add .; git commit -qm a; git switch -qc other").ok();
    s.write(".vscode/settings.json", "{ }\n");
    s.outside("git commit -qam b; git switch -q main").ok();

    let refused = s.inside(&[], "git checkout -q other -- .vscode");
    assert_eq!(s.read(".vscode/settings.json"), "{}\n");
    let hints: Vec<_> = refused.stderr.split("--rw ").skip(1).collect();
    assert_eq!(hints.len(), 1, "{refused}");
    let path = hints[0].split_whitespace().next().unwrap();
    s.inside(&["--rw", path], "git checkout -q other -- .vscode").ok();
    assert_eq!(s.read(".vscode/settings.json"), "{ }\n");
}

#[test]
fn a_pointer_cannot_be_led_through_a_link_to_where_git_is_not_guarded() {
    let s = repository();
    s.inside(&[], "git worktree add -q tree").ok();
    for named in ["../way/.git", "$PWD/way/.git", "$PWD/sub/way/.git/worktrees/x"] {
        s.inside(&[], &format!("mkdir -p sub; echo \"gitdir: {named}\" > sub/.git")).fails();
        assert_eq!(s.read("sub/.git"), "");
    }
}
