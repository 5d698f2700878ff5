//! The few facts of a pod that the commands need.

use anyhow::Context;
use drainwell_coordinator::drain;
use drainwell_protocol::{CONTAINER, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Resource};

#[derive(Clone, Debug)]
pub struct Pod(pub Value);

impl Pod {
    pub async fn get(cluster: &Cluster, name: &str) -> anyhow::Result<Self> {
        let found = cluster.find(Resource::PODS, name).await?;
        found.map(Self).with_context(|| format!("there is no pod {name} in the namespace {}", cluster.namespace))
    }

    /// The active pods that match a label selector.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>, labels: &str) -> Result<Vec<Self>, Error> {
        Ok(cluster
            .list(Resource::PODS, namespace, labels)
            .await?
            .into_iter()
            .map(Self)
            .filter(Self::is_active)
            .collect())
    }

    /// The pod as it is now; `None` if it is gone, even if another has its name.
    pub async fn reread(&self, cluster: &Cluster) -> Result<Option<Self>, Error> {
        Ok(cluster.find(Resource::PODS, self.name()).await?.map(Self).filter(|pod| pod.uid() == self.uid()))
    }

    /// Sets annotations, or removes those that are `null`. A later pod of the same name is left alone.
    pub async fn annotate(&self, cluster: &Cluster, annotations: &Value) -> Result<Self, Error> {
        let change = json!({"metadata": {"uid": self.uid(), "annotations": annotations}});
        cluster.patch(Resource::PODS, self.name(), &change).await.map(Self)
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn sidecar(&self) -> Option<&Value> {
        self.0["spec"]["initContainers"].as_array()?.iter().find(|container| container["name"] == CONTAINER)
    }

    pub fn uid(&self) -> &str {
        self.0["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    /// It has not ended, and is not being deleted.
    pub fn is_active(&self) -> bool {
        let has_ended = matches!(self.0["status"]["phase"].as_str(), Some("Failed" | "Succeeded"));
        !has_ended && self.0["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.0["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    }

    pub fn is_closed(&self) -> bool {
        self.label(keys::INGEST) == Some("closed")
    }

    pub fn controller(&self) -> Option<Controller> {
        Controller::of(&self.0)
    }

    /// The name that its Drain has, if it has one.
    pub async fn drain_name(&self, cluster: &Cluster) -> Result<String, Error> {
        let Some(mut owner) = self.controller() else { return Ok(drain::name_after("pod", self.name())) };
        for (kind, resource) in [("replicaset", Resource::REPLICA_SETS), ("experiment.argoproj.io", EXPERIMENTS)] {
            if owner.kind == kind {
                let above = cluster.find(resource, &owner.name).await?.and_then(|it| Controller::of(&it));
                owner = above.filter(Controller::owns_replica_sets).unwrap_or(owner);
            }
        }
        Ok(owner.drain_name())
    }
}

/// A workload's selector, as a list takes it.
pub fn selector(workload: &Value) -> String {
    let written: LabelSelector = serde_json::from_value(workload["spec"]["selector"].clone()).unwrap_or_default();
    Selector::try_from(written).unwrap_or_default().to_string()
}

/// They stand between an Argo Rollout and some of its ReplicaSets.
const EXPERIMENTS: Resource = Resource::new("argoproj.io", "v1alpha1", "experiments");

/// The owner that made an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    /// As in a Drain's name: `daemonset`, or `runner.example.com` outside the groups that Drainwell knows.
    pub kind: String,
    pub name: String,
}

impl Controller {
    pub fn of(object: &Value) -> Option<Self> {
        let owners = object["metadata"]["ownerReferences"].as_array()?;
        let owner = owners.iter().find(|owner| owner["controller"] == true)?;
        let kind = owner["kind"].as_str()?.to_lowercase();
        let kind = match owner["apiVersion"].as_str()?.split_once('/') {
            None | Some(("apps" | "batch", _)) => kind,
            Some(("argoproj.io", _)) if kind == "rollout" => kind,
            Some((group, _)) => format!("{kind}.{group}"),
        };
        Some(Self { kind, name: owner["name"].as_str()?.to_owned() })
    }

    pub fn drain_name(&self) -> String {
        drain::name_after(&self.kind, &self.name)
    }

    /// The pods of a ReplicaSet under any other owner have the ReplicaSet's own Drain.
    fn owns_replica_sets(&self) -> bool {
        matches!(self.kind.as_str(), "deployment" | "rollout" | "experiment.argoproj.io")
    }
}
