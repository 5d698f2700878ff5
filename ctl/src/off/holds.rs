//! What keeps each pod once the pod gate is gone. It reads the pods and their controllers, and never a Drain.

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::keys;
use serde_json::Value;

use super::change::{Change, Field};
use crate::cluster::{Cluster, Error, Resource};
use crate::install::Install;
use crate::pod::Pod;

pub const WORKLOADS: [Resource; 4] =
    [Resource::STATEFUL_SETS, Resource::DEPLOYMENTS, Resource::ROLLOUTS, Resource::DAEMON_SETS];

/// Some of an install's objects.
pub async fn list(cluster: &Cluster, install: &Install, resource: Resource, labels: &str) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for scope in &install.scopes {
        match cluster.list(resource, scope.as_deref(), labels).await {
            Err(Error::NotInstalled(_)) => {}
            listed => objects.extend(listed?),
        }
    }
    Ok(objects)
}

#[derive(Default)]
pub struct Survey {
    /// Every active pod that the pod gate guards.
    pub pods: Vec<Pod>,
    pub workloads: Vec<(Resource, Value)>,
    sets: Vec<Value>,
    services: Vec<Value>,
}

impl Survey {
    pub async fn take(cluster: &Cluster, install: &Install) -> Result<Self, Error> {
        let mut survey = Self::default();
        for labels in [keys::INGEST.to_owned(), format!("{},!{}", keys::ENABLED, keys::INGEST)] {
            let pods = list(cluster, install, Resource::PODS, &labels).await?;
            survey.pods.extend(pods.into_iter().map(Pod).filter(Pod::is_active));
        }
        for resource in WORKLOADS {
            survey.workloads.extend(list(cluster, install, resource, "").await?.into_iter().map(|it| (resource, it)));
        }
        survey.sets = list(cluster, install, Resource::REPLICA_SETS, "").await?;
        survey.services = list(cluster, install, Resource::SERVICES, "").await?;
        Ok(survey)
    }

    pub fn workload_of(&self, pod: &Pod) -> Option<&(Resource, Value)> {
        let set = self.sets.iter().find(|set| Some(uid(set)) == owner(&pod.0));
        self.workloads.iter().find(|(_, workload)| Some(uid(workload)) == owner(set.unwrap_or(&pod.0)))
    }

    /// Raises each size to the pods that there are, and stops each update.
    pub fn holds(&self) -> Vec<Change> {
        let (pods, sets) = (by_owner(self.pods.iter().map(|pod| &pod.0)), by_owner(&self.sets));
        let hold = |(resource, workload): &(Resource, Value)| {
            let fields = match sets.get(uid(workload)) {
                Some(sets) => hold_sets(workload, sets, &pods),
                None if *resource == Resource::DAEMON_SETS => hold_old_pods(workload, pods.get(uid(workload))?),
                None => hold_ordinals(workload, pods.get(uid(workload))?),
            };
            let describe = |(field, value): &(Field, Value)| match field {
                Field::Replicas => format!("raise its size to {value}"),
                Field::Partition => format!("stop its update with the partition {value}"),
                Field::UpdateStrategy => "stop its update with OnDelete".to_owned(),
                _ => "pause its update".to_owned(),
            };
            let words = fields.iter().map(describe).collect::<Vec<_>>().join(", and ");
            (!fields.is_empty()).then(|| Change::new(*resource, workload, fields, words))
        };
        self.workloads.iter().filter_map(hold).collect()
    }

    /// Takes the pods that a ReplicaSet still has too many out of it. They go on running, and stay in their Services.
    pub fn surplus(&self) -> Vec<Change> {
        let pods = by_owner(self.pods.iter().map(|pod| &pod.0));
        let mut changes = Vec::new();
        for set in &self.sets {
            let mut own = pods.get(uid(set)).cloned().unwrap_or_default();
            own.sort_by_key(|pod| pod["metadata"]["annotations"][keys::LEAVING].is_string());
            for pod in own.into_iter().skip(number(&set["spec"]["replicas"])) {
                let hashes =
                    [Field::DeploymentHash, Field::RolloutHash].into_iter().filter(|hash| hash.of(pod).is_string());
                let fields: Vec<_> = hashes.map(|hash| (hash, Value::Null)).collect();
                let words = "take it out of its ReplicaSet, which has given it up".to_owned();
                changes.extend((!fields.is_empty()).then(|| Change::new(Resource::PODS, pod, fields, words)));
            }
        }
        changes
    }

    /// New pods will not get the label.
    pub fn selectors(&self) -> Vec<Change> {
        let is_narrowed = |service: &&Value| {
            Field::IngestSelector.of(service) == "open"
                && service["spec"]["selector"].as_object().is_some_and(|it| it.len() > 1)
        };
        let words = || format!("take {} out of its selector", keys::INGEST);
        let widen =
            |service| Change::new(Resource::SERVICES, service, vec![(Field::IngestSelector, Value::Null)], words());
        self.services.iter().filter(is_narrowed).map(widen).collect()
    }
}

fn hold_ordinals(set: &Value, pods: &[&Value]) -> Vec<(Field, Value)> {
    let ordinal = |pod: &&Value| pod["metadata"]["name"].as_str()?.rsplit('-').next()?.parse::<usize>().ok();
    let end = pods.iter().filter_map(ordinal).max().map_or(0, |highest| highest + 1);
    let (replicas, needed) =
        (number(&set["spec"]["replicas"]), end.saturating_sub(number(&set["spec"]["ordinals"]["start"])));
    let is_outdated =
        |pod: &&Value| pod["metadata"]["labels"]["controller-revision-hash"] != set["status"]["updateRevision"];
    let is_updating = set["spec"]["updateStrategy"]["type"] != "OnDelete" && pods.iter().any(is_outdated);
    let mut fields = Vec::new();
    fields.extend((needed > replicas).then(|| (Field::Replicas, needed.into())));
    fields.extend((is_updating && number(Field::Partition.of(set)) < end).then(|| (Field::Partition, end.into())));
    fields
}

/// A DaemonSet's pods with a sidecar drain themselves when they are deleted.
fn hold_old_pods(daemon_set: &Value, pods: &[&Value]) -> Vec<(Field, Value)> {
    let is_adopted = |pod: Pod| pod.sidecar().is_none() && pod.label(keys::ENABLED).is_some();
    let is_updating =
        Field::UpdateStrategy.of(daemon_set) != "OnDelete" && pods.iter().any(|pod| is_adopted(Pod((*pod).clone())));
    Vec::from_iter(is_updating.then(|| (Field::UpdateStrategy, "OnDelete".into())))
}

fn hold_sets(workload: &Value, sets: &[&Value], pods: &BTreeMap<&str, Vec<&Value>>) -> Vec<(Field, Value)> {
    let guarded = |set: &Value| pods.get(uid(set)).map_or(0, Vec::len);
    let in_use: BTreeSet<_> =
        sets.iter().filter(|set| guarded(set) + number(&set["spec"]["replicas"]) > 0).map(|set| uid(set)).collect();
    let (count, replicas) = (sets.iter().map(|set| guarded(set)).sum::<usize>(), number(&workload["spec"]["replicas"]));
    // Under `Recreate` the old ReplicaSet is emptied before there is a new one.
    let is_emptied = replicas > 0 && sets.iter().all(|set| set["spec"]["replicas"] == 0);
    if count > 0 && (in_use.len() > 1 || is_emptied) {
        Vec::from_iter((workload["spec"]["paused"] != true).then(|| (Field::Paused, true.into())))
    } else {
        Vec::from_iter((count > replicas).then(|| (Field::Replicas, count.into())))
    }
}

fn by_owner<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut owned: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (owner, object) in objects.into_iter().filter_map(|object| Some((owner(object)?, object))) {
        owned.entry(owner).or_default().push(object);
    }
    owned
}

fn owner(object: &Value) -> Option<&str> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

fn number(value: &Value) -> usize {
    value.as_u64().and_then(|number| number.try_into().ok()).unwrap_or(0)
}
