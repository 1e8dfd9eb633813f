//! What the proxy knows and the command must not: credentials, and the upstream proxy's login.

use std::fmt::{self, Debug, Display};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Endpoint, HostRule, Malformed};

/// Text that is never printed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A credential that the command can use but not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// Where the real value comes from.
    pub origin: Origin,
    /// The hosts that are sent the real value.
    pub hosts: Vec<HostRule>,
}

/// Where a [`Credential`] comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// The variable with this name and value.
    Variable(String, Secret),
    /// The login of GitHub's `gh`, as `GH_TOKEN`.
    Gh,
    /// git's credential helper, for the remote with this URL.
    Git(Url),
}

/// How to talk to an [`Upstream`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// HTTP.
    Http,
    /// HTTP over TLS.
    Https,
    /// SOCKS5.
    Socks,
}

/// A proxy of the user's, through which vfsbox's own connections go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    /// What it speaks.
    pub protocol: Protocol,
    /// Where it listens.
    pub endpoint: Endpoint,
    /// The user name and password that it asks for.
    pub login: Option<(String, Secret)>,
}

impl Upstream {
    /// Reads a proxy's URL. Without a scheme it is HTTP.
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let (protocol, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" | "socks" => (Protocol::Socks, 1080),
            _ => return Err("its scheme is not http, https or socks5"),
        };
        let (login, host) = rest.rsplit_once('@').map_or((None, rest), |(l, h)| (Some(l), h));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (decode(user), Secret(decode(password)))
        });
        let endpoint = Endpoint::parse(host.trim_end_matches('/'), default_port)?;
        Ok(Self { protocol, endpoint, login })
    }
}

/// The URL, without the login.
impl Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.protocol {
            Protocol::Http => "http",
            Protocol::Https => "https",
            Protocol::Socks => "socks5",
        };
        write!(f, "{scheme}://{}", self.endpoint)
    }
}
