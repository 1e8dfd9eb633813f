//! What `run` says and how it ends.

use std::os::unix::process::ExitStatusExt;

use serde_json::Value;

use crate::harness::{Run, Scratch};

fn report(user: &Scratch) -> Value {
    serde_json::from_str(&user.read("report.json")).unwrap()
}

#[test]
fn a_line_of_shell_or_a_command_with_its_own_flags_runs() {
    let user = Scratch::new();
    user.vfsbox(&["run", "-c", "echo a{b,c} | cat"]).run().prints("ab ac\n");
    user.vfsbox(&["run", "echo", "--quiet", "-c", "--help"]).run().prints("--quiet -c --help\n");
}

#[test]
fn bad_flags_are_not_taken_for_the_commands_status() {
    let user = Scratch::new();
    for args in [&["run"][..], &["run", "--nope", "true"], &["run", "-c", "true", "true"], &["mcp"]]
    {
        user.vfsbox(args).run().code(125).says("Usage:");
    }
    user.vfsbox(&["run", "--help"]).run().ok();
}

#[test]
fn a_program_that_does_not_start_says_why() {
    let user = Scratch::new();
    user.outside("mkdir ~/tools; cp /bin/true ~/tools/t; ln -s ~/tools/t link; touch plain").ok();
    user.outside("echo '#!/no/such' > script; chmod +x script").ok();
    let run = |program: &str| user.sandboxed(&[], &[program]).run();
    run("no-such-program").code(127).says("no-such-program: not found\n");
    for line in ["cargo test", "cd", "NAME=value"] {
        run(line).code(127).says("use vfsbox run -c");
    }
    user.vfsbox(&["cargo", "test"]).run().code(2).says("vfsbox run cargo ...");
    run("./plain").code(126).says("cannot be executed");
    run("./script").code(127).says("interpreter");
    for program in ["../tools/t", "./link"] {
        run(program)
            .code(127)
            .says("the host has it at ~/tools/t, but it is not granted; allow with --ro ~/tools/t");
        assert!(user.vfsbox(&["suggest"]).run().ok().stdout.contains("  --ro ~/tools/t\n"));
        user.sandboxed(&["--ro", "~/tools/t"], &[program]).run().ok();
    }
}

#[test]
fn a_signal_that_ends_the_command_ends_vfsbox() {
    let user = Scratch::new();
    for (name, number) in [("INT", 2), ("KILL", 9), ("SEGV", 11), ("PIPE", 13), ("TERM", 15)] {
        let ran =
            user.inside(&["--report", "report.json"], &format!("ulimit -c 0; kill -{name} $$"));
        assert_eq!((ran.status.signal(), ran.status.core_dumped()), (Some(number), false), "{ran}");
        assert_eq!(
            (&report(&user)["signal"], &report(&user)["status"]),
            (&number.into(), &(128 + number).into())
        );
    }
}

#[test]
fn the_summary_is_for_failures_writes_and_denies() {
    let user = Scratch::new();
    user.outside("touch ~/a .env").ok();
    let summary = |flags: &[&str], script: &str| {
        user.inside(&[flags, &["--deny", ".env"]].concat(), &format!("exec 2>&-; {script}")).stderr
    };
    assert_eq!(summary(&[], "cat ~/a || true"), "");
    assert_eq!(summary(&[], "false"), "");
    assert_eq!(summary(&["--quiet"], "cat .env"), "");
    assert!(
        summary(&[], "cat ~/a").contains("  read  ~/a  cat  not granted; allow with --ro ~/a\n")
    );
    assert!(
        summary(&[], "touch ~/b || true")
            .starts_with("vfsbox: 1 access refused (vfsbox log --run ")
    );
    assert!(
        summary(&[], "cat .env || true").ends_with("  read  .env  cat  denied by .env (flag)\n")
    );
}

#[test]
fn a_flood_neither_lengthens_the_summary_nor_hides_another_rule() {
    let user = Scratch::new();
    user.outside("touch {1..300}.pem .env").ok();
    let ran = user.inside(&["--deny", "*.pem", "--deny", ".env"], "cat *.pem .env 2>&-").fails();
    let ran = ran.says("denied by .env").says("more; for all the fixes");
    assert_eq!(ran.stderr.lines().count(), 10, "{ran}");
    let total = |record: &Value| {
        record["count"].as_u64().unwrap() + record["dropped"].as_u64().unwrap_or(0)
    };
    assert!(user.denials().len() < 100 && user.denials().iter().map(total).sum::<u64>() >= 301);
}

#[test]
fn fail_on_denial_overrules_only_success() {
    let user = Scratch::new();
    user.write("~/a", "");
    let flags = ["--fail-on-denial", "--report", "report.json"];
    user.inside(&flags, "cat ~/a || true").ok();
    user.inside(&flags, "touch ~/b || exit 3").code(3);
    assert_eq!(report(&user)["statusOf"], "command");
    user.inside(&flags, "touch ~/a || true").code(122);
    let report = report(&user);
    assert_eq!((&report["status"], &report["statusOf"]), (&122.into(), &"vfsbox".into()));
    assert_eq!(report["run"], user.denial("~/a")["run"]);
    assert_eq!(report["refusals"][0]["fix"][0], "--rw ~/a");
}

#[test]
fn the_report_tells_vfsboxs_125_from_the_commands() {
    let user = Scratch::new();
    user.inside(&["--report", "report.json"], "exit 125").code(125);
    assert_eq!(report(&user)["statusOf"], "command");
    user.inside(&["--report", "report.json", "--settings", "missing"], "true").code(125);
    assert_eq!(report(&user)["statusOf"], "vfsbox");
    assert!(report(&user)["error"].as_str().unwrap().contains("missing"));
    user.inside(&["--report", "no/report.json"], "touch ran").code(125).says("no/report.json");
    assert!(!user.exists("ran"));
    assert_eq!(user.outside("$VFSBOX run --report >(cat) true").ok().json()["status"], 0);
}

#[test]
fn a_command_cannot_send_the_report_elsewhere() {
    let user = Scratch::new();
    user.write("~/report.json", "mine");
    user.inside(&["--report", "report.json"], "ln -s ~/report.json .").ok();
    assert_eq!(report(&user)["status"], 0);
    user.mkdir("out");
    user.inside(&["--report", "out/report.json"], "rmdir out; ln -s ~ out").code(125);
    assert_eq!(user.read("~/report.json"), "mine");
}

#[test]
fn a_pipe_for_the_report_needs_a_reader() {
    let user = Scratch::new();
    user.inside(&[], "mkfifo pipe").ok();
    user.inside(&["--report", "pipe"], "touch ran").code(125).says("a pipe that nothing reads");
    assert!(!user.exists("ran"));
    let read = "exec 3<>pipe; $VFSBOX run --report pipe true; head -1 <&3";
    assert_eq!(user.outside(read).ok().json()["status"], 0);
}
