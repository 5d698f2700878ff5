//! rollout-operator as a pod in a test's namespace, with its two scaling webhooks.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};

use drainwell_tests::harness::*;

/// Names the image that `tests/compare-rollout-operator` has loaded.
const IMAGE: &str = "DRAINWELL_PEER_IMAGE";
const NAME: &str = "rollout-operator";
const WEBHOOKS: [(&str, &str); 2] =
    [("ValidatingWebhookConfiguration", "no-downscale"), ("MutatingWebhookConfiguration", "prepare-downscale")];

pub struct Peer {
    api: Api,
    /// The nudging ends when this is dropped.
    nudging: Mutex<Option<Sender<()>>>,
}

impl Peer {
    pub fn is_given() -> bool {
        std::env::var_os(IMAGE).is_some()
    }

    pub fn start(t: &Test) -> Self {
        let image = std::env::var(IMAGE).expect("run this with tests/compare-rollout-operator");
        grant(t);
        for (kind, path) in WEBHOOKS {
            t.apply_owned(webhook(&t.namespace, kind, path));
        }
        let namespace = format!("-kubernetes.namespace={}", t.namespace);
        let args = [&namespace, "-server-tls.enabled=true", "-reconcile.interval=500ms", "-kubernetes.client-qps=0"];
        let mut program = container(NAME, &image, &args);
        program["readinessProbe"] = json!({"httpGet": {"path": "/ready", "port": 8001}, "periodSeconds": 1});
        let mut spec = pod_spec(&program);
        spec["serviceAccountName"] = json!(NAME);
        spec["automountServiceAccountToken"] = json!(true);
        let metadata = json!({"name": NAME, "labels": {"name": NAME}});
        let service = json!({"selector": {"name": NAME}, "ports": [{"port": 443, "targetPort": 8443}]});
        t.apply(&json!({"kind": "Service", "metadata": metadata, "spec": service}));
        t.apply(&json!({"kind": "Pod", "metadata": metadata, "spec": spec}));
        wait_for_webhooks(t);
        Self { api: Api::clone(t), nudging: Mutex::new(Some(nudge(Api::clone(t)))) }
    }

    pub fn stop_nudging(&self) {
        self.nudging.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// The webhooks go first: they fail closed.
    pub fn uninstall(self) {
        for (kind, path) in WEBHOOKS {
            self.api.delete(kind, &format!("{path}-{}", self.api.namespace));
        }
        self.api.delete("Pod", NAME);
        wait("rollout-operator to stop", || self.api.find("Pod", NAME).is_none());
    }
}

/// It looks again only when a pod or a StatefulSet changes, or after five minutes. So a pod changes every second.
fn nudge(api: Api) -> Sender<()> {
    let (sender, stop) = mpsc::channel();
    std::thread::spawn(move || {
        while stop.recv_timeout(secs(1)) == Err(RecvTimeoutError::Timeout) {
            let annotations = json!({"nudge": fastrand::u64(..).to_string()});
            api.call("PATCH", "Pod", NAME, &json!({"metadata": {"annotations": annotations}}));
        }
    });
    sender
}

fn grant(t: &Test) {
    let groups = ["", "apps", "rollout-operator.grafana.com"];
    t.token(NAME, &json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]));
    let metadata = json!({"name": t.namespace});
    let rule = json!({
        "apiGroups": ["admissionregistration.k8s.io"],
        "resources": ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"],
        "verbs": ["list", "watch", "patch"],
    });
    t.apply_owned(json!({"kind": "ClusterRole", "metadata": metadata, "rules": [rule]}));
    t.apply_owned(json!({
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": t.namespace},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": t.namespace}],
    }));
}

fn webhook(namespace: &str, kind: &str, path: &str) -> Value {
    let mut resources = vec!["statefulsets", "statefulsets/scale"];
    if path == "no-downscale" {
        resources.extend(["deployments", "deployments/scale", "replicasets", "replicasets/scale"]);
    }
    let labels = json!({"grafana.com/inject-rollout-operator-ca": "true", "grafana.com/namespace": namespace});
    json!({
        "kind": kind,
        "metadata": {"name": format!("{path}-{namespace}"), "labels": labels},
        "webhooks": [{
            "name": format!("{path}.grafana.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "clientConfig": {"service": {"name": NAME, "namespace": namespace, "path": format!("/admission/{path}")}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": resources}],
        }],
    })
}

/// An update of any StatefulSet fails until both webhooks answer.
fn wait_for_webhooks(t: &Test) {
    let probe = t.create(&Workload::stateful_set("probe", 0).unmanaged());
    wait("rollout-operator's webhooks", || {
        let response = probe.try_scale(0);
        if response.is_ok() && t.pod(NAME).is_ready() { Ok(()) } else { Err(response.body) }
    });
    t.delete("StatefulSet", "probe");
}
