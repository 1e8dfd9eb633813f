//! Properties of random settings, over one small tree.

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use vfsbox::internal::Level;
use vfsbox::internal::{Request, Resolved};

use super::level;
use crate::harness::{Run, Scratch};

/// The same `cases` on every run, unless `PROPTEST_CASES` asks for more.
pub fn seeded(cases: u32) -> ProptestConfig {
    let default = ProptestConfig::default();
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { default.cases } else { cases };
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..default }
}

#[rustfmt::skip]
const FILES: &[&str] = &[
    "a", "a.key", "sub/a", "sub/a.key", "sub/deep/a", ".git/description", ".git/hooks/a", ".mcp.json",
    "~/a", "~/data/a", "~/data/a.key", "~/data/deep/a", "~/.ssh/a", "~/.npmrc", "~/.npm/a.key",
];
const LINKS: &[&str] = &["out/a", "~/alias/a", "sub/link"];

/// `@` stands for the home, which `~` in a managed file does not.
#[rustfmt::skip]
const PATHS: &[&str] = &[
    "@", "@/data", "@/data/deep", "@/.ssh", "@/.npm", "@/.npmrc", "@/alias", "@/alias/deep",
    "@/project", "@/project/sub", "@/project/out", "@/project/.git/hooks", "@/missing", "deep", "a",
];
const PATTERNS: &[&str] = &["*.key", "**/deep", "*/a", "@/data/*", "!a.key", "!*.key", "!deep"];

fn tree() -> Scratch {
    let user = Scratch::new();
    user.write("package.json", "{}");
    user.git_init();
    for file in FILES {
        user.write(file, "");
    }
    user.link("out", "../data");
    user.link("~/alias", "data");
    user.link("sub/link", "a.key");
    user
}

fn settings() -> impl Strategy<Value = Value> {
    let list =
        |entries: Vec<&'static str>| prop::option::of(prop::collection::vec(select(entries), 0..4));
    let lists = (
        list(PATHS.into()),
        list([PATHS, PATTERNS].concat()),
        list([&PATHS[1..], PATTERNS].concat()),
    );
    let switch = || prop::option::weighted(0.3, any::<bool>());
    (lists, switch(), switch()).prop_map(|((writable, readable, denied), cwd, tools)| {
        let mut paths = json!({"readwritePaths": writable, "readonlyPaths": readable, "deniedPaths": denied});
        paths.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let mut sandbox = json!({"addCurrentWorkingDirectory": cwd, "allowDevToolAccess": tools, "userPolicy": {"filesystem": paths}});
        sandbox.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        json!({"sandbox": sandbox})
    })
}

fn save(user: &Scratch, file: &str, settings: &Value) -> PathBuf {
    user.write(file, settings.to_string().replace('@', &user.abs("~")))
}

fn levels(user: &Scratch, resolved: &Resolved) -> Vec<(&'static str, Level)> {
    // A command gets no content from a file at either of the two lowest levels.
    let at = |path: &&'static str| (*path, level(resolved, &user.path(path)).max(Level::Denied));
    FILES.iter().chain(LINKS).map(at).collect()
}

#[test]
fn a_managed_or_project_file_never_widens_access_and_their_order_does_not_matter() {
    let user = tree();
    let cwd = select(&[".", "sub"]);
    proptest!(seeded(256), |(own in settings(), first in settings(), second in settings(), project in settings(), cwd in cwd)| {
        save(&user, "~/.config/vfsbox/settings.json", &own);
        user.write(".vfsbox.json", "");
        let [first, second] = [("../../first.json", &first), ("../../second.json", &second)].map(|(file, content)| save(&user, file, content));
        let under = |managed: &[&PathBuf]| {
            let managed = managed.iter().copied().cloned().collect();
            levels(&user, &user.resolve(Request { managed, cwd: Some(user.path(cwd)), ..Request::default() }))
        };
        let mut steps = vec![under(&[]), under(&[&first]), under(&[&first, &second])];
        prop_assert_eq!(&steps[2], &under(&[&second, &first]));
        save(&user, ".vfsbox.json", &project);
        steps.push(under(&[&first, &second]));
        for pair in [&steps[0..2], &steps[1..3], &steps[2..], &[steps[0].clone(), under(&[])]] {
            for (before, after) in pair[0].iter().zip(&pair[1]) {
                prop_assert!(after <= before, "{:?} became {:?}", before, after);
            }
        }
    });
}

#[test]
fn check_agrees_with_what_a_command_gets() {
    let user = tree();
    let paths: Vec<_> = FILES.iter().chain(LINKS).map(|path| user.abs(path)).collect();
    let script = r#"for open in 'exec <"$0"' 'exec >>"$0"'; do for path; do
        sh -c "$open" "$path" 2>/dev/null && echo true || echo false; done; done"#;
    proptest!(seeded(24), |(own in settings(), cwd in select(&[".", "sub"]))| {
        save(&user, "~/.config/vfsbox/settings.json", &own);
        let check = |flags: &[&str]| user.vfsbox(&["check", "--json", "-C", cwd]).args(flags).args(&paths).run().json_lines();
        let answers = [check(&[]), check(&["--write"])].concat();
        let ran = user.sandboxed(&["--no-keep", "--quiet", "-C", cwd], &["sh", "-c", script, "sh"]).args(&paths).run();
        prop_assume!(!ran.stderr.contains("the working directory, "));
        let got = ran.ok().stdout;
        prop_assert_eq!(got.lines().count(), 2 * paths.len());
        for (answer, got) in answers.iter().zip(got.lines()) {
            prop_assert_eq!(answer["allowed"].to_string(), got, "{}", answer);
        }
    });
}

#[test]
fn any_entry_is_refused_with_a_message_or_denies_its_own_name() {
    let user = Scratch::new();
    let environment = Some([("HOME".into(), user.home.clone().into())].into());
    proptest!(seeded(512), |(entry in r"[aé/*?\[\]{},.~ -]{1,10}")| {
        let deny = vec![entry.clone().into()];
        let request = Request { deny, cwd: Some(user.project.clone()), environment: environment.clone(), ..Request::default() };
        match vfsbox::internal::resolve(&request) {
            Ok(resolved) if !entry.starts_with(['~', '/']) && !entry.contains("..") => {
                prop_assert!(level(&resolved, entry.as_ref()) <= Level::Denied);
            }
            Ok(_) => {}
            Err(error) => prop_assert!(error.to_string().starts_with("--deny ")),
        }
    });
}
