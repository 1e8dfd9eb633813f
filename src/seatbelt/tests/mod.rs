mod evaluator;
mod properties;

use std::path::Path;

use super::report::parse;
use super::{Canary, Confinement, Mount, Network, regex};
use crate::audit::Op;
use crate::policy::{Access, Effect, Entry, GitFile, Policy, Reason, Rule, Source, Target, fold};
use evaluator::{FILE, FOLDER, Seatbelt};

/// Rules of one list, in order. A pattern that does not start with a slash floats in `/w`.
fn policy(rules: &[(Effect, &str)]) -> Policy {
    let rules = (0..).zip(rules).flat_map(|(index, &(effect, text))| {
        let root = if text.starts_with('/') { Target::path("/") } else { Target::anywhere() };
        root.join(text).unwrap().into_iter().map(move |target| Rule {
            entry: Some(Entry { list: 0, index }),
            ..Rule::new(target, effect, Source::User)
        })
    });
    Policy::new(rules.collect(), ["/w"])
}

fn confinement(policy: &Policy) -> Confinement<'_> {
    Confinement {
        policy,
        has_no_secrets: &|path| path.ends_with("clean"),
        tmp: Path::new("/state/tmp"),
        run_dir: Path::new("/state/run"),
        view: None,
        sockets: &[],
        network: Network::Open,
        keychain: false,
        tag: "vfsbox:7f3a",
    }
}

fn seatbelt(rules: &[(Effect, &str)]) -> Seatbelt {
    Seatbelt::new(&confinement(&policy(rules)).compile().unwrap())
}

#[test]
fn every_lookalike_of_ascii_is_listed() {
    let folds_to_ascii = |c: &char| fold(c.to_string().as_ref()).is_ascii();
    let found: String = ('\u{80}'..'\u{20000}').filter(folds_to_ascii).collect();
    assert_eq!(found, regex::LOOKALIKES);
}

#[test]
fn a_pattern_holds_under_every_spelling_and_no_other_name() {
    let denied = ["hooks", "settings*.json", "résumé", "秘密", "id_?sa"].map(|p| (Effect::Deny, p));
    let seatbelt = seatbelt(&[&[(Effect::Write, "/w")], &denied[..]].concat());
    for name in ["HOOKS", "hoo\u{212a}ſ", "ſettings.JSON", "RE\u{301}SUMÉ", "秘密", "id_ésa"]
    {
        assert!(!seatbelt.reads(&format!("/W/a\n/{name}/x")), "{name}");
    }
    for name in ["hook", "setting.json", "resume", "公開", "id_sa", "Straße"] {
        assert!(seatbelt.writes(&format!("/w/{name}")), "{name}");
    }
}

#[test]
fn what_cannot_be_blanked_or_checked_is_refused() {
    let seatbelt = seatbelt(&[
        (Effect::Blank, "/h/clean"),
        (Effect::Blank, "/h/token"),
        (Effect::Write, "/w"),
        (Effect::Guard(GitFile::Config), ".git/config"),
        (Effect::Guard(GitFile::Pointer), ".git"),
    ]);
    assert!(seatbelt.reads("/h/clean") && !seatbelt.writes("/h/clean"));
    assert!(!seatbelt.reads("/h/token"));
    assert!(seatbelt.reads("/w/.git/config") && !seatbelt.writes("/w/.git/config"));
    assert!(!seatbelt.writes("/w/sub/.git") && seatbelt.writes("/w/.git/index"));
}

#[test]
fn a_pattern_that_grants_opens_only_its_own_names() {
    let seatbelt = seatbelt(&[
        (Effect::Write, "/h/.cargo/.package-cache*"),
        (Effect::Write, "/x/a*"),
        (Effect::Deny, "/x"),
    ]);
    assert!(seatbelt.writes("/h/.cargo/.package-cache-mutate"));
    assert!(!seatbelt.reads("/h/.cargo/credentials") && !seatbelt.reads("/x/a"));
}

#[test]
fn ordinary_folders_move_and_those_that_rules_depend_on_do_not() {
    let seatbelt =
        seatbelt(&[(Effect::Write, "/w"), (Effect::Deny, "/w/config/key"), (Effect::Deny, ".env")]);
    assert!(seatbelt.moves_folder("/w/a", "/w/b") && seatbelt.moves_folder("/w/a", "/state/tmp/a"));
    assert!(!seatbelt.reads("/state/tmp/a/.env"));
    assert!(!seatbelt.moves_folder("/w/config", "/w/b"));
    assert!(!seatbelt.moves_folder("/w/b", "/w/config"));
    assert!(!seatbelt.allows("file-link", "/w/config/key", FILE));
    assert!(!seatbelt.allows("file-clone", "/w/a", FOLDER));
    assert!(seatbelt.allows("file-read-metadata", "/w/.env", FILE), "git must see no deletion");
}

#[test]
fn the_runs_own_folders_are_reachable_inside_the_denied_state_folder() {
    let seatbelt = seatbelt(&[(Effect::Write, "/"), (Effect::Deny, "/state")]);
    assert!(seatbelt.writes("/state/tmp/x") && seatbelt.reads("/state/run/ca.pem"));
    assert!(!seatbelt.reads("/state/log"));
    let canary = Canary::at(Path::new("/state/run"));
    let allows = |operation, path: &Path| seatbelt.allows(operation, path.to_str().unwrap(), FILE);
    assert!(!allows("file-read-data", &canary.unreadable));
    assert!(!allows("file-write-create", &canary.unwritable));
    assert!(allows("file-write-create", &canary.passed));
    assert!(!allows("file-write-unlink", &canary.passed));
}

#[test]
fn with_a_view_the_workspace_is_reached_only_through_it() {
    let policy = policy(&[(Effect::Write, "/w"), (Effect::Write, "/w/sub")]);
    let view = Some(Mount { real: Path::new("/w"), at: Path::new("/Volumes/v") });
    let seatbelt = Seatbelt::new(&Confinement { view, ..confinement(&policy) }.compile().unwrap());
    assert!(!seatbelt.reads("/w/a") && !seatbelt.writes("/w/sub/a"));
    assert!(seatbelt.writes("/Volumes/v/a"));
}

#[test]
fn connections_go_to_the_proxy_and_granted_sockets_only() {
    let (policy, sockets) = (policy(&[(Effect::Write, "/w")]), ["/run/a.sock".into()]);
    for (network, is_open) in [(Network::Open, true), (Network::Proxy(3128), false)] {
        let profile = Confinement { network, sockets: &sockets, ..confinement(&policy) }.compile();
        let seatbelt = Seatbelt::new(&profile.unwrap());
        let connects = |to| seatbelt.allows("network-outbound", to, "");
        assert!(["localhost:3128", "/run/a.sock", "/state/tmp/own.sock"].into_iter().all(connects));
        assert!(!connects("/run/b.sock") && !connects("/w/host.sock"));
        assert_eq!([connects("localhost:22"), connects("192.0.2.1:443")], [is_open; 2]);
    }
}

#[test]
fn a_resolved_policy_with_every_ecosystem_fits_and_lets_work_be_done() {
    let scratch = tempfile::tempdir_in("/var/tmp").unwrap();
    let home = crate::resolve::canonical(scratch.path());
    std::fs::create_dir_all(home.join("app/.git")).unwrap();
    let request = crate::resolve::Request {
        cwd: Some(home.join("app")),
        environment: Some([("HOME".into(), home.clone().into())].into()),
        deny: vec!["**/.env".into()],
        tool: ["cargo", "go", "node", "python", "maven", "gradle", "native"].map(Into::into).into(),
        ..Default::default()
    };
    let resolved = crate::resolve::resolve(&request).unwrap();
    let profile = confinement(&resolved.policy).compile().unwrap();
    let seatbelt = Seatbelt::new(&profile);
    let writes = |path: &str| seatbelt.writes(home.join(path).to_str().unwrap());
    for path in ["app/a.rs", "app/.git/objects/ab/c", ".cargo/.package-cache", ".npm/_cacache/x"] {
        assert!(writes(path), "{path}");
    }
    for path in ["app/a/.env", "app/.git/hooks/pre-push", "app/.git/config", ".ssh/x", ".zshrc"] {
        assert!(!writes(path), "{path}");
    }
    assert!(seatbelt.reads("/usr/lib/x"));
}

#[test]
fn a_policy_too_large_for_a_profile_stops_the_launch() {
    let paths: Vec<_> = (0..20_000).map(|n| format!("/w/secret{n}")).collect();
    let rules: Vec<_> = paths.iter().map(|path| (Effect::Deny, path.as_str())).collect();
    let error = confinement(&policy(&rules)).compile().unwrap_err();
    assert!(error.to_string().contains("more than 512 KiB"), "{error}");
}

#[test]
fn reports_become_denials_with_their_rule() {
    let policy = policy(&[(Effect::Write, "/w"), (Effect::Deny, "*.pem")]);
    let read = |process: u32, message: &str| {
        let event =
            serde_json::json!({"processID": process, "machTimestamp": 5, "eventMessage": message});
        parse(&event.to_string(), "TAG", &policy)
    };

    let report =
        read(0, "Sandbox: a (b)(41) deny(1) file-read-data /w/x) deny(1)\n.pem\nTAG").unwrap();
    let denial = &report.denial;
    assert_eq!((denial.program.as_str(), denial.pid, report.count), ("a (b)", 41, 1));
    assert_eq!((denial.op, denial.reason), (Op::Open, Reason::Denied));
    assert_eq!(denial.path, "/w/x) deny(1)\n.pem");
    assert_eq!(denial.rule.as_deref(), Some("**/*.pem"));

    let line = "12 duplicate reports for Sandbox: go(9) deny(1) network-outbound remote:*:443\nTAG";
    let report = read(0, line).unwrap();
    assert_eq!((report.count, report.denial.access), (12, Access::Connect));
    assert_eq!(report.denial.path, "*:443");

    let stricter = read(0, "Sandbox: mv(9) deny(1) file-write-unlink /w/a\nTAG").unwrap();
    assert!(stricter.denial.detail.unwrap().contains("more strictly"));

    assert_eq!(read(77, line), None, "a line that a process logged is no report");
    assert_eq!(read(0, "Sandbox: go(9) deny(1) file-read-data /x\nOTHER"), None);
    assert_eq!(read(0, "Sandbox: go(9) deny(1) mach-lookup com.apple.x\nTAG"), None);
    assert_eq!(parse("Filtering the log data using ...", "TAG", &policy), None);
}
