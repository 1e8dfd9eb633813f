//! Joining a client to the connection that was opened for it.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::forward::{PATIENCE, Session};
use super::gate::{Gate, Link, Peer};
use super::mask::Mask;
use crate::dial::{Io, Stream};
use crate::policy::network::Endpoint;

/// A buffer doubles from the one size to the other while reads fill it, so idle ones stay small.
const MIN_BUFFER: usize = 8 << 10;
const MAX_BUFFER: usize = 256 << 10;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// Passes bytes both ways, unread unless they are TLS for a host that has a credential.
pub(super) async fn join(
    client: Stream, link: Link, target: Endpoint, gate: Arc<Gate>,
) -> io::Result<()> {
    let vault =
        gate.vault.as_ref().filter(|vault| link.peer == Peer::Host && vault.serves(&target));
    let Some(vault) = vault else { return relay(client, link.stream, None, &gate).await };
    let (mut client, mut server) = (BufReader::new(client), BufReader::new(link.stream));
    // ssh to the same host, or a protocol in which the server speaks first, is left alone.
    let is_tls = tokio::select! {
        first = client.fill_buf() => first?.first() == Some(&TLS_HANDSHAKE),
        _ = server.fill_buf() => false,
    };
    if !is_tls {
        return relay(client, server, None, &gate).await;
    }
    let client =
        timeout(PATIENCE, vault.authority.acceptor(&target.host)?.accept(client)).await??;
    let session = Session::new(Arc::clone(&gate));
    *session.opened.lock() = Some(Link { stream: Box::new(server), peer: Peer::Host });
    let target = &target;
    let respond = |session: Arc<Session>, request| async move {
        session.forward(request, target, Some(vault)).await
    };
    session.serve(Box::new(client), respond).await;
    Ok(())
}

/// Copies each way until both ends have finished, or one fails.
pub(super) async fn relay(
    client: impl Io, server: impl Io, mask: Option<Mask>, gate: &Gate,
) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    let upload = async {
        let _unfinished = gate.uploads.try_read();
        // A server may answer and close without reading everything; its answer still counts.
        if copy(from_client, &mut to_server, None).await.is_err() {
            _ = to_server.shutdown().await;
        }
        Ok(())
    };
    tokio::try_join!(upload, copy(from_server, to_client, mask)).map(drop)
}

async fn copy(
    mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, mut mask: Option<Mask>,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(MIN_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        match &mut mask {
            Some(mask) => to.write_all(&mask.pass(&buffer)).await?,
            None => to.write_all(&buffer).await?,
        }
        to.flush().await?;
        let wanted = (buffer.len() * 2).min(MAX_BUFFER);
        buffer.clear();
        buffer.reserve_exact(wanted);
    }
    if let Some(mask) = &mut mask {
        to.write_all(&mask.finish()).await?;
    }
    to.shutdown().await
}
