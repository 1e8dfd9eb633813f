//! Whatever is killed, whenever: no write that returned is lost, and nothing is left behind.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use super::support::assert_ends;
use crate::harness::{Run, Scratch, scale};

/// Appends, and saves by rename, and only then reports the number that it wrote.
const LOAD: &str = "i=0; while :; do
    i=$((i + 1)); echo $i >> log; echo $i > draft; mv draft saved; echo $i
done";

#[test]
fn random_kills_lose_no_write_and_leave_nothing_behind() {
    let s = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..scale(60, 500) {
        let victim = ["server", "launcher", "command", "launcher, starting"][round % 4];
        let flags: &[&str] = if round % 12 > 8 { &["--no-keep"] } else { &[] };
        s.outside("rm -f log draft saved").ok();
        let mut run = s.sandboxed(flags, &["sh", "-ec", LOAD, &s.tag()]).start();
        let mut reported = if victim.ends_with("starting") { String::new() } else { run.line() };
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        match victim {
            "server" => {
                let server = s.server();
                kill(server, Signal::SIGKILL).unwrap();
                assert_ends(server);
            }
            "command" => {
                // A child that is about to become `mv` looks the same, and may be gone already.
                let shells = s.tagged().into_iter().filter(|(_, line)| line.starts_with("sh\0"));
                assert!(shells.filter(|(pid, _)| kill(*pid, Signal::SIGKILL).is_ok()).count() > 0);
            }
            _ => run.child.kill().unwrap(),
        }
        let ran = run.finish();
        let context = format!("round {round}, {victim} {flags:?}: {ran}");
        assert!(victim != "server" || ran.status.code() == Some(125), "{context}");
        s.assert_none_left();

        reported = ran.stdout.lines().last().map_or(reported, String::from);
        if let Ok(last) = reported.parse::<usize>() {
            let all: String = (1..=last).map(|i| format!("{i}\n")).collect();
            assert!(s.read("log").starts_with(&all), "{context}");
            assert!(s.read("saved").trim().parse::<usize>().unwrap() >= last, "{context}");
        }
        s.outside("ls -A | grep -Evx 'log|draft|saved' || true").prints("");
    }
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains("fuse.vfsbox") && !mounts.contains(s.root.to_str().unwrap()));
    s.inside(&[], "echo still works").prints("still works\n");
}
