//! Switches, host rules and their limits; what a refusal says; granted sockets.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::Path;

use serde_json::{Value, json};

use super::lab::{Lab, lab};
use crate::harness::Run;

fn network(rules: Value) -> Value {
    json!({"sandbox": {"userPolicy": {"network": rules}}})
}

/// Those of `hosts` that answer, once `check --host` has been seen to agree about each.
fn reachable<'a>(lab: &Lab, flags: &[&str], hosts: &[&'a str]) -> Vec<&'a str> {
    let reaches = |host: &&str| {
        let fetched = lab.sandboxed(flags, &["curl", "-fsSg", host]).run();
        let target = format!("{host}:80");
        let checked = lab.vfsbox(&[&["check", "--host", &target], flags].concat()).run();
        let allowed = checked.status.success();
        if allowed {
            fetched.ok()
        } else {
            fetched.fails().says("403")
        };
        checked.code(if allowed { 0 } else { 1 });
        allowed
    };
    hosts.iter().copied().filter(reaches).collect()
}

#[test]
fn by_default_the_network_is_the_hosts_own() {
    lab(|lab| {
        lab.plain_host("good.test", "203.0.113.1");
        lab.inside(&[], "curl -fsS https://good.test; echo \" $http_proxy\"")
            .prints("good.test \n");
    });
}

#[test]
fn the_switches_judge_the_address_and_not_the_name() {
    lab(|lab| {
        lab.plain_host("good.test", "203.0.113.1");
        lab.plain_host("nas.lan", "10.0.0.5");
        lab.plain_host("link.test", "169.254.1.1");
        lab.plain_host("loop.test", "127.0.0.1");
        let hosts = ["good.test", "nas.lan", "link.test", "loop.test", "localhost"];
        assert_eq!(reachable(&lab, &["--no-local-network"], &hosts), ["good.test"]);
        assert_eq!(reachable(&lab, &["--no-network", "--allow-host", "*"], &hosts), [""; 0]);
        let blocked = ["--block-host", "10.0.0.0/8", "--block-host", "localhost"];
        assert_eq!(reachable(&lab, &blocked, &hosts), ["good.test", "link.test"]);
        lab.settings(network(json!({"allowOutbound": false})));
        assert_eq!(reachable(&lab, &[], &hosts), ["nas.lan", "localhost"]);
    });
}

#[test]
fn a_name_is_looked_up_once_and_a_refused_one_never() {
    lab(|lab| {
        lab.plain_host("good.test", "203.0.113.1");
        let private = lab.plain_host("private.test", "10.0.0.5");
        lab.name("turn.test", &["203.0.113.1", "10.0.0.5"]);
        let flags = ["--no-local-network", "--allow-host", "turn.test"];
        lab.inside(&flags, "curl -fsS turn.test").prints("good.test");
        lab.inside(&flags, "curl -fsS turn.test").fails().says("10.0.0.5");
        lab.inside(&flags, "curl -fsS secret.good.test").fails();
        assert_eq!((lab.lookups(), private.connections()), (vec!["turn.test".into(); 2], 0));
    });
}

#[test]
fn every_spelling_gets_the_same_verdict() {
    lab(|lab| {
        let host = lab.plain_host("good.test", "203.0.113.1");
        // curl would tidy these up, were they in a URL.
        let script =
            "for host in GOOD.test good.test. g%6Fod.test 3405803777 0xcb.0.0161.1 203.0.28929 \
                '[::ffff:203.0.113.1]' '[::ffff:cb00:7101]'; do
            curl -s -o /dev/null -w '%{http_code} ' --request-target \"http://x@$host/\" good.test
        done";
        let statuses = |flags: &[&str]| lab.inside(flags, script).ok().stdout;
        let blocked = statuses(&["--block-host", "203.0.113.1"]);
        assert_eq!(host.connections(), 0);
        let allowed = statuses(&["--allow-host", "good.test", "--allow-host", "203.0.113.0/30"]);
        assert_eq!(blocked, "403 403 400 403 403 403 403 403 ");
        assert_eq!(allowed, blocked.replace("403", "200"));
    });
}

#[test]
fn a_refusal_names_its_rule_to_the_client_and_in_the_log() {
    lab(|lab| {
        lab.settings(network(json!({"blockedHosts": ["Bad.test"]})));
        let ran = lab.inside(&[], "curl -s x.bad.test x.bad.test").ok().says("x.bad.test:80");
        assert!(ran.stdout.contains("denied by Bad.test (user settings)"), "{ran}");
        let [record] = &lab.refused()[..] else { panic!("{:?}", lab.refused()) };
        let fields =
            ["access", "host", "reason", "rule", "source", "count"].map(|key| &record[key]);
        assert_eq!(
            json!(fields),
            json!(["connect", "x.bad.test:80", "denied", "Bad.test", "user", 2])
        );

        let flagged =
            lab.sandboxed(&["--allow-host", "good.test"], &["curl", "-f", "new.test"]).run();
        assert!(!flagged.says("--allow-host new.test").stderr.contains("--apply"));
        lab.settings(network(json!({"allowedHosts": ["good.test"]})));
        let ran = lab.inside(&[], "curl -v https://new.test").fails().says("--apply");
        let status = ran.stderr.lines().find(|line| line.starts_with("< HTTP/1.1 403"));
        assert!(status.is_some_and(|line| line.contains("--allow-host new.test")), "{ran}");
        lab.vfsbox(&["suggest", "--apply"]).run().ok();
        assert!(lab.read("~/.config/vfsbox/settings.json").contains("new.test"));
    });
}

#[test]
fn managed_and_project_lists_only_narrow() {
    lab(|lab| {
        let hosts = ["a.corp.test", "b.corp.test", "other.test"];
        for (host, address) in hosts.into_iter().zip(["203.0.113.1", "203.0.113.2", "203.0.113.3"])
        {
            lab.plain_host(host, address);
        }
        lab.write("~/managed.json", network(json!({"allowedHosts": ["*.corp.test"]})).to_string());
        let file = lab.abs("~/managed.json");
        let with =
            |flags: &[&str]| reachable(&lab, &[&["--managed", &file], flags].concat(), &hosts);
        assert_eq!(with(&[]), hosts[..2]);
        assert_eq!(with(&["--allow-host", "other.test"]), [""; 0]);
        lab.write(
            ".vfsbox.json",
            network(json!({"allowedHosts": ["a.corp.test", "other.test"]})).to_string(),
        );
        assert_eq!(with(&["--allow-host", "*"]), hosts[..1]);

        let report =
            lab.vfsbox(&["policy", "--managed", &file, "--allow-host", "other.test"]).run().ok();
        for line in ["*.corp.test", "(managed)", "other.test is outside"] {
            assert!(report.stdout.contains(line), "{report}");
        }
        lab.write("~/managed.json", network(json!({"allowedHosts": []})).to_string());
        assert_eq!(with(&[]), [""; 0]);
    });
}

#[test]
fn the_report_has_the_network_but_no_secret() {
    lab(|lab| {
        let lab = lab.env("API_TOKEN", "hunter2-token");
        let proxy =
            json!({"url": "http://proxy.test:3128", "username": "me", "password": "hunter2"});
        let mut settings = network(
            json!({"allowLocalNetwork": false, "allowedHosts": ["a.test"], "proxy": proxy}),
        );
        settings["sandbox"]["credentials"] =
            json!({"envVars": {"API_TOKEN": {"injectHosts": ["a.test"]}}});
        lab.settings(settings);
        let json = lab.vfsbox(&["policy", "--json", "--block-host", "b.test"]).run().ok();
        let text = lab.vfsbox(&["policy"]).run().ok();
        assert!(!json.stdout.contains("hunter2") && !text.stdout.contains("hunter2"));
        assert!(
            text.stdout.contains("http://proxy.test:3128") && text.stdout.contains("API_TOKEN"),
            "{text}"
        );
        let network = &json.json()["network"];
        let fields =
            ["allowOutbound", "allowLocalNetwork", "allowedHosts", "blockedHosts", "proxy"];
        let expected = json!([true, false, ["a.test"], ["b.test"], "http://proxy.test:3128"]);
        assert_eq!(json!(fields.map(|key| &network[key])), expected);
    });
}

#[test]
fn a_malformed_rule_stops_the_launch() {
    lab(|lab| {
        lab.inside(&["--block-host", "https://bad.test/"], "touch ran").code(125).says("scheme");
        lab.vfsbox(&["check", "--host", "a b"]).run().code(2);
        lab.settings(network(json!({"blockedHosts": ["a.*.test"]})));
        lab.inside(&[], "touch ran").code(125).says("settings.json:1").says("wildcard");
        assert!(!lab.exists("ran"));
    });
}

/// The path of a new socket in `folder` that greets each client.
fn greeter(folder: &Path) -> String {
    let socket = folder.join("socket");
    let listener = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(|c| _ = c.unwrap().write_all(b"hi")));
    socket.to_str().unwrap().into()
}

fn ask(socket: &str) -> String {
    let connect = format!("s = socket.socket(socket.AF_UNIX); s.connect('{socket}')");
    format!("python3 -c \"import socket; {connect}; print(s.recv(2))\"")
}

#[test]
fn a_socket_works_wherever_it_is_kept() {
    lab(|lab| {
        let tmp = tempfile::tempdir_in("/tmp").unwrap();
        for folder in [lab.project.clone(), lab.mkdir("~/run"), lab.root.clone(), tmp.path().into()]
        {
            let socket = greeter(&folder);
            lab.inside(&["--socket", &socket], &ask(&socket)).prints("b'hi'\n");
            lab.inside(&[], &ask(&socket)).fails();
        }
    });
}

#[test]
fn a_host_socket_is_reachable_only_when_granted() {
    lab(|lab| {
        let socket = greeter(&lab.mkdir("~/.ssh/agent"));
        let lab = lab.env("SSH_AUTH_SOCK", &socket).env("DOCKER_HOST", &format!("unix://{socket}"));
        lab.inside(&["--socket", &socket, "--no-network"], &ask("$SSH_AUTH_SOCK"))
            .prints("b'hi'\n");
        lab.inside(&["--socket", &socket], &ask("${DOCKER_HOST#unix://}")).prints("b'hi'\n");
        lab.inside(&["--rw", &lab.abs("~/.ssh/agent")], &ask(&socket)).fails();
        lab.inside(&[], &ask(&socket)).fails();

        lab.settings(
            json!({"sandbox": {"userPolicy": {"filesystem": {"socketPaths": ["$SSH_AUTH_SOCK"]}}}}),
        );
        lab.inside(&[], &ask("$SSH_AUTH_SOCK")).prints("b'hi'\n");
        lab.write("~/.ssh/key", "secret");
        lab.inside(&[], "ls ~/.ssh; cat ~/.ssh/key").fails();
        lab.inside(&["--deny", &lab.abs("~/.ssh/agent")], &ask(&socket)).fails().says("is denied");
        lab.write(
            "~/managed.json",
            r#"{"sandbox": {"userPolicy": {"filesystem": {"socketPaths": []}}}}"#,
        );
        lab.inside(&["--managed", &lab.abs("~/managed.json")], &ask(&socket)).fails();
    });
}
