//! A Deployment: the surplus of its newest ReplicaSet leaves for a scale-down, and that of the others for an update.

use super::replica_set::{self, ReplicaSet, Settled, Surplus};
use super::{Controller, Uncreated};
use crate::departure::Departure;
use crate::size::DesiredSize;
use crate::{Cause, Pod, Time, Workload};

pub(super) struct DeploymentController<'a> {
    pub workload: &'a Workload,
    pub sets: &'a [ReplicaSet],
}

impl<'a> Controller<'a> for DeploymentController<'a> {
    fn departures(&self, size: DesiredSize, _group: &[Workload], now: Time) -> Vec<Departure<'a>> {
        let mut surplus = replica_set::surplus(self.workload, self.sets, self.settled(), size, now);
        if self.is_recreating() && !self.workload.observed {
            // It may as well be a size that was raised from 0, and that the controller has yet to pass on.
            surplus.retain(|surplus| surplus.pod.annotations.is_leaving());
        }
        surplus.iter().map(|surplus| self.departure(surplus)).collect()
    }

    fn lowest_safe_size(&self, is_released: &dyn Fn(&Pod) -> bool) -> u32 {
        replica_set::lowest_safe_size(self.workload, self.settled(), is_released)
    }

    fn has_pending_update(&self) -> bool {
        self.is_recreating() || replica_set::has_pending_update(self.workload, self.newest())
    }

    fn needs_earlier_size(&self) -> bool {
        replica_set::drains_only_scale_downs(self.workload)
    }

    fn takes_away(&self, pod: &Pod, size: u32) -> Option<Cause> {
        replica_set::takes_away(self.workload, pod, size)
    }

    fn is_superseded(&self, pod: &Pod) -> bool {
        self.newest().is_some_and(|set| set.name != pod.revision)
    }

    fn pool_of<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        Some(&pod.revision)
    }

    /// Under `Recreate` the new ReplicaSet is made only once the old one's pods are gone.
    fn is_recreating(&self) -> bool {
        let is_emptied = self.workload.replicas > 0 && self.newest().is_some_and(|set| set.replicas == 0);
        self.workload.config.policy.recreates && is_emptied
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
}

impl<'a> DeploymentController<'a> {
    fn newest(&self) -> Option<&'a ReplicaSet> {
        self.sets.iter().max_by_key(|set| set.revision)
    }

    fn settled(&self) -> Settled<'a> {
        if self.is_recreating() {
            Err("an update is under way")
        } else {
            replica_set::settled(self.sets, self.newest())
        }
    }

    fn departure(&self, surplus: &Surplus<'a>) -> Departure<'a> {
        let cause = surplus.cause(self.workload, self.is_recreating() || self.newest() != Some(surplus.set));
        Departure {
            deleted_by: surplus.deleted_by(),
            ..Departure::new(surplus.pod, cause, &self.workload.config.policy)
        }
    }
}
