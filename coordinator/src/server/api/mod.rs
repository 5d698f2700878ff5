//! The coordinator's API: see, cancel and restart a workload's drain.
//!
//! It only reads and patches Drains, with the caller's token, so Kubernetes decides who may and its audit log says who did.
//! So a client certificate does not work here.
//!
//! An answer has the Drain's `workload`, `cancelled`, `phase`, `reason`, `wanted`, `current`, `nextRemoval` and `leaving`.
//! DELETE and POST wait a moment for the status to show the change, and add a `message`.

pub mod caller;
mod refusal;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use caller::{Anonymous, Target};
use drainwell_core::{Kind, Phase};
use drainwell_protocol::keys;
use http::{HeaderMap, Method, StatusCode, header};
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use refusal::Refusal;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::drain::{self, Drain};
use crate::k8s::ObjectKind;

const CALL_LIMIT: Duration = Duration::from_secs(20);
/// How long an answer waits for the Drain's status to show the change.
const EFFECT_LIMIT: Duration = Duration::from_secs(3);
const EFFECT_POLL: Duration = Duration::from_millis(150);

/// Names the Drains in the group of the Drain with this namespace and name.
type Group = Box<dyn Fn(&str, &str) -> Vec<String> + Send + Sync>;

struct Context {
    anonymous: Anonymous,
    /// Empty for all.
    namespaces: Vec<String>,
    group: Group,
}

pub fn router(cluster: &kube::Config, namespaces: Vec<String>, group: Group) -> Router {
    let methods = get(answer).post(answer).delete(answer).fallback(async || Refusal::bad_method());
    Router::new()
        .route("/v1/namespaces/{namespace}/{kinds}/{name}/prepare-downscale", methods)
        .fallback(async || Refusal::no_route())
        .with_state(Arc::new(Context { anonymous: Anonymous::new(cluster), namespaces, group }))
}

async fn answer(
    State(context): State<Arc<Context>>,
    Path((namespace, kinds, name)): Path<(String, String, String)>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let client = context.anonymous.client_for(&headers)?;
    let target = Target::parse(namespace, &kinds, name)?;
    let work = async {
        match act(&context, &client, &target, &method).await {
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
                Err(why_missing(&context, &client, &target).await)
            }
            result => result,
        }
    };
    let body = timeout(CALL_LIMIT, work).await.map_err(|_| Refusal::timeout())??;
    Ok(([(header::CONTENT_TYPE, "application/json")], format!("{body:#}\n")).into_response())
}

async fn act(context: &Context, client: &Client, target: &Target, method: &Method) -> Result<Value, Refusal> {
    let drains = Api::<Drain>::namespaced(client.clone(), &target.namespace);
    let name = drain::name(target.kind, &target.name);
    let cancel = match *method {
        Method::DELETE => true,
        Method::POST => false,
        _ => return Ok(view(target, &drains.get(&name).await?, None)),
    };
    let params = PatchParams { field_manager: Some("drainwell-api".to_owned()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"spec": {"cancelled": cancel}}));
    let mut drain = drains.patch(&name, &params, &patch).await?;
    if !cancel {
        // A cancel in one zone covers the whole group, so one that is left would still hold this workload.
        for other in (context.group)(&target.namespace, &name).iter().filter(|other| **other != name) {
            match drains.patch(other, &params, &patch).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                result => drop(result?),
            }
        }
    }
    tracing::info!(workload = %target, cancelled = cancel, "a caller set the drain's cancel");

    let effect = async {
        while !shows(&drain, cancel) {
            sleep(EFFECT_POLL).await;
            let Ok(newer) = drains.get(&name).await else { return };
            drain = newer;
        }
    };
    timeout(EFFECT_LIMIT, effect).await.ok();
    Ok(view(target, &drain, Some(outcome(&drain, cancel))))
}

fn is_in(drain: &Drain, phase: Phase) -> bool {
    drain.status.as_ref().is_some_and(|status| status.phase == phase.as_str())
}

fn shows(drain: &Drain, cancel: bool) -> bool {
    is_in(drain, Phase::Idle) || is_in(drain, Phase::Cancelled) == cancel
}

fn outcome(drain: &Drain, cancel: bool) -> &'static str {
    match (cancel, is_in(drain, Phase::Idle), shows(drain, cancel)) {
        (true, true, _) => "No pod is wanted gone, so there is nothing to cancel.",
        (false, true, _) => "No pod is wanted gone. To start a drain, lower the workload's size.",
        (true, false, true) => "Cancelled: its pods reopen and stay, until you POST here or raise the size again.",
        (false, false, true) => {
            "Not cancelled: the drain goes on. A pod that had reopened waits out its whole delay again."
        }
        (_, false, false) => "Recorded, but the status does not show it yet. GET this path to follow it.",
    }
}

fn view(target: &Target, drain: &Drain, message: Option<&str>) -> Value {
    let status = drain.status.clone().unwrap_or_default();
    let mut view = json!({
        "workload": target.to_string(),
        "cancelled": drain.spec.cancelled,
        "phase": status.phase,
        "reason": status.reason,
        "wanted": status.wanted,
        "current": status.current,
        "nextRemoval": status.next_removal,
        "leaving": status.leaving,
    });
    if let Some(message) = message {
        view["message"] = message.into();
    }
    view
}

/// Only a caller who may use the Drain gets this far, and the workload is looked up with that caller's rights too.
async fn why_missing(context: &Context, client: &Client, target: &Target) -> Refusal {
    if !context.namespaces.is_empty() && !context.namespaces.contains(&target.namespace) {
        return Refusal::not_found(format!("Drainwell does not watch the namespace {}", target.namespace));
    }
    if target.kind == Kind::Other {
        let why = format!("one exists while its owner has a pod with the label {}", keys::ENABLED);
        return Refusal::not_found(format!("there is no {target}: {why}; see kubectl get drains"));
    }
    let resource = ObjectKind::Workload(target.kind).resource();
    let workloads = Api::<DynamicObject>::namespaced_with(client.clone(), &target.namespace, &resource);
    let fix = format!("it needs the annotation {} and the pod label {}", keys::DELAY, keys::ENABLED);
    Refusal::not_found(match workloads.get(&target.name).await {
        Ok(_) => format!("{target} is not managed by Drainwell; {fix}"),
        Err(kube::Error::Api(status)) if status.is_not_found() => format!("there is no {target}"),
        Err(_) => format!("{target} has no Drain: either it does not exist, or {fix}"),
    })
}
