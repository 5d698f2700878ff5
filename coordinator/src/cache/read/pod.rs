//! Reads a pod.

use std::net::IpAddr;
use std::sync::Arc;

use drainwell_core::config::opts_in;
use drainwell_core::keys::is_ours;
use drainwell_core::{
    Cause, DrainAnnotations, Endpoint, EvictionDetails, Ingest, Lifecycle, Placement, Pod, PodRehearsal, Release, Time,
};
use drainwell_protocol::rehearsal::Record;
use drainwell_protocol::settings::Intercept;
use drainwell_protocol::settings::LateWrites;
use drainwell_protocol::{keys, parse_epoch};
use kube::ResourceExt;

pub use super::pod_object::PodObject;
use super::related::ARGO_HASH;
use super::selector::Labels;
use super::{controller, created, object_version, pod_application, pod_deletion, pod_hooks, pod_sidecar};
use crate::clock;
use crate::k8s::ObjectKind;

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The deletion cost of a draining pod. A released pod's is one lower.
///
/// Karpenter counts a pod as 1 + cost / 2^27 pods, and its release 1.14 takes a node for empty if none comes to more
/// than 0. This makes it half a pod.
pub const LEAVING_COST: i32 = -(1 << 26) + 1;

/// A StatefulSet, a Deployment and a Rollout each put one of these on their pods.
const WORKLOAD_LABELS: [&str; 3] = ["statefulset.kubernetes.io/pod-name", "pod-template-hash", ARGO_HASH];

#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    pub pod: Pod,
    pub ip: Option<IpAddr>,
    /// Of its sidecar's API.
    pub admin_port: u16,
    /// Its sidecar shows the application each client's own address.
    pub keeps_client_address: bool,
    pub labels: Labels,
    /// It has the label that opts in.
    pub is_enabled: bool,
    /// Its labels say that a StatefulSet, a Deployment or a Rollout made it.
    pub has_workload_label: bool,
    /// The annotations that are its policy if it has no such workload, misspelt ones included. Without a sidecar, its
    /// hooks and its check are among them.
    pub policy_keys: Box<[(String, String)]>,
    pub public_key: Option<String>,
    /// The text of the eviction note, whose every change is a renewal.
    pub eviction_note: Option<String>,
    /// The time in the note of a refused eviction, by its writer's clock.
    pub refusal_noted: Option<Time>,
    /// The deletion cost that it had before Drainwell wrote one.
    pub own_cost: Option<String>,
    /// Until then, a write that closes this very version of the pod may still take effect.
    pub closing_until: Option<Time>,
    /// Until then, its end is [news](drainwell_core::PodDeletion::is_news).
    pub news_until: Option<Time>,
}

impl PodFacts {
    /// Whether someone asks for it to be closed in a way that disruption budgets limit.
    pub fn needs_budgets(&self, now: Time) -> bool {
        self.pod.eviction_until(now).is_some() || self.pod.rehearsal.request.is_some()
    }

    pub fn is_news(&self, now: Time) -> bool {
        self.news_until.is_some_and(|until| now < until)
    }

    pub fn has_close_in_flight(&self, now: Time) -> bool {
        self.closing_until.is_some_and(|until| now < until)
    }
}

pub fn facts(object: &PodObject) -> PodFacts {
    let (spec, status) = (&object.spec, &object.status);
    let annotation = |key: &str| object.annotations().get(key);
    let set = controller(&object.metadata).filter(|owner| owner.class == Some(ObjectKind::ReplicaSet));
    let sidecar = pod_sidecar::spec(object);
    let application = pod_application::read(object, &sidecar);
    let own_cost =
        annotation(DELETION_COST).filter(|cost| !is_leaving_cost(cost)).or(annotation(keys::SAVED_DELETION_COST));
    let eviction_note = annotation(keys::EVICTION_REQUESTED);
    let has_sidecar = pod_sidecar::container(object).is_some();
    let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready" && condition.status == "True");
    let ready_since = ready.and_then(|condition| condition.last_transition_time.as_ref());
    let pod = Pod {
        object_version: object_version(&object.metadata),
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
        lifecycle: lifecycle(object),
        completed: pod_deletion::has_completed(object),
        ready: ready.is_some(),
        ready_since: ready_since.map(|time| clock::from_timestamp(time.0)).unwrap_or_default(),
        started: application.started,
        application_down: application.is_down,
        never_ready: pod_application::was_never_ready(object),
        no_writable_volume: !pod_application::has_writable_volume(object),
        has_other_containers: application.has_other_containers,
        restarts: application.restarts,
        containers: application.candidates,
        volatile_sidecar_restarts: pod_deletion::volatile_sidecar_restarts(object),
        endpoint: if has_sidecar { Endpoint::Sidecar } else { Endpoint::Missing },
        seal_is_reversible: has_sidecar && sidecar.hooks.on_seal.is_empty(),
        is_stopped_by_hooks_alone: has_sidecar && sidecar.proxies.is_empty(),
        forwards_late_writes: sidecar.in_flight.late_writes == LateWrites::Forward,
        claims: claims.map(|claim| claim.claim_name.clone()).collect(),
        cost: own_cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        stale_key: false,
        eviction_seen: eviction_note.and_then(|note| clock::parse(note)),
        eviction: annotation(keys::EVICTION_DETAILS).map(|text| EvictionDetails::parse(text)).unwrap_or_default(),
        was_uncordoned: false,
        eviction_refused: annotation(keys::EVICTION_REFUSED).and_then(|note| refusal(note)),
        placement: Placement { node: spec.node_name.as_str().into(), labels: Arc::default() },
        hooks: pod_hooks::read(object, &sidecar),
        deletion: pod_deletion::read(object, &sidecar, &application.containers),
        rehearsal: rehearsal(object),
        annotations: annotations(object),
        close_in_flight: false,
        last_call: None,
    };
    PodFacts {
        refusal_noted: pod.eviction_refused.as_ref().map(|(at, _)| *at),
        pod,
        ip: status.pod_ip.parse().ok(),
        keeps_client_address: sidecar.intercept == Intercept::Redirect,
        admin_port: sidecar.admin.port,
        labels: Labels::new(object.labels()),
        is_enabled: opts_in(object.labels()),
        has_workload_label: WORKLOAD_LABELS.iter().any(|key| object.labels().contains_key(*key)),
        policy_keys: policy_keys(object, has_sidecar),
        public_key: annotation(keys::PUBLIC_KEY).cloned(),
        eviction_note: eviction_note.cloned(),
        own_cost: own_cost.cloned(),
        closing_until: None,
        news_until: None,
    }
}

/// Whether this deletion cost is one that Drainwell wrote. Stored annotations may hold either pair.
pub fn is_leaving_cost(cost: &str) -> bool {
    cost.parse().is_ok_and(|cost: i32| [LEAVING_COST, LEAVING_COST - 1, i32::MIN + 1, i32::MIN].contains(&cost))
}

/// Reads `TIME REASON`.
fn refusal(note: &str) -> Option<(Time, Box<str>)> {
    let (time, why) = note.split_once(' ')?;
    Some((clock::parse(time)?, why.into()))
}

fn policy_keys(object: &PodObject, has_sidecar: bool) -> Box<[(String, String)]> {
    let is_policy = |key: &str| {
        let is_in_flags = has_sidecar && keys::SIDECAR.contains(&key);
        let is_other = is_in_flags || keys::WRITTEN.contains(&key) || keys::REQUESTS.contains(&key);
        key == keys::PRESET || !is_other && is_ours(key)
    };
    let annotations = object.annotations().iter().filter(|(key, _)| is_policy(key));
    annotations.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn lifecycle(object: &PodObject) -> Lifecycle {
    if object.metadata.deletion_timestamp.is_some() {
        Lifecycle::Terminating
    } else if pod_deletion::has_ended(object) {
        Lifecycle::Finished
    } else if object.spec.node_name.is_empty() {
        Lifecycle::Unscheduled
    } else {
        Lifecycle::Scheduled
    }
}

fn rehearsal(object: &PodObject) -> PodRehearsal {
    let record = object.annotations().get(keys::REHEARSAL).and_then(|text| serde_json::from_str(text).ok());
    PodRehearsal {
        request: object.annotations().get(keys::REHEARSE).map(|text| text.as_str().into()),
        since: match record {
            Some(Record::Running { since_ms }) => Some(Time(since_ms)),
            Some(Record::Ended(_)) | None => None,
        },
    }
}

fn annotations(object: &PodObject) -> DrainAnnotations {
    let annotation = |key: &str| object.annotations().get(key).map(String::as_str);
    let cause = annotation(keys::LEAVING).and_then(Cause::parse);
    DrainAnnotations {
        ingest: object.labels().get(keys::INGEST).and_then(|text| Ingest::parse(text)),
        epoch: annotation(keys::EPOCH).map_or(0, parse_epoch),
        prepared_at: annotation(keys::PREPARED_AT).and_then(clock::parse).map(|time| time.0 / 1000),
        released: annotation(keys::RELEASED).map(|word| Release::from_stored(word, cause)),
        writes_cut: annotation(keys::WRITES_CUT).and_then(|text| text.parse().ok()).unwrap_or(0),
        lost: annotation(keys::LOST).and_then(|text| text.parse().ok()).unwrap_or(0),
        connections_moved: annotation(keys::CONNECTIONS_MOVED).and_then(|text| text.parse().ok()).unwrap_or(0),
        restarts: annotation(keys::RESTARTS).and_then(|text| text.parse().ok()),
        crashed: annotation(keys::CRASHED) == Some("true"),
        cause,
        since: annotation(keys::LEAVING_SINCE).and_then(clock::parse),
        force: annotation(keys::FORCE_REMOVE).map(str::to_owned),
    }
}
