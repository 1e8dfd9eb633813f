//! What every system must do. These need nothing but the binary and the system's shell.

use serde_json::{Value, json};

use crate::harness::{Run, Scratch, VFSBOX};

fn rule<'a>(report: &'a Value, path: &str) -> Option<&'a Value> {
    report["rules"].as_array().unwrap().iter().find(|rule| rule["path"] == path)
}

#[test]
fn policy_reports_native_paths() {
    let scratch = Scratch::new();
    scratch.mkdir("~/docs");
    let report = scratch.vfsbox(&["policy", "--json", "--ro", "../docs"]).run().ok().json();
    assert_eq!(report["cwd"], scratch.abs("."));
    assert_eq!(rule(&report, &scratch.abs(".")).unwrap()["access"], "read-write");
    assert_eq!(rule(&report, &scratch.abs("~/docs")).unwrap()["access"], "read-only");
    for rule in report["rules"].as_array().unwrap() {
        let path = rule["path"].as_str().unwrap();
        assert!(path.starts_with("**") || std::path::Path::new(path).is_absolute(), "{path}");
    }
}

#[test]
fn check_follows_what_config_saves() {
    let scratch = Scratch::new();
    let (notes, check) = (scratch.write("~/notes/a", ""), |args: &[&str]| {
        scratch.vfsbox(&[&["check"], args].concat()).run()
    });
    let notes = notes.to_str().unwrap();
    check(&[notes]).code(1);
    check(&["--write", "sub/key.pem"]).ok();

    scratch.vfsbox(&["config", "allow", "--ro", &scratch.abs("~/notes")]).run().ok();
    scratch.vfsbox(&["config", "deny", "*.pem"]).run().ok();
    check(&[notes]).ok();
    check(&["--write", notes]).code(1);
    check(&["sub/key.pem"]).code(1);
    check(&["--rw", &scratch.abs("~"), &scratch.abs("~/.ssh/id_rsa")]).code(1);

    let file = scratch.vfsbox(&["config", "path"]).run().ok().stdout;
    assert!(file.starts_with(&scratch.abs("~")), "{file}");
    assert!(scratch.read(file.trim_end()).contains("*.pem"));
}

#[test]
fn a_managed_deny_beats_a_flag() {
    let scratch = Scratch::new();
    let (file, denied) = (scratch.abs("~/managed.json"), scratch.abs("private"));
    let settings = json!({"sandbox": {"userPolicy": {"filesystem": {"deniedPaths": [denied]}}}});
    scratch.write(&file, settings.to_string());
    scratch.mkdir("private");
    scratch.vfsbox(&["check", "--managed", &file, "--rw", "private", "private/x"]).run().code(1);
}

/// Where the system cannot confine, as under Wine, `doctor` fails and nothing runs.
#[test]
fn a_command_runs_confined_or_not_at_all() {
    let scratch = Scratch::new();
    scratch.write("secret.txt", "hunter2");
    // Both bash and PowerShell understand this.
    let line = "echo ran > made.txt; cat secret.txt";
    let ran = scratch.vfsbox(&["run", "--deny", "secret.txt", "-c", line]).run();
    assert!(!ran.stdout.contains("hunter2"));

    let doctor = scratch.vfsbox(&["doctor"]).run();
    assert_eq!(doctor.stdout.contains("has not been run on"), !cfg!(target_os = "linux"));
    if std::env::var_os("VFSBOX_TEST_WINE").is_some() {
        ran.code(125).says("Client-ProjFS");
        assert!(!scratch.exists("made.txt") && !doctor.status.success());
    } else {
        ran.fails();
        assert!(scratch.exists("made.txt"));
        doctor.ok();
    }
}

#[test]
fn the_file_interface_obeys_the_policy() {
    let scratch = Scratch::new();
    scratch.write(".env", "hunter2");
    let builder = vfsbox::Sandbox::builder().environment([("HOME", &scratch.home)]).binary(VFSBOX);
    let files = builder.cwd(&scratch.project).deny(".env").build().unwrap().files().unwrap();
    files.write("new/deep/a.txt", "one").unwrap();
    files.edit("new/deep/a.txt", "one", "two").unwrap();
    assert_eq!(files.read("new/deep/a.txt").unwrap(), b"two");
    assert_eq!(scratch.read("new/deep/a.txt"), "two");
    assert_eq!(files.list("new").unwrap().len(), 1);
    assert!(files.read(".env").is_err() && files.write(".env", "").is_err());
    assert!(files.write("../outside", "").is_err() && !scratch.exists("~/outside"));
    assert_eq!(scratch.read(".env"), "hunter2");
}

#[cfg(windows)]
#[test]
fn an_unconfined_batch_file_gets_its_arguments_as_they_are() {
    let scratch = Scratch::new();
    scratch.write("show it.cmd", "@echo [%1] [%2]\r\n@exit /b 7\r\n");
    let run = |word| scratch.vfsbox(&["run", "--bypass", r".\show it", "a", word]).run();
    assert_eq!(run("b&c").code(7).stdout.trim(), r#"[a] ["b&c"]"#);
    run("%PATH%").code(125).says("cmd.exe would interpret");
}

#[cfg(windows)]
#[test]
fn what_windows_cannot_enforce_stops_the_launch() {
    let scratch = Scratch::new();
    let run = |flags| scratch.sandboxed(flags, &["cmd"]).run().code(125);
    run(&["--allow-host", "example.com"]).says("either open or off");
    run(&["--deny", r"C:\Windows\win.ini"]).says("every AppContainer can read");
    std::fs::hard_link(scratch.write("key", ""), scratch.path("alias")).unwrap();
    run(&["--deny", "key"]).says("another hard link");
}

#[cfg(windows)]
#[test]
fn a_deny_holds_under_every_windows_spelling() {
    let scratch = Scratch::new();
    scratch.write("Private Things/.env", "");
    let whole = scratch.abs("Private Things/.env");
    let short = scratch.command("cmd").args(["/c", "for /d %f in (Private*) do @echo %~sf"]).run();
    let spellings = [
        format!(r"{}\.env", short.ok().stdout.trim()),
        whole.to_lowercase(),
        whole.replace('\\', "/"),
        format!(r"\\?\{whole}"),
        format!("{whole}. "),
        format!("{whole}::$DATA"),
        format!("{whole}:stream"),
        r"PRIVATE THINGS.\..\private things\.ENV".into(),
    ];
    for spelling in &spellings {
        scratch.vfsbox(&["check", spelling]).run().ok();
        scratch.vfsbox(&["check", "--deny", &whole, spelling]).run().code(1);
        let rule = spelling.replace('$', "$$");
        scratch.vfsbox(&["check", "--deny", &rule, &whole]).run().code(1);
    }
    scratch.vfsbox(&["check", "--deny", r"private things\*", &whole]).run().code(1);
}
