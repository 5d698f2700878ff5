//! The pods of any other owner. The owner is not watched, so its workload is put together from the pods alone.
//!
//! One Drain stands for the pods that have the same controller, or for one pod that has none. It exists while one of
//! them does, and the coordinator deletes it. An owner reference would not do: a finished Job is kept long after its
//! pods have ended, and the garbage collector may take the Drain while they are still draining.

use std::collections::BTreeMap;
use std::sync::Arc;

use drainwell_core::{
    Endpoint, History, Kind, Lifecycle, ObjectVersion, OtherOwner, PodLayout, Workload, WorkloadConfig,
};

use super::namespace::Id;
use super::read::pod::PodFacts;
use super::read::{Controller, Object};
use super::snapshot::{Snapshot, budgets};
use super::{Store, WorkloadKey};
use crate::drain;
use crate::k8s::ObjectKind;

/// The workload that the pod is in, unless the cache knows a StatefulSet, Deployment or Rollout above it.
pub fn id(pod: &Object) -> Option<Id> {
    let facts = pod.pod().filter(|facts| facts.is_enabled && facts.pod.lifecycle != Lifecycle::Finished)?;
    let has_other_owner = match pod.controller.as_ref().map(|controller| controller.class) {
        Some(Some(ObjectKind::Workload(_))) => false,
        Some(None) => true,
        // A pod that a workload made may be ahead of its ReplicaSet in the cache, or be an orphan for the moment that
        // it takes to create its workload again. It is left alone until an eviction finds that it has none.
        Some(Some(_)) | None => !facts.has_workload_label || facts.pod.eviction.no_workload,
    };
    has_other_owner.then(|| (drain_name(pod), Kind::Other))
}

/// Such as `daemonset-agent`, `runner.example.com-a` or `pod-a`.
pub fn drain_name(pod: &Object) -> String {
    let after_controller = pod.controller.as_ref().map(|Controller { class, other_kind, name, .. }| match class {
        Some(class) => drain::name_after(&class.resource().kind, name),
        None => drain::name_after(other_kind, name),
    });
    // An owner reference may hold any text, and this name goes into URLs.
    let is_usable = |name: &String| is_dns_name(name) && WorkloadKey::of_drain("", name).kind == Kind::Other;
    after_controller.filter(is_usable).unwrap_or_else(|| drain::name_after("pod", &pod.object_version.name))
}

fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|label| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && !label.is_empty() && label.trim_matches('-') == label
    })
}

impl Store {
    /// It is managed while there is a pod to look after. `live` is a pod that was read just now.
    pub fn other_owner_snapshot(&self, key: &WorkloadKey, live: Option<&PodFacts>) -> Snapshot {
        let (objects, now) = (self.namespace(&key.namespace), self.clock.now());
        let names = objects.other_owners.get(&key.name).into_iter().flatten();
        let names = names.filter(|name| live.is_none_or(|live| live.pod.name() != *name));
        let cached = names.filter_map(|name| objects.get(ObjectKind::Pod, name));
        let cached = cached.filter(|pod| objects.owner_of(pod).is_none()).filter_map(Object::pod);
        let pods: Vec<_> = cached.chain(live).collect();
        let active = pods.iter().filter(|facts| facts.pod.is_active()).count();
        let drain = objects.drain(&key.name).map(|facts| facts.drain.clone());
        let drain = drain.filter(|drain| active > 0 || drain.owner.as_ref() == Some(&key.name));
        let owner = OtherOwner { configs: configs(&pods) };
        let is_managed = active > 0 || drain.is_some() && !pods.is_empty();
        let config =
            if is_managed { owner.config(pods.iter().map(|facts| &facts.pod)) } else { WorkloadConfig::default() };
        let needs_budgets = pods.iter().any(|facts| facts.needs_budgets(now));
        let warnings = config.warnings.clone();
        let its_pods = pods.iter().map(|facts| self.pod(facts, &owner.configs[facts.pod.uid()], now)).collect();
        let workload = Workload {
            // An owner that is made again under its name keeps its Drain, so the name serves as the UID.
            object_version: ObjectVersion { name: key.name.clone(), uid: key.name.clone(), version: String::new() },
            replicas: u32::try_from(active).unwrap_or(u32::MAX),
            counted: 0,
            generation: 0,
            observed: true,
            problems: Vec::new(),
            layout: PodLayout::Other(owner),
            budgets: if needs_budgets { budgets(objects, &pods, now) } else { Vec::new() },
            pods: its_pods,
            former_pods: Vec::new(),
            reported: Arc::default(),
            is_deleted: false,
            all_pods: false,
            source: None,
            drain,
            history: History::default(),
            last_downscale: None,
            claims: None,
            config: Arc::new(config),
        };
        Snapshot { workload, warnings, lacks_template: false }
    }
}

/// By pod UID. Nearly all of an owner's pods have the same keys, and those are read once.
pub(super) fn configs(pods: &[&PodFacts]) -> BTreeMap<String, Arc<WorkloadConfig>> {
    let mut known = BTreeMap::new();
    let mut configs = BTreeMap::new();
    for facts in pods {
        let config = known.entry((&facts.policy_keys, is_adopted(facts))).or_insert_with(|| Arc::new(config(facts)));
        configs.insert(facts.pod.uid().to_owned(), Arc::clone(config));
    }
    configs
}

/// What the pod's own annotations say.
pub fn config(facts: &PodFacts) -> WorkloadConfig {
    let keys = facts.policy_keys.iter().cloned().collect();
    if is_adopted(facts) {
        WorkloadConfig::of_adopted_pod(keys, &facts.pod.containers)
    } else {
        WorkloadConfig::of_pod(keys)
    }
}

/// Only the `ingest` label puts a pod's keys under the chart's admission policy, so no hook is run without it.
fn is_adopted(facts: &PodFacts) -> bool {
    facts.pod.endpoint != Endpoint::Sidecar && facts.pod.annotations.ingest.is_some()
}
