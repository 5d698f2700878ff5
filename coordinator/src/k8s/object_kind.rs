//! The kinds of object that the coordinator reads and writes, and where the API server keeps them.

use drainwell_core::Kind;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    Workload(Kind),
    ReplicaSet,
    /// Stands between an Argo Rollout and some of its ReplicaSets.
    Experiment,
    Pod,
    Drain,
    Service,
    Budget,
    ZoneBudget,
    Claim,
    Node,
    Event,
    Definition,
}

impl ObjectKind {
    /// The most owners above a pod: its ReplicaSet, that one's Experiment, and the Rollout.
    pub const OWNER_DEPTH: usize = 3;

    pub fn resource(self) -> ApiResource {
        let (group, version, kind, plural) = match self {
            Self::Workload(Kind::StatefulSet) => ("apps", "v1", "StatefulSet", "statefulsets"),
            Self::Workload(Kind::Deployment) => ("apps", "v1", "Deployment", "deployments"),
            Self::Workload(Kind::Rollout) => ("argoproj.io", "v1alpha1", "Rollout", "rollouts"),
            Self::ReplicaSet => ("apps", "v1", "ReplicaSet", "replicasets"),
            Self::Experiment => ("argoproj.io", "v1alpha1", "Experiment", "experiments"),
            // Of any other owner, only the pods are read.
            Self::Pod | Self::Workload(Kind::Other) => ("", "v1", "Pod", "pods"),
            Self::Drain => ("drainwell.dev", "v1alpha1", "Drain", "drains"),
            Self::Service => ("", "v1", "Service", "services"),
            Self::Budget => ("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"),
            Self::ZoneBudget => {
                ("rollout-operator.grafana.com", "v1", "ZoneAwarePodDisruptionBudget", "zoneawarepoddisruptionbudgets")
            }
            Self::Claim => ("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Node => ("", "v1", "Node", "nodes"),
            Self::Event => ("", "v1", "Event", "events"),
            Self::Definition => ("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    /// The kind of a controller, by its owner reference. Other projects reuse these kinds' names.
    pub fn of_controller(api_version: &str, kind: &str) -> Option<Self> {
        let mut classes = Kind::ALL.into_iter().map(Self::Workload).chain([Self::ReplicaSet, Self::Experiment]);
        classes.find(|class| {
            let resource = class.resource();
            resource.kind == kind && api_version.split('/').next() == Some(&resource.group)
        })
    }

    pub fn collection(self, namespace: &str) -> String {
        DynamicObject::url_path(&self.resource(), Some(namespace))
    }

    pub fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}
