//! Has the zone budget room for an eviction that nothing else holds back?
//!
//! Replicas answer evictions at the same time, so room that one of them sees is not yet its to give. A pod goes only
//! if it was released first, and a list of the group's pods that was begun after that shows room. Of two pods that
//! must not go together, one list at least then shows the other's release.

use super::eviction::is_due_a_drain;
use crate::zone_budget::{Request, is_leaving_within_budget};
use crate::{Cause, Lifecycle, Pod, Time, Workload};

#[derive(Clone, Debug, PartialEq)]
pub enum ZoneRoom {
    /// The pod is released, and may go.
    Reserved,
    /// There is room. Note the request, so that the leader releases the pod, and ask again.
    Free,
    /// Why there is none.
    Full(String),
}

/// Whether [`zone_room`] must be asked before this pod is evicted.
pub fn needs_zone_room(pod: &Pod, workload: &Workload) -> bool {
    let is_given_up = pod.is_leaving_for(Cause::ScaleDown) && pod.release().is_some();
    workload.config.policy.zone_budget.is_some() && pod.ready && pod.lifecycle == Lifecycle::Scheduled && !is_given_up
}

/// `pod` was read from the API server just now, and the pods of `group` after it. `workload` is one of `group`.
pub fn zone_room(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> ZoneRoom {
    let Some(budget) = &workload.config.policy.zone_budget else { return ZoneRoom::Reserved };
    let full = |why: &str| ZoneRoom::Full(format!("pod {} cannot be evicted yet: it {why}", pod.name()));
    if pod.has_only_zone_room() && is_due_a_drain(pod, workload, group, now) {
        return full("is drained first; keep retrying, and see kubectl get drains");
    }
    // The plan lets a released pod go before those that are only closed.
    let is_released = pod.release().is_some();
    let has_room = |other: &Pod| is_leaving_within_budget(other) && (other.release().is_some() || !is_released);
    let cause = if pod.is_leaving_for(Cause::Update) { Cause::Update } else { Cause::Eviction };
    match budget.check(&Request { pod, cause, zone: workload, group, has_room: &has_room, now }) {
        Ok(()) if is_released => ZoneRoom::Reserved,
        Ok(()) => ZoneRoom::Free,
        Err(wait) => full(&wait.to_string()),
    }
}
