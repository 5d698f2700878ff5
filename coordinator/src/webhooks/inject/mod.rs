//! The injector webhook: gives every labelled pod its sidecar, or refuses the pod and says which key is wrong.

mod containers;
mod deletion;
mod earlier;
mod hooks;
mod mesh;
mod platform;
mod pod;
mod pod_context;
mod ports;
mod probes;
mod resources;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use containers::SidecarTemplate;
use drainwell_core::keys::{Meta, check_pod};
use drainwell_protocol::token::Signer;
pub use platform::windows_refusal;
pub use pod::inject;
pub use pod::{Injected, strings};
use pod_context::Lookup;
pub use pod_context::PodContext;
use prometheus::{IntCounterVec, Registry, opts};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Context;

struct Injector {
    lookup: Lookup,
    template: Arc<SidecarTemplate>,
    signer: watch::Receiver<Arc<Signer>>,
    injections: IntCounterVec,
}

pub fn router(
    context: Context,
    signer: watch::Receiver<Arc<Signer>>,
    registry: &Registry,
) -> prometheus::Result<Router> {
    let injections = opts!("drainwell_injections_total", "Pod creations that got a sidecar, or were denied.");
    let injections = IntCounterVec::new(injections, &["result"])?;
    registry.register(Box::new(injections.clone()))?;
    // Present from the start, so that `increase` sees the first.
    for result in ["injected", "denied"] {
        injections.with_label_values(&[result]).reset();
    }
    let injector =
        Injector { template: Arc::clone(&context.sidecar), lookup: Lookup::new(context), signer, injections };
    Ok(Router::new().route("/inject", post(answer)).with_state(Arc::new(injector)))
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    dry_run: bool,
    object: Value,
}

async fn answer(State(injector): State<Arc<Injector>>, Json(Review { request }): Json<Review>) -> Json<Value> {
    let Request { uid, namespace, dry_run, object } = request;
    let metadata = &object["metadata"];
    let pod_context = Box::pin(injector.lookup.pod_context(&namespace, &object, &uid)).await;
    let public_key = injector.signer.borrow().public_key();
    let mut warnings = key_warnings(metadata);
    let (result, mut response) = match inject(object.clone(), &injector.template, &public_key, &pod_context) {
        Ok(injected) => {
            warnings.extend(injected.warnings.iter().map(ToString::to_string));
            warnings.extend(pod_context.cautions);
            let patch = serde_json::to_vec(&json_patch::diff(&object, &injected.pod)).expect("a patch is JSON");
            ("injected", json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)}))
        }
        Err(problems) => {
            // A controller shows a denial in an Event, and drops warnings; a misspelt key is often the cause.
            let message: Vec<_> = problems.iter().map(ToString::to_string).chain(warnings.drain(..)).collect();
            let message = message.join(". ");
            let pod = metadata["name"].as_str().or(metadata["generateName"].as_str());
            tracing::warn!(namespace, pod, reason = message, "denied a pod");
            ("denied", json!({"allowed": false, "status": {"code": 400, "message": message}}))
        }
    };
    if !dry_run {
        injector.injections.with_label_values(&[result]).inc();
    }
    response["uid"] = uid.into();
    response["warnings"] = warnings.into();
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

fn key_warnings(metadata: &Value) -> Vec<String> {
    let meta = Meta { labels: strings(&metadata["labels"]), annotations: strings(&metadata["annotations"]) };
    let mut warnings: Vec<_> = check_pod(&meta).iter().map(ToString::to_string).collect();
    warnings.extend(super::other_owner::pod_warnings(metadata, &warnings));
    warnings
}
