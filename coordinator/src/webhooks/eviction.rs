//! Evictions: refused with 429, which every drainer retries, until the pod is released.
//!
//! An Eviction has no labels, so this webhook sees every pod's, and must fail open. It therefore labels each Eviction
//! that it lets through. The chart's admission policy refuses one without that label if its pod is managed.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::config::opts_in;
use drainwell_core::verdict::{self, Eviction, Zones};
use drainwell_core::{Kind, Time, Workload};
use drainwell_protocol::keys;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::admission::AdmissionRequest;
use serde_json::json;
use tokio::time::Instant;

use super::eviction_note::{Note, details_to_note, note_refusal};
use super::owner::{Found, cached_owner, live_owner};
use super::{Context, Verdict, until, zone_budget};
use crate::cache::read::pod::PodFacts;
use crate::cache::read::{self, Object};
use crate::cache::{WorkloadKey, other_owner, snapshot};
use crate::k8s::{ApiObject, Error, ObjectKind};

type Request = AdmissionRequest<DynamicObject>;

const REVIEWED: &str = "drainwell.dev/reviewed";
/// For all that is asked of the API server, which waits 5 s for the answer.
const TIME_LIMIT: Duration = Duration::from_millis(2500);
/// The VictoriaMetrics operator retries an eviction only if the error holds the API server's own sentence.
const BUDGET_WORDS: &str = "Cannot evict pod as it would violate the pod's disruption budget.";

enum Answer {
    Pass,
    Refuse(String),
    /// The pod could not be read, and nothing in the cache says that it is managed. The admission policy decides.
    Unknown,
}

impl From<Option<String>> for Answer {
    fn from(refusal: Option<String>) -> Self {
        refusal.map_or(Self::Pass, Self::Refuse)
    }
}

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let recent = || context.recent_evictions.lock().expect("a panic ends the process");
    // The chart sends a coordinator's own eviction here only when it runs a single replica.
    let is_own =
        request.name == context.identity && request.namespace.as_deref() == Some(context.api.0.default_namespace());
    let answer = if is_own {
        let guards_pods = context.cache.lock().has_managed_workloads();
        recent().refuse_own(&request.name, guards_pods, context.clock.now()).into()
    } else {
        answer(context, request).await
    };
    match answer {
        Answer::Pass => Verdict { patch: Some(mark_as_reviewed(request)), ..Verdict::default() },
        Answer::Unknown => Verdict::default(),
        Answer::Refuse(why) => {
            if !is_own {
                recent().refused(context.clock.now());
            }
            let why = format!("{why} (for evicters that retry only on these words: {BUDGET_WORDS})");
            Verdict::refuse(StatusCode::TOO_MANY_REQUESTS, why)
        }
    }
}

fn mark_as_reviewed(request: &Request) -> json_patch::Patch {
    let labels = request.object.as_ref().and_then(|eviction| eviction.metadata.labels.as_ref());
    let admitted = labels.map_or(json!({"metadata": {}}), |labels| json!({"metadata": {"labels": labels}}));
    let mut reviewed = admitted.clone();
    reviewed["metadata"]["labels"][REVIEWED] = "true".into();
    json_patch::diff(&admitted, &reviewed)
}

async fn answer(context: &Context, request: &Request) -> Answer {
    let deadline = Instant::now() + TIME_LIMIT;
    let (namespace, name) = (request.namespace.as_deref().unwrap_or_default(), &request.name);
    let error = match until(deadline, read_live(context, namespace, name)).await {
        Ok(Some((pod, owner))) => return refusal(context, request, &pod, owner, None, deadline).await.into(),
        Ok(None) => return Answer::Pass,
        Err(error) => error,
    };
    // The cache may be behind, so it is enough to refuse a managed pod, but not to let one go.
    let (doubt, cached) =
        (not_yet(request, &error), context.cache.lock().namespace(namespace).get(ObjectKind::Pod, name).cloned());
    let refusal = match cached {
        Some(pod) => {
            let owner = match cached_owner(context, namespace, &pod) {
                Found::Absent if other_owner::id(&pod).is_some() => Found::Other,
                found => found,
            };
            refusal(context, request, &pod, owner, Some(doubt), deadline).await
        }
        None => is_named_after_ours(context, namespace, name).then_some(doubt),
    };
    refusal.map_or(Answer::Unknown, Answer::Refuse)
}

fn not_yet(request: &Request, error: &Error) -> String {
    format!("pod {} cannot be evicted yet: {error}", request.name)
}

/// With `doubt`, the pod is from the cache, and that is the reason to give if nothing else keeps it.
async fn refusal(
    context: &Context,
    request: &Request,
    pod: &Object,
    owner: Found,
    doubt: Option<String>,
    deadline: Instant,
) -> Option<String> {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let (key, workload) = match owner {
        Found::Workload(key, workload) if workload.config.managed => (key, *workload),
        Found::Workload(..) | Found::Unsupported => return None,
        Found::Other | Found::Orphaned => own_workload(context, namespace, pod)?,
        Found::Absent => return doubt,
    };
    let (facts, now) = (pod.pod()?, context.clock.now());
    let (refusal, is_to_be_noted) = match (judge(context, &key, workload, facts, now), doubt) {
        (Eviction::Refuse(why) | Eviction::AwaitRoom(why), _) => return Some(show(context, request, facts, why)),
        (Eviction::RefuseAndNote(why), _) => (Some(why), true),
        (Eviction::PassOnceNoted, doubt) => (doubt, true),
        (Eviction::Pass, doubt) | (Eviction::ListZones, doubt @ Some(_)) => (doubt, false),
        (Eviction::ListZones, None) => {
            let refusal = zone_budget::refusal(context, &key, &facts.pod, is_dry_run(request));
            return match until(deadline, refusal).await {
                Ok(refusal) => refusal.map(|why| show(context, request, facts, why)),
                Err(error) => Some(not_yet(request, &error)),
            };
        }
    };
    if !is_to_be_noted || is_dry_run(request) {
        return refusal;
    }
    let Some(details) = details_to_note(context, &key, facts, now) else { return refusal };
    // A pass rests on a release, which must still stand when the note keeps it from lapsing.
    let note = Note {
        namespace: namespace.to_owned(),
        pod: pod.object_version.clone(),
        at: now,
        details,
        only_if_unchanged: refusal.is_none(),
    };
    let noted = until(deadline, context.eviction_notes.write(&context.api, note)).await;
    match (refusal, noted) {
        (Some(why), _) => Some(why),
        (None, Err(error)) => Some(not_yet(request, &error)),
        (None, Ok(())) => None,
    }
}

/// Passes a refusal that starts no drain on to the Drain's status.
fn show(context: &Context, request: &Request, pod: &PodFacts, why: String) -> String {
    if !is_dry_run(request) {
        note_refusal(context, request.namespace.as_deref().unwrap_or_default(), &pod.pod, &why);
    }
    why
}

/// The workload of a pod that takes its policy from its own annotations; `None` if it has not opted in.
fn own_workload(context: &Context, namespace: &str, pod: &Object) -> Option<(WorkloadKey, Workload)> {
    let facts = pod.pod().filter(|facts| facts.is_enabled)?;
    let key = WorkloadKey::new(namespace, Kind::Other, &other_owner::drain_name(pod));
    let snapshot = context.cache.lock().other_owner_snapshot(&key, Some(facts));
    Some((key, snapshot.workload))
}

/// For a pod that is not in the cache: a new one, or one without the sidecar, which only the leader watches.
fn is_named_after_ours(context: &Context, namespace: &str, pod: &str) -> bool {
    let Some((owner, _)) = pod.rsplit_once('-') else { return false };
    let store = context.cache.lock();
    let objects = store.namespace(namespace);
    let is_managed = |kind, name| objects.config(&WorkloadKey::new(namespace, kind, name)).is_some_and(|it| it.managed);
    // Its ReplicaSet may be as new as itself.
    let above = owner.rsplit_once('-').map_or("", |(name, _hash)| name);
    is_managed(Kind::StatefulSet, owner)
        || is_managed(Kind::Deployment, above)
        || is_managed(Kind::Rollout, above)
        || objects.get(ObjectKind::ReplicaSet, owner).is_some()
        || objects.has_other_owner_named(owner)
}

/// The pod and its owner; `None` if the pod does not exist or has nothing to do with Drainwell.
async fn read_live(context: &Context, namespace: &str, name: &str) -> Result<Option<(Object, Found)>, Error> {
    // A pod that an old template makes after the opt-in has no label until a leader sees it.
    let is_ours = |pod: &ApiObject| {
        pod.labels().contains_key(keys::INGEST)
            || opts_in(pod.labels())
            || is_named_after_ours(context, namespace, name)
    };
    let Some(pod) = context.api.find(&ObjectKind::Pod.path(namespace, name)).await?.filter(is_ours) else {
        return Ok(None);
    };
    let is_labelled = pod.labels().contains_key(keys::INGEST);
    let pod = read::object(ObjectKind::Pod, &pod)?;
    let owner = match cached_owner(context, namespace, &pod) {
        // A pod is labelled just before its workload opts in, which the cache may not show yet.
        Found::Workload(_, workload) if is_labelled && !workload.config.keeps_every_pod() => {
            live_owner(context, namespace, &pod).await?
        }
        Found::Absent => live_owner(context, namespace, &pod).await?,
        found => found,
    };
    Ok(Some((pod, owner)))
}

fn judge(context: &Context, key: &WorkloadKey, mut workload: Workload, pod: &PodFacts, now: Time) -> Eviction {
    let store = context.cache.lock();
    workload.budgets = snapshot::budgets(store.namespace(&key.namespace), &[pod], now);
    let group: Vec<_> = store.group(key).iter().filter_map(|zone| Some(store.snapshot(zone)?.workload)).collect();
    let mut judged = pod.pod.clone();
    workload.config_of(&pod.pod).adopt(&mut judged);
    judged.deletion.node_ends = store.node_ends(pod, now);
    drop(store);
    verdict::eviction(&judged, &workload, &group, Zones::Cached, now)
}

/// `kubectl drain --dry-run=server` says so only inside the Eviction.
fn is_dry_run(request: &Request) -> bool {
    request.dry_run || request.object.as_ref().is_some_and(|it| it.data["deleteOptions"]["dryRun"].get(0).is_some())
}
