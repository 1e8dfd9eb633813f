//! Going through a proxy of the user's.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::Empty;
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;

use super::{Stream, socks, tls};
use crate::error::{Context, Result};
use crate::policy::Source;
use crate::policy::network::{Endpoint, HostRule, Protocol, Secret, Upstream};

/// Which proxy, if any, each connection goes through.
#[derive(Debug, Default)]
pub struct Route {
    plain: Option<Upstream>,
    secure: Option<Upstream>,
    bypass: Vec<HostRule>,
}

impl Route {
    /// The proxy of the settings, else those of this process's variables. `NO_PROXY` makes
    /// exceptions, but not to an administrator's proxy.
    pub fn new(configured: Option<&(Upstream, Source)>) -> Result<Self> {
        let (plain, secure) = match configured {
            Some((upstream, _)) => (Some(upstream.clone()), Some(upstream.clone())),
            None => (from_variable("http_proxy")?, from_variable("https_proxy")?),
        };
        let fixed = matches!(configured, Some((_, Source::Managed)));
        let exceptions = variable("no_proxy").filter(|_| !fixed).unwrap_or_default().1;
        // Every tool has its own dialect of this list, and skips what it does not understand.
        let entries = exceptions.split([',', ' ']).map(|entry| entry.trim_start_matches('.'));
        let bypass = entries.flat_map(|entry| HostRule::parse(entry, Source::User)).collect();
        Ok(Self { plain, secure, bypass })
    }

    /// The proxy for `target`; `plain` is for a request in unencrypted HTTP.
    pub fn upstream(&self, target: &Endpoint, plain: bool) -> Option<&Upstream> {
        let covers = |rule: &HostRule| rule.covers(&target.host, target.port);
        // To a proxy, the loopback would be its own.
        let bypassed = || target.host.is_loopback() || self.bypass.iter().any(covers);
        if plain { &self.plain } else { &self.secure }.as_ref().filter(|_| !bypassed())
    }
}

/// The name and value of a variable that may be spelt in either case.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_ascii_uppercase()].into_iter().find_map(|name| {
        let value = std::env::var(&name).ok().filter(|value| !value.trim().is_empty())?;
        Some((name, value))
    })
}

fn from_variable(name: &str) -> Result<Option<Upstream>> {
    let parse = |(name, url): (String, String)| {
        Upstream::parse(&url).context(format_args!("cannot use the proxy in ${name}"))
    };
    variable(name).or_else(|| variable("all_proxy")).map(parse).transpose()
}

/// The `Proxy-Authorization` header for `upstream`, if it has a login.
pub fn authorization(upstream: &Upstream) -> Option<HeaderValue> {
    let (user, Secret(password)) = upstream.login.as_ref()?;
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).try_into().ok()
}

/// Connects to the proxy itself.
pub async fn reach(upstream: &Upstream) -> io::Result<Stream> {
    let stream = super::connect_to(&upstream.endpoint).await?;
    match upstream.protocol {
        Protocol::Https => tls::connect(&upstream.endpoint.host, stream).await,
        Protocol::Http | Protocol::Socks => Ok(stream),
    }
}

/// Connects to `target` through the proxy, which looks the name up.
pub async fn tunnel(upstream: &Upstream, target: &Endpoint) -> io::Result<Stream> {
    let mut stream = reach(upstream).await?;
    if upstream.protocol == Protocol::Socks {
        socks::request(&mut stream, upstream.login.as_ref(), target).await?;
        return Ok(stream);
    }
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(login) = authorization(upstream) {
        request = request.header(PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let response = super::http(stream).await?.send_request(request).await;
    let response = response.map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
}
