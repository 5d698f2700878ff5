//! Rolling updates, drained and not.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// Restarts the workload, and returns its `restartedAt`.
fn restart(t: &Test, app: &App, target: &str) -> Value {
    t.kubectl(&format!("rollout restart {target}"));
    restarted_at(&app.get()["spec"]["template"])
}

fn restarted_at(pod: &Value) -> Value {
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].clone()
}

fn assert_restarted(app: &App, count: usize, stamp: &Value) {
    assert!(stamp.is_string());
    assert!(app.wait_open(count).iter().all(|pod| restarted_at(pod) == *stamp));
    assert_eq!(restarted_at(&app.get()["spec"]["template"]), *stamp);
}

fn restart_under_writes(workload: &Workload, target: &str) {
    let t = Test::new();
    let app = t.start(workload);
    let old = app.pods();
    let writes = t.write_to(&[&app]);

    let stamp = restart(&t, &app, target);

    expect::all_drained(&t, &old, DELAY);
    assert_restarted(&app, 2, &stamp);
    writes.assert_none_lost();
}

#[test]
fn a_restart_of_a_deployment_drains_each_pod_and_loses_nothing() {
    restart_under_writes(&Workload::deployment("ingester", 2), "deployment/ingester");
}

#[test]
fn a_restart_of_a_stateful_set_drains_each_pod_and_loses_nothing() {
    restart_under_writes(&Workload::stateful_set("ingester", 2).declared(), "statefulset/ingester");
}

#[test]
fn a_restart_of_a_deployment_in_mid_drain_completes() {
    let t = Test::new();
    let workload = Workload::deployment("ingester", 2);
    let app = t.start(&workload.declared().policy("delay", "1h").set("/metadata/labels/team", json!("logs")));
    let old = app.pods();
    app.declare(1);
    app.wait_draining(1);

    let stamp = restart(&t, &app, "deployment/ingester");
    stays(expect::A_WHILE, "no old pod goes before its delay", || expect::others(&old, &app.pods()).is_empty());
    app.policy("delay", "0s");

    expect::all_drained(&t, &old, secs(0));
    app.wait_replicas(1);
    assert_restarted(&app, 1, &stamp);
    assert_eq!(app.get()["metadata"]["labels"]["team"], "logs");
}

#[test]
fn a_restart_of_a_stateful_set_in_mid_drain_completes() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).declared().policy("delay", "1h"));
    let old = app.pods();
    app.declare(2);
    app.wait_draining(1);

    let stamp = restart(&t, &app, "statefulset/ingester");
    expect::kept(&app, &old);
    app.policy("delay", "0s");

    expect::all_drained(&t, &old, secs(0));
    assert_restarted(&app, 2, &stamp);
}

#[test]
fn rollout_undo_reuses_the_held_pods() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 2).policy("delay", "1h"));
    let old = app.pods();

    restart(&t, &app, "deployment/ingester");
    let held = app.wait_draining(1);
    assert!(old.contains(&held[0]));
    t.kubectl("rollout undo deployment/ingester");
    wait("the old pods to be open", || old.iter().all(|pod| !pod.reread().is_closed()));

    app.policy("delay", "0s");
    expect::serving(&app, &old);
}

#[test]
fn an_update_that_is_not_drained_goes_at_once_and_only_the_scale_down_seals() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2).policy("drain-on", "scale-down");
    let app = t.start(&workload.template("on-seal", "POST :8080/hooks/leave"));
    let ledger = t.ledger(&[], 1);
    let old = app.pods();

    let stamp = restart(&t, &app, "statefulset/ingester");
    assert!(old.iter().all(|pod| t.wait_deleted(pod.uid()).closed.is_none()));
    assert_restarted(&app, 2, &stamp);

    app.scale(1);
    app.wait_open(1);
    assert_eq!(ledger.calls(), ["ingester-1 POST /hooks/leave"]);
}
