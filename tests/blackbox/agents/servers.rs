//! `vfsbox mcp` and `vfsbox lsp`.

use std::process::Command;

use serde_json::{Value, json};

use super::Survivors;
use crate::harness::{Run, Running, Scratch, Shell, eventually};

fn server(user: &Scratch, kind: &str, name: &str, command: &[&str]) -> Command {
    user.vfsbox(&[&[kind, "--name", name, "--"], command].concat())
}

fn filesystem(key: &str, path: &str) -> Value {
    json!({"userPolicy": {"filesystem": {key: [path]}}})
}

#[test]
fn refusals_reach_stderr_and_the_log_as_they_happen_and_stdout_stays_clean() {
    let user = Scratch::new().env("API_TOKEN", "hush");
    user.write(".env", "hush");
    user.settings(json!({"sandbox": filesystem("deniedPaths", ".env")}));
    for kind in ["mcp", "lsp"] {
        let script = "cat .env 2>/dev/null; cat; echo $API_TOKEN; exit 7";
        let mut running = server(&user, kind, kind, &["sh", "-c", script]).start();
        assert!(running.error_line().contains(&format!("withheld from {kind}: API_TOKEN")));
        let refusal = running.error_line();
        assert!(refusal.contains(kind) && refusal.contains("denied by .env"), "{refusal}");
        let log = user.vfsbox(&["log", "--name", kind, "--json"]).run().ok().json_lines();
        assert_eq!(log[0]["path"], user.abs(".env"));
        running.send("any\nbytes");
        assert_eq!(running.finish().code(7).stdout, "any\nbytes\n");
    }
}

#[test]
fn a_server_has_its_own_settings_and_its_own_tmp() {
    let user = Scratch::new().env("API_TOKEN", "t");
    user.write("~/data/a", "data ");
    let mut own = filesystem("readonlyPaths", "~/data");
    own["passEnv"] = json!(["API_TOKEN"]);
    user.settings(json!({"sandbox": {"servers": {"db": own}}}));
    let script = ["sh", "-c", "cat ~/data/a /tmp/mine; echo $API_TOKEN; printf 'mine ' >/tmp/mine"];
    server(&user, "mcp", "db", &script).run().prints("data t\n");
    server(&user, "mcp", "db", &script).run().prints("data mine t\n");
    server(&user, "mcp", "other", &script).run().prints("\n");
}

#[test]
fn each_kind_of_server_has_its_switch() {
    let user = Scratch::new();
    user.write("~/diary.txt", "dear");
    let cat = ["cat", &user.abs("~/diary.txt")];
    for (off, on, key) in [("mcp", "lsp", "sandboxMcpServers"), ("lsp", "mcp", "sandboxLspServers")]
    {
        user.settings(json!({"sandbox": {key: false}}));
        server(&user, off, "s", &cat).run().prints("dear").says("unconfined");
        server(&user, on, "s", &cat).run().fails();
    }
}

#[test]
fn a_server_keeps_its_view_and_ps_says_when_it_needs_a_restart() {
    let user = Scratch::new();
    user.write("a.txt", "a");
    user.settings("{}");
    let mut shell = Shell::start(&mut server(&user, "mcp", "notes", &["bash"]));
    let needs_restart = || user.vfsbox(&["ps"]).run().ok().stdout.contains("needs a restart");
    assert!(!needs_restart());
    let elsewhere = json!({"sandbox": {"servers": {"other": filesystem("deniedPaths", "a.txt")}}});
    user.settings(format!("// Not for this server.\n{elsewhere}"));
    assert!(!needs_restart());

    let denied = json!({"sandbox": filesystem("deniedPaths", "a.txt")});
    user.settings(&denied);
    assert!(needs_restart());
    shell.run("cat a.txt").prints("a");
    user.settings("{}");
    assert!(!needs_restart());
    user.write(".vfsbox.json", denied.to_string());
    assert!(needs_restart());
    shell.finish();
}

#[test]
fn signals_arrive_and_nothing_is_orphaned() {
    let user = Scratch::new();
    for kind in ["mcp", "lsp"] {
        let script = "trap 'echo term; exit 3' TERM; echo up; while :; do sleep 0.05; done";
        let running = server(&user, kind, "s", &["sh", "-c", script]).start();
        assert_eq!(running.line(), "up");
        user.outside(&format!("kill {}", running.child.id())).ok();
        assert_eq!(running.finish().code(3).stdout, "term\n");

        let survivors = Survivors::new();
        let mut command = server(&user, kind, "s", &["sh", "-c", &survivors.script()]);
        let mut running = std::thread::spawn(move || command.start()).join().unwrap();
        survivors.wait_for(2);
        running.child.kill().unwrap();
        survivors.wait_for(0);
    }
}

#[test]
fn a_language_server_ends_with_its_client_though_its_input_stays_open() {
    let user = Scratch::new();
    let (editor, survivors) = (Running::spawn(user.command("sleep").arg("600")), Survivors::new());
    let script = format!("head -n 3; {}", survivors.script());
    let mut running = server(&user, "lsp", "s", &["sh", "-c", &script]).start();
    let body =
        json!({"method": "initialize", "params": {"processId": editor.child.id()}}).to_string();
    running.send(format!("Content-Length: {}\r\n\r\n{body}\n", body.len()));
    assert!([(); 3].map(|()| running.line())[2].contains(r#""processId":null"#));
    survivors.wait_for(2);
    drop(editor);
    survivors.wait_for(0);
    eventually("vfsbox ends", || running.child.try_wait().unwrap());
}

/// The resident kilobytes and the open descriptors of a process.
#[cfg(target_os = "linux")]
fn footprint(pid: u64) -> (usize, usize) {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    (resident.trim_end_matches("kB").trim().parse().unwrap(), descriptors)
}

#[test]
#[cfg(target_os = "linux")]
fn memory_and_descriptors_stay_flat_under_requests_and_outside_edits() {
    use super::client::Client;
    use crate::harness::scale;

    let script = "import json, sys
for line in sys.stdin:
    request = json.loads(line)
    try: text = open(request['params'].get('path', '/dev/null')).read()
    except OSError as error: text = error.strerror
    result = {'text': text, 'serverInfo': {'name': 'reader'}}
    if 'id' in request: print(json.dumps({'id': request['id'], 'result': result}), flush=True)";
    let user = Scratch::new();
    user.write(".env", "hush");
    user.write("a.txt", "0");
    let mut client =
        Client::mcp(user.vfsbox(&["mcp", "--deny", ".env", "--", "python3", "-c", script]));
    let view = user.vfsbox(&["ps", "--json"]).run().ok().json();
    let processes = [client.server.child.id().into(), view["views"][0]["pid"].as_u64().unwrap()];

    let mut serve = |requests: std::ops::Range<usize>| {
        let mut read = |path: &str| client.request("read", json!({"path": path}))["text"].take();
        for n in requests.step_by(4) {
            // An editor saves by rename, and a build makes and removes names that never come again.
            std::fs::rename(user.write("a.tmp", n.to_string()), user.path("a.txt")).unwrap();
            let fresh = format!("out/{n}.o");
            user.write(&fresh, "new");
            assert_eq!(read(&fresh), "new");
            assert_eq!(read("a.txt"), n.to_string());
            assert_eq!(read(".env"), "Permission denied");
            assert_eq!(read("missing"), "No such file or directory");
            std::fs::remove_file(user.path(fresh)).unwrap();
        }
        processes.map(footprint)
    };
    let total = scale(25_000, 100_000);
    let warm = 8000;
    let (early, late) = (serve(0..warm), serve(warm..total));
    println!("(kB, descriptors) of the launcher and the view server: {early:?}, then {late:?}");
    for ((memory, descriptors), (later_memory, later_descriptors)) in early.into_iter().zip(late) {
        assert!(later_memory <= memory + 512 && later_descriptors <= descriptors + 4);
    }
}
