//! The update of a group of `OnDelete` StatefulSets: the coordinator deletes outdated pods, one zone at a time.

use super::stateful_set::StatefulSetController as Zone;
use crate::departure::{Deleter, Departure, Order};
use crate::size::{DesiredSize, count};
use crate::{Cause, Lifecycle, Pod, Step, Workload};

pub(super) fn departures<'a>(zone: &Zone<'a>, group: &[Workload]) -> Vec<Departure<'a>> {
    let policy = &zone.workload.config.policy;
    let departure = |pod: &'a Pod| Departure {
        order: Order::ZoneByZone,
        deleted_by: Deleter::Coordinator,
        ..Departure::new(pod, Cause::Update, policy)
    };
    down_already(zone, group).into_iter().chain(in_turn(zone, group)).map(departure).collect()
}

/// Under `max-unavailable`, an outdated pod that is not Ready waits for no turn, since the update may be its fix.
fn down_already<'a>(zone: &Zone<'a>, group: &[Workload]) -> Vec<&'a Pod> {
    if zone.workload.config.policy.update_limit.is_none() {
        return Vec::new();
    }
    let mut pods = due(zone, group);
    pods.retain(|pod| !pod.ready && (zone.workload.observed || is_begun(pod)));
    pods
}

/// The pods that are to be updated now, if it is this zone's turn.
fn in_turn<'a>(zone: &Zone<'a>, group: &[Workload]) -> Vec<&'a Pod> {
    let (workload, policy) = (zone.workload, &zone.workload.config.policy);
    let Some(updates) = policy.zone_updates() else { return Vec::new() };
    if zone_in_turn(group).is_none_or(|in_turn| in_turn.uid() != workload.uid()) {
        return Vec::new();
    }
    // While a revision may be about to change no update is begun, and none that is under way loses its clock.
    let may_begin = group.iter().all(|zone| zone.observed);
    let (mut begun, mut waiting): (Vec<_>, Vec<_>) = due(zone, group).into_iter().partition(|pod| is_begun(pod));
    begun.sort_by_key(|pod| pod.ordinal);
    waiting.sort_by_key(|pod| pod.ordinal);
    if !may_begin {
        waiting.clear();
    }

    // A pod whose update has begun takes its own place in the room, so it is not counted against it as well.
    let available = zone.in_range().filter(|pod| pod.ready || is_begun(pod) && zone.spec.is_outdated(pod));
    let unavailable = workload.replicas.saturating_sub(count(available));
    let room = updates.max_unavailable.of(workload.replicas).saturating_sub(unavailable);
    begun.into_iter().chain(waiting).take(room as usize).collect()
}

/// Makes the update revision the current one. Under `OnDelete` nothing else does, and alerts compare the two.
pub(super) fn finish(zone: &Zone) -> Option<Step> {
    let Zone { workload, spec } = *zone;
    if workload.config.policy.zone_updates().is_none() || spec.current_revision == spec.update_revision {
        return None;
    }
    let updated = count(workload.active().filter(|pod| pod.ready && !spec.is_outdated(pod)));
    let is_done = workload.observed && updated == workload.replicas && updated == count(&workload.pods);
    is_done.then(|| Step::FinishUpdate {
        workload: workload.object_version.clone(),
        revision: spec.update_revision.clone(),
    })
}

/// The only zone with a pod down; if there is none, the first that has pods to update.
fn zone_in_turn(group: &[Workload]) -> Option<&Workload> {
    let mut zones = Vec::new();
    for workload in group {
        // A zone that updates by itself could have pods down at any time.
        workload.config.policy.zone_updates()?;
        zones.push(Zone { workload, spec: workload.ordinals()? });
    }
    let down: Vec<_> = zones.iter().filter(|zone| has_pod_down(zone)).collect();
    match down[..] {
        [] => {
            let outdated = zones.iter().filter(|zone| !due(zone, group).is_empty());
            outdated.map(|zone| zone.workload).min_by_key(|workload| workload.name())
        }
        [only] => Some(only.workload),
        _ => None,
    }
}

/// A pod that a scale-down is taking away counts until it is gone.
fn has_pod_down(zone: &Zone) -> bool {
    let workload = zone.workload;
    let is_going = |pod: &Pod| pod.lifecycle == Lifecycle::Terminating || workload.is_removing(pod);
    count(zone.in_range().filter(|pod| pod.ready && !is_begun(pod))) < workload.replicas
        || workload.pods.iter().any(is_going)
}

/// The pods to update. One that a scale-down is draining is left to finish, and holds no update up.
fn due<'a>(zone: &Zone<'a>, group: &[Workload]) -> Vec<&'a Pod> {
    let (workload, policy) = (zone.workload, &zone.workload.config.policy);
    if policy.zone_updates().is_none_or(|updates| updates.paused) {
        return Vec::new();
    }
    let size = match policy.scale_down_ban() {
        Some(_) => workload.replicas,
        None => DesiredSize::of(workload, group).or(workload.replicas),
    };
    zone.in_range()
        .filter(|pod| zone.spec.is_outdated(pod) && zone.spec.keeps(size, pod) && !workload.leaves_alone(pod))
        .collect()
}

fn is_begun(pod: &Pod) -> bool {
    pod.is_leaving_for(Cause::Update)
}
