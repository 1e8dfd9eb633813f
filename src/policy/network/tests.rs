use std::net::{Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;

use super::*;

const OFF: Option<Switch> =
    Some(Switch { written: std::borrow::Cow::Borrowed("off"), source: Source::Flag });

fn rules(written: &[&str]) -> Vec<HostRule> {
    written.iter().map(|rule| HostRule::parse(rule, Source::User).unwrap()).collect()
}

fn allowing(written: &[&str]) -> NetworkPolicy {
    let allowed = vec![AllowList { rules: rules(written), limit: None }];
    NetworkPolicy { allowed, ..NetworkPolicy::default() }
}

fn blocking(written: &[&str]) -> NetworkPolicy {
    NetworkPolicy { blocked: rules(written), ..NetworkPolicy::default() }
}

fn endpoint(text: &str) -> Endpoint {
    Endpoint::parse(text, 443).unwrap()
}

#[test]
fn rules_overlap_only_where_their_ports_agree() {
    for (pair, expected) in [
        (["*:80", "a.test:443"], false),
        (["*:80", "*:443"], false),
        (["*:80", "a.test"], true),
        (["*", "*.test:443"], true),
    ] {
        let [a, b] = &rules(&pair)[..] else { unreachable!() };
        assert_eq!([a.overlaps(b), b.overlaps(a)], [expected; 2], "{pair:?}");
    }
}

/// Whether `target` is reachable; a name is taken to be at a public address.
fn reaches(policy: &NetworkPolicy, target: &str) -> bool {
    let target = endpoint(target);
    let public = [IpAddr::from([203, 0, 113, 1])];
    let addresses = target.host.known_addresses().unwrap_or(&public);
    addresses.iter().any(|&address| policy.judge(&target, Some(address)).is_ok())
}

#[track_caller]
fn assert_reaches(policy: &NetworkPolicy, reachable: &[&str], refused: &[&str]) {
    let all = reachable.iter().chain(refused);
    let found: Vec<_> = all.copied().filter(|target| reaches(policy, target)).collect();
    assert_eq!(found, reachable);
}

#[test]
fn an_allowed_name_matches_exactly_and_a_wildcard_only_subdomains() {
    assert_reaches(
        &allowing(&["a.test", "*.b.test", "c.test:8080", "Bücher.test."]),
        &["a.test", "A.TEST.:22", "x.b.test", "x.y.b.test", "c.test:8080", "xn--bcher-kva.test"],
        &["x.a.test", "aa.test", "a.test.evil.test", "b.test", "xb.test", "c.test", "203.0.113.1"],
    );
}

#[test]
fn a_blocked_domain_includes_its_subdomains_and_wins() {
    let policy = NetworkPolicy { blocked: rules(&["x.a.test", "*:25"]), ..allowing(&["*.a.test"]) };
    assert_reaches(&policy, &["y.a.test", "xx.a.test"], &["x.a.test", "y.x.a.test", "y.a.test:25"]);
}

#[test]
fn a_range_allows_addresses_and_blocks_names_that_lead_into_it() {
    let range = ["203.0.113.0/24", "2001:db8::/32"];
    let inside = ["203.0.113.9", "[2001:db8::1]:80", "::ffff:203.0.113.9"];
    assert_reaches(&allowing(&range), &inside, &["203.0.114.1", "a.test"]);
    assert_reaches(&blocking(&range), &["203.0.114.1"], &[&inside[..], &["a.test"]].concat());
    assert_reaches(&blocking(&["::ffff:10.0.0.0/104"]), &["11.0.0.1"], &["10.1.2.3"]);
}

#[test]
fn localhost_and_its_addresses_are_one_host() {
    let spellings = ["localhost", "LOCALHOST.", "127.0.0.1", "127.1", "0", "[::ffff:7f00:1]"];
    for rule in ["localhost", "127.0.0.1"] {
        assert_reaches(&allowing(&[rule]), &spellings, &["127.0.0.2", "a.localhost"]);
    }
    assert_reaches(&blocking(&["localhost"]), &["127.0.0.2"], &spellings);
    assert_reaches(&blocking(&["localhost"]), &[], &["[::1]", "[::]", "a.localhost"]);
}

#[test]
fn each_switch_covers_its_own_addresses_whatever_is_allowed() {
    let public = ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::808:808"];
    let local = [
        "127.0.0.1",
        "0.0.0.0",
        "10.0.0.1",
        "172.16.0.1",
        "192.168.1.1",
        "100.100.100.200",
        "169.254.169.254",
        "168.63.129.16",
        "192.0.0.192",
        "224.0.0.1",
        "255.255.255.255",
        "::1",
        "::",
        "fe80::1",
        "fd00:ec2::254",
        "64:ff9b::a9fe:a9fe",
        "2002:a00:1::",
        "::10.0.0.1",
    ];
    assert_reaches(&NetworkPolicy { no_local: OFF, ..allowing(&["*"]) }, &public, &local);
    assert_reaches(&NetworkPolicy { no_outbound: OFF, ..allowing(&["*"]) }, &local, &public);
}

#[test]
fn a_name_is_looked_up_only_if_it_could_be_reached() {
    let looks_up = |policy: &NetworkPolicy, name| policy.judge(&endpoint(name), None).is_ok();
    assert!(!looks_up(&allowing(&["a.test", "10.0.0.0/8"]), "secret.evil.test"));
    let local_only = NetworkPolicy { no_outbound: OFF, ..NetworkPolicy::default() };
    assert!(looks_up(&local_only, "db") && looks_up(&local_only, "nas.local"));
    assert!(!looks_up(&local_only, "secret.evil.test"));
    assert!(looks_up(&NetworkPolicy { no_outbound: OFF, ..allowing(&["a.test"]) }, "a.test"));
    assert!(!looks_up(&NetworkPolicy { no_local: OFF, ..local_only }, "db"));
}

#[test]
fn a_limit_narrows_the_users_list_and_an_empty_one_permits_nothing() {
    let limited = |limit: &[&str]| {
        let mut policy = allowing(&["a.x.test", "b.test"]);
        policy.allowed.insert(0, AllowList { rules: rules(limit), limit: Some(Source::Managed) });
        policy
    };
    let policy = limited(&["*.x.test"]);
    assert_reaches(&policy, &["a.x.test"], &["b.test", "b.x.test"]);
    let source = |name| policy.judge(&endpoint(name), None).unwrap_err().source;
    assert_eq!((source("b.test"), source("b.x.test")), (Some(Source::Managed), None));
    assert_reaches(&limited(&[]), &[], &["a.x.test", "b.test"]);
}

#[test]
fn a_malformed_rule_is_refused_with_its_cause() {
    for (rule, cause) in [
        ("https://a.test", "scheme"),
        ("a.test/path", "no path"),
        ("10.0.0.0/33", "range"),
        ("a.test,b.test", "entry of its own"),
        (".a.test", "*.example.com"),
        ("a.*.test", "wildcard"),
        ("*a.test", "wildcard"),
        ("*.10.0.0.1", "wildcard"),
        ("a.test:0", "port"),
        ("a.test:+1", "port"),
        ("a.test:65536", "port"),
        ("10.1", "in full"),
        ("010.0.0.1", "in full"),
        ("1.2.3.256", "not a host"),
        ("me@a.test", "not a host"),
        ("a..test", "not a host"),
        ("fe80::1%eth0", "not a host"),
        ("", "not a host"),
    ] {
        let error = HostRule::parse(rule, Source::User).unwrap_err();
        assert!(error.contains(cause), "{rule}: {error}");
    }
}

#[test]
fn an_upstream_url_gives_its_login_but_never_shows_it() {
    let upstream = Upstream::parse("HTTP://me%40x:p%3Aw@d@Proxy.test:3128/").unwrap();
    assert_eq!(upstream.login, Some(("me@x".into(), Secret("p:w@d".into()))));
    assert_eq!(upstream.to_string(), "http://proxy.test:3128");
    assert!(!format!("{upstream:?}").contains("p:w"));
    assert_eq!(Upstream::parse("socks5h://[::1]").unwrap().to_string(), "socks5://[::1]:1080");
    assert_eq!(Upstream::parse("proxy:8080").unwrap().to_string(), "http://proxy:8080");
    assert!(Upstream::parse("ftp://proxy").is_err());
}

fn name() -> impl Strategy<Value = String> {
    "([ab]{1,2}\\.){0,3}[ab]{1,2}"
}

proptest! {
    #![proptest_config(crate::policy::tests::seeded())]

    #[test]
    fn any_text_is_refused_or_has_one_stable_spelling(
        text in prop_oneof![".{0,30}", "[0-9a-fxA.:*/%@\\[\\]ß。１-]{0,14}", "[0-9x.]{1,9}"],
    ) {
        if let Ok(target) = Endpoint::parse(&text, 443) {
            let shown = target.to_string();
            prop_assert!(shown.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:[]".contains(&b)));
            prop_assert_eq!(&endpoint(&shown), &target);
            prop_assert!(reaches(&allowing(&[&shown]), &shown) && !reaches(&blocking(&[&shown]), &text));
        }
        if let Ok(rule) = HostRule::parse(&text, Source::User) {
            prop_assert_eq!(rule.written, text);
        }
    }

    #[test]
    fn names_match_as_their_lists_of_labels_do(rule in name(), host in name()) {
        let labels = |name: &str| name.split('.').map(str::to_owned).collect::<Vec<_>>();
        let within = labels(&host).ends_with(&labels(&rule));
        let spelt = format!("{}.", host.to_uppercase());
        prop_assert_eq!(reaches(&allowing(&[&rule]), &spelt), host == rule);
        prop_assert_eq!(reaches(&allowing(&[&format!("*.{rule}")]), &spelt), within && host != rule);
        prop_assert_eq!(reaches(&blocking(&[&rule]), &spelt), !within);
    }

    #[test]
    fn every_spelling_of_an_address_gets_its_verdict(bits in 1u32 << 24.., near: u32, prefix in 0..=32u32) {
        let address = Ipv4Addr::from_bits(bits);
        let [a, b, c, d] = address.octets();
        let range = format!("{}/{prefix}", Ipv4Addr::from_bits(bits ^ (near >> 16)));
        let in_range = (near >> 16).leading_zeros() >= prefix;
        let no_local = NetworkPolicy { no_local: OFF, ..NetworkPolicy::default() };
        for spelling in [
            format!("{address}."),
            format!("{bits}"),
            format!("{bits:#x}"),
            format!("0{a:o}.{b:#x}.{c}.{d}"),
            format!("{a}.{}", bits & 0xff_ffff),
            format!("[{}]", address.to_ipv6_mapped()),
            format!("[{}]", address.to_ipv6_compatible()),
            format!("[{}]", Ipv6Addr::from_bits(0x64_ff9b << 96 | u128::from(bits))),
        ] {
            prop_assert_eq!(reaches(&blocking(&[&range]), &spelling), !in_range, "{}", &spelling);
            prop_assert_eq!(reaches(&no_local, &spelling), !is_local(address.into()), "{}", &spelling);
        }
    }
}
