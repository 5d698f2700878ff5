//! The workload check: gives the findings at apply time, refuses what would be an outage, and enforces `direct-scale`.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::compat;
use drainwell_core::keys::Meta;
use drainwell_core::verdict::{self, Lowering};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tokio::time::Instant;

use super::review::{Request, slim};
use super::{Context, Verdict, until};
use crate::cache::WorkloadKey;
use crate::cache::read::{self, Object};
use crate::cache::snapshot::Snapshot;
use crate::k8s::{Error, ObjectKind};

/// Well before the API server admits the write, after 5 s.
const READ_LIMIT: Duration = Duration::from_secs(1);
const WARNINGS_LIMIT: usize = 12;

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let mut verdict = Verdict::default();
    if let ("services", Some(service)) = (request.resource.resource.as_str(), &request.object) {
        verdict.warnings = super::service::warnings(context, namespace, &slim(service));
    } else {
        let parts = futures::join!(super::review::review(context, request), review_change(context, request));
        for part in [parts.0, parts.1] {
            let Verdict { refusal, warnings, .. } = part.unwrap_or_else(|error| Verdict {
                warnings: vec![format!("Drainwell could not check this write: {error}")],
                ..Verdict::default()
            });
            verdict.refusal = verdict.refusal.or(refusal);
            let further: Vec<_> = warnings.into_iter().filter(|warning| !verdict.warnings.contains(warning)).collect();
            verdict.warnings.extend(further);
        }
    }
    verdict.warnings.truncate(WARNINGS_LIMIT);
    // The API server drops a warning that has a control character in it.
    verdict.warnings.iter_mut().for_each(|warning| *warning = warning.replace(char::is_control, " "));
    verdict
}

/// What depends on the object as it was before, or on what only the coordinator knows.
async fn review_change(context: &Context, request: &Request) -> Result<Verdict, Error> {
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let is_it = |class: &ObjectKind| class.resource().plural == request.resource.resource;
    let class =
        drainwell_core::Kind::ALL.into_iter().map(ObjectKind::Workload).chain([ObjectKind::ReplicaSet]).find(is_it);
    let Some((class, new)) = class.zip(request.object.as_ref()) else { return Ok(Verdict::default()) };
    let is_scale = request.sub_resource.as_deref() == Some("scale");
    let size = |object: &DynamicObject| match &object.data["spec"]["replicas"] {
        serde_json::Value::Null => u32::from(!is_scale),
        replicas => read::number(replicas),
    };
    let (before, after) = (request.old_object.as_ref().map_or(0, size), size(new));
    if after < before && forbids_downscale(context, request, class, is_scale).await? {
        let why = format!("{} has the label {}, which forbids a scale-down", request.name, compat::NO_DOWNSCALE);
        return Ok(Verdict::refuse(StatusCode::FORBIDDEN, why));
    }
    let ObjectKind::Workload(kind) = class else { return Ok(Verdict::default()) };
    let key = WorkloadKey::new(namespace, kind, &request.name);
    let snapshot_of = |object: &DynamicObject| {
        read::object(class, &slim(object)).map(|object| context.cache.lock().snapshot_of(&key, &object))
    };
    let (old, new) = if is_scale {
        (context.cache.lock().snapshot(&key), None)
    } else {
        (request.old_object.as_ref().map(snapshot_of).transpose()?.flatten(), snapshot_of(new)?)
    };
    let mut verdict = Verdict::default();
    match (&new, &old) {
        (Some(new), _) => verdict.warnings.clone_from(&new.warnings),
        (None, Some(old)) => verdict.warnings.extend(old.workload.config.lone_pod_warning(kind, after)),
        (None, None) => {}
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
    match verdict::lowering(&old, after, start) {
        Lowering::Allow => {}
        Lowering::Warn(warning) => verdict.warnings.push(warning),
        Lowering::Refuse(why) => verdict.refusal = Some((StatusCode::FORBIDDEN, why)),
    }
    Ok(verdict)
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
        Ok(request.old_object.as_ref().map(slim))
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
