//! The Deployment controller: proportional scaling, rolling updates, and `Recreate`.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::replica_set::{Reason, available, is_sized_for_another, sized_for};
use crate::api::{Kind, Object, Objects, Writer};
use crate::world::World;

impl World {
    pub(super) fn sync_deployment(&mut self, zone: usize, cache: &Objects, max_surge: usize, max_unavailable: usize) {
        let Some(deployment) = cache.in_zone(Kind::Deployment, zone).next() else { return };
        if self.replica_sets(zone).iter().any(|set| is_sized_for_another(set, deployment)) {
            self.scale_proportionally(deployment, max_surge);
        } else {
            let new = self.ensure_replica_set(deployment);
            self.copy_annotations(deployment, &new);
            if !self.resize_new(deployment, &new, max_surge) {
                self.shrink_old(deployment, &new, max_unavailable);
            }
        }
        self.write_deployment_status(deployment);
    }

    /// The new ReplicaSet is made only once no old pod runs, terminating ones included.
    pub(super) fn sync_recreate(&mut self, zone: usize, cache: &Objects) {
        let Some(deployment) = cache.in_zone(Kind::Deployment, zone).next() else { return };
        let (sets, is_old) = (self.replica_sets(zone), |object: &Object| object.template() != deployment.template());
        if sets.iter().any(|set| !is_old(set)) {
            self.ensure_replica_set(deployment);
        }
        let has_ended = |pod: &Object| pod.has_failed() || pod.status("phase") == "Succeeded";
        if sets.iter().any(|set| is_sized_for_another(set, deployment)) {
            self.scale_proportionally(deployment, 0);
        } else if let Some(set) = sets.iter().find(|set| is_old(set) && set.replicas() > 0) {
            self.resize_replica_set(deployment, &set.name, 0, Reason::Update);
        } else if !cache.in_zone(Kind::Pod, zone).any(|pod| is_old(pod) && !has_ended(pod)) {
            let new = self.ensure_replica_set(deployment);
            self.copy_annotations(deployment, &new);
            self.resize_replica_set(deployment, &new, deployment.replicas(), Reason::Scaling);
        }
        self.write_deployment_status(deployment);
    }

    fn write_deployment_status(&mut self, deployment: &Object) {
        let status =
            json!({"observedGeneration": deployment.generation(), "replicas": self.counted_pods(deployment.zone())});
        self.edit_status(Kind::Deployment, &deployment.name, &Writer::Controller, &status);
    }

    /// `kubectl rollout undo` copies them back.
    fn copy_annotations(&mut self, deployment: &Object, set: &str) {
        let annotations = &deployment.json["metadata"]["annotations"];
        let is_copied = |set: &Object| {
            annotations.as_object().into_iter().flatten().all(|(key, value)| set.annotation(key) == value.as_str())
        };
        if self.get(Kind::ReplicaSet, set).is_some_and(|set| !is_copied(&set)) {
            let copy = |json: &mut Value| json_patch::merge(&mut json["metadata"]["annotations"], annotations);
            self.edit(Kind::ReplicaSet, set, &Writer::Controller, copy);
        }
    }

    /// Shares the change among the ReplicaSets in use by their size. What rounding leaves over goes to the largest.
    fn scale_proportionally(&mut self, deployment: &Object, max_surge: usize) {
        let (mut sets, wanted) = (self.replica_sets(deployment.zone()), deployment.replicas());
        sets.retain(|set| set.replicas() > 0);
        let allowed = if sets.len() == 1 || wanted == 0 { wanted } else { wanted + max_surge };
        let total: usize = sets.iter().map(|set| set.replicas()).sum();
        let is_growing = allowed > total;
        sets.sort_by_key(|set| (Reverse(set.replicas()), if is_growing { usize::MAX - set.id } else { set.id }));
        let mut left = allowed.abs_diff(total);
        let mut sizes = Vec::new();
        for set in &sets {
            let allowed_before = (sized_for(set, deployment) + max_surge).max(1);
            let share = (2 * set.replicas() * allowed + allowed_before) / (2 * allowed_before);
            let (size, ahead) = (set.replicas(), share.saturating_sub(set.replicas()));
            let step = left.min(if is_growing { ahead } else { size.saturating_sub(share) });
            left -= step;
            sizes.push(if is_growing { size + step } else { size - step });
        }
        sizes[0] = if is_growing { sizes[0] + left } else { sizes[0].saturating_sub(left) };
        for (set, size) in sets.iter().zip(sizes) {
            self.resize_replica_set(deployment, &set.name, size, Reason::Scaling);
        }
    }

    /// Says whether it changed the size.
    fn resize_new(&mut self, deployment: &Object, new: &str, max_surge: usize) -> bool {
        let (sets, wanted) = (self.replica_sets(deployment.zone()), deployment.replicas());
        let total: usize = sets.iter().map(|set| set.replicas()).sum();
        let size = sets.iter().find(|set| set.name == new).map_or(0, |set| set.replicas());
        let next = (size + (wanted + max_surge).saturating_sub(total)).min(wanted);
        self.resize_replica_set(deployment, new, next, Reason::Scaling);
        next != size
    }

    /// Takes the unavailable pods of old ReplicaSets first, then as many others as `maxUnavailable` allows.
    fn shrink_old(&mut self, deployment: &Object, new: &str, max_unavailable: usize) {
        let mut sets = self.replica_sets(deployment.zone());
        sets.sort_by_key(|set| set.id);
        let least = deployment.replicas().saturating_sub(max_unavailable);
        let old = || sets.iter().filter(|set| set.name != new && set.replicas() > 0);
        let new_available = sets.iter().find(|set| set.name == new).map_or(0, |set| available(set));
        let mut room = (old().map(|set| set.replicas()).sum::<usize>() + new_available).saturating_sub(least);
        if room == 0 {
            return;
        }
        let mut sizes = Vec::new();
        for set in old() {
            // The controller takes this for an error, which is why held pods make an update go batch by batch.
            if room > 0 && available(set) > set.replicas() {
                return;
            }
            let unhealthy = set.replicas().saturating_sub(available(set)).min(room);
            room -= unhealthy;
            sizes.push(set.replicas() - unhealthy);
            self.resize_replica_set(deployment, &set.name, set.replicas() - unhealthy, Reason::Update);
        }
        let mut spare = sets.iter().map(|set| available(set)).sum::<usize>().saturating_sub(least);
        for (set, size) in old().zip(sizes) {
            let step = size.min(spare);
            spare -= step;
            self.resize_replica_set(deployment, &set.name, size - step, Reason::Update);
        }
    }
}
