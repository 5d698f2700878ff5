//! The StatefulSet controller. Under either policy a pass ends at the first write that is refused.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Pass;
use crate::api::{Kind, Object, Objects, Writer, number};
use crate::manifests::pod_template;
use crate::scenario::{Scenario, Volumes};
use crate::world::{Sim, World};

impl Sim {
    pub(super) async fn sync_stateful_set(&self, zone: usize, cache: &Objects, ordered: bool) -> Pass {
        let Some(set) = cache.in_zone(Kind::StatefulSet, zone).next() else { return Pass::Done };
        let pods: Vec<_> = cache.in_zone(Kind::Pod, zone).cloned().collect();
        let pass = self.update_pods(set, &pods, ordered).await;
        self.lock().write_stateful_set_status(set, &pods);
        pass
    }

    async fn update_pods(&self, set: &Object, pods: &[Arc<Object>], ordered: bool) -> Pass {
        let scenario = self.lock().scenario;
        let mut condemned: Vec<_> = pods.iter().filter(|pod| !set.keeps(pod)).collect();
        condemned.sort_by_key(|pod| pod.ordinal());
        for pod in &condemned {
            self.lock().set_claim_owner(pod, true);
        }

        let pod_at = |ordinal| pods.iter().find(|pod| pod.ordinal() == ordinal);
        for ordinal in set.ordinals(set.replicas()) {
            match pod_at(ordinal) {
                None if self.lock().get(Kind::Pod, &format!("{}-{ordinal}", set.name)).is_some() => {
                    return Pass::Failed;
                }
                None if !self.create_pod(new_pod(&scenario, set, ordinal)).await => return Pass::Failed,
                Some(pod) if pod.has_failed() && self.delete(pod).await == Pass::Failed => return Pass::Failed,
                _ => {}
            }
            match pod_at(ordinal) {
                Some(pod) if pod.is_ready() || pod.is_active() && !ordered => self.lock().set_claim_owner(pod, false),
                _ if ordered => return Pass::Done,
                _ => {}
            }
        }

        let first_unready = condemned.iter().find(|pod| !pod.is_ready()).map(|pod| pod.id);
        for pod in condemned.iter().rev() {
            let waits = pod.is_terminating() || ordered && !pod.is_ready() && first_unready != Some(pod.id);
            if !waits && self.delete(pod).await == Pass::Failed {
                return Pass::Failed;
            }
            if ordered {
                return Pass::Done;
            }
        }

        if scenario.is_on_delete() {
            return Pass::Done;
        }
        for ordinal in (set.first_updated_ordinal()..set.ordinals(set.replicas()).end).rev() {
            match pod_at(ordinal) {
                Some(pod) if pod.template() != set.template() && !pod.is_terminating() => {
                    return self.delete(pod).await;
                }
                Some(pod) if pod.is_ready() => {}
                _ => break,
            }
        }
        Pass::Done
    }
}

impl World {
    fn set_claim_owner(&mut self, pod: &Object, is_owner: bool) {
        let claim = self.claim_of(&pod.name).filter(|_| self.scenario.volumes() == Volumes::Deleted);
        if let Some(claim) = claim.filter(|claim| claim.owner_uid() != is_owner.then(|| pod.uid())) {
            let owners = if is_owner { pod.as_owner() } else { json!([]) };
            self.edit(Kind::Claim, &claim.name, &Writer::Controller, |json| {
                json["metadata"]["ownerReferences"] = owners;
            });
        }
    }

    fn write_stateful_set_status(&mut self, set: &Object, pods: &[Arc<Object>]) {
        if !self.still_exists(set) {
            return;
        }
        let updated = pods.iter().filter(|pod| pod.is_ready() && pod.template() == set.template()).count();
        let is_complete = !self.scenario.is_on_delete() && updated == set.replicas() && updated == pods.len();
        let revision = revision(set, set.template());
        let mut status =
            json!({"observedGeneration": set.generation(), "updateRevision": revision, "replicas": pods.len()});
        if is_complete || self.workload(set.zone()).status("currentRevision").is_null() {
            status["currentRevision"] = json!(revision);
        }
        self.edit_status(Kind::StatefulSet, &set.name, &Writer::Controller, &status);
    }
}

fn revision(set: &Object, template: usize) -> String {
    format!("{}-{template}", set.name)
}

fn new_pod(scenario: &Scenario, set: &Object, ordinal: usize) -> Value {
    let current = set.status("currentRevision").as_str().and_then(|revision| revision.rsplit('-').next());
    let template = match current {
        Some(current) if ordinal < set.first_updated_ordinal() => number(&json!(current)),
        _ => set.template(),
    };
    let (mut pod, name) = (pod_template(scenario, set.zone(), template), format!("{}-{ordinal}", set.name));
    if scenario.volumes() != Volumes::None {
        pod["spec"]["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]);
    }
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = json!(name);
    pod["metadata"]["labels"]["controller-revision-hash"] = json!(revision(set, template));
    pod["metadata"]["ownerReferences"] = set.as_owner();
    pod
}
