//! The SOCKS5 front end.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::gate::{Failure, Gate};
use super::{forward, tunnel};
use crate::dial::Io;
use crate::dial::socks::{CONNECT, NO_LOGIN, VERSION, read, read_counted, read_message};
use crate::policy::network::Endpoint;

const NO_ACCEPTABLE_METHOD: u8 = 0xff;

#[derive(Clone, Copy)]
enum Status {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
    ConnectionRefused = 5,
    UnsupportedCommand = 7,
    BadAddress = 8,
}

pub(super) async fn serve(mut client: impl Io, gate: Arc<Gate>) -> io::Result<()> {
    let Some(target) = timeout(forward::PATIENCE, negotiate(&mut client)).await?? else {
        return Ok(());
    };
    let status = match gate.open(&target, false).await {
        Ok(link) => {
            reply(&mut client, Status::Connected).await?;
            return tunnel::join(Box::new(client), link, target, gate).await;
        }
        Err(Failure::Refused(_)) => Status::NotAllowed,
        Err(Failure::Vacant) => Status::ConnectionRefused,
        Err(Failure::Unreachable(_)) => Status::Unreachable,
    };
    reply(&mut client, status).await
}

/// Where the client wants to go, unless it has been turned away.
async fn negotiate(client: &mut impl Io) -> io::Result<Option<Endpoint>> {
    read::<1>(client).await?;
    if !read_counted(client).await?.contains(&NO_LOGIN) {
        return client.write_all(&[VERSION, NO_ACCEPTABLE_METHOD]).await.map(|()| None);
    }
    client.write_all(&[VERSION, NO_LOGIN]).await?;
    let status = match read_message(client).await {
        Ok((CONNECT, Some(target))) if target.port != 0 => return Ok(Some(target)),
        Ok((CONNECT, _)) | Err(_) => Status::BadAddress,
        Ok(_) => Status::UnsupportedCommand,
    };
    reply(client, status).await.map(|()| None)
}

async fn reply(client: &mut impl Io, status: Status) -> io::Result<()> {
    client.write_all(&[VERSION, status as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await
}
