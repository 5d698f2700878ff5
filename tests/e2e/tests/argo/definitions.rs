//! The least of Argo's custom resources that the tests need.

use drainwell_tests::harness::{Api, Value, json, text, wait};

const DEFINITION: &str = "CustomResourceDefinition";
const ROLLOUTS: &str = "rollouts.argoproj.io";

fn definition(kind: &str, status: &Value, subresources: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "properties": {"spec": object(&json!({})), "status": object(status)}});
    json!({
        "kind": DEFINITION,
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "subresources": subresources,
            }],
        },
    })
}

fn object(typed: &Value) -> Value {
    json!({"type": "object", "properties": typed, "x-kubernetes-preserve-unknown-fields": true})
}

/// Defines whichever kinds the cluster lacks, so that Argo's own definitions stay where they are installed.
pub fn install(api: &Api) {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let string = json!({"type": "string"});
    let read_by_the_coordinator = json!({
        "abort": {"type": "boolean"},
        "blueGreen": object(&json!({"activeSelector": string})),
        "currentPodHash": string,
        "observedGeneration": string,
        "stableRS": string,
        "workloadObservedGeneration": string,
    });
    let scale = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.HPAReplicas",
        "labelSelectorPath": ".status.selector",
    });
    for definition in [
        definition("Rollout", &read_by_the_coordinator, &json!({"status": {}, "scale": scale})),
        definition("Experiment", &json!({}), &json!({})),
        definition("AnalysisRun", &json!({}), &json!({})),
        definition("AnalysisTemplate", &json!({}), &json!({})),
    ] {
        if api.find(DEFINITION, text(&definition["metadata"]["name"])).is_none() {
            api.define(&definition);
        }
    }
}

pub fn rollouts_defined_at(api: &Api) -> Option<String> {
    api.find(DEFINITION, ROLLOUTS).map(|definition| text(&definition["metadata"]["creationTimestamp"]).to_owned())
}

pub fn remove_rollouts(api: &Api) {
    api.delete(DEFINITION, ROLLOUTS);
    wait("the Rollout kind to be gone", || api.find(DEFINITION, ROLLOUTS).is_none());
}
