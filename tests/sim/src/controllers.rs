//! Kubernetes' StatefulSet, Deployment and ReplicaSet controllers, which act on caches of their own.

use drainwell_core::Life;

use crate::Count;
use crate::objects::{Cluster, Pod, ReplicaSet, View, Workload, key, number_of, zone_of};
use crate::scenario::{Shape, Volumes};
use crate::store::Entry;
use crate::world::{Event, World};

const FIRST_RETRY: u64 = 2000;

pub struct Controllers {
    pub view: View,
    retry_at: u64,
    backoff: u64,
    /// The ReplicaSet controller waits until it has seen its own writes, up to this version.
    expects: usize,
    next_serial: u32,
}

impl Controllers {
    pub fn new(view: View) -> Self {
        Self { view, retry_at: u64::MAX, backoff: FIRST_RETRY, expects: 0, next_serial: 10 }
    }

    pub fn due(&self, cluster: &Cluster) -> u64 {
        self.retry_at.min(self.view.due(cluster))
    }
}

impl World {
    pub fn run_controllers(&mut self) {
        let controllers = &mut self.controllers;
        let changed = controllers.view.follow(&self.cluster, self.now);
        controllers.backoff = if changed { FIRST_RETRY } else { controllers.backoff * 2 };
        controllers.retry_at = u64::MAX;
        for zone in 0..self.scenario.zones {
            let view = &self.controllers.view;
            let workload = view.workloads.objects[zone as usize].value.clone();
            let pods: Vec<_> = view.pods.objects.iter().filter(|pod| zone_of(pod.key) == zone).cloned().collect();
            match self.scenario.shape {
                Shape::StatefulSet { ordered, .. } => self.sync_stateful_set(zone, &workload, &pods, ordered),
                Shape::Deployment => {
                    self.sync_deployment(zone, &workload, &pods);
                    self.sync_replica_sets(zone, &pods);
                }
            }
            self.cluster.workloads.edit(zone, self.now, |status| {
                (status.observed_generation, status.update_revision) = (workload.generation, workload.template);
            });
        }
    }

    fn delete(&mut self, key: u32) {
        if self.strikes(self.scenario.odds.late_delete) {
            self.tally.add(Count::LateDeletes);
            let late = self.rng.u64(100..10_000);
            self.after(late, Event::LateDelete(key));
        } else if self.admit_delete(key) {
            return;
        }
        self.controllers.retry_at = self.now + self.controllers.backoff;
    }

    fn sync_stateful_set(&mut self, zone: u32, spec: &Workload, pods: &[Entry<Pod>], ordered: bool) {
        let mut condemned: Vec<_> = pods.iter().filter(|pod| !spec.keeps(pod.key)).collect();
        condemned.sort_by_key(|pod| pod.key);
        for pod in &condemned {
            self.set_claim_owner(pod.key, Some(pod.uid));
        }
        let kept = key(zone, spec.start)..key(zone, spec.start + spec.replicas);
        let pod_at = |key| pods.iter().find(|pod| pod.key == key);
        for key in kept.clone() {
            let pod = pod_at(key);
            match pod.map(|pod| pod.life) {
                None => self.create_pod(key, spec.template),
                Some(Life::Finished) => self.delete(key),
                Some(Life::Scheduled | Life::Unscheduled | Life::Terminating) => {}
            }
            if ordered && !pod.is_some_and(|pod| pod.is_ready()) {
                return;
            }
            if pod.is_some_and(|pod| pod.is_active()) {
                self.set_claim_owner(key, None);
            }
        }
        let first_unready = condemned.iter().find(|pod| !pod.is_ready()).map(|pod| pod.key);
        for pod in condemned.iter().rev().take(if ordered { 1 } else { usize::MAX }) {
            let waits = ordered && pod.is_active() && !pod.ready && first_unready != Some(pod.key);
            if pod.life != Life::Terminating && !waits {
                self.delete(pod.key);
            }
        }
        if condemned.iter().any(|pod| ordered || pod.is_active()) {
            return;
        }
        let next = kept.rev().map(pod_at).find(|pod| !pod.is_some_and(|p| p.is_ready() && p.template == spec.template));
        if let Some(pod) = next.flatten().filter(|pod| pod.is_active() && pod.template != spec.template) {
            self.delete(pod.key);
        }
    }

    fn set_claim_owner(&mut self, key: u32, owner: Option<usize>) {
        if self.scenario.volumes() == Volumes::Deleted {
            self.cluster.claims.edit(key, self.now, |claim| claim.owner = owner);
        }
    }

    /// A rolling update with `maxSurge: 1` and `maxUnavailable: 0`. Its writes are conditional, so it sees true sizes.
    fn sync_deployment(&mut self, zone: u32, spec: &Workload, pods: &[Entry<Pod>]) {
        let (sets, now, newest) = (&mut self.cluster.sets, self.now, key(zone, spec.template));
        let old = || sets.objects.iter().filter(|set| zone_of(set.key) == zone && set.key != newest);
        let (old_total, top) = (old().map(|set| set.replicas).sum::<u32>(), old().map(|set| set.revision).max());
        let oldest = old().filter(|set| set.replicas > 0).min_by_key(|set| set.revision).map(|set| set.key);
        let mut new = sets.get(newest).map_or_else(ReplicaSet::default, |set| set.value.clone());
        let replicas = new.replicas.max((spec.replicas + 1).saturating_sub(old_total)).min(spec.replicas);
        new.generation += u32::from(replicas != new.replicas);
        (new.replicas, new.revision) = (replicas, new.revision.max(top.unwrap_or(0) + 1));
        sets.put(newest, new, now);

        let ready = pods.iter().filter(|pod| pod.template == spec.template && pod.is_ready());
        let ready = ready.fold(0, |count, _| count + 1).min(replicas);
        let spare = (old_total + ready).saturating_sub(spec.replicas);
        if let Some(oldest) = oldest.filter(|_| spare > 0) {
            sets.edit(oldest, now, |set| {
                (set.replicas, set.generation) = (set.replicas.saturating_sub(spare), set.generation + 1);
            });
        }
    }

    fn sync_replica_sets(&mut self, zone: u32, pods: &[Entry<Pod>]) {
        let sets = self.controllers.view.sets.objects.iter().filter(|set| zone_of(set.key) == zone);
        for set in sets.cloned().collect::<Vec<_>>() {
            // It reports the generation as observed even while its expectations keep it from acting.
            if self.controllers.view.pods.version >= self.controllers.expects {
                let before = self.cluster.pods.version();
                self.size_replica_set(&set, pods);
                if self.cluster.pods.version() > before {
                    self.controllers.expects = self.cluster.pods.version();
                }
            }
            self.cluster.sets.edit(set.key, self.now, |status| status.observed_generation = set.generation);
        }
    }

    fn size_replica_set(&mut self, set: &Entry<ReplicaSet>, pods: &[Entry<Pod>]) {
        let template = number_of(set.key);
        let mut own: Vec<_> = pods.iter().filter(|pod| pod.template == template && pod.is_active()).collect();
        for _ in own.len()..set.replicas as usize {
            self.controllers.next_serial += 1;
            self.create_pod(key(zone_of(set.key), self.controllers.next_serial), template);
        }
        let surplus = own.len().saturating_sub(set.replicas as usize);
        if surplus > 0 {
            // A leaving pod has the lowest deletion cost, which counts only after scheduling and readiness.
            self.rng.shuffle(&mut own);
            own.sort_by_key(|pod| (pod.life != Life::Unscheduled, pod.ready, !pod.marks.is_leaving()));
            own[..surplus].iter().for_each(|pod| self.delete(pod.key));
        }
    }
}
