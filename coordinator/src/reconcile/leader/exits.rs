//! Gives each pod that has ended its outcome.

use std::collections::BTreeMap;

use drainwell_core::{Endpoint, Pod, verdict};

use super::Leader;
use crate::cache::WorkloadKey;
use crate::status::Subject;

impl Leader {
    /// Comes before the next plan, which no longer has these pods.
    pub(super) fn report_exits(&self, exits: Vec<(WorkloadKey, Pod)>) {
        let mut by_workload: BTreeMap<WorkloadKey, Vec<Pod>> = BTreeMap::new();
        for (key, pod) in exits {
            by_workload.entry(key).or_default().push(pod);
        }
        for (key, pods) in &by_workload {
            self.report_exits_of(key, pods);
        }
    }

    fn report_exits_of(&self, key: &WorkloadKey, pods: &[Pod]) {
        let workload = self.executor.cache.lock().snapshot(key).map(|snapshot| snapshot.workload);
        let state = self.states.get(key);
        for pod in pods {
            let was_leaving = state.is_some_and(|state| state.undrained.contains(&pod.seen.uid));
            let was_managed = pod.endpoint == Endpoint::Sidecar || pod.marks.ingest.is_some();
            let (subject, exit) = match &workload {
                Some(workload) if workload.config.managed || state.is_some() => {
                    (Subject::new(key, workload), verdict::exit(pod, workload, was_leaving))
                }
                None if was_managed => (Subject::gone(key), verdict::exit_without_workload(pod, was_leaving)),
                Some(_) | None => continue,
            };
            self.reporter.exit(&subject, &pod.seen.name, &pod.seen.uid, exit);
        }
    }
}
