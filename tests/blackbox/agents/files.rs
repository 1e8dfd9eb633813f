//! The library's file operations.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use vfsbox::{FileError, Files, Kind, Sandbox};

use super::library::builder;
use crate::harness::{Scratch, Shell, scale};

/// A user with a name for each level and each way of getting somewhere.
fn world() -> (Scratch, Sandbox) {
    let user = Scratch::new();
    for file in ["a", "d/a", "d/.env", "ro/a", "no/a", ".git/hooks/a", "~/a", "~/d/a", "~/.ssh/a"] {
        user.write(file, format!("a in {file}"));
    }
    user.write(".git/config", "[core]\nbare = false\n");
    user.write("~/.npmrc", "//a.test/:_authToken=hush\n");
    for (link, target) in [
        ("in", "d"),
        ("out", "../d"),
        ("env", "d/.env"),
        ("loop", "loop"),
        ("new", "d/b"),
        ("d/in", "../ro"),
        ("d/out", "/tmp"),
    ] {
        symlink(target, user.path(link)).unwrap();
    }
    let sandbox = builder(&user).read_only("ro").deny("no").tool("node").build().unwrap();
    (user, sandbox)
}

fn random_path(random: &mut fastrand::Rng) -> String {
    const STARTS: [&str; 14] = [
        "", "", "", "d/", "d/", "ro/", "no/", "in/", "out/", "b/", "../", "../.ssh/", ".git/",
        "/tmp/",
    ];
    const NAMES: [&str; 16] = [
        "a", "a", "a", "b", "d", ".env", "in", "out", "env", "loop", "new", "config", "hooks",
        ".npmrc", "ro", ".",
    ];
    let start = random.choice(STARTS).unwrap();
    let names: Vec<_> =
        (0..random.usize(2..5) / 2).map(|_| random.choice(NAMES).unwrap()).collect();
    format!("{start}{}", names.join("/"))
}

/// What came of an operation, and the script that does the same.
fn operate(files: &Files, kind: u8, path: &str, text: &str) -> (Result<String, FileError>, String) {
    match kind {
        0 => {
            (files.read(path).map(|bytes| String::from_utf8(bytes).unwrap()), format!("cat {path}"))
        }
        1 => {
            let line = |entry: vfsbox::DirEntry| {
                let mark = match entry.kind {
                    Kind::Folder => "/",
                    Kind::Link => "@",
                    _ => "",
                };
                format!("{}{mark}\n", entry.name.display())
            };
            let names = files.list(path).map(|entries| entries.into_iter().map(line).collect());
            (names, format!("LC_ALL=C ls -A --file-type {path}/"))
        }
        2 => (
            files.write(path, text).map(|()| String::new()),
            // `dd` leaves the old content in place if the new is refused, as the library does.
            format!(
                "[[ {path} != */. ]] && mkdir -p $(dirname {path}) && printf '{text}' | \
                 dd of={path} conv=notrunc status=none && truncate -s {} {path}",
                text.len()
            ),
        ),
        _ => (
            files.edit_all(path, "a", "A").map(|_| String::new()),
            format!("grep -q a {path} && tr a A <{path} | dd of={path} conv=notrunc status=none"),
        ),
    }
}

#[test]
fn the_file_api_and_a_command_get_the_same_from_the_same_random_operations() {
    let (mut succeeded, mut refused) = (0, 0);
    for seed in 0..scale(3, 40) {
        let ((ours, sandbox), (theirs, _)) = (world(), world());
        let files = sandbox.files().unwrap();
        let flags = ["--deny", "**/.env", "--ro", "ro", "--deny", "no", "--tool", "node"];
        // A bare shell would get the caches of every installed tool.
        let mut shell = Shell::start(&mut theirs.sandboxed(&flags, &["env", "bash"]));
        let mut random = fastrand::Rng::with_seed(seed as u64);
        for step in 0..300 {
            let (path, kind) = (random_path(&mut random), random.u8(..4));
            let text =
                random.choice(["[core]\nbare = true \n", "[core]\npager = planted\n"]).unwrap();
            let (result, script) = operate(&files, kind, &path, text);
            let ran = shell.run(&script);
            let context = format!("seed {seed}, step {step}: {result:?} against {ran}");
            assert_eq!(
                result.as_ref().ok(),
                ran.status.success().then_some(&ran.stdout),
                "{context}"
            );
            if let (Err(FileError::Io(error)), 0 | 1) = (&result, kind) {
                assert!(
                    ran.stderr.contains(error.to_string().split(" (").next().unwrap()),
                    "{context}"
                );
            }
            succeeded += usize::from(result.is_ok());
            refused += usize::from(matches!(result, Err(FileError::Refused(_))));
        }
        shell.finish();
        let tree = "cd ~; find . -path ./.local -prune -o -printf '%p %y %m\\n' -type f -exec cat {} \\; | sort";
        assert_eq!(ours.outside(tree).ok().stdout, theirs.outside(tree).ok().stdout, "seed {seed}");
    }
    assert!(succeeded > 100 && refused > 100, "{succeeded} succeeded and {refused} were refused");
}

#[test]
fn refusals_are_logged_and_secrets_blanked() {
    let (user, sandbox) = world();
    let files = sandbox.files().unwrap();
    assert!(!String::from_utf8(files.read("../.npmrc").unwrap()).unwrap().contains("hush"));
    let error = files.edit(".git/config", "bare = false", "fsmonitor = x").unwrap_err();
    assert!(error.to_string().contains("core.fsmonitor"), "{error}");
    for _ in 0..3 {
        assert!(matches!(files.read("out/a"), Err(FileError::Refused(_))));
    }
    assert!(matches!(files.read("out/missing"), Err(FileError::Io(_))));
    drop(files);
    assert_eq!(user.denial("~/d/a")["count"], 3);
    assert_eq!(user.denial("~/.npmrc")["reason"], "redacted");
    assert_eq!(user.denials().len(), 3);
}

#[test]
fn a_link_that_keeps_changing_never_leads_to_a_refused_file() {
    let (user, sandbox) = world();
    let (files, done) = (sandbox.files().unwrap(), AtomicBool::new(false));
    let mut seen = [0, 0];
    thread::scope(|scope| {
        scope.spawn(|| {
            for target in ["d", "no"].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                symlink(target, user.path("next")).unwrap();
                fs::rename(user.path("next"), user.path("in")).unwrap();
            }
        });
        let mut leaked = false;
        while seen.iter().any(|count| *count < 300) && !leaked {
            leaked = files.read("in/a").is_ok_and(|content| content == b"a in no/a");
            seen[usize::from(files.write("in/a", "written").is_ok())] += 1;
        }
        done.store(true, Ordering::Relaxed);
        assert!(!leaked);
    });
    assert_eq!(user.read("no/a"), "a in no/a");
}

#[test]
fn an_edit_changes_one_place_and_keeps_every_other_byte() {
    let user = Scratch::new();
    let files = builder(&user).build().unwrap().files().unwrap();
    let edit = |content: &[u8], old, new| {
        let path = user.write("f", content);
        let result = files.edit("f", old, new).map_err(|error| error.to_string());
        let now = fs::read(path).unwrap();
        assert!(result.is_ok() || now == content);
        result.map(|()| now)
    };
    assert_eq!(edit(b"caf\xe9 one\ntwo\n", "one\n", "").unwrap(), b"caf\xe9 two\n");
    assert_eq!(edit(b"a\r\nb\r\nc", "a\nb", "x\ny").unwrap(), b"x\r\ny\r\nc");
    assert_eq!(edit(b"a\r\nb\r\n", "a", "x\ny").unwrap(), b"x\r\ny\r\nb\r\n");
    for (content, old, says) in [
        (&b"a a"[..], "a", "2 times"),
        (b"aaa", "aa", "2 times"),
        (b"a", "b", "not in the file"),
        (b"a", "", "not in the file"),
        (b"\xff\xfea\0", "a", "UTF-16"),
    ] {
        assert!(edit(content, old, "x").unwrap_err().contains(says));
    }

    user.write("f", (0..40).map(|n| format!("<{n}>")).collect::<String>());
    thread::scope(|scope| {
        for (n, files) in (0..40).zip(std::iter::repeat(&files)) {
            scope.spawn(move || files.edit("f", &format!("<{n}>"), ".").unwrap());
        }
    });
    assert_eq!(user.read("f"), ".".repeat(40));
}
