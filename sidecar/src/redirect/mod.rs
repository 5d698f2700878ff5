//! `intercept: redirect`: nftables rules that put the sidecar in the path, and show the application who is calling.
//!
//! The image has no `nft`, so the rules go to the kernel over netlink. For each address POD of the pod they are:
//!
//! ```text
//! table ip drainwell {
//!     chain prerouting {
//!         type nat hook prerouting priority -90
//!         tcp dport TARGET redirect to :LISTEN
//!         tcp dport BYPASS redirect to :TARGET
//!     }
//!     chain output {
//!         type nat hook output priority -110
//!         tcp dport 0 ip ttl TAG dnat to POD:TARGET
//!         tcp dport TARGET ip daddr POD ip saddr != POD dnat to POD:LISTEN
//!         tcp dport TARGET ip daddr POD meta skuid MESH-USER dnat to POD:LISTEN
//!         tcp dport BYPASS ip daddr POD dnat to POD:TARGET
//!     }
//!     chain postrouting {
//!         type nat hook postrouting priority 90
//!         tcp dport TARGET ct original proto-dst 0 snat to ct original ip daddr
//!     }
//! }
//! ```
//!
//! **The client's address.** To reach the application, the sidecar connects to its *client's* address at port 0. The
//! kernel turns that connection round, so that it goes to the application and comes from the client. This takes no
//! capability and no table of ours. Nothing can listen on port 0, so without the rules the sidecar reaches nobody.
//! The port is spent, so the time to live says which of the application's ports is meant: see [`tag`].
//!
//! **Meshes** take inbound connections at priority -100, ahead of us, and apply their policy. What their proxy then
//! delivers inside the pod is gated in the output chain. The pod's own connections, such as hooks, are left alone.

mod netlink;
mod rule;

use std::io;
use std::net::IpAddr;

use drainwell_protocol::spec::{PortPair, RedirectSpec};
use rule::{Chain, Rule, Table};

use crate::application::{TURNING_PORT, tag};
use crate::flags::Redirect;

const PREROUTING: Chain = Chain { name: "prerouting", hook: 0, priority: -90 };
/// Ahead of a mesh, which would take the sidecar's connection to a client's address for one that leaves the pod.
const OUTPUT: Chain = Chain { name: "output", hook: 3, priority: -110 };
const POSTROUTING: Chain = Chain { name: "postrouting", hook: 4, priority: 90 };

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot redirect the ports of {pod}: {source}; that needs the NET_ADMIN capability and a kernel with nftables NAT, \
     and drainwell.dev/intercept: port needs neither"
)]
pub struct Error {
    pod: IpAddr,
    source: io::Error,
}

/// Replaces any earlier rules in one transaction for each address, so running it again is harmless.
pub fn install(redirect: &Redirect) -> Result<(), Error> {
    for &pod in &redirect.pod_ip.0 {
        rules(pod, &redirect.spec).commit().map_err(|source| Error { pod, source })?;
    }
    for PortPair { from, to } in &redirect.spec.ports {
        tracing::info!("port {to} is redirected to {from}");
    }
    Ok(())
}

fn rules(pod: IpAddr, redirect: &RedirectSpec) -> Table {
    let mut table = Table::replacing("drainwell", pod, &[PREROUTING, OUTPUT, POSTROUTING]);
    let to_port = |port| Rule::tcp_to_port(pod, port);
    for &PortPair { from: listen, to: target } in &redirect.ports {
        table.add(&PREROUTING, to_port(target).redirect(listen));

        let tag = tag(target, redirect.ports.iter().map(|pair| pair.to));
        table.add(&OUTPUT, to_port(TURNING_PORT).with_time_to_live(tag).send_to_pod(target));
        table.add(&POSTROUTING, to_port(target).first_sent_to_port(TURNING_PORT).come_from_first_destination());

        // Istio's sidecar delivers from 127.0.0.6 or ::6, and its ztunnel from the client's address.
        table.add(&OUTPUT, to_port(target).bound_for_pod().not_sent_from_pod().send_to_pod(listen));
        if let Some(user) = redirect.mesh_user {
            table.add(&OUTPUT, to_port(target).bound_for_pod().sent_by_user(user).send_to_pod(listen));
        }
    }
    for &PortPair { from: bypass, to: target } in &redirect.bypass {
        table.add(&PREROUTING, to_port(bypass).redirect(target));
        table.add(&OUTPUT, to_port(bypass).bound_for_pod().send_to_pod(target));
    }
    table
}
