//! Gives each pod that has ended its outcome.

use std::collections::BTreeMap;

use drainwell_core::{Endpoint, Pod, verdict};
use drainwell_protocol::token::{Action, Claims, ExtraClaims};

use super::Leader;
use crate::cache::WorkloadKey;
use crate::status::Subject;

impl Leader {
    /// Comes before the next plan, which no longer has these pods.
    pub(super) fn report_exits(&mut self, exits: Vec<(WorkloadKey, Pod)>) {
        while self.notices.try_join_next().is_some() {}
        let mut by_workload: BTreeMap<WorkloadKey, Vec<Pod>> = BTreeMap::new();
        for (key, pod) in exits {
            by_workload.entry(key).or_default().push(pod);
        }
        for (key, pods) in &by_workload {
            for pod in pods {
                self.notify(key, pod);
            }
            self.report_exits_of(key, pods);
        }
    }

    /// Tries once. A sidecar that does not hear it still drains, or does so needlessly.
    fn notify(&mut self, key: &WorkloadKey, pod: &Pod) {
        let mut extra_claims = ExtraClaims::default();
        extra_claims.hooks.terminating = pod.terminating_notice();
        if extra_claims.hooks.is_empty() {
            return;
        }
        // Below the epoch of any drain, so that the call itself changes nothing.
        let uid = pod.object_version.uid.clone();
        let claims = Claims { uid, epoch: 0, action: Action::Status, delay_ms: 0, restarts: 0, held: false };
        let (executor, key, pod) = (self.executor.clone(), key.clone(), pod.object_version.clone());
        self.notices.spawn(async move {
            if let Err(why) = executor.pods.call(&executor.cache, &key, &pod, &claims, Some(&extra_claims)).await {
                tracing::debug!(workload = %key, pod = pod.name, why, "cannot tell a pod that it is terminating");
            }
        });
    }

    fn report_exits_of(&mut self, key: &WorkloadKey, pods: &[Pod]) {
        let workload = self.executor.cache.lock().snapshot(key).map(|snapshot| snapshot.workload);
        let state = self.states.get(key);
        for pod in pods {
            let was_leaving = self.due_on_deletion.remove(&pod.object_version.uid)
                || state.is_some_and(|state| state.undrained.contains(&pod.object_version.uid));
            if pod.awaits_deletion_outcome() {
                if was_leaving || pod.is_due_a_drain_on_deletion() {
                    self.due_on_deletion.insert(pod.object_version.uid.clone());
                }
                continue;
            }
            let was_managed = pod.endpoint == Endpoint::Sidecar || pod.annotations.ingest.is_some();
            let (subject, exit) = match &workload {
                Some(workload) if workload.config.managed || state.is_some() => {
                    (Subject::new(key, workload), verdict::exit(pod, workload, was_leaving))
                }
                None if was_managed => (Subject::gone(key), verdict::exit_without_workload(pod, was_leaving)),
                Some(_) | None => continue,
            };
            self.reporter.exit(&subject, &pod.object_version.name, &pod.object_version.uid, exit);
        }
    }
}
