//! Real tools do real work with no settings.

use std::time::Duration;

use crate::harness::{Run, Scratch, scale};

#[test]
fn cargo_builds_and_tests_a_crate() {
    let s = Scratch::new().with_toolchains();
    s.write("Cargo.toml", "[package]\nname = 'hello'\nedition = '2021'\n");
    s.write("build.rs", "fn main() {}");
    s.write("src/main.rs", "fn main() { println!(\"hello\") }\n#[test] fn passes() {}");
    s.inside(&[], "cargo test -q > /dev/null; cargo run -q").prints("hello\n");
    s.outside("cargo build -v").ok().says("Fresh hello");
}

#[test]
fn cargo_builds_this_repository() {
    let cargo_home = std::env::home_dir().unwrap().join(".cargo");
    let s = Scratch::new().with_toolchains().env("CARGO_HOME", cargo_home).inherit(&["CARGO_HOME"]);
    let s = s.env("REPO", env!("CARGO_MANIFEST_DIR"));
    s.outside(r#"tar -cC "$REPO" --exclude=./target --exclude=./.git . | tar -x"#).ok();
    // The registry is copied, so that the real one is never written to.
    s.outside(r#"mkdir -p ~/.cargo/registry; cp -r "$CARGO_HOME"/registry/{index,cache} ~/.cargo/registry"#)
        .ok();
    let home = s.path("~/.cargo");
    let s = s.env("CARGO_HOME", home);
    let package = ["vfsbox-linux", "vfsbox"][scale(0, 1)];
    let mut build = s.sandboxed(&[], &["cargo", "build", "--offline", "--locked", "-p", package]);
    build.start().within(Duration::from_secs(1200)).finish().ok().says("Finished");
}

#[test]
fn a_venv_gets_a_working_pip() {
    let s = Scratch::new();
    s.inside(&[], "python3 -m venv venv").ok();
    s.outside("venv/bin/pip check").prints("No broken requirements found.\n");
}

#[test]
fn npm_installs_a_package_and_runs_the_tests() {
    let s = Scratch::new().with_toolchains();
    s.write("lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
    s.write("lib/index.js", "module.exports = 42");
    s.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    s.write(
        "a.test.js",
        "require('assert').equal(require('lib'), 42); require('fs').writeFileSync('ran', '')",
    );
    let s = s.env("npm_config_offline", "true").env("npm_config_update_notifier", "false");
    s.inside(&[], "npm install ./$(npm pack --silent ./lib); npm test").ok();
    assert!(s.exists("ran"));
}

#[test]
fn make_builds_and_rebuilds_only_what_changed() {
    let s = Scratch::new();
    s.write("main.c", "int answer(void); int main(void) { return answer(); }");
    s.write("answer.c", "int answer(void) { return 1; }");
    s.write("Makefile", "main: main.o answer.o\n");
    s.inside(&[], "make -sj2; ./main").code(1);
    s.outside("make -q").ok();
    s.write("answer.c", "int answer(void) { return 42; }");
    let rebuild = s.inside(&[], "make; ./main").code(42);
    assert!(!rebuild.stdout.contains("main.c"), "{rebuild}");
}
