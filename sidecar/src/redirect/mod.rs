//! `intercept: redirect`: nftables rules that send connections from outside the pod to the sidecar's listeners.
//!
//! The image has no `nft`, so the rules go to the kernel over netlink. For each of IPv4 and IPv6 they are:
//!
//! ```text
//! table ip drainwell {
//!     chain prerouting {
//!         type nat hook prerouting priority -110
//!         tcp dport TARGET redirect to :LISTEN
//!     }
//! }
//! ```
//!
//! Connections made inside the pod, the sidecar's among them, are not translated at this hook.

mod netlink;

use std::io;

use netlink::{Attributes, Batch};

use crate::flags::Redirect;

const TABLE: &str = "drainwell";
const CHAIN: &str = "prerouting";
/// Ahead of the usual destination NAT at -100.
const PRIORITY: i32 = -110;

// From linux/netfilter.h and linux/netfilter/nf_tables.h, as are the attribute numbers below.
const IPV4: u8 = 2;
const IPV6: u8 = 10;
const NEW_TABLE: u16 = 0;
const DELETE_TABLE: u16 = 2;
const NEW_CHAIN: u16 = 3;
const NEW_RULE: u16 = 6;
const HOOK_PREROUTING: u32 = 0;
const META_L4PROTO: u32 = 16;
const TRANSPORT_HEADER: u32 = 2;
const EQUAL: u32 = 0;
const REGISTER: u32 = 1;
const TCP: u8 = 6;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot install the {family} redirect: {source}; it needs the NET_ADMIN capability and a kernel with nftables NAT"
)]
pub struct Error {
    family: &'static str,
    source: io::Error,
}

/// Replaces any earlier rules in one transaction, so running it again is harmless.
pub fn install(ports: &[Redirect]) -> Result<(), Error> {
    rules(IPV4, ports).commit().map_err(|source| Error { family: "IPv4", source })?;
    match rules(IPV6, ports).commit() {
        Err(source) if has_routable_ipv6() => return Err(Error { family: "IPv6", source }),
        Err(error) => tracing::warn!("no IPv6 redirect, which a pod with no IPv6 address does not need: {error}"),
        Ok(()) => {}
    }
    for Redirect { listen, target } in ports {
        tracing::info!("port {target} is redirected to {listen}");
    }
    Ok(())
}

fn rules(family: u8, ports: &[Redirect]) -> Batch {
    let table = Attributes::default().text(1, TABLE);
    let hook = Attributes::default().number(1, HOOK_PREROUTING).number(2, PRIORITY.cast_unsigned());
    let mut batch = Batch::new(family);
    // Creating the table first lets the delete succeed whether or not it was there.
    batch.add(NEW_TABLE, &table);
    batch.add(DELETE_TABLE, &table);
    batch.add(NEW_TABLE, &table);
    batch.add(NEW_CHAIN, &table.clone().text(3, CHAIN).nested(4, &hook).text(7, "nat"));
    for port in ports {
        batch.add(NEW_RULE, &table.clone().text(2, CHAIN).nested(4, &expressions(*port)));
    }
    batch
}

fn expressions(port: Redirect) -> Attributes {
    let new = Attributes::default;
    let equals = |bytes: &[u8]| new().number(1, REGISTER).number(2, EQUAL).nested(3, &new().bytes(1, bytes));
    let expressions = [
        ("meta", new().number(1, REGISTER).number(2, META_L4PROTO)),
        ("cmp", equals(&[TCP])),
        // The destination port: two bytes at offset two.
        ("payload", new().number(1, REGISTER).number(2, TRANSPORT_HEADER).number(3, 2).number(4, 2)),
        ("cmp", equals(&port.target.to_be_bytes())),
        ("immediate", new().number(1, REGISTER).nested(2, &new().bytes(1, &port.listen.to_be_bytes()))),
        ("redir", new().number(1, REGISTER)),
    ];
    expressions.iter().fold(new(), |list, (name, data)| list.nested(1, &new().text(1, name).nested(2, data)))
}

/// The fourth column of this file is an address's scope, and 00 is global.
fn has_routable_ipv6() -> bool {
    let addresses = std::fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
    addresses.lines().any(|line| line.split_whitespace().nth(3) == Some("00"))
}
