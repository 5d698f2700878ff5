//! Which nodes are cordoned. Uncordoning a node withdraws the requests to evict its pods.
//!
//! Only unschedulable nodes are watched, and they are kept under the empty namespace. A coordinator that is limited to
//! some namespaces has no right to see nodes, and finds none cordoned.

use super::Store;
use super::read::Facts;
use super::read::pod::PodFacts;
use crate::k8s::ObjectKind;

pub(super) const UNSCHEDULABLE: &str = "spec.unschedulable=true";

impl Store {
    pub fn is_on_cordoned_node(&self, pod: &PodFacts) -> bool {
        let node = self.namespace("").get(ObjectKind::Node, &pod.node);
        node.is_some_and(|node| node.facts == Facts::Node { is_cordoned: true })
    }

    /// For [`Pod::was_uncordoned`](drainwell_core::Pod::was_uncordoned).
    pub fn was_uncordoned(&self, pod: &PodFacts) -> bool {
        pod.pod.eviction.cordoned && self.namespace("").get(ObjectKind::Node, &pod.node).is_none()
    }
}
