//! Large trees, and running out of descriptors, watches or room in the event queue.

use std::fs::{self, File};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::support::status_field;
use crate::harness::{Run, Scratch, VFSBOX, eventually, scale};

/// A project with this many empty files, in more folders than a process has descriptors.
fn tree(files: usize) -> Scratch {
    let s = Scratch::new();
    let folders = (files / 50).max(2000);
    for folder in 0..folders {
        let dir = s.mkdir(format!("{}/{folder}", folder % 40));
        for file in 0..files / folders {
            File::create(dir.join(format!("file-{file}.txt"))).unwrap();
        }
    }
    s
}

const WALK: &str = "find . -type f -size 0 | wc -l";
const LONG: Duration = Duration::from_secs(900);

#[test]
fn a_walk_is_complete_with_a_hard_limit_of_1024_descriptors() {
    let files = scale(20_000, 200_000);
    let s = tree(files);
    let mut walk = s.command("prlimit");
    walk.args(["--nofile=1024:1024", VFSBOX, "run", "sh", "-c", &format!("{WALK}; {WALK}")]);
    walk.start().within(LONG).finish().prints(&format!("{files}\n{files}\n"));
}

#[test]
fn commands_together_can_hold_more_files_open_than_one_may() {
    let s = Scratch::new();
    let script = "
import multiprocessing
barrier = multiprocessing.Barrier(4, timeout=60)
def hold(name):
    files = [open(f'{name}-{i}', 'w') for i in range(700)]
    barrier.wait()
    return len(files)
print(multiprocessing.Pool(4).map(hold, 'abcd', 1))";
    let mut run = s.command("prlimit");
    run.args(["--nofile=1024:4096", VFSBOX, "run", "python3", "-c", script]);
    run.run().prints("[700, 700, 700, 700]\n");
}

#[test]
fn running_out_of_descriptors_is_an_error_that_passes() {
    let s = Scratch::new();
    let script = "
import os
files = []
try:
    while True: files.append(os.open(str(len(files)), os.O_CREAT))
except OSError as error: print(error.errno in (23, 24), len(files) > 100)
for fd in files: os.close(fd)";
    let run = |command: &[&str]| {
        s.command("prlimit").args(["--nofile=256:256", VFSBOX, "run"]).args(command).run()
    };
    run(&["python3", "-c", script]).prints("True True\n");
    run(&["sh", "-c", "rm *; echo x > file; cat file"]).prints("x\n");
}

fn descriptors(server: Pid) -> usize {
    fs::read_dir(format!("/proc/{server}/fd")).unwrap().count()
}

#[test]
fn the_server_stays_small_and_returns_to_its_baseline_of_descriptors() {
    let files = scale(50_000, 1_000_000);
    let s = tree(files);
    s.inside(&[], "true").ok();
    let server = s.server();
    let kilobytes = |field| -> usize {
        status_field(server, field).unwrap().trim_end_matches(" kB").parse().unwrap()
    };
    let (baseline, small) = (descriptors(server), kilobytes("VmRSS"));
    let walk = format!("{WALK}; cat 1/*/* > /dev/null");
    let walk = s.sandboxed(&[], &["sh", "-c", &walk]).start();
    walk.within(LONG).finish().prints(&format!("{files}\n"));

    // 150 MB for a million files; a smaller tree gets its share, and room for fixed buffers.
    let (peak, limit) = (kilobytes("VmHWM"), (small + 8_000 + files * 14 / 100).min(150_000));
    println!("{peak} kB at the peak, from {small} kB");
    assert!(peak < limit, "{peak} kB for {files} files, from {small} kB");
    eventually("the descriptors are closed", || (descriptors(server) <= baseline).then_some(()));
}

#[test]
fn nothing_is_stale_when_the_watches_run_out() {
    for (limit, value) in [("watches", 12), ("instances", 0)] {
        let s = Scratch::new();
        (0..40).for_each(|i| drop(s.write(format!("{i}/file"), "")));
        let mut host = s.host_with_own_mounts();
        host.run(&format!("echo {value} > /proc/sys/user/max_inotify_{limit}")).ok();
        let look = "sh -c 'stat -c \"%n %s\" */*; for d in *; do test -e $d/new; echo $?; done'";
        for change in [":", "echo more >> $d/file", "touch $d/new", "rm $d/file"] {
            let expected = host.run(&format!("for d in *; do {change}; done; {look}")).ok().stdout;
            host.run(&format!("vfsbox run {look}")).prints(&expected);
        }
    }
}

#[test]
fn nothing_is_stale_after_the_event_queue_overflows() {
    let s = Scratch::new();
    s.write("quiet/file", "one\n");
    s.write("quiet/old", "");
    s.mkdir("noisy");
    let look =
        "ls noisy; stat -c '%n %s' quiet/*; test -e quiet/new; echo $?; test -e /proc/self/stat";
    let mut shell = s.shell(&[]);
    shell.run(look).prints("quiet/file 4\nquiet/old 0\n1\n");

    let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let server = s.server();
    kill(server, Signal::SIGSTOP).unwrap();
    for _ in 0..queue.trim().parse::<usize>().unwrap() / 2 {
        fs::remove_file(s.write("noisy/file", "x")).unwrap();
    }
    s.outside("echo more >> quiet/file; mv quiet/old quiet/new");
    kill(server, Signal::SIGCONT).unwrap();

    let now = "quiet/file 9\nquiet/new 0\n0\n";
    s.inside(&[], &format!("set +e; {look}")).prints(now);
    shell.run(look).prints(now);
}
