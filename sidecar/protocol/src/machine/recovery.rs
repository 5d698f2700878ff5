//! What a sidecar makes of its pod's `epoch` annotation, which outlives the saved state.

use super::Machine;
use super::stored::Phase;

impl Machine {
    /// Takes the annotation as the sidecar finds it when it starts, or 0 if there is none.
    ///
    /// A draining pod whose state is lost starts closed, with a new clock and no seal.
    pub fn with_pod_epoch(mut self, epoch: u64) -> Self {
        let is_draining = !epoch.is_multiple_of(2);
        if epoch <= self.state.epoch {
            return self;
        }
        // After a drain on deletion the pod is about to reopen, which is wrong if a drain has been asked for since.
        if is_draining && (!self.found_state || self.disk.closed_by_deletion) {
            self.state.epoch = epoch;
            self.state.prepared = true;
            self.trusts_pod_epoch = true;
            self.turn_to(Phase::Finishing);
        } else if !self.found_state && self.lost.is_none() {
            self.state.epoch = epoch;
        }
        self
    }

    /// Whether the pod is closed on the word of the annotation alone.
    pub fn follows_pod_epoch(&self) -> bool {
        self.trusts_pod_epoch
    }

    /// Takes a later reading. The kubelet's copy lags, so the first may have shown a drain that was already cancelled,
    /// and the coordinator would not call such a pod again.
    pub fn follow_pod_epoch(&mut self, epoch: u64) {
        let may_reopen = !self.options.irreversible && !self.is_being_deleted();
        if self.trusts_pod_epoch && epoch > self.state.epoch && epoch.is_multiple_of(2) && may_reopen {
            self.trusts_pod_epoch = false;
            self.state.epoch = epoch;
            self.cancel();
        }
    }
}
