//! The user's own proxy, beyond vfsbox's.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConnection, StreamOwned};
use serde_json::json;

use super::lab::{Lab, lab};
use super::server::{Request, listen, ok, response};

/// `me:p@ss`
const LOGIN: &str = "Basic bWU6cEBzcw==";
const ALLOW: &[&str] = &["--allow-host", "far.test"];

/// Joins `client` to the one host behind the proxies, which only they can name.
fn join(mut client: TcpStream) {
    let mut server = TcpStream::connect("203.0.113.1:443").unwrap();
    let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
    thread::spawn(move || io::copy(&mut from, &mut to));
    _ = io::copy(&mut server, &mut client);
}

/// An HTTP proxy that wants [`LOGIN`]. Gives the targets that it is asked for.
fn http_proxy(lab: &Lab) -> Arc<Mutex<Vec<String>>> {
    super::server::Server::start("203.0.113.1", lab.certificate("far.test"), |_| ok("far "));
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&asked);
    listen(("10.0.0.8", 3128), move |mut client| {
        let request = Request::read(&mut BufReader::new(&client)).unwrap();
        seen.lock().unwrap().push(request.target.clone());
        if request.header("proxy-authorization") != LOGIN {
            client.write_all(&response("407 Proxy Authentication Required", "")).unwrap();
        } else if request.method == "CONNECT" {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            join(client);
        } else {
            client.write_all(&response("200 OK\r\nConnection: close", "proxied ")).unwrap();
        }
    });
    asked
}

#[test]
fn the_users_variables_are_honoured_and_kept_from_the_command() {
    lab(|lab| {
        let (asked, url) = (http_proxy(&lab), "http://me:p%40ss@10.0.0.8:3128");
        lab.plain_host("a.near.test", "203.0.113.2");
        let lab =
            lab.env("http_proxy", url).env("HTTPS_PROXY", url).env("NO_PROXY", "x, .near.test");
        let flags = [ALLOW, &["--allow-host", "a.near.test", "--no-local-network"]].concat();
        let script = "curl -fsS https://far.test http://far.test/x https://a.near.test
            ! env | grep 10.0.0.8 && ! curl -fs https://other.test";
        lab.inside(&flags, script).prints("far proxied a.near.test");
        assert_eq!(*asked.lock().unwrap(), ["far.test:443", "http://far.test/x"]);

        lab.name("far.test", &["10.0.0.5"]);
        lab.inside(&flags, "curl -fsS far.test").fails().says("--no-local-network");
        lab.env("https_proxy", "ftp://me:p@x").inside(ALLOW, "true").code(125).says("$https_proxy");
    });
}

#[test]
fn the_loopback_is_this_machines_and_no_network_needs_no_proxy() {
    lab(|lab| {
        let asked = http_proxy(&lab);
        lab.plain_host("local.test", "127.0.0.1");
        let lab = lab.env("http_proxy", "http://me:p%40ss@10.0.0.8:3128");
        lab.inside(&["--allow-host", "localhost:80"], "curl -fsS localhost").prints("local.test");
        assert!(asked.lock().unwrap().is_empty());
        lab.env("https_proxy", "socks4://10.0.0.8").inside(&["--no-network"], "true").ok();
    });
}

#[test]
fn a_managed_proxy_takes_every_connection() {
    lab(|lab| {
        let asked = http_proxy(&lab);
        let proxy = |proxy| json!({"sandbox": {"userPolicy": {"network": {"proxy": proxy}}}});
        lab.write("~/managed.json", proxy(json!({"url": "http://10.0.0.8:3128"})).to_string());
        let lab = lab.env("no_proxy", "*").env("https_proxy", "http://10.0.0.9:1");
        let flags = ["--managed", &lab.abs("~/managed.json")];
        lab.inside(&flags, "curl -v https://far.test").fails().says("it answered 407");
        lab.settings(proxy(json!({"username": "me", "password": "p@ss"})));
        lab.inside(&flags, "curl -fsS https://far.test").prints("far ");
        lab.inside(&flags, "curl -sS --noproxy '*' 203.0.113.1").fails();
        assert_eq!(asked.lock().unwrap().len(), 2);
    });
}

#[test]
fn an_upstream_may_speak_socks_or_tls() {
    lab(|lab| {
        http_proxy(&lab);
        listen(("10.0.0.8", 1080), |mut client| {
            for (expected, reply) in [
                (&b"\x05\x02\x00\x02"[..], &b"\x05\x02"[..]),
                (b"\x01\x02me\x02pw", b"\x01\x00"),
                (b"\x05\x01\x00\x03\x08far.test\x01\xbb", b"\x05\0\0\x01\0\0\0\0\0\0"),
            ] {
                let mut message = vec![0; expected.len()];
                client.read_exact(&mut message).unwrap();
                assert_eq!(message, expected);
                client.write_all(reply).unwrap();
            }
            join(client);
        });
        let tls = lab.certificate("10.0.0.8");
        listen(("10.0.0.8", 443), move |client| {
            let mut client = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client);
            let request = Request::read(&mut BufReader::new(&mut client)).unwrap();
            client.write_all(&ok(request.target)).unwrap();
        });
        let lab =
            lab.env("ALL_PROXY", "socks5h://me:pw@10.0.0.8").env("http_proxy", "https://10.0.0.8");
        lab.inside(ALLOW, "curl -fsS https://far.test http://far.test")
            .prints("far http://far.test/");
    });
}
