//! What is signed along with a call to a sidecar.

use drainwell_core::{Plan, Step};
use drainwell_protocol::token::ExtraClaims;

use super::Leader;
use crate::cache::WorkloadKey;

impl Leader {
    /// Empty for a step that is not a call.
    pub(super) fn extra_claims(&mut self, key: &WorkloadKey, plan: &Plan, step: &Step) -> ExtraClaims {
        let mut extra_claims = ExtraClaims::default();
        let Some((pod, _)) = step.call() else { return extra_claims };
        let last_call = self.states.get(key).and_then(|state| state.last_calls.get(&pod.uid));
        let taken = last_call.and_then(|call| call.answer.as_ref().ok()).map_or(0, |status| status.extra_claims_number);
        // The time orders the calls of successive leaders, and the sidecar's own number makes up for a slow clock.
        extra_claims.number = self.now().0.max(taken.saturating_add(1));
        extra_claims.hooks = plan.hook_requests.get(&pod.uid).cloned().unwrap_or_default();
        if let Some(peers) = plan.peers.get(&pod.uid) {
            let (signer, store) = (self.executor.pods.signer(), self.executor.cache.lock());
            let objects = store.namespace(&key.namespace);
            let from = objects.pod(&pod.name).and_then(|closed| closed.ip);
            let peers = peers.iter().filter_map(|peer| self.passes.introduce(objects.pod(&peer.name)?, from?, &signer));
            extra_claims.peers = peers.collect();
        }
        extra_claims
    }
}
