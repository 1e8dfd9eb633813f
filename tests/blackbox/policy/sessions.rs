//! A session's grants, switch and lifetime.

use serde_json::json;
use vfsbox::internal::Request;

use crate::harness::{Run, Scratch};

fn named(name: &str) -> Request {
    Request { session: Some(name.into()), ..Request::default() }
}

fn is_on(user: &Scratch, flags: &[&str]) -> bool {
    user.vfsbox(&["status", "--json"]).args(flags).run().ok().json()["enabled"] == true
}

#[test]
fn a_grant_lasts_for_its_session_alone() {
    let user = Scratch::new();
    let data = user.mkdir("~/data $1 [a]");
    user.resolve(named("../one")).session.grant(&data, true).unwrap();
    user.gets(&["--session", "../one"], &["rw ~/data $1 [a]/a"]);
    user.gets(&["--session", "one"], &["-- ~/data $1 [a]/a"]);
    user.gets(&[], &["-- ~/data $1 [a]/a"]);
    user.env("VFSBOX_SESSION", "../one").gets(&[], &["rw ~/data $1 [a]/a"]);
}

#[test]
fn the_switch_is_saved_with_the_users_comments_kept() {
    let user = Scratch::new();
    let file = user.settings("// mine\n{}");
    user.vfsbox(&["disable"]).run().ok();
    assert!(!is_on(&user, &[]) && user.read(&file).contains("// mine"));
    let only = format!("The sandbox is off, by user settings ({}).\n", file.display());
    user.vfsbox(&["policy"]).run().prints(&only);
    user.vfsbox(&["enable", "--session", "one"]).run().ok();
    assert!(is_on(&user, &["--session", "one"]) && !is_on(&user, &[]));
    user.vfsbox(&["disable", "--session"]).run().ok();
    user.vfsbox(&["enable"]).run().ok();
    assert!(is_on(&user, &[]));
}

#[test]
fn the_sessions_switch_lapses_after_twelve_hours() {
    let user = Scratch::new();
    user.vfsbox(&["disable", "--session"]).run().ok();
    assert!(!is_on(&user, &[]) && is_on(&user, &["--session", "other"]));
    let file = user.resolve(Request::default()).tmp.with_file_name("state.json");
    let mut state: serde_json::Value = serde_json::from_str(&user.read(&file)).unwrap();
    let since = &mut state["switch"][1]["secs_since_epoch"];
    *since = json!(since.as_u64().unwrap() - 12 * 3600);
    user.write(&file, state.to_string());
    assert!(is_on(&user, &[]));
}

#[test]
fn the_first_format_of_the_state_opens_and_a_later_one_is_named() {
    let user = Scratch::new();
    let data = user.mkdir("~/data");
    let file = user.resolve(Request::default()).tmp.with_file_name("state.json");
    let grant = json!({"path": {"Unix": data.as_os_str().as_encoded_bytes()}, "writable": true});
    let switch = json!([false, {"secs_since_epoch": 1, "nanos_since_epoch": 0}]);
    user.write(&file, json!({"v": 1, "grants": [grant], "switch": switch}).to_string());
    user.gets(&[], &["rw ~/data/a"]);
    user.write(&file, r#"{"v": 2, "grants": {}}"#);
    user.vfsbox(&["run", "true"]).run().code(125).says("another release");
}

#[test]
fn a_session_is_cleared_after_a_week_unless_it_is_live_and_no_link_is_followed() {
    let user = Scratch::new();
    let kept = user.write("~/data/kept", "");
    let [old, live, recent] = ["old", "live", "recent"].map(|name| user.resolve(named(name)));
    old.session.grant(kept.parent().unwrap(), true).unwrap();
    let _hold = live.prepare().unwrap();
    drop([&old, &recent].map(|session| session.prepare().unwrap()));
    for (session, days) in [(&old, 8), (&live, 8), (&recent, 6)] {
        let script = "mkdir -p a/b; ln -s ~/data a/link; chmod 0 a/b; chmod 500 a";
        let tmp = session.tmp.display();
        user.outside(&format!("cd {tmp}; {script}; touch -d '{days} days ago' ../lock")).ok();
    }
    user.gets(&["--session", "old"], &["-- ~/data/kept"]);

    user.resolve(named("new")).prepare().unwrap();
    assert_eq!([&old, &live, &recent].map(|session| session.tmp.exists()), [false, true, true]);
    assert!(kept.exists());
    user.outside("chmod -R u+rwx ~/.local").ok();
}
