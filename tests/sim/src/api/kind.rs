//! The kinds of object that the API server serves.

use std::ops::{Index, IndexMut};

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pod,
    StatefulSet,
    Deployment,
    Rollout,
    /// The coordinator never reads it. Its `spec.replicas` stands for the number of nodes.
    DaemonSet,
    ReplicaSet,
    Drain,
    ReplicaTemplate,
    Claim,
    Budget,
    Service,
    Definition,
    Node,
    /// Only for watches. The Events that the coordinator writes are shown to the oracle, and not kept.
    Event,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::Pod,
        Self::StatefulSet,
        Self::Deployment,
        Self::Rollout,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::Drain,
        Self::ReplicaTemplate,
        Self::Claim,
        Self::Budget,
        Self::Service,
        Self::Definition,
        Self::Node,
        Self::Event,
    ];

    /// Its group, version, kind and plural.
    pub fn names(self) -> [&'static str; 4] {
        match self {
            Self::Pod => ["", "v1", "Pod", "pods"],
            Self::StatefulSet => ["apps", "v1", "StatefulSet", "statefulsets"],
            Self::Deployment => ["apps", "v1", "Deployment", "deployments"],
            Self::Rollout => ["argoproj.io", "v1alpha1", "Rollout", "rollouts"],
            Self::DaemonSet => ["apps", "v1", "DaemonSet", "daemonsets"],
            Self::ReplicaSet => ["apps", "v1", "ReplicaSet", "replicasets"],
            Self::Drain => ["drainwell.dev", "v1alpha1", "Drain", "drains"],
            Self::ReplicaTemplate => ["rollout-operator.grafana.com", "v1", "ReplicaTemplate", "replicatemplates"],
            Self::Claim => ["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
            Self::Budget => ["policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"],
            Self::Node => ["", "v1", "Node", "nodes"],
            Self::Event => ["", "v1", "Event", "events"],
            Self::Service => ["", "v1", "Service", "services"],
            Self::Definition => ["apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"],
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[2]
    }

    pub fn api_version(self) -> String {
        match self.names() {
            ["", version, ..] => version.to_owned(),
            [group, version, ..] => format!("{group}/{version}"),
        }
    }

    pub fn of_plural(plural: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.names()[3] == plural)
    }

    /// Its group in aggregated discovery, for a kind that has a `/scale`.
    pub fn discovery(self) -> Value {
        let [group, version, kind, plural] = self.names();
        let scale = json!({
            "subresource": "scale",
            "responseKind": {"group": "autoscaling", "version": "v1", "kind": "Scale"},
            "verbs": ["get", "patch", "update"],
        });
        let resource = json!({
            "resource": plural,
            "singularResource": kind.to_lowercase(),
            "responseKind": {"group": group, "version": version, "kind": kind},
            "scope": "Namespaced",
            "verbs": ["get", "list", "watch"],
            "subresources": [scale],
        });
        json!({"metadata": {"name": group}, "versions": [{"version": version, "resources": [resource]}]})
    }
}

/// One value for each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByKind<T>([T; Kind::ALL.len()]);

impl<T> Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self.0[kind as usize]
    }
}
