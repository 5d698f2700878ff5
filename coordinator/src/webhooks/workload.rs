//! The workload check: warns of bad keys at apply time, refuses a `redirect` that cannot work, and enforces
//! `direct-scale`.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::compat;
use drainwell_core::config::DirectScale;
use drainwell_core::keys::Meta;
use drainwell_core::verdict::{self, Lowering};
use drainwell_core::{Endpoint, LastCall, Workload};
use drainwell_protocol::token::{Action, Claims};
use futures::future::join_all;
use kube::ResourceExt;
use kube::core::admission::AdmissionRequest;
use tokio::time::Instant;

use super::{Context, Verdict, until};
use crate::cache::WorkloadKey;
use crate::cache::read::{self, Object};
use crate::cache::snapshot::Snapshot;
use crate::k8s::{ApiObject, Error, ObjectKind};

type Request = AdmissionRequest<ApiObject>;

/// These two together must end well before the API server admits the write, after 5 s.
const READ_LIMIT: Duration = Duration::from_secs(1);
/// A sidecar that has not answered by then counts as undrained.
const ASK_LIMIT: Duration = Duration::from_secs(2);
const WARNINGS_LIMIT: usize = 12;

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let (decided, redirect) = futures::join!(decide(context, request), super::redirect::review(context, request));
    let mut verdict = decided.unwrap_or_else(|error| Verdict {
        warnings: vec![format!("Drainwell could not check this write: {error}")],
        ..Verdict::default()
    });
    verdict.refusal = verdict.refusal.or(redirect.refusal);
    verdict.warnings.splice(0..0, redirect.warnings);
    verdict.warnings.truncate(WARNINGS_LIMIT);
    // The API server drops a warning that has a control character in it.
    verdict.warnings.iter_mut().for_each(|warning| *warning = warning.replace(char::is_control, " "));
    verdict
}

async fn decide(context: &Context, request: &Request) -> Result<Verdict, Error> {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    if let ("services", Some(service)) = (request.resource.resource.as_str(), &request.object) {
        return Ok(Verdict { warnings: super::service::warnings(context, namespace, service), ..Verdict::default() });
    }
    let is_it = |class: &ObjectKind| class.resource().plural == request.resource.resource;
    let class =
        drainwell_core::Kind::ALL.into_iter().map(ObjectKind::Workload).chain([ObjectKind::ReplicaSet]).find(is_it);
    let Some(new) = request.object.as_ref() else { return Ok(Verdict::default()) };
    let as_other_owner = || {
        let warnings = super::other_owner::template_warnings(context, namespace, new)?;
        Ok(Verdict { warnings, ..Verdict::default() })
    };
    let Some(class) = class else { return as_other_owner() };
    let is_scale = request.sub_resource.as_deref() == Some("scale");
    let size = |object: &ApiObject| match &object.spec["replicas"] {
        serde_json::Value::Null => u32::from(!is_scale),
        replicas => read::number(replicas),
    };
    let (before, after) = (request.old_object.as_ref().map_or(0, size), size(new));
    if after < before && forbids_downscale(context, request, class, is_scale).await? {
        let why = format!("{} has the label {}, which forbids a scale-down", request.name, compat::NO_DOWNSCALE);
        return Ok(Verdict::refuse(StatusCode::FORBIDDEN, why));
    }
    let ObjectKind::Workload(kind) = class else { return as_other_owner() };
    let key = WorkloadKey::new(namespace, kind, &request.name);
    let snapshot_of =
        |object: &ApiObject| read::object(class, object).map(|object| context.cache.lock().snapshot_of(&key, &object));
    let (old, new) = if is_scale {
        (context.cache.lock().snapshot(&key), None)
    } else {
        (request.old_object.as_ref().map(snapshot_of).transpose()?.flatten(), snapshot_of(new)?)
    };
    let mut verdict = Verdict { warnings: new.as_ref().map(warnings).unwrap_or_default(), ..Verdict::default() };
    if let Some(Snapshot { workload, .. }) = new.as_ref().or(old.as_ref()) {
        verdict.warnings.extend(workload.config.policy.lone_pod_warning(kind, after));
    }
    let Some(Snapshot { workload: mut old, .. }) = old else { return Ok(verdict) };
    old.replicas = before;
    verdict.warnings.extend(verdict::raising(new.as_ref().map_or(&old, |new| &new.workload), before, after));
    if let Some(new) = &new {
        verdict.warnings.extend(verdict::opting_out(&old.config, &new.workload.config));
    }
    if is_scale && after < before {
        verdict.warnings.extend(old.config.policy.forced_queue_warning(before - after));
    }
    let start = new.as_ref().map_or(&old, |new| &new.workload).ordinals().map_or(0, |layout| layout.start);
    if old.config.policy.direct_scale == Some(DirectScale::Refuse) {
        ask_sidecars(context, &key, &mut old, after, start).await;
    }
    match verdict::lowering(&old, after, start) {
        Lowering::Allow => {}
        Lowering::Warn(warning) => verdict.warnings.push(warning),
        Lowering::Refuse(why) => verdict.refusal = Some((StatusCode::FORBIDDEN, why)),
    }
    Ok(verdict)
}

fn warnings(Snapshot { workload, warnings, .. }: &Snapshot) -> Vec<String> {
    let problems = workload.config.problems.iter().chain(&workload.problems);
    let problems = problems.map(|problem| format!("{problem} (Drainwell keeps every pod until this is fixed)"));
    problems.chain(warnings.iter().cloned()).collect()
}

/// A Scale has no labels, so its parent is read; if that fails, from the cache.
async fn forbids_downscale(
    context: &Context,
    request: &Request,
    class: ObjectKind,
    is_scale: bool,
) -> Result<bool, Error> {
    if !context.cache.lock().options.grafana {
        return Ok(false);
    }
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let parent = if is_scale {
        until(Instant::now() + READ_LIMIT, context.api.find(&class.path(namespace, &request.name))).await
    } else {
        Ok(request.old_object.clone())
    };
    let labels = match parent {
        Ok(parent) => parent.map(|parent| parent.labels().clone()).unwrap_or_default(),
        Err(error) => {
            let store = context.cache.lock();
            let cached = store.namespace(namespace).get(class, &request.name).and_then(Object::workload);
            cached.ok_or(error)?.description.workload.labels.clone()
        }
    };
    Ok(compat::forbids_downscale(&Meta { labels, ..Meta::default() }))
}

/// Only a sidecar knows how long it has been closed, and one that was prepared by hand has told nobody.
async fn ask_sidecars(context: &Context, key: &WorkloadKey, workload: &mut Workload, replicas: u32, start: u32) {
    let removed: Vec<_> =
        verdict::removed_by(workload, replicas, start).iter().map(|pod| pod.object_version.clone()).collect();
    let pods = workload
        .pods
        .iter_mut()
        .filter(|pod| pod.endpoint == Endpoint::Sidecar && removed.contains(&pod.object_version));
    join_all(pods.map(|pod| async {
        // Below the epoch of any drain, so that the question changes nothing.
        let claims = Claims {
            uid: pod.object_version.uid.clone(),
            epoch: 0,
            action: Action::Status,
            delay_ms: 0,
            restarts: 0,
            held: false,
        };
        let call = context.pods.call(&context.cache, key, &pod.object_version, &claims, None);
        let answer = tokio::time::timeout(ASK_LIMIT, call).await.ok();
        pod.last_call = answer.map(|answer| LastCall::after(None, Action::Status, 0, answer, context.clock.now()));
    }))
    .await;
}
