//! A small internet on one loopback device: addresses, a name server and a certificate authority.

use std::collections::HashMap;
use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Deref;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, thread};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::Value;

use super::server::{Request, Server};
use crate::harness::{Run, Scratch};

const ISOLATED: &str = "VFSBOX_TEST_ISOLATED";
const SET_UP: &str = r#"
    PATH=$PATH:/usr/sbin:/sbin
    ip link set lo up
    ip address add 203.0.113.0/24 dev lo
    ip address add 10.0.0.0/24 dev lo
    ip address add 169.254.0.0/16 dev lo
    echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
    echo 'nameserver 127.0.0.1' >resolv.conf
    echo 'hosts: files dns' >nsswitch.conf
    for file in resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done
    if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi
    ulimit -Sn "$(ulimit -Hn)"
    exec setpriv --ambient-caps=-all --inh-caps=-all "$@"
"#;

/// A scratch user on a machine that has no network but the test's.
pub struct Lab {
    scratch: Scratch,
    authority: CertifiedIssuer<'static, KeyPair>,
    zone: Arc<Mutex<Zone>>,
}

#[derive(Default)]
struct Zone {
    /// Each query takes a name's first address; the last one stays.
    addresses: HashMap<String, Vec<Ipv4Addr>>,
    asked: Vec<String>,
}

/// Runs `test`, a closure in the body of a test, in a copy of this process with its own network.
pub fn lab<F: FnOnce(Lab)>(test: F) {
    if env::var_os(ISOLATED).is_some() {
        return test(Lab::new());
    }
    let path = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-current-user", "--keep-caps", "--net", "--mount", "bash", "-ec", SET_UP]);
    command.arg("bash").arg(env::current_exe().unwrap());
    command.args(["--exact", path.split_once("::").unwrap().1]).env(ISOLATED, "1");
    let ran = command.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::piped()).run();
    assert!(ran.stdout.contains("ok. 1 passed"), "{}{}", ran.stdout, ran.stderr);
}

impl Lab {
    fn new() -> Self {
        let zone = Arc::default();
        let (socket, served) = (UdpSocket::bind("127.0.0.1:53").unwrap(), Arc::clone(&zone));
        thread::spawn(move || serve_names(&socket, &served));
        let (authority, scratch) = (authority(), Scratch::new());
        let bundle = scratch.write("~/ca.pem", authority.pem());
        let trusting = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];
        let scratch = trusting.iter().fold(scratch, |scratch, name| scratch.env(name, &bundle));
        Self {
            scratch: scratch.env("PIP_CERT", &bundle).env("npm_config_cafile", &bundle),
            authority,
            zone,
        }
    }

    /// Sets a variable for every later command.
    pub fn env(self, name: &str, value: &str) -> Self {
        Self { scratch: self.scratch.env(name, value), ..self }
    }

    /// Uses the toolchains of whoever runs the tests.
    pub fn with_toolchains(self) -> Self {
        Self { scratch: self.scratch.with_toolchains(), ..self }
    }

    /// Makes `name` resolve to each of `addresses` in turn.
    pub fn name(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        self.zone.lock().unwrap().addresses.insert(name.into(), addresses);
    }

    /// The latest run's records of refused connections.
    pub fn refused(&self) -> Vec<Value> {
        self.denials().into_iter().filter(|record| record["access"] == "connect").collect()
    }

    /// The names whose IPv4 address has been asked for, in order.
    pub fn lookups(&self) -> Vec<String> {
        self.zone.lock().unwrap().asked.clone()
    }

    /// Serves `name` at `address`, by HTTP and HTTPS on their own ports.
    pub fn host(
        &self, name: &str, address: &str,
        respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Server {
        self.name(name, &[address]);
        Server::start(address, certificate(&self.authority, name), respond)
    }

    /// A host that answers every request with its own name.
    pub fn plain_host(&self, name: &'static str, address: &str) -> Server {
        self.host(name, address, move |_| super::server::ok(name))
    }

    /// A certificate for `name` that this machine trusts.
    pub fn certificate(&self, name: &str) -> Arc<ServerConfig> {
        certificate(&self.authority, name)
    }
}

impl Deref for Lab {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

pub fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "test authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

pub fn certificate(authority: &CertifiedIssuer<KeyPair>, name: &str) -> Arc<ServerConfig> {
    let (mut params, key) =
        (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
    params.use_authority_key_identifier_extension = true;
    let chain = vec![params.signed_by(&key, authority).unwrap().into()];
    let builder = ServerConfig::builder_with_provider(vfsbox::internal::provider());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    builder
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap()
        .into()
}

/// Answers queries for A records (RFC 1035, section 4).
fn serve_names(socket: &UdpSocket, zone: &Mutex<Zone>) {
    let mut query = [0; 512];
    while let Ok((_, client)) = socket.recv_from(&mut query) {
        let (mut labels, mut at) = (Vec::new(), 12);
        while let length @ 1.. = usize::from(query[at]) {
            labels.push(String::from_utf8_lossy(&query[at + 1..][..length]));
            at += 1 + length;
        }
        let (name, wants_ipv4) = (labels.join("."), query[at + 1..at + 3] == [0, 1]);
        let mut reply = query[..at + 5].to_vec();
        reply[2..12].copy_from_slice(&[0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0]);
        let mut zone = zone.lock().unwrap();
        match zone.addresses.get_mut(&name) {
            None => reply[3] |= 3,
            Some(addresses) if wants_ipv4 => {
                let address = if addresses.len() > 1 { addresses.remove(0) } else { addresses[0] };
                reply[7] = 1;
                reply.extend(
                    [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4].iter().chain(&address.octets()),
                );
            }
            Some(_) => {}
        }
        zone.asked.extend(wants_ipv4.then_some(name));
        socket.send_to(&reply, client).unwrap();
    }
}
