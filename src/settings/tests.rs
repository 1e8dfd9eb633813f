//! Files as people write them, merging, and edits against a plain model.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::edit::{Action, Change, Value};
use super::*;

fn parse(text: impl AsRef<[u8]>, source: Source) -> crate::Result<Settings> {
    Settings::parse(text.as_ref(), Path::new("f"), source)
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    parse(text, Source::User).unwrap_err().to_string()
}

fn denying(entries: &str) -> String {
    format!(r#"{{"sandbox":{{"userPolicy":{{"filesystem":{{"deniedPaths":{entries}}}}}}}}}"#)
}

fn denied(settings: &Settings) -> Vec<&str> {
    let items = settings.shared.lists.get(&List::DeniedPaths);
    items.into_iter().flatten().map(|item| &*item.text).collect()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// Applies changes to a file with this content, and gives its new content.
fn edited(content: impl AsRef<[u8]>, changes: &[Change]) -> Vec<u8> {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("settings.json");
    std::fs::write(&file, content).unwrap();
    edit::apply(&crate::dirs::Dirs::new(home.path(), |_| None), &file, changes).unwrap();
    std::fs::read(file).unwrap()
}

#[test]
fn encodings_and_line_ends_read_alike_and_survive_an_edit() {
    let text = denying("[ // why\n\n\"café\",\n]");
    let clean = parse(&text, Source::User).unwrap();
    assert_eq!(clean.shared.lists[&List::DeniedPaths][0].line, 3);
    assert_eq!(parse(text.replace('\n', "\r"), Source::User).unwrap(), clean);
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
    ];
    let change = [Change::add(List::DeniedPaths, "é")];
    let after = String::from_utf8(edited(&text, &change)).unwrap();
    for form in forms {
        assert_eq!(parse(form(&text), Source::User).unwrap(), clean);
        assert_eq!(edited(form(&text), &change), form(&after));
    }
}

#[test]
fn a_file_with_no_value_sets_nothing() {
    for text in ["", " \r\n", "\u{feff}", "// later\n", "{}"] {
        assert_eq!(parse(text, Source::User), Ok(Settings::empty(Path::new("f"), Source::User)));
        let after = edited(text, &[Change::add(List::DeniedPaths, "a")]);
        assert_eq!(denied(&parse(after, Source::User).unwrap()), ["a"], "{text:?}");
    }
}

#[test]
fn mistakes_are_named_with_their_line_and_fix() {
    let place = r#"it belongs at "sandbox": {"userPolicy": {"filesystem": {"deniedPaths": …}}}"#;
    let cases = [
        (denying("[]").replace("denied", "deny"), r#"did you mean "deniedPaths"?"#),
        (denying("[]").replace("deniedPaths", "denied_paths "), r#"did you mean "deniedPaths"?"#),
        (denying("[]").replace("filesystem", "fileSystem"), r#"did you mean "filesystem"?"#),
        (denying("[]").replace("sandbox", "Sandbox"), r#"did you mean "sandbox"?"#),
        (denying("[]").replace("sandbox", "sanbdox"), r#"did you mean "sandbox"?"#),
        (denying("[]").replace("sandbox", "vfsbox"), r#"belongs at "sandbox": {"userPolicy""#),
        (r#"{"sandbox":{"deniedPaths":[]}}"#.into(), place),
        (r#"{"deniedPath":[]}"#.into(), place),
        (r#"{"sandbox.userPolicy.filesystem.deniedPaths":[]}"#.into(), place),
        (r#"{"userPolicy.filesystem.deniedPaths":[]}"#.into(), place),
        (r#"{"sandbox":{"userPolicy.filesystem.deniedPaths":[]}}"#.into(), place),
        (r#"{"mine":{"sandbox":{"enabled":true}}}"#.into(), "belongs at the top level"),
        (r#"{"enabled":true}"#.into(), r#"belongs at "sandbox": {"enabled""#),
        (r#"{"sandbox":{"auth":{"subversion":true}}}"#.into(), "the keys here are git, gh"),
        ("{\"sandbox\":{},\"sandbox\":{}}".into(), "already set on line 2"),
        (r#"{"sandbox":{"enabled":"false"}}"#.into(), "must be true or false, not a string"),
        (r#"{"sandbox":{"enabled":False}}"#.into(), "lower case"),
        (r#"{sandbox:{}}"#.into(), "double quotes"),
        ("[]".into(), "must be an object"),
        ("```json\n{}\n```".into(), "remove the lines of ```"),
        ("{};".into(), "unexpected token ';'"),
        (denying(r#"".env""#), "must be an array"),
        (denying("null"), "not null"),
        (denying("[1]"), "must be a string, not a number"),
        (denying(r#"["a" "b"]"#), "expected comma"),
        (denying("['a']"), "straight double quotes"),
        (denying("[“a”]"), "straight double quotes"),
        (denying("[] # note"), "a comment starts with //"),
        (denying(r#"[""]"#), "cannot be empty"),
        (denying(r#"[".env "]"#), "ends with a space"),
        (denying("[\"\u{200b}.env\"]"), "invisible character"),
        (denying(r#"["C:\temp"]"#), r"write a backslash as \\"),
        (denying(r#"["C:\Users"]"#), r"write a backslash as \\"),
        (denying(&format!("[\"{}\"]", "x".repeat(5000))), "longer than 4096 bytes"),
    ];
    for (text, fix) in cases {
        let message = refusal(format!("\n{text}"));
        assert!(message.starts_with("f:2: ") && message.contains(fix), "{text}: {message}");
    }
    assert_eq!(refusal(b"\n// caf\xe9"), "f:2: this is not UTF-8 text; save the file as UTF-8");
    assert!(refusal(utf16("{}", u16::to_le_bytes)).contains("save the file as UTF-8"));
    assert!(!refusal("{\"sandbox\":{\"\\u001b[2J\":1}}").contains('\x1b'));
}

#[test]
fn limits_are_exact() {
    let rules = |count| denying(&json!(vec!["a"; count]).to_string());
    assert_eq!(denied(&parse(rules(MAX_RULES), Source::User).unwrap()).len(), MAX_RULES);
    assert!(refusal(rules(MAX_RULES + 1)).contains("limit of 20000"));
    assert!(parse(" ".repeat(jsonc::MAX_BYTES), Source::User).is_ok());
    assert!(refusal(" ".repeat(jsonc::MAX_BYTES + 1)).contains("limit of 4 MiB"));
    assert!(refusal("[".repeat(100_000)).contains("nesting depth"));
}

#[test]
fn a_copilot_file_reads_unchanged() {
    let text = r#"{
        "model": "auto", "experimental": true, "proxyUrl": "http://p", "voice": {"enabled": true},
        "allowedUrls": ["github.com"], "deniedUrls": [], "deniedMcpServers": [], "theme": "dim",
        "sandbox": {
            "enabled": true, "gitAuth": true, "allowDevToolCaches": true,
            "userPolicy": {
                "filesystem": {"deniedPaths": ["/secrets"], "clearPolicyOnExit": false},
                "network": {"allowedHosts": [" github.com "], "proxy": null},
                "experimental": {"anything": [1]}
            }
        }
    }"#;
    let settings = parse(text, Source::User).unwrap();
    assert_eq!(denied(&settings), ["/secrets"]);
    assert_eq!(settings.shared.lists[&List::AllowedHosts][0].text, "github.com");
    assert_eq!(settings.notes.len(), 4, "{:?}", settings.notes);
}

#[test]
fn a_project_keeps_only_what_tightens() {
    let text = json!({"sandbox": {
        "enabled": false, "allowBypass": false, "passEnv": ["TOKEN"], "auth": {"gh": true},
        "serverUrl": "https://example.com",
        "credentials": {"envVars": {"TOKEN": {"injectHosts": ["example.com"]}}},
        "servers": {"s": {"userPolicy": {"network": {"allowOutbound": true}}}},
        "userPolicy": {
            "filesystem": {"readwritePaths": ["/"], "socketPaths": ["/s"], "deniedPaths": ["a"]},
            "network": {"proxy": {"url": "http://example.com"}},
        },
    }});
    let mut settings = parse(text.to_string(), Source::Project).unwrap();
    assert_eq!(std::mem::take(&mut settings.notes).len(), 9);
    let tight = denying(r#"["a"]"#).replace(r#"{"user"#, r#"{"allowBypass":false,"user"#);
    assert_eq!(settings, parse(tight, Source::Project).unwrap());
}

fn sources(user: Settings, projects: Vec<Settings>, managed: Vec<Settings>) -> Sources {
    Sources { user, projects, managed, server: None, downloads: Downloads::default() }
}

#[test]
fn a_managed_proxy_gets_no_password_meant_for_another() {
    let file = |proxy, source| {
        let text = json!({"sandbox": {"userPolicy": {"network": {"proxy": proxy}}}});
        parse(text.to_string(), source).unwrap()
    };
    let managed = |url| file(json!({"url": url}), Source::Managed);
    let proxy = |url, managed| {
        let user = file(json!({"url": url, "username": "me", "password": "pw"}), Source::User);
        let (proxy, _) = sources(user, vec![], managed).proxy()?.unwrap();
        Ok::<_, crate::Error>((proxy.url.unwrap().text, proxy.password))
    };
    let (a, b) = ("http://a", "http://b");
    assert_eq!(proxy(b, vec![managed(a)]), Ok((a.into(), None)));
    assert_eq!(proxy("", vec![managed(a)]), Ok((a.into(), Some("pw".into()))));
    assert!(proxy(a, vec![managed(a), managed(b)]).is_err());
}

#[test]
fn settings_are_found_by_any_tail_of_their_name() {
    for (path, key) in setting::leaves() {
        let name = path.join(".").replace(keys::ANY_NAME, "a.b");
        let found = Setting::named(&format!("sandbox.{name}")).unwrap();
        assert_eq!((found.key, found.path.join(".")), (key, name));
    }
    assert_eq!(Setting::named("proxy.url").unwrap().key.shape, Shape::Text(Text::ProxyUrl));
    assert_eq!(Setting::named("servers.s.deniedPaths").unwrap().owner.unwrap(), "s");
    let message = Setting::named("userPolicy.denyPaths").unwrap_err().to_string();
    assert!(message.contains("userPolicy.filesystem.deniedPaths"), "{message}");
}

#[test]
fn the_manual_has_every_key() {
    let manual = include_str!("../../docs/settings.md");
    for (path, key) in keys::all() {
        assert!(manual.contains(key.name), "{path:?}");
    }
}

fn action() -> impl Strategy<Value = Action> {
    let entry = || "!?[ab]";
    prop_oneof![
        entry().prop_map(Action::Add),
        entry().prop_map(Action::Remove),
        prop::collection::vec(entry(), 0..4).prop_map(|entries| Action::Set(Value::List(entries))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn the_strictest_source_decides_in_any_order(
        user: Option<bool>,
        others in prop::collection::vec((any::<bool>(), any::<bool>()), 0..4),
    ) {
        for (path, key) in setting::leaves().filter(|(path, _)| !path.contains(&keys::ANY_NAME)) {
            let Shape::Switch(switch) = key.shape else { continue };
            let file = |on, source| {
                let value = path.iter().rev().fold(json!(on), |value, name| json!({*name: value}));
                parse(json!({"sandbox": value}).to_string(), source).unwrap()
            };
            let of = |source, managed| {
                others.iter().filter(|(_, by)| *by == managed).map(|(on, _)| file(*on, source)).collect()
            };
            let own = user.map_or(Settings::empty(Path::new("f"), Source::User), |on| file(on, Source::User));
            let decision = sources(own, of(Source::Project, false), of(Source::Managed, true)).switch(switch);
            let forced = others.iter().any(|(on, _)| *on == switch.strict_value());
            let on = if forced { switch.strict_value() } else { user.unwrap_or(switch.default_value()) };
            prop_assert_eq!((decision.on, decision.is_forced()), (on, forced));
        }
    }

    #[test]
    fn edits_match_a_list_and_lose_no_comment(
        entries in prop::collection::vec(("!?[ab]", "(| |\n|/\\*#\\*/| //#\n){3}"), 0..4),
        trailing_comma: bool,
        action in action(),
    ) {
        let mut model: Vec<_> = entries.iter().map(|(entry, _)| entry.clone()).collect();
        let parts: Vec<_> = entries.iter().map(|(entry, gap)| format!("{gap}\"{entry}\"{gap}")).collect();
        let comma = if trailing_comma && !parts.is_empty() { ", //#\n" } else { "" };
        let before = denying(&format!("[{}{comma}]", parts.join(",")));
        let after = edited(&before, &[Change::new(&List::DeniedPaths.path(), action.clone())]);
        let after = String::from_utf8(after).unwrap();
        prop_assert_eq!(after.matches('#').count(), before.matches('#').count(), "{}", after);
        let settings = parse(&after, Source::User).unwrap();
        match action {
            Action::Add(entry) if denied(&settings) == model => prop_assert!(model.contains(&entry)),
            Action::Add(entry) => model.push(entry),
            Action::Remove(entry) => model.retain(|other| *other != entry),
            Action::Set(Value::List(entries)) => model = entries,
            _ => unreachable!(),
        }
        prop_assert_eq!(denied(&settings), model);
    }
}
