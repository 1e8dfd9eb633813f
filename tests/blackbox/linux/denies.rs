//! A rule holds by name, whatever happens to the files, and every refusal is on record.

use std::fs;

use super::support::SECRET;
use crate::harness::{Run, Scratch};

#[test]
fn a_deny_survives_replacement_by_rename() {
    let s = Scratch::new();
    s.write(".env", SECRET);
    let mut shell = s.shell(&["--deny", ".env"]);
    shell.run("cat .env").refused();
    let draft = s.write("draft", SECRET);
    shell.run("cat draft").prints(SECRET);
    fs::rename(draft, s.path(".env")).unwrap();
    shell.run("cat .env").refused();
    shell.sees("ls -A", ".env\n");
    shell.run("cat .env").refused();
}

#[test]
fn a_pattern_covers_files_made_after_the_launch() {
    let s = Scratch::new();
    let mut shell = s.shell(&["--deny", "*.pem"]);
    s.write("certs/outside.pem", SECRET);
    shell.sees("ls certs", "outside.pem\n");
    shell.run("cat certs/outside.pem").refused();
    for way in ["echo x >", "mkdir", "mkfifo", "ln -s x", "touch x; mv x", "touch x; ln x"] {
        shell.run(&format!("{way} certs/inside.pem")).refused();
        assert!(!s.exists("certs/inside.pem"), "{way}");
    }
}

#[test]
fn denying_a_missing_file_plants_nothing() {
    let s = Scratch::new();
    s.write("main.c", "");
    let unchanged = || drop(s.outside("ls -A").prints("main.c\n"));
    let mut shell = s.shell(&["--deny", ".env"]);
    shell.run("ls -A").prints("main.c\n");
    shell.run("echo x > .env").refused();
    unchanged();
    shell.finish();
    unchanged();
    drop(s.shell(&["--deny", ".env"]));
    unchanged();

    let mut shell = s.shell(&["--deny", ".env"]);
    s.write(".env", SECRET);
    shell.sees("ls -A", ".env\nmain.c\n");
    shell.run("cat .env").refused();
}

#[test]
fn moves_and_links_do_not_get_around_a_deny() {
    let s = Scratch::new();
    s.write("config/key", SECRET);
    s.write("prepared/key", "forged\n");
    for attempt in [
        "mv config away; cat away/key",
        "mv -T prepared config",
        "rm -r config",
        "mv prepared/key config/key",
        "mv config/key key; cat key",
        "ln config/key hard; cat hard",
        "ln -f prepared/key config/key",
        "ln -s config/key soft; cat soft",
        "ln -s config folder; cat folder/key",
        "ln -sf ../prepared/key config/key",
        "cat /proc/self/cwd/config/key",
        "cat /proc/self/root/$PWD/config/key",
        "cat prepared/../config/./key",
    ] {
        let ran = s.inside(&["--deny", "config/key"], attempt).fails();
        assert!(!ran.stdout.contains(SECRET), "{ran}");
        assert_eq!(s.read("config/key"), SECRET, "{attempt}");
    }
    let exchange = "print(errno_of(lambda: checked(libc.renameat2(-100, b'prepared', -100, b'config', 2))) != 'ok')";
    s.python(&["--deny", "config/key"], exchange).run().prints("True\n");
    assert_eq!(s.read("config/key"), SECRET);
}

#[test]
fn the_missing_parent_of_a_denied_name_cannot_be_prepared() {
    let s = Scratch::new();
    s.write("prepared/key", "forged\n");
    for attempt in ["mv prepared config", "ln -sT prepared config"] {
        s.inside(&["--deny", "config/key"], attempt).fails();
        assert!(!s.exists("config/key"), "{attempt}");
    }
}

#[test]
fn a_denied_file_keeps_its_stat_and_refuses_everything_else() {
    let s = Scratch::new();
    s.write("key", SECRET);
    s.write("vault/key", SECRET);
    let stat = "stat -c '%n %i %s %a %y %z' key vault";
    let before = s.outside(stat).ok().stdout;
    let mut shell = s.shell(&["--deny", "key", "--deny", "vault"]);
    shell.run(stat).prints(&before);
    for attempt in [
        "cat key",
        "echo x >> key",
        "truncate -s 0 key",
        "chmod 600 key",
        "touch -c key",
        "rm -f key",
        "setfattr -n user.a key",
        "ls vault",
        "cd vault",
        "stat vault/key",
        "stat vault/missing",
        "rmdir vault",
    ] {
        shell.run(attempt).refused();
    }
    shell.run("test -r key || test -w key").fails();
    s.outside(stat).prints(&before);
}

#[test]
fn a_read_only_file_refuses_every_kind_of_change() {
    let s = Scratch::new();
    s.write("docs/file", "text\n");
    let stat = "stat -c '%n %h %s %a %y %z' docs docs/*";
    let before = s.outside(stat).ok().stdout;
    let script = "
os.chdir('docs')
fd = os.open('file', os.O_RDONLY)
for call, *args in [
    (os.open, 'file', os.O_WRONLY), (os.open, 'file', os.O_RDONLY | os.O_TRUNC),
    (os.open, 'new', os.O_RDONLY | os.O_CREAT), (os.open, '.', os.O_WRONLY | os.O_TMPFILE),
    (os.open, f'/proc/self/fd/{fd}', os.O_RDWR), (os.truncate, 'file', 0), (os.chmod, fd, 0o600),
    (os.utime, fd), (os.setxattr, fd, 'user.a', b''), (os.removexattr, 'file', 'user.a'),
    (os.unlink, 'file'), (os.rename, 'file', '../out'), (os.mkdir, 'new'), (os.mkfifo, 'new'),
    (os.symlink, 'file', 'new'),
]:
    assert errno_of(call, *args) == 'EACCES', (call, args, errno_of(call, *args))
print(errno_of(os.link, 'file', '../out'), os.access('file', os.W_OK), os.read(fd, 9))";
    s.python(&["--ro", "docs"], script).run().prints("EXDEV False b'text\\n'\n");
    s.outside(stat).prints(&before);
}

#[test]
fn a_denied_link_covers_its_target_and_cannot_be_replaced() {
    let s = Scratch::new();
    s.write("real/secret", SECRET);
    s.outside("ln -s real/secret hop; ln -s hop .env").ok();
    for attempt in ["cat .env", "cat real/secret", "rm .env", "ln -sfn x hop", "mv real away"] {
        s.inside(&["--deny", ".env"], attempt).refused();
    }
    assert_eq!(s.read(".env"), SECRET);
}

#[test]
fn a_literal_deny_covers_the_other_hard_links_of_its_file() {
    let s = Scratch::new();
    s.write("key", format!("# {SECRET}"));
    s.outside("ln key alias; mkdir -p nested/.git").ok();
    let set = "python3 -c \"import os; os.setxattr('alias', 'user.a', b'')\"";
    let copy_in = "mv alias nested/.git/config";
    for attempt in ["cat alias", "chmod 666 alias", "touch -c alias", "ln alias more", set, copy_in]
    {
        s.inside(&["--deny", "key"], attempt).refused();
    }
    s.inside(&["--deny", "key"], "ls -l alias; test ! -r alias; rm alias").ok();
}

#[test]
fn a_writable_name_lends_no_rights_to_a_read_only_name_of_the_same_file() {
    let s = Scratch::new();
    s.write("open", "text\n");
    s.outside("mkdir frozen; ln open frozen/file").ok();
    s.inside(&["--ro", "frozen"], "echo one >> open; echo two >> frozen/file").refused();
    s.inside(&["--ro", "frozen"], "cat frozen/file; echo three >> open").ok();
    assert_eq!(s.read("open"), "text\none\nthree\n");
}

#[test]
fn a_handle_loses_the_rights_that_its_file_lost_by_a_rename() {
    let s = Scratch::new();
    s.write("folder/file", "");
    let mut shell = s.shell(&["--deny", "vault", "--deny", "*.pem"]);
    shell.run("exec 3>>draft 4<folder; echo one >&3").ok();
    s.outside("mv draft key.pem; mv folder vault").ok();
    s.write("vault/key", SECRET);
    shell.sees("ls", "key.pem\nvault\n");
    shell.run("echo two >&3").fails();
    shell.run("cat /proc/self/fd/3").fails();
    shell.run("cat /proc/self/fd/4/key").fails();
    assert_eq!(s.read("key.pem"), "one\n");
}

#[test]
fn a_link_gives_no_access_to_its_target_and_the_record_names_the_target() {
    let s = Scratch::new();
    s.write("~/notes/diary", SECRET);
    s.outside("ln -s ~/notes/diary link").ok();
    s.inside(&[], "cat link").hidden();
    let records = s.denials();
    let named = |record: &serde_json::Value| record["path"] == s.abs("~/notes/diary");
    assert!(records.iter().any(named), "{records:#?}");
}

#[test]
fn a_denied_tracked_file_is_neither_changed_nor_deleted_for_git() {
    let s = Scratch::new();
    s.write(".env", SECRET);
    s.write("code", "one\n");
    // Git reads a file that is as young as its index.
    s.outside("touch -d '1 minute ago' .env").ok();
    s.git_init();
    s.inside(&["--deny", ".env"], "echo two >> code; git status --porcelain; git commit -qam two")
        .prints(" M code\n");
    s.outside("git show --format= --name-status; git ls-files").prints("M\tcode\n.env\ncode\n");
}

#[test]
fn a_refused_write_is_an_error_and_a_record() {
    let s = Scratch::new();
    s.mkdir("vault");
    for (path, reason) in [("vault/new", "denied"), ("~/new", "not-granted")] {
        let ran = s.inside(&["--deny", "vault"], &format!("echo x > {path}")).refused();
        ran.says("refused");
        let record = s.denial(path);
        assert_eq!((&record["access"], &record["reason"]), (&"write".into(), &reason.into()));
        assert!(!s.exists(path));
    }
}

#[test]
fn repeats_from_a_grandchild_are_one_record_with_the_full_path() {
    let s = Scratch::new();
    s.write("~/.config/app/x.toml", SECRET);
    let reads = "for _ in {1..1000}; do : < ~/.config/app/x.toml; done 2>/dev/null; true";
    s.inside(&[], &format!("sh -c 'bash -c \"$0\"; true' '{reads}'; true")).ok();
    let mut records = s.denials();
    records.retain(|record| record["path"].as_str().unwrap().contains("/.config"));
    assert_eq!(records.len(), 1, "{records:#?}");
    assert_eq!(records[0]["path"], s.abs("~/.config/app/x.toml"));
    assert_eq!((&records[0]["count"], &records[0]["program"]), (&1000.into(), &"bash".into()));
}

#[test]
fn each_run_in_a_warm_view_logs_its_own_refusals() {
    let s = Scratch::new();
    s.write(".env", SECRET);
    s.write("~/diary", SECRET);
    let mut bystander = s.shell(&["--deny", ".env"]);
    bystander.run("ls").ok();
    for _ in 0..3 {
        s.inside(&["--deny", ".env"], "cat .env ~/diary ~/missing").refused();
        assert_eq!(s.denial(".env")["count"], 1);
        assert_eq!(s.denial("~/diary")["count"], 1);
        assert!(s.denials().iter().all(|record| record["path"] != s.abs("~/missing")));
    }
    assert_eq!(bystander.finish().stderr, "");
}

#[test]
fn a_grant_of_one_file_follows_its_name() {
    let s = Scratch::new();
    s.write("~/app/state", "one\n");
    s.write("~/app/other", SECRET);
    let mut shell = s.shell(&["--rw", &s.abs("~/app/state")]);
    shell.run("ls ~/app; cat ~/app/state").prints("state\none\n");
    s.outside("echo two > ~/app/new; mv ~/app/new ~/app/state").ok();
    shell.run("echo three >> ~/app/state; cat ~/app/state").prints("two\nthree\n");
    shell.run("touch ~/app/state.tmp").refused();
}

#[test]
fn creating_a_missing_grant_adds_nothing_to_a_running_command() {
    let s = Scratch::new();
    let mut shell = s.shell(&["--rw", &s.abs("~/later")]);
    s.write("~/later/file", SECRET);
    s.write("marker", "");
    shell.sees("ls", "marker\n");
    shell.run("cat ~/later/file").hidden();
}

#[test]
fn a_folder_moves_whole_between_equal_rules_and_is_copied_between_unequal_ones() {
    let s = Scratch::new();
    s.write("a/key.pem", SECRET);
    s.write("b/file", "text\n");
    s.mkdir("data");
    s.mkdir("~/other");
    let script = "
print(errno_of(os.rename, 'a', 'moved'), errno_of(open, 'moved/key.pem'))
print(errno_of(os.rename, 'b', 'data/b') != 'ok')
other = os.path.expanduser('~/other/')
print(errno_of(os.link, 'b/file', other + 'link'), errno_of(os.rename, 'b/file', other + 'file'))";
    let flags = ["--deny", "*.pem", "--deny", "data/*/file", "--rw", &s.abs("~/other")];
    s.python(&flags, script).run().prints("ok EACCES\nTrue\nok ok\n");
}
