//! The certificate authority of one run. Its key never leaves this process's memory.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

use crate::dial::tls;
use crate::policy::network::Host;

const KEPT_CERTIFICATES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub(super) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<LruCache<Host, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "vfsbox authority for one run");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, issued: Mutex::new(LruCache::new(KEPT_CERTIFICATES)) })
    }

    /// This authority and all that the user trusts, as PEM: most tools take just one file.
    pub fn bundle(&self) -> String {
        let all = [self.issuer.der()].into_iter().chain(tls::user_roots());
        let all: Vec<_> = all.map(|der| Pem::new("CERTIFICATE", &**der)).collect();
        pem::encode_many_config(&all, EncodeConfig::new().set_line_ending(LineEnding::LF))
    }

    /// The server side of TLS, with a certificate for `host`.
    pub fn acceptor(&self, host: &Host) -> io::Result<TlsAcceptor> {
        let mut issued = self.issued.lock();
        issued.try_get_or_insert_ref(host, || self.issue(host)).cloned().map_err(io::Error::other)
    }

    fn issue(&self, host: &Host) -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
        let mut params = CertificateParams::new([host.bare()])?;
        params.distinguished_name.push(DnType::CommonName, "vfsbox proxy");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python verifies strictly, and wants this.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let mut config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Arc::new(config).into())
    }
}
