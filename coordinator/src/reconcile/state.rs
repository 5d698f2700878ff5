//! What the leader remembers of a workload between plans. All of it can be found again after a restart.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use drainwell_core::{History, LastCall, OptIn, Time, VolumeClaims, Workload};

use super::Executor;
use crate::cache::WorkloadKey;
use crate::cache::discovery::DiscoveryCache;
use crate::cache::read;
use crate::cache::reflector::Reflector;
use crate::cache::scale_source::SourceWatch;
use crate::drain::DrainStatus;

#[derive(Default)]
pub(super) struct WorkloadState {
    /// The workload's.
    pub uid: String,
    pub history: History,
    /// By pod UID.
    pub last_calls: HashMap<String, LastCall>,
    /// By pod UID, the restarts of each sidecar that may have lost its state in one.
    sidecar_restarts: HashMap<String, u32>,
    /// With the [`claims_basis`] from before they were read.
    pub claims: Option<(u64, VolumeClaims)>,
    pub namespace_is_going: bool,
    /// By this leader.
    pub was_read_live: bool,
    /// Since when the Drain's status has differed from the plan.
    pub status_outdated_since: Option<Time>,
    pub wake: Option<Time>,
    source_watch: Option<SourceWatch>,
    unlabelled: Vec<Reflector>,
    /// The first plan waits for the pods without Drainwell's label.
    awaits_all_pods: bool,
}

impl WorkloadState {
    pub fn new(workload: &Workload, status: Option<&DrainStatus>) -> Self {
        let history = History { is_unreached: true, ..status.map(read::related::history).unwrap_or_default() };
        let awaits_all_pods = workload.may_have_unlabelled_pods();
        Self { uid: workload.object_version.uid.clone(), history, awaits_all_pods, ..Self::default() }
    }

    /// Adds what is remembered to a snapshot.
    pub fn recall(&mut self, workload: &mut Workload) {
        let mut last_calls = std::mem::take(&mut self.last_calls);
        let restarts_before = std::mem::take(&mut self.sidecar_restarts);
        for pod in workload.pods.iter_mut().chain(&mut workload.former_pods) {
            if pod.volatile_sidecar_restarts > 0 {
                self.sidecar_restarts.insert(pod.object_version.uid.clone(), pod.volatile_sidecar_restarts);
                // What it said before, such as that it is sealed, may no longer be so.
                if restarts_before.get(&pod.object_version.uid) != Some(&pod.volatile_sidecar_restarts) {
                    continue;
                }
            }
            if let Some((uid, last_call)) = last_calls.remove_entry(&pod.object_version.uid) {
                pod.last_call = Some(last_call.clone());
                self.last_calls.insert(uid, last_call);
            }
        }
        self.claims.take_if(|(basis, _)| *basis != claims_basis(workload));
        workload.claims = self.claims.as_ref().map(|(_, claims)| claims.clone());
        workload.history = self.history;
        workload.is_deleted |= self.namespace_is_going;
    }

    /// Takes over the watch of a deleted workload's pods, whose ends have yet to be reported.
    pub fn after(mut self, deleted: Option<Self>) -> Self {
        self.unlabelled = deleted.map(|state| state.unlabelled).unwrap_or_default();
        self
    }

    /// Asked before the snapshot is made, so that a yes covers all that the snapshot holds.
    pub fn has_all_pods(&self) -> bool {
        !self.unlabelled.is_empty() && self.unlabelled.iter().all(Reflector::is_synced)
    }

    /// Starts the watches without which the workload cannot be planned, and says whether they have all answered.
    pub fn is_informed(
        &mut self,
        executor: &Executor,
        discovery: &DiscoveryCache,
        key: &WorkloadKey,
        workload: &Workload,
    ) -> bool {
        let policy = &workload.config.policy;
        let source = policy.size.source().filter(|source| !source.is_drain());
        if self.source_watch.as_ref().map(|source_watch| &source_watch.source) != source {
            self.source_watch = None;
            self.source_watch =
                source.map(|source| SourceWatch::start(&executor.api, &executor.cache, discovery, key, source));
        }
        self.awaits_all_pods &= !workload.all_pods;
        // Without them, such a workload would seem to have no pods, or no update under way.
        let needs_all_pods =
            self.awaits_all_pods || policy.grafana.direct || workload.config.opt_in == OptIn::Withdrawn;
        if needs_all_pods {
            self.watch_unlabelled(executor, key, true);
        }
        (source.is_none() || workload.source.is_some()) && (!needs_all_pods || workload.all_pods)
    }

    pub fn watch_unlabelled(&mut self, executor: &Executor, key: &WorkloadKey, needed: bool) {
        if !needed {
            self.unlabelled.clear();
        } else if self.unlabelled.is_empty() {
            let store = executor.cache.lock();
            let objects = store.namespace(&key.namespace);
            let Some(selector) = objects.workload(key.kind, &key.name).map(|it| objects.selector(it).clone()) else {
                return;
            };
            drop(store);
            self.unlabelled = Reflector::unlabelled(&executor.api, &executor.cache, key, &selector);
        }
    }
}

/// Changes whenever the StatefulSet controller may have made a claim or changed its owner.
pub(super) fn claims_basis(workload: &Workload) -> u64 {
    let mut hasher = DefaultHasher::new();
    (
        workload.replicas,
        workload.observed,
        workload.ordinals().map(|layout| layout.start),
        &workload.object_version.version,
    )
        .hash(&mut hasher);
    for pod in &workload.pods {
        pod.object_version.uid.hash(&mut hasher);
    }
    hasher.finish()
}
