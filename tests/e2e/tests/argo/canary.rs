//! Canary updates: steps, aborts and retries.

use drainwell_tests::harness::*;

use crate::rollout::{Rollout, assert_drained_away, basic_canary, pods_started, routed_canary, uids};

#[test]
fn a_retry_within_the_window_reuses_the_five_canary_pods() {
    let t = Test::long();
    let rollout = Rollout::start(&t, &routed_canary(5, &[20, 60, 100]).policy("retry-window", "1h"));
    let (old, writes) = (rollout.pods(), t.write_to(&[&rollout]));
    let canary = rollout.update();
    rollout.wait_paused_after(0);
    rollout.skip_to(2);
    rollout.wait_paused_after(2);
    let (five, _) = rollout.wait_split(&canary, 5, 0);
    writes.wait_for_writes_to(&five);

    rollout.abort();
    rollout.wait_split(&canary, 0, 5);
    wait("the canary pods to flush", || five.iter().all(|pod| pod.http("GET", 8080, "/drained", "").is_ok()));
    stays(secs(3), "the window keeps them past the delay", || uids(&rollout.pods_of(&canary)) == uids(&five));

    rollout.retry();
    for (weight, size) in [1, 3, 5].into_iter().enumerate() {
        rollout.wait_paused_after(weight);
        let (serving, _) = rollout.wait_split(&canary, size, 5 - size);
        writes.wait_for_writes_to(&serving);
        rollout.promote();
    }
    assert_drained_away(&t, &old);
    rollout.wait_healthy();
    assert_eq!(uids(&rollout.pods()), uids(&five));
    assert_eq!(pods_started(&t), 10);
    rollout.finish(&writes);
}

#[test]
fn an_abort_swaps_the_held_stable_pods_back_in_without_waiting_for_any_drain() {
    let t = Test::new();
    let rollout = Rollout::start(&t, &basic_canary(2, &[100]).policy("delay", "1h").policy("max-draining", "1"));
    let (stable, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[&rollout]));
    let canary = rollout.update();
    rollout.wait_split(&stable, 0, 2);
    let (new, _) = rollout.wait_split(&canary, 2, 0);
    writes.wait_for_writes_to(&new);
    assert_eq!(rollout.step(), 0, "a step that shrinks the stable ReplicaSet waits for its drain");

    rollout.abort();
    rollout.wait_split(&canary, 0, 2);
    assert_eq!(uids(&rollout.wait_split(&stable, 2, 0).0), uids(&old));
    writes.wait_for_writes_to(&old);

    rollout.policy("delay", "1s");
    assert_drained_away(&t, &new);
    assert_eq!(pods_started(&t), 4);
    rollout.finish(&writes);
}

#[test]
fn a_delay_that_ends_during_a_pause_removes_nothing_until_the_update_is_over() {
    let t = Test::long();
    let rollout = Rollout::start(&t, &basic_canary(2, &[0, 50]).declared().policy("delay", "1h"));
    let (stable, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[&rollout]));
    rollout.declare(1);
    let chosen = rollout.wait_draining(1).remove(0);
    assert!(chosen.is_ready(), "Argo still counts on this pod");

    let canary = rollout.update();
    rollout.wait_paused_after(0);
    rollout.wait_status("its wait", &|status| text(&status["reason"]).contains("one settled ReplicaSet"));
    rollout.policy("delay", "1s");
    rollout.wait_split(&stable, 2, 0);
    writes.wait_for_writes_to(&old);
    stays(secs(3), "the size is kept", || rollout.replicas() == 2 && rollout.closed().is_empty());

    rollout.promote();
    rollout.wait_paused_after(1);
    assert_eq!((rollout.pods_of(&stable).len(), rollout.replicas()), (1, 2), "the step follows its drain");
    rollout.promote();
    assert_drained_away(&t, &old);
    rollout.wait_replicas(1);
    rollout.wait_split(&canary, 1, 0);
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 4);
    rollout.finish(&writes);
}
