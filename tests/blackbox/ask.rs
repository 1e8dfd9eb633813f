//! `run --ask`, answered in a real terminal.

use serde_json::json;

use crate::harness::{Run, Scratch, Terminal, eventually};

const SETTINGS: &str = "~/.config/vfsbox/settings.json";

fn user() -> Scratch {
    let user = Scratch::new();
    user.write("~/note", "the content\n");
    user
}

fn asked<'a>(user: &'a Scratch, args: &str) -> Terminal<'a> {
    let terminal = Terminal::open(user, &format!("run --ask {args}"));
    terminal.shows("Your choice [k]:");
    terminal
}

/// Answers for a refused `cat`, and checks that it then runs.
#[track_caller]
fn answer(user: &Scratch, key: &str) -> String {
    let terminal = asked(user, "cat ~/note");
    terminal.shows("The command needs --ro ~/note");
    let screen = terminal.press(&[key, "Enter"]).shows("ended 0");
    assert!(screen.contains("the content"), "{screen}");
    screen
}

#[test]
fn a_grant_for_the_session_stays_in_it() {
    let user = user();
    answer(&user, "s");
    user.inside(&[], "cat ~/note").ok();
    user.inside(&["--session", "other"], "cat ~/note").fails();
    assert!(!user.exists(SETTINGS));
}

#[test]
fn a_grant_for_always_is_saved() {
    let user = user();
    answer(&user, "A");
    user.inside(&["--session", "other"], "cat ~/note").ok();
}

#[test]
fn running_outside_is_for_once() {
    let user = user();
    assert!(answer(&user, "o").contains("unconfined"));
    user.inside(&[], "cat ~/note").fails();
}

#[test]
fn disabling_is_for_the_session() {
    let user = user();
    answer(&user, "d");
    user.inside(&[], "cat ~/note").ok().says("disabled for this session");
    user.inside(&["--session", "other"], "cat ~/note").fails();
}

#[test]
fn it_asks_again_for_each_new_need() {
    let user = user();
    let terminal = asked(&user, "-c 'cat ~/note && echo more >> ~/note'");
    terminal.press(&["s", "Enter"]).shows("The command needs --rw ~/note");
    terminal.press(&["s", "Enter"]).shows("ended 0");
    assert_eq!(user.read("~/note"), "the content\nmore\n");
}

#[test]
fn the_default_keeps_the_failure_whatever_the_command_did_to_the_terminal() {
    let user = user();
    // The terminal answers the query as if it were typed.
    let script = r#"-c 'stty raw -echo; printf "\033[6n"; read -rn1; cat ~/note; exit 7'"#;
    asked(&user, script).press(&["Enter"]).shows("ended 7");
    asked(&user, script).press(&["C-d"]).shows("ended 7");
}

#[test]
fn only_what_managed_settings_allow_is_offered() {
    let user = user();
    user.write("m.json", json!({"sandbox": {"allowBypass": false}}).to_string());
    let terminal = asked(&user, "--managed m.json cat ~/note");
    let screen = terminal.press(&["o", "Enter", "d", "Enter", "k", "Enter"]).shows("ended 1");
    assert!(!screen.contains("outside") && !screen.contains("disable"), "{screen}");
    drop(terminal);

    let nothing = json!({"filesystem": {"readonlyPaths": []}});
    user.write(
        "m.json",
        json!({"sandbox": {"allowBypass": false, "userPolicy": nothing}}).to_string(),
    );
    let screen = Terminal::open(&user, "run --ask --managed m.json cat ~/note").shows("ended 1");
    assert!(!screen.contains("Your choice"), "{screen}");
}

#[test]
fn a_flag_is_not_cut_at_the_edge_of_the_terminal() {
    let user = user();
    user.write("~/.config/some-application/settings.toml", "");
    asked(&user, "cat ~/.config/some-application/settings.toml")
        .shows("not granted\n         allow with --ro ~/.config/some-application/settings.toml\n");
}

#[test]
fn a_host_is_allowed_for_the_rerun_and_never_starts_a_saved_list() {
    let user = user();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let terminal = asked(&user, &format!("--allow-host example.invalid curl -fs {address}"));
    assert!(!terminal.shows("allow those hosts").contains("always"));
    terminal.press(&["h", "Enter"]);
    server.set_nonblocking(true).unwrap();
    drop(eventually("the command connects", || server.accept().ok()));
    terminal.shows("ended");
    assert!(!user.exists(SETTINGS));
}

#[test]
fn without_a_terminal_the_failure_is_kept() {
    let user = user();
    let ran = user.sandboxed(&["--ask"], &["cat", "../note"]).feed("o\n").code(1);
    assert!(!ran.stderr.contains("Your choice"), "{ran}");
}
