//! The one place that chooses a cryptography library and says which authorities are trusted.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::Stream;
use crate::policy::network::Host;

/// The variables by which tools are given a file of authorities to trust.
pub const BUNDLE_VARIABLES: [&str; 13] = [
    "SSL_CERT_FILE",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "DENO_CERT",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "HTTPLIB2_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
];

/// The cryptography behind every TLS connection.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and builds anywhere"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The authorities that the user trusts: the system's, and those that their variables name.
pub fn user_roots() -> &'static [CertificateDer<'static>] {
    static ROOTS: LazyLock<Vec<CertificateDer>> = LazyLock::new(|| {
        let mut files: Vec<_> = BUNDLE_VARIABLES.iter().filter_map(std::env::var_os).collect();
        files.sort_unstable();
        files.dedup();
        let mut roots = rustls_native_certs::load_native_certs().certs;
        roots.extend(
            files
                .iter()
                .flat_map(CertificateDer::pem_file_iter)
                .flat_map(|file| file.map_while(Result::ok)),
        );
        roots.sort_unstable_by(|a, b| a.cmp(b));
        roots.dedup();
        roots
    });
    &ROOTS
}

/// Starts TLS on `stream`, and verifies that the other end is `host`.
pub async fn connect(host: &Host, stream: Stream) -> io::Result<Stream> {
    static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(user_roots().iter().cloned());
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
    });
    let config = CONFIG.clone().map_err(io::Error::other)?;
    let name = ServerName::try_from(host.bare()).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(config).connect(name, stream).await?))
}
