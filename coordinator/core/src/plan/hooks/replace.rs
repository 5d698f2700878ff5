//! `on-cancel: replace`: a pod that cannot be reopened finishes its drain, and makes room for a new one.

use crate::departure::{Deleter, Departure};
use crate::size::DesiredSize;
use crate::{Cause, Pod, Time, Wait, Workload};

/// Keeps each such pod departing once the reason for its drain is gone, or has been cancelled.
pub(in crate::plan) fn add<'a>(workload: &'a Workload, group: &[Workload], found: &mut Vec<Departure<'a>>, now: Time) {
    let is_cancelled = group.iter().any(|zone| zone.drain.as_ref().is_some_and(|drain| drain.cancelled));
    for pod in workload.active().filter(|pod| pod.must_be_replaced()) {
        let is_this = |departure: &Departure| departure.pod.uid() == pod.uid();
        if is_cancelled && comes_back(workload, group, pod, now) {
            found.retain(|departure| !is_this(departure));
        }
        if !found.iter().any(is_this) {
            found.push(replacement(workload, pod));
        }
    }
}

/// If `spec.replicas` itself has given the pod up, deleting it would finish the scale-down that was cancelled.
fn comes_back(workload: &Workload, group: &[Workload], pod: &Pod, now: Time) -> bool {
    let unwanted = workload.controller().departures(DesiredSize::Hold, group, now);
    !unwanted.iter().any(|departure| departure.cause == Cause::ScaleDown && departure.pod.uid() == pod.uid())
}

fn replacement<'a>(workload: &Workload, pod: &'a Pod) -> Departure<'a> {
    let policy = workload.policy_of(pod);
    // A surplus pod may have become its claims' owner, and they would be deleted with it.
    let mut claims = workload.claims.iter().flat_map(|claims| &claims.list);
    let owns_a_claim = claims.any(|claim| claim.owner_pod.as_deref() == Some(pod.uid()));
    Departure {
        delay: Some(policy.delay),
        deleted_by: Deleter::Coordinator,
        obstacle: owns_a_claim.then_some(Wait::Claims),
        is_replacement: true,
        ..Departure::new(pod, Cause::Update, policy)
    }
}
