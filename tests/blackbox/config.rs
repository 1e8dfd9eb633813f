//! `vfsbox config` from scripts, and the files that it and every launch read.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::harness::{Ran, Run, Scratch};

const FILE: &str = "~/.config/vfsbox/settings.json";

#[track_caller]
fn config(user: &Scratch, args: &[&str]) -> Ran {
    user.vfsbox(&[&["config"], args].concat()).run()
}

#[track_caller]
fn get(user: &Scratch, key: &str) -> Value {
    config(user, &["get", key]).ok().json()
}

#[test]
fn looking_creates_nothing() {
    let user = Scratch::new();
    config(&user, &["path"]).prints(&format!("{}\n", user.abs(FILE)));
    assert_eq!((get(&user, "enabled"), get(&user, "deniedPaths")), (json!(true), json!([])));
    config(&user, &["get", "proxy.url"]).code(1);
    assert!(config(&user, &["get"]).ok().stdout.contains("auth.git = false\n"));
    let schema = config(&user, &["schema"]).ok().json();
    assert_eq!(schema["properties"]["sandbox"]["properties"]["enabled"]["type"], "boolean");
    assert_eq!(fs::read_dir(&user.home).unwrap().count(), 1);
}

#[test]
fn typed_paths_mean_the_same_from_any_folder() {
    let user = Scratch::new();
    user.mkdir("~/a $b");
    config(&user, &["allow", "../a $b/"]).ok();
    assert_eq!(get(&user, "readwritePaths"), json!(["~/a $$b"]));
    config(&user, &["allow", "--ro", &user.abs("~/a $b")]).ok();
    assert_eq!(get(&user, "readwritePaths"), json!([]));
    assert_eq!(get(&user, "readonlyPaths"), json!(["~/a $$b"]));

    let typed = [".env", "**/*.pem", "*.p12", "keys/*.json", "!keys/open.json", "$HOME/x", "end "];
    config(&user, &[&["deny"], &typed[..]].concat()).ok();
    let saved = json!([
        "~/project/.env",
        "**/*.pem",
        "*.p12",
        "~/project/keys/*.json",
        "!~/project/keys/open.json",
        "$HOME/x",
        "~/project/end /",
    ]);
    assert_eq!(get(&user, "deniedPaths"), saved);
    config(&user, &[&["remove"], &typed[..]].concat()).ok();
    assert_eq!(get(&user, "deniedPaths"), json!([]));
    config(&user, &["remove", ".env"]).code(125).says("no list in");
}

#[test]
fn a_grant_that_does_nothing_says_why() {
    let user = Scratch::new();
    config(&user, &["allow", "~/absent"]).ok().says("does not exist");
    user.mkdir("~/vault/inner");
    config(&user, &["deny", "~/vault"]).ok();
    config(&user, &["allow", "~/vault/inner"]).ok().says("still refused by ~/vault");
}

#[test]
fn a_granted_link_brings_its_target_unless_that_is_a_credential() {
    let user = Scratch::new();
    symlink(user.mkdir("~/real"), user.path("link")).unwrap();
    symlink(user.mkdir("~/.ssh"), user.path("planted")).unwrap();
    assert_eq!(config(&user, &["allow", "link"]).ok().stderr, "");
    assert_eq!(get(&user, "readwritePaths"), json!(["~/project/link", "~/real"]));
    config(&user, &["remove", "link"]).ok();
    config(&user, &["allow", "planted"]).ok().says("link");
    assert_eq!(get(&user, "readwritePaths"), json!(["~/project/planted"]));
}

#[test]
fn edits_keep_what_the_user_wrote() {
    let user = Scratch::new();
    let before = "// mine\r\n{\r\n\t\"theme\": \"dim\",\r\n\t\"sandbox\": {\r\n\
        \t\t\"passEnv\": [\r\n\t\t\t\"A\", // why\r\n\t\t],\r\n\t\t\"enabled\": true, /* so */\r\n\t},\r\n}\r\n";
    let real = user.write("~/dotfiles/vfsbox.json", before);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, user.mkdir("~/.config/vfsbox").join("settings.json")).unwrap();
    config(&user, &["set", "sandbox.enabled", "off"]).ok();
    config(&user, &["set", "passEnv", r#"["A", "B"]"#]).ok();
    let after = before.replace("true", "false").replace("why\r\n", "why\r\n\t\t\t\"B\",\r\n");
    assert_eq!(user.read(&real), after);
    assert!(user.path(FILE).is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(user.path("~/dotfiles")).unwrap().count(), 1);
}

#[test]
fn edits_at_once_all_arrive() {
    let user = Scratch::new();
    let start = |n| user.vfsbox(&["config", "deny", &format!("/secret/{n}")]).start();
    let running: Vec<_> = (0..20).map(start).collect();
    running.into_iter().for_each(|edit| drop(edit.finish().ok()));
    assert_eq!(get(&user, "deniedPaths").as_array().unwrap().len(), 20);
}

#[test]
fn an_edit_that_would_stop_launches_is_not_made() {
    let user = Scratch::new();
    user.settings("{}");
    for (args, cause) in [
        (&["deny", "fine", "a[*"][..], "a[*"),
        (&["deny", "$UNSET/x"], "$UNSET is not set"),
        (&["add", "blockedHosts", "not a host"], "not a host"),
        (&["set", "servers.s.deniedPaths", "a[*"], "a[*"),
        (&["set", "enabled", "perhaps"], "true or false"),
        (&["set", "enabeld", "true"], "did you mean enabled?"),
        (&["add", "enabled", "true"], "not a list"),
        (&["--server", "s", "set", "enabled", "false"], "cannot be set for one server"),
    ] {
        config(&user, args).code(125).says(cause);
        assert_eq!(user.read(FILE), "{}");
    }
}

#[test]
fn a_bad_entry_can_be_removed_and_a_bad_file_is_left_alone() {
    let user = Scratch::new();
    user.settings(json!({"sandbox": {"userPolicy": {"filesystem": {"deniedPaths": ["a[*"]}}}}));
    config(&user, &["get", "enabled"]).code(125).says("settings.json:1: \"a[*\"");
    config(&user, &["remove", "a[*"]).ok();
    assert_eq!(get(&user, "deniedPaths"), json!([]));

    user.settings("{\n\"sandbox\": 3}");
    config(&user, &["deny", "x"]).code(125).says("settings.json:2: ");
    assert_eq!(user.read(FILE), "{\n\"sandbox\": 3}");
}

#[test]
fn a_server_has_its_own_section() {
    let user = Scratch::new();
    config(&user, &["set", "allowOutbound", "false"]).ok();
    config(&user, &["--server", "git.hub", "set", "allowOutbound", "true"]).ok();
    assert_eq!(get(&user, "servers.git.hub.allowOutbound"), true);
    assert_eq!(get(&user, "servers.other.allowOutbound"), false);
    config(&user, &["unset", "servers.git.hub.allowOutbound"]).ok();
    assert_eq!(get(&user, "servers.git.hub.allowOutbound"), false);
}

#[test]
fn forced_values_and_limits_hold() {
    let user = Scratch::new();
    let limit = json!({"filesystem": {"readwritePaths": [user.mkdir("~/src")]}});
    user.write("m.json", json!({"sandbox": {"enabled": true, "userPolicy": limit}}).to_string());
    user.write(".vfsbox.json", r#"{"sandbox": {"allowBypass": false}}"#);
    user.mkdir("~/other");
    let managed = |args: &[&str]| config(&user, &[&["--managed", "m.json"], args].concat());
    managed(&["set", "enabled", "false"]).code(125).says("managed settings");
    managed(&["set", "allowBypass", "true"]).code(125).says("project settings");
    managed(&["allow", "~/other"]).code(125).says("managed settings");
    assert!(!user.exists(FILE));
    managed(&["allow", "~/src"]).ok();
}

#[test]
fn settings_that_should_be_there_and_are_not_stop_everything() {
    let user = Scratch::new();
    config(&user, &["--settings", "absent.json", "get"]).code(125).says("absent.json");
    user.outside("mkfifo .vfsbox.json").ok();
    config(&user, &["get"]).code(125).says(".vfsbox.json is not a regular file");
    symlink("nowhere", user.mkdir("~/.config/vfsbox").join("settings.json")).unwrap();
    config(&user, &["get"]).code(125).says("cannot follow the link");
    config(&user, &["--settings", "/dev/zero", "get"]).code(125).says("limit of 4 MiB");
}

#[test]
fn accents_match_however_they_were_saved() {
    let forms = ["\u{e9}", "e\u{301}"];
    for (disk, other) in [(forms[0], forms[1]), (forms[1], forms[0])] {
        let user = Scratch::new();
        let (open, secret) = (format!("~/{disk}/open"), format!("~/{disk}/{other}"));
        let (open, secret) = (user.write(open, ""), user.write(secret, ""));
        let denied = [format!("~/{other}/{other}"), format!("*.{other}"), format!("new-{other}")];
        let lists = json!({"readwritePaths": [format!("~/{other}")], "deniedPaths": denied});
        user.settings(json!({"sandbox": {"userPolicy": {"filesystem": lists}}}));
        let check = |path: &str| user.vfsbox(&["check", "--write", path]).run();
        check(&user.abs(open)).ok();
        for path in [user.abs(secret), format!("key.{disk}"), format!("new-{disk}")] {
            check(&path).code(1);
        }
    }
}

#[test]
fn a_proxy_password_can_come_from_a_variable() {
    let user = Scratch::new();
    let proxy = json!({"url": "http://127.0.0.1:1", "username": "me", "password": "${PW}"});
    let file = user.settings(json!({"sandbox": {"userPolicy": {"network": {"proxy": proxy}}}}));
    config(&user, &["get"]).code(125).says("${PW} is not set");
    let variables = [("HOME", user.abs("~")), ("PW", "secret".into())];
    let request = vfsbox::internal::Request {
        settings: Some(file),
        cwd: Some(user.project.clone()),
        environment: Some(variables.map(|(name, value)| (name.into(), value.into())).into()),
        ..Default::default()
    };
    let (upstream, _) = vfsbox::internal::resolve(&request).unwrap().network.upstream.unwrap();
    assert_eq!(upstream.login.unwrap().1.0, "secret");
}
