//! With an allow list, real tools reach the allowed host and no other.

use std::io::{Read, Write};

use serde_json::json;

use super::lab::{Lab, lab};
use super::server::{self, Request, files, listen, response};
use crate::harness::{Run, eventually};

const ALLOW: &[&str] = &["--allow-host", "good.test"];

/// Runs `script` against two hosts that serve the same; `$HOST` is first one, then the other.
fn reaches_only_the_allowed_host<F: Fn(&Request) -> Vec<u8> + Send + Sync + 'static>(
    lab: &Lab, serve: impl Fn() -> F, script: &str,
) -> String {
    let good = lab.host("good.test", "203.0.113.1", serve());
    let other = lab.host("other.test", "203.0.113.2", serve());
    lab.inside(ALLOW, &format!("HOST=other.test; {script}"))
        .fails()
        .says("--allow-host other.test");
    assert!(lab.refused().iter().any(|record| record["host"] == "other.test:443"));
    let output = lab.inside(ALLOW, &format!("HOST=good.test; {script}")).ok().stdout;
    assert!(good.connections() > 0 && other.connections() == 0);
    output
}

#[test]
fn curl_and_wget() {
    lab(|lab| {
        let script = "curl -fsS https://$HOST http://$HOST
            wget -qO- --ca-certificate $SSL_CERT_FILE https://$HOST http://$HOST
            curl -fsS --socks5-hostname ${http_proxy#http://} https://$HOST";
        let output = reaches_only_the_allowed_host(&lab, || |_: &Request| server::ok("x"), script);
        assert_eq!(output, "xxxxx");
    });
}

#[test]
fn git_clone() {
    lab(|lab| {
        lab.write("README", "hello\n");
        lab.git_init();
        lab.outside(
            "git clone -q --bare . ~/served/app.git; git config --global http.proxy gone:1",
        )
        .ok();
        let script = "git clone -q https://$HOST/app.git || exit 1; cat app/README";
        let output =
            reaches_only_the_allowed_host(&lab, || server::git(lab.path("~/served")), script);
        assert_eq!(output, "hello\n");
    });
}

#[test]
fn git_over_ssh() {
    lab(|lab| {
        lab.name("good.test", &["203.0.113.1"]);
        listen(("203.0.113.1", 22), |mut client| {
            client.write_all(b"SSH-2.0-lab_server\r\n").unwrap();
            let mut greeting = [0; 8];
            client.read_exact(&mut greeting).unwrap();
            assert_eq!(&greeting, b"SSH-2.0-");
        });
        let lab = lab.env("GIT_SSH_COMMAND", "ssh -v");
        lab.inside(ALLOW, "git ls-remote git@good.test:app").code(128).says("version lab_server");
        lab.inside(ALLOW, "git ls-remote git@other.test:app")
            .code(128)
            .says("vfsbox: other.test:22");
    });
}

#[test]
fn npm_install() {
    lab(|lab| {
        let lab = lab.with_toolchains();
        let mut package = json!({"name": "hello", "version": "1.0.0"});
        lab.write("~/served/package/package.json", package.to_string());
        lab.write("~/served/package/index.js", "console.log('hello')");
        lab.outside("cd ~/served; tar czf hello.tgz package").ok();
        package["dist"] = json!({"tarball": "https://good.test/hello.tgz"});
        let versions = json!({"name": "hello", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}});
        lab.write("~/served/hello", versions.to_string());
        lab.write("package.json", "{}");
        let script = "npm install hello --registry https://$HOST --no-audit --fetch-retries 0 >&2
            node -e 'require(\"hello\")'";
        assert_eq!(
            reaches_only_the_allowed_host(&lab, || files(lab.path("~/served")), script),
            "hello\n"
        );
    });
}

#[test]
fn pip_install() {
    lab(|lab| {
        let (wheel, info) = ("hello-1.0-py3-none-any.whl", "~/served/hello-1.0.dist-info");
        lab.write("~/served/hello.py", "print('hello')");
        lab.write(format!("{info}/METADATA"), "Metadata-Version: 2.1\nName: hello\nVersion: 1.0\n");
        lab.write(format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
        lab.write(format!("{info}/RECORD"), "");
        lab.write("~/served/hello/index.html", format!("<a href='/{wheel}'>{wheel}</a>"));
        lab.outside(&format!("cd ~/served; python3 -m zipfile -c {wheel} hello.py *.dist-info"))
            .ok();
        lab.outside("python3 -m venv env").ok();
        let script = "env/bin/pip install -q hello -i https://$HOST --retries 0
            env/bin/python -m hello";
        assert_eq!(
            reaches_only_the_allowed_host(&lab, || files(lab.path("~/served")), script),
            "hello\n"
        );
    });
}

#[test]
fn cargo_index() {
    lab(|lab| {
        let lab = lab.with_toolchains().env("CARGO_NET_RETRY", "0");
        let entry = json!({"name": "hi", "vers": "1.2.3", "deps": [], "features": {}, "cksum": "0".repeat(64)});
        lab.write("~/served/config.json", r#"{"dl": "https://good.test/crates"}"#);
        lab.write("~/served/2/hi", entry.to_string());
        lab.write("src/lib.rs", "");
        lab.write(
            "Cargo.toml",
            "package.name = 'app'\ndependencies.hi = { version = '1', registry = 'own' }",
        );
        let script = "export CARGO_HTTP_CAINFO=$SSL_CERT_FILE CARGO_REGISTRIES_OWN_INDEX=sparse+https://$HOST/
            cargo generate-lockfile; grep -c 1.2.3 Cargo.lock";
        assert_eq!(
            reaches_only_the_allowed_host(&lab, || files(lab.path("~/served")), script),
            "1\n"
        );
    });
}

#[test]
fn maven_download() {
    lab(|lab| {
        let good = lab.host("good.test", "203.0.113.1", |_| response("404 Not Found", ""));
        let mirror =
            "<mirror><id>lab</id><mirrorOf>*</mirrorOf><url>http://good.test</url></mirror>";
        lab.write("settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
        let ran = lab
            .inside(ALLOW, "mvn -B -s settings.xml -Dmaven.repo.local=m2 lab:plugin:1:goal")
            .fails();
        let asked = good.requests();
        assert!(asked.iter().any(|request| request.target.ends_with("plugin-1.pom")), "{ran}");
    });
}

#[test]
fn node_fetch() {
    lab(|lab| {
        let lab = lab.with_toolchains();
        let script = "for scheme in https http; do node -e \"
            fetch('$scheme://$HOST').then(r => r.text()).then(console.log)\"; done";
        let output = reaches_only_the_allowed_host(&lab, || |_: &Request| server::ok("x"), script);
        assert_eq!(output, "x\nx\n");
    });
}

#[test]
fn a_program_that_ignores_the_proxy_gets_nowhere() {
    lab(|lab| {
        let good = lab.plain_host("good.test", "203.0.113.1");
        let local = lab.plain_host("local.test", "127.0.0.1");
        for url in ["good.test", "203.0.113.1", "127.0.0.1"] {
            lab.inside(&["--allow-host", url], &format!("curl -sS --noproxy '*' {url}")).fails();
        }
        assert_eq!((good.connections(), local.connections(), lab.lookups().len()), (0, 0, 0));
    });
}

#[test]
fn localhost_is_the_commands_own_server_first_and_then_the_hosts() {
    lab(|lab| {
        let host = lab.plain_host("local.test", "127.0.0.1");
        lab.write("index.html", "own ");
        let script = "python3 -m http.server 8000 --bind 127.0.0.1 &>/dev/null &
            until curl -s localhost:8000; do sleep 0.05; done
            curl -fsS --noproxy '*' localhost:8000
            curl -fsS --socks5-hostname ${http_proxy#http://} localhost:8000
            curl -sS localhost";
        let allowed = lab.inside(&["--allow-host", "localhost:80"], script);
        assert_eq!(allowed.prints("own own own local.test").stderr, "");
        let refused = lab.inside(&["--no-network"], script).ok();
        assert!(refused.stdout.starts_with("own own own vfsbox: localhost:80"), "{refused}");
        assert_eq!((host.connections(), lab.refused().len()), (1, 1));
    });
}

#[test]
fn requests_keep_their_bodies_their_connection_and_their_upgrades() {
    lab(|lab| {
        let good =
            lab.host("good.test", "203.0.113.1", |request| match request.header("upgrade") {
                "" => server::ok(&request.body),
                _ => {
                    b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n".into()
                }
            });
        lab.inside(
            ALLOW,
            "head -c 3000000 /dev/urandom >big
            curl -fsS -H Expect: -H 'Host: other.test' -U me:pw --data-binary @big good.test good.test >twice
            cat big big | cmp - twice
            curl -fsS -H Expect: -T - good.test <big | cmp - big
            exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
            printf 'GET http://good.test HTTP/1.1\\r\\nConnection: upgrade\\r\\nUpgrade: echo\\r\\n\\r\\nping\\n' >&3
            grep -m1 ping <&3",
        )
        .prints("ping\n");
        assert_eq!(good.connections(), 3);
        assert_eq!(good.header("host"), ["good.test"; 4]);
        assert_eq!(good.header("proxy-authorization"), [""; 4]);
    });
}

#[test]
fn a_redirect_to_another_host_is_judged_too() {
    lab(|lab| {
        lab.host("good.test", "203.0.113.1", |_| {
            response("302 Found\r\nLocation: http://other.test/", "")
        });
        let other = lab.plain_host("other.test", "203.0.113.2");
        lab.inside(ALLOW, "curl -fsSL good.test").fails().says("403");
        assert_eq!(other.connections(), 0);
    });
}

#[test]
fn a_client_that_resets_its_tunnel_does_not_leave_the_server_waiting() {
    lab(|lab| {
        let (sender, closed) = std::sync::mpsc::channel();
        listen(("203.0.113.1", 9), move |mut client| {
            sender.send(client.read(&mut [0]).ok()).unwrap()
        });
        let mut shell = lab.shell(&["--no-local-network"]);
        // Closing a socket that has unread data resets it.
        let script = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
            printf 'CONNECT 203.0.113.1:9 HTTP/1.1\\r\\n\\r\\n' >&3; read -rn1 <&3; exec 3>&-";
        shell.run(script).ok();
        assert_eq!(eventually("the server hears of it", || closed.try_recv().ok()), Some(0));
    });
}

#[test]
fn what_a_command_sends_just_before_it_ends_arrives() {
    lab(|lab| {
        let (sender, received) = std::sync::mpsc::channel();
        listen(("203.0.113.1", 9), move |mut client| {
            // Slower than the command, so that the proxy still holds data when that ends.
            std::thread::sleep(std::time::Duration::from_millis(500));
            sender.send(client.read_to_end(&mut Vec::new()).unwrap()).unwrap();
        });
        let script = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
            printf 'CONNECT 203.0.113.1:9 HTTP/1.1\\r\\n\\r\\n' >&3
            read -r <&3; read -r <&3; head -c 6000000 /dev/zero >&3";
        lab.sandboxed(&["--no-local-network"], &["bash", "-ec", script]).run().ok();
        assert_eq!(eventually("the upload ends", || received.try_recv().ok()), 6_000_000);
    });
}
