//! May this pod be evicted?
//!
//! Replicas answer evictions at the same time, so room in the zone budget that one of them sees is not yet its to give.
//! A pod goes only if it was released first, and a list of the group's pods that was begun after that shows room. Of two
//! pods that must not go together, one list at least then shows the other's release.

use std::time::Duration;

use super::{invalid, is_free};
use crate::plan::departures::Departures;
use crate::pod::Emptiness;
use crate::size::DesiredSize;
use crate::wait::HOW_TO_FORCE;
use crate::zone_budget::{Request, is_leaving_within_budget};
use crate::{Cause, DisruptionBudget, Lifecycle, Pod, Release, Time, Workload, ZoneBudget};

/// Longer than evicters pause between two tries.
const NEXT_TRY: Duration = Duration::from_secs(15);
const DRAINED_FIRST: &str = "it is drained first; keep retrying, and see kubectl get drains";

#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    Pass,
    /// It is released. A budget may still refuse it, so note the request, which keeps the release from lapsing.
    PassOnceNoted,
    /// No drain would help. The refusal is only noted for the Drain's status.
    Refuse(String),
    /// Noting the request starts the pod's drain, or keeps it going.
    RefuseAndNote(String),
    /// Only the zone budget is left. List the group's pods, and ask again with [`Zones::Listed`].
    ListZones,
    /// The zone budget has room. Note the request, so that the leader releases the pod, and then list and ask again.
    AwaitRoom(String),
}

/// Where the pods of a group's snapshots are from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zones {
    Cached,
    /// From the API server, after the evicted pod was read.
    Listed,
}

/// `pod` was read from the API server just now; `workload` is one of `group`.
pub fn eviction(pod: &Pod, workload: &Workload, group: &[Workload], zones: Zones, now: Time) -> Eviction {
    // A refusal would only take away the pod's SIGTERM and its drain on deletion.
    let is_last_chance = pod.deletion.node_ends.is_some_and(|ends| now + NEXT_TRY + pod.deletion.grace_period >= ends);
    if !workload.config.managed || workload.leaves_alone(pod) || is_last_chance {
        return Eviction::Pass;
    }
    let not_yet = |why: &str| format!("pod {} cannot be evicted yet: {why}", pod.name());
    let is_drained = pod.is_drained_on_eviction(workload.policy_of(pod), now) && pod.lifecycle == Lifecycle::Scheduled;
    match (obstacle(pod, workload, group, is_drained, now), zone_budget(pod, workload), zones) {
        (Some(why), _, _) if is_drained => Eviction::RefuseAndNote(not_yet(&why)),
        (Some(why), _, _) => Eviction::Refuse(not_yet(&why)),
        (None, None, _) if is_drained && pod.annotations.released.is_some() => Eviction::PassOnceNoted,
        (None, None, _) => Eviction::Pass,
        (None, Some(_), Zones::Cached) => Eviction::ListZones,
        (None, Some(budget), Zones::Listed) => match (lack_of_room(budget, pod, workload, group, now), pod.release()) {
            (Some(why), _) => Eviction::Refuse(not_yet(&why)),
            (None, Some(_)) => Eviction::PassOnceNoted,
            (None, None) => Eviction::AwaitRoom(not_yet(
                "it waits to be given room in the zone budget; keep retrying, and see kubectl get drains",
            )),
        },
    }
}

/// What keeps the pod, the zone budget aside.
fn obstacle(pod: &Pod, workload: &Workload, group: &[Workload], is_drained: bool, now: Time) -> Option<String> {
    // A pod that has run and is leaving waits for its release, which says whether it crashed in its drain.
    let is_empty = matches!(Emptiness::of(pod), Emptiness::Empty(_)) && !(pod.started && pod.annotations.is_leaving());
    // Where evictions are drained, the plan releases a forced pod, and raises the Warning.
    let is_forced = pod.annotations.force.is_some() && !is_drained;
    if is_free(pod) || is_empty || is_forced {
        None
    } else if let Some(problem) =
        workload.all_problems().first().filter(|_| workload.delay_despite_problems(pod).is_none())
    {
        Some(format!("{}; or {HOW_TO_FORCE}", invalid(workload, problem)))
    } else if let Some(DisruptionBudget { name, closed, .. }) = spent_budget(pod, workload) {
        Some(format!("PodDisruptionBudget {name} has no room with {closed} closed pods counted as down"))
    } else if is_drained || pod.is_draining_to_leave() || is_due_a_drain(pod, workload, group, now) {
        Some(DRAINED_FIRST.to_owned())
    } else {
        None
    }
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
fn is_due_a_drain(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> bool {
    let departures = Departures::of(workload, group, DesiredSize::of(workload, group), now);
    departures.find(pod).is_some_and(|departure| departure.delay.is_some())
}

/// The zone budget, if this pod's eviction would count against it.
fn zone_budget<'a>(pod: &Pod, workload: &'a Workload) -> Option<&'a ZoneBudget> {
    let is_given_up = pod.is_leaving_for(Cause::ScaleDown) && pod.release().is_some();
    let counts = pod.ready && pod.lifecycle == Lifecycle::Scheduled && !is_given_up;
    workload.config.policy.zone_budget.as_ref().filter(|_| counts)
}

fn lack_of_room(budget: &ZoneBudget, pod: &Pod, zone: &Workload, group: &[Workload], now: Time) -> Option<String> {
    if pod.release() == Some(Release::ZoneRoom) && is_due_a_drain(pod, zone, group, now) {
        return Some(DRAINED_FIRST.to_owned());
    }
    // The plan lets a released pod go before those that are only closed.
    let is_released = pod.release().is_some();
    let has_room = |other: &Pod| is_leaving_within_budget(other) && (other.release().is_some() || !is_released);
    let cause = if pod.is_leaving_for(Cause::Update) { Cause::Update } else { Cause::Eviction };
    let wait = budget.check(&Request { pod, cause, zone, group, has_room: &has_room, now }).err()?;
    Some(format!("it {wait}"))
}
