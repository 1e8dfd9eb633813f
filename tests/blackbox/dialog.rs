//! The settings dialog, driven in a real terminal of 80 by 24.

use serde_json::{Value, json};

use crate::harness::{Run, Scratch, Terminal};

fn open<'a>(user: &'a Scratch, flags: &str) -> Terminal<'a> {
    let dialog = Terminal::open(user, &format!("config {flags}"));
    dialog.shows("Effective policy");
    dialog
}

fn saved(user: &Scratch, key: &str) -> Value {
    user.vfsbox(&["config", "get", key]).run().ok().json()
}

#[test]
fn a_switch_is_saved_at_once_undone_and_the_terminal_restored() {
    let user = Scratch::new();
    let before = "// mine\n{}\n";
    let file = user.settings(before);
    let dialog = open(&user, "");
    dialog.press(&["Down", "Space"]).shows("[ ] Allow bypassing");
    assert_eq!(saved(&user, "allowBypass"), false);
    assert!(user.read(&file).starts_with("// mine\n"));
    dialog.press(&["u"]).shows("[x] Allow bypassing");
    assert_eq!(user.read(&file), before);
    dialog.press(&["q"]).shows("ended 0");
    dialog.shows(" icanon");
}

#[test]
fn a_completed_path_appears_in_the_preview_and_can_be_edited_and_removed() {
    let user = Scratch::new();
    for folder in ["~/library-one", "~/library-two"] {
        user.mkdir(folder);
    }
    let dialog = open(&user, "");
    dialog.press(&["Tab", "a", "~/li", "Tab"]).shows("library-one/  library-two/");
    dialog.press(&["t", "Tab", "Enter"]).shows("added ~/library-two");
    assert_eq!(saved(&user, "readwritePaths"), json!(["~/library-two"]));
    dialog.shows("read-write  ~/library-two");
    let screen = dialog.press(&["p"]).shows("p back");
    assert!(screen.contains("library-two") && !screen.contains("+ add"), "{screen}");

    dialog
        .press(&["p", "Down", "Enter", "C-w", "library-one", "Enter"])
        .shows("set readwritePaths");
    assert_eq!(saved(&user, "readwritePaths"), json!(["~/library-one"]));
    dialog.press(&["d"]).shows("removed ~/library-one");
    assert_eq!(saved(&user, "readwritePaths"), json!([]));
}

#[test]
fn a_bad_entry_stays_in_the_prompt_to_be_corrected() {
    let user = Scratch::new();
    let dialog = open(&user, "");
    dialog.press(&["2", "Down", "Down", "a", "*.[pem", "Enter"]).shows("nothing was changed");
    assert!(!user.exists("~/.config"));
    dialog.press(&["Left", "Left", "Left", "BSpace", "Enter"]).shows("added *.pem");
}

#[test]
fn managed_values_are_marked_and_locked() {
    let user = Scratch::new();
    let policy = json!({"filesystem": {"deniedPaths": ["/srv/\u{202e}data"]}});
    user.write("m.json", json!({"sandbox": {"enabled": true, "userPolicy": policy}}).to_string());
    let dialog = open(&user, "--managed m.json");
    dialog.shows("[x] Run commands in the sandbox  (managed)");
    dialog.press(&["Space"]).shows("locked by managed settings");
    dialog.press(&["2", "End", "Up"]);
    dialog.shows(r"›   /srv/\u{202e}data  (managed)");
    dialog.press(&["d"]).shows("locked by managed settings");
    assert!(!user.exists("~/.config"));
}

#[test]
fn hosts_and_credentials_are_entered_and_a_password_is_never_shown() {
    let user = Scratch::new();
    let dialog = open(&user, "");
    dialog.press(&["3", "End", "Enter", "hunter2"]).shows("proxy.password: •••••••");
    let screen = dialog.press(&["Enter"]).shows("set proxy.password");
    assert!(!screen.contains("hunter2"), "{screen}");
    dialog.press(&["Up", "Up", "Up", "Enter", "paste.example", "Enter"]).shows("added paste");
    assert_eq!(saved(&user, "blockedHosts"), json!(["paste.example"]));

    dialog.press(&["4", "End", "Up", "a", "KEY a.example b.example", "Enter"]);
    dialog.shows("KEY → a.example, b.example");
    dialog.press(&["Down", "d"]).shows("unset credentials.envVars.KEY");
    assert!(!user.read("~/.config/vfsbox/settings.json").contains("credentials"));
}

#[test]
fn one_key_turns_a_refusal_into_the_rule_that_lifts_it() {
    let user = Scratch::new();
    user.write("~/.config/app/app.toml", "setting");
    user.write("~/.ssh/id", "key");
    let cat = |path| user.sandboxed(&[], &["cat", &user.abs(path)]).run();
    cat("~/.ssh/id").fails();
    cat("~/.config/app/app.toml").fails();
    let dialog = open(&user, "");
    dialog.press(&["2", "End", "Enter"]).shows("it holds credentials");
    dialog.press(&["Up"]).shows("Enter saves --ro ~/.config/app");
    dialog.press(&["Enter"]).shows("saved --ro");
    cat("~/.config/app/app.toml").prints("setting");
    cat("~/.ssh/id").fails();
}

#[test]
fn without_a_terminal_it_points_to_the_subcommands() {
    Scratch::new().vfsbox(&["config"]).run().code(125).says("needs a terminal");
}
