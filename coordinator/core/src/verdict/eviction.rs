//! May this pod be evicted?

use drainwell_protocol::keys;

use super::{invalid, is_free};
use crate::emptiness::Emptiness;
use crate::plan::departures::Departures;
use crate::size::DesiredSize;
use crate::{Cause, Lifecycle, Pod, Time, Workload};

#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    /// Why not yet; `None` lets it through.
    pub refusal: Option<String>,
    /// Note the request on the pod, which starts its drain or keeps it going.
    pub note: bool,
}

/// `pod` was read from the API server just now; `workload` is one of `group`.
pub fn eviction(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> Eviction {
    let policy = &workload.config.policy;
    let note = workload.config.managed && policy.drains(Cause::Eviction) && pod.life == Lifecycle::Scheduled;
    // A pod that has run and is leaving waits for its release, or it would be reported as lost.
    let is_empty = matches!(Emptiness::of(pod), Emptiness::Empty(_)) && !(pod.started && pod.marks.is_leaving());
    if !workload.config.managed || is_free(pod) || is_empty || pod.marks.force.is_some() && !note {
        // A budget may still refuse it, and the release must not lapse meanwhile.
        return Eviction { refusal: None, note: note && pod.marks.released.is_some() };
    }
    let departures = Departures::of(workload, group, DesiredSize::of(workload, group), now);
    let departs = departures.find(pod).is_some_and(|departure| departure.delay.is_some());
    let covers = |budget: &&crate::DisruptionBudget| pod.ready && budget.covers(pod.name());
    let spent =
        workload.budgets.iter().filter(covers).find(|budget| budget.closed > 0 && budget.allowed <= budget.closed);
    let why = if let Some(problem) = workload.all_problems().first() {
        Some(format!("{}; or annotate the pod {}=<reason>", invalid(workload, problem), keys::FORCE_REMOVE))
    } else if let Some(budget) = spent.filter(|_| pod.is_open()) {
        Some(format!(
            "PodDisruptionBudget {} has no room with {} closed pods counted as down",
            budget.name, budget.closed
        ))
    } else if note || departs || pod.marks.is_leaving() {
        Some("it is drained first; keep retrying, and see kubectl get drains".to_owned())
    } else {
        None
    };
    Eviction { refusal: why.map(|why| format!("pod {} cannot be evicted yet: {why}", pod.seen.name)), note }
}
