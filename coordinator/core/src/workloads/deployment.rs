//! A Deployment: the surplus of its newest ReplicaSet leaves for a scale-down, and that of the others for an update.

use super::Controller;
use super::replica_set::{self, ReplicaSet, Settled, Surplus};
use crate::departure::Departure;
use crate::size::DesiredSize;
use crate::{Cause, Pod, Time, Workload};

pub(super) struct DeploymentController<'a> {
    pub workload: &'a Workload,
    pub sets: &'a [ReplicaSet],
}

impl<'a> Controller<'a> for DeploymentController<'a> {
    fn departures(&self, size: DesiredSize, _group: &[Workload], now: Time) -> Vec<Departure<'a>> {
        let surplus = replica_set::surplus(self.workload, self.sets, self.settled(), size, now);
        surplus.iter().map(|surplus| self.departure(surplus)).collect()
    }

    fn lowest_safe_size(&self, is_released: &dyn Fn(&Pod) -> bool) -> u32 {
        replica_set::lowest_safe_size(self.workload, self.settled(), is_released)
    }

    fn has_pending_update(&self) -> bool {
        replica_set::has_pending_update(self.workload, self.newest())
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

    fn scale_down_obstacle(&self) -> Option<String> {
        replica_set::scale_down_obstacle(self.settled())
    }
}

impl<'a> DeploymentController<'a> {
    fn newest(&self) -> Option<&'a ReplicaSet> {
        self.sets.iter().max_by_key(|set| set.revision)
    }

    fn settled(&self) -> Settled<'a> {
        replica_set::settled(self.sets, self.newest())
    }

    fn departure(&self, surplus: &Surplus<'a>) -> Departure<'a> {
        let cause = surplus.cause(self.workload, self.newest() != Some(surplus.set));
        Departure {
            deleted_by: surplus.deleted_by(),
            ..Departure::new(surplus.pod, cause, &self.workload.config.policy)
        }
    }
}
