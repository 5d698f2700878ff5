//! Evictions: refused with 429, which every drainer retries, until the pod is released.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::config::ENABLED;
use drainwell_core::verdict::{self, Eviction};
use drainwell_protocol::keys;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::admission::AdmissionRequest;
use serde_json::json;

use super::{Context, Found, Verdict, cached_owner, live_owner};
use crate::cache::read;
use crate::cache::snapshot;
use crate::clock;
use crate::k8s::{ApiObject, Error, ObjectKind};

type Request = AdmissionRequest<DynamicObject>;

/// A request is noted again once the last note is this old.
const RENEW: Duration = Duration::from_secs(10);

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let why = match decide(context, namespace, request).await {
        Ok(None) => return Verdict::default(),
        Ok(Some(why)) => why,
        Err(_) if context.cache.lock().namespace(namespace).pod(&request.name).is_none() => return Verdict::default(),
        Err(error) => format!("pod {} cannot be evicted yet: {error}", request.name),
    };
    Verdict::refuse(StatusCode::TOO_MANY_REQUESTS, why)
}

async fn decide(context: &Context, namespace: &str, request: &Request) -> Result<Option<String>, Error> {
    let (api, path) = (&context.api, ObjectKind::Pod.path(namespace, &request.name));
    let is_ours = |pod: &ApiObject| {
        pod.labels().contains_key(keys::INGEST)
            || pod.labels().get(keys::ENABLED).is_some_and(|value| ENABLED.contains(&value.as_str()))
    };
    let Some(pod) = api.find(&path).await?.filter(is_ours) else { return Ok(None) };
    let object = read::object(ObjectKind::Pod, &pod)?;
    let found = match cached_owner(context, namespace, &object) {
        Found::Absent => live_owner(context, namespace, &object).await?,
        found => found,
    };
    let (Found::Workload(key, mut workload), Some(facts)) = (found, object.pod()) else { return Ok(None) };
    let now = context.clock.now();
    let (Eviction { refusal, note }, last_request) = {
        let store = context.cache.lock();
        let objects = store.namespace(namespace);
        workload.budgets = snapshot::budgets(objects, &[facts]);
        let group: Vec<_> = store.group(&key).iter().filter_map(|zone| Some(store.snapshot(zone)?.workload)).collect();
        let cached = objects.pod(&request.name).filter(|cached| cached.eviction_note == facts.eviction_note);
        (
            verdict::eviction(&facts.pod, &workload, &group, now),
            cached.unwrap_or(facts).pod.eviction_seen.map(|noted| noted.min(now)),
        )
    };
    // `kubectl drain --dry-run=server` says so only inside the Eviction.
    let is_dry = request.dry_run
        || request.object.as_ref().is_some_and(|it| it.data["deleteOptions"]["dryRun"].get(0).is_some());
    if note && !is_dry && last_request.is_none_or(|last| now >= last + RENEW) {
        let annotations = json!({keys::EVICTION_REQUESTED: clock::format(clock::whole(now))});
        let change = json!({"metadata": {"uid": object.seen.uid, "annotations": annotations}});
        match refusal {
            // The pass rests on a release, which must still stand when the note keeps it from lapsing.
            None => api.patch_seen(&path, &object.seen, change).await?,
            Some(_) => api.patch(&path, change).await?,
        };
    }
    Ok(refusal)
}
