//! May this pod be evicted?

use super::{invalid, is_free};
use crate::plan::departures::Departures;
use crate::pod::Emptiness;
use crate::size::DesiredSize;
use crate::wait::HOW_TO_FORCE;
use crate::{DisruptionBudget, Lifecycle, Pod, Time, Workload};

#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    /// Why not yet; `None` lets it through.
    pub refusal: Option<String>,
    /// Note the request on the pod, which starts its drain or keeps it going.
    pub note: bool,
}

/// `pod` was read from the API server just now; `workload` is one of `group`.
pub fn eviction(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> Eviction {
    let config = &workload.config;
    let is_drained = config.managed
        && pod.is_drained_on_eviction(workload.policy_of(pod), now)
        && pod.lifecycle == Lifecycle::Scheduled;
    // A pod that has run and is leaving waits for its release, or it would be reported as lost.
    let is_empty = matches!(Emptiness::of(pod), Emptiness::Empty(_)) && !(pod.started && pod.annotations.is_leaving());
    // Where evictions are drained, the plan releases a forced pod, and raises the Warning.
    let is_forced = pod.annotations.force.is_some() && !is_drained;
    if !config.managed || is_free(pod) || is_empty || is_forced {
        // A budget may still refuse it, and the release must not lapse meanwhile.
        return Eviction { refusal: None, note: is_drained && pod.annotations.released.is_some() };
    }
    let why = if let Some(problem) = workload.all_problems().first() {
        format!("{}; or {HOW_TO_FORCE}", invalid(workload, problem))
    } else if let Some(DisruptionBudget { name, closed, .. }) = spent_budget(pod, workload) {
        format!("PodDisruptionBudget {name} has no room with {closed} closed pods counted as down")
    } else if is_drained || pod.is_draining_to_leave() || is_due_a_drain(pod, workload, group, now) {
        "it is drained first; keep retrying, and see kubectl get drains".to_owned()
    } else {
        return Eviction { refusal: None, note: false };
    };
    Eviction { refusal: Some(format!("pod {} cannot be evicted yet: {why}", pod.name())), note: is_drained }
}

/// A budget over this serving pod that has room only because Kubernetes counts closed pods as healthy.
fn spent_budget<'a>(pod: &Pod, workload: &'a Workload) -> Option<&'a DisruptionBudget> {
    if !pod.ready || !pod.is_open() {
        return None;
    }
    let is_spent = |budget: &DisruptionBudget| budget.closed > 0 && budget.allowed <= budget.closed;
    workload.budgets.iter().find(|budget| budget.covers(pod.name()) && is_spent(budget))
}

/// It is wanted gone for a cause that is drained, although it has not been closed yet.
pub(super) fn is_due_a_drain(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> bool {
    let departures = Departures::of(workload, group, DesiredSize::of(workload, group), now);
    departures.find(pod).is_some_and(|departure| departure.delay.is_some())
}
