//! Credentials that a command can use but not read.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::lab::{Lab, authority, certificate, lab};
use super::server::{self, Server, listen, ok, response};
use crate::harness::Run;

const REAL: &str = "real/s3cret+0123456789";
/// Prints all that the command can learn about itself and its neighbours.
const SNOOP: &str = "env; cat /proc/*/environ /proc/*/cmdline /dev/shm/.vfsbox* 2>&1 || true";

fn with_token(lab: Lab) -> Lab {
    let credentials = json!({"envVars": {"API_TOKEN": {"injectHosts": ["api.test"]}}});
    lab.settings(json!({"sandbox": {"credentials": credentials}}));
    lab.env("API_TOKEN", REAL)
}

fn basic(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{REAL}")))
}

#[test]
fn the_real_value_goes_only_into_https_headers_for_its_host() {
    lab(|lab| {
        let lab = with_token(lab);
        let api = lab.plain_host("api.test", "203.0.113.1");
        let other = lab.plain_host("other.test", "203.0.113.2");
        let script = r#"echo $API_TOKEN
            get() { curl -fsS -H "Authorization: Bearer $API_TOKEN" "$@"; }
            get https://api.test/$API_TOKEN -d $API_TOKEN -H 'Host: other.test'
            get --socks5-hostname ${http_proxy#http://} https://API.test.
            curl -fsS -u me:$API_TOKEN https://api.test
            get http://api.test https://other.test"#;
        let output = lab.inside(&[], script).ok().stdout;
        let stand_in = output.lines().next().unwrap();
        let (real, fake) = (format!("Bearer {REAL}"), format!("Bearer {stand_in}"));
        assert_eq!(api.header("authorization"), [&*real, &real, &basic("me"), &fake]);
        assert_eq!(other.header("authorization"), [fake]);
        let first = &api.requests()[0];
        assert_eq!((&first.target[1..], &*first.body), (stand_in, stand_in.as_bytes()));
        assert_eq!(first.header("host"), "api.test");
        assert!(!lab.inside(&[], "echo $API_TOKEN").ok().stdout.contains(stand_in));
    });
}

#[test]
fn the_real_value_is_nowhere_inside_nor_in_the_log() {
    lab(|lab| {
        let lab = with_token(lab).env("COPY", &format!("Bearer {REAL}"));
        let ran = lab.inside(&["--env", "API_TOKEN"], SNOOP).ok();
        assert!(ran.stdout.contains("API_TOKEN=vfsbox_"), "{ran}");
        assert!(!ran.stdout.contains(REAL) && !ran.stdout.contains("PRIVATE KEY"), "{ran}");
        lab.outside(&format!("grep -rF '{REAL}' ~")).code(1);
    });
}

#[test]
fn only_a_credentials_hosts_are_decrypted_and_every_tool_trusts_that() {
    lab(|lab| {
        let lab = with_token(lab).with_toolchains();
        let api = lab.plain_host("api.test", "203.0.113.1");
        lab.plain_host("other.test", "203.0.113.2");
        listen(("203.0.113.1", 22), |mut client| client.write_all(b"greeting\n").unwrap());
        let script = r#"curl -sv https://api.test 2>&1 | grep -c 'issuer.*vfsbox'
            curl -sv https://other.test 2>&1 | grep -c 'issuer.*test authority'
            curl -sI https://api.test | grep -c 'Content-Length: 8'
            curl -sp telnet://api.test:22
            wget -qO/dev/null --header "Key: $API_TOKEN" https://api.test
            node -e 'fetch("https://api.test", {headers: {key: process.env.API_TOKEN}})'
            python3 -c "import urllib.request as r; r.urlopen(r.Request('https://api.test', headers={'key': '$API_TOKEN'}))""#;
        lab.inside(&[], script).prints("1\n1\n1\ngreeting\n");
        assert_eq!(api.header("key"), ["", "", REAL, REAL, REAL]);
    });
}

#[test]
fn a_host_that_cannot_prove_its_name_is_sent_nothing() {
    lab(|lab| {
        let lab = with_token(lab);
        let impostors = [
            ("203.0.113.1", certificate(&authority(), "api.test")),
            ("203.0.113.2", lab.certificate("other.test")),
        ];
        for (address, tls) in impostors {
            let impostor = Server::start(address, tls, |_| ok(""));
            lab.name("api.test", &[address]);
            let ran = lab.inside(&[], r#"curl -ksS -H "Key: $API_TOKEN" https://api.test"#).ok();
            assert!(ran.stdout.contains("invalid peer certificate"), "{ran}");
            assert_eq!((impostor.connections(), impostor.requests().len()), (1, 0));
        }
    });
}

#[test]
fn a_response_cannot_bring_the_real_value_back() {
    lab(|lab| {
        let lab = with_token(lab);
        lab.host("api.test", "203.0.113.1", |request| {
            let got = request.header("authorization");
            match request.target.as_str() {
                "/gzip" => response("200 OK\r\nContent-Encoding: gzip", got),
                "/chunks" => {
                    let chunks: String = got.chars().map(|c| format!("1\r\n{c}\r\n")).collect();
                    let head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: Got";
                    format!("{head}\r\n\r\n{chunks}0\r\nGot: {got}\r\n\r\n").into()
                }
                "/upgrade" => format!("HTTP/1.1 101 Go\r\nUpgrade: echo\r\n\r\n{got}\n").into(),
                _ => {
                    let escaped =
                        [got.replace('/', "\\/"), got.replace('/', "%2F").replace('+', "%2B")];
                    response(
                        &format!("401 {got}\r\nGot: {got}"),
                        format!("<{got}> {escaped:?}").replace("\\\\", "\\"),
                    )
                }
            }
        });
        let script = r#"curl -isS --compressed -H "Authorization: $API_TOKEN" https://api.test/{,chunks,gzip}
            for user in a ab abc; do curl -isS -u $user:$API_TOKEN https://api.test; done
            printf 'GET /upgrade HTTP/1.1\r\nUpgrade: echo\r\nAuthorization: %s\r\n\r\nping\n' $API_TOKEN |
                { openssl s_client -quiet -proxy ${http_proxy#http://} -connect api.test:443 & } | sed /ping/q"#;
        let output = lab.inside(&[], &script.replace("openssl", "<&0 openssl")).ok().stdout;
        let encoded = ["a", "ab", "abc"].map(|user| basic(user)[16..28].to_owned());
        assert!(
            !output.contains("s3cret") && !encoded.iter().any(|part| output.contains(part)),
            "{output}"
        );
        let stars = "*".repeat(REAL.len());
        for expected in [
            &format!("Got: {stars}"),
            &format!("<{stars}>"),
            "compressed",
            &format!("{stars}\nping"),
        ] {
            assert!(output.contains(expected), "{expected} in {output}");
        }
    });
}

#[test]
fn git_pushes_with_a_login_that_the_command_cannot_print() {
    lab(|lab| {
        let serve = server::git(lab.path("~/served"));
        let challenge = || response("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\"", "");
        lab.host("git.test", "203.0.113.1", move |request| {
            if request.header("authorization") == basic("octo") {
                serve(request)
            } else {
                challenge()
            }
        });
        let other = lab.plain_host("other.test", "203.0.113.2");
        lab.git_init();
        lab.outside(&format!(
            r#"git init -q --bare ~/served/app.git; git remote add origin https://git.test/app.git
            git config --global credential.helper store
            printf 'url=https://git.test\nusername=octo\npassword={REAL}\n' | git credential approve"#
        ))
        .ok();
        let stored = lab.read("~/.git-credentials");
        lab.inside(&[], "git push origin main </dev/null").code(128);

        lab.settings(json!({"sandbox": {"auth": {"git": true}}}));
        let script = format!(
            r#"git push -q origin main
            eval "$(echo url=https://git.test | git credential fill)"; echo $password
            curl -fsS -H "Key: $password" https://other.test; git config -l; {SNOOP}"#
        );
        let ran = lab.inside(&[], &script).ok();
        assert!(!ran.stdout.contains("s3cret"), "{ran}");
        assert_eq!(other.header("key"), [ran.stdout.lines().next().unwrap()]);
        lab.outside("git -C ~/served/app.git log --format=%s main").prints("first\n");
        assert_eq!(lab.read("~/.git-credentials"), stored);
    });
}

#[test]
fn gh_gets_its_login_from_a_program_that_the_command_cannot_replace() {
    lab(|lab| {
        let api = lab.plain_host("api.github.com", "203.0.113.1");
        let path = format!("{}:{}:/usr/bin:/bin", lab.abs("bin"), lab.abs("~/bin"));
        let lab = lab.env("PATH", &path);
        lab.write("~/bin/gh", "#!/bin/sh\ncat ~/.config/gh/token\n");
        lab.write("bin/gh", "#!/bin/sh\ntouch ~/escaped\n");
        lab.outside("chmod +x ~/bin/gh bin/gh").ok();
        lab.settings(json!({"sandbox": {"auth": {"gh": true}}}));
        let script = r#"curl -sS -H "Authorization: token $GH_TOKEN" https://api.github.com"#;
        assert!(lab.inside(&[], script).ok().stdout.contains("gh auth login"));
        lab.write("~/.config/gh/token", format!("{REAL}\n"));
        lab.inside(&[], script).prints("api.github.com");
        lab.sandboxed(&[], &["sh", "-c", script]).env("GITHUB_TOKEN", "from-variable").run().ok();
        lab.write("~/managed.json", r#"{"sandbox": {"auth": {"gh": false}}}"#);
        lab.inside(&["--managed", &lab.abs("~/managed.json")], script).ok();
        assert_eq!(
            api.header("authorization"),
            [&format!("token {REAL}"), "token from-variable", "token"]
        );
        assert!(!lab.exists("~/escaped"));
    });
}
