//! What the pod's platform allows: the sidecar needs Linux, and has a seccomp profile only if the application has one.

use drainwell_protocol::keys;
use drainwell_protocol::settings::Problem;
use serde_json::{Value, json};

use crate::cache::read::items;

const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
/// Only Windows nodes have it.
const BUILD_LABEL: &str = "node.kubernetes.io/windows-build";

/// The refusal of a pod that can run only on Windows.
pub fn windows_refusal(spec: &Value) -> Option<Problem> {
    let asks_for_it = |rule: &Value| {
        let is_os = OS_LABELS.iter().any(|label| rule["key"] == *label);
        match rule["operator"].as_str() {
            Some("In") if is_os => rule["values"] == json!(["windows"]),
            Some("NotIn") if is_os => items(&rule["values"]).any(|os| os == "linux"),
            Some("In" | "Exists") => rule["key"] == BUILD_LABEL,
            _ => false,
        }
    };
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let (terms, selector) = (|| items(&required["nodeSelectorTerms"]), &spec["nodeSelector"]);
    let field = if spec["os"]["name"] == "windows" {
        "os.name"
    } else if OS_LABELS.iter().any(|label| selector[label] == "windows") || !selector[BUILD_LABEL].is_null() {
        "nodeSelector"
    } else if terms().next().is_some() && terms().all(|term| items(&term["matchExpressions"]).any(asks_for_it)) {
        "node affinity"
    } else if spec["securityContext"]["windowsOptions"]["hostProcess"] == true {
        "hostProcess"
    } else {
        return None;
    };
    let message = format!(
        "the sidecar runs only on Linux, and the pod's {field} asks for Windows; remove this label and the keys"
    );
    Some(Problem { key: keys::ENABLED.to_owned(), message })
}

/// Gives one of our containers the runtime's profile, which the `restricted` level asks for, unless the application has
/// none: OpenShift's `anyuid` admits no profile at all.
pub(super) fn add_seccomp_profile(ours: &mut Value, spec: &Value, application: &Value) {
    let has_one = |holder: &Value| holder["securityContext"]["seccompProfile"].is_object();
    if (has_one(spec) || has_one(application)) && !has_one(ours) {
        json_patch::merge(ours, &json!({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}));
    }
}
