//! Pods that cannot drain, and the ways to remove them anyway.

use std::time::Instant;

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

#[test]
fn a_pod_whose_application_never_started_goes_at_once() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1)
        .policy("delay", "1h")
        .set("/spec/template/spec/containers/0/image", json!("localhost/absent:1"))
        .set("/spec/template/spec/containers/0/imagePullPolicy", json!("Never"));
    let app = t.create(&workload);
    t.wait_event(&["ErrImageNeverPull"]);
    let pod = app.pod(0);

    app.scale(0);

    assert!(t.wait_deleted(pod.uid()).pod.annotation("released").is_some());
}

#[test]
fn local_an_unreachable_pod_blocks_until_it_is_forced() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("delay", "0s"));
    let pods = app.pods();
    let _cut = pods[0].cut_off();

    app.scale(0);
    let status = expect::waiting(&app, &pods[0], "unreachable");
    assert!(status["phase"] == "Blocked" && text(&status["reason"]).contains("force-remove"), "{status}");
    expect::kept(&app, &pods);

    pods[0].annotate("force-remove", "its node is gone");
    app.wait_open(0);
    t.wait_event(&["Warning", "ingester-0", "its node is gone"]);
}

#[test]
fn a_leaving_pod_that_vanishes_undrained_is_reported() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("delay", "1h"));
    app.scale(0);
    expect::waiting(&app, &app.pod(0), "delay");

    t.kubectl("delete pod ingester-0");

    t.wait_event(&["Warning", "Vanished", "ingester-0"]);
    app.wait_phase("Idle");
    wait_counted(&t, "vanished", 1);
}

#[test]
fn pods_that_go_with_their_replica_set_or_workload_are_counted_and_warned_of() {
    let t = Test::new();
    let workload = Workload::deployment("ingester", 2).set("/spec/strategy/rollingUpdate/maxUnavailable", json!(2));
    let app = t.start(&workload.policy("delay", "1h"));
    let old_set = text(&app.pods()[0]["metadata"]["ownerReferences"][0]["name"]).to_owned();
    app.patch(&json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}));
    let draining = app.wait_draining(2);

    t.delete("ReplicaSet", &old_set);
    for pod in &draining {
        t.wait_event(&["Warning", "Vanished", pod.name()]);
    }
    app.wait_open(2);
    t.delete("Deployment", "ingester");

    wait_counted(&t, "vanished", 4);
}

#[track_caller]
pub fn wait_counted(t: &Test, outcome: &str, count: usize) {
    let parts = ["drainwell_pods_removed_total{", &t.namespace, &format!("outcome=\"{outcome}\"")];
    wait_eq(&format!("the count of {outcome} pods"), &Some(count.to_string()), || {
        let metrics = Install::leader().http("GET", 9830, "/metrics", "").body;
        let line = metrics.lines().find(|line| parts.iter().all(|part| line.contains(part)));
        line.and_then(|line| line.rsplit(' ').next()).map(str::to_owned)
    });
}

#[test]
fn force_after_removes_a_pod_that_never_drains() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("delay", "0s").policy("force-after", "8s"));
    let pod = app.pod(0);
    pod.control(&json!({"sinkDown": true, "fill": 10}));

    let asked = Instant::now();
    app.scale(0);

    // Its start is stored in whole seconds.
    assert!(t.wait_deleted(pod.uid()).deleted.unwrap() >= asked + secs(7));
    t.wait_event(&["Warning", "ingester-0", "force-after"]);
}

#[test]
fn a_pod_that_hangs_delays_no_other_workload_and_no_scale_up() {
    let t = Test::new();
    let b = t.create(&Workload::stateful_set("b", 1).declared());
    let a = t.start(&Workload::stateful_set("a", 1).declared().template("on-prepare", "POST :8080/hooks/prepare"));
    let (hung, healthy) = (a.pod(0), b.wait_open(1).remove(0));
    hung.control(&json!({"faults": {"POST /hooks/prepare": {"hang": true}}}));
    a.declare(0);
    wait("the hook to hang", || hung.state()["calls"][0] == "POST /hooks/prepare");

    b.declare(0);
    expect::drained(&t, &healthy, DELAY);
    assert_eq!(hung.reread().annotation("prepared-at"), None);

    a.declare(2);
    wait("the new pod", || a.pods().len() == 2 && a.pod(1).is_ready());
    assert_eq!(a.pod(0), hung);
}
