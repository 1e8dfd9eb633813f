//! What tools take for granted.

use super::support::SECRET;
use crate::harness::{Run, Scratch};

#[test]
fn a_venv_on_the_path_can_be_created_used_and_deleted() {
    let s = Scratch::new();
    let path = format!("{}:/usr/bin:/bin", s.abs(".venv/bin"));
    let s = s.env("PATH", path);
    s.inside(&[], "python3 -m venv --without-pip .venv").ok();
    s.inside(&[], "python -c 'import sys; print(sys.prefix)'").prints(&(s.abs(".venv") + "\n"));
    s.inside(&[], "touch -h .venv/bin/python3; mv .venv/bin/python{3,9}; rm -r .venv").ok();
    assert!(!s.exists(".venv"));
}

#[test]
fn here_documents_and_mktemp_work() {
    // Bash passes a short document through a pipe, and a long one through a file.
    let script = "wc -l <<END\n$(seq 50000)\nEND\nf=$(mktemp); echo x > $f; mv $f kept; mktemp -d >/dev/null";
    let s = Scratch::new();
    s.inside(&[], script).prints("50000\n");
    assert_eq!(s.read("kept"), "x\n");
}

#[test]
fn tmp_is_private_and_lasts_from_one_command_to_the_next() {
    let s = Scratch::new();
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let own = format!("/tmp/{}", s.tag());
    s.inside(&[], &format!("echo kept > {own}")).ok();
    s.inside(&[], &format!("cat {own}")).prints("kept\n");
    s.inside(&["--deny", "x"], &format!("cat {own}")).prints("kept\n");
    assert!(!s.exists(&own));
    s.inside(&["--session", "other"], &format!("cat {own}")).hidden();
    s.inside(&[], &format!("cat {}", hosts.path().display())).hidden();
    assert_eq!(s.denial(hosts.path())["reason"], "not-granted");
}

#[test]
fn a_project_under_tmp_works() {
    let s = Scratch::under("/tmp");
    s.write("file", "one\n");
    s.write("~/diary", SECRET);
    s.git_init();
    let script = "echo two > /tmp/draft; mv /tmp/draft file; git commit -qam two; ls ~; ls /tmp";
    let listing = format!("project\n{}\n", s.root.file_name().unwrap().display());
    s.inside(&[], script).prints(&listing);
    s.outside("git show HEAD:file").prints("two\n");
}

#[test]
fn a_process_pool_and_a_pty_work() {
    let script = "
import multiprocessing
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
leader, follower = os.openpty()
os.write(os.open(os.ttyname(follower), os.O_WRONLY), b'hi')
print(os.read(leader, 2))";
    Scratch::new().python(&[], script).run().prints("[1, 2]\nb'hi'\n");
}

#[test]
fn process_substitution_and_the_names_of_streams_work() {
    let s = Scratch::new();
    let script = "cat <(echo one); echo two > /dev/stdout; echo three > /dev/stderr";
    s.inside(&[], script).prints("one\ntwo\n").says("three");
    s.outside("$VFSBOX run sh -c 'echo four > /dev/stderr' 2> ~/log; cat ~/log").prints("four\n");
    s.outside("echo five > ~/in; $VFSBOX run cat /dev/stdin < ~/in").prints("five\n");
    s.inside(&[], "head -c 4 /dev/urandom /dev/zero > /dev/null; ! echo x > /dev/full").ok();
}

#[test]
fn each_ancestor_of_the_project_lists_only_the_way_down() {
    let s = Scratch::new();
    s.write("~/diary", SECRET);
    s.write("~/../beside", SECRET);
    let script = "while [ $PWD != / ]; do cd ..; ls -la > /dev/null; done; ls ~; ls ~/..";
    assert_eq!(s.inside(&[], script).prints("project\nhome\n").stderr, "");
}

#[test]
fn resolv_conf_is_followed_through_its_links_and_stays_current() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    host.run(
        "cp -a /etc ~/etc 2>/dev/null; rm -f ~/etc/resolv.conf; mount --bind ~/etc /etc &&
         mount -t tmpfs run /run && mkdir /run/{first,second} &&
         echo one > /run/second/resolv.conf && touch /run/{first,second}/sibling &&
         ln -s ../second/resolv.conf /run/first/ && ln -s ../run/first/resolv.conf /etc/",
    )
    .ok();
    host.run("vfsbox run cat /etc/resolv.conf").prints("one\n");
    host.run("echo two > /run/second/new; mv /run/second/{new,resolv.conf}").ok();
    host.run("vfsbox run cat /etc/resolv.conf").prints("two\n");
    host.run("vfsbox run find /run -name sibling").prints("");
}

#[test]
fn ssh_accepts_a_config_file_of_roots() {
    let s = Scratch::new();
    // ssh checks the owner of each included file, as it does those of ssh_config.d.
    s.write("config", "Include /etc/ssh/ssh_config\n");
    s.inside(&[], "ssh -F config -G localhost | grep '^hostname'").prints("hostname localhost\n");
    s.inside(&[], "ssh -G localhost | grep '^hostname'").prints("hostname localhost\n");
}

#[test]
fn a_file_of_a_supplementary_group_can_be_edited_and_keeps_its_group() {
    let s = Scratch::new();
    s.write("shared/file", "one\n");
    let group =
        s.outside("g=$(id -G); chgrp -R ${g##* } shared || exit; chmod g+s shared; echo ${g##* }");
    let group = group.ok().stdout;
    let edits = "cd shared; echo two >> file; chmod 664 file; touch file; ln file link
        cp -p file copy; sed -i s/one/1/ copy; mv file moved; mkdir sub; rm link";
    s.inside(&[], edits).ok();
    s.outside("stat -c %g shared/moved shared/sub").prints(&group.repeat(2));
    assert_eq!(s.read("shared/copy"), "1\ntwo\n");
}

#[test]
fn a_sandbox_nested_inside_works_and_reaches_no_more() {
    let s = Scratch::new();
    s.write(".env", SECRET);
    s.write("~/diary", SECRET);
    let mut shell = s.shell(&["--deny", ".env"]);
    let bwrap = "bwrap --bind / / --dev /dev --unshare-pid --proc /proc";
    if nix::unistd::geteuid().is_root() {
        // Without CAP_SETFCAP the kernel lets no one map root, so only an unmapped user is left.
        shell.run("unshare -U cat .env").refused();
        return;
    }
    for nested in ["unshare -Urm", bwrap] {
        shell.run(&format!("{nested} sh -c 'echo x > made; cat made'")).prints("x\n");
        shell.run(&format!("{nested} cat .env")).refused();
        shell.run(&format!("{nested} cat ~/diary")).hidden();
    }
    shell.run("unshare -Urm sh -c 'mount --bind . /tmp && cat /tmp/.env'").refused();
    shell.run("unshare -Urm mount -o remount,bind,rw /sys").fails();
    shell.run("unshare -Urm umount -l /proc").fails();
}

#[test]
fn no_fusermount_is_needed_and_the_host_gains_no_mount() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    let hide = "for helper in $(type -aP fusermount fusermount3 bwrap newuidmap); do
        mount --bind /dev/null $helper; done; cat /proc/self/mountinfo";
    let mounts = host.run(hide).ok().stdout;
    host.run("vfsbox run echo hi").prints("hi\n");
    assert_eq!(s.servers().len(), 1);
    host.run("cat /proc/self/mountinfo").prints(&mounts);
}

#[test]
fn making_a_name_in_tmp_that_the_host_also_has_is_no_refusal() {
    let (s, hosts) = (Scratch::new(), tempfile::tempdir_in("/tmp").unwrap());
    s.inside(&["--fail-on-denial"], &format!("mkdir {}", hosts.path().display())).ok();
}
