//! The library, in a host with many threads.

use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use vfsbox::{Access, Builder, Exit, Input, Reason, Sandbox, Source};

use super::Survivors;
use crate::harness::{PATIENCE, Run, Scratch, VFSBOX};

#[path = "../../../docs/examples/agent.rs"]
mod agent;
#[path = "../../../docs/examples/stream.rs"]
mod stream;

pub fn builder(user: &Scratch) -> Builder {
    with_no_binary(user).binary(VFSBOX)
}

fn with_no_binary(user: &Scratch) -> Builder {
    let command = user.command("");
    let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
    Sandbox::builder().environment(variables).cwd(&user.project).deny("**/.env")
}

#[test]
fn the_examples_run() {
    // They use this process's home and folder, so the test runs again as the scratch user.
    if std::env::var_os("IS_SCRATCH_USER").is_some() {
        return agent::main().and_then(|()| stream::main()).unwrap();
    }
    let folder = std::path::Path::new(VFSBOX).parent().unwrap().display();
    let user =
        Scratch::new().env("IS_SCRATCH_USER", "1").env("PATH", format!("{folder}:/usr/bin:/bin"));
    let mut again = user.command(std::env::current_exe().unwrap());
    let ran =
        again.args(["--exact", "agents::library::the_examples_run", "--nocapture"]).run().ok();
    let denied = ".env: denied by **/.env (flag)";
    let expected = format!(
        "cannot read {denied}\nhello, sandbox\ncannot write {denied}\n> one\n> two\nCode(0)\n"
    );
    assert!(ran.stdout.contains(&expected), "{ran}");
    ran.says(denied);
}

#[test]
fn a_command_gives_its_status_streams_and_refusals() {
    let user = Scratch::new().env("API_TOKEN", "hush");
    user.write(".env", "hush");
    user.write("~/data/a", "hush");
    let sandbox = builder(&user).env("GREETING=hi").build().unwrap();
    let script = "echo $GREETING $API_TOKEN $(cat) $(ls /proc/self/fd); cat .env .env ~/data/a";
    let output = sandbox.shell(script).stdin(Input::Bytes("in".into())).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "hi in 0 1 2 3\n");
    assert!(output.exit == Exit::Code(1) && output.stderr.starts_with(b"cat: .env"), "{output:?}");

    let [denied, hidden] = &output.refusals[..] else { panic!("{output:?}") };
    assert_eq!((denied.reason, denied.source), (Reason::Denied, Some(Source::Flag)));
    assert_eq!((denied.count, denied.program.as_deref()), (2, Some("cat")));
    assert_eq!(hidden.path, user.path("~/data/a"));
    assert_eq!(hidden.fix, ["--ro ~/data/a"]);
    assert_eq!(sandbox.check(&hidden.path, Access::Read).unwrap_err().fix, hidden.fix);
    assert_eq!(sandbox.check("new.txt", Access::Write), Ok(()));
    let log = user.vfsbox(&["log", "--run", &output.run, "--json"]).run().ok().json_lines();
    assert_eq!(log.len(), 2);
    assert_eq!(sandbox.command("no-such-program").output().unwrap().exit, Exit::NotFound);
}

#[test]
fn a_child_outlives_the_thread_that_spawned_it_and_is_heard_as_it_runs() {
    let user = Scratch::new();
    let sandbox = builder(&user).build().unwrap();
    let (sender, refusals) = mpsc::channel();
    let command = sandbox.shell("while read -r name; do touch $name; echo done; done");
    let command = command.stdin(Input::Piped).on_refusal(move |refusal| _ = sender.send(refusal));
    let mut child = thread::spawn(|| command.spawn().unwrap()).join().unwrap();

    writeln!(child.stdin.as_ref().unwrap(), ".env").unwrap();
    assert_eq!(refusals.recv_timeout(PATIENCE).unwrap().path, user.path(".env"));
    assert_eq!(
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
        "done"
    );
    assert!(!child.is_finished());
    child.kill();
    let stdin = child.stdin.take();
    let output = child.wait().unwrap();
    assert_eq!((output.exit, output.refusals.len()), (Exit::Signal(9), 1));
    drop(stdin);
}

#[test]
fn a_timeout_or_a_drop_ends_the_whole_tree() {
    let user = Scratch::new();
    let (sandbox, survivors) = (builder(&user).build().unwrap(), Survivors::new());
    let child = sandbox.shell(survivors.script()).spawn().unwrap();
    survivors.wait_for(2);
    drop(child);
    survivors.wait_for(0);
    for timeout in [Duration::ZERO, Duration::from_millis(300)] {
        assert!(sandbox.shell(survivors.script()).timeout(timeout).output().unwrap().timed_out);
        survivors.wait_for(0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_commands_run_at_once_from_tokio() {
    let user = Scratch::new();
    let sandbox = builder(&user).build().unwrap();
    let start = |n| tokio::spawn(sandbox.shell(format!("touch {n}/.env; exit {n}")).output_async());
    let tasks: Vec<_> = (0..16).inspect(|n| _ = user.mkdir(n.to_string())).map(start).collect();
    for (n, task) in (0..).zip(tasks) {
        let output = task.await.unwrap().unwrap();
        assert_eq!(output.exit, Exit::Code(n));
        let paths: Vec<_> = output.refusals.iter().map(|refusal| &refusal.path).collect();
        assert_eq!(paths, [user.path(format!("{n}/.env")).as_os_str()]);
    }
}

#[test]
fn network_rules_cross_to_the_launcher() {
    let user = Scratch::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    let sandbox = builder(&user).block_host("127.0.0.0/8").build().unwrap();
    let curl = sandbox.command("curl").args(["-fsS", "--noproxy", "", "-m", "20", &address]);
    let output = curl.output().unwrap();
    let refusal = output.refusals.iter().find(|refusal| refusal.access == Access::Connect);
    assert_eq!(refusal.unwrap().rule.as_deref(), Some("127.0.0.0/8"));
    assert_eq!(sandbox.check_host(&address).unwrap().unwrap().rule, refusal.unwrap().rule);
}

#[test]
fn the_binary_is_protected_and_a_wrong_one_is_an_error() {
    let user = Scratch::new();
    std::fs::copy("/bin/false", user.path("vfsbox")).unwrap();
    let sandbox = builder(&user).binary(user.path("vfsbox")).build().unwrap();
    assert_eq!(sandbox.check("vfsbox", Access::Write).unwrap_err().reason, Reason::Protected);
    let error = sandbox.shell("touch ran").output().unwrap_err();
    assert!(error.to_string().contains("ended unexpectedly"), "{error}");
    user.vfsbox(&["hosted", "0.1.0"]).run().code(125).says("only the vfsbox library");
}

#[test]
fn a_binary_that_a_command_planted_on_the_path_is_passed_over() {
    let user = Scratch::new();
    std::fs::copy("/bin/false", user.mkdir(".venv/bin").join("vfsbox")).unwrap();
    let folder = std::path::Path::new(VFSBOX).parent().unwrap().display();
    let path = format!("{}:{folder}:/usr/bin:/bin", user.abs(".venv/bin"));
    let user = user.env("PATH", path);
    let sandbox = with_no_binary(&user).build().unwrap();
    assert_eq!(sandbox.shell("echo hi").output().unwrap().stdout, b"hi\n");
}

#[test]
fn with_the_sandbox_off_nothing_is_confined_and_a_timeout_still_holds() {
    let user = Scratch::new();
    user.settings(r#"{"sandbox": {"enabled": false}}"#);
    user.write("~/diary.txt", "dear");
    let sandbox = builder(&user).build().unwrap();
    assert_eq!(sandbox.files().unwrap().read(user.path("~/diary.txt")).unwrap(), b"dear");
    let output = sandbox.shell("cat ~/diary.txt").output().unwrap();
    assert_eq!(output.stdout, b"dear");
    assert!(String::from_utf8_lossy(&output.stderr).contains("unconfined"));
    let sleep = sandbox.command("sleep").args(["600"]).timeout(Duration::from_millis(100));
    assert!(sleep.output().unwrap().timed_out);
}
