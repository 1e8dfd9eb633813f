//! Paths, patterns and links in flags, settings and project files.

use serde_json::json;

use super::lists;
use crate::harness::{Run, Scratch};

#[test]
fn a_deny_beats_every_grant_and_the_more_specific_grant_wins() {
    let user = Scratch::new();
    for dir in ["~/data/out", "~/data/secret/open", "~/both"] {
        user.mkdir(dir);
    }
    user.settings(lists(json!({
        "readwritePaths": ["~/data/out", "~/data/secret/open", "~/both"],
        "readonlyPaths": ["~/data", "~/both"],
        "deniedPaths": ["~/data/secret"],
    })));
    user.gets(&[], &["ro ~/data/a", "rw ~/data/out/a", "-- ~/data/secret/open/a", "ro ~/both/a"]);
    user.gets(&["--ro", "."], &["ro a", "-- ~/other"]);
}

#[test]
fn a_missing_path_loses_its_grant_and_keeps_its_restriction() {
    let user = Scratch::new();
    user.settings(lists(
        json!({"readwritePaths": ["~/later"], "readonlyPaths": ["gen", "~/soon"]}),
    ));
    user.gets(&[], &["-- ~/later/a", "-- ~/soon/a", "ro gen/a"]);
    user.notes(&[], "does not exist");
    user.inside(&["--rw", "~/nowhere"], "true").ok().says("--rw ~/nowhere: it does not exist");
}

#[test]
fn variables_expand_and_their_values_are_no_patterns() {
    let user = Scratch::new().env("NAME", "a*").env("DIR", "deep/[x]");
    let denied =
        ["$NAME", "${DIR}/*.key", "$$cash", "./x/..//café/", "${DIR}-*", "$HOME/project/h*"];
    user.settings(lists(json!({"deniedPaths": denied, "readwritePaths": ["$UNSET/x"]})));
    user.gets(
        &[],
        &["-- a*", "rw ab", "-- deep/[x]/a.key", "rw deep/x/a.key", "-- $cash", "-- café/a"],
    );
    user.gets(&[], &["-- deep/[x]-1", "rw deep/x-1", "-- hat", "rw sub/hat"]);
    user.notes(&[], "$UNSET is not set");
}

#[test]
fn a_deny_that_cannot_be_understood_stops_everything() {
    let user = Scratch::new();
    let faults = [
        ("$UNSET/x", "not set"),
        ("a[", "`a[`"),
        ("*/../a", "`..`"),
        ("${A", "closing"),
        ("~me/a", "`~/`"),
        ("!", "missing"),
    ];
    for (entry, cause) in faults {
        user.settings(format!("\n{}", lists(json!({"deniedPaths": [entry]}))));
        user.vfsbox(&["check", "a"]).run().code(2).says("settings.json:2").says(cause);
    }
    user.inside(&[], "touch ran").code(125);
    assert!(!user.exists("ran"));
}

#[test]
fn patterns_are_anchored_or_float_over_the_workspace_and_grants() {
    let user = Scratch::new();
    user.mkdir("~/data");
    let denied = ["secrets/*.json", "**/.env", "*.pem", "app/[id]/*.ts", ".npmrc.{a,b}"];
    user.settings(lists(json!({"deniedPaths": denied, "readonlyPaths": ["~/data", "*.lock"]})));
    user.gets(&[], &["-- secrets/a.json", "rw x/secrets/a.json", "-- .env", "-- x/y/.env/z"]);
    user.gets(&[], &["-- ~/data/x/a.pem", "ro /etc/ssl/a.pem", "ro x/a.lock", "-- ~/a.lock"]);
    user.gets(&[], &["-- app/[id]/a.ts", "-- app/i/a.ts", "rw app/[id]/a.css", "-- x/.npmrc.b"]);
}

#[test]
fn an_exception_reaches_only_earlier_entries_of_its_own_list() {
    let user = Scratch::new();
    let denied = ["!.env.late", ".env*", "!.env.example", "!.env.flag", "keys", "!keys/public"];
    user.settings(lists(json!({"deniedPaths": denied})));
    let expected = ["-- .env.late", "rw .env.example", "-- .env.flag", "-- keys/public"];
    user.gets(&["--deny", ".env.flag"], &expected);
    user.notes(&[], "!keys/public has no effect");

    user.link(".env.example", ".env");
    user.gets(&[], &["-- .env", "-- .env.example"]);
}

#[test]
fn a_flag_may_name_a_file_with_a_dollar_sign_or_brackets() {
    let user = Scratch::new();
    user.write("routes/$id.tsx", "");
    user.mkdir("~/a[1");
    user.gets(
        &["--deny", "routes/$id.tsx", "--rw", &user.abs("~/a[1")],
        &["-- routes/$id.tsx", "rw ~/a[1/b"],
    );
}

#[test]
fn a_new_repository_in_a_subdirectory_sheds_no_restriction() {
    let user = Scratch::new();
    user.git_init();
    user.outside("git init -q sub").ok();
    user.settings(lists(json!({"deniedPaths": ["sub/key", ".env"]})));
    user.gets(&["-C", "sub"], &["-- sub/key", "-- sub/.env", "rw sub/a"]);
}

#[test]
fn a_deny_covers_a_link_its_target_and_freezes_the_way() {
    let user = Scratch::new();
    user.write("real/v1/key", "");
    user.link("real/current", "v1");
    user.link("key", "real/current/key");
    user.gets(&["--deny", "key"], &["-- key", "-- real/v1/key", "rw real/v1/other"]);
    user.inside(&["--deny", "key"], "rm real/current").refused();
}

#[test]
fn a_granted_link_brings_its_target_by_flag_but_not_from_settings() {
    let user = Scratch::new();
    user.write("~/data/a", "a");
    user.link("data", user.path("~/data"));
    user.link("~/alias", "data");
    user.gets(&[], &["-- data/a"]);
    user.inside(&["--ro", "data"], "cat data/a").prints("a").says("it is a link, so");
    user.gets(&["--rw", "~/alias"], &["rw ~/alias/a", "rw ~/data/a"]);
    user.settings(lists(json!({"readwritePaths": ["~/alias"]})));
    user.gets(&[], &["-- ~/alias/a"]);
    user.notes(&[], "it is a link");
}

#[test]
fn no_grant_follows_a_link_that_a_command_could_have_made() {
    let user = Scratch::new();
    user.write("~/private/bin/a", "");
    user.write("~/.ssh/id", "");
    user.link("made", user.path("~/private"));
    user.link("keys", user.path("~/.ssh"));
    user.link("up", &user.home);
    user.link("~/.npm/_npx/made", user.path("~/private"));
    let path = format!("{}:{}", user.abs("made/bin"), user.abs("~/.npm/_npx/made/bin"));
    let cache = user.abs("made/cache");
    let user = user.env("PATH", path).env("GOCACHE", cache);
    user.settings(lists(json!({"readwritePaths": ["made/bin"]})));
    let flags = ["--ro", "made/bin", "--ro", "keys", "--ro", "up", "--tool", "go"];
    user.gets(&flags, &["-- ~/private/bin/a", "-- ~/private/cache", "-- ~/.ssh/id"]);
    user.notes(&[], "could have made the link");
}

#[test]
fn a_flag_follows_no_link_to_what_a_pattern_protects() {
    let user = Scratch::new();
    user.git_init();
    user.write(".git/hooks/pre-push", "");
    user.write("sub/.vfsbox.json", "{}");
    user.write(".claude/settings.mine.json", "{}");
    user.mkdir(".claude/worktrees");
    for (target, is_followed) in [
        (".git/config", false),
        (".git/hooks", false),
        (".git/hooks/pre-push", false),
        ("sub/.vfsbox.json", false),
        (".claude/settings.mine.json", false),
        (".claude/worktrees", true),
    ] {
        user.inside(&[], &format!("ln -sfT {target} out")).ok();
        let said = if is_followed { "it is a link, so" } else { "could have made the link" };
        user.inside(&["--rw", "out"], "true").says(said);
    }
}

#[test]
fn a_linked_home_works_under_both_spellings() {
    let user = Scratch::new();
    user.write("~/data/a", "a");
    user.write("~/data/key", "");
    let alias = user.root.join("alias");
    user.link(&alias, "home");
    let user = user.env("HOME", &alias);
    user.settings(lists(json!({"readonlyPaths": ["~/data"], "deniedPaths": ["~/data/key"]})));
    user.inside(&[], "cat ~/data/a ../data/a").prints("aa");
    user.gets(&[], &["-- ~/data/key", &format!("-- {}/data/key", alias.display())]);
}

#[test]
fn project_files_only_tighten_from_their_own_folder() {
    let user = Scratch::new();
    for dir in ["~/data", "sub/docs/open", "docs/open"] {
        user.mkdir(dir);
    }
    let project = json!({"deniedPaths": ["key", "*.p12"], "readonlyPaths": ["docs", "~/data"], "readwritePaths": ["~/data"]});
    user.write(".vfsbox.json", lists(project).to_string());
    user.gets(&["--rw", "docs/open"], &["-- key", "-- a/b.p12", "ro docs/open/a", "-- ~/data/a"]);
    user.gets(
        &["-C", "sub"],
        &["rw sub/key", "-- sub/b.p12", "rw sub/docs/a", "ro sub/.vfsbox.json"],
    );
}

#[test]
fn a_project_file_and_its_target_are_read_only_until_granted_by_name() {
    let user = Scratch::new();
    user.write("shared.json", "{}");
    user.link(".vfsbox.json", "shared.json");
    user.gets(&[], &["ro .vfsbox.json", "ro shared.json"]);
    user.gets(&["--rw", "shared.json"], &["rw shared.json"]);
}

#[test]
fn a_denied_working_directory_stops_the_launch() {
    let user = Scratch::new();
    user.inside(&["--deny", "."], "true").code(125).says("is denied by . (flag)");
    user.inside(&["-C", "missing"], "true").code(125).says("no such folder");
}
