//! Warns when a pod is created by hand that will use its own keys.

use drainwell_core::{Problem, WorkloadConfig};
use serde_json::Value;

use super::inject::strings;

/// For a pod that somebody creates by hand, beside the warnings that the injector has `given`.
pub(super) fn pod_warnings(metadata: &Value, given: &[String]) -> Vec<String> {
    if metadata["ownerReferences"].is_array() {
        return Vec::new();
    }
    let config = WorkloadConfig::of_pod(strings(&metadata["annotations"]));
    let problems = config.problems.iter().map(Problem::to_string).filter(|problem| !given.contains(problem));
    problems.chain(config.warnings).collect()
}
