//! A node drain takes the only coordinator along with the pods that it guards.

use drainwell_tests::harness::*;

#[test]
fn the_only_coordinator_is_evicted_after_the_pods_that_it_guards() {
    let t = Test::exclusive();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "1h"));
    app.wait_phase("Idle");
    let (coordinator, pod) = (Install::leader(), app.pod(1));

    // The coordinator is asked for first, as it may be when all are asked for at once.
    stays(secs(17), "both evictions are refused", || {
        let answers = [coordinator.evict(), pod.evict()];
        if answers.iter().all(|answer| answer.status == 429) { Ok(()) } else { Err(answers) }
    });
    app.policy("delay", "1s");
    wait("the pod's eviction", || pod.evict().is_ok());

    assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"));
    wait("the coordinator's eviction", || coordinator.evict().is_ok());
}
