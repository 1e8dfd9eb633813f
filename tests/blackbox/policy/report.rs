//! `policy`, `check` and `status`.

use serde_json::json;

use super::lists;
use crate::harness::{Run, Scratch};

#[test]
fn a_preview_leaves_the_disk_as_it_was() {
    let user = Scratch::new();
    for manifest in ["Cargo.toml", "package.json", "go.mod", "pyproject.toml", "pom.xml"] {
        user.write(manifest, "");
    }
    user.git_init();
    let snapshot = || user.outside("find ~/.. -printf '%p %y %m %s %T@ %C@\\n' | sort").ok().stdout;
    let before = snapshot();
    for args in [
        &["policy", "touch", "ran"][..],
        &["policy", "--json", "--deny", "go.mod"],
        &["check", "--write", "a"],
        &["status", "--session", "new"],
    ] {
        user.vfsbox(args).run().ok();
    }
    assert_eq!(snapshot(), before);
}

#[test]
fn the_report_lists_what_is_in_force_by_source() {
    let user = Scratch::new();
    user.mkdir("~/a\x1bc");
    user.settings(lists(json!({"readonlyPaths": ["."], "deniedPaths": ["**/.env"]})));
    user.write("~/managed.json", json!({"sandbox": {"allowBypass": false}}).to_string());
    let policy = user.policy(&["--managed", "../managed.json"]);
    let rules = policy["rules"].as_array().unwrap();
    let of = |path: &str| {
        rules
            .iter()
            .filter(|rule| rule["path"] == path)
            .map(|rule| (rule["access"].clone(), rule["source"].clone()))
            .collect::<Vec<_>>()
    };
    assert_eq!(of(&user.abs(".")), [(json!("read-only"), json!("user"))]);
    assert_eq!(of("**/.env"), [(json!("denied"), json!("user"))]);
    assert_eq!(of("/usr"), [(json!("read-only"), json!("system"))]);
    assert_eq!((&policy["v"], &policy["network"]["allowOutbound"]), (&json!(1), &json!(true)));

    let text = user
        .vfsbox(&["policy", "--managed", "../managed.json", "--rw", "~/a\x1bc"])
        .run()
        .ok()
        .stdout;
    assert!(
        text.contains("User settings\n  read-only ") && text.contains("off (managed)"),
        "{text}"
    );
    assert!(text.contains("~/a\\u{1b}") && !text.contains('\x1b'), "{text}");
}

#[test]
fn check_gives_the_rule_the_target_of_a_link_and_a_fix() {
    let user = Scratch::new();
    user.write("~/data/a", "");
    user.link("link", "../data/a");
    let check = |args: &[&str], code| user.vfsbox(&["check"]).args(args).run().code(code).stdout;
    assert_eq!(check(&["a"], 0), "allowed  a: read-write by ~/project (working directory)\n");
    assert_eq!(check(&["--deny", "*.pem", "a.pem"], 1), "refused  a.pem: denied by *.pem (flag)\n");
    assert!(check(&["a", "link"], 1).ends_with("/data/a: not granted; allow with --ro ~/data/a\n"));
    assert!(check(&["--write", "../.npm/a"], 1).ends_with("allow with --tool node\n"));
    for (path, end) in [
        ("../.npmrc", "so only --rw ~/.npmrc (first: touch ~/.npmrc) lifts that\n"),
        ("../data/new", "allow with --rw ~/data\n"),
        ("..", "too much to propose\n"),
    ] {
        let said = check(&["--write", path], 1);
        assert!(said.ends_with(end), "{said}");
    }
    assert!(check(&["../none"], 1).ends_with("not granted; it does not exist\n"));
    assert!(check(&["/proc/1", "/dev/null"], 0).contains("the sandbox has its own"));
    assert!(check(&["--write", "/tmp/a"], 0).contains("the session's own /tmp"));
    check(&["--settings", "missing", "a"], 2);
    check(&[], 2);
}

#[test]
fn a_denied_file_that_git_tracks_is_pointed_out() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 3)] {
        let user = Scratch::new();
        for file in ["a/long/name", "a/longer", "b/.env", "c/.env"] {
            user.write(file, "");
        }
        let init = format!("git init -q --object-format={format}; git add -N a; git add b");
        user.outside(&format!("{init}; git update-index --index-version {version}")).ok();
        user.notes(&["--deny", "**/.env"], "b/.env is denied, but git tracks it");
        let ran = user.vfsbox(&["check", "--deny", "**/.env", "b/.env", "c/.env"]).run().code(1);
        assert_eq!(ran.stdout.matches("git tracks it").count(), 1, "{ran}");
    }
}
