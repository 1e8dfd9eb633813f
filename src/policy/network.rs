//! Which hosts a command may reach.

use serde::{Deserialize, Serialize};

/// The network side of a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkPolicy {
    /// Whether public addresses may be reached.
    pub allow_outbound: bool,
    /// Whether the host's loopback, link-local and private addresses may be reached.
    pub allow_local_network: bool,
}

impl Default for NetworkPolicy {
    fn default() -> Self {
        Self { allow_outbound: true, allow_local_network: true }
    }
}
