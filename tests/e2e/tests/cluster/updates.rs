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

#[test]
fn rollout_undo_brings_back_the_template_but_not_the_old_size_or_delay() {
    let t = Test::new();
    let first = Workload::deployment("ingester", 1).declared().policy("delay", "0s").policy("force-after", "1m");
    let app = t.start(&first);
    let policy =
        || ["replicas", "delay", "force-after"].map(|name| app.get()["metadata"]["annotations"][key(name)].take());
    let original = app.pods();
    restart(&t, &app, "deployment/ingester");
    expect::all_drained(&t, &original, secs(0));
    t.kubectl("annotate deployment/ingester --overwrite drainwell.dev/replicas=2 drainwell.dev/delay=1h drainwell.dev/force-after-");
    let updated = app.wait_open(2);

    t.kubectl("rollout undo deployment/ingester");

    assert_eq!(policy(), [json!("2"), json!("1h"), Value::Null]);
    assert_eq!(restarted_at(&app.get()["spec"]["template"]), Value::Null);
    assert!(updated.contains(&app.wait_draining(1)[0]));
    assert_eq!(app.replicas(), 2);

    // A write that is not an undo changes the keys along with the template, even back to earlier values.
    let keys = json!({key("replicas"): "1", key("delay"): "0s", key("force-after"): "1m"});
    app.patch(&json!({"metadata": {"annotations": keys}, "spec": {"template": {"metadata": {"labels": {"v": "3"}}}}}));
    assert_eq!(policy(), ["1", "0s", "1m"].map(Value::from));
    app.wait_open(1);
}

#[test]
fn a_scale_down_during_a_stuck_update_is_drained_although_the_update_is_not() {
    let t = Test::new();
    let workload = Workload::deployment("ingester", 3)
        .policy("delay", "1h")
        .policy("drain-on", "scale-down")
        .set("/spec/strategy/rollingUpdate", json!({"maxSurge": 1, "maxUnavailable": 0}));
    let app = t.start(&workload);
    let (old, writes) = (app.pods(), t.write_to(&[&app]));
    let stuck = workload.set("/spec/template/spec/readinessGates", json!([{"conditionType": "example.com/never"}]));
    t.apply(&stuck.manifest);
    wait("the new pod", || app.pods().len() == 4);

    app.scale(1);

    let leaving = app.wait_draining(2);
    assert!(leaving.iter().all(|pod| old.contains(pod) && pod.annotation("leaving") == Some("scale-down")));
    app.policy("delay", "3s");
    expect::all_drained(&t, &leaving, DELAY);
    writes.assert_none_lost();
}

#[test]
fn a_scale_down_ends_although_a_lower_pod_had_the_only_place_for_an_update() {
    let t = Test::new();
    let partition = "/spec/updateStrategy/rollingUpdate/partition";
    let workload = Workload::stateful_set("ingester", 3).policy("delay", "0s").policy("max-draining", "1");
    let app = t.start(&workload.set(partition, json!(2)));
    let old = app.pods();
    restart(&t, &app, "statefulset/ingester");
    expect::drained(&t, &old[2], secs(0));
    app.wait_open(3);
    app.policy("delay", "1h");
    app.patch(&json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}));
    assert_eq!(app.wait_draining(1), old[1..2]);

    app.scale(1);
    wait("the place to pass to the top pod", || app.closed() == [app.pod(2)]);
    app.policy("delay", "0s");

    expect::drained(&t, &old[1], secs(0));
    assert_eq!(app.wait_open(1), old[..1]);
}
