//! The proxy's thread: accepting connections, its limits, and its end.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use super::gate::Gate;
use super::{forward, http, socks};
use crate::error::{Context, Result};

/// Connections served at once.
const MAX_CONNECTIONS: usize = 4096;
/// So many fit any limit on descriptors, which a library's caller would rather keep as it is.
const FEW_CONNECTIONS: usize = 32;
/// How long data that the command sent just before its end has to get out.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// A running proxy. Dropping it ends its connections; no denial is reported after that.
pub struct Serving(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

pub(super) fn start(listener: std::net::TcpListener, gate: Gate) -> Result<Serving> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("proxy".into()).spawn(move || {
            let gate = Arc::new(gate);
            runtime.spawn(accept(listener, Arc::clone(&gate)));
            runtime.block_on(async {
                _ = stopped.await;
                _ = timeout(LAST_WORDS, gate.uploads.write()).await;
            });
            // A lookup cannot be cancelled, and is not worth waiting for.
            runtime.shutdown_background();
        })?;
        std::io::Result::Ok(Serving(Some((stop, thread))))
    };
    start().context("cannot start the proxy")
}

async fn accept(listener: TcpListener, gate: Arc<Gate>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            // Out of descriptors: the client waits in the backlog until another one leaves.
            sleep(Duration::from_millis(20)).await;
            continue;
        };
        if places.available_permits() == MAX_CONNECTIONS - FEW_CONNECTIONS {
            crate::os::raise_descriptor_limit();
        }
        let (gate, place) = (Arc::clone(&gate), Arc::clone(&places).try_acquire_owned());
        tokio::spawn(async move {
            match place {
                Ok(_place) => greet(client, gate).await,
                Err(_) => _ = client.write_all(&http::last_word("503 Too Many Connections")).await,
            }
        });
    }
}

async fn greet(mut client: TcpStream, gate: Arc<Gate>) {
    _ = client.set_nodelay(true);
    let mut first = [0];
    match timeout(forward::PATIENCE, client.peek(&mut first)).await {
        Ok(Ok(1)) if first == [crate::dial::socks::VERSION] => _ = socks::serve(client, gate).await,
        Ok(Ok(1)) => http::serve(client, gate).await,
        Ok(_) => {}
        Err(_) => _ = client.write_all(&http::last_word(http::STALLED)).await,
    }
}
