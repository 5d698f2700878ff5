//! Evictions: refused with 429, which every drainer retries, until the pod is released.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::config::ENABLED;
use drainwell_core::verdict::{self, Eviction};
use drainwell_core::{Kind, Time, Workload};
use drainwell_protocol::keys;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::admission::AdmissionRequest;
use tokio::time::Instant;

use super::eviction_note::Note;
use super::owner::{Found, cached_owner, live_owner};
use super::{Context, Verdict, until};
use crate::cache::read::pod::PodFacts;
use crate::cache::read::{self, Object};
use crate::cache::{WorkloadKey, snapshot};
use crate::k8s::{ApiObject, Error, ObjectKind};

type Request = AdmissionRequest<DynamicObject>;

/// For all that is asked of the API server. It lets the eviction through after 5 s.
const TIME_LIMIT: Duration = Duration::from_millis(2500);
/// A request is noted again once the last note is this old.
const RENEW: Duration = Duration::from_secs(10);

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let recent = || context.recent_evictions.lock().expect("a panic ends the process");
    // The chart sends a coordinator's own eviction here only when it runs a single replica.
    let is_own =
        request.name == context.identity && request.namespace.as_deref() == Some(context.api.0.default_namespace());
    let refusal = if is_own {
        let guards_pods = context.cache.lock().has_managed_workloads();
        recent().refuse_own(&request.name, guards_pods, context.clock.now())
    } else {
        refusal(context, request).await.inspect(|_| recent().refused(context.clock.now()))
    };
    match refusal {
        Some(why) => Verdict::refuse(StatusCode::TOO_MANY_REQUESTS, why),
        None => Verdict::default(),
    }
}

async fn refusal(context: &Context, request: &Request) -> Option<String> {
    let deadline = Instant::now() + TIME_LIMIT;
    let (namespace, name) = (request.namespace.as_deref().unwrap_or_default(), &request.name);
    let not_yet = |error: Error| format!("pod {name} cannot be evicted yet: {error}");
    // The cache may be behind, so it is enough to refuse a managed pod, but not to let one go.
    let (pod, owner, doubt) = match until(deadline, read_live(context, namespace, name)).await {
        Ok(found) => found.map(|(pod, owner)| (pod, owner, None))?,
        Err(error) => {
            let cached = context.cache.lock().namespace(namespace).get(ObjectKind::Pod, name).cloned();
            let Some(pod) = cached else {
                return is_named_after_ours(context, namespace, name).then(|| not_yet(error));
            };
            let owner = cached_owner(context, namespace, &pod);
            (pod, owner, Some(not_yet(error)))
        }
    };
    let (key, workload) = match owner {
        Found::Workload(key, workload) if workload.config.managed => (key, *workload),
        Found::Workload(..) | Found::Unsupported => return None,
        Found::Absent => return doubt,
    };
    let (facts, now) = (pod.pod()?, context.clock.now());
    let Eviction { refusal, note } = judge(context, &key, workload, facts, now);
    let refusal = refusal.or(doubt);
    if !note || is_dry_run(request) || was_noted_lately(context, namespace, facts, now) {
        return refusal;
    }
    // A pass rests on a release, which must still stand when the note keeps it from lapsing.
    let note =
        Note { namespace: namespace.to_owned(), pod: pod.seen.clone(), at: now, only_if_unchanged: refusal.is_none() };
    let noted = until(deadline, context.eviction_notes.write(&context.api, note)).await;
    match (refusal, noted) {
        (Some(why), _) => Some(why),
        (None, Err(error)) => Some(not_yet(error)),
        (None, Ok(())) => None,
    }
}

/// For a pod that is not in the cache: a new one, or one without the sidecar, which only the leader watches.
fn is_named_after_ours(context: &Context, namespace: &str, pod: &str) -> bool {
    let Some((owner, _)) = pod.rsplit_once('-') else { return false };
    let store = context.cache.lock();
    let objects = store.namespace(namespace);
    let stateful_set = objects.config(&WorkloadKey::new(namespace, Kind::StatefulSet, owner));
    stateful_set.is_some_and(|config| config.managed) || objects.get(ObjectKind::ReplicaSet, owner).is_some()
}

/// The pod and its owner; `None` if the pod does not exist or has nothing to do with Drainwell.
async fn read_live(context: &Context, namespace: &str, name: &str) -> Result<Option<(Object, Found)>, Error> {
    let is_ours = |pod: &ApiObject| {
        pod.labels().contains_key(keys::INGEST)
            || pod.labels().get(keys::ENABLED).is_some_and(|value| ENABLED.contains(&value.as_str()))
    };
    let Some(pod) = context.api.find(&ObjectKind::Pod.path(namespace, name)).await?.filter(is_ours) else {
        return Ok(None);
    };
    let pod = read::object(ObjectKind::Pod, &pod)?;
    let owner = match cached_owner(context, namespace, &pod) {
        Found::Absent => live_owner(context, namespace, &pod).await?,
        found => found,
    };
    Ok(Some((pod, owner)))
}

fn judge(context: &Context, key: &WorkloadKey, mut workload: Workload, pod: &PodFacts, now: Time) -> Eviction {
    let store = context.cache.lock();
    workload.budgets = snapshot::budgets(store.namespace(&key.namespace), &[pod], now);
    let group: Vec<_> = store.group(key).iter().filter_map(|zone| Some(store.snapshot(zone)?.workload)).collect();
    drop(store);
    verdict::eviction(&pod.pod, &workload, &group, now)
}

/// The cache knows when this replica saw the note, which needs no trust in the clock of the one that wrote it.
fn was_noted_lately(context: &Context, namespace: &str, pod: &PodFacts, now: Time) -> bool {
    let store = context.cache.lock();
    let cached = store.namespace(namespace).pod(&pod.pod.seen.name);
    let cached = cached.filter(|cached| cached.eviction_note == pod.eviction_note);
    cached.unwrap_or(pod).pod.eviction_seen.is_some_and(|noted| now < noted + RENEW)
}

/// `kubectl drain --dry-run=server` says so only inside the Eviction.
fn is_dry_run(request: &Request) -> bool {
    request.dry_run || request.object.as_ref().is_some_and(|it| it.data["deleteOptions"]["dryRun"].get(0).is_some())
}
