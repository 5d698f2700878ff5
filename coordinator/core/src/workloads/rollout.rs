//! An Argo Rollout. Argo resizes its ReplicaSets when it likes, and compares their counts of available pods exactly.

use drainwell_protocol::keys;

use super::replica_set::{self, ReplicaSet, Settled, Surplus};
use super::{Controller, Stall, Uncreated};
use crate::config::{Description, Strategy};
use crate::departure::{Departure, Readiness};
use crate::size::DesiredSize;
use crate::{Cause, Pod, Step, Time, Workload};

/// The annotation in which Argo notes the Rollout's size on each ReplicaSet that it sizes.
pub const SIZED_FOR: &str = "rollout.argoproj.io/desired-replicas";

/// Where a Rollout stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollout {
    pub stable_hash: String,
    pub current_hash: String,
    /// Blue-green: the hash behind the active Service.
    pub active_hash: Option<String>,
    pub aborted: bool,
    pub paused: bool,
}

impl Rollout {
    fn has_canary(&self) -> bool {
        self.current_hash != self.stable_hash
    }
}

pub(super) struct RolloutController<'a> {
    pub workload: &'a Workload,
    pub sets: &'a [ReplicaSet],
    pub status: &'a Rollout,
}

impl<'a> Controller<'a> for RolloutController<'a> {
    fn departures(&self, size: DesiredSize, _group: &[Workload], now: Time) -> Vec<Departure<'a>> {
        let surplus = replica_set::surplus(self.workload, self.sets, self.settled(), size, now);
        surplus.iter().map(|surplus| self.departure(surplus)).collect()
    }

    fn lowest_safe_size(&self, is_released: &dyn Fn(&Pod) -> bool) -> u32 {
        replica_set::lowest_safe_size(self.workload, self.settled(), is_released)
    }

    fn has_pending_update(&self) -> bool {
        replica_set::has_pending_update(self.workload, self.target())
    }

    fn needs_earlier_size(&self) -> bool {
        replica_set::drains_only_scale_downs(self.workload)
    }

    fn takes_away(&self, pod: &Pod, size: u32) -> Option<Cause> {
        replica_set::takes_away(self.workload, pod, size)
    }

    fn pool_of<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        Some(&pod.revision)
    }

    fn has_no_surplus_beside(&self, pod: &Pod) -> bool {
        replica_set::has_no_surplus_beside(self.workload, self.sets, pod)
    }

    fn lags_its_pods(&self) -> bool {
        replica_set::lag_their_pods(self.workload, self.sets)
    }

    fn uncreated(&self) -> Option<Uncreated> {
        replica_set::uncreated(self.workload, self.sets)
    }

    fn scale_down_obstacle(&self) -> Option<String> {
        replica_set::scale_down_obstacle(self.settled())
    }

    /// Argo's Services each lead to one ReplicaSet, so a pod of another is no stand-in for one that is still in use.
    fn can_stand_in(&self, departure: &Departure, other: &Pod) -> bool {
        let is_experiment = self.sets.iter().any(|set| set.is_experiment && set.name == departure.pod.revision);
        let is_in_use = departure.readiness == Readiness::Kept && !is_experiment;
        !is_in_use || other.revision == departure.pod.revision
    }

    /// Argo does nothing but resize until every ReplicaSet with pods is sized for the Rollout's present size. Before 1.7.2
    /// it passes over the stable one once the active Service has left it, and so never gets further. Later versions
    /// resize the stable one first, so they do not leave it behind the new one.
    ///
    /// Once freed, the old versions end the post-promotion analysis and count it as passed, unless the new ReplicaSet has
    /// exactly the Rollout's size available. Until it has, Argo is better left waiting.
    fn stall(&self) -> Option<Stall> {
        let (status, size) = (self.status, self.workload.replicas);
        let has_switched = status.active_hash.as_ref().is_some_and(|active| *active != status.stable_hash);
        let (stable, new) = (self.with_hash(&status.stable_hash)?, self.with_hash(&status.current_hash)?);
        let has_resized = self.workload.observed && new.sized_for == Some(size);
        let is_left_behind = stable.replicas > 0 && stable.sized_for.is_some_and(|earlier| earlier != size);
        let is_safe_to_free = status.aborted || new.available == size;
        (has_switched && has_resized && is_left_behind && is_safe_to_free).then(|| Stall {
            message: format!(
                "Argo left the stable ReplicaSet {} at {} replicas instead of {size}, which stalls both promotion and \
                 abort until its spec.replicas and its annotation {SIZED_FOR} are set to {size}; upgrade Argo Rollouts \
                 to 1.7.2 or later",
                stable.name, stable.replicas
            ),
            repair: Step::ResizeStable { set: stable.object_version.clone(), replicas: size },
        })
    }
}

impl<'a> RolloutController<'a> {
    fn with_hash(&self, hash: &str) -> Option<&'a ReplicaSet> {
        self.sets.iter().find(|set| set.hash == hash && !set.is_experiment)
    }

    /// The ReplicaSet that the Rollout is heading for.
    fn target(&self) -> Option<&'a ReplicaSet> {
        self.with_hash(if self.status.aborted { &self.status.stable_hash } else { &self.status.current_hash })
    }

    fn settled(&self) -> Settled<'a> {
        if self.status.paused {
            Err("the Rollout is paused")
        } else if self.status.has_canary() && !self.status.aborted {
            Err("an update is under way")
        } else {
            replica_set::settled(self.sets, self.target())
        }
    }

    fn departure(&self, surplus: &Surplus<'a>) -> Departure<'a> {
        let policy = &self.workload.config.policy;
        let cause = surplus.cause(self.workload, self.looks_replaced(surplus));
        let mut departure =
            Departure { deleted_by: surplus.deleted_by(), ..Departure::new(surplus.pod, cause, policy) };
        if surplus.is_given_up {
            departure.readiness = Readiness::Withdrawn;
        }
        let is_canary = self.status.has_canary() && self.with_hash(&self.status.current_hash) == Some(surplus.set);
        if is_canary && cause == Cause::Update && !policy.retry_window.is_zero() {
            // A retry shrinks the canary to its first step before it grows again, so this outlasts the abort itself.
            departure.delay = departure.delay.max(Some(policy.retry_window));
        }
        departure
    }

    /// Argo keeps several ReplicaSets at full size at once, and only a scale-down leaves a surplus in those.
    fn looks_replaced(&self, surplus: &Surplus) -> bool {
        if self.settled() == Ok(surplus.set) {
            return false;
        }
        if surplus.set.is_experiment {
            // It is part of an update, and yet nothing takes its pods' place. So it is drained if either cause is.
            return self.workload.config.policy.drains(Cause::Update);
        }
        // A size that was raised again may not have reached the ReplicaSet yet.
        let full_size = surplus.set.sized_for.unwrap_or(u32::MAX).min(self.workload.replicas);
        surplus.set.replicas < full_size || surplus.pod.annotations.cause == Some(Cause::Update)
    }
}

/// A Rollout, with the pod template of the Deployment that its `workloadRef` names as its own.
pub fn with_template(rollout: &Description, deployment: &Description) -> Description {
    let Description { template, ports, containers, network, spread_keys, .. } = deployment.clone();
    Description { template, ports, containers, network, spread_keys, ..rollout.clone() }
}

/// That Deployment, whose own pods Argo scales away. They drain by the Rollout's policy where the Deployment has none,
/// and always in hold mode, since Argo's writes to its size must stand.
pub fn as_template(deployment: &Description, rollout: &Description) -> Description {
    let mut joined = Description { strategy: Strategy::Rolling, ..deployment.clone() };
    for (key, value) in rollout.workload.annotations.iter().filter(|(key, _)| keys::POLICY.contains(&key.as_str())) {
        joined.workload.annotations.entry(key.clone()).or_insert_with(|| value.clone());
    }
    for key in [
        keys::REPLICAS,
        keys::REPLICAS_FROM,
        keys::DIRECT_SCALE,
        keys::RETRY_WINDOW,
        keys::GROUP,
        keys::GROUP_GAP,
        keys::GROUP_ORDER,
    ] {
        joined.workload.annotations.remove(key);
        joined.template.annotations.remove(key);
    }
    joined
}
