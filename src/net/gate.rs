//! The one place where a client's wish becomes a connection.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hyper::header::HeaderValue;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::RwLock;

use super::Inside;
use super::credentials::Vault;
use crate::audit::Denial;
use crate::dial::{self, Route, Stream};
use crate::hosts;
use crate::policy::network::{Endpoint, NetworkPolicy, Protocol, Upstream};

/// How long looking a host up and connecting to it may take.
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// What all connections of a run share.
pub(super) struct Gate {
    pub port: u16,
    pub policy: NetworkPolicy,
    pub route: Route,
    pub inside: Option<Inside>,
    pub vault: Option<Vault>,
    pub on_denial: Box<dyn Fn(Denial) + Send + Sync>,
    /// Read-locked by each tunnel that may still hold data of the command's.
    pub uploads: RwLock<()>,
}

/// An open connection.
pub(super) struct Link {
    pub stream: Stream,
    pub peer: Peer,
}

/// Who is at the other end of a [`Link`].
#[derive(Clone, PartialEq)]
pub(super) enum Peer {
    /// The host that was asked for.
    Host,
    /// A server of the command's own.
    Inside,
    /// The user's HTTP proxy, which takes whole URLs and this login.
    Upstream(Option<HeaderValue>),
}

/// Why there is no connection.
#[derive(Debug)]
pub(super) enum Failure {
    Refused(Box<Denial>),
    /// Nothing listens on that port of the loopback, inside or out.
    Vacant,
    Unreachable(String),
}

impl From<Box<Denial>> for Failure {
    fn from(denial: Box<Denial>) -> Self {
        Self::Refused(denial)
    }
}

impl Failure {
    pub fn unreachable(what: impl Display, cause: impl Display) -> Self {
        Self::Unreachable(format!("cannot reach {what}: {cause}"))
    }
}

impl Gate {
    /// Judges `target` and connects to it. `plain` is for requests in unencrypted HTTP.
    pub async fn open(&self, target: &Endpoint, plain: bool) -> Result<Link, Failure> {
        let attempt = async {
            match self.own_server(target).await {
                Some(stream) => Ok(Link { stream: Box::new(stream), peer: Peer::Inside }),
                None => self.outside(target, plain).await,
            }
        };
        match tokio::time::timeout(DIAL_TIMEOUT, attempt).await {
            Ok(Ok(link)) => Ok(link),
            // Most likely the command is waiting for a server of its own to come up.
            Ok(Err(_)) if self.inside.is_some() && is_vacant(target) => Err(Failure::Vacant),
            Ok(Err(Failure::Refused(denial))) => {
                (self.on_denial)((*denial).clone());
                Err(Failure::Refused(denial))
            }
            Ok(Err(failure)) => Err(failure),
            Err(_) => Err(Failure::unreachable(target, "it did not answer in time")),
        }
    }

    /// A server on the command's own loopback comes before the host's, and needs no rule.
    async fn own_server(&self, target: &Endpoint) -> Option<TcpStream> {
        let inside = self.inside.as_ref()?;
        for address in loopback_addresses(target).filter(|_| target.port != self.port) {
            let socket = inside(address.ip()).and_then(|s| s.set_nonblocking(true).map(|()| s));
            if let Ok(socket) = socket
                && let Ok(stream) = TcpSocket::from_std_stream(socket).connect(address).await
            {
                _ = stream.set_nodelay(true);
                return Some(stream);
            }
        }
        None
    }

    async fn outside(&self, target: &Endpoint, plain: bool) -> Result<Link, Failure> {
        hosts::by_name(&self.policy, target)?;
        if let Some(upstream) = self.route.upstream(target, plain) {
            self.judge_for_upstream(target).await?;
            return through(upstream, target, plain).await.map_err(|cause| {
                Failure::unreachable(format_args!("{target} by {upstream}"), cause)
            });
        }
        let unreachable = |cause| Failure::unreachable(target, cause);
        let found = dial::lookup(&target.host).await.map_err(unreachable)?;
        let permitted = hosts::permitted(&self.policy, target, &found)?;
        let stream = dial::connect(&permitted, target.port).await.map_err(unreachable)?;
        Ok(Link { stream: Box::new(stream), peer: Peer::Host })
    }

    /// The upstream proxy picks the address, so each one that is known here has to pass. A name
    /// that only the upstream can resolve counts as a public one.
    async fn judge_for_upstream(&self, target: &Endpoint) -> Result<(), Failure> {
        if !self.policy.judges_addresses() && target.host.known_addresses().is_none() {
            return Ok(());
        }
        let found = match dial::lookup(&target.host).await {
            Ok(found) => found,
            Err(_) if self.policy.no_outbound.is_none() => return Ok(()),
            Err(cause) => return Err(Failure::unreachable(target, cause)),
        };
        for address in found {
            hosts::permitted(&self.policy, target, &[address])?;
        }
        Ok(())
    }
}

async fn through(upstream: &Upstream, target: &Endpoint, plain: bool) -> io::Result<Link> {
    // Proxies commonly refuse a tunnel to any port but 443.
    Ok(if plain && upstream.protocol != Protocol::Socks {
        let peer = Peer::Upstream(dial::authorization(upstream));
        Link { stream: dial::reach(upstream).await?, peer }
    } else {
        Link { stream: dial::tunnel(upstream, target).await?, peer: Peer::Host }
    })
}

fn loopback_addresses(target: &Endpoint) -> impl Iterator<Item = SocketAddr> {
    let known = target.host.known_addresses().unwrap_or_default();
    known.iter().filter(|address| address.is_loopback()).map(|&at| (at, target.port).into())
}

/// Whether `target` is a free port of the host's loopback. Binding tells without connecting.
fn is_vacant(target: &Endpoint) -> bool {
    let bind = |address: SocketAddr| {
        let socket = match address.ip() {
            IpAddr::V4(_) => TcpSocket::new_v4()?,
            IpAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)
    };
    let taken = |error: io::Error| {
        matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied)
    };
    target.host.is_loopback() && !loopback_addresses(target).any(|at| bind(at).is_err_and(taken))
}
