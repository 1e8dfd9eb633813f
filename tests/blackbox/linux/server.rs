//! The view's server needs no looking after.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::support::{SECRET, assert_ends, status_field};
use crate::harness::{Run, Scratch, eventually};

#[test]
fn the_first_run_in_a_command_substitution_returns_at_once() {
    let s = Scratch::new();
    s.outside("x=$($VFSBOX run echo hi 2>&1 3>&1 9>&1); echo $x").prints("hi\n");
    assert_eq!(s.servers().len(), 1);
}

#[test]
fn fifty_first_runs_at_once_all_succeed_and_share_a_view() {
    let s = Scratch::new();
    let start = |i| s.sandboxed(&[], &["touch", &format!("file{i}")]).start();
    for run in (0..50).map(start).collect::<Vec<_>>() {
        assert_eq!(run.finish().ok().stderr, "");
    }
    s.outside("ls | wc -l").prints("50\n");
    assert_eq!(s.servers().len(), 1);
}

#[test]
fn only_runs_with_the_same_rules_share_a_view() {
    let s = Scratch::new();
    s.write("a", SECRET);
    s.inside(&["--deny", "b"], "cat a").prints(SECRET);
    let first = s.server();
    s.inside(&["--deny", "b"], "cat a").prints(SECRET);
    assert_eq!(s.server(), first);
    s.inside(&["--deny", "a"], "cat a").refused();
    assert_eq!(s.servers().len(), 2);
}

#[test]
fn only_a_few_idle_servers_are_kept() {
    let s = Scratch::new();
    let mut busy = s.shell(&[]);
    for i in 0..24 {
        s.inside(&["--deny", &i.to_string()], "true").ok();
    }
    eventually("most are gone", || (s.servers().len() <= 12).then_some(()));
    busy.run("touch still-served").ok();
}

#[test]
fn the_server_keeps_nothing_of_its_caller() {
    let s = Scratch::new().env("MY_API_TOKEN", SECRET);
    s.inside(&[], "true").ok();
    let server = s.server();
    assert_ne!(getpgid(Some(server)).unwrap(), getpgrp());
    let environment = fs::read(format!("/proc/{server}/environ")).unwrap_or_default();
    assert!(!String::from_utf8_lossy(&environment).contains(SECRET));
    assert_ne!(fs::read_link(format!("/proc/{server}/cwd")).ok(), Some(s.project.clone()));
}

#[test]
fn an_idle_server_is_small_and_asleep() {
    let s = Scratch::new();
    s.inside(&[], "touch file; ls").ok();
    let server = s.server();
    assert_falls_asleep(server);
    let own = status_field(server, "RssAnon").unwrap();
    assert!(own.trim_end_matches(" kB").parse::<usize>().unwrap() < 10_000, "{own}");
}

#[test]
fn a_server_that_worked_among_busy_programs_falls_asleep_and_gives_up_its_cpus() {
    let s = Scratch::new();
    let busy = "timeout 1 sh -c 'while :; do :; done'";
    let work = "for i in $(seq 2000); do echo $i > file; read n < file; [ $n = $i ] || exit; done";
    s.inside(&[], &format!("for cpu in $(seq $(nproc)); do {busy} & done; {work}; wait")).ok();
    let server = s.server();
    assert_falls_asleep(server);
    let cpus = |task| status_field(task, "Cpus_allowed");
    for thread in threads(server) {
        assert_eq!(cpus(thread), cpus(server));
    }
}

fn threads(server: Pid) -> impl Iterator<Item = Pid> {
    let tasks = fs::read_dir(format!("/proc/{server}/task")).unwrap().flatten();
    tasks.map(|task| Pid::from_raw(task.file_name().to_str().unwrap().parse().unwrap()))
}

fn assert_falls_asleep(server: Pid) {
    // The folders above the project are watched, and other tests make their homes in one of them.
    let watches = |thread: &Pid| status_field(*thread, "Name").is_some_and(|name| name == "events");
    for (watcher, quiet) in [(false, Duration::from_secs(1)), (true, Duration::from_millis(100))] {
        let run_times = || -> Vec<_> {
            let chosen = threads(server).filter(|thread| watches(thread) == watcher);
            chosen.map(|id| fs::read(format!("/proc/{server}/task/{id}/schedstat")).ok()).collect()
        };
        eventually(&format!("no thread runs for {quiet:?}"), || {
            let before = run_times();
            assert!(!before.is_empty());
            std::thread::sleep(quiet);
            (before.iter().all(Option::is_some) && before == run_times()).then_some(())
        });
    }
}

#[test]
fn no_keep_leaves_no_server() {
    let s = Scratch::new();
    s.inside(&["--no-keep"], "echo hi > file; cat file").prints("hi\n");
    assert_eq!(s.servers(), []);
}

#[test]
fn stop_ends_the_servers_and_their_runs() {
    let s = Scratch::new();
    s.inside(&["--deny", "x"], "true").ok();
    let running = s.sandboxed(&[], &["sh", "-c", "echo; sleep 600"]).start();
    running.line();
    let servers = s.servers();
    assert_eq!(servers.len(), 2);
    s.vfsbox(&["stop", "--all"]).run().ok();
    running.finish().code(125);
    servers.into_iter().for_each(assert_ends);
    assert_eq!(s.servers(), []);
}

#[test]
fn a_stale_socket_does_no_harm() {
    let s = Scratch::new();
    s.inside(&[], "true").ok();
    let server = s.server();
    kill(server, Signal::SIGKILL).unwrap();
    s.inside(&[], "echo hi").prints("hi\n");
    assert_ne!(s.server(), server);
}

#[test]
fn a_project_that_was_deleted_and_made_again_is_served_afresh() {
    let s = Scratch::new();
    s.write("old", "");
    s.inside(&[], "ls").prints("old\n");
    fs::remove_dir_all(&s.project).unwrap();
    s.write("new", "");
    s.inside(&[], "ls; touch made").prints("new\n");
    assert!(s.exists("made"));
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    let outer = Scratch::new();
    let s = Scratch::under(outer.mkdir("long-".repeat(30)));
    s.inside(&[], "echo hi").prints("hi\n");
    assert_eq!(s.servers().len(), 1);
}

#[test]
fn an_idle_server_does_not_keep_a_disk_from_being_unmounted() {
    let s = Scratch::new();
    let mut host = s.host_with_own_mounts();
    host.run("mkdir disk; mount -t tmpfs disk disk; mkdir disk/d; vfsbox run touch disk/d/file")
        .ok();
    host.sees("umount disk && echo unmounted", "unmounted\n");
}
