//! Whether a pod holds nothing. Such a pod is not waited for, or a crashing workload would block its own fix.
//!
//! Each answer needs evidence. A pod that merely cannot be read may hold anything.

use drainwell_protocol::status::Status;

use crate::{Endpoint, Pod, Release};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Emptiness {
    MayHoldData,
    /// It holds nothing, and goes with this release.
    Empty(Release),
    /// It never had work. It holds nothing unless one of its claims is older than itself.
    EmptyIfClaimsAreNew(Release),
}

impl Emptiness {
    pub fn of(pod: &Pod) -> Self {
        // An application that exits as its drain asks is drained, not broken, and still gets its delay and `on-seal`.
        if pod.is_running() || pod.exited_in_its_drain() {
            return Self::MayHoldData;
        }
        let release = if !pod.started {
            Release::NeverStarted
        } else if pod.no_writable_volume || has_never_been_up(pod) {
            Release::Empty
        } else if gate_passed_nothing(pod) {
            Release::NoWrites
        } else {
            return Self::MayHoldData;
        };
        if pod.no_writable_volume || pod.claims.is_empty() {
            Self::Empty(release)
        } else {
            Self::EmptyIfClaimsAreNew(release)
        }
    }
}

impl Pod {
    /// Its application is gone with all that it held, but may have handed some of its work to another container.
    pub(crate) fn has_only_other_containers_to_drain(&self) -> bool {
        let had_work = self.started && !self.never_ready;
        self.deletion.was_down && self.no_writable_volume && self.has_other_containers && had_work
    }
}

/// A pod that was never Ready may still have had work. A hash ring or a headless Service sends it writes, which only its
/// sidecar can tell of. An application may also fetch work, unless it has a gate or has never answered its check.
fn has_never_been_up(pod: &Pod) -> bool {
    let answer = answer_in_this_drain(pod);
    let has_taken_no_write = pod.endpoint != Endpoint::Sidecar || answer.is_some_and(|it| !it.has_passed_a_write);
    let has_fetched_no_work = if pod.hooks.has_check {
        answer.is_some_and(|status| status.hooks.unproven_check.is_some())
    } else {
        !pod.is_stopped_by_hooks_alone
    };
    pod.never_ready && has_taken_no_write && has_fetched_no_work
}

/// A sidecar that has lost its state takes itself for the pod's first.
fn gate_passed_nothing(pod: &Pod) -> bool {
    let says_so = answer_in_this_drain(pod).is_some_and(|status| status.no_writes);
    says_so && pod.volatile_sidecar_restarts == 0 && !pod.is_cancelled_by_hand()
}

/// Closing a pod raises its epoch, so a release on an earlier answer would lapse at once. Nor does an answer count if the
/// application has run again since.
fn answer_in_this_drain(pod: &Pod) -> Option<&Status> {
    pod.current_status().filter(|status| pod.annotations.is_leaving() && status.restarts >= pod.restarts)
}
