//! When a pod may run `on-start`.

use std::time::Duration;

use crate::plan::context::Context;
use crate::{Cause, Pod};

/// An application may need a while before it can take the call.
const WARN_AFTER: Duration = Duration::from_secs(60);

/// `on-start` undoes a prepare that other pods may share, so it runs only in a pod that is known to stay.
pub(super) fn may_start(context: Context, pod: &Pod) -> bool {
    let Context { workload, desired, group, .. } = context;
    if !pod.is_open() || !desired.is_valid() {
        return false;
    }
    if group.is_cancelled() {
        return true;
    }
    // A scale-down that cannot begin yet has no departures, and is coming all the same.
    let is_condemned = workload.controller().is_condemned(pod, desired.requested_size.or(workload.replicas));
    let shares_with_a_leaver = pod.ordinal.is_some()
        && group
            .zones
            .iter()
            .flat_map(|zone| zone.departures.iter())
            .any(|departure| departure.cause == Cause::ScaleDown && departure.pod.ordinal == pod.ordinal);
    desired.departures.find(pod).is_none() && !is_condemned && !shares_with_a_leaver
}

pub(super) fn warning(context: Context) -> Option<String> {
    let mut failing = context.workload.active().filter_map(|pod| {
        let call =
            pod.last_call.as_ref().filter(|call| call.hook_request.start && call.at >= pod.created + WARN_AFTER)?;
        Some((pod, call.answer.as_ref().ok()?.hooks.start_problem.as_ref()?))
    });
    let (first, problem) = failing.next()?;
    Some(format!("not serving yet: {}; {problem}", super::naming(first, failing.count())))
}
