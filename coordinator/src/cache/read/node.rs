//! Reads a node's labels, whether it is cordoned, and whether its machine is about to be taken away.

use std::time::Duration;

use drainwell_core::Time;
use k8s_openapi::api::core::v1::{Event, NodeSpec};
use kube::ResourceExt;
use serde::de::IgnoredAny;

use super::selector::Labels;
use super::{Facts, Object, created, object_version};
use crate::k8s::ApiObject;

pub type NodeObject = ApiObject<NodeSpec, IgnoredAny>;

/// Selects the Events by which Karpenter passes on EC2's notice. Those about a node are in the namespace `default`.
pub const INTERRUPTIONS: &str = "reason=SpotInterrupted,involvedObject.kind=Node";
const EC2_NOTICE: Duration = Duration::from_secs(120);
/// What the kubelet of a Spot VM gives ordinary pods.
const GKE_NOTICE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    pub labels: Labels,
    pub is_unschedulable: bool,
    /// The end of its cordon will mean that its drain is called off. The cluster autoscaler cordons a node as it adds
    /// its taint, and uncordons it each time that it gives up, so its cordon does not count.
    pub is_cordoned: bool,
    /// It has a taint that comes this long before its end.
    pub notice: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Interruption {
    pub node: String,
    pub ends: Time,
}

pub fn node(node: &NodeObject) -> Object {
    let has_taint = |key: &str| node.spec.taints.iter().flatten().any(|taint| taint.key == key);
    let has_label = |key: &str| node.labels().get(key).is_some_and(|value| value == "true");
    let is_gke_spot = has_label("cloud.google.com/gke-spot") || has_label("cloud.google.com/gke-preemptible");
    let notice = if has_taint("aws-node-termination-handler/spot-itn") {
        Some(EC2_NOTICE)
    } else {
        (is_gke_spot && has_taint("cloud.google.com/impending-node-termination")).then_some(GKE_NOTICE)
    };
    let is_unschedulable = node.spec.unschedulable == Some(true);
    let is_cordoned = is_unschedulable && !has_taint("ToBeDeletedByClusterAutoscaler");
    let facts = Facts::Node(NodeFacts { labels: Labels::new(node.labels()), is_unschedulable, is_cordoned, notice });
    Object { object_version: object_version(&node.metadata), controller: None, facts }
}

pub fn interruption(event: &Event) -> Object {
    let node = event.involved_object.name.clone().unwrap_or_default();
    let facts = Facts::Interruption(Interruption { node, ends: created(&event.metadata) + EC2_NOTICE });
    Object { object_version: object_version(&event.metadata), controller: None, facts }
}
