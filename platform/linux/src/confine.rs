//! Giving up privileges for good. Nothing here allocates.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use rustix::thread::{CapabilitiesSecureBits as Bits, CapabilitySet, CapabilitySets};

use crate::error::{Result, Step};
use crate::seccomp;

/// The Landlock ABI that can scope abstract sockets and signals: Linux 6.12.
const SCOPES_SINCE: libc::c_long = 6;
const QUERY_VERSION: u32 = 1;
const SCOPE_SOCKETS_AND_SIGNALS: u64 = 0b11;

/// Whether a command can share the host's network without reaching its abstract sockets.
pub fn can_scope_sockets() -> bool {
    // SAFETY: this form of the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, QUERY_VERSION) >= SCOPES_SINCE }
}

/// Takes no filesystem rights: they would pre-empt the view's log, and forbid nested sandboxes.
fn scope() -> nix::Result<()> {
    let (files, network) = (0, 0);
    let ruleset: [u64; 3] = [files, network, SCOPE_SOCKETS_AND_SIGNALS];
    // SAFETY: the array has the layout of `landlock_ruleset_attr`, and the descriptor is new.
    unsafe {
        let size = size_of_val(&ruleset);
        let fd = libc::syscall(libc::SYS_landlock_create_ruleset, &ruleset, size, 0);
        let fd = OwnedFd::from_raw_fd(Errno::result(fd)? as i32);
        Errno::result(libc::syscall(libc::SYS_landlock_restrict_self, fd.as_raw_fd(), 0)).map(drop)
    }
}

fn drop_capabilities() -> rustix::io::Result<()> {
    // Root would otherwise get them back at the next `execve`.
    rustix::thread::set_capabilities_secure_bits(Bits::NO_ROOT | Bits::NO_ROOT_LOCKED)?;
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match rustix::thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)
}

/// Confines this process and all that it starts.
pub(crate) fn confine(filter: &[libc::sock_filter], shares_network: bool) -> Result<()> {
    nix::sys::prctl::set_no_new_privs().step("set no_new_privs")?;
    drop_capabilities().step("drop capabilities")?;
    if shares_network || can_scope_sockets() {
        scope().step("scope abstract sockets with Landlock")?;
    }
    seccomp::install(filter).step("install the seccomp filter")
}
