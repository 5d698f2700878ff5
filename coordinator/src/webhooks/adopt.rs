//! Labels a workload's running pods `open` before the write that opts it in has landed.
//!
//! Its controller starts to delete them within milliseconds, and only the label puts them behind the pod gate. A Service
//! that comes to select on the label gets the same, or it would have no endpoint until the workload is applied.

use std::time::Duration;

use axum::http::StatusCode;
use drainwell_core::Ingest;
use drainwell_protocol::keys;
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use kube::core::{Expression, Selector};
use serde_json::json;
use tokio::time::Instant;

use super::review::{Request, slim};
use super::{Context, Verdict, until};
use crate::cache::read::{self, Controller, selector};
use crate::k8s::{ApiObject, Error, ObjectKind};

/// The chart's timeout is 30 s.
const TIME_LIMIT: Duration = Duration::from_secs(25);
const WRITERS: usize = 16;

pub(super) async fn review(context: &Context, request: &Request) -> Verdict {
    let is_service = request.resource.resource == "services";
    let adopt = async {
        let refusal = if is_service { None } else { super::review::review(context, request).await?.refusal };
        if refusal.is_none() && !request.dry_run {
            label_pods(context, request, is_service).await?;
        }
        Ok(Verdict { refusal, ..Verdict::default() })
    };
    until(Instant::now() + TIME_LIMIT, adopt).await.unwrap_or_else(|error| {
        let why = format!("Drainwell could not label the running pods of {}; apply it again: {error}", request.name);
        Verdict::refuse(StatusCode::SERVICE_UNAVAILABLE, why)
    })
}

async fn label_pods(context: &Context, request: &Request, is_service: bool) -> Result<(), Error> {
    let (Some(object), namespace) = (request.object.as_ref().map(slim), request.namespace.as_deref()) else {
        return Ok(());
    };
    let chosen: Selector = if is_service {
        let labels = read::related::service(&object).selector.into_iter().filter(|(key, _)| key != keys::INGEST);
        labels.map(|(key, value)| Expression::Equal(key, value)).collect()
    } else {
        selector::read(&object.spec["selector"])?.unwrap_or_default()
    };
    if chosen.selects_all() {
        return Ok(());
    }
    // A Rollout that takes its template from this Deployment gives its own name to the ReplicaSets.
    let mut names = vec![request.name.clone()];
    if request.resource.resource == "deployments" {
        let store = context.cache.lock();
        let rollouts = store.namespace(namespace.unwrap_or_default()).rollouts_of(&request.name);
        names.extend(rollouts.map(|rollout| rollout.object_version.name.clone()));
    }
    // Whoever writes a workload need have no right over other pods. For a Service, the chart has asked for that right.
    let is_its_own = |owner: Controller| match owner.class {
        _ if is_service => true,
        Some(ObjectKind::ReplicaSet) => owner.name.rsplit_once('-').is_some_and(|(name, _hash)| names.iter().any(|it| it == name)),
        _ => Some(owner.uid) == object.uid(),
    };
    let labels = selector::and(&chosen, Expression::DoesNotExist(keys::INGEST.to_owned()));
    let wanted = |pod: ApiObject| {
        read::controller(&pod.metadata).is_some_and(is_its_own).then(|| read::object_version(&pod.metadata))
    };
    let pods = context.api.list(ObjectKind::Pod, namespace, &labels, wanted).await?;
    let labelling = futures::stream::iter(pods).map(Ok).try_for_each_concurrent(WRITERS, async |pod| {
        let patch = json!({"metadata": {"uid": pod.uid, "labels": {keys::INGEST: Ingest::Open.as_str()}}});
        match context.api.patch(&ObjectKind::Pod.path(namespace.unwrap_or_default(), &pod.name), patch).await {
            Err(error) if !error.is_stale() => Err(error),
            Ok(_) | Err(_) => Ok(()),
        }
    });
    labelling.await
}
