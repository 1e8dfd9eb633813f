//! The shell examples of the README and the manual, run as they are written.
//! `docs/development.md` has the conventions.

use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;

use crate::harness::{Run, Scratch, VFSBOX};
use crate::network::lab::lab;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// One command, and what the page shows it printing.
struct Example {
    command: String,
    output: String,
}

/// The commands of each `sh` and `console` block.
fn blocks(page: &str) -> Vec<Vec<Example>> {
    let fenced = Regex::new(r"(?ms)^ *```(sh|bash|shell|console)\n(.*?)^ *```$").unwrap();
    let parse = |prompt: &str, body: &str| {
        let mut examples: Vec<Example> = Vec::new();
        for line in body.replace("\\\n", " ").lines().filter(|line| !line.trim().is_empty()) {
            match line.trim_start().strip_prefix(prompt) {
                Some(command) => {
                    examples.push(Example { command: command.into(), output: "".into() })
                }
                None => examples.last_mut().expect("no prompt").output += &format!("{line}\n"),
            }
        }
        examples
    };
    let prompt = |language: &str| if language == "console" { "$ " } else { "" };
    fenced.captures_iter(page).map(|block| parse(prompt(&block[1]), &block[2])).collect()
}

/// Output less what differs from run to run: ids and times.
fn steady(output: &str) -> String {
    let varying = Regex::new(r"\b[0-9a-f]{8}\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d").unwrap();
    varying.replace_all(output, "*").lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Bash in `~/app`, with the binary under test first on its `PATH`.
fn bash(user: &Scratch) -> Command {
    let bin = Path::new(VFSBOX).parent().unwrap();
    let mut bash = user.command("bash");
    bash.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    bash.env("SSH_AUTH_SOCK", user.path("~/agent.sock")).env("npm_config_update_notifier", "false");
    bash.current_dir(user.mkdir("~/app")).args(["-o", "pipefail"]);
    bash
}

/// Runs a block in a home of its own. Gives the number of commands run, or the first that is wrong.
fn run(page: &str, block: &[Example]) -> Result<usize, String> {
    let user = Scratch::new().with_toolchains();
    let _agent = UnixListener::bind(user.path("~/agent.sock")).unwrap();
    bash(&user).arg(format!("{CHECKOUT}/tests/blackbox/docs-home.sh")).arg(page).run().ok();

    let (mut count, mut rest_cannot_run) = (0, false);
    for Example { command, output } in block {
        rest_cannot_run |= command.starts_with("# needs ");
        if rest_cannot_run || command.starts_with('#') || command.contains(" # needs ") {
            bash(&user).args(["-n", "-c", command]).run().ok();
            continue;
        }
        let ran = bash(&user).args(["-c", &format!("exec 2>&1; {command}")]).run();
        let status = command.rsplit_once("; status ").map_or(0, |(_, n)| n.parse().unwrap());
        let is_right = if output.is_empty() {
            ran.status.code() == Some(status)
        } else {
            steady(&ran.stdout) == steady(output)
        };
        if !is_right {
            return Err(format!("{page}: {ran}\nThe page shows:\n{output}"));
        }
        count += 1;
    }
    Ok(count)
}

#[test]
fn the_examples_run_and_print_what_the_pages_show() {
    lab(|lab| {
        lab.name("example.com", &["203.0.113.7"]);
        let manual = fs::read_dir(format!("{CHECKOUT}/docs")).unwrap().map(|f| f.unwrap().path());
        let pages = manual.filter(|path| path.extension().is_some_and(|it| it == "md"));
        let (mut count, mut faults) = (0, Vec::new());
        for path in pages.chain([Path::new(CHECKOUT).join("README.md")]) {
            for block in blocks(&fs::read_to_string(&path).unwrap()) {
                match run(path.file_name().unwrap().to_str().unwrap(), &block) {
                    Ok(ran) => count += ran,
                    Err(fault) => faults.push(fault),
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(count >= 20, "only {count} examples ran");
    });
}
