//! Hands the same StatefulSets to rollout-operator, which takes each one's size from its Drain, and watches it.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use drainwell_protocol::{ADMIN_PORT, PREPARE_PATH};
use drainwell_tests::harness::{cluster_dir, json, secs};

use crate::fleet::{self, Fleet, SIZE};
use crate::process::{self, Audit, Process};
use crate::row;
use crate::sidecars::Sidecars;

const ACCOUNT: &str = "rollout-operator";
const WINDOW: Duration = secs(60);
const CHANGES: usize = 20;

fn host(fleet: &Fleet, workload: usize, ordinal: usize) -> String {
    let name = fleet::name(workload);
    format!("{name}-{ordinal}.{name}.{}.svc.cluster.local.", fleet.api.namespace)
}

pub fn measure(program: &Path, fleet: &Fleet, sidecars: &Sidecars) {
    hand_over(fleet);
    // It calls pods by name, and this cluster has no DNS.
    let (hosts, mut lines) = (cluster_dir().join("hosts"), String::new());
    for (workload, ordinal) in (0..fleet.workloads).flat_map(|w| (0..SIZE).map(move |ordinal| (w, ordinal))) {
        let _ = writeln!(lines, "{} {}", fleet.address(workload, ordinal), host(fleet, workload, ordinal));
    }
    std::fs::write(&hosts, lines).expect("the cluster's folder is writable");
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", r#"mount --bind "$0" /etc/hosts && exec "$@""#]).arg(hosts).arg(program);
    command.arg("-kubernetes.config-file").arg(process::kubeconfig(&fleet.api, ACCOUNT));
    command.args(["-kubernetes.api-url=https://10.88.0.1:6443", "-kubernetes.namespace", &fleet.api.namespace]);
    let mut running = Process::spawn(&mut command, 8001);
    running.wait_ready();

    let (audit, calls, cpu) = (Audit::from_now(), sidecars.calls(), running.cpu());
    std::thread::sleep(WINDOW);
    let hosts = sidecars.hosts();
    let visited: HashSet<_> =
        hosts.iter().filter(|h| h.contains(".svc.")).filter_map(|h| h.split('.').nth(1)).collect();
    row(&format!("First {WINDOW:?}: workloads visited"), visited.len());
    row(&format!("First {WINDOW:?}: calls to pods"), sidecars.calls() - calls);
    let user = format!("system:serviceaccount:{}:{ACCOUNT}", fleet.api.namespace);
    row(&format!("First {WINDOW:?}: calls to the API"), audit.calls_by(&user));
    row(&format!("First {WINDOW:?}: CPU time"), format!("{:?}", running.cpu().saturating_sub(cpu)));
    row("Memory", running.memory());

    let changed: Vec<_> = (0..fleet.workloads).rev().take(CHANGES).collect();
    for &workload in &changed {
        fleet.api.patch("Drain", &drain(workload), &json!({"spec": {"replicas": 1}}));
    }
    let sent = Instant::now();
    let prepared = || changed.iter().filter(|w| sidecars.prepared(&host(fleet, **w, 1)).is_some()).count();
    while prepared() < changed.len() && sent.elapsed() < WINDOW {
        std::thread::sleep(secs(1));
    }
    row(&format!("Of {} changed sizes, acted on", changed.len()), format!("{} in {:.0?}", prepared(), sent.elapsed()));
    row("Memory after that", running.memory());
}

fn drain(workload: usize) -> String {
    format!("statefulset-{}", fleet::name(workload))
}

fn hand_over(fleet: &Fleet) {
    let (api, metadata) = (&fleet.api, json!({"name": ACCOUNT}));
    api.delete("ValidatingWebhookConfiguration", "drainwell");
    api.apply(&json!({"kind": "ServiceAccount", "metadata": metadata}));
    api.apply(&json!({
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": api.namespace}],
    }));
    // It does not start without this kind.
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    api.define(&json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "zoneawarepoddisruptionbudgets.rollout-operator.grafana.com"},
        "spec": {
            "group": "rollout-operator.grafana.com",
            "scope": "Namespaced",
            "names": {"kind": "ZoneAwarePodDisruptionBudget", "plural": "zoneawarepoddisruptionbudgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    fleet::each(fleet.workloads, 4, |workload| {
        let annotations = json!({
            "grafana.com/rollout-mirror-replicas-from-resource-api-version": "drainwell.dev/v1alpha1",
            "grafana.com/rollout-mirror-replicas-from-resource-kind": "Drain",
            "grafana.com/rollout-mirror-replicas-from-resource-name": drain(workload),
            "grafana.com/rollout-mirror-replicas-from-resource-write-back": "false",
            "grafana.com/rollout-delayed-downscale": "1h",
            "grafana.com/rollout-prepare-delayed-downscale-url": format!("http://pod:{ADMIN_PORT}{PREPARE_PATH}"),
        });
        let name = fleet::name(workload);
        let patch = json!({"metadata": {"labels": {"rollout-group": name}, "annotations": annotations}});
        fleet::write(api, "PATCH", "StatefulSet", &name, &patch.to_string());
    });
}
