//! Keeps a Deployment's policy keys through `kubectl rollout undo`.
//!
//! The chart sends only writes that name no field manager and change both the pod template and those keys.

use std::time::Duration;

use drainwell_core::verdict;
use json_patch::Patch;
use kube::ResourceExt;
use kube::core::admission::AdmissionRequest;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Context, Verdict, until};
use crate::cache::{read, reflector};
use crate::k8s::{ApiObject, ObjectKind};

/// Well inside the chart's timeout of 10 s.
const READ_LIMIT: Duration = Duration::from_secs(5);

pub(super) async fn review(context: &Context, request: &AdmissionRequest<ApiObject>) -> Verdict {
    let (Some(old), Some(new)) = (&request.old_object, &request.object) else { return Verdict::default() };
    let kept = verdict::changed_policy(old.annotations(), new.annotations());
    if kept.is_empty() {
        return Verdict::default();
    }
    let (namespace, labels) = (request.namespace.as_deref(), reflector::enabled().to_string());
    let matching = |set: ApiObject| is_copied_from(new, &set).then_some(());
    let sources = context.api.list(ObjectKind::ReplicaSet, namespace, &labels, matching);
    // If the ReplicaSets cannot be read it may be an undo. A write that was meant can be made again.
    if until(Instant::now() + READ_LIMIT, sources).await.is_ok_and(|sources| sources.is_empty()) {
        return Verdict::default();
    }
    Verdict { patch: Some(restore(new, &kept)), warnings: vec![verdict::undo_warning(&kept)], refusal: None }
}

/// Whether the Deployment has been given the template and the policy keys of this ReplicaSet of its own.
fn is_copied_from(deployment: &ApiObject, set: &ApiObject) -> bool {
    let is_its_own = read::controller(&set.metadata).is_some_and(|owner| Some(owner.uid) == deployment.uid());
    is_its_own
        && verdict::changed_policy(set.annotations(), deployment.annotations()).is_empty()
        && template(set) == template(deployment)
}

/// Without the label by which the controller tells its ReplicaSets apart.
fn template(object: &ApiObject) -> Value {
    let mut template = object.spec["template"].clone();
    json_patch::merge(&mut template, &json!({"metadata": {"labels": {"pod-template-hash": null}}}));
    template
}

fn restore(deployment: &ApiObject, kept: &[(&str, Option<&str>)]) -> Patch {
    let admitted = match &deployment.metadata.annotations {
        Some(annotations) => json!({"metadata": {"annotations": annotations}}),
        None => json!({"metadata": {}}),
    };
    let mut restored = admitted.clone();
    for (key, value) in kept {
        json_patch::merge(&mut restored, &json!({"metadata": {"annotations": {*key: value}}}));
    }
    json_patch::diff(&admitted, &restored)
}
