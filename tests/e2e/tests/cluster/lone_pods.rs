//! Workloads in which no other pod can take the writes: a lone pod, and the `Recreate` strategy.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

fn with_default_grace(workload: Workload) -> Workload {
    workload.without("delete-grace")
}

#[test]
fn a_lone_pod_with_a_short_delay_drains_and_goes_when_it_is_evicted() {
    let t = Test::new();
    let workload = with_default_grace(Workload::deployment("ingester", 1));
    assert_eq!(t.try_apply(&workload.manifest).warnings, [""; 0]);
    let app = t.start(&workload);
    let (pod, writes) = (app.pods().remove(0), t.write_to(&[&app]));

    assert_eq!(pod.evict().status, 429);
    wait("the eviction to pass", || pod.evict().is_ok());

    expect::drained(&t, &pod, DELAY);
    writes.wait_for_writes_to(&app.wait_open(1));
    writes.assert_none_lost();
}

#[test]
fn a_lone_pod_with_a_long_delay_is_kept_and_both_apply_and_the_drain_say_so() {
    let t = Test::new();
    let workload = with_default_grace(Workload::stateful_set("ingester", 1)).policy("delay", "2h");
    assert!(t.try_apply(&workload.manifest).warnings.concat().contains("a node drain will be blocked"));
    let app = t.start(&workload);

    assert_eq!(app.pod(0).evict().status, 429);

    assert_eq!(expect::waiting(&app, &app.pod(0), "last-open-pod")["phase"], "Blocked");
    assert_eq!(app.pod(0).push(), 200);
}

#[test]
fn a_recreate_update_ends_drained() {
    recreate(|workload| workload, "drained");
}

#[test]
fn a_recreate_update_that_is_not_to_be_drained_ends_under_a_declared_size() {
    recreate(|workload| workload.declared().policy("drain-on", "scale-down, eviction"), "exempt");
}

fn recreate(adjust: fn(Workload) -> Workload, outcome: &str) {
    let t = Test::new();
    let workload =
        with_default_grace(Workload::deployment("ingester", 2)).set("/spec/strategy/type", json!("Recreate"));
    let app = t.start(&adjust(workload));
    let (old, writes) = (app.pods(), t.write_to(&[&app]));

    app.patch(&json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}));

    for pod in &old {
        let removed = app.wait_removed(pod);
        assert!(removed["outcome"] == outcome && removed["cause"] == "update", "{removed}");
    }
    writes.wait_for_writes_to(&app.wait_open(2));
    if outcome == "drained" {
        writes.assert_none_lost();
    }
}
