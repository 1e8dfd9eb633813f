//! An administrator's sources: the system folder, and a server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use crate::harness::{Ran, Run, Scratch, VFSBOX};

const NO_BYPASS: &str = r#"{"sandbox": {"allowBypass": false}}"#;

/// Runs `script` as root of a namespace whose `/etc` is a scratch folder, in `/etc/vfsbox`.
#[track_caller]
fn as_administrator(script: &str) -> Ran {
    let user = Scratch::new();
    user.mkdir("etc/vfsbox/managed-settings.d");
    user.write("etc/vfsbox/managed-settings.json", NO_BYPASS);
    let script =
        format!("umask 022; chmod -R go-w etc; mount --bind etc /etc; cd /etc/vfsbox; {script}");
    user.command("unshare").args(["-Urm", "sh", "-ec", &script]).env("VFSBOX", VFSBOX).run()
}

#[test]
fn the_system_file_and_every_drop_in_apply() {
    let ran = as_administrator(
        r#"cd managed-settings.d
        echo '{"sandbox": {"allowBypass": true, "audit": {"syslog": true}}}' > 10.json
        echo '{"sandbox": {"allowDevToolAccess": false}}' > 20.JSON
        echo broken | tee 10.json~ README > .#10.json
        $VFSBOX config get | grep managed"#,
    );
    ran.prints(
        "allowDevToolAccess = false (managed settings)\nallowBypass = false (managed settings)\n\
         audit.syslog = true (managed settings)\n",
    );
}

#[test]
fn a_system_source_that_cannot_be_trusted_or_read_is_fatal() {
    let as_user = "unshare --map-user=1000 --map-group=1000";
    for (prefix, cause) in [
        ("chmod g+w managed-settings.json;", "managed-settings.json: others than root can write"),
        ("chmod o+w managed-settings.d;", "managed-settings.d: others than root can write"),
        ("chmod o+w .;", "/etc/vfsbox: others than root can write"),
        (as_user, "root does not own it"),
        ("ln -s ../managed-settings.json managed-settings.d/a.json;", "a.json: it is a link"),
        ("mkfifo managed-settings.d/a.json;", "a.json: it is not a regular file"),
        ("echo { > managed-settings.d/a.json;", "a.json:1: unterminated object"),
        ("chmod 0 managed-settings.json; setpriv --bounding-set -all", "Permission denied"),
    ] {
        as_administrator(&format!("{prefix} $VFSBOX run echo ran")).code(125).says(cause);
    }
}

/// An HTTPS server that gives queued answers, and a user whose `m.json` names it.
struct Fleet {
    user: Scratch,
    port: u16,
    answers: mpsc::Sender<String>,
    requests: mpsc::Receiver<()>,
}

impl Fleet {
    fn new() -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(vfsbox::internal::provider());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls =
            Arc::new(tls.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let ((answers, queued), (asked, requests)) = (mpsc::channel::<String>(), mpsc::channel());
        thread::spawn(move || {
            for socket in listener.incoming().take_while(|_| asked.send(()).is_ok()) {
                let connection = ServerConnection::new(tls.clone()).unwrap();
                let mut stream = StreamOwned::new(connection, socket.unwrap());
                let mut head = BufReader::new(&mut stream).lines().map_while(Result::ok);
                if head.any(|line| line.is_empty()) {
                    let _ = stream.write_all(queued.try_recv().unwrap_or_default().as_bytes());
                }
            }
        });
        let user = Scratch::new();
        let authority = user.write("~/ca.pem", issued.cert.pem());
        let url = format!("https://127.0.0.1:{port}/policy.json");
        user.write("m.json", json!({"serverUrl": url}).to_string());
        Self { user: user.env("SSL_CERT_FILE", authority), port, answers, requests }
    }

    fn answer(&self, status: u16, body: &str) {
        let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}", body.len());
        self.answers.send(format!("{head}\r\n\r\n{body}")).unwrap();
    }

    fn launch(&self) -> Ran {
        self.user.inside(&["--managed", "m.json"], "true")
    }

    fn allows_bypass(&self) -> bool {
        let get = ["config", "--managed", "m.json", "get", "allowBypass"];
        self.user.vfsbox(&get).run().ok().json() == true
    }

    fn times_asked(&self) -> usize {
        self.requests.try_iter().count()
    }

    fn let_two_hours_pass(&self) {
        for entry in fs::read_dir(self.user.path("~/.local/state/vfsbox/managed")).unwrap() {
            let then = SystemTime::now() - Duration::from_secs(7200);
            File::open(entry.unwrap().path()).unwrap().set_modified(then).unwrap();
        }
    }
}

impl Drop for Fleet {
    /// Wakes the server, which ends on finding nobody to tell.
    fn drop(&mut self) {
        self.requests = mpsc::channel().1;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

#[test]
fn a_launch_keeps_the_servers_answer_for_an_hour_and_a_preview_keeps_nothing() {
    let fleet = Fleet::new();
    fleet.answer(200, NO_BYPASS);
    assert!(!fleet.allows_bypass());
    assert!(!fleet.user.exists("~/.local"));

    fleet.answer(200, NO_BYPASS);
    fleet.launch().ok();
    fleet.launch().ok();
    assert!(!fleet.allows_bypass());
    assert_eq!(fleet.times_asked(), 2);

    fleet.let_two_hours_pass();
    fleet.answer(200, "{}");
    fleet.user.inside(&["--managed", "m.json", "--bypass"], "true").ok();
    assert!(fleet.allows_bypass());
    assert_eq!(fleet.times_asked(), 1);
}

#[test]
fn the_last_copy_serves_while_the_server_fails() {
    let fleet = Fleet::new();
    fleet.answer(503, "{}");
    fleet.launch().code(125).says("503").says("no earlier copy");
    fleet.answer(200, NO_BYPASS);
    fleet.launch().ok();
    assert_eq!(fleet.times_asked(), 2);

    for (status, body) in [(503, "{}"), (200, "")] {
        fleet.let_two_hours_pass();
        fleet.answer(status, body);
        fleet.launch().ok();
        assert!(!fleet.allows_bypass());
        assert_eq!(fleet.times_asked(), 1);
    }
    let report = fleet.user.vfsbox(&["policy", "--managed", "m.json"]).run().ok();
    assert!(report.stdout.contains("the last copy applies"), "{report}");

    fleet.let_two_hours_pass();
    fleet.answer(200, r#"{"sandbox": {"alowBypass": false}}"#);
    fleet.launch().code(125).says("/policy.json:1: unknown key");
}

#[test]
fn a_server_must_prove_who_it_is() {
    let fleet = Fleet::new();
    fleet.answer(200, "{}");
    fleet.user.write("~/ca.pem", "");
    fleet.launch().code(125).says("certificate");
    let url = format!("http://127.0.0.1:{}/", fleet.port);
    fleet.user.write("m.json", json!({"sandbox": {"serverUrl": url}}).to_string());
    fleet.launch().code(125).says("must be an https:// address");
}
