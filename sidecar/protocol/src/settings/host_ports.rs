//! The sidecar's ports in a pod with `hostNetwork`, which shares them with every other pod of its node.
//!
//! Applications on one node already differ in their ports, so the sidecar's are derived from those. Every pod of a
//! workload then has the same listeners, as forwarding needs. They lie above Linux's ephemeral ports and the NodePorts.

use super::{ContainerPort, Settings};
use crate::ADMIN_PORT;

const LISTENERS: u16 = 61000;
const APIS: u16 = 63300;
/// A prime, so that ports which differ by a round number do not meet.
const SPAN: u16 = 2203;

/// Where to start looking for a listener for this port of the application.
pub(super) fn first_listener(target: u16) -> u16 {
    LISTENERS + target % SPAN
}

impl Settings {
    /// The port of the sidecar's API. `seed` sets apart the pods with `hostNetwork` that have no port at all.
    pub fn admin_port(&self, declared: &[ContainerPort], seed: u16) -> u16 {
        if !self.host_network {
            return ADMIN_PORT;
        }
        let gated = self.ports.iter().flat_map(|gated| [gated.listen, gated.target]);
        let called = self.hooks.ports().map(|(_, port)| port);
        let used: Vec<_> = gated.chain(declared.iter().map(|declared| declared.port)).chain(called).collect();
        let start = used.first().unwrap_or(&seed) % SPAN;
        let mut candidates = (start..start + SPAN).map(|offset| APIS + offset % SPAN);
        candidates.find(|port| !used.contains(port)).unwrap_or(ADMIN_PORT)
    }
}
