//! vfsbox's own connections to other machines: direct or through the user's proxy, and with TLS.
//! Nothing here judges a host.

mod get;
pub mod socks;
pub mod tls;
mod upstream;

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::time::Duration;

pub use get::get;
use hyper::body::Body;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
pub use upstream::{Route, tunnel};
#[cfg(unix)]
pub use upstream::{authorization, reach};

use crate::policy::network::{Endpoint, Host, canonical};

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// A connection of any kind.
pub type Stream = Box<dyn Io>;

/// Reads and writes.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// The addresses of `host`, best first.
pub fn lookup_blocking(host: &Host) -> io::Result<Vec<IpAddr>> {
    if let Some(known) = host.known_addresses() {
        return Ok(known.to_vec());
    }
    let found = (host.bare(), 0).to_socket_addrs()?;
    Ok(found.map(|address| canonical(address.ip())).collect())
}

/// [`lookup_blocking`], off the runtime's thread.
pub async fn lookup(host: &Host) -> io::Result<Vec<IpAddr>> {
    if let Some(known) = host.known_addresses() {
        return Ok(known.to_vec());
    }
    let host = host.clone();
    spawn_blocking(move || lookup_blocking(&host)).await?
}

/// Connects to whichever of `addresses` answers first, so a dead IPv6 route costs little.
pub async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(&address) = waiting.next() {
            attempts.spawn(TcpStream::connect((address, port)));
        }
        let Ok(ended) = timeout(HEAD_START, attempts.join_next()).await else { continue };
        match ended.transpose()? {
            Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            // A refusal says more than a missing route for the other address family does.
            Some(Err(_)) if failure.kind() == io::ErrorKind::ConnectionRefused => {}
            Some(Err(error)) => failure = error,
            None => return Err(failure),
        }
    }
}

async fn connect_to(target: &Endpoint) -> io::Result<Stream> {
    Ok(Box::new(connect(&lookup(&target.host).await?, target.port).await?))
}

/// Starts to speak HTTP/1.1 on `stream`, as the client.
pub async fn http<B>(stream: Stream) -> io::Result<SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let mut builder = Builder::new();
    builder.preserve_header_case(true).title_case_headers(true);
    let (sender, connection) =
        builder.handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
