//! Refuses a workload whose pods could not have the init container of `intercept: redirect`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use drainwell_protocol::settings::Settings;
use kube::core::admission::AdmissionRequest;
use tokio::time::Instant;

use super::{Context, Verdict, namespace_meta};
use crate::cache::read::manifest::describe_template;
use crate::k8s::ApiObject;

const READ_LIMIT: Duration = Duration::from_secs(2);

/// Only the write that brings the fault is refused. Any later one is warned, since it may scale, delete or mend.
pub(super) async fn review(context: &Context, request: &AdmissionRequest<ApiObject>) -> Verdict {
    let default_intercept = context.cache.lock().options.intercept;
    let settings =
        |object: &Option<ApiObject>| describe_template(object.as_ref()?, default_intercept).ok()?.sidecar_settings();
    // A Deployment must be able to make its ReplicaSets, and it was judged itself.
    let is_made_by_owner = request.resource.resource == "replicasets"
        && request.object.as_ref().is_some_and(|set| set.metadata.owner_references.is_some());
    let Some(new) = settings(&request.object).filter(Settings::redirects).filter(|_| !is_made_by_owner) else {
        return Verdict::default();
    };
    let (namespace, mut verdict) = (request.namespace.as_deref().unwrap_or_default(), Verdict::default());
    let labels = match namespace_meta(context, namespace, Instant::now() + READ_LIMIT).await {
        Ok(namespace) => namespace.labels,
        Err(error) => {
            verdict.warnings.push(format!("Drainwell could not read the namespace's Pod Security level: {error}"));
            BTreeMap::new()
        }
    };
    let was_refused = settings(&request.old_object).is_some_and(|old| old.redirect_refusal(&labels).is_some());
    match new.redirect_refusal(&labels) {
        Some(problem) if was_refused => verdict.warnings.push(format!("no new pod can be created: {problem}")),
        Some(problem) => verdict.refusal = Some((StatusCode::FORBIDDEN, problem.to_string())),
        None => {}
    }
    verdict
}
