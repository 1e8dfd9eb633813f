//! Fetching one small document over HTTPS.

use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, LOCATION, USER_AGENT};
use hyper::{Request, Response, StatusCode};
use url::{Position, Url};

use super::{Route, tls};
use crate::policy::network::Endpoint;

/// What went wrong on the way to a server, for the caller to put in context.
type Failure = Box<dyn std::error::Error + Send + Sync>;

const MAX_REDIRECTS: usize = 5;

/// The body at `url`, if it has at most `limit` bytes and comes within `patience`. It goes
/// through the proxy of the user's variables.
pub fn get(url: &str, limit: usize, patience: Duration) -> Result<Vec<u8>, Failure> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer =
            runtime.block_on(async { tokio::time::timeout(patience, follow(url, limit)).await });
        // Leave no thread behind, unless it waits for a name server that does not answer.
        runtime.shutdown_timeout(Duration::from_millis(100));
        answer.map_err(|_| format!("no answer within {} seconds", patience.as_secs()))?
    };
    // A library's caller may be on a runtime already, and one cannot be started within another.
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

async fn follow(url: &str, limit: usize) -> Result<Vec<u8>, Failure> {
    let (route, mut url) = (Route::new(None)?, Url::parse(url)?);
    for _ in 0..=MAX_REDIRECTS {
        let response = request(&route, &url).await?;
        match (response.status(), response.headers().get(LOCATION)) {
            (StatusCode::OK, _) => {
                let body = Limited::new(response.into_body(), limit).collect().await?;
                return Ok(body.to_bytes().into());
            }
            (status, Some(next)) if status.is_redirection() => url = url.join(next.to_str()?)?,
            (status, _) => return Err(format!("it answered {status}").into()),
        }
    }
    Err("it redirects too often".into())
}

async fn request(route: &Route, url: &Url) -> Result<Response<Incoming>, Failure> {
    if url.scheme() != "https" {
        return Err("it leads out of HTTPS".into());
    }
    let target = Endpoint::of_url(url)?;
    let stream = match route.upstream(&target, false) {
        Some(upstream) => super::tunnel(upstream, &target).await?,
        None => super::connect_to(&target).await?,
    };
    let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("vfsbox/", env!("CARGO_PKG_VERSION")))
        .body(Empty::<Bytes>::new())?;
    let mut sender = super::http(tls::connect(&target.host, stream).await?).await?;
    Ok(sender.send_request(request).await?)
}
