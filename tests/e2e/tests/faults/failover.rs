//! The leader goes in the middle of a drain, and a second replica takes over.

use drainwell_tests::harness::*;

fn two_replicas(t: &Test) {
    let flags = "coordinator.extraArgs={--lease-duration=4s,--shutdown-delay=1s}";
    t.install().upgrade(&["--set", "coordinator.replicas=2", "--set", flags]);
}

#[test]
fn local_a_drain_survives_the_loss_of_its_leader() {
    let t = Test::exclusive();
    two_replicas(&t);
    crate::zone_budget::both_coordinators_let_only_one_zone_go(&t.beside());
    a_deposed_leaders_release_has_no_effect(&t.beside());
    the_successor_warns_of_a_deletion_that_began_before_it_led(&t.beside());
    the_successor_keeps_the_clock_and_scales_once(&t);
}

/// The leader is frozen with a seal under way. It wakes after its successor has cancelled the drain.
fn a_deposed_leaders_release_has_no_effect(t: &Test) {
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().template("on-seal", "POST :8080/hooks/seal"));
    let (pods, leader) = (app.pods(), Install::leader());
    pods[1].control(&json!({"faults": {"POST /hooks/seal": {"status": 500}}}));
    app.declare(1);
    wait("the seal to begin", || items(&pods[1].state()["calls"]).contains(&json!("POST /hooks/seal")));
    assert!(leader.signal("coordinator", "SIGSTOP"));
    pods[1].control(&json!({"faults": {}}));
    wait("the seal to end", || pods[1].by_hand("GET").json()["state"] == "sealed");
    t.patch("Drain", &app.drain_name, &json!({"spec": {"cancelled": true}}));
    app.wait_open(2);
    assert_ne!(Install::leader(), leader);
    let epoch = pods[1].reread().annotation("epoch").map(str::to_owned);

    assert!(leader.signal("coordinator", "SIGCONT"));
    stays(secs(3), "the pod is open and unreleased", || {
        let pod = pods[1].reread();
        pod == pods[1] && pod.annotation("released").is_none() && pod.annotation("epoch") == epoch.as_deref()
    });
    assert_eq!((app.replicas(), pods[1].push()), (2, 200));
    Install::wait_ready();
}

/// The sidecar dies in its drain on deletion, so the pod ends with no report. An application that has restarted before
/// then looks as if it had been crashing all along.
fn the_successor_warns_of_a_deletion_that_began_before_it_led(t: &Test) {
    let workload = Workload::stateful_set("ingester", 1).policy("delay", "0s").template("delete-grace", "1h");
    let (pod, leader) = (t.create(&workload).wait_open(1).remove(0), Install::leader());
    pod.restart("ingester");
    wait("it to be Ready again", || pod.reread().is_ready());
    // There is no ledger to flush it to.
    pod.control(&json!({"fill": 1}));
    t.delete("Pod", pod.name());
    wait("its drain on deletion", || pod.by_hand("GET").json()["state"] == "draining");

    Install::api().delete("Pod", leader.name());
    wait("the leader to go", || Install::api().find("Pod", leader.name()).is_none());
    assert_ne!(Install::leader(), leader);
    assert!(pod.signal(pod.sidecar(), "SIGKILL"));

    t.wait_event(&["Warning", "Vanished", pod.name()]);
    Install::wait_ready();
}

/// The cluster has one node, so the node is cordoned and the leader alone is evicted, as `kubectl drain` would.
fn the_successor_keeps_the_clock_and_scales_once(t: &Test) {
    let app = t.start(&Workload::stateful_set("ingester", 3).declared().policy("delay", "1h"));
    let writes = t.write_to(&[&app]);
    app.declare(2);
    let (pod, leader) = (app.wait_draining(1).remove(0), Install::leader());
    let generation = || app.get()["metadata"]["generation"].as_u64().expect("it has a generation");
    let before = generation();

    let cordon = Cordon::new(text(&leader["spec"]["nodeName"]));
    wait("the disruption budget to allow the eviction", || leader.evict().is_ok());
    wait("the leader to go", || Install::api().find("Pod", leader.name()).is_none());
    assert_ne!(Install::leader(), leader);
    app.policy("delay", "3s");
    let gone = t.wait_deleted(pod.uid()).pod;
    drop(cordon);

    for mark in ["epoch", "prepared-at"] {
        assert_eq!(gone.annotation(mark), pod.annotation(mark));
    }
    app.wait_open(2);
    assert_eq!(generation(), before + 1);
    writes.assert_none_lost();
}

struct Cordon(String);

impl Cordon {
    fn new(node: &str) -> Self {
        Install::api().patch("Node", node, &json!({"spec": {"unschedulable": true}}));
        Self(node.to_owned())
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        Install::api().call("PATCH", "Node", &self.0, &json!({"spec": {"unschedulable": null}}));
    }
}
