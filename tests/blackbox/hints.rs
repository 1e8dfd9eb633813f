//! From a refusal to its fix: the summary's hints and `suggest`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::harness::{Ran, Run, Scratch};

/// Runs `command`, which must fail, then does what the first hint says as a user would paste it.
#[track_caller]
fn follow_hint(user: &Scratch, flags: &str, command: &str, expected: &str) -> Ran {
    let failed = user.outside(&format!("$VFSBOX run {flags} -- {command}"));
    assert!(!failed.status.success(), "{failed}");
    let failed = failed.says(&format!("; allow with {expected}\n"));
    let (fix, first) = expected.split_once(" (first: ").unwrap_or((expected, "true)"));
    assert!(failed.stderr.contains("--apply"), "{failed}");
    let first = first.trim_end_matches(')');
    user.outside(&format!("{first}; $VFSBOX run {flags} {fix} -- {command}")).ok()
}

#[track_caller]
fn suggest(user: &Scratch, flags: &[&str]) -> String {
    user.vfsbox(&[&["suggest"], flags].concat()).run().ok().stdout
}

/// The flags that `suggest` lists for the latest run.
#[track_caller]
fn proposed(user: &Scratch, flags: &[&str]) -> Vec<String> {
    let lines = suggest(user, flags);
    lines.lines().filter(|line| line.starts_with("  --")).map(|line| line.trim().into()).collect()
}

fn npm_user() -> Scratch {
    let quiet = [("audit", "false"), ("fund", "false"), ("update_notifier", "false")];
    let set = |user: Scratch, (key, value)| user.env(&format!("npm_config_{key}"), value);
    quiet.into_iter().fold(Scratch::new().with_toolchains(), set)
}

#[test]
fn a_tools_config_in_the_home_takes_one_step() {
    let user = Scratch::new();
    user.write("~/.shellcheckrc", "disable=SC2086\n");
    user.write("a.sh", "#!/bin/sh\necho $1\n");
    follow_hint(&user, "", "shellcheck a.sh", "--ro ~/.shellcheckrc");
}

#[test]
fn a_global_install_takes_one_step() {
    let user = npm_user();
    user.write("~/.npmrc", "prefix=~/.npm-global\n");
    user.write(
        "package.json",
        json!({"name": "hi", "version": "1.0.0", "bin": "hi.js"}).to_string(),
    );
    user.write("hi.js", "#!/usr/bin/env node\nconsole.log('hi')\n");
    user.outside("npm pack; mkdir -p ~/.npm-global/{bin,lib/node_modules}").ok();
    let fix = "--rw ~/.npm-global/lib --rw ~/.npm-global/bin";
    follow_hint(&user, "", "npm install -g --offline hi-1.0.0.tgz", fix);
    // Where the prefix is on PATH, it is readable, and npm gets further.
    user.outside("rm -r ~/.npm-global/{bin,lib/node_modules}/*").ok();
    let fix = "--rw ~/.npm-global/lib/node_modules --rw ~/.npm-global/bin";
    let path = format!("{}:{}", user.abs("~/.npm-global/bin"), std::env::var("PATH").unwrap());
    let user = user.env("PATH", path);
    follow_hint(&user, "", "npm install -g --offline hi-1.0.0.tgz", fix);
    user.outside("~/.npm-global/bin/hi").prints("hi\n");
}

#[test]
fn a_link_out_of_the_project_takes_one_step() {
    let user = Scratch::new();
    user.write("~/src/shared/a.sh", ". lib/b.sh\n");
    user.write("~/src/shared/b.sh", "echo both\n");
    symlink("../src/shared", user.path("lib")).unwrap();
    user.inside(&[], ". lib/a.sh").fails().says("lib/a.sh -> ~/src/shared/a.sh");
    follow_hint(&user, "", "sh lib/a.sh", "--ro ~/src/shared").prints("both\n");
}

#[test]
fn a_monorepo_member_takes_one_step() {
    let user = npm_user();
    user.write("package.json", json!({"workspaces": ["packages/*"]}).to_string());
    user.write("packages/a/package.json", json!({"name": "a", "version": "1.0.0"}).to_string());
    user.git_init();
    follow_hint(&user, "-C packages/a", "npm install --offline", "--rw ~/project");
    assert!(user.exists("package-lock.json"));
}

#[test]
fn a_private_registrys_token_takes_one_step() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = registry.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in registry.incoming().flatten() {
            let mut head = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let signed = head.by_ref().filter(|line| line.ends_with("Bearer s3cret")).count() > 0;
            let status = if signed { "200 OK" } else { "401 Unauthorized" };
            let _ = write!(
                client,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{{}}"
            );
        }
    });
    let user = npm_user();
    let config = |token| format!("registry=http://{address}/\n//{address}/:_authToken={token}\n");
    user.write("~/.npmrc", config("s3cret"));
    user.inside(&[], "npm ping").fails().says("--ro ~/.npmrc gives the real file");
    assert!(suggest(&user, &["--apply"]).contains("it holds credentials"));
    assert!(!user.exists("~/.config/vfsbox/settings.json"));
    user.inside(&["--ro", "~/.npmrc"], "npm ping").ok();

    let user = npm_user().env("NPM_TOKEN", "s3cret").env("OTHER_TOKEN", "x");
    user.write(".npmrc", config("${NPM_TOKEN}"));
    let failed = user.inside(&[], "npm ping").fails().says("pass it with --env NPM_TOKEN");
    assert!(!failed.stderr.contains("OTHER_TOKEN"), "{failed}");
    user.inside(&["--env", "NPM_TOKEN"], "npm ping").ok();
}

#[test]
fn a_write_gets_the_programs_own_folder_which_may_have_to_be_made() {
    let user = Scratch::new();
    user.mkdir("~/.config");
    let fix = "--rw ~/.config/app (first: mkdir -p ~/.config/app)";
    follow_hint(&user, "", "touch ~/.config/app/state.db", fix);
    follow_hint(&user, "", "touch ~/.apprc", "--rw ~/.apprc (first: touch ~/.apprc)");
    user.write("~/notes/todo", "");
    follow_hint(&user, "", "sh -c 'echo x >> ~/notes/todo'", "--rw ~/notes/todo");
    follow_hint(&user, "", "mkdir ~/notes/new", "--rw ~/notes");
    let fix = "--rw ~/.cache/app (first: mkdir -p ~/.cache/app)";
    user.mkdir("~/.cache");
    follow_hint(&user, "", "mkdir -p ~/.cache/app/v1", fix);
}

#[test]
fn a_folder_on_the_way_is_not_granted_for_the_sake_of_what_lies_beyond() {
    let user = Scratch::new();
    user.outside("mkdir -p ~/.config ~/work/{a,b}; touch ~/work/a/x").ok();
    user.inside(&[], "cd ~/work/a").fails();
    assert_eq!(proposed(&user, &[]), ["--ro ~/work/a"]);
    follow_hint(&user, "", "realpath -e ~/work/a/x", "--ro ~/work/a/x");
    user.inside(&[], "ls ~/work || cat ~/work/a/x").fails();
    assert_eq!(proposed(&user, &[]), ["--ro ~/work"]);

    user.write(
        "app.py",
        "import os\nos.makedirs(os.path.expanduser('~/.config/app'), exist_ok=True)",
    );
    follow_hint(&user, "", "python3 app.py", "--rw ~/.config/app (first: mkdir -p ~/.config/app)");
}

#[test]
fn an_installers_places_do_not_grow_into_their_folder() {
    let user = Scratch::new();
    user.outside("mkdir -p ~/.cargo/bin; touch ~/.cargo/.crates{.toml,2.json}").ok();
    user.inside(&[], "echo >> ~/.cargo/.crates.toml").fails();
    let places = ["--rw ~/.cargo/.crates.toml", "--rw ~/.cargo/bin", "--rw ~/.cargo/.crates2.json"];
    assert_eq!(proposed(&user, &[]), places);
}

#[test]
fn hints_survive_the_shell_and_the_settings_whatever_the_name() {
    let user = Scratch::new();
    let pasted = |name: &str, quoted: &str| {
        user.write(user.home.join(name), "x");
        follow_hint(&user, "", &format!("cat {quoted}"), &format!("--ro {quoted}")).prints("x");
        user.inside(&[], &format!("cat {quoted}")).fails();
        user.vfsbox(&["suggest", "--apply"]).run()
    };
    let quoted = r"~/'it'\''s $HOME [1]'";
    pasted("it's $HOME [1]", quoted).ok();
    pasted("a\x1b[2J\nb", r"~/$'a\x1b[2J\nb'").says("use a flag");
    user.inside(&[], &format!("cat {quoted}")).prints("x");
}

#[test]
fn a_name_service_a_missing_file_or_the_previous_directory_is_no_reason_for_a_hint() {
    let user = Scratch::new();
    let previous = user.mkdir("~/.config/app");
    let user = user.env("OLDPWD", previous);
    assert_eq!(user.inside(&[], "exec 2>&-; id -un; cat ~/.config/app/none").fails().stderr, "");
    assert!(proposed(&user, &[]).is_empty());
}

#[test]
fn a_socket_is_named_but_left_to_the_user() {
    let user = Scratch::new();
    let _server = UnixListener::bind(user.mkdir("~/run").join("s")).unwrap();
    let script = "python3 -c 'import socket, sys; socket.socket(1).connect(sys.argv[1])' ~/run/s";
    user.inside(&[], script).fails().says("only --socket ~/run/s lifts that");
    assert!(proposed(&user, &[]).is_empty());
    user.inside(&["--socket", "~/run/s"], script).ok();
}

#[test]
fn siblings_merge_but_never_into_a_folder_of_mixed_things() {
    let user = Scratch::new();
    let files = "~/.config/app/{a,b} ~/data/set/{a,b,c} ~/two/{a,b} ~/{a,b,c} ~/Documents/{a,b,c}";
    user.outside(&format!("for file in {files}; do mkdir -p ${{file%/*}}; touch $file; done")).ok();
    user.inside(&[], &format!("cat {files}")).fails();
    let expected = "~/.config/app ~/data/set ~/two/a ~/two/b ~/a ~/b ~/c ~/Documents/a ~/Documents/b ~/Documents/c";
    assert_eq!(proposed(&user, &[]).join(" ").replace("--ro ", ""), expected);
    suggest(&user, &["--apply"]);
    user.inside(&[], &format!("cat {files}")).ok();
    user.inside(&[], "echo x > ~/data/set/a").fails();
}

#[test]
fn a_read_beneath_a_write_needs_no_rule_and_a_later_write_replaces_a_saved_one() {
    let user = Scratch::new();
    user.write("~/.config/app/a", "");
    user.inside(&[], "cat ~/.config/app/a || touch ~/.config/app/lock").fails();
    assert_eq!(proposed(&user, &[]), ["--rw ~/.config/app"]);

    let script = "cat ~/.config/app/a; echo x >> ~/.config/app/a";
    for _ in ["the read", "the write"] {
        user.inside(&[], script).fails();
        suggest(&user, &["--apply"]);
    }
    user.inside(&[], script).ok();
}

#[test]
fn what_must_not_be_proposed_is_explained_and_never_saved() {
    let user = Scratch::new();
    user.write("~/.ssh/id_ed25519", "key");
    user.write("~/.config/app/auth.toml", "token = \"abc\"\n");
    user.write("~/other/key.pem", "");
    user.write("~/old", "");
    user.write(".env", "");
    symlink(".ssh", user.path("~/innocent")).unwrap();
    user.git_init();
    let settings =
        json!({"sandbox": {"userPolicy": {"filesystem": {"deniedPaths": [".env", "*.pem"]}}}});
    let file = user.settings(&settings);
    user.outside(
        "cd; git init -q clone; mkdir -p clone/.git/modules/lib; git init -q --bare bare.git",
    )
    .ok();
    for (script, why) in [
        ("cat ~/.ssh/id_ed25519", "it holds credentials"),
        ("cat ~/innocent/id_ed25519", "it holds credentials"),
        ("cat ~/.config/app/auth.toml", "it holds credentials"),
        ("cat .env", "denied by .env (user settings)"),
        ("cat ~/other/key.pem", "*.pem"),
        ("echo x >> ~/.bashrc", "it can run code on the host"),
        ("touch .git/hooks/pre-commit", "it can run code on the host"),
        ("touch ~/clone/.git/hooks/a.sample", "it can run code on the host"),
        ("touch ~/clone/.git/modules/lib/index", "it can run code on the host"),
        ("touch ~/bare.git/hooks/post-receive", "it can run code on the host"),
        ("mv .git/HEAD ~/moved", "too much to propose"),
        ("git config --global user.name x || false", "all of ~, which is too much"),
        ("touch ~/.probe-d7161c1c6857cd3f", "all of ~, which is too much"),
        ("ls ~/.config", "too much to propose"),
        ("cat ~/.config/vfsbox/settings.json", "vfsbox's own folders"),
    ] {
        user.inside(&[], script).fails();
        let said = suggest(&user, &["--apply"]);
        assert!(said.contains("nothing to propose") && said.contains(why), "{script}: {said}");
        assert_eq!(user.read(&file), settings.to_string(), "{script}");
    }
}

#[test]
fn the_flag_that_the_summary_names_lifts_a_protection() {
    let user = Scratch::new();
    user.write("~/.aws/config", "x");
    user.write(".vscode/settings.json", "{}");
    user.git_init();
    for (script, flag, path) in [
        ("cat ~/.aws/config", "--ro", "~/.aws/config"),
        ("cd .git/hooks; touch pre-push; mv pre-push{,.legacy}", "--rw", "~/project/.git/hooks"),
        ("git config core.fsmonitor x", "--rw", "~/project/.git/config"),
        ("echo >> .vscode/settings.json", "--rw", "~/project/.vscode/settings.json"),
    ] {
        user.inside(&[], script).says(&format!("so only {flag} {path} "));
        user.outside(&format!("touch {path}")).ok();
        user.inside(&[flag, path], script).ok();
    }
}

#[test]
fn what_managed_settings_forbid_is_not_proposed() {
    let user = Scratch::new();
    user.write("~/ok/a", "");
    user.write("~/no/a", "");
    let limit =
        json!({"sandbox": {"userPolicy": {"filesystem": {"readonlyPaths": [user.abs("~/ok")]}}}});
    user.write("~/managed.json", limit.to_string());
    let flags = ["--managed", "../managed.json"];
    user.inside(&flags, "cat ~/ok/a ~/no/a").fails().says("managed settings do not permit");
    assert_eq!(proposed(&user, &flags), ["--ro ~/ok/a"]);
    assert_eq!(proposed(&user, &[]), ["--ro ~/ok/a"]);
}

#[test]
fn rules_are_saved_in_the_file_that_the_run_read() {
    let user = Scratch::new();
    user.write("~/a", "");
    user.write("~/mine.json", "// kept\n{}");
    let flags = ["--settings", "../mine.json"];
    user.inside(&flags, "cat ~/a").fails();
    suggest(&user, &["--apply"]);
    user.inside(&flags, "cat ~/a").ok();
    assert!(user.read("~/mine.json").starts_with("// kept\n"));
}

#[test]
fn a_tool_that_a_script_starts_is_named() {
    let user = Scratch::new();
    user.mkdir("~/.cache/go-build");
    user.write("build.sh", "touch ~/.cache/go-build/x\n");
    follow_hint(&user, "", "sh build.sh", "--tool go");
    user.outside("$VFSBOX run sh build.sh || $VFSBOX suggest --apply; $VFSBOX run sh build.sh")
        .ok();
}

#[test]
fn a_host_missing_from_the_list_is_proposed() {
    let user = Scratch::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let ran = user
        .inside(&["--allow-host", "example.invalid"], &format!("curl -fsm 20 http://{address}"));
    ran.fails().says(&format!("allow with --allow-host {address}"));
}

#[test]
fn a_look_before_a_change_gets_the_grant_for_the_change() {
    let user = Scratch::new();
    for (command, fix) in [
        ("cp x ~/notes/", "--rw ~/notes"),
        ("mv x ~/notes/", "--rw ~/notes"),
        ("ln -s x ~/notes/", "--rw ~/notes"),
        ("sh copy.sh", "--rw ~/notes"),
        ("sh -c 'true && install x ~/notes/'", "--rw ~/notes"),
        ("rm ~/notes/old", "--rw ~/notes"),
        ("sed -i s/a/b/ ~/notes/old", "--rw ~/notes"),
        ("chmod 600 ~/notes/old", "--rw ~/notes/old"),
        ("cp -r ~/notes .", "--ro ~/notes"),
        ("cp -rt . ~/notes", "--ro ~/notes"),
        ("sed s/a/b/ ~/notes/old", "--ro ~/notes/old"),
    ] {
        user.outside("rm -rf ~/notes; mkdir ~/notes; touch x ~/notes/old").ok();
        user.write("copy.sh", "cp x ~/notes/\n");
        follow_hint(&user, "", command, fix);
    }
}

#[test]
fn a_tools_first_folder_in_an_empty_home_names_the_tool() {
    let user = Scratch::new();
    user.outside("cp /bin/mkdir go").ok();
    for (script, tool) in [
        ("mkdir -p ~/.cargo/registry/index", "cargo"),
        ("mkdir -p ~/.m2/repository", "maven"),
        ("./g? -p ~/.cache/go-build", "go"),
    ] {
        user.write("build.sh", script);
        follow_hint(&user, "", "sh build.sh", &format!("--tool {tool}"));
    }
}

#[test]
fn the_accounts_home_is_not_proposed_when_the_variable_names_another() {
    let user = Scratch::new();
    let home = user.outside("getent passwd $(id -u) | cut -d: -f6").ok().stdout;
    for path in [home.trim(), "/home/someone"] {
        let said = user.vfsbox(&["check", "--write", path]).run().code(1).stdout;
        assert!(said.ends_with("too much to propose\n"), "{said}");
    }
    let file = format!("{}/.vfsbox-test-none", home.trim());
    let said = user.vfsbox(&["check", "--write", &file]).run().code(1).stdout;
    assert!(said.contains(&format!("allow with --rw {file} ")), "{said}");
}

#[test]
fn an_editors_or_a_pagers_history_is_not_worth_a_word() {
    let user = Scratch::new();
    user.outside("cp /bin/touch vim; cp /bin/touch less").ok();
    let script = "exec 2>&-; ./vim ~/.viminfo || ./less ~/.lesshsQ || true";
    assert_eq!(user.inside(&[], script).ok().stderr, "");
    user.inside(&[], "touch ~/.viminfo || true").says("1 access refused");
}

#[test]
fn the_steps_towards_a_write_get_no_rows() {
    let user = Scratch::new();
    user.mkdir("~/.config");
    let make =
        "python3 -c 'import os; os.mkdir(os.sys.argv[1])' ~/.config/app || mkdir -p ~/.config/app";
    user.inside(&[], make).says("1 access refused").says("allow with --rw ~/.config/app ");
    user.mkdir("~/notes");
    user.inside(&[], "touch x; mv x ~/notes").says("1 access refused").says("--rw ~/notes");
}

#[test]
fn a_go_install_gets_its_bin_alone() {
    let user = Scratch::new();
    follow_hint(
        &user,
        "--tool go",
        "mkdir -p ~/go/bin",
        "--rw ~/go/bin (first: mkdir -p ~/go/bin)",
    );
}

#[test]
fn a_stale_font_cache_is_not_worth_a_word() {
    let user = Scratch::new();
    let script = "mkdir -p ~/.cache/fontconfig ~/.fontconfig 2>&- || true";
    assert_eq!(user.inside(&["--tool", "python"], script).ok().stderr, "");
}
