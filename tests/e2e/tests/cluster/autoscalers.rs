//! The real HPA controller, the Drain's `/scale`, and sizes that come from other objects.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// A namespaced custom resource that holds anything.
fn definition(group: &str, version: &str, kind: &str, plural: &str, subresources: &Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}],
        },
    })
}

/// Sets the external metric `loads`. The HPA reads such a metric by listing it, so the API server itself can serve it,
/// as a custom resource of the right shape.
fn set_load(t: &Test, load: u32) {
    let metric = json!({
        "apiVersion": "external.metrics.k8s.io/v1beta1",
        "kind": "ExternalMetricValue",
        "metadata": {"name": "load"},
        "metricName": "loads",
        "timestamp": "2026-01-01T00:00:00Z",
        "value": load.to_string(),
    });
    let path =
        format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{}/loads/load?fieldManager=tests", t.namespace);
    Api::request("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], &metric.to_string()).ok();
}

/// The HPA wants one pod for each 100 of load.
fn autoscale(workload: Workload, target: &Value) {
    let t = Test::new();
    t.define(&definition("external.metrics.k8s.io", "v1beta1", "ExternalMetricValue", "loads", &json!({})));
    let app = t.start(&workload.policy("delay", "1h"));
    let pods = app.pods();
    app.wait_phase("Idle");
    set_load(&t, 100);
    let metric = json!({"metric": {"name": "loads"}, "target": {"type": "AverageValue", "averageValue": "100"}});
    t.apply(&json!({
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "ingester"},
        "spec": {
            "scaleTargetRef": target,
            "maxReplicas": 3,
            "metrics": [{"type": "External", "external": metric}],
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
        },
    }));

    let draining = app.wait_draining(1).remove(0);
    stays(secs(6), "the HPA lets the clock run", || {
        draining.reread().annotation("prepared-at") == draining.annotation("prepared-at")
    });
    set_load(&t, 300);
    let three = app.wait_open(3);
    assert_eq!(expect::others(&three, &pods).len(), 1, "the draining pod came back");

    app.policy("delay", "3s");
    set_load(&t, 100);
    let left = app.wait_open(1);
    expect::all_drained(&t, &expect::others(&three, &left), DELAY);
    assert_eq!(app.replicas(), 1);
}

#[test]
fn the_hpa_scales_down_and_up_through_a_drain() {
    let drain = json!({"apiVersion": "drainwell.dev/v1alpha1", "kind": "Drain", "name": "statefulset-ingester"});
    autoscale(Workload::stateful_set("ingester", 2).policy("replicas-from", "drain"), &drain);
}

#[test]
fn the_hpa_scales_down_and_up_straight_on_the_workload() {
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "ingester"});
    autoscale(Workload::deployment("ingester", 2), &deployment);
}

#[test]
fn the_drain_s_scale_selects_the_open_pods_and_mirrors_its_spec() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 6).policy("replicas-from", "drain").policy("delay", "1h"));
    let pods = app.pods();
    let scale = || t.get("Drain", "statefulset-ingester/scale");
    app.wait_phase("Idle");
    assert_eq!(scale()["spec"]["replicas"], 6, "it starts at the present size");

    t.kubectl("scale drain/statefulset-ingester --replicas 4");
    app.wait_draining(2);

    wait_eq("status.replicas", &4, || scale()["status"]["replicas"].take());
    assert_eq!(t.pods(text(&scale()["status"]["selector"])), pods[..4]);
}

#[test]
fn local_replicas_from_follows_a_custom_resource_by_watching_it() {
    let t = Test::new();
    let scale = json!({"scale": {"specReplicasPath": ".spec.pods", "statusReplicasPath": ".status.pods"}});
    t.define(&definition("example.com", "v1", "Size", "sizes", &scale));
    let resize = |pods: u32| {
        t.apply(&json!({"apiVersion": "example.com/v1", "kind": "Size", "metadata": {"name": "logs"}, "spec": {"pods": pods}}));
    };
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("replicas-from", "Size.example.com/logs"));
    app.wait_status("that its source is missing", &|status| text(&status["reason"]).contains("replicas-from"));
    assert_eq!(app.replicas(), 1);

    resize(2);
    let pods = app.wait_open(2);
    app.wait_status("the finished scale", &|status| status["phase"] == "Idle" && status["current"] == 2);
    let reads = || {
        let audit = std::fs::read_to_string(cluster_dir().join("log/audit")).unwrap();
        audit.matches(&format!("/namespaces/{}/sizes/logs/scale", t.namespace)).count()
    };
    std::thread::sleep(secs(3));
    let before = reads();
    std::thread::sleep(secs(12));
    assert!(before > 0 && reads() == before, "the source is polled");

    resize(1);
    expect::drained(&t, &pods[1], DELAY);
}

#[test]
fn replicas_from_follows_another_workload_down_to_zero() {
    let t = Test::new();
    let source = t.create(&Workload::deployment("source", 1).unmanaged().set("/spec/paused", json!(true)));
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("replicas-from", "Deployment/source"));
    let pod = app.pod(0);

    source.scale(0);
    expect::drained(&t, &pod, DELAY);
    source.scale(1);
    app.wait_open(1);
}
