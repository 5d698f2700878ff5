//! A blue-green Rollout is resized during its post-promotion analysis. Argo before 1.7.2 cannot get past that alone.
//!
//! Each test names the version that the driver plays. A real controller is whichever version it is.

use drainwell_tests::harness::*;

use crate::driver::Version;
use crate::rollout::{NAME, Rollout, assert_drained_away, blue_green, pods_started};

/// `resize` takes the Rollout to `size`, which Argo sees at once.
fn is_resized_and_promoted(t: &Test, rollout: &Rollout, size: usize, resize: fn(&App, usize)) {
    let (blue, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[rollout]));
    let green = rollout.update();
    rollout.wait_analysis();
    writes.wait_for_writes_to(&rollout.pods_of(&green));

    resize(rollout, size);
    writes.wait_for_writes_to(&rollout.wait_split(&green, size, 0).0);
    rollout.wait_split(&blue, size, 0);
    stays(secs(2), "the analysis is still running", || rollout.stable() == blue);

    rollout.pass_analysis();
    rollout.wait_healthy();
    assert_drained_away(t, &old);
    if rollout.version == Version::Before172 {
        t.wait_event(&["Warning Repaired", &format!("{NAME}-{blue}"), &format!("to {size}"), "1.7.2"]);
        assert_eq!(rollout.repairs().len(), 1);
    }
    let is_alarm = |condition: &Value| condition["type"] == "StableShort" && condition["status"] == "True";
    rollout.wait_status("no alarm", &|status| !items(&status["conditions"]).iter().any(is_alarm));
    rollout.finish(&writes);
}

#[test]
fn a_declared_rise_is_applied_at_once() {
    let t = Test::new();
    let rollout = Rollout::start_as(&t, &blue_green(&t, 1).declared(), Version::Current);
    is_resized_and_promoted(&t, &rollout, 2, App::declare);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn a_direct_rise_is_promoted() {
    let t = Test::new();
    let rollout = Rollout::start_by_argo(&t, &blue_green(&t, 1));
    is_resized_and_promoted(&t, &rollout, 2, App::scale);
}

#[test]
fn a_direct_fall_is_drained_in_both_replica_sets_and_promoted() {
    let t = Test::new();
    let rollout = Rollout::start_as(&t, &blue_green(&t, 2), Version::Before172);
    is_resized_and_promoted(&t, &rollout, 1, App::scale);
}

/// Argo never sees this one during the analysis, so no version needs a repair.
#[test]
fn a_declared_fall_waits_for_one_settled_replica_set() {
    let t = Test::new();
    let rollout = Rollout::start_as(&t, &blue_green(&t, 2).declared(), Version::Before172);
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
    assert_eq!((pods_started(&t), rollout.repairs()), (4, vec![]));
    rollout.finish(&writes);
}

/// The control. Returns the count of the writes.
fn resize_without_drainwell(from: u32, to: usize) -> Tally {
    let t = Test::new();
    // A busy kubelet can take longer to stop a pod than the usual 2 s for which it holds a write.
    let rollout = Rollout::start_by_argo(&t, &blue_green(&t, from).unmanaged().env("FLUSH_AFTER_MS", "15000"));
    let (blue, writes) = (rollout.stable(), t.write_to(&[&rollout]));
    let green = rollout.update();
    rollout.wait_analysis();
    writes.wait_for_writes_to(&rollout.pods_of(&green));

    rollout.scale(to);
    rollout.wait_split(&green, to, 0);
    rollout.pass_analysis();
    match rollout.version {
        Version::Current => rollout.wait_healthy(),
        Version::Before172 => {
            stays(secs(30), "the promotion is stuck", || rollout.stable() == blue);
            rollout.abort();
            stays(secs(15), "the abort is stuck", || rollout.active() == green);
        }
    }
    let tally = writes.finish();
    println!("{tally:?}");
    tally
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn without_drainwell_a_rise_is_stuck_only_before_1_7_2() {
    resize_without_drainwell(1, 2);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn without_drainwell_a_fall_loses_writes_and_is_stuck_only_before_1_7_2() {
    assert!(resize_without_drainwell(2, 1).unflushed > 0);
}
