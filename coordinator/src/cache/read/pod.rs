//! Reads a pod.

use std::net::IpAddr;

use drainwell_core::{Cause, DrainAnnotations, Endpoint, Ingest, Lifecycle, Pod, Release, Time};
use drainwell_protocol::{CONTAINER, keys};
use kube::ResourceExt;

pub use super::pod_object::PodObject;
use super::selector::Labels;
use super::{controller, created, pod_application, pod_hooks, seen};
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
    /// Until then, a write that closes this very version of the pod may still take effect.
    pub closing_until: Option<Time>,
}

impl PodFacts {
    pub fn has_close_in_flight(&self, now: Time) -> bool {
        self.closing_until.is_some_and(|until| now < until)
    }
}

pub fn facts(object: &PodObject) -> PodFacts {
    let (spec, status) = (&object.spec, &object.status);
    let annotation = |key: &str| object.annotations().get(key);
    let set = controller(&object.metadata).filter(|owner| owner.class == Some(ObjectKind::ReplicaSet));
    let application = pod_application::read(object);
    let own_cost =
        annotation(DELETION_COST).filter(|cost| !is_leaving_cost(cost)).or(annotation(keys::SAVED_DELETION_COST));
    let eviction_note = annotation(keys::EVICTION_REQUESTED);
    let has_sidecar = spec.init_containers.iter().any(|container| container.name == CONTAINER);
    let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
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
        ready: status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True"),
        started: application.started,
        application_down: application.is_down,
        never_ready: pod_application::was_never_ready(object),
        no_writable_volume: !pod_application::has_writable_volume(object),
        restarts: application.restarts,
        endpoint: if has_sidecar { Endpoint::Sidecar } else { Endpoint::Missing },
        seal_is_reversible: has_sidecar && annotation(keys::ON_SEAL).is_none(),
        forwards_late_writes: pod_application::sidecar(object)
            .is_some_and(|sidecar| sidecar.args.iter().any(|arg| arg == "--late-writes=forward")),
        claims: claims.map(|claim| claim.claim_name.clone()).collect(),
        cost: own_cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        stale_key: false,
        eviction_seen: eviction_note.and_then(|note| clock::parse(note)),
        hooks: pod_hooks::read(object),
        marks: marks(object),
        close_in_flight: false,
        contact: None,
    };
    PodFacts {
        pod,
        ip: status.pod_ip.parse().ok(),
        labels: Labels::new(object.labels()),
        public_key: annotation(keys::PUBLIC_KEY).cloned(),
        eviction_note: eviction_note.cloned(),
        own_cost: own_cost.cloned(),
        closing_until: None,
    }
}

/// Whether this deletion cost is one that Drainwell wrote.
pub fn is_leaving_cost(cost: &str) -> bool {
    cost.parse().is_ok_and(|cost: i32| cost <= LEAVING_COST)
}

fn life(object: &PodObject) -> Lifecycle {
    if object.metadata.deletion_timestamp.is_some() {
        Lifecycle::Terminating
    } else if matches!(object.status.phase.as_str(), "Failed" | "Succeeded") {
        Lifecycle::Finished
    } else if object.spec.node_name.is_empty() {
        Lifecycle::Unscheduled
    } else {
        Lifecycle::Scheduled
    }
}

fn marks(object: &PodObject) -> DrainAnnotations {
    let annotation = |key: &str| object.annotations().get(key).map(String::as_str);
    DrainAnnotations {
        ingest: object.labels().get(keys::INGEST).and_then(|text| Ingest::parse(text)),
        epoch: annotation(keys::EPOCH).and_then(|text| text.parse().ok()).unwrap_or(0),
        prepared_at: annotation(keys::PREPARED_AT).and_then(clock::parse).map(|time| time.0 / 1000),
        // A word from a later release still means that the pod was let go.
        released: annotation(keys::RELEASED).map(|text| Release::parse(text).unwrap_or(Release::Drained)),
        writes_cut: annotation(keys::WRITES_CUT).and_then(|text| text.parse().ok()).unwrap_or(0),
        lost: annotation(keys::LOST).and_then(|text| text.parse().ok()).unwrap_or(0),
        cause: annotation(keys::LEAVING).and_then(Cause::parse),
        since: annotation(keys::LEAVING_SINCE).and_then(clock::parse),
        force: annotation(keys::FORCE_REMOVE).map(str::to_owned),
    }
}
