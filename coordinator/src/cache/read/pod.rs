//! Reads a pod.

use std::net::IpAddr;

use drainwell_core::{Cause, Endpoint, Ingest, Life, Marks, Pod, Release};
use drainwell_protocol::{CONTAINER, keys};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::selector::Labels;
use super::{controller, created, items, number, seen};
use crate::clock;
use crate::k8s::ObjectKind;

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The deletion cost of a draining pod. A released pod's is one lower, the lowest that there is.
pub const LEAVING_COST: i32 = i32::MIN + 1;

#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    pub pod: Pod,
    pub ip: Option<IpAddr>,
    pub labels: Labels,
    pub public_key: Option<String>,
    /// The text of the eviction note, whose every change is a renewal.
    pub eviction_note: Option<String>,
    /// The deletion cost that it had before Drainwell wrote one.
    pub own_cost: Option<String>,
}

pub fn facts(object: &DynamicObject) -> Result<PodFacts, serde_json::Error> {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    let annotation = |key: &str| object.annotations().get(key);
    let set = controller(&object.metadata).filter(|owner| owner.class == Some(ObjectKind::ReplicaSet));
    let containers = || items(&status["containerStatuses"]);
    let has_run = |container: &Value| {
        let ran = |state: &Value| state["running"].is_object() || state["terminated"].is_object();
        ran(&container["state"]) || ran(&container["lastState"]) || number(&container["restartCount"]) > 0
    };
    let own_cost =
        annotation(DELETION_COST).filter(|cost| !is_leaving_cost(cost)).or(annotation(keys::SAVED_DELETION_COST));
    let eviction_note = annotation(keys::EVICTION_REQUESTED);
    let has_sidecar = items(&spec["initContainers"]).any(|container| container["name"] == CONTAINER);
    let claims = items(&spec["volumes"]).filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    let pod = Pod {
        seen: seen(&object.metadata),
        ordinal: object
            .name_any()
            .rsplit('-')
            .next()
            .and_then(|ordinal| ordinal.parse().ok())
            .filter(|_| set.is_none()),
        revision: set
            .map(|set| set.name)
            .or(object.labels().get("controller-revision-hash").cloned())
            .unwrap_or_default(),
        created: created(&object.metadata),
        life: life(object),
        ready: items(&status["conditions"])
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
        started: status["phase"] == "Running" || containers().any(has_run),
        restarts: containers().map(|container| number(&container["restartCount"])).fold(0, u32::saturating_add),
        endpoint: if has_sidecar { Endpoint::Sidecar } else { Endpoint::Missing },
        claims: claims.map(str::to_owned).collect(),
        cost: own_cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        stale_key: false,
        eviction_seen: eviction_note.and_then(|note| clock::parse(note)),
        marks: marks(object),
        contact: None,
    };
    Ok(PodFacts {
        pod,
        ip: super::part::<Option<String>>(&status["podIP"])?.and_then(|ip| ip.parse().ok()),
        labels: Labels::new(object.labels()),
        public_key: annotation(keys::PUBLIC_KEY).cloned(),
        eviction_note: eviction_note.cloned(),
        own_cost: own_cost.cloned(),
    })
}

/// Whether this deletion cost is one that Drainwell wrote.
pub fn is_leaving_cost(cost: &str) -> bool {
    cost.parse().is_ok_and(|cost: i32| cost <= LEAVING_COST)
}

fn life(object: &DynamicObject) -> Life {
    if object.metadata.deletion_timestamp.is_some() {
        Life::Terminating
    } else if matches!(object.data["status"]["phase"].as_str(), Some("Failed" | "Succeeded")) {
        Life::Finished
    } else if object.data["spec"]["nodeName"].as_str().is_none_or(str::is_empty) {
        Life::Unscheduled
    } else {
        Life::Scheduled
    }
}

fn marks(object: &DynamicObject) -> Marks {
    let annotation = |key: &str| object.annotations().get(key).map(String::as_str);
    Marks {
        ingest: object.labels().get(keys::INGEST).and_then(|text| Ingest::parse(text)),
        epoch: annotation(keys::EPOCH).and_then(|text| text.parse().ok()).unwrap_or(0),
        prepared_at: annotation(keys::PREPARED_AT).and_then(clock::parse).map(|time| time.0 / 1000),
        // A word from a later release still means that the pod was let go.
        released: annotation(keys::RELEASED).map(|text| Release::parse(text).unwrap_or(Release::Drained)),
        cause: annotation(keys::LEAVING).and_then(Cause::parse),
        since: annotation(keys::LEAVING_SINCE).and_then(clock::parse),
        force: annotation(keys::FORCE_REMOVE).map(str::to_owned),
    }
}
