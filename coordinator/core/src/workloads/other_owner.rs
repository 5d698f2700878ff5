//! The pods of any other owner: a DaemonSet, a Job, a custom resource, or none at all.
//!
//! The owner is never read, so nothing is known of its size or its updates. A pod leaves only when it is asked for,
//! and has a policy of its own. The pods of one owner share a Drain, and count against each other's limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Controller;
use crate::departure::Departure;
use crate::size::DesiredSize;
use crate::{Cause, Pod, Policy, Problem, Time, Workload, WorkloadConfig};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtherOwner {
    /// What each pod's annotations say, by its UID. See [`WorkloadConfig::of_pod`].
    pub configs: BTreeMap<String, Arc<WorkloadConfig>>,
}

impl OtherOwner {
    /// The configuration of all these pods together. It has each problem and warning once, with a pod that has it.
    pub fn config<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> WorkloadConfig {
        let policy = Policy { drain_on: vec![Cause::Eviction], ..Policy::default() };
        let mut all = WorkloadConfig { managed: true, policy, ..WorkloadConfig::default() };
        for pod in pods.into_iter().filter(|pod| pod.is_active()) {
            let Some(own) = self.configs.get(pod.uid()) else { continue };
            for Problem { key, message } in &own.problems {
                if all.problems.iter().all(|known| known.key != *key) {
                    let message = format!("{message} (on the pod {}; only its own annotations count)", pod.name());
                    all.problems.push(Problem { key: key.clone(), message });
                }
            }
            for warning in &own.warnings {
                if !all.warnings.contains(warning) {
                    all.warnings.push(warning.clone());
                }
            }
        }
        all
    }
}

pub(super) struct OtherController<'a> {
    pub workload: &'a Workload,
}

impl<'a> Controller<'a> for OtherController<'a> {
    fn departures(&self, _size: DesiredSize, _group: &[Workload], now: Time) -> Vec<Departure<'a>> {
        let asked_for = self.workload.active().filter(|pod| pod.is_wanted_by_daemon_set(now));
        asked_for.map(|pod| Departure::new(pod, Cause::Update, self.workload.policy_of(pod))).collect()
    }

    fn lowest_safe_size(&self, _is_released: &dyn Fn(&Pod) -> bool) -> u32 {
        self.workload.replicas
    }

    fn counts_surplus(&self) -> bool {
        false
    }

    fn has_size(&self) -> bool {
        false
    }
}
