//! Fetching one small document over HTTPS.

use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::header::{HOST, USER_AGENT};
use hyper::{Request, StatusCode};
use url::{Position, Url};

use super::{Route, tls};
use crate::error::{Error, Result};
use crate::policy::network::Endpoint;

/// The body at an HTTPS `url`, through the user's proxy if they have one. Anything but a
/// verified `200 OK` of at most `max_bytes`, within `patience`, is an error.
pub fn get(url: &str, max_bytes: usize, patience: Duration) -> Result<Vec<u8>> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::new)?;
        let body =
            runtime.block_on(async { tokio::time::timeout(patience, fetch(url, max_bytes)).await });
        // A name server that does not answer would keep an orderly shutdown waiting.
        runtime.shutdown_background();
        body.map_err(|_| Error::new(format_args!("no answer within {patience:?}")))?
            .map_err(Error::new)
    };
    // A library's caller may be on a runtime already, and one cannot be started within another.
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

async fn fetch(
    url: &str,
    max_bytes: usize,
) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let url = Url::parse(url)?;
    if url.scheme() != "https" {
        return Err("it is not an HTTPS URL".into());
    }
    let target = Endpoint::of_url(&url)?;
    let stream = match Route::new(None)?.upstream(&target, false) {
        Some(upstream) => super::tunnel(upstream, &target).await?,
        None => super::connect_to(&target).await?,
    };
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("vfsbox/", env!("CARGO_PKG_VERSION")))
        .body(Empty::<Bytes>::new())?;
    let mut sender = super::http(tls::connect(&target.host, stream).await?).await?;
    let response = sender.send_request(request).await?;
    if response.status() != StatusCode::OK {
        return Err(format!("the server answered {}", response.status()).into());
    }
    Ok(Limited::new(response.into_body(), max_bytes).collect().await?.to_bytes().into())
}
