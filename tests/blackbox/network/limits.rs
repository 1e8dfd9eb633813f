//! Clients that are broken, greedy or many.

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::lab::{Lab, lab};
use crate::harness::{Run, Running};

const ALLOW: &[&str] = &["--allow-host", "good.test"];
const GOOD: &[u8] = b"GET http://good.test/ HTTP/1.1\r\nConnection: close\r\n\r\n";
const PRELUDE: &str = "import base64, contextlib, os, resource, socket, sys
def connect(): return socket.create_connection(('127.0.0.1', int(os.environ['http_proxy'].split(':')[2])))
";

/// Sends bytes to the proxy from inside, each lot on a connection of its own.
struct Client(Running);

impl Client {
    fn start(lab: &Lab) -> Self {
        let script = "
for line in sys.stdin:
    reply = b''
    with connect() as s:
        with contextlib.suppress(OSError): s.sendall(base64.b64decode(line)); s.shutdown(socket.SHUT_WR)
        with contextlib.suppress(OSError):
            while more := s.recv(65536): reply += more
    print(base64.b64encode(reply).decode(), flush=True)";
        Self(lab.sandboxed(ALLOW, &["python3", "-c", &format!("{PRELUDE}{script}")]).start())
    }

    fn ask(&mut self, request: impl AsRef<[u8]>) -> Vec<u8> {
        self.0.send(BASE64_STANDARD.encode(request) + "\n");
        BASE64_STANDARD.decode(self.0.line()).unwrap()
    }
}

#[test]
fn a_malformed_or_oversized_request_is_refused_and_the_next_is_served() {
    lab(|lab| {
        let good = lab.plain_host("good.test", "203.0.113.1");
        let mut client = Client::start(&lab);
        let long = format!("GET http://good.test/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(70_000));
        for (request, start) in [
            (&b"\x16\x03\x01 nonsense\r\n\r\n"[..], &b"HTTP/1.1 400"[..]),
            (b"GET / HTTP/1.1\r\nHost: good.test\r\n\r\n", b"HTTP/1.1 400"),
            (b"GET https://good.test/ HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
            (b"CONNECT good.test:99999 HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
            (b"POST http://good.test/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", b"HTTP/1.1 400"),
            (b"GET http://good.test@other.test/ HTTP/1.1\r\n\r\n", b"HTTP/1.1 403"),
            (long.as_bytes(), b"HTTP/1.1 431"),
            (b"\x05\x01\x02", b"\x05\xff"),
            (b"\x05\x01\0\x05\x03\0\x03\x09good.test\0\x50", b"\x05\0\x05\x07"),
            (b"\x05\x01\0\x05\x01\0\x03\x0fx.test\0.good.te\0\x50", b"\x05\0\x05\x08"),
            (b"\x05\x01\0\x05\x01\0\x03\x0aother.test\0\x50", b"\x05\0\x05\x02"),
        ] {
            let reply = client.ask(request);
            assert!(reply.starts_with(start), "{}: {}", request.escape_ascii(), reply.escape_ascii());
        }
        assert_eq!(good.connections(), 0);
        assert!(client.ask(GOOD).ends_with(b"good.test"));
    });
}

#[test]
fn a_stalled_client_is_turned_away_while_others_are_served() {
    lab(|lab| {
        lab.plain_host("good.test", "203.0.113.1");
        let script = r"
stalled = [connect() for _ in range(3)]
stalled[1].send(b'GET http://good.test/ HTTP/1.1\r\nX: '); stalled[2].send(b'\5\2')
os.system('curl -fsS good.test')
print([s.recv(12) for s in stalled])";
        let ran = lab.sandboxed(ALLOW, &["python3", "-c", &format!("{PRELUDE}{script}")]).run();
        ran.prints("good.test[b'HTTP/1.1 408', b'HTTP/1.1 408', b'']\n");
    });
}

#[test]
fn a_thousand_connections_hold_under_the_usual_descriptor_limit() {
    lab(|lab| {
        let good = lab.plain_host("good.test", "203.0.113.1");
        let script = r"
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
tunnels = [connect() for _ in range(1000)]
for s in tunnels: s.send(b'CONNECT good.test:80 HTTP/1.1\r\n\r\n')
assert all(s.recv(99).startswith(b'HTTP/1.1 200') for s in tunnels)
for s in tunnels: s.send(b'GET / HTTP/1.1\r\n\r\n')
print(sum(s.recv(99).endswith(b'good.test') for s in tunnels))";
        lab.write("many.py", format!("{PRELUDE}{script}"));
        let run = "ulimit -Sn 1024; $VFSBOX run --allow-host good.test python3 many.py";
        lab.outside(run).prints("1024\n1000\n");
        assert_eq!(good.connections(), 1000);
    });
}

/// Requests for both hosts in each protocol, with a few bytes changed, added or cut.
fn damaged_requests() -> impl Strategy<Value = Vec<u8>> {
    let request = select(vec![
        &b"GET http://good.test/ HTTP/1.1\r\nHost: other.test\r\n\r\nGET http://other.test/ HTTP/1.1\r\n\r\n"[..],
        b"POST http://good.test@other.test:80/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
        b"GET http://other.test#@good.test/ HTTP/1.0\r\n\r\n",
        b"CONNECT good.test:80 HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n",
        b"CONNECT other.test:80 HTTP/1.1\r\nHost: good.test\r\n\r\n",
        b"\x05\x01\0\x05\x01\0\x03\x14other.test.good.test\0\x50",
        b"\x05\x01\0\x05\x01\0\x03\x09good.test\0\x50GET / HTTP/1.1\r\n\r\n",
        b"\x05\x01\0\x05\x01\0\x01\xcb\0\x71\x02\0\x50",
    ]);
    let byte = prop_oneof![any::<u8>(), select(&b"\0\r\n .:@/\\#?%[]"[..])];
    (request, vec((any::<Index>(), 0..3usize, vec(byte, 0..3)), 0..4)).prop_map(
        |(request, edits)| {
            edits.into_iter().fold(request.to_vec(), |mut request, (at, cut, added)| {
                let at = at.index(request.len());
                request.splice(at..(at + cut).min(request.len()), added);
                request
            })
        },
    )
}

#[test]
fn no_request_reaches_another_host_or_stops_the_proxy() {
    lab(|lab| {
        let good = lab.plain_host("good.test", "203.0.113.1");
        let other = lab.plain_host("other.test", "203.0.113.2");
        let client = RefCell::new(Client::start(&lab));
        let (rng_seed, failure_persistence) = (RngSeed::Fixed(8), None);
        let config = ProptestConfig { rng_seed, failure_persistence, ..ProptestConfig::default() };
        let outcome = TestRunner::new(config).run(&damaged_requests(), |request| {
            client.borrow_mut().ask(request);
            prop_assert_eq!(other.connections(), 0);
            Ok(())
        });
        outcome.unwrap();
        let mut client = client.into_inner();
        assert!(good.connections() > 0 && client.ask(GOOD).ends_with(b"good.test"));
        assert!(lab.lookups().iter().all(|name| name == "good.test"));
        assert!(!client.0.finish().ok().stderr.contains("panicked"));
    });
}
