//! Hold mode: anyone lowers `spec.replicas`, and the pod gate keeps the surplus until it is drained.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// Scales 5 to 2 and back, which returns the same pods, and then to 2 for good.
fn scale_five_to_two_under_writes(workload: Workload, target: &str) {
    let t = Test::new();
    let app = t.start(&workload.policy("delay", "1h"));
    let pods = app.pods();
    let writes = t.write_to(&[&app]);

    t.kubectl(&format!("scale {target} --replicas 2"));
    let held = app.wait_draining(3);
    assert_eq!(app.replicas(), 2);
    t.wait_event(&["FailedDelete"]);
    t.kubectl(&format!("scale {target} --replicas 5"));
    expect::serving(&app, &pods);
    writes.wait_for_writes_to(&held);

    app.policy("delay", "3s");
    t.kubectl(&format!("scale {target} --replicas 2"));
    let left = app.wait_open(2);
    expect::all_drained(&t, &expect::others(&pods, &left), DELAY);
    expect::no_replacement(&t, &app, &pods);
    writes.assert_none_lost();

    let managers = app.get()["metadata"]["managedFields"].take();
    assert!(items(&managers).iter().all(|entry| !text(&entry["manager"]).contains("drainwell")), "{managers}");
}

#[test]
fn kubectl_scale_of_a_parallel_stateful_set_loses_nothing_and_can_be_taken_back() {
    scale_five_to_two_under_writes(Workload::stateful_set("ingester", 5), "statefulset/ingester");
}

#[test]
fn kubectl_scale_of_an_ordered_stateful_set_loses_nothing_and_can_be_taken_back() {
    scale_five_to_two_under_writes(Workload::stateful_set("ingester", 5).ordered(), "statefulset/ingester");
}

#[test]
fn kubectl_scale_of_a_deployment_loses_nothing_and_can_be_taken_back() {
    scale_five_to_two_under_writes(Workload::deployment("ingester", 5), "deployment/ingester");
}

#[test]
fn the_pods_outside_the_ordinal_range_leave_at_either_end() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).set("/spec/ordinals/start", json!(5)));
    let [low, middle, high] = [5, 6, 7].map(|ordinal| app.pod(ordinal));

    app.patch(&json!({"spec": {"replicas": 1, "ordinals": {"start": 6}}}));

    expect::drained(&t, &low, DELAY);
    expect::drained(&t, &high, DELAY);
    assert_eq!(middle.reread().annotation("epoch"), middle.annotation("epoch"), "it was never closed");
    expect::serving(&app, &[middle]);
}

#[test]
fn a_scale_with_no_replicas_field_means_zero() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 1));
    let pod = app.pods().remove(0);

    let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "ingester"}, "spec": {}});
    t.call("PUT", "Deployment", "ingester/scale", &scale).ok();
    expect::drained(&t, &pod, DELAY);

    app.scale(1);
    expect::serving(&app, &app.wait_open(1));
}

#[test]
fn the_controller_s_delete_for_an_earlier_size_is_refused() {
    let t = Test::new();
    // With updates not drained, a DELETE of a pod that is in range looks just like an update's.
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "1h").policy("drain-on", "scale-down"));
    let pods = app.pods();
    let late_delete = || {
        let controller = [("impersonate-user", "system:serviceaccount:kube-system:statefulset-controller")];
        let refusal = Api::request("DELETE", &t.path("Pod", "ingester-1"), &controller, "");
        assert!(!refusal.is_ok() && refusal.body.contains("denied the request"), "{refusal:?}");
    };

    for _ in 0..5 {
        app.scale(1);
        app.scale(2);
        late_delete();
    }
    expect::serving(&app, &pods);
    late_delete();
    expect::kept(&app, &pods);
}

#[test]
fn a_bystander_that_is_not_ready_stays_and_the_drained_pod_goes() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 3).declared().policy("delay", "1h"));
    let pods = app.pods();
    app.declare(2);
    let drained = app.wait_draining(1);
    let staying = expect::others(&pods, &drained);

    // The ReplicaSet now prefers this pod, whatever the deletion costs say.
    staying[0].set_ready(false);
    app.policy("delay", "3s");

    expect::drained(&t, &drained[0], DELAY);
    expect::kept(&app, &staying);
    staying[0].set_ready(true);
    expect::serving(&app, &staying);
    expect::no_replacement(&t, &app, &pods);
}

#[test]
fn a_held_pod_reopens_when_an_open_one_dies() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 2).policy("delay", "1h"));
    let pods = app.pods();
    app.scale(1);
    let held = app.wait_draining(1);

    t.delete("Pod", expect::others(&pods, &held)[0].name());

    expect::serving(&app, &held);
    expect::no_replacement(&t, &app, &pods);
}
