//! Hosts and rules about them, each reduced to one spelling.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

use serde::{Deserialize, Serialize};

use crate::policy::Source;

/// What `localhost` stands for.
pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Why some text is not a host or a rule.
pub type Malformed = &'static str;

/// A name or an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Host {
    /// In lower-case ASCII, with no trailing dot.
    Name(String),
    /// The address that a connection would really reach.
    Address(IpAddr),
}

impl Host {
    /// Whether this is `domain` or one of its subdomains.
    pub fn is_within(&self, domain: &str) -> bool {
        let Self::Name(name) = self else { return false };
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// Its addresses, if they are known without asking a name server.
    pub fn known_addresses(&self) -> Option<&[IpAddr]> {
        match self {
            Self::Address(address) => Some(std::slice::from_ref(address)),
            Self::Name(_) => self.is_within("localhost").then_some(&LOOPBACK),
        }
    }

    /// Whether this always means the machine that the connection starts from.
    pub fn is_loopback(&self) -> bool {
        self.known_addresses().is_some_and(|known| known.iter().all(IpAddr::is_loopback))
    }

    /// The name or address alone, with no brackets around an IPv6 address.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }
}

/// The address that dialling `address` reaches: the unspecified address is the loopback.
pub fn canonical(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        address if address.is_unspecified() => LOOPBACK[usize::from(address.is_ipv6())],
        address => address,
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(canonical(address))
    }
}

impl FromStr for Host {
    type Err = Malformed;

    /// Reads a host as URLs do, so `0x7f.1` is an address and `BÜCHER.example.` a name.
    fn from_str(text: &str) -> Result<Self, Malformed> {
        const MALFORMED: Malformed = "it is not a host name or an address";
        if text.len() > 1024 {
            return Err("it is too long for a host name");
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let name = match url::Host::parse(text).map_err(|_| MALFORMED)? {
            url::Host::Ipv4(address) => return Ok(IpAddr::V4(address).into()),
            url::Host::Ipv6(address) => return Ok(IpAddr::V6(address).into()),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let valid = name.len() <= 253 && name.split('.').all(is_label);
        valid.then(|| Self::Name(name.to_owned())).ok_or(MALFORMED)
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where a connection is to go.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    /// The host.
    pub host: Host,
    /// The TCP port.
    pub port: u16,
}

impl Endpoint {
    /// Reads what a person asks about: a URL, or `HOST[:PORT]` with 443 for a default.
    pub fn of_text(text: &str) -> Result<Self, Malformed> {
        match url::Url::parse(text).ok().filter(url::Url::has_host) {
            Some(url) => Self::of_url(&url),
            None => Self::parse(text, 443),
        }
    }

    /// Reads `host` or `host:port`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, Malformed> {
        let (host, port) = split_port(text)?;
        Ok(Self { host: host.parse()?, port: port.unwrap_or(default_port) })
    }

    /// The entry to propose for it. Each port of the loopback is a service of its own.
    pub fn to_rule(&self) -> String {
        if self.host.is_loopback() { self.to_string() } else { self.host.to_string() }
    }

    /// Where `url` points.
    pub fn of_url(url: &url::Url) -> Result<Self, Malformed> {
        let host = url.host_str().ok_or("it names no host")?.parse()?;
        Ok(Self { host, port: url.port_or_known_default().ok_or("it names no port")? })
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), Malformed> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            let port = port.parse().ok().filter(|&port| digits && port != 0);
            Ok((host, Some(port.ok_or("a port is a number from 1 to 65535")?)))
        }
        _ => Ok((text, None)),
    }
}

/// The hosts that a rule is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hosts {
    /// `*`
    Any,
    /// `example.com`
    Name(String),
    /// `*.example.com`
    Subdomains(String),
    /// `10.0.0.0/8`, or one address.
    Range(IpNet),
}

/// One entry of a list of hosts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRule {
    /// The hosts it matches.
    pub hosts: Hosts,
    /// The one port it matches, if it names one.
    pub port: Option<u16>,
    /// The text as its author wrote it.
    pub written: String,
    /// Who asked for it.
    pub source: Source,
}

impl HostRule {
    /// Reads a name, `*.name`, an address or `*`, each with an optional port, or a CIDR range.
    pub fn parse(written: &str, source: Source) -> Result<Self, Malformed> {
        let text = written.trim();
        let (hosts, port) = if text.contains("://") {
            return Err("write the host alone, without a scheme or a path");
        } else if text.contains([',', ' ']) {
            return Err("give each host an entry of its own");
        } else if text.starts_with('.') {
            return Err("subdomains are written like *.example.com");
        } else if text.contains('/') {
            let range =
                text.parse().map_err(|_| "a rule has no path, and a range is like 10.0.0.0/8");
            (Hosts::Range(unmapped(range?)), None)
        } else {
            let (host, port) = split_port(text)?;
            (Hosts::parse(host)?, port)
        };
        Ok(Self { hosts, port, written: written.to_owned(), source })
    }

    /// Whether it matches, as an allowed host does: a name stands for itself alone.
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        self.covers(host, port)
            && !matches!((&self.hosts, host), (Hosts::Name(own), Host::Name(name)) if own != name)
    }

    /// Whether some host and port is allowed by both this and `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        let matches_part_of = |wide: &Self, narrow: &Self| {
            let port = narrow.port.or(wide.port).unwrap_or_default();
            let example = match &narrow.hosts {
                Hosts::Any => return wide.port.is_none_or(|own| own == port),
                Hosts::Name(name) => Host::Name(name.clone()),
                Hosts::Subdomains(domain) => Host::Name(format!("*.{domain}")),
                Hosts::Range(range) => Host::Address(range.network()),
            };
            wide.matches(&example, port)
        };
        matches_part_of(self, other) || matches_part_of(other, self)
    }

    /// Whether it matches, as a blocked host does: a name includes its subdomains.
    pub fn covers(&self, host: &Host, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && match (&self.hosts, host) {
                (Hosts::Any, _) => true,
                (Hosts::Name(domain), _) => host.is_within(domain),
                (Hosts::Subdomains(domain), Host::Name(name)) => {
                    name != domain && host.is_within(domain)
                }
                (Hosts::Range(range), Host::Address(address)) => range.contains(address),
                _ => false,
            }
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, Malformed> {
        const WILDCARD: Malformed = "a wildcard stands only before a name, like *.example.com";
        match text.strip_prefix("*.") {
            _ if text == "*" => Ok(Self::Any),
            rest if rest.unwrap_or(text).contains('*') => Err(WILDCARD),
            Some(domain) => match domain.parse()? {
                Host::Name(domain) => Ok(Self::Subdomains(domain)),
                Host::Address(_) => Err(WILDCARD),
            },
            None => match text.parse()? {
                Host::Name(name) => Ok(Self::Name(name)),
                // A URL reads `10.1` as 10.0.0.1 and `010.0.0.1` as 8.0.0.1; an author seldom does.
                Host::Address(_) if text.trim_matches(['[', ']']).parse::<IpAddr>().is_err() => {
                    Err("write an address in full, like 10.0.0.1, or a range, like 10.0.0.0/8")
                }
                Host::Address(address) => Ok(Self::Range(address.into())),
            },
        }
    }
}

/// Hosts are never IPv4-mapped, so a range of such addresses has to be an IPv4 range too.
fn unmapped(range: IpNet) -> IpNet {
    match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(address), Some(prefix)) => Ipv4Net::new_assert(address, prefix).into(),
        _ => range,
    }
}

/// The IPv4 address that a NAT64, 6to4 or IPv4-compatible address is delivered to.
pub(super) fn embedded(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(address) = address else { return None };
    let (high, low) = match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => (high, low),
        [0, 0, 0, 0, 0 | 0xffff, 0, high, low] if high != 0 => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
}

/// Whether `address` belongs to this machine or its private network, and not to the internet.
pub fn is_local(address: IpAddr) -> bool {
    match embedded(address).unwrap_or(canonical(address)) {
        IpAddr::V4(v4) => {
            // Carrier-grade NAT (tailnets), and the ranges of clouds' metadata services.
            let special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [168, 63, 129, 16]
            );
            special || v4.is_loopback() || v4.is_private() || v4.is_link_local()
        }
        // Only 2000::/3 is routed on the internet.
        IpAddr::V6(v6) => v6.segments()[0] >> 13 != 1,
    }
}
