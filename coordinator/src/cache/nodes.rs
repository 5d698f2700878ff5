//! Where each node is, which are cordoned, and which are about to be taken away.
//!
//! Nodes are kept under the empty namespace. A coordinator that is limited to some namespaces has no right to see
//! nodes, and knows of none.

use std::time::Duration;

use drainwell_core::Time;

use super::read::node::{Interruption, NodeFacts};
use super::read::pod::PodFacts;
use super::read::{Facts, Object};
use super::{Store, WorkloadKey};
use crate::k8s::ObjectKind;

/// A node that is still there this long after its announced end has been reprieved.
const REPRIEVED_AFTER: Duration = Duration::from_secs(300);

impl Store {
    pub fn is_on_cordoned_node(&self, pod: &PodFacts) -> bool {
        self.node(&pod.pod.placement.node).is_some_and(|node| node.is_cordoned)
    }

    /// For [`Pod::was_uncordoned`](drainwell_core::Pod::was_uncordoned).
    pub fn was_uncordoned(&self, pod: &PodFacts) -> bool {
        pod.pod.eviction.cordoned && !self.node(&pod.pod.placement.node).is_some_and(|node| node.is_unschedulable)
    }

    pub fn node_ends(&self, pod: &PodFacts, now: Time) -> Option<Time> {
        self.node_ends.get(&*pod.pod.placement.node).copied().filter(|ends| now < *ends + REPRIEVED_AFTER)
    }

    pub(super) fn node(&self, name: &str) -> Option<&NodeFacts> {
        if let Facts::Node(node) = &self.namespace("").get(ObjectKind::Node, name)?.facts { Some(node) } else { None }
    }

    /// Notes the end that an object announces. A taint has no time, so one that a list brings may be of any age.
    pub(super) fn note_node_end(&mut self, object: &Object, listed: bool) {
        let (name, now) = (&object.object_version.name, self.clock.now());
        let (node, ends) = match &object.facts {
            Facts::Node(NodeFacts { notice: Some(notice), .. })
                if self.node(name).is_none_or(|old| old.notice.is_none()) =>
            {
                (name, if listed { now } else { now + *notice })
            }
            Facts::Interruption(Interruption { node, ends }) => (node, *ends),
            _ => return,
        };
        self.node_ends.retain(|_, ends| now < *ends + REPRIEVED_AFTER);
        self.node_ends.entry(node.clone()).and_modify(|known| *known = ends.min(*known)).or_insert(ends);
        self.touch_pods_on(node);
    }

    pub(super) fn touch_pods_on(&mut self, node: &str) {
        let is_there = |pod: &&Object| pod.pod().is_some_and(|facts| *facts.pod.placement.node == *node);
        for (namespace, objects) in self.namespaces.iter().filter(|_| self.tracks_changes) {
            let owners = objects.all(ObjectKind::Pod).filter(is_there).filter_map(|pod| objects.workload_of(pod));
            self.dirty.extend(owners.map(|(name, kind)| WorkloadKey::new(namespace, kind, &name)));
        }
    }
}
