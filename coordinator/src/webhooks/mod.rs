//! The admission webhooks. They fetch what the core's verdicts need, and only answer.
//!
//! When a webhook is late, the API server lets a scale through and fails an eviction. So each has a deadline well inside
//! the chart's `timeoutSeconds`, and answers from the cache once that has passed.

mod adopt;
mod daemon_set;
mod eviction;
mod eviction_note;
pub mod findings;
mod gate;
pub mod inject;
mod other_owner;
mod owner;
mod review;
mod service;
#[cfg(test)]
mod tests;
mod undo;
mod workload;
mod zone_budget;

use std::future::ready;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use drainwell_core::keys::Meta;
use drainwell_core::verdict::RecentEvictions;
use kube::Resource;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

pub use self::eviction_note::EvictionNotes;
use crate::cache::Cache;
use crate::clock::Clock;
use crate::k8s::{ApiObject, ApiServer, Error};
use crate::status::Reporter;

/// What the webhooks work with.
#[derive(Clone)]
pub struct Context {
    pub api: ApiServer,
    pub cache: Cache,
    pub sidecar: Arc<inject::SidecarTemplate>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
    pub eviction_notes: EvictionNotes,
    pub recent_evictions: Arc<Mutex<RecentEvictions>>,
    /// The name of this replica's pod, in the client's default namespace.
    pub identity: String,
}

pub fn router(context: Context) -> Router {
    Router::new()
        .route("/gate", answer("gate", |context, request| Box::pin(gate::review(context, request))))
        .route("/daemon-set", answer("gate", |context, request| Box::pin(daemon_set::review(context, request))))
        .route("/workload", answer("workload", |context, request| Box::pin(workload::review(context, request))))
        .route("/eviction", answer("eviction", |context, request| Box::pin(eviction::review(context, request))))
        .route("/adopt", answer("adopt", |context, request| Box::pin(adopt::review(context, request))))
        .route("/undo", answer("undo", |context, request| Box::pin(undo::review(context, request))))
        .route("/install-check", answer("install-check", |_, request| Box::pin(ready(install_check(request)))))
        .with_state(context)
}

/// How `install-check` knows that its request got here.
pub const INSTALL_CHECK_ANSWER: &str = "the API server reaches Drainwell's webhooks";

fn install_check(_: &AdmissionRequest<ApiObject>) -> Verdict {
    Verdict::refuse(StatusCode::FORBIDDEN, INSTALL_CHECK_ANSWER.to_owned())
}

#[derive(Default)]
struct Verdict {
    refusal: Option<(StatusCode, String)>,
    warnings: Vec<String>,
    patch: Option<json_patch::Patch>,
}

impl Verdict {
    fn refuse(code: StatusCode, why: String) -> Self {
        Self { refusal: Some((code, why)), ..Self::default() }
    }
}

type Review<K> = for<'a> fn(&'a Context, &'a AdmissionRequest<K>) -> futures::future::BoxFuture<'a, Verdict>;

fn answer<K: Resource + DeserializeOwned + Send + Sync + 'static>(
    webhook: &'static str,
    review: Review<K>,
) -> MethodRouter<Context> {
    post(move |State(context): State<Context>, Json(body): Json<AdmissionReview<K>>| async move {
        let request: AdmissionRequest<K> =
            body.try_into().map_err(|_| (StatusCode::BAD_REQUEST, "the AdmissionReview has no request\n"))?;
        let names = [request.name.as_str(), request.namespace.as_deref().unwrap_or_default()];
        if !names.iter().all(|name| is_name(name)) {
            return Err((StatusCode::BAD_REQUEST, "the request's name or namespace is not a Kubernetes name\n"));
        }
        let verdict = review(&context, &request).await;
        context.reporter.metrics.admission(webhook, verdict.refusal.is_none());
        let mut response = AdmissionResponse::from(&request);
        if let Some((code, why)) = verdict.refusal {
            tracing::debug!(webhook, namespace = request.namespace, name = request.name, why, "refused");
            response = response.deny(why);
            response.result.code = code.as_u16();
        }
        if let Some(patch) = verdict.patch {
            response = response.with_patch(patch).expect("a patch is JSON");
        }
        response.warnings = Some(verdict.warnings).filter(|warnings| !warnings.is_empty());
        Ok(Json(response.into_review()))
    })
}

/// Names from a request go into URLs.
fn is_name(text: &str) -> bool {
    !text.starts_with('.') && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}

/// A namespace's labels and annotations. It is read anew each time, so that a change of either counts at once.
async fn namespace_meta(context: &Context, name: &str, deadline: Instant) -> Result<Meta, Error> {
    let namespace = until(deadline, context.api.find(&format!("/api/v1/namespaces/{name}"))).await?;
    let metadata = namespace.map(|namespace: ApiObject| namespace.metadata).unwrap_or_default();
    Ok(Meta { labels: metadata.labels.unwrap_or_default(), annotations: metadata.annotations.unwrap_or_default() })
}

/// Gives up on the API server at the deadline, so that the webhook can still answer before its own timeout.
async fn until<T>(deadline: Instant, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout_at(deadline, request).await.unwrap_or(Err(Error::Slow))
}
