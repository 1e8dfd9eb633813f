//! How a policy comes about: rules as people write them, automatic grants and their limits.

mod automatic;
mod ecosystems;
mod git;
mod guards;
mod managed;
mod properties;
mod report;
mod rules;
mod sessions;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use vfsbox::internal::Level;
use vfsbox::internal::{Request, Resolved, resolve};

use crate::harness::{Run, Scratch};

/// A settings file with these lists of paths.
fn lists(filesystem: Value) -> Value {
    json!({"sandbox": {"userPolicy": {"filesystem": filesystem}}})
}

impl Scratch {
    /// Checks, with `vfsbox check`, that each path is `rw`, `ro` or `--` as its prefix says.
    #[track_caller]
    fn gets(&self, flags: &[&str], expected: &[&str]) {
        let paths: Vec<_> = expected.iter().map(|line| self.abs(&line[3..])).collect();
        let ask = |write: &[&str]| {
            let ran =
                self.vfsbox(&[&["check", "--json"], write, flags].concat()).args(&paths).run();
            assert!(matches!(ran.status.code(), Some(0 | 1)), "{ran}");
            ran.json_lines()
        };
        let (reads, writes) = (ask(&[]), ask(&["--write"]));
        assert_eq!(reads.len(), expected.len());
        for ((line, read), write) in expected.iter().zip(reads).zip(writes) {
            let got = match (read["allowed"] == true, write["allowed"] == true) {
                (_, true) => "rw",
                (true, false) => "ro",
                (false, false) => "--",
            };
            assert_eq!(got, &line[..2], "{line} with {flags:?}: {}", write["detail"]);
        }
    }

    #[track_caller]
    fn policy(&self, args: &[&str]) -> Value {
        self.vfsbox(&[&["policy", "--json"], args].concat()).run().ok().json()
    }

    /// Checks that the policy has a note with `text` in it.
    #[track_caller]
    fn notes(&self, flags: &[&str], text: &str) {
        let notes = self.policy(flags)["notes"].to_string();
        assert!(notes.contains(text), "expected {text:?} in {notes}");
    }

    fn link(&self, link: impl AsRef<Path>, target: impl AsRef<Path>) {
        let link = self.path(link);
        self.mkdir(link.parent().unwrap());
        std::os::unix::fs::symlink(target, link).unwrap();
    }

    /// Resolves in this process, as this user.
    #[track_caller]
    fn resolve(&self, request: Request) -> Resolved {
        let environment = Some(BTreeMap::from([("HOME".into(), self.home.clone().into())]));
        let cwd = request.cwd.clone().or(Some(self.project.clone()));
        resolve(&Request { environment, cwd, ..request }).unwrap()
    }
}

fn level(resolved: &Resolved, path: &Path) -> Level {
    resolved.find(path).verdict.level
}
