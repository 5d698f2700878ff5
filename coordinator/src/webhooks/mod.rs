//! The admission webhooks. They fetch what the core's verdicts need, and only answer.

mod eviction;
mod gate;
pub mod inject;
mod workload;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use drainwell_core::Workload;
use kube::Resource;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde::de::DeserializeOwned;

use crate::cache::Cache;
use crate::cache::WorkloadKey;
use crate::cache::read::{self, Controller, Object};
use crate::cache::snapshot::Snapshot;
use crate::clock::Clock;
use crate::k8s::{ApiServer, Error, ObjectKind};
use crate::pods::PodClient;
use crate::status::Reporter;

/// What the validating webhooks work with.
#[derive(Clone)]
pub struct Context {
    pub api: ApiServer,
    pub cache: Cache,
    pub pods: Arc<PodClient>,
    pub reporter: Arc<Reporter>,
    pub clock: Clock,
}

pub fn router(context: Context) -> Router {
    Router::new()
        .route("/gate", answer("gate", |context, request| Box::pin(gate::review(context, request))))
        .route("/workload", answer("workload", |context, request| Box::pin(workload::review(context, request))))
        .route("/eviction", answer("eviction", |context, request| Box::pin(eviction::review(context, request))))
        .with_state(context)
}

#[derive(Default)]
struct Verdict {
    refusal: Option<(StatusCode, String)>,
    warnings: Vec<String>,
}

impl Verdict {
    fn refuse(code: StatusCode, why: String) -> Self {
        Self { refusal: Some((code, why)), warnings: Vec::new() }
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
        response.warnings = Some(verdict.warnings).filter(|warnings| !warnings.is_empty());
        Ok(Json(response.into_review()))
    })
}

/// Names from a request go into URLs.
fn is_name(text: &str) -> bool {
    !text.starts_with('.') && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}

/// What a pod belongs to.
enum Found {
    Workload(WorkloadKey, Box<Workload>),
    Unsupported,
    Absent,
}

impl Found {
    fn of(key: WorkloadKey, snapshot: Option<Snapshot>) -> Self {
        match snapshot {
            Some(snapshot) if snapshot.lacks_template && !snapshot.workload.config.managed => Self::Unsupported,
            Some(snapshot) => Self::Workload(key, Box::new(snapshot.workload)),
            None => Self::Absent,
        }
    }
}

fn cached_owner(context: &Context, namespace: &str, pod: &Object) -> Found {
    let store = context.cache.lock();
    let owner = store.namespace(namespace).owner_of(pod);
    let key =
        owner.and_then(|owner| Some(WorkloadKey::new(namespace, owner.workload()?.description.kind, &owner.seen.name)));
    key.map_or(Found::Absent, |key| Found::of(key.clone(), store.snapshot(&key)))
}

/// Follows the pod's controllers through the API server.
async fn live_owner(context: &Context, namespace: &str, pod: &Object) -> Result<Found, Error> {
    let mut controller = pod.controller.clone();
    // The workload is the pod's controller, or its ReplicaSet's.
    for _ in 0..2 {
        let Some(Controller { class: Some(class), name, uid }) = controller.filter(|it| is_name(&it.name)) else {
            break;
        };
        let owner = context.api.find(&class.path(namespace, &name)).await?;
        let owner = owner.map(|owner| read::object(class, &owner)).transpose()?;
        let Some(owner) = owner.filter(|owner| owner.seen.uid == uid) else { return Ok(Found::Absent) };
        if let ObjectKind::Workload(kind) = class {
            let key = WorkloadKey::new(namespace, kind, &name);
            let snapshot = context.cache.lock().snapshot_of(&key, &owner);
            return Ok(Found::of(key, snapshot));
        }
        controller = owner.controller;
    }
    Ok(Found::Unsupported)
}
