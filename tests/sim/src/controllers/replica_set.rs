//! The ReplicaSet controller, and the writes with which a Deployment's or a Rollout's resizes a ReplicaSet.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::{Value, json};

use super::Pass;
use crate::api::{Kind, Object, Objects, Writer, number};
use crate::world::{Sim, World};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Why a ReplicaSet is resized.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    /// Its workload's size has changed.
    Scaling,
    Update,
}

impl Sim {
    /// `seen_pods` is how many changes of pods the cache holds.
    pub(super) async fn sync_replica_sets(&self, zone: usize, cache: &Objects, seen_pods: usize) -> Pass {
        let passes = cache.in_zone(Kind::ReplicaSet, zone).map(|set| async move {
            let pods =
                cache.in_zone(Kind::Pod, zone).filter(|pod| pod.owner_uid() == Some(set.uid()) && pod.is_active());
            let pods: Vec<_> = pods.collect();
            let (replicas, available) = (pods.len(), pods.iter().filter(|pod| pod.is_ready()).count());
            let may_act = self.lock().controllers.expectations.get(&set.name).is_none_or(|count| seen_pods >= *count);
            let pass = if may_act { self.manage_replicas(set, pods).await } else { Pass::Done };
            // It reports the generation as observed even while its expectations keep it from acting.
            let mut status =
                json!({"observedGeneration": set.generation(), "replicas": replicas, "availableReplicas": available});
            let failure =
                json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "refused"});
            let cannot_create = pass == Pass::Failed && replicas < set.replicas();
            status["conditions"] = if cannot_create { json!([failure]) } else { json!([]) };
            let mut world = self.lock();
            if world.still_exists(set) {
                world.edit_status(Kind::ReplicaSet, &set.name, &Writer::Controller, &status);
            }
            pass
        });
        if join_all(passes).await.contains(&Pass::Failed) { Pass::Failed } else { Pass::Done }
    }

    async fn manage_replicas(&self, set: &Object, mut pods: Vec<&Arc<Object>>) -> Pass {
        let creations = (pods.len()..set.replicas()).map(|others| async move {
            let pod = self.lock().new_pod_of(set);
            if !self.create_pod(pod).await {
                return Pass::Failed;
            }
            let mut world = self.lock();
            if world.get(Kind::ReplicaSet, &set.name).is_some_and(|stored| stored.replicas() <= others) {
                world.truth.note_late_replacement(set);
            }
            Pass::Done
        });
        let mut passes = join_all(creations).await;
        let surplus = pods.len().saturating_sub(set.replicas());
        if surplus > 0 {
            self.lock().rng.shuffle(&mut pods);
            pods.sort_by_key(|pod| {
                let cost = pod.annotation(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
                (pod.is_scheduled(), pod.status("phase") == "Running", pod.is_ready(), cost)
            });
            passes = join_all(pods[..surplus].iter().map(|pod| self.delete(pod))).await;
        }
        if passes.contains(&Pass::Done) {
            let mut world = self.lock();
            let changes = world.store.changes[Kind::Pod].len();
            world.controllers.expectations.insert(set.name.clone(), changes);
        }
        if passes.contains(&Pass::Failed) { Pass::Failed } else { Pass::Done }
    }
}

impl World {
    pub(super) fn new_pod_of(&mut self, set: &Object) -> Value {
        let mut pod = set.spec("template").clone();
        let suffix: String = (0..4).map(|_| self.rng.lowercase()).collect();
        pod["metadata"]["name"] = json!(format!("{}-{suffix}", set.name));
        pod["metadata"]["ownerReferences"] = set.as_owner();
        pod
    }

    /// Writes to a ReplicaSet are conditional, so its owner's controller in effect reads it from the store.
    pub(super) fn replica_sets(&self, zone: usize) -> Vec<Arc<Object>> {
        self.store.objects.in_zone(Kind::ReplicaSet, zone).cloned().collect()
    }

    /// The workload's `status.replicas`.
    pub(super) fn counted_pods(&self, zone: usize) -> usize {
        self.replica_sets(zone).iter().map(|set| number(set.status("replicas"))).sum()
    }

    /// Makes sure that the workload's template has a ReplicaSet, with the highest revision, and returns its name.
    pub(super) fn ensure_replica_set(&mut self, owner: &Object) -> String {
        let (name, hash) = (format!("{}-t{}", owner.name, owner.template()), format!("t{}", owner.template()));
        let key = annotation_key(owner.kind, "revision");
        let revision = |set: &Arc<Object>| number(&set.json["metadata"]["annotations"][&key]);
        let sets = self.replica_sets(owner.zone());
        let next = sets.iter().filter(|set| set.name != name).map(revision).max().unwrap_or(0) + 1;
        match sets.iter().find(|set| set.name == name) {
            Some(set) if revision(set) >= next => {}
            Some(_) => {
                let raise = |json: &mut Value| json["metadata"]["annotations"][&key] = json!(next.to_string());
                self.edit(Kind::ReplicaSet, &name, &Writer::Controller, raise);
            }
            None => {
                let mut template = owner.spec("template").clone();
                let label =
                    if owner.kind == Kind::Rollout { "rollouts-pod-template-hash" } else { "pod-template-hash" };
                template["metadata"]["labels"][label] = json!(hash);
                let metadata = json!({
                    "name": name,
                    "labels": template["metadata"]["labels"],
                    "annotations": {&key: next.to_string()},
                    "ownerReferences": owner.as_owner(),
                });
                let set = json!({"metadata": metadata, "spec": {"replicas": 0, "template": template}});
                self.create(Kind::ReplicaSet, set, &Writer::Controller);
            }
        }
        name
    }

    pub(super) fn resize_replica_set(&mut self, owner: &Object, name: &str, size: usize, reason: Reason) {
        let Some(set) = self.get(Kind::ReplicaSet, name) else { return };
        if set.replicas() == size && !is_sized_for_another(&set, owner) {
            return;
        }
        if size < set.replicas() {
            // Argo also takes an aborted canary away in the pass that sees a higher size, and that is no scale-down.
            let is_update = reason == Reason::Update || owner.replicas() > sized_for(&set, owner);
            self.truth.note_lowering(&set, set.replicas() - size, is_update);
        }
        self.edit(Kind::ReplicaSet, name, &Writer::Controller, |json| {
            json["spec"]["replicas"] = json!(size);
            let key = annotation_key(owner.kind, "desired-replicas");
            json["metadata"]["annotations"][key] = json!(owner.replicas().to_string());
        });
    }
}

/// Whether the ReplicaSet is in use, and was last resized while its workload had another size.
pub(super) fn is_sized_for_another(set: &Object, owner: &Object) -> bool {
    set.replicas() > 0 && sized_for(set, owner) != owner.replicas()
}

pub fn sized_for(set: &Object, owner: &Object) -> usize {
    number(&set.json["metadata"]["annotations"][annotation_key(owner.kind, "desired-replicas")])
}

/// Held pods count, as long as they are Ready.
pub(super) fn available(set: &Object) -> usize {
    number(set.status("availableReplicas"))
}

fn annotation_key(owner: Kind, name: &str) -> String {
    let prefix = if owner == Kind::Rollout { "rollout.argoproj.io" } else { "deployment.kubernetes.io" };
    format!("{prefix}/{name}")
}
