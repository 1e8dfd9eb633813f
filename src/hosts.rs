//! The verdict for a host, once its name has been looked up.

use std::net::IpAddr;

use crate::audit::{Denial, Op};
use crate::dial;
use crate::policy::Access;
use crate::policy::network::{Endpoint, Host, HostRefusal, HostRule, NetworkPolicy};
use crate::text::{quote, show};

/// The entry that allows a host, if there is an allow list, or the denial that it would get.
pub type HostVerdict<'p> = Result<Option<&'p HostRule>, Box<Denial>>;

/// What the proxy would say to `target`. Looks its name up if that matters, and dials nothing.
pub fn check<'p>(policy: &'p NetworkPolicy, target: &Endpoint) -> HostVerdict<'p> {
    let by_name = by_name(policy, target)?;
    let matters = policy.judges_addresses() || target.host.known_addresses().is_some();
    match matters.then(|| dial::lookup_blocking(&target.host)) {
        Some(Ok(found)) => {
            let permitted = permitted(policy, target, &found)?;
            Ok(policy.judge(target, permitted.first().copied()).unwrap_or(by_name))
        }
        _ => Ok(by_name),
    }
}

/// Whether `target` may be looked up.
pub fn by_name<'p>(policy: &'p NetworkPolicy, target: &Endpoint) -> HostVerdict<'p> {
    match target.host.known_addresses() {
        Some(_) => Ok(None),
        None => policy.judge(target, None).map_err(|refusal| denial(target, None, refusal)),
    }
}

/// Those of the addresses of `target` that may be dialled, unless all are refused.
pub fn permitted(
    policy: &NetworkPolicy, target: &Endpoint, found: &[IpAddr],
) -> Result<Vec<IpAddr>, Box<Denial>> {
    let (mut permitted, mut refused) = (Vec::new(), None);
    for &address in found {
        match policy.judge(target, Some(address)) {
            Ok(_) => permitted.push(address),
            Err(refusal) => _ = refused.get_or_insert((address, refusal)),
        }
    }
    match refused {
        Some((address, refusal)) if permitted.is_empty() => {
            Err(denial(target, Some(address), refusal))
        }
        _ => Ok(permitted),
    }
}

/// Why `target` got `denial`, with the flag that allows it if there is one.
pub fn explain(target: &Endpoint, denial: &Denial) -> String {
    let detail = denial.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    match (&denial.rule, denial.source) {
        (Some(rule), Some(by)) => format!("denied by {} ({}){detail}", show(rule), by.label()),
        (_, Some(by)) => format!("not among the hosts that {} allow", by.label()),
        (_, None) => format!("not granted; allow with --allow-host {}", quote(&target.to_rule())),
    }
}

fn denial(target: &Endpoint, address: Option<IpAddr>, refusal: HostRefusal) -> Box<Denial> {
    let looked_up = address.filter(|_| matches!(target.host, Host::Name(_)));
    Box::new(Denial {
        pid: 0,
        program: String::new(),
        op: Op::Connect,
        access: Access::Connect,
        path: target.to_string().into(),
        via: None,
        reason: refusal.reason,
        rule: refusal.rule.map(str::to_owned),
        source: refusal.source,
        detail: looked_up.filter(|_| refusal.rule.is_some()).map(|at| format!("it is at {at}")),
    })
}
