//! Owners that write the whole workload from a copy of their own, as OLM, Argo CD, Flux and Helm do.

use std::time::Instant;

use drainwell_tests::harness::*;

use crate::expect;

#[test]
fn an_owner_that_replaces_the_workload_in_mid_drain_disturbs_nothing() {
    let t = Test::new();
    // OLM lets its users set nothing but the pod template's annotations.
    let copy = |replicas, delay| Workload::deployment("ingester", replicas).without("delay").template("delay", delay);
    let app = t.start(&copy(2, "20s"));
    let pods = app.pods();
    let replace = || t.call("PUT", "Deployment", "ingester?fieldManager=owner", &copy(1, "20s").manifest).ok();

    replace();
    let leaving = app.wait_draining(1).remove(0);
    for _ in 0..8 {
        replace();
        std::thread::sleep(secs(1));
    }

    expect::drained(&t, &leaving, secs(20));
    let last = t.wait_deleted(leaving.uid()).pod;
    for mark in ["epoch", "prepared-at"] {
        assert_eq!(last.annotation(mark), leaving.annotation(mark));
    }
    expect::no_replacement(&t, &app, &pods);
    let mut managers: Vec<_> =
        items(&app.get()["metadata"]["managedFields"]).iter().map(|m| m["manager"].clone()).collect();
    managers.retain(|manager| manager != "owner" && manager != "kube-controller-manager");
    assert_eq!(managers, [""; 0], "nobody else writes to the workload");
}

#[test]
fn an_owner_that_applies_a_declared_size_again_and_again_starts_no_loop_of_writes() {
    let t = Test::new();
    let copy = Workload::stateful_set("ingester", 1).declared().policy("delay", "1h");
    let app = t.start(&copy);
    let copy = copy.policy("replicas", "0");
    t.apply(&copy.manifest);
    expect::waiting(&app, &app.wait_draining(1)[0], "delay");
    let versions =
        || [app.get(), t.get("Pod", "ingester-0")].map(|mut object| object["metadata"]["resourceVersion"].take());
    std::thread::sleep(secs(2));
    let before = versions();

    stays(secs(6), "neither the workload nor its pod is written", || {
        t.apply(&copy.manifest);
        versions() == before
    });
}

#[test]
fn a_tool_that_keeps_writing_the_old_size_is_reported_and_answered_ever_more_slowly() {
    let t = Test::long();
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "0s"));
    app.declare(1);
    app.wait_replicas(1);
    app.wait_open(1);

    let mut rounds = Vec::new();
    for _ in 0..3 {
        app.wait_status("the declared size", &|status| status["phase"] == "Idle" && status["current"] == 1);
        let written = Instant::now();
        app.scale(2);
        app.wait_replicas(1);
        rounds.push(written.elapsed());
    }

    let conflict = app.wait_condition("Conflict");
    assert!(text(&conflict["message"]).contains("spec.replicas"), "{conflict}");
    // The second overwrite is answered after 5 s, and the third after 10 s.
    assert!(rounds[1] > secs(4) && rounds[2] > secs(9), "{rounds:?}");
    app.wait_open(1);
    for seen in t.history().iter().filter(|seen| seen.deleted.is_some()) {
        let never_ran = seen.pod["status"]["containerStatuses"][0]["containerID"].is_null();
        assert!(never_ran || seen.pod.annotation("released").is_some(), "{seen:?} left undrained");
    }
}

/// This is how people change a StatefulSet's immutable fields, such as the size of its volumes.
#[test]
fn a_stateful_set_that_is_made_again_around_its_pods_keeps_their_clocks_and_raises_no_alarm() {
    let t = Test::new();
    let copy = |replicas| Workload::stateful_set("ingester", replicas).policy("delay", "1h");
    let app = t.start(&copy(2));
    app.scale(1);
    let leaving = app.wait_draining(1).remove(0);
    expect::waiting(&app, &leaving, "delay");

    t.kubectl("delete statefulset ingester --cascade=orphan");
    t.apply(&copy(1).policy("delay", "3s").manifest);

    expect::drained(&t, &leaving, expect::DELAY);
    assert_eq!(t.wait_deleted(leaving.uid()).pod.annotation("prepared-at"), leaving.annotation("prepared-at"));
    t.wait_event(&["Released", leaving.name()]);
    assert!(!t.kubectl("get events").contains("Vanished"));
}
