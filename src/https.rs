//! vfsbox as a client of HTTPS servers.

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, LOCATION, USER_AGENT};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

/// What went wrong on the way to a server, for the caller to put in context.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

const MAX_REDIRECTS: usize = 5;

/// Trusts the machine's certificate authorities, or those that `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` name. Loading them takes milliseconds, so do it only to connect.
pub fn connector() -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()).into()
}

/// The body at `url`, if it has at most `limit` bytes and comes within `patience`. No thread is
/// started, so the caller can still enter namespaces afterwards.
pub fn get(url: &str, limit: usize, patience: Duration) -> Result<Vec<u8>, Failure> {
    let tls = connector();
    let follow = async {
        let mut url = Url::parse(url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = request(&tls, &url).await?;
            match (response.status(), response.headers().get(LOCATION)) {
                (StatusCode::OK, _) => {
                    let body = Limited::new(response.into_body(), limit).collect().await?;
                    return Ok(body.to_bytes().into());
                }
                (status, Some(next)) if status.is_redirection() => {
                    url = url.join(next.to_str()?)?
                }
                (status, _) => return Err(format!("it answered {status}").into()),
            }
        }
        Err("it redirects too often".into())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(patience, follow).await });
    answer.map_err(|_| format!("no answer within {} seconds", patience.as_secs()))?
}

async fn request(tls: &TlsConnector, url: &Url) -> Result<Response<Incoming>, Failure> {
    let host = url.host_str().filter(|_| url.scheme() == "https").ok_or("it leads out of HTTPS")?;
    let host = host.trim_matches(['[', ']']);
    // tokio would look the name up on a thread.
    let addresses: Vec<_> = (host, url.port().unwrap_or(443)).to_socket_addrs()?.collect();
    let stream = TcpStream::connect(&addresses[..]).await?;
    let stream = tls.connect(ServerName::try_from(host.to_owned())?, stream).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("vfsbox/", env!("CARGO_PKG_VERSION")));
    Ok(sender.send_request(request.body(Empty::<Bytes>::new())?).await?)
}
