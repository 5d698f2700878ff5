//! What Deployments and Rollouts share: each ReplicaSet's surplus, chosen once and kept.

use std::time::Duration;

use super::{Uncreated, spread};
use crate::departure::Deleter;
use crate::size::{DesiredSize, count};
use crate::{Cause, ObjectVersion, Pod, Size, Step, Time, Workload};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaSet {
    pub name: String,
    /// Argo's `rollouts-pod-template-hash`.
    pub hash: String,
    /// A Deployment's newest ReplicaSet has the highest.
    pub revision: u64,
    pub replicas: u32,
    /// Its `status.replicas`.
    pub counted: u32,
    /// Its `status.availableReplicas`.
    pub available: u32,
    /// Its controller has acted on the present spec.
    pub observed: bool,
    /// It belongs to one of a Rollout's Experiments. Its hash may be that of the stable or the canary ReplicaSet.
    pub is_experiment: bool,
    /// The size that its Rollout had when Argo last sized it.
    pub sized_for: Option<u32>,
    /// Why it cannot create a pod, from its condition `ReplicaFailure`.
    pub failure: Option<String>,
    /// What a write to it would assume.
    pub object_version: ObjectVersion,
}

/// The one ReplicaSet that a change of size would land on, or why there is none yet.
pub(super) type Settled<'a> = Result<&'a ReplicaSet, &'static str>;

/// `current` is the ReplicaSet that the workload is heading for.
pub(super) fn settled<'a>(sets: &[ReplicaSet], current: Option<&'a ReplicaSet>) -> Settled<'a> {
    let current = current.ok_or("no ReplicaSet has the sidecar yet")?;
    let is_alone = sets.iter().all(|set| set.name == current.name || set.replicas == 0);
    if is_alone { Ok(current) } else { Err("more than one ReplicaSet is in use") }
}

/// Whether any pod is outside the ReplicaSet that the workload is heading for.
pub(super) fn has_pending_update(workload: &Workload, current: Option<&ReplicaSet>) -> bool {
    workload.active().any(|pod| current.is_none_or(|set| pod.revision != set.name))
}

pub(super) fn scale_down_obstacle(settled: Settled) -> Option<String> {
    settled.err().map(|why| format!("the scale-down waits for one settled ReplicaSet: {why}"))
}

pub(super) fn lowest_safe_size(workload: &Workload, settled: Settled, is_released: &dyn Fn(&Pod) -> bool) -> u32 {
    match settled {
        // Until the ReplicaSet has the workload's size and has acted on it, more pods may be coming than can be counted.
        Ok(set) if workload.observed && set.observed && set.replicas == workload.replicas => {
            count(pods_of(workload, set).filter(|pod| !is_released(pod)))
        }
        _ => workload.replicas,
    }
}

pub(super) fn uncreated(workload: &Workload, sets: &[ReplicaSet]) -> Option<Uncreated> {
    let mut failing = sets.iter().filter_map(|set| Some((set, set.failure.as_ref()?)));
    let (set, why) = failing.find(|(set, _)| count(pods_of(workload, set)) < set.replicas)?;
    Some(Uncreated {
        message: format!("ReplicaSet {} cannot create a pod: {why}", set.name),
        nudge: Step::NudgeReplicaSet { set: set.object_version.clone() },
        patience: Duration::ZERO,
    })
}

pub(super) fn lag_their_pods(workload: &Workload, sets: &[ReplicaSet]) -> bool {
    sets.iter().any(|set| count(pods_of(workload, set)) > set.replicas.max(set.counted))
}

pub(super) fn has_no_surplus_beside(workload: &Workload, sets: &[ReplicaSet], pod: &Pod) -> bool {
    sets.iter().any(|set| set.name == pod.revision && count(pods_of(workload, set)) <= set.replicas)
}

fn pods_of<'a>(workload: &'a Workload, set: &ReplicaSet) -> impl Iterator<Item = &'a Pod> {
    workload.active().filter(move |pod| pod.revision == set.name)
}

/// A pod that its ReplicaSet has too many.
pub(super) struct Surplus<'a> {
    pub pod: &'a Pod,
    pub set: &'a ReplicaSet,
    /// The ReplicaSet's own size has been lowered past it. Otherwise only the declared size has.
    pub is_given_up: bool,
    /// The workload's size has just been lowered, so this may be that scale-down's surplus, in whichever ReplicaSet.
    follows_a_scale_down: bool,
}

impl Surplus<'_> {
    /// `looks_replaced` says that an update is taking pods from its ReplicaSet.
    pub fn cause(&self, workload: &Workload, looks_replaced: bool) -> Cause {
        // A pod that was closed for a scale-down stays a scale-down, whatever update comes after.
        if !looks_replaced || workload.replicas == 0 || self.pod.annotations.cause == Some(Cause::ScaleDown) {
            return Cause::ScaleDown;
        }
        // When in doubt about the cause, drain.
        if self.follows_a_scale_down && drains_only_scale_downs(workload) && !self.pod.is_leaving_for(Cause::Update) {
            return Cause::ScaleDown;
        }
        Cause::Update
    }

    /// The ReplicaSet may try other pods than the chosen one, so the coordinator deletes it. Before the ReplicaSet has
    /// seen its lower size, that would start a replacement.
    pub fn deleted_by(&self) -> Deleter {
        if self.is_given_up && self.set.observed { Deleter::Coordinator } else { Deleter::Requester }
    }
}

/// The surplus of all the workload's ReplicaSets. A declared size applies to the settled one.
pub(super) fn surplus<'a>(
    workload: &'a Workload,
    sets: &'a [ReplicaSet],
    settled: Settled,
    size: DesiredSize,
    now: Time,
) -> Vec<Surplus<'a>> {
    let was_larger = size_before_scale_down(workload, size) > workload.replicas;
    let outgrows_workload = |set: &ReplicaSet| count(pods_of(workload, set)) > workload.replicas;
    let mut surplus = Vec::new();
    for set in sets {
        let mut pods: Vec<_> = pods_of(workload, set).collect();
        let kept = if settled == Ok(set) { size.or(set.replicas) } else { set.replicas };
        let leaving = pods.len().saturating_sub(kept as usize);
        let given_up = pods.len().saturating_sub(set.replicas as usize);
        if leaving == 0 {
            continue;
        }
        // The earlier size may be on no record: it was a declared one that waited for the update to end, or it came and
        // went while the workload was Invalid or no leader ran. The pods still show it, since no update gives one
        // ReplicaSet more of them than the whole workload has. In hold mode, those that are marked for a scale-down
        // account for their own ReplicaSet's share of it.
        let is_hold = workload.config.policy.size == Size::Hold;
        let unaccounted = pods.iter().filter(|pod| !is_hold || pod.annotations.cause != Some(Cause::ScaleDown));
        let is_oversized = count(unaccounted) > workload.replicas;
        let is_another_oversized = sets.iter().filter(|other| other.name != set.name).any(outgrows_workload);
        let follows_a_scale_down = was_larger || is_oversized || is_another_oversized;
        spread::sort(&mut pods, &workload.config.spread_keys, now);
        for (index, pod) in pods.into_iter().take(leaving).enumerate() {
            surplus.push(Surplus { pod, set, is_given_up: index < given_up, follows_a_scale_down });
        }
    }
    surplus
}

/// Pods that came after the deletion do not count, since one of them may be the replacement. It is never an update,
/// since that takes only pods which were released for it.
pub(super) fn takes_away(workload: &Workload, pod: &Pod, size: u32) -> Option<Cause> {
    let is_older = |other: &&Pod| pod.deletion.deleted_at.is_none_or(|deleted_at| other.created < deleted_at);
    let stays = |other: &&Pod| !other.is_draining_to_leave() && other.revision == pod.revision;
    (count(workload.active().filter(is_older).filter(stays)) >= size).then_some(Cause::ScaleDown)
}

/// Whether a pod would go undrained if its scale-down were taken for an update.
pub(super) fn drains_only_scale_downs(workload: &Workload) -> bool {
    let policy = &workload.config.policy;
    policy.drains(Cause::ScaleDown) && !policy.drains(Cause::Update)
}

/// A ReplicaSet does not say why it shrank. In hold mode the Drain keeps the earlier size until a scale-down has closed
/// its pods. Under a declared size the history does, and anything below that size was written by someone else too.
fn size_before_scale_down(workload: &Workload, size: DesiredSize) -> u32 {
    let saved = workload.history.drain.map(|saved| saved.replicas);
    if workload.config.policy.size == Size::Hold {
        let recorded = workload.drain.as_ref().map(|drain| drain.replicas).or(saved);
        recorded.map_or_else(|| workload.greatest_recent_size(), |recorded| recorded.max(workload.size_to_record()))
    } else {
        size.or(workload.replicas).max(workload.history.applied.max(workload.history.peak).unwrap_or(0))
    }
}
