//! Warns when a DaemonSet, a Job, a CronJob, a ReplicaSet or a pod is applied whose pods will use their own keys.

use drainwell_core::{Problem, WorkloadConfig};
use serde_json::Value;

use super::Context;
use super::inject::strings;
use crate::cache::read::manifest;
use crate::k8s::{ApiObject, Error};

pub(super) fn template_warnings(context: &Context, namespace: &str, object: &ApiObject) -> Result<Vec<String>, Error> {
    // What a controller made was checked when its owner was applied, and nobody would read the warnings.
    if object.metadata.owner_references.is_some() {
        return Ok(Vec::new());
    }
    let store = context.cache.lock();
    let description = manifest::describe_template(object, store.options.intercept)?;
    let services = store.namespace(namespace).services_for(&description.template.labels);
    let config = manifest::review(&description, false, services);
    let problems = config.problems.iter().map(ToString::to_string);
    Ok(problems.chain(config.warnings.iter().cloned()).chain(config.cautions(&description)).collect())
}

/// For a pod that somebody creates by hand, beside the warnings that the injector has `given`.
pub(super) fn pod_warnings(metadata: &Value, given: &[String]) -> Vec<String> {
    if metadata["ownerReferences"].is_array() {
        return Vec::new();
    }
    let config = WorkloadConfig::of_pod(strings(&metadata["annotations"]));
    let problems = config.problems.iter().map(Problem::to_string).filter(|problem| !given.contains(problem));
    problems.chain(config.warnings).collect()
}
