//! Which hosts a command may reach.
//!
//! A name is judged twice: by itself before it is looked up, since a query to a name server is a
//! way out too, and then with each address that would be dialled.

mod host;
mod secret;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

pub use host::{Endpoint, Host, HostRule, Hosts, LOOPBACK, Malformed, canonical, is_local};
pub use secret::{Credential, Origin, Protocol, Secret, Upstream};

use super::{Reason, Source};

/// Endings of names that the internet's name servers do not answer for.
const PRIVATE_DOMAINS: [&str; 5] = ["localhost", "local", "internal", "lan", "home.arpa"];

/// The network side of a policy. The default restricts nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    /// What shut off public addresses, if anything did.
    pub no_outbound: Option<Switch>,
    /// What shut off the host's loopback, link-local and private addresses, if anything did.
    pub no_local: Option<Switch>,
    /// A host must be on every one of these lists, so that each can only narrow the others.
    pub allowed: Vec<AllowList>,
    /// Hosts that are refused, whatever is allowed.
    pub blocked: Vec<HostRule>,
    /// The proxy that the settings send every connection through, and whose settings they are.
    pub upstream: Option<(Upstream, Source)>,
    /// Credentials that are stand-ins inside.
    pub credentials: Vec<Credential>,
}

/// A setting or flag that turned something off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    /// The flag or the setting.
    pub written: Cow<'static, str>,
    /// Who set it.
    pub source: Source,
}

/// Hosts outside which nothing is reachable. An empty list permits nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowList {
    /// The entries.
    pub rules: Vec<HostRule>,
    /// Who set this list as a limit. The user's own has none: a flag can add to it.
    pub limit: Option<Source>,
}

/// Why a host may not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostRefusal<'p> {
    /// [`Reason::NotGranted`] if an allow list lacks it, else [`Reason::Denied`].
    pub reason: Reason,
    /// The blocking rule or switch, as written.
    pub rule: Option<&'p str>,
    /// Whose rule, switch or limit it is.
    pub source: Option<Source>,
}

impl<'p> HostRefusal<'p> {
    fn denied(rule: &'p str, source: Source) -> Self {
        Self { reason: Reason::Denied, rule: Some(rule), source: Some(source) }
    }
}

impl NetworkPolicy {
    /// Whether the command can share the host's network, with no proxy in between.
    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    /// Whether no address at all may be reached.
    pub fn is_off(&self) -> bool {
        self.no_outbound.is_some() && self.no_local.is_some()
    }

    /// Whether a name's verdict can depend on what it resolves to.
    pub fn judges_addresses(&self) -> bool {
        self.no_outbound.is_some()
            || self.no_local.is_some()
            || self.blocked.iter().any(|rule| match &rule.hosts {
                Hosts::Name(name) => name == "localhost",
                hosts => matches!(hosts, Hosts::Range(_)),
            })
    }

    /// The verdict for reaching `target` at `address`, or with none, for looking its name up. An
    /// allowed target comes with the entry that allows it, if there is an allow list.
    pub fn judge(
        &self, target: &Endpoint, address: Option<IpAddr>,
    ) -> Result<Option<&HostRule>, HostRefusal<'_>> {
        let address = address.map(canonical);
        if let Some(rule) = self.blocker(target, address) {
            return Err(HostRefusal::denied(&rule.written, rule.source));
        }
        let entry = self.entry(target, address);
        let switch = match address {
            Some(address) if is_local(address) => self.no_local.as_ref(),
            Some(_) => self.no_outbound.as_ref(),
            None => {
                let named =
                    entry.is_ok_and(|rule| rule.is_some_and(|rule| rule.hosts != Hosts::Any));
                let may_be_local = self.no_local.is_none() && (named || is_private(&target.host));
                self.no_outbound.as_ref().filter(|_| !may_be_local)
            }
        };
        switch.map_or(entry, |switch| Err(HostRefusal::denied(&switch.written, switch.source)))
    }

    fn blocker(&self, target: &Endpoint, address: Option<IpAddr>) -> Option<&HostRule> {
        let addresses = address.into_iter().chain(address.and_then(host::embedded));
        let mut spellings: Vec<Host> = addresses.map(Host::Address).collect();
        if address.is_some_and(|address| LOOPBACK.contains(&address)) {
            spellings.push(localhost());
        }
        let covers = |rule: &HostRule, host| rule.covers(host, target.port);
        let all = || spellings.iter().chain([&target.host]);
        self.blocked.iter().find(|rule| all().any(|host| covers(rule, host)))
    }

    /// A range allows addresses, and not every name that resolves into it: finding those out
    /// would let the command look up any name at all.
    fn entry(
        &self, target: &Endpoint, address: Option<IpAddr>,
    ) -> Result<Option<&HostRule>, HostRefusal<'_>> {
        let alias = match &target.host {
            Host::Address(own) => LOOPBACK.contains(own).then(localhost),
            Host::Name(name) => address.filter(|_| name == "localhost").map(Host::Address),
        };
        let allows = |rule: &&HostRule| {
            alias.iter().chain([&target.host]).any(|host| rule.matches(host, target.port))
        };
        self.allowed.iter().try_fold(None, |_, list| match list.rules.iter().find(allows) {
            None => Err(HostRefusal { reason: Reason::NotGranted, rule: None, source: list.limit }),
            rule => Ok(rule),
        })
    }
}

fn localhost() -> Host {
    Host::Name("localhost".into())
}

fn is_private(host: &Host) -> bool {
    matches!(host, Host::Name(name) if !name.contains('.'))
        || PRIVATE_DOMAINS.iter().any(|domain| host.is_within(domain))
}
