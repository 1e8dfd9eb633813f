//! SOCKS5's wire format (RFC 1928 and 1929), and its client side.

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Io;
use crate::policy::network::{Endpoint, Host, Secret};

/// The first byte of every message.
pub const VERSION: u8 = 5;
/// The method that needs no login.
pub const NO_LOGIN: u8 = 0;
/// The command that opens a connection.
pub const CONNECT: u8 = 1;
const PASSWORD: u8 = 2;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Reads a fixed number of bytes.
pub async fn read<const N: usize>(stream: &mut impl Io) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Reads a length and that many bytes.
pub async fn read_counted(stream: &mut impl Io) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Reads a request or a reply: its command or status, and its endpoint if that is well formed.
pub async fn read_message(stream: &mut impl Io) -> io::Result<(u8, Option<Endpoint>)> {
    let (code, host) = match read(stream).await? {
        [VERSION, code, _, IPV4] => (code, Some(IpAddr::from(read::<4>(stream).await?).into())),
        [VERSION, code, _, IPV6] => (code, Some(IpAddr::from(read::<16>(stream).await?).into())),
        [VERSION, code, _, NAME] => {
            let name = String::from_utf8(read_counted(stream).await?);
            (code, name.ok().and_then(|name| name.parse().ok()))
        }
        _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "it does not speak SOCKS5")),
    };
    let port = stream.read_u16().await?;
    Ok((code, host.map(|host| Endpoint { host, port })))
}

fn counted(text: &str) -> io::Result<Vec<u8>> {
    let length = u8::try_from(text.len()).map_err(|_| io::Error::other("the login is too long"))?;
    Ok([&[length], text.as_bytes()].concat())
}

/// Asks the server on `stream` to connect it to `target`.
pub async fn request(
    stream: &mut impl Io, login: Option<&(String, Secret)>, target: &Endpoint,
) -> io::Result<()> {
    let offer: &[u8] = match login {
        Some(_) => &[VERSION, 2, NO_LOGIN, PASSWORD],
        None => &[VERSION, 1, NO_LOGIN],
    };
    stream.write_all(offer).await?;
    match (read(stream).await?, login) {
        ([VERSION, NO_LOGIN], _) => {}
        ([VERSION, PASSWORD], Some((user, Secret(password)))) => {
            stream.write_all(&[vec![1], counted(user)?, counted(password)?].concat()).await?;
            if read::<2>(stream).await?[1] != 0 {
                return Err(io::Error::other("it refused the login"));
            }
        }
        _ => return Err(io::Error::other("it wants a login, or does not speak SOCKS5")),
    }
    let (kind, host) = match &target.host {
        Host::Name(name) => (NAME, counted(name)?),
        Host::Address(IpAddr::V4(address)) => (IPV4, address.octets().into()),
        Host::Address(IpAddr::V6(address)) => (IPV6, address.octets().into()),
    };
    let message = [&[VERSION, CONNECT, 0, kind], &host[..], &target.port.to_be_bytes()].concat();
    stream.write_all(&message).await?;
    match read_message(stream).await? {
        (0, _) => Ok(()),
        (status, _) => Err(io::Error::other(format!("it answered with SOCKS status {status}"))),
    }
}
