//! What is signed along with a call to a sidecar.

use drainwell_core::{Plan, Step};
use drainwell_protocol::token::{Attachment, Peer};

use super::Leader;
use crate::cache::WorkloadKey;

impl Leader {
    /// Empty for a step that is not a call.
    pub(super) fn attachment(&self, key: &WorkloadKey, plan: &Plan, step: &Step) -> Attachment {
        let mut attachment = Attachment::default();
        let Step::Call { pod, .. } = step else { return attachment };
        let last_call = self.states.get(key).and_then(|state| state.contacts.get(&pod.uid));
        let taken = last_call.and_then(|call| call.answer.as_ref().ok()).map_or(0, |status| status.attachment);
        // The time orders the calls of successive leaders, and the sidecar's own number makes up for a slow clock.
        attachment.number = self.now().0.max(taken.saturating_add(1));
        attachment.hooks = plan.orders.get(&pod.uid).cloned().unwrap_or_default();
        if let Some(peers) = plan.peers.get(&pod.uid) {
            let store = self.executor.cache.lock();
            let ip = |name| store.namespace(&key.namespace).pod(name)?.ip;
            let peers =
                peers.iter().filter_map(|peer| Some(Peer { uid: peer.uid.clone(), ip: ip(&peer.name)?, pass: None }));
            attachment.peers = peers.collect();
        }
        attachment
    }
}
