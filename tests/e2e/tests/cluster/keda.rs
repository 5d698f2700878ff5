//! KEDA itself. Its operator writes the sizes 0 and 1; an HPA that asks its metrics adapter writes the others.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// KEDA wants one pod for each 100 of load.
fn set_load(t: &Test, load: u32) {
    t.apply(&json!({"kind": "ConfigMap", "metadata": {"name": "load"}, "data": {"value": load.to_string()}}));
}

/// The target need not exist yet.
fn autoscale(t: &Test, target: &Value) {
    let source = json!({"resourceKind": "ConfigMap", "resourceName": "load", "key": "value", "targetValue": "100"});
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 0}});
    t.apply(&json!({
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": "ingester"},
        "spec": {
            "scaleTargetRef": target,
            "minReplicaCount": 0,
            "maxReplicaCount": 3,
            "pollingInterval": 2,
            "cooldownPeriod": 2,
            "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
            "triggers": [{"type": "kubernetes-resource", "metadata": source}],
        },
    }));
}

/// From 2 pods to 3, to 1 and back before the delay ends, to 1, to 0, and to 2.
fn scales_through_the_drain(workload: Workload, drain: &str) {
    let t = Test::new();
    set_load(&t, 200);
    // One `kubectl apply` makes the ScaledObject before the coordinator has made the Drain.
    autoscale(&t, &json!({"apiVersion": "drainwell.dev/v1alpha1", "kind": "Drain", "name": drain}));
    let app = t.start(&workload.policy("replicas-from", "drain").policy("delay", "1h"));
    let writes = t.write_to(&[&app]);

    set_load(&t, 300);
    let three = app.wait_open(3);
    writes.wait_for_writes_to(&three);

    set_load(&t, 100);
    let draining = app.wait_draining(2);
    stays(secs(8), "KEDA lets the clocks run", || {
        draining.iter().all(|pod| pod.reread().annotation("prepared-at") == pod.annotation("prepared-at"))
    });
    set_load(&t, 300);
    expect::serving(&app, &three);
    writes.wait_for_writes_to(&three);

    app.policy("delay", "3s");
    set_load(&t, 100);
    let last = app.wait_open(1);
    expect::all_drained(&t, &expect::others(&three, &last), DELAY);

    set_load(&t, 0);
    expect::all_drained(&t, &last, DELAY);
    app.wait_open(0);
    expect::no_replacement(&t, &app, &three);

    set_load(&t, 200);
    writes.wait_for_writes_to(&app.wait_open(2));
    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

#[test]
#[ignore = "needs KEDA: run tests/keda"]
fn a_stateful_set_is_scaled_up_and_down_through_its_drain() {
    scales_through_the_drain(Workload::stateful_set("ingester", 2), "statefulset-ingester");
}

#[test]
#[ignore = "needs KEDA: run tests/keda"]
fn a_deployment_is_scaled_up_and_down_through_its_drain() {
    scales_through_the_drain(Workload::deployment("ingester", 2), "deployment-ingester");
}

/// The control, with the same sizes.
#[test]
#[ignore = "needs KEDA: run tests/keda"]
fn without_drainwell_its_scale_downs_lose_writes() {
    let t = Test::new();
    set_load(&t, 200);
    autoscale(&t, &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "ingester"}));
    let app = t.start(&Workload::stateful_set("ingester", 2).unmanaged());
    let writes = t.write_to(&[&app]);

    for (load, size) in [(300, 3), (100, 1), (300, 3), (100, 1), (0, 0), (200, 2)] {
        set_load(&t, load);
        writes.wait_for_writes_to(&app.wait_open(size));
    }

    let tally = writes.finish();
    println!("{tally:?}");
    assert!(tally.unflushed > 0);
}
