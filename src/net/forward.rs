//! Passing HTTP requests on, one at a time: in the clear, or decrypted for a credential's host.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;

use super::credentials::Vault;
use super::gate::{Failure, Gate, Link, Peer};
use super::mask::Mask;
use super::tunnel;
use crate::dial::{self, Stream, tls};
use crate::hosts;
use crate::policy::network::Endpoint;

/// How long a client has to send the head of a request, or to finish a handshake.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// The longest head of a request.
const MAX_HEAD: usize = 64 << 10;

/// The body of a response.
pub(super) type Reply = UnsyncBoxBody<Bytes, hyper::Error>;
/// A response, or the reason to hang up without one.
pub(super) type Answer = std::io::Result<Response<Reply>>;

/// One client's connection.
pub(super) struct Session {
    pub gate: Arc<Gate>,
    /// The connection that the last request took, for the next one to the same place.
    kept: Mutex<Option<Kept>>,
    /// What becomes of the connection once it has stopped being HTTP.
    sequel: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    /// A connection that was opened before the first request came.
    pub opened: Mutex<Option<Link>>,
}

struct Kept {
    target: Endpoint,
    peer: Peer,
    sender: SendRequest<Incoming>,
}

impl Session {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        let (kept, sequel, opened) = Default::default();
        Arc::new(Self { gate, kept, sequel, opened })
    }

    /// Answers requests until the client leaves. Gives it back if it stalled within one.
    pub async fn serve<F: Future<Output = Answer> + Send>(
        self: Arc<Self>, client: Stream, respond: impl Fn(Arc<Self>, Request<Incoming>) -> F,
    ) -> Option<Stream> {
        let service = service_fn(|request| respond(Arc::clone(&self), request));
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_header_size(MAX_HEAD)
            .half_close(true)
            .preserve_header_case(true)
            .title_case_headers(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades();
        if (&mut connection).await.is_err_and(|error| error.is_timeout()) {
            let parts = connection.into_parts().filter(|parts| !parts.read_buf.is_empty());
            return parts.map(|parts| parts.io.into_inner());
        }
        drop(connection);
        let sequel = self.sequel.lock().take();
        sequel?.await;
        None
    }

    /// Runs `sequel` when the response that upgrades the connection has been sent.
    pub fn then(&self, sequel: impl Future<Output = ()> + Send + 'static) {
        *self.sequel.lock() = Some(Box::pin(sequel));
    }

    /// Sends `request` to `target`: with a `vault`, over verified TLS and with its credentials.
    pub async fn forward(
        &self, mut request: Request<Incoming>, target: &Endpoint, vault: Option<&Vault>,
    ) -> Answer {
        let (mut kept, reused) = match self.connect(target, vault.is_some()).await {
            Ok(connection) => connection,
            Err(failure) => return answer(target, failure),
        };
        let client_upgrade = hyper::upgrade::on(&mut request);
        address(&mut request, target, &kept.peer, vault.is_some());
        if let Some(vault) = vault
            && let Err(failure) = vault.swap_in(target, request.headers_mut()).await
        {
            return answer(target, failure);
        }
        let mut response = match kept.sender.send_request(request).await {
            Ok(response) => response,
            // The server closed an idle connection. A client that sees the same tries again.
            Err(cause) if reused => return Err(std::io::Error::other(cause)),
            Err(cause) => return answer(target, Failure::unreachable(target, cause)),
        };
        *self.kept.lock() = Some(kept);
        *response.version_mut() = Version::HTTP_11;
        drop_hop_headers(response.headers_mut());
        let mask = vault.and_then(Vault::mask);
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let (server_upgrade, mask) = (hyper::upgrade::on(&mut response), mask.clone());
            let gate = Arc::clone(&self.gate);
            self.then(async move {
                if let (Ok(client), Ok(server)) = (client_upgrade.await, server_upgrade.await) {
                    _ = tunnel::relay(TokioIo::new(client), TokioIo::new(server), mask, &gate)
                        .await;
                }
            });
        }
        match mask {
            Some(mask) => Mask::response(mask, response)
                .or_else(|why| answer(target, Failure::Unreachable(format!("{target}: {why}")))),
            None => Ok(response.map(Reply::new)),
        }
    }

    /// A connection that is ready for a request, and whether it has carried one before.
    async fn connect(&self, target: &Endpoint, secure: bool) -> Result<(Kept, bool), Failure> {
        let kept = self.kept.lock().take();
        if let Some(mut kept) = kept.filter(|kept| kept.target == *target)
            && kept.sender.ready().await.is_ok()
        {
            return Ok((kept, true));
        }
        let opened = self.opened.lock().take();
        let Link { mut stream, peer } = match opened {
            Some(link) => link,
            None => self.gate.open(target, !secure).await?,
        };
        let unreachable = |cause| Failure::unreachable(target, cause);
        if secure && peer != Peer::Host {
            return Err(Failure::unreachable(target, "a server in the sandbox took its port"));
        } else if secure {
            let handshake = tokio::time::timeout(PATIENCE, tls::connect(&target.host, stream));
            stream =
                handshake.await.unwrap_or_else(|late| Err(late.into())).map_err(unreachable)?;
        }
        let sender = dial::http(stream).await.map_err(unreachable)?;
        Ok((Kept { target: target.clone(), peer, sender }, false))
    }
}

pub(super) fn without_login(authority: &str) -> &str {
    authority.rsplit_once('@').map_or(authority, |(_, host)| host)
}

/// Makes `request` name `target` and no other host, in the form that `peer` expects.
fn address(request: &mut Request<Incoming>, target: &Endpoint, peer: &Peer, secure: bool) {
    let default_port = if secure { 443 } else { 80 };
    let host = match target.port == default_port {
        true => target.host.to_string(),
        false => target.to_string(),
    };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let slash = if path.starts_with(['/', '*']) { "" } else { "/" };
    let uri = match peer {
        Peer::Upstream(_) => format!("http://{host}{slash}{path}"),
        Peer::Host | Peer::Inside => format!("{slash}{path}"),
    };
    *request.uri_mut() = Uri::try_from(uri).unwrap_or_default();
    let headers = request.headers_mut();
    drop_hop_headers(headers);
    headers.insert(header::HOST, HeaderValue::try_from(host).expect("a host is plain ASCII"));
    if let Peer::Upstream(Some(login)) = peer {
        headers.insert(header::PROXY_AUTHORIZATION, login.clone());
    }
}

/// Removes what is meant for this hop alone. hyper needs the rest to frame, close and upgrade.
fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in ["proxy-authorization", "proxy-authenticate", "proxy-connection", "keep-alive"] {
        headers.remove(name);
    }
}

/// What a client is told of `failure`.
pub(super) fn answer(target: &Endpoint, failure: Failure) -> Answer {
    match failure {
        Failure::Refused(denial) => Ok(message(
            StatusCode::FORBIDDEN,
            format!("{target}: {}", hosts::explain(target, &denial)),
        )),
        Failure::Unreachable(why) => Ok(message(StatusCode::BAD_GATEWAY, why)),
        // Any response at all would tell a script that the server it waits for is up.
        Failure::Vacant => Err(std::io::ErrorKind::ConnectionRefused.into()),
    }
}

/// A response of the proxy's own. Of a refused `CONNECT`, clients show only the status line.
pub(super) fn message(status: StatusCode, text: String) -> Response<Reply> {
    let text = format!("vfsbox: {text}");
    let body = Full::from(format!("{text}\n")).map_err(|never| match never {});
    let mut response = Response::new(Reply::new(body));
    *response.status_mut() = status;
    let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, plain_text);
    if let Ok(reason) = ReasonPhrase::try_from(text) {
        response.extensions_mut().insert(reason);
    }
    response
}
