use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::dirs::Dirs;

fn scratch() -> (TempDir, Log) {
    let home = tempfile::tempdir().unwrap();
    let log = Log::open(&Dirs::new(home.path(), |_| None)).unwrap();
    (home, log)
}

fn start(log: &Log, run: u32, workspace: &str) -> Recorder {
    log.start(RunId(run), &Start { workspace: workspace.into(), ..Start::default() }).unwrap();
    Recorder::new(log, RunId(run), None)
}

fn denial(path: impl Into<OsString>, rule: Option<&str>) -> Denial {
    let rule = rule.map(String::from);
    Denial { rule, ..Denial::new(Op::Open, Access::Read, path, Refusal::by(None)) }
}

fn last(log: &Log, workspace: &str) -> Run {
    log.find(&Wanted::In(workspace.into())).unwrap().unwrap()
}

fn paths(run: &Run) -> Vec<&str> {
    run.refusals.iter().map(|record| record.denial.path.to_str().unwrap()).collect()
}

#[test]
fn repeats_fold_into_few_lines_and_one_record() {
    let (home, log) = scratch();
    let recorder = start(&log, 1, "/w");
    let new = (0..10_000).filter_map(|_| {
        recorder.flush();
        recorder.record(denial("/a", None))
    });
    assert_eq!(new.count(), 1);
    assert_eq!(recorder.finish()[0].count, 10_000);
    assert!(!recorder.has_pending());
    assert_eq!(last(&log, "/w").refusals.iter().map(|r| r.count).collect::<Vec<_>>(), [10_000]);
    let file = home.path().join(".local/state/vfsbox/log/audit.jsonl");
    assert!(fs::read_to_string(file).unwrap().lines().count() < 50);
}

#[test]
fn a_flood_is_counted_and_hides_neither_another_rule_nor_another_folder() {
    let (_home, log) = scratch();
    let recorder = start(&log, 1, "/w");
    for n in 0..5000 {
        recorder.record(denial(format!("/keys/{n}/k.pem"), Some("*.pem")));
        recorder.record(denial(format!("/flood/{n}"), None));
    }
    recorder.record(denial("/w/.env", Some(".env")));
    recorder.record(denial("/elsewhere/x", None));
    recorder.finish();
    let run = last(&log, "/w");
    assert_eq!(paths(&run)[550..], ["/w/.env", "/elsewhere/x"]);
    assert_eq!(run.refusals.iter().map(|r| r.count + r.dropped).sum::<u64>(), 10_002);
}

#[test]
fn a_line_torn_at_any_byte_costs_only_itself() {
    let (home, log) = scratch();
    let recorder = start(&log, 1, "/w");
    let record = recorder.record(denial(r#"/{"v":1,"event":"é"#, None)).unwrap();
    let line = serde_json::to_vec(&record.json(None)).unwrap();
    let file = home.path().join(".local/state/vfsbox/log/audit.jsonl");
    for cut in 0..line.len() {
        OpenOptions::new().append(true).open(&file).unwrap().write_all(&line[..cut]).unwrap();
        recorder.record(denial(format!("/{cut}/after"), None));
    }
    assert_eq!(last(&log, "/w").refusals.len(), 1 + line.len());
    assert_eq!(log.runs().unwrap()[0].refusals.len(), 1 + line.len());
}

#[test]
fn many_writers_and_a_follower_lose_nothing_across_rotations() {
    let (_home, log) = scratch();
    let (mut follower, mut followed) = (log.follow(), 0);
    let mut follow =
        || followed += follower.read().unwrap().iter().map(|run| run.refusals.len()).sum::<usize>();
    std::thread::scope(|scope| {
        let write = |run| {
            let recorder = start(&log, run, &format!("/w{run}"));
            for n in 0..200 {
                recorder.record(denial(format!("/{n}/{}", "x".repeat(3000)), None));
            }
        };
        let writers: Vec<_> = (0..8).map(|run| scope.spawn(move || write(run))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            follow();
        }
    });
    follow();
    assert_eq!(followed, 1600);
    assert!(log.files().unwrap().len() > 1);
    for run in 0..8 {
        assert_eq!(last(&log, &format!("/w{run}")).refusals.len(), 200);
    }
}

#[test]
fn the_log_stays_within_its_size_and_keeps_the_newest() {
    let (_home, log) = scratch();
    let long = "x".repeat(4000);
    (0..5000).for_each(|run| drop(start(&log, run, &format!("/{run}/{long}"))));
    let size: u64 = log.files().unwrap().iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!((13 << 20..=16 << 20).contains(&size), "{size}");
    assert_eq!(last(&log, &format!("/4999/{long}")).id, RunId(4999));
    assert!(log.find(&Wanted::Id("00000000".into())).unwrap().is_none());
}

#[test]
fn secrets_are_masked_and_the_rest_is_kept() {
    let token = format!("ghp_{}", "aB3".repeat(12));
    for (given, kept) in [
        ("tool|--token|s 1|file", "tool|--token|***|file"),
        ("tool|--api-key=s 1|--no-auth|--fast", "tool|--api-key=***|--no-auth|--fast"),
        ("env|NPM_TOKEN=s1|STRIPE_KEY=s2|npm", "env|NPM_TOKEN=***|STRIPE_KEY=***|npm"),
        (
            "sh|-c|PGPASSWORD='s 1' psql --password s2; ls",
            "sh|-c|PGPASSWORD='***' psql --password ***; ls",
        ),
        ("git|clone|https://me:s1@example.com/a@b", "git|clone|https://me:***@example.com/a@b"),
        ("git|clone|https://s1@example.com", "git|clone|https://***@example.com"),
        ("curl|-H|Authorization: Basic s1", "curl|-H|Authorization: ***"),
        ("curl|-u|me:s1|https://example.com", "curl|-u|me:***|https://example.com"),
        ("sh|-c|curl --user me:s1 x", "sh|-c|curl --user me:*** x"),
        (
            "curl|https://example.com?access_token=s1&a=b",
            "curl|https://example.com?access_token=***&a=b",
        ),
        (r#"curl|-d|{"password": "s 1", "a": 1}"#, r#"curl|-d|{"password": "***", "a": 1}"#),
        ("npm|config|set|//r/:_authToken|s1", "npm|config|set|//r/:_authToken|***"),
        (&format!("echo|{token}"), "echo|***"),
        (
            "git|commit|-m|fix the token parser|--author=A",
            "git|commit|-m|fix the token parser|--author=A",
        ),
        (
            "env|TOKENIZERS_PARALLELISM=1|gh|auth|status",
            "env|TOKENIZERS_PARALLELISM=1|gh|auth|status",
        ),
    ] {
        let command: Vec<_> = given.split('|').map(OsString::from).collect();
        assert_eq!(mask::command(&command).join("|"), kept);
    }
    let cut = mask::command(&[format!(
        "{} https://me:s1{}@example.com",
        "é".repeat(1010),
        "1".repeat(50)
    )
    .into()]);
    assert!(cut[0].ends_with("é ..."));
    assert!(mask::command(&vec![OsString::new(); 100_000]).len() < 3000);
}

#[test]
fn a_probe_is_told_from_the_same_path_asked_for_on_purpose() {
    let weight = |program: &str, path: &str| {
        Denial { program: program.into(), ..denial(path, None) }.weight(Path::new("/h/p"))
    };
    assert_eq!(weight("bash", "/h/.bashrc"), Weight::Probe);
    assert_eq!(weight("cat", "/h/.bashrc"), Weight::Ordinary);
    assert_eq!(weight("node", "/h/node_modules/x"), Weight::Probe);
    assert_eq!(weight("node", "/h/other/package.json"), Weight::Ordinary);
}
