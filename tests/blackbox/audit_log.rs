//! `vfsbox log`, and what the log can be relied on for.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};

use crate::harness::{PATIENCE, Run, Scratch};

const FILE: &str = "~/.local/state/vfsbox/log/audit.jsonl";

fn log(user: &Scratch, flags: &[&str]) -> String {
    user.vfsbox(&[&["log"], flags].concat()).run().ok().stdout
}

/// The last names of the paths that `log` prints with these filters.
fn names(user: &Scratch, flags: &[&str]) -> String {
    let records = user.vfsbox(&[&["log", "--json"], flags].concat()).run().ok().json_lines();
    let name =
        |record: &Value| record["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    records.iter().map(name).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_record_has_the_documented_fields_and_is_private() {
    let user = Scratch::new();
    user.write(".env", "");
    user.inside(&["--deny", "**/.env"], "cat .env").fails();
    let mut record = user.denial(".env");
    let [time, run, pid] =
        ["time", "run", "pid"].map(|key| record.as_object_mut().unwrap().remove(key).unwrap());
    assert!(time.as_str().unwrap().len() == 24 && run.is_string() && pid.as_u64() > Some(0));
    let rest = json!({
        "v": 1, "program": "cat", "op": "open", "access": "read", "path": user.abs(".env"),
        "reason": "denied", "rule": "**/.env", "source": "flag", "count": 1,
    });
    assert_eq!(record, rest);
    assert_eq!(user.path(FILE).metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn filters_choose_by_workspace_id_server_and_time() {
    let user = Scratch::new();
    user.outside("touch ~/{a,b,c}; mkdir ~/elsewhere").ok();
    user.inside(&[], "cat ~/a").fails();
    let id = user.denial("~/a")["run"].as_str().unwrap().to_owned();
    user.vfsbox(&["mcp", "--name", "docs", "--", "cat", &user.abs("~/b")]).run().fails();
    user.inside(&[], "cat ~/c").fails();
    user.inside(&["-C", "../elsewhere"], "cat ~/a ~/b").fails();
    assert_eq!(names(&user, &[]), "a b c a b");
    assert_eq!(names(&user, &["--last"]), "c");
    assert_eq!(names(&user, &["--run", &id[..6]]), "a");
    assert_eq!(names(&user, &["--name", "docs"]), "b");
    for when in
        ["1h", "2 days", "yesterday", "2020-01-31", "2020-01-31 14:00", "2020-01-31T14:00:00Z"]
    {
        assert_eq!(names(&user, &["--since", when]), "a b c a b", "{when}");
    }
    assert_eq!(names(&user, &["--since", "2999-01-01"]), "");
    user.vfsbox(&["log", "--since", "soon"]).run().code(2).says("try 15m");
    assert!(
        user.vfsbox(&["log", "--run", "00000000"]).run().says("no run 00000000").stdout.is_empty()
    );
}

#[test]
fn the_table_names_the_command_and_puts_what_matters_first() {
    let user = Scratch::new();
    user.outside("touch ~/.profile ~/plain .env").ok();
    let script = "cat ~/plain .env; API_TOKEN=hunter2 exit 3";
    user.sandboxed(&["--deny", ".env"], &["bash", "-lc", script]).run().code(3);
    let table = log(&user, &["--last"]);
    let places =
        ["status 3", "~/project$ bash -lc", "read  .env", "read  ~/plain", "read  ~/.profile"];
    assert!(places.map(|text| table.find(text).expect(&table)).is_sorted(), "{table}");
    assert!(!log(&user, &[]).contains(".profile"));
    assert!(!user.read(FILE).contains("hunter2"));
}

#[test]
fn odd_names_stay_text_and_lose_nothing() {
    let user = Scratch::new();
    let name = r"$'\xff\e[2J\xc2\x9b\n'";
    let ran = user
        .outside(&format!("touch ~/{name}; $VFSBOX run sh -c 'cat \"$0\" 2>&-' ~/{name}"))
        .fails();
    for text in [ran.stderr, log(&user, &["--last"]), log(&user, &["--json"])] {
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}']), "{text:?}");
    }
    let exact = user.denials()[0]["pathBase64"].as_str().unwrap().to_owned();
    user.outside(&format!("cmp <(base64 -d <<< {exact}) <(printf %s ~/{name})")).ok();
}

#[test]
fn follow_prints_refusals_as_they_happen_and_a_killed_run_keeps_its_own() {
    let user = Scratch::new();
    user.outside("touch ~/a ~/b").ok();
    let follower = user.vfsbox(&["log", "--follow", "--json"]).start();
    let mut shell = user.shell(&[]);
    for name in ["a", "b"] {
        shell.run(&format!("cat ~/{name}")).fails();
        while !follower.line().contains(&user.abs(format!("~/{name}"))) {}
    }
    drop(shell);
    assert_eq!(names(&user, &["--last"]), "a b");
    assert!(log(&user, &["--last"]).contains("not ended"));
    user.outside("set -o pipefail; $VFSBOX log --all | true").ok();
}

#[test]
fn an_unconfined_run_is_on_record() {
    let user = Scratch::new();
    user.inside(&["--bypass", "--quiet"], "true").ok().says("unconfined");
    assert!(log(&user, &[]).contains("UNCONFINED"));
    assert_eq!(user.denials()[0]["unconfined"], true);
}

#[test]
fn a_run_that_cannot_be_logged_does_not_start() {
    let user = Scratch::new();
    user.mkdir(FILE);
    user.inside(&[], "touch ran").code(125).says("cannot write the audit log");
    assert!(!user.exists("ran"));
}

#[test]
fn a_setting_sends_records_to_syslog() {
    let user = Scratch::new();
    user.write("~/a", "");
    user.settings(json!({"sandbox": {"audit": {"syslog": true}}}));
    let daemon = UnixDatagram::bind(user.mkdir("~/dev").join("log")).unwrap();
    daemon.set_read_timeout(Some(PATIENCE)).unwrap();
    let script = r#"
        for name in null zero full random urandom tty fuse; do
            touch ~/dev/$name; mount --bind /dev/$name ~/dev/$name
        done
        mount --rbind ~/dev /dev
        exec $VFSBOX run --no-keep cat ~/a"#;
    user.write("stage", script);
    user.outside("unshare -Urm bash -e stage").fails();
    let mut buffer = [0; 4096];
    for expected in [r#""event":"start""#, r#""reason":"not-granted""#, r#""status":1"#] {
        let length = daemon.recv(&mut buffer).unwrap();
        let message = String::from_utf8_lossy(&buffer[..length]);
        assert!(message.starts_with("<13>vfsbox[") && message.contains(expected), "{message}");
    }
}
