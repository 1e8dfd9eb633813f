//! `vfsbox tools`.

use serde_json::json;

use super::Survivors;
use super::client::Client;
use crate::harness::{Run, Scratch};

fn start(user: &Scratch) -> Client {
    Client::mcp(user.vfsbox(&["tools", "--deny", "**/.env"]))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[test]
fn a_refusal_comes_with_its_rule_and_fix_from_every_tool() {
    let user = Scratch::new();
    user.write(".env", "hush");
    user.write("~/notes/todo.txt", "hush");
    std::os::unix::fs::symlink(".env", user.path("link")).unwrap();
    let mut tools = start(&user);
    for (tool, arguments, says) in [
        ("shell", json!({"command": "cat .env"}), "cannot read .env: denied by **/.env"),
        ("read", json!({"path": ".env"}), "cannot read .env: denied by **/.env"),
        ("read", json!({"path": "link"}), ".env: denied by **/.env"),
        ("write", json!({"path": ".env", "content": ""}), "cannot write .env: denied"),
        ("edit", json!({"path": ".env", "old_text": "h", "new_text": ""}), "denied by **/.env"),
        ("read", json!({"path": "~/notes/todo.txt"}), "allow with --ro ~/notes"),
        ("list", json!({"path": "~/notes"}), "allow with --ro ~/notes"),
        ("grep", json!({"pattern": ".", "path": "~/notes"}), "allow with --ro ~/notes"),
        ("glob", json!({"pattern": "~/notes/*"}), "allow with --ro ~/notes"),
        ("write", json!({"path": "~/notes/new", "content": ""}), "allow with --rw ~/notes"),
    ] {
        let text = tools.call(tool, arguments).unwrap_err();
        assert_has(&text, &[says, "ask the user"]);
        assert!(!text.contains("hush"), "{text}");
    }
    let found = tools.call("grep", json!({"pattern": "hus."})).unwrap();
    assert_has(&found, &["No matches", "denied by **/.env"]);
    let explained = tools.call("explain", json!({"path": "~/notes", "host": "localhost"})).unwrap();
    assert_has(&explained, &["cannot read ~/notes", "--rw ~/notes", "can connect to localhost"]);
    assert_eq!(user.read(".env"), "hush");
    tools.server.finish().ok();
    let log = user.vfsbox(&["log", "--json"]).run().ok().json_lines();
    assert!(log.iter().any(|record| record["path"] == user.abs("~/notes/new")), "{log:?}");
}

#[test]
fn no_tool_widens_the_policy_and_nor_do_new_settings() {
    let user = Scratch::new();
    user.write("~/diary.txt", "hush");
    let wider =
        json!({"sandbox": {"userPolicy": {"filesystem": {"readonlyPaths": ["~/diary.txt"]}}}});
    let mut tools = start(&user);
    for path in ["~/.config/vfsbox/settings.json", ".vfsbox.json", ".git/hooks/pre-commit"] {
        tools.call("write", json!({"path": path, "content": wider.to_string()})).unwrap_err();
        assert!(!user.exists(path));
    }
    user.settings(&wider);
    user.inside(&[], "cat ~/diary.txt").prints("hush");
    tools.call("read", json!({"path": "~/diary.txt"})).unwrap_err();
    tools.call("shell", json!({"command": "cat ~/diary.txt"})).unwrap_err();
    // A command that names a tool has that tool's cache, and nothing else that is new.
    tools.call("shell", json!({"command": ": npm; touch ~/.npm/x"})).unwrap();
    tools.call("shell", json!({"command": ": npm; cat ~/diary.txt"})).unwrap_err();
}

#[test]
fn output_and_time_are_bounded() {
    let user = Scratch::new();
    user.write("long.txt", (1..=100_000).map(|n| format!("line {n}\n")).collect::<String>());
    let mut tools = start(&user);
    let text = tools.call("shell", json!({"command": "cat long.txt; echo oops >&2; exit 3"}));
    let text = text.unwrap_err();
    assert_has(
        &text,
        &["line 1\n", "bytes omitted", "line 100000\n[stderr]\noops\n[exit status 3]"],
    );
    let page = tools.call("read", json!({"path": "long.txt"})).unwrap();
    assert_has(&page, &["of 100000; go on with offset"]);
    let found = tools.call("grep", json!({"pattern": "line"})).unwrap();
    assert_has(&found, &["narrow the search"]);
    assert!([text, page, found].iter().all(|text| text.len() < 60_000));
    let part = tools.call("read", json!({"path": "long.txt", "offset": 99_999, "limit": 5}));
    assert_eq!(part.unwrap(), "line 99999\nline 100000\n");

    let endless = json!({"command": "cat .env; yes", "timeout_seconds": 1});
    assert_has(&tools.call("shell", endless).unwrap_err(), &["timed out"]);
    user.outside("truncate -s 1G huge; mkfifo fifo").ok();
    assert_has(&tools.call("read", json!({"path": "huge"})).unwrap_err(), &["larger than"]);
    assert_has(&tools.call("read", json!({"path": "fifo"})).unwrap_err(), &["not a regular file"]);
    for timeout in [0.0, -1.0, 1e300] {
        let call = json!({"command": "true", "timeout_seconds": timeout});
        assert_has(&tools.call("shell", call).unwrap_err(), &["at most 3600"]);
    }
}

#[test]
fn cancelling_closing_and_killing_each_end_the_whole_tree() {
    let user = Scratch::new();
    for way in ["cancel", "close", "kill"] {
        let (mut tools, survivors) = (start(&user), Survivors::new());
        let call = json!({"name": "shell", "arguments": {"command": survivors.script()}});
        let id = tools.ask("tools/call", call);
        survivors.wait_for(2);
        // Calls do not queue behind one another.
        assert_eq!(tools.call("shell", json!({"command": "echo hi"})).unwrap(), "hi\n");
        match way {
            "cancel" => tools.notify("notifications/cancelled", json!({"requestId": id})),
            "close" => drop(tools.server.child.stdin.take()),
            _ => tools.server.child.kill().unwrap(),
        }
        survivors.wait_for(0);
    }
}

#[test]
fn searches_follow_ignore_files_and_patterns() {
    let user = Scratch::new();
    for (path, content) in [
        (".gitignore", "/out\n"),
        (".github/ci.yml", "Needle\n"),
        ("out/b.rs", "needle\n"),
        ("src/a.rs", "before\r\nneedle\r\nafter\r\n"),
        ("src/deep/c.rs", "no\n"),
        ("src/blob.bin", "\0needle\n"),
    ] {
        user.write(path, content);
    }
    user.git_init();
    let mut tools = start(&user);
    let deep = user.abs("src/deep/c.rs");
    for (tool, arguments, expected) in [
        ("grep", json!({"pattern": "^needle$"}), "src/a.rs:2:needle\n"),
        (
            "grep",
            json!({"pattern": "NEEDLE", "ignore_case": true, "glob": "*.yml"}),
            ".github/ci.yml:1:Needle\n",
        ),
        (
            "grep",
            json!({"pattern": "after", "path": "src/a.rs", "context": 1}),
            "src/a.rs-2-needle\nsrc/a.rs:3:after\n",
        ),
        ("glob", json!({"pattern": "*.rs"}), "src/a.rs\nsrc/deep/c.rs\n"),
        ("glob", json!({"pattern": "src/*.{rs,py}"}), "src/a.rs\n"),
        ("glob", json!({"pattern": "**/b.rs", "include_ignored": true}), "out/b.rs\n"),
        ("glob", json!({"pattern": user.abs("src/**/c.rs")}), &format!("{deep}\n")),
        ("list", json!({"path": "src"}), "a.rs\nblob.bin\ndeep/\n"),
    ] {
        assert_eq!(tools.call(tool, arguments).unwrap(), expected);
    }
    assert_has(&tools.call("grep", json!({"pattern": "("})).unwrap_err(), &["bad pattern"]);
}
