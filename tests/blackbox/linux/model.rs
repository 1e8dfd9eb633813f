//! Random operations from both sides, under random rules, against a plain folder.
//!
//! What the rules allow must give the result that it gives in the plain folder. What they refuse
//! must fail. Since a failed operation is not repeated in the plain folder, comparing the two
//! after each step also shows that nothing refused has changed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::harness::{Run, Running, Scratch, eventually, scale};

/// Performs `OPERATION FOLDER PATH OTHER SERIAL`, and prints the result or the error's name.
const AGENT: &str = "
def put(path, mode, text):
    with open(path, mode) as file: return file.write(text)
def describe(info): return info.st_mode, info.st_nlink, stat.S_ISDIR(info.st_mode) or info.st_size
operations = dict(
    Read=lambda: open(a).read(), List=lambda: sorted(os.listdir(a)), Stat=lambda: describe(os.lstat(a)),
    Write=lambda: put(a, 'w', serial), Append=lambda: put(a, 'a', serial), Create=lambda: put(a, 'x', serial),
    Truncate=lambda: os.truncate(a, 1), Chmod=lambda: os.chmod(a, 0o700 | int(serial) % 64),
    Mkdir=lambda: os.mkdir(a), Rmdir=lambda: os.rmdir(a), Unlink=lambda: os.unlink(a),
    Symlink=lambda: os.symlink(b, a), Link=lambda: os.link(a, b, follow_symlinks=False),
    Rename=lambda: os.rename(a, b),
    Exchange=lambda: checked(libc.renameat2(-100, a.encode(), -100, b.encode(), 2)))
for line in sys.stdin:
    operation, folder, a, b, serial = line.split(); os.chdir(folder)
    try: print('ok', operations[operation]())
    except OSError as error: print(errno.errorcode[error.errno])";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Read,
    List,
    Stat,
    Write,
    Append,
    Create,
    Truncate,
    Chmod,
    Mkdir,
    Rmdir,
    Unlink,
    Symlink,
    Link,
    Rename,
    Exchange,
}
use Operation::*;

#[derive(Clone, Debug)]
struct Step {
    inside: bool,
    operation: Operation,
    path: String,
    other: String,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Level {
    Denied,
    ReadOnly,
    Writable,
}

/// A restriction: a path of `a`, `b` and `*`, or `**/` and one name.
#[derive(Clone, Debug)]
struct Rule(Level, String);

impl Rule {
    /// Whether it agrees with `path` as far as both go, and how many of its names are left over.
    fn left_after(&self, path: &Path) -> Option<usize> {
        if let Some(name) = self.1.strip_prefix("**/") {
            return path.iter().any(|part| part == name).then_some(0);
        }
        let agrees = self.1.split('/').zip(path).all(|(ours, its)| ours == "*" || its == ours);
        agrees.then(|| self.1.split('/').count().saturating_sub(path.iter().count()))
    }

    fn flags(&self) -> [String; 2] {
        let flag = if self.0 == Level::Denied { "--deny" } else { "--ro" };
        let folder = if self.1.starts_with("**") { "" } else { "world/" };
        [flag.into(), format!("{folder}{}", self.1)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Expect {
    Allowed,
    /// It may be refused for what it could lead to.
    Either,
    Refused,
}

/// The rules, read naively over the plain folder.
struct Oracle<'a> {
    rules: &'a [Rule],
    plain: &'a Path,
}

impl Oracle<'_> {
    fn level(&self, path: &Path) -> Level {
        let covers =
            |level| self.rules.iter().any(|it| it.0 == level && it.left_after(path) == Some(0));
        [Level::Denied, Level::ReadOnly]
            .into_iter()
            .find(|&it| covers(it))
            .unwrap_or(Level::Writable)
    }

    /// Where `path` leads; None if the way goes through something denied.
    fn resolve(&self, path: &str, follow: bool) -> Option<PathBuf> {
        let mut left: Vec<_> = path.rsplit('/').map(String::from).collect();
        let (mut real, mut hops) = (PathBuf::new(), 0);
        while let Some(name) = left.pop() {
            real.push(name);
            let target = fs::read_link(self.plain.join(&real)).ok();
            let target = target.filter(|_| (follow || !left.is_empty()) && hops < 50);
            if (target.is_some() || !left.is_empty()) && self.level(&real) == Level::Denied {
                return None;
            }
            if let Some(target) = target {
                left.extend(target.to_str().unwrap().rsplit('/').map(String::from));
                real.pop();
                hops += 1;
            }
        }
        Some(real)
    }

    fn expect(&self, step: &Step) -> Expect {
        let Step { operation, path, other, .. } = step;
        let follow = matches!(operation, Read | List | Write | Append | Truncate | Chmod);
        let mut paths = vec![self.resolve(path, follow)];
        paths.extend(
            matches!(operation, Link | Rename | Exchange).then(|| self.resolve(other, false)),
        );
        let Some(paths) = paths.into_iter().collect::<Option<Vec<_>>>() else {
            return Expect::Refused;
        };
        let needs = match operation {
            Stat => Level::Denied,
            Read | List => Level::ReadOnly,
            _ => Level::Writable,
        };
        let inodes: Vec<_> =
            paths.iter().map(|it| self.plain.join(it).symlink_metadata().ok()).collect();
        if paths.iter().any(|path| self.level(path) < needs) {
            // The kernel answers a rename of a file onto itself without asking.
            let idle = matches!(&inodes[..], [Some(a), Some(b)] if a.ino() == b.ino());
            return if idle { Expect::Either } else { Expect::Refused };
        }
        let leads = |path: &PathBuf| self.rules.iter().any(|it| it.left_after(path).is_some());
        if matches!(operation, Symlink | Link | Rename | Exchange) && paths.iter().any(leads) {
            return Expect::Either;
        }
        // A literal deny also covers the other names of its file.
        let denied = self.rules.iter().filter(|it| it.0 == Level::Denied && !it.1.contains('*'));
        let denied: Vec<_> =
            denied.flat_map(|it| self.plain.join(&it.1).symlink_metadata()).collect();
        let alias =
            inodes.iter().flatten().any(|it| denied.iter().any(|denied| denied.ino() == it.ino()));
        if alias { Expect::Either } else { Expect::Allowed }
    }
}

/// Everything under `root`.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut all, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let info = path.symlink_metadata().unwrap();
            let content = info.is_file().then(|| fs::read_to_string(&path).unwrap());
            let state = format!("{:o} {content:?} {:?}", info.mode(), fs::read_link(&path).ok());
            all.insert(path.strip_prefix(root).unwrap().into(), state);
            folders.extend(info.is_dir().then_some(path));
        }
    }
    all
}

fn perform(agent: &mut Running, folder: &Path, step: &Step, serial: usize) -> String {
    let Step { operation, path, other, .. } = step;
    agent.send(format!("{operation:?} {} {path} {other} {serial}\n", folder.display()));
    agent.line()
}

/// Waits until the view has caught up with the host, by watching later changes arrive.
fn settle(s: &Scratch, inside: &mut Running, serial: usize) {
    for mark in ["x", "y"] {
        let path = format!("{mark}{serial}");
        let look = Step { inside: true, operation: Stat, path, other: "-".into() };
        let mut seen = || perform(inside, &s.path("marks"), &look, 0).starts_with("ok");
        assert!(!seen());
        s.write(format!("marks/{}", look.path), "");
        eventually("the mark is seen", || seen().then_some(()));
    }
}

fn check(rules: &[Rule], steps: &[Step]) {
    let s = Scratch::new();
    let (world, plain) = (s.mkdir("world"), s.mkdir("~/plain"));
    for file in ["a/a/a", "a/b", "b/a"] {
        s.write(world.join(file), file);
        s.write(plain.join(file), file);
    }
    s.mkdir("marks");
    let flags: Vec<_> = rules.iter().flat_map(Rule::flags).collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let (mut inside, mut outside) = (s.python(&flags, AGENT).start(), s.host_python(AGENT).start());
    settle(&s, &mut inside, steps.len());

    let oracle = Oracle { rules, plain: &plain };
    // A pattern lets what it matches move along with its folder, to a name that it matches too.
    let are_literal = rules.iter().all(|rule| !rule.1.contains('*'));
    let restricted = || {
        let paths = snapshot(&world).into_keys().filter(|it| oracle.level(it) < Level::Writable);
        let identify = |it: PathBuf| {
            (world.join(&it).symlink_metadata().unwrap().ino(), are_literal.then_some(it))
        };
        let mut files: Vec<_> = paths.map(identify).collect();
        files.sort();
        files
    };
    for (serial, step) in steps.iter().enumerate() {
        let expect = if step.inside { oracle.expect(step) } else { Expect::Allowed };
        let before = restricted();
        let got =
            perform(if step.inside { &mut inside } else { &mut outside }, &world, step, serial);
        let context = format!("step {serial}, {step:?}, is {expect:?} and gave {got}");
        match expect {
            Expect::Refused => assert!(!got.starts_with("ok"), "{context}"),
            Expect::Either if got == "EACCES" || got == "EXDEV" => {}
            _ => assert_eq!(got, perform(&mut outside, &plain, step, serial), "{context}"),
        }
        assert_eq!(snapshot(&world), snapshot(&plain), "{context}");
        if !step.inside {
            settle(&s, &mut inside, serial);
        } else {
            assert_eq!(before, restricted(), "{context}");
        }
    }
}

fn rule() -> impl Strategy<Value = Rule> {
    let path = prop_oneof![4 => "[ab](/[ab]){1,2}", 1 => "[ab]", 2 => "[ab*](/[ab*]){1,2}", 1 => r"\*\*/[ab]"];
    (select(&[Level::Denied, Level::ReadOnly][..]), path)
        .prop_map(|(level, path)| Rule(level, path))
}

fn step() -> impl Strategy<Value = Step> {
    const OPERATIONS: &[Operation] = &[
        Read, Read, List, List, Stat, Stat, Write, Append, Create, Truncate, Chmod, Mkdir, Mkdir,
        Mkdir, Rmdir, Unlink, Unlink, Symlink, Link, Rename, Rename, Exchange,
    ];
    let path = "[ab](/[ab]){0,2}";
    (prop::bool::weighted(0.7), select(OPERATIONS), path, path)
        .prop_map(|(inside, operation, path, other)| Step { inside, operation, path, other })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: scale(40, 1000) as u32,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_time: 60_000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_view_matches_a_plain_folder(
        rules in prop::collection::vec(rule(), 0..3),
        steps in prop::collection::vec(step(), 1..150),
    ) {
check(&rules, &steps);
    }
}
