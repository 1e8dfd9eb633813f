//! A run ends as its command does, and takes everything with it.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::support::{assert_ends, signal};
use crate::harness::{Run, Scratch};

#[test]
fn the_status_is_the_commands() {
    let s = Scratch::new();
    s.write("plain", "");
    for code in [0, 1, 42, 255] {
        assert_eq!(s.inside(&[], &format!("exit {code}")).code(code).stderr, "");
    }
    s.sandboxed(&[], &["./plain"]).run().code(126);
    s.sandboxed(&[], &["no-such-program"]).run().code(127).says("no-such-program");
    for (name, number) in [("TERM", 15), ("KILL", 9), ("PIPE", 13)] {
        assert_eq!(s.inside(&[], &format!("kill -{name} $$")).status.signal(), Some(number));
    }
}

#[test]
fn the_command_starts_as_it_would_outside() {
    let s = Scratch::new();
    let state = "sh -c 'umask; ulimit -n; ulimit -Hn; nice; pwd; id -u; cat /proc/self/cgroup'";
    let signals = "grep -E 'Sig(Blk|Ign)' /proc/self/status";
    let under = |wrapper| {
        s.outside(&format!(
            "umask 027; ulimit -Sn 200; trap '' HUP; {wrapper} {state}; {wrapper} {signals}"
        ))
    };
    s.inside(&[], "true").ok();
    under("$VFSBOX run").prints(&under("").ok().stdout);
}

#[test]
fn a_signal_to_vfsbox_reaches_the_command_once() {
    let s = Scratch::new();
    let script = "
def note(number, _): open('signals', 'a').write(f'{number} '); os.write(1, b'\\n')
for number in 1, 2, 10, 15: signal.signal(number, note)
print(); sys.stdin.read(); sys.exit(7)";
    let run = s.python(&[], script).start();
    run.line();
    for each in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGUSR1] {
        signal(run.child.id(), each);
        run.line();
    }
    run.finish().code(7);
    assert_eq!(s.read("signals"), "15 1 2 10 ");
}

#[test]
fn a_server_outlives_the_thread_that_started_it_and_hears_the_end_of_its_input() {
    let s = Scratch::new();
    let start = || {
        let mut server = s.sandboxed(&[], &["sh", "-c", "cat; echo end"]).start();
        server.send("one\n");
        assert_eq!(server.line(), "one");
        server
    };
    let mut server = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    std::thread::sleep(Duration::from_millis(300));
    server.send("two\n");
    server.finish().prints("two\nend\n");
}

/// Leaves behind a process in a session of its own that ignores signals.
const DAEMON: &str = "setsid sh -c 'trap \"\" TERM HUP; touch up; sleep 600; :' $0 &
    until [ -e up ]; do sleep 0.01; done";

#[test]
fn killing_vfsbox_leaves_no_process() {
    let s = Scratch::new();
    let mut run =
        s.sandboxed(&[], &["sh", "-c", &format!("{DAEMON}; echo; wait"), &s.tag()]).start();
    run.line();
    assert!(s.tagged().len() >= 3);
    run.child.kill().unwrap();
    run.finish();
    s.assert_none_left();
}

#[test]
fn orphans_end_with_the_command() {
    let s = Scratch::new();
    s.sandboxed(&[], &["sh", "-c", DAEMON, &s.tag()]).run().ok();
    s.assert_none_left();
}

#[test]
fn orphans_are_reaped() {
    let s = Scratch::new();
    let mut shell = s.shell(&[]);
    shell.run("for _ in {1..20}; do (true &); done").ok();
    shell.sees("set /proc/[0-9]*; echo $#", "2\n");
}

#[test]
fn a_closed_pipe_ends_the_command_as_it_would_outside() {
    let s = Scratch::new();
    s.outside("$VFSBOX run yes | head -1; echo ${PIPESTATUS[0]}").prints("y\n141\n");
}

#[test]
fn the_death_of_the_server_ends_its_runs_with_125() {
    let s = Scratch::new();
    let writer =
        s.sandboxed(&[], &["sh", "-c", "echo; while :; do echo x >> log; done", &s.tag()]).start();
    let sleeper = s.sandboxed(&[], &["sh", "-c", "echo; sleep 600; :", &s.tag()]).start();
    let _ = (writer.line(), sleeper.line());
    let server = s.server();
    kill(server, Signal::SIGKILL).unwrap();
    let killed = Instant::now();
    for run in [writer, sleeper] {
        run.finish().code(125).says("vfsbox: ");
    }
    assert!(killed.elapsed() < Duration::from_secs(2), "{:?}", killed.elapsed());
    s.assert_none_left();
    assert_ends(server);
    s.inside(&[], "echo again > log; cat log").prints("again\n");
}

#[test]
fn a_step_that_fails_stops_the_launch() {
    let s = Scratch::new();
    s.sandboxed(&["--deny", "."], &["touch", "ran"]).run().code(125).says("vfsbox: ");
    s.sandboxed(&["-C", "missing"], &["touch", "ran"]).run().code(125).says("missing");
    let mut host = s.host_with_own_mounts();
    host.run("mount --bind /dev/null /dev/fuse; vfsbox run touch ran").code(125);
    host.run("umount /dev/fuse; echo 0 > /proc/sys/user/max_pid_namespaces").ok();
    host.run("vfsbox run touch ran").code(125);
    assert!(!s.exists("ran"));
}

#[test]
fn a_caller_that_ignores_sigchld_still_gets_the_status() {
    let s = Scratch::new();
    for flag in ["", "--bypass"] {
        s.outside(&format!("env --ignore-signal=CHLD $VFSBOX run {flag} sh -c 'exit 7'")).code(7);
    }
}

#[test]
fn the_command_may_use_every_cpu_that_its_caller_may() {
    let (s, cpus) = (Scratch::new(), "grep Cpus_allowed_list /proc/self/status");
    s.inside(&[], cpus).prints(&s.outside(cpus).ok().stdout);
}
