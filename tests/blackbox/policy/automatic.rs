//! Automatic grants, and the protections that come with them.

use serde_json::json;

use super::lists;
use crate::harness::{Run, Scratch, VFSBOX};

#[test]
fn the_home_and_the_root_are_never_granted_automatically() {
    let user = Scratch::new();
    user.write("~/diary", "");
    user.outside("git init -q ~").ok();
    let path = format!("/:{}:{}:relative:/usr/bin", user.home.display(), user.root.display());
    let home = user.home.clone();
    let user = user.env("PATH", path).env("GOCACHE", &home).env("JAVA_HOME", &home);
    user.gets(&["--tool", "go"], &["-- ~/diary", "-- ~/.git/config", "-- /var/log", "rw a"]);
    user.gets(&["-C", "/"], &["-- ~/diary", "-- /var/log"]);
    user.inside(&["-C", ".."], "ls | grep -c diary || true")
        .prints("0\n")
        .says("a project's folder");
}

#[test]
fn credentials_and_start_up_files_survive_a_wide_grant_until_named() {
    let user = Scratch::new();
    user.write("~/.ssh/known_hosts", "");
    user.write("~/dotfiles/aws/credentials", "");
    user.link("~/.aws", "dotfiles/aws");
    user.write("~/.bashrc", "");
    let wide = ["rw ~/diary", "-- ~/.ssh/id", "-- ~/dotfiles/aws/credentials", "ro ~/.bashrc"];
    user.gets(&["--rw", "~"], &wide);
    let flags = ["--rw", "~", "--ro", "~/.ssh/known_hosts", "--rw", "~/.bashrc"];
    user.gets(&flags, &["ro ~/.ssh/known_hosts", "-- ~/.ssh/id", "rw ~/.bashrc"]);
}

#[test]
fn no_grant_reaches_vfsboxs_own_files() {
    let user = Scratch::new();
    let elsewhere = user.abs("~/state");
    let user = user.env("XDG_STATE_HOME", elsewhere);
    user.settings("{}");
    user.write("mine.json", "{}");
    let flags =
        ["--rw", "/", "--rw", "~/.config/vfsbox", "--settings", "mine.json", "--rw", "mine.json"];
    let own =
        ["-- ~/.config/vfsbox/settings.json", "-- ~/state/vfsbox/a", "-- ~/.local/state/vfsbox/a"];
    user.gets(&flags, &own);
    user.gets(&flags, &["ro mine.json", &format!("ro {VFSBOX}")]);
}

#[test]
fn granted_configuration_loses_its_secrets_and_keeps_its_registry() {
    let user = Scratch::new();
    user.write("package.json", "{}");
    user.write("~/.npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=hunter2\n");
    user.inside(&[], "npm config get registry; ! grep hunter2 ~/.npmrc")
        .prints("https://npm.test/\n");
    user.inside(&["--rw", "~"], "echo >> ~/.npmrc").refused();
    user.inside(&["--ro", "~/.npmrc"], "grep -c hunter2 ~/.npmrc").prints("1\n");
}

#[test]
fn variables_that_look_like_credentials_are_withheld_until_passed() {
    let user =
        Scratch::new().env("A_TOKEN", "a").env("B_SECRET", "b").env("TOKENIZERS_PARALLELISM", "c");
    let script = "echo ${A_TOKEN--} ${B_SECRET--} $TOKENIZERS_PARALLELISM ${C_KEY--}";
    user.inside(&[], script).prints("- - c -\n");
    user.settings(json!({"sandbox": {"passEnv": ["B_SECRET"]}}));
    user.inside(&["--env", "A_TOKEN", "--env", "C_KEY=x=y"], script).prints("a b c x=y\n");
    assert_eq!(user.policy(&[])["withheld"], json!(["A_TOKEN"]));
}

#[test]
fn a_temporary_folder_out_of_reach_becomes_the_sessions() {
    let user = Scratch::new();
    let (hidden, own) = (user.mkdir("~/tmp"), user.mkdir("tmp"));
    let user = user.env("TMPDIR", hidden);
    user.inside(&[], "dirname $(mktemp)").prints("/tmp\n");
    user.env("TMPDIR", &own)
        .inside(&[], "dirname $(mktemp)")
        .prints(&format!("{}\n", own.display()));
}

#[test]
fn programs_on_the_path_get_what_they_need_to_run() {
    let user = Scratch::new();
    for dir in [
        "~/app/bin",
        "~/app/lib",
        "~/app/share",
        "~/app/src",
        "~/.local/share/notes",
        "~/.pyenv/versions",
        "~/venv/bin",
        ".venv/bin",
        "~/.claude/skills",
    ] {
        user.mkdir(dir);
    }
    user.write("~/venv/pyvenv.cfg", "");
    user.write("~/.local/share/tool/1.0/tool", "");
    user.link("~/.local/bin/tool", "../share/tool/1.0/tool");
    let path =
        ["~/app/bin", "~/.local/bin", "~/venv/bin", ".venv/bin"].map(|dir| user.abs(dir)).join(":");
    let user = user.env("PATH", path);
    user.gets(
        &[],
        &["ro ~/app/lib/a", "ro ~/app/share/a", "-- ~/app/src/a", "-- ~/.local/share/notes"],
    );
    user.gets(
        &[],
        &["ro ~/.local/bin/tool", "ro ~/.pyenv/versions", "ro ~/venv/pyvenv.cfg", "rw .venv/bin/a"],
    );
    user.gets(&["--rw", "~/app"], &["rw ~/app/bin/a"]);
    user.gets(
        &["--no-dev-tools", "--no-cwd"],
        &["-- ~/app/bin/a", "-- a", "ro ~/.claude/skills/a"],
    );
}

#[test]
fn ecosystems_follow_manifests_the_command_and_the_flag() {
    let user = Scratch::new();
    user.write("Cargo.toml", "");
    user.write("sub/requirements-dev.txt", "");
    user.git_init();
    let tools = |args: &[&str]| user.policy(args)["tools"].clone();
    assert_eq!(tools(&[]), json!(["cargo"]));
    assert_eq!(tools(&["-C", "sub"]), json!(["cargo", "python"]));
    assert_eq!(
        tools(&["timeout", "5", "sh", "-c", "cd x&&/usr/bin/python3.12 y|gopher"]),
        json!(["cargo", "python"])
    );
    assert_eq!(tools(&["--tool", "pnpm", "--tool", "go"]), json!(["cargo", "go", "node"]));
    assert_eq!(tools(&["--no-dev-tools"]), json!([]));
    user.vfsbox(&["policy", "--tool", "cobol"]).run().code(125).says("choose from cargo, go");

    user.outside("seq 1000 | xargs touch").ok();
    assert_eq!(tools(&[]), json!(["cargo"]));
}

#[test]
fn only_the_user_can_move_a_cache_and_not_over_anything_protected() {
    let user = Scratch::new();
    user.write("package.json", "{}");
    user.write(".npmrc", "cache=~/chosen-by-the-project\n");
    user.write("~/.npmrc", "\u{feff}cache = \"${HOME}/moved\"\r\n");
    user.write("~/.m2/settings.xml", "<!-- <localRepository>~/no</localRepository> --><localRepository>${user.home}/m2</localRepository>");
    let (config, ssh) = (user.abs("~/.config"), user.abs("~/.ssh/cache"));
    let user = user.env("YARN_CACHE_FOLDER", config).env("DENO_DIR", ssh);
    user.gets(
        &["--tool", "maven"],
        &["rw ~/moved/a", "-- ~/.npm/a", "-- ~/chosen-by-the-project/a", "rw ~/m2/a", "-- ~/no/a"],
    );
    user.gets(&[], &["-- ~/.config/app", "-- ~/.ssh/cache/a"]);
    user.notes(&[], "overlaps a protected path");
}

#[test]
fn tool_configuration_above_the_workspace_is_readable() {
    let user = Scratch::new();
    user.write("rust-toolchain.toml", "");
    user.write("~/diary", "");
    user.link(".cargo/config.toml", user.path("~/diary"));
    user.write("crate/Cargo.toml", "");
    user.gets(&["-C", "crate"], &["ro rust-toolchain.toml", "-- ~/diary"]);
}

#[test]
fn a_launch_creates_caches_but_no_denied_one_and_keeps_its_rules() {
    let user = Scratch::new();
    user.write("go.mod", "");
    user.settings(lists(json!({"deniedPaths": ["~/go"]})));
    let before = user.policy(&[]);
    user.inside(&[], "true").ok();
    assert!(user.exists("~/.cache/go-build") && !user.exists("~/go"));
    assert_eq!(user.policy(&[]), before);
}

#[test]
fn a_cache_cannot_be_turned_into_a_link_for_the_next_run() {
    let user = Scratch::new();
    user.write("package.json", "{}");
    user.write("~/private/a", "");
    user.inside(&[], "rmdir ~/.npm || true; ln -sT ~/private ~/.npm || true; ln -s ~/private x; mv -T x ~/.npm || true").ok();
    user.gets(&[], &["-- ~/private/a"]);
}

#[test]
fn gradle_is_kept_from_the_daemons_outside() {
    let user = Scratch::new().env("GRADLE_OPTS", "-Xmx1g");
    user.write("build.gradle", "");
    user.gets(&[], &["rw ~/.gradle/caches/a", "-- ~/.gradle/daemon/registry.bin"]);
    let options = "-Xmx1g -Dorg.gradle.daemon.registry.base=/tmp/gradle-daemon\n";
    user.inside(&[], "echo $GRADLE_OPTS").prints(options);
}

#[test]
fn pyenv_does_not_find_the_hook_that_would_rewrite_its_shims() {
    let user = Scratch::new();
    user.mkdir("~/.pyenv/shims");
    user.write("~/.pyenv/pyenv.d/exec/pip-rehash.bash", "");
    let hooks = "shopt -s nullglob; set -- ~/.pyenv/pyenv.d/exec/*.bash; echo $#";
    assert_eq!(user.inside(&["--fail-on-denial"], hooks).prints("0\n").stderr, "");
    user.gets(&[], &["ro ~/.pyenv/shims/pip"]);
    user.inside(&["--rw", "~/.pyenv/shims"], hooks).prints("1\n");
    user.write("~/.pyenv/pyenv.d/exec/mine.bash", "");
    user.inside(&[], hooks).prints("2\n");
}

#[test]
fn variables_set_by_a_flag_move_tools_and_their_protections_but_not_vfsboxs_own() {
    let user = Scratch::new();
    for file in ["~/c/credentials.toml", "~/t/bin/x", "~/ca.pem", "~/.local/state/vfsbox/x"] {
        user.write(file, "");
    }
    let set = |name: &str, path: &str| format!("--env={name}={}", user.abs(path));
    let cargo = set("CARGO_HOME", "~/c");
    user.gets(&["--tool=cargo", &cargo], &["rw ~/c/registry/a", "-- ~/.cargo/registry/a"]);
    user.gets(&["--rw=~/c", &cargo], &["-- ~/c/credentials.toml"]);
    user.gets(
        &[&set("PATH", "~/t/bin"), &set("SSL_CERT_FILE", "~/ca.pem")],
        &["ro ~/t/bin/x", "ro ~/ca.pem"],
    );
    user.gets(&["--tool=go", &set("GOCACHE", "~")], &["-- ~/ca.pem"]);
    user.gets(&["--rw=~", &set("XDG_STATE_HOME", "~/s")], &["-- ~/.local/state/vfsbox/x"]);
    user.inside(&["--tool=go", &set("GOCACHE", "~/g")], "touch $GOCACHE/a").ok();
}

#[test]
fn a_shell_with_no_script_gets_the_ecosystems_that_are_installed() {
    let user = Scratch::new();
    user.write("~/bin/cargo", "");
    user.write("~/bin/pip3", "");
    let bin = user.abs("~/bin");
    let user = user.env("PATH", bin);
    let caches = |command: &[&str]| {
        let rules = user.policy(command)["rules"].to_string();
        [".cargo/registry", ".cache/pip", ".m2/repository"].map(|cache| rules.contains(cache))
    };
    assert_eq!(caches(&["/bin/bash"]), [true, true, false]);
    assert_eq!(caches(&["zsh", "-l"]), [true, true, false]);
    assert_eq!(caches(&["bash", "-c", "ls"]), [false; 3]);
    assert_eq!(caches(&["bash", "script"]), [false; 3]);
}

#[test]
fn the_caches_of_formatters_and_less_common_installers_are_granted() {
    let user = Scratch::new();
    user.write("pyproject.toml", "");
    user.write("package.json", "{}");
    let make = "cd ~/.cache; mkdir -p {virtualenv,pip-tools,pipenv,pdm,black,pylint,biome}/x
        mkdir -p ~/.local/{share/virtualenvs,state/pdm}/x";
    assert_eq!(user.inside(&[], make).ok().stderr, "");
}

#[test]
fn the_package_manager_knows_what_is_installed() {
    let user = Scratch::new();
    let count = "{ dpkg -l || rpm -qa || pacman -Q || true; } 2>/dev/null | wc -l";
    user.inside(&[], count).prints(&user.outside(count).ok().stdout);
}
