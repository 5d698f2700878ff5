//! Blue-green updates: a promotion and an abort.

use drainwell_tests::harness::*;

use crate::rollout::{Rollout, assert_drained_away, blue_green, uids};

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
    assert!(old[0].http("GET", 8080, "/read", "").is_ok(), "a held pod is still read by its address");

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
