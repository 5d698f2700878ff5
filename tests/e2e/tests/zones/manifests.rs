//! Manifests in the shape that Mimir's, Loki's and Tempo's charts and jsonnet give them, around the test ingester.

use drainwell_tests::harness::*;

pub const DELAYED: &str = "/ingester/prepare-instance-ring-downscale";
pub const MARKER: &str = "/ingester/prepare-shutdown";
pub const TEMPLATE: &str = "rollout-operator.grafana.com/v1/ReplicaTemplate";

pub const DELAY: &str = "grafana.com/rollout-delayed-downscale";
pub const DELAY_URL: &str = "grafana.com/rollout-prepare-delayed-downscale-url";
pub const GAP: &str = "grafana.com/min-time-between-zones-downscale";
pub const LEADER: &str = "grafana.com/rollout-downscale-leader";
pub const LAST_DOWNSCALE: &str = "grafana.com/last-downscale";
pub const FORCE: &str = "grafana.com/rollout-force-replicas";
pub const WRITE_BACK: &str = "grafana.com/rollout-mirror-replicas-from-resource-write-back";

/// `ingester-zone-LETTER` of the group `ingester`, with no trace of Drainwell.
pub fn zone(letter: char, replicas: u32) -> Workload {
    let name = format!("ingester-zone-{letter}");
    Workload::stateful_set(&name, replicas)
        .unmanaged()
        .label("rollout-group", "ingester")
        .set("/spec/updateStrategy/type", json!("OnDelete"))
        .set("/spec/template/metadata/labels/name", json!(name))
        .set("/spec/template/metadata/labels/rollout-group", json!("ingester"))
}

pub trait Keys: Sized {
    fn label(self, key: &str, value: &str) -> Self;
    fn annotation(self, key: &str, value: &str) -> Self;

    fn mirroring(self, api_version: &str, kind: &str, name: &str) -> Self {
        self.annotation("grafana.com/rollout-mirror-replicas-from-resource-api-version", api_version)
            .annotation("grafana.com/rollout-mirror-replicas-from-resource-kind", kind)
            .annotation("grafana.com/rollout-mirror-replicas-from-resource-name", name)
    }

    /// Follows the ReplicaTemplate that [`want`] writes.
    fn mirrored(self) -> Self {
        self.mirroring("rollout-operator.grafana.com/v1", "ReplicaTemplate", "ingester")
    }

    fn delayed(self, delay: &str) -> Self {
        self.annotation(DELAY, delay).annotation(DELAY_URL, &format!("http://pod:8080{DELAYED}"))
    }

    fn prepared(self) -> Self {
        self.label("grafana.com/prepare-downscale", "true")
            .annotation("grafana.com/prepare-downscale-http-path", "ingester/prepare-shutdown")
            .annotation("grafana.com/prepare-downscale-http-port", "8080")
    }
}

impl Keys for Workload {
    fn label(self, key: &str, value: &str) -> Self {
        self.set(&format!("/metadata/labels/{}", key.replace('/', "~1")), json!(value))
    }

    fn annotation(self, key: &str, value: &str) -> Self {
        self.set(&format!("/metadata/annotations/{}", key.replace('/', "~1")), json!(value))
    }
}

/// Edits a running workload, one write a key.
impl Keys for &App {
    fn label(self, key: &str, value: &str) -> Self {
        self.patch(&json!({"metadata": {"labels": {key: value}}}));
        self
    }

    fn annotation(self, key: &str, value: &str) -> Self {
        self.patch(&json!({"metadata": {"annotations": {key: value}}}));
        self
    }
}

/// Applies the zones, each with its headless Service and its write Service, and waits for their pods.
pub fn start<const N: usize>(api: &Api, zones: [Workload; N]) -> [App; N] {
    let apps = zones.map(|zone| {
        let spec = json!({"clusterIP": "None", "selector": {"app": zone.name()}, "publishNotReadyAddresses": true});
        api.apply(&json!({"kind": "Service", "metadata": {"name": zone.name()}, "spec": spec}));
        api.apply(&zone.service());
        api.create(&zone)
    });
    for app in &apps {
        app.wait_open(app.replicas());
    }
    apps
}

/// Sets the size in the ReplicaTemplate `ingester`.
pub fn want(api: &Api, replicas: u32) {
    api.apply(&json!({
        "apiVersion": "rollout-operator.grafana.com/v1",
        "kind": "ReplicaTemplate",
        "metadata": {"name": "ingester"},
        "spec": {"replicas": replicas, "labelSelector": "name=ingester-zone-a"},
    }));
}

pub fn written_back(api: &Api) -> Value {
    api.get(TEMPLATE, "ingester")["status"]["replicas"].take()
}

/// As much of rollout-operator's two custom resources as the scenarios need.
pub fn define_resources(api: &Api) {
    let scale = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".spec.labelSelector",
    });
    let kinds =
        [("ReplicaTemplate", json!({"status": {}, "scale": scale})), ("ZoneAwarePodDisruptionBudget", json!({}))];
    for (kind, subresources) in kinds {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        api.define(&json!({
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.rollout-operator.grafana.com")},
            "spec": {
                "group": "rollout-operator.grafana.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources}],
            },
        }));
    }
}
