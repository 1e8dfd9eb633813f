//! The network's side of the flags and settings.

use super::Request;
use crate::policy::network::NetworkPolicy;
use crate::settings::{List, Sources, Switch};
use crate::{Error, Result};

/// Gives the open network, and stops a launch that asks for less.
pub(super) fn resolve(request: &Request, sources: &Sources) -> Result<NetworkPolicy> {
    let flagged = request.no_network
        || request.no_local_network
        || !(request.allow_host.is_empty() && request.block_host.is_empty());
    let off = [Switch::AllowOutbound, Switch::AllowLocalNetwork].map(|key| !sources.switch(key).on);
    let listed = [List::AllowedHosts, List::BlockedHosts]
        .map(|list| sources.lists(list).any(|(_, items)| !items.is_empty()));
    if flagged || off.contains(&true) || listed.contains(&true) {
        return Err(Error::new("this build cannot restrict the network"));
    }
    Ok(NetworkPolicy::default())
}
