//! What an administrator's settings do to everyone else's.

use serde_json::{Value, json};
use vfsbox::internal::Level;
use vfsbox::internal::{Request, Server, ServerKind};

use super::{level, lists};
use crate::harness::{Run, Scratch};

const MANAGED: [&str; 2] = ["--managed", "../managed.json"];

fn managed(settings: Value) -> Scratch {
    let user = Scratch::new();
    user.write("~/managed.json", settings.to_string());
    user
}

#[test]
fn a_grant_survives_only_within_the_managed_lists() {
    let user = Scratch::new();
    let [work, docs, unasked, other] =
        ["~/work/a", "~/docs", "~/unasked", "~/other"].map(|dir| user.mkdir(dir));
    let limit = json!({"readwritePaths": [work.parent(), unasked], "readonlyPaths": [docs]});
    user.write("~/managed.json", lists(limit).to_string());
    user.link("~/work/out", other);
    user.mkdir("gen");
    let with = |flags: &[&'static str]| [&MANAGED, flags].concat();
    user.gets(
        &with(&["--rw", "~/work/a", "--rw", "~/docs"]),
        &["rw ~/work/a", "-- ~/docs", "-- ~/unasked", "rw a"],
    );
    user.gets(
        &with(&["--ro", "~/work", "--ro", "~/docs", "--ro", "gen"]),
        &["ro ~/work/a", "ro ~/docs", "ro gen/a"],
    );
    user.gets(&with(&["--rw", "~/work/out", "--rw", "~"]), &["-- ~/other/a", "-- ~/work/a"]);
    user.notes(&with(&["--rw", "~/docs"]), "managed settings do not permit");
}

#[test]
fn a_dropped_grant_keeps_the_reach_of_floating_denies() {
    let user = managed(lists(json!({"readwritePaths": [], "deniedPaths": ["*.pem"]})));
    user.mkdir("~/.npm");
    let flags = [MANAGED, ["--rw", "~/.npm"], ["--tool", "node"]].concat();
    user.gets(&flags, &["rw ~/.npm/a", "-- ~/.npm/a.pem"]);
}

#[test]
fn a_managed_entry_depends_on_nothing_that_the_user_sets() {
    let user = managed(lists(json!({"readwritePaths": ["~"]})));
    user.mkdir("~/data");
    user.gets(&[MANAGED, ["--rw", "~/data"]].concat(), &["-- ~/data"]);
    user.write("~/managed.json", lists(json!({"deniedPaths": ["$HOME/a"]})).to_string());
    user.vfsbox(&["policy"]).args(MANAGED).run().code(125).says("managed.json:1");
}

#[test]
fn forcing_automatic_grants_off_lifts_none_of_their_restrictions() {
    let user = managed(
        json!({"sandbox": {"allowDevToolAccess": false, "addCurrentWorkingDirectory": false}}),
    );
    user.write("~/.npmrc", "");
    user.write("sub/package.json", "");
    user.git_init();
    let flags = ["--managed", &user.abs("~/managed.json"), "-C", "sub"];
    user.gets(&flags, &["-- sub/a", "-- a", "-- ~/.npmrc", "-- ~/.npm"]);
    user.gets(&[&flags[..], &["--rw", "~"]].concat(), &["rw sub/a", "ro a", "ro ~/.npmrc"]);
}

#[test]
fn managed_settings_limit_variables_and_sockets() {
    let user = managed(
        json!({"sandbox": {"passEnv": ["A_TOKEN"], "userPolicy": {"filesystem": {"socketPaths": []}}}}),
    );
    let user = user.env("A_TOKEN", "a").env("B_TOKEN", "b");
    let _socket = std::os::unix::net::UnixListener::bind(user.path("~/socket")).unwrap();
    let flags = ["--env", "A_TOKEN", "--env", "B_TOKEN", "--socket", "~/socket"];
    assert_eq!(user.policy(&flags)["sockets"], json!([user.abs("~/socket")]));
    let policy = user.policy(&[&flags[..], &MANAGED].concat());
    assert_eq!((&policy["withheld"], &policy["sockets"]), (&json!(["B_TOKEN"]), &json!([])));
}

#[test]
fn a_sandbox_that_is_forced_on_yields_only_to_a_permitted_bypass() {
    let user = managed(json!({"sandbox": {"enabled": true}}));
    let vfsbox = |args: &[&str]| user.vfsbox(args).args(MANAGED).run();
    let status = || vfsbox(&["status", "--json"]).ok().json();
    let saved = user.settings(json!({"sandbox": {"enabled": false}}));
    assert_eq!((&status()["enabled"], &status()["source"]), (&json!(true), &json!("managed")));
    std::fs::remove_file(&saved).unwrap();
    vfsbox(&["disable"]).code(125).says("managed.json");
    vfsbox(&["disable", "--session"]).ok();
    assert!(status()["enabled"] == false && !saved.exists());

    user.write(
        "~/managed.json",
        json!({"sandbox": {"enabled": true, "allowBypass": false}}).to_string(),
    );
    assert_eq!(status()["enabled"], true);
    vfsbox(&["disable", "--session"]).code(125).says("allowBypass");
    user.inside(&[&MANAGED[..], &["--bypass"]].concat(), "touch ran").code(125).says("allowBypass");
    assert!(!user.exists("ran"));
}

#[test]
fn a_server_gets_its_own_rules_tmp_and_switch_within_the_same_limits() {
    let user = managed(lists(json!({"readwritePaths": []})));
    let notes = user.mkdir("~/notes");
    let own = json!({"userPolicy": {"filesystem": {"readwritePaths": ["~/notes"]}}});
    user.settings(json!({"sandbox": {"sandboxLspServers": false, "servers": {"notes": own}}}));
    let request = |name: &str, kind| Request {
        server: Some(Server { name: name.into(), kind }),
        ..Request::default()
    };
    let [own, other] = ["notes", "other"].map(|name| user.resolve(request(name, ServerKind::Mcp)));
    assert_eq!([level(&own, &notes), level(&other, &notes)], [Level::Writable, Level::Hidden]);
    assert!(own.enabled && own.tmp != other.tmp && own.tmp != user.resolve(Request::default()).tmp);
    assert!(!user.resolve(request("notes", ServerKind::Lsp)).enabled);
    let managed = vec![user.path("~/managed.json")];
    assert_eq!(
        level(&user.resolve(Request { managed, ..request("notes", ServerKind::Mcp) }), &notes),
        Level::Hidden
    );
}
