//! The two ways in which a drain fails a `helm upgrade`.

use std::time::Duration;

use drainwell_core::{Cause, Kind, Size};
use drainwell_protocol::duration;
use serde_json::Value;

use super::Subject;
use crate::cache::read::items;

/// The default of Helm's `--timeout`.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn warning(subject: &Subject) -> Option<String> {
    let policy = &subject.config.policy;
    let is_helms = subject.object["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm";
    if !is_helms || subject.description.kind == Kind::Other {
        return None;
    }
    if policy.size != Size::Hold && renders_replicas(subject.object) {
        let warning = "the chart renders spec.replicas beside a declared size, so Helm 4 will fail with a field conflict \
                       once Drainwell has scaled; leave replicas out, or give it the declared size and pass --force-conflicts";
        return Some(warning.to_owned());
    }
    let waits = policy.drains(Cause::Update) || policy.size == Size::Hold && policy.drains(Cause::ScaleDown);
    (waits && policy.delay >= TIMEOUT).then(|| {
        format!(
            "helm upgrade --wait gives up after 5m, and each drain takes {}; pass a longer --timeout, or leave --wait out",
            duration::format(policy.delay)
        )
    })
}

/// In a stored object the field always has a value, and only its managers tell who wrote it.
fn renders_replicas(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_helms =
        |entry: &Value| entry["manager"] == "helm" && entry["fieldsV1"]["f:spec"].get("f:replicas").is_some();
    let is_a_file = metadata["uid"].is_null() && metadata["managedFields"].is_null();
    is_a_file && !object["spec"]["replicas"].is_null() || items(&metadata["managedFields"]).any(is_helms)
}
