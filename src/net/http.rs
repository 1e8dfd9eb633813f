//! The HTTP front end: `CONNECT`, and requests for `http://` URLs.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;

use super::forward::{self, Answer, Reply, Session};
use super::gate::Gate;
use super::tunnel;
use crate::dial::Io;
use crate::policy::network::{Endpoint, Malformed};

pub(super) const STALLED: &str = "408 Request Timeout";

/// A response for a connection that never got as far as a request.
pub(super) fn last_word(status: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").into()
}

pub(super) async fn serve(client: impl Io, gate: Arc<Gate>) {
    let session = Session::new(gate);
    if let Some(mut stalled) = session.serve(Box::new(client), respond).await {
        _ = tokio::io::AsyncWriteExt::write_all(&mut stalled, &last_word(STALLED)).await;
    }
}

async fn respond(session: Arc<Session>, request: Request<Incoming>) -> Answer {
    let target = match target_of(&request) {
        Ok(target) => target,
        Err(why) => {
            return Ok(forward::message(StatusCode::BAD_REQUEST, format!("bad request: {why}")));
        }
    };
    if request.method() != Method::CONNECT {
        return session.forward(request, &target, None).await;
    }
    let link = match session.gate.open(&target, false).await {
        Ok(link) => link,
        Err(failure) => return forward::answer(&target, failure),
    };
    let gate = Arc::clone(&session.gate);
    session.then(async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            _ = tunnel::join(Box::new(TokioIo::new(client)), link, target, gate).await;
        }
    });
    Ok(Response::new(Reply::default()))
}

/// Only the request line says where a request goes. Its `Host` header is made to agree.
fn target_of(request: &Request<Incoming>) -> Result<Endpoint, Malformed> {
    let uri = request.uri();
    let authority = uri.authority().ok_or("this is a proxy, and takes whole URLs")?.as_str();
    match (request.method() == Method::CONNECT, uri.scheme_str()) {
        (true, None) => Endpoint::parse(authority, 443),
        (false, Some("http" | "ws")) => Endpoint::parse(forward::without_login(authority), 80),
        _ => Err("use CONNECT host:port for anything but an http:// URL"),
    }
}
