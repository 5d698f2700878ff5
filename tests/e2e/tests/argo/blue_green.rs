//! Blue-green updates, and changes of size during their post-promotion analysis.

use drainwell_tests::harness::*;

use crate::rollout::{NAME, Rollout, assert_drained_away, blue_green, pods_started, uids};

fn is_stable_short(rollout: &Rollout) -> bool {
    items(&rollout.status()["conditions"]).iter().any(|c| c["type"] == "StableShort" && c["status"] == "True")
}

#[test]
fn a_rise_during_analysis_is_applied_at_once() {
    let t = Test::new();
    let rollout = Rollout::start(&t, &blue_green(&t, 1).declared());
    let (blue, writes) = (rollout.stable(), t.write_to(&[&rollout]));
    let green = rollout.update();
    rollout.wait_analysis();

    rollout.declare(2);
    writes.wait_for_writes_to(&rollout.wait_split(&green, 2, 0).0);
    let (old, _) = rollout.wait_split(&blue, 2, 0);
    assert_eq!(rollout.stable(), blue, "the analysis is still running");
    assert!(!is_stable_short(&rollout));

    rollout.pass_analysis();
    rollout.wait_healthy();
    assert_drained_away(&t, &old);
    rollout.finish(&writes);
}

#[test]
fn when_old_argo_leaves_stable_short_a_condition_names_a_fix_that_works() {
    let t = Test::new();
    let rollout = Rollout::start_before_1_7_2(&t, blue_green(&t, 1).declared());
    let (blue, writes) = (rollout.stable(), t.write_to(&[&rollout]));
    let green = rollout.update();
    rollout.wait_analysis();

    rollout.declare(2);
    let condition = rollout.wait_condition("StableShort");
    let (set, annotation) = (format!("{NAME}-{blue}"), "rollout.argoproj.io/desired-replicas");
    for words in ["1.7.2", &set, annotation] {
        assert!(text(&condition["message"]).contains(words), "{words} is not in {condition}");
    }
    rollout.pass_analysis();
    writes.wait_for_writes_to(&rollout.wait_split(&green, 2, 0).0);
    stays(secs(2), "the promotion is stuck", || rollout.stable() == blue);

    let fix = json!({"metadata": {"annotations": {annotation: "2"}}, "spec": {"replicas": 2}}).to_string();
    t.try_kubectl(&["patch", "replicaset", &set, "--type=merge", "-p", &fix]).ok();
    rollout.wait_healthy();
    wait("the condition to clear", || !is_stable_short(&rollout));
    rollout.wait_split(&blue, 0, 0);
    rollout.finish(&writes);
}

#[test]
fn a_fall_during_analysis_waits_for_one_settled_replica_set() {
    let t = Test::new();
    let rollout = Rollout::start(&t, &blue_green(&t, 2).declared());
    let (old, writes) = (rollout.pods(), t.write_to(&[&rollout]));
    let green = rollout.update();
    rollout.wait_analysis();

    rollout.declare(1);
    let status = rollout.wait_phase("Blocked");
    assert!(text(&status["reason"]).contains("one settled ReplicaSet"), "{status}");
    stays(secs(3), "nothing is closed", || rollout.replicas() == 2 && rollout.closed().is_empty());
    let mut new = rollout.pods_of(&green);
    writes.wait_for_writes_to(&new);

    rollout.pass_analysis();
    rollout.wait_replicas(1);
    let left = rollout.wait_open(1);
    new.retain(|pod| pod.uid() != left[0].uid());
    assert_eq!(new.len(), 1, "the pod that is left is of the new revision");
    assert_drained_away(&t, &[old, new].concat());
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 4);
    rollout.finish(&writes);
}

#[test]
fn old_pods_that_hold_data_outlast_the_promotion() {
    let t = Test::new();
    let rollout = Rollout::start(&t, &blue_green(&t, 1));
    let (blue, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[&rollout]));
    old[0].control(&json!({"sinkDown": true}));
    writes.wait_for_writes_to(&old);

    rollout.update();
    rollout.pass_analysis();
    rollout.wait_healthy();
    rollout.wait_split(&blue, 0, 1);
    rollout.wait_status("the wait for the data", &|status| status["leaving"][0]["waitingFor"] == "drained-when");
    stays(secs(3), "the old pod is kept", || uids(&rollout.pods_of(&blue)) == uids(&old));
    assert_eq!(old[0].push(), 503);
    assert!(old[0].http("GET", 9821, "/read", "").is_ok(), "a held pod is still read by its address");

    old[0].control(&json!({"sinkDown": false}));
    assert_drained_away(&t, &old);
    rollout.finish(&writes);
}

/// With `update` not drained, this also shows that a scale-down in mid-update is not mistaken for a part of it.
#[test]
fn an_abort_switches_back_while_a_scale_down_is_held_in_both_replica_sets() {
    let t = Test::new();
    let workload = blue_green(&t, 2).policy("delay", "1h").policy("max-draining", "1").policy("drain-on", "scale-down");
    let rollout = Rollout::start(&t, &workload.set("/spec/strategy/blueGreen/abortScaleDownDelaySeconds", json!(600)));
    let (blue, writes) = (rollout.stable(), t.write_to(&[&rollout]));
    let green = rollout.update();
    rollout.wait_analysis();
    writes.wait_for_writes_to(&rollout.pods_of(&green));

    rollout.scale(1);
    let (_, mut held) = rollout.wait_split(&green, 1, 1);
    rollout.abort();
    wait_eq("the active revision", &blue, || rollout.active());
    let (serving, held_too) = rollout.wait_split(&blue, 1, 1);
    writes.wait_for_writes_to(&serving);

    rollout.policy("delay", "1s");
    held.extend(held_too);
    assert_drained_away(&t, &held);
    rollout.finish(&writes);
}
