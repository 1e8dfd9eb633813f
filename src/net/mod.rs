//! The proxy that is a restricted command's only way out: HTTP and SOCKS5 on one port.
//!
//! A front end (`http`, `socks`) learns where the client wants to go, and `gate` judges and dials
//! it. The bytes then pass unread (`tunnel`) or a request at a time (`forward`). Only connections
//! to a credential's hosts are decrypted (`authority`), to swap it in (`credentials`) and keep it
//! from coming back (`mask`).

mod authority;
mod credentials;
mod env;
mod forward;
mod gate;
mod helpers;
mod http;
mod mask;
mod serve;
mod socks;
mod tunnel;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};

pub use serve::Serving;

use self::credentials::Vault;
use self::gate::Gate;
use crate::audit::Denial;
use crate::dial::Route;
use crate::error::Result;
use crate::policy::network::NetworkPolicy;
use crate::resolve::Resolved;

/// Makes an unconnected TCP socket, of the given address's family, in the command's network.
pub type Inside = Box<dyn Fn(IpAddr) -> io::Result<TcpStream> + Send + Sync>;

/// A proxy for one run, not yet listening.
pub struct Proxy {
    /// The port to listen on, at 127.0.0.1 in the command's network.
    pub port: u16,
    /// The command's whole environment: the resolved one, with the proxy's variables and stand-ins.
    pub env: BTreeMap<OsString, OsString>,
    /// Files that those variables name, to be written where the command can read them.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Lets clients of the proxy reach servers that the command starts on its own loopback.
    pub inside: Option<Inside>,
    policy: NetworkPolicy,
    route: Route,
    vault: Option<Vault>,
}

impl Proxy {
    /// A proxy that will listen on `port`, with its files directly in `folder`. Starts no thread.
    pub fn prepare(resolved: &Resolved, port: u16, folder: &Path) -> Result<Self> {
        let policy = resolved.network.clone();
        let route =
            if policy.is_off() { Route::default() } else { Route::new(policy.upstream.as_ref())? };
        let vault = Vault::new(resolved)?;
        let mut setup = env::Setup::new(resolved.env.clone(), folder);
        setup.use_proxy(port);
        if let Some(vault) = &vault {
            setup.use_stand_ins(vault);
        }
        Ok(Self { port, env: setup.env, files: setup.files, inside: None, policy, route, vault })
    }

    /// Serves `listener` on a thread of its own until the result is dropped. Call it once the
    /// command's process exists, so that it does not inherit the proxy's limit on descriptors.
    pub fn serve(
        self, listener: TcpListener, on_denial: impl Fn(Denial) + Send + Sync + 'static,
    ) -> Result<Serving> {
        let Self { port, inside, policy, route, vault, .. } = self;
        let (on_denial, uploads) = (Box::new(on_denial), Default::default());
        serve::start(listener, Gate { port, policy, route, inside, vault, on_denial, uploads })
    }
}
