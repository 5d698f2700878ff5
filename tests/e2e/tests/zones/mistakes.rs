//! Manifests on which rollout-operator removes a pod that it has not prepared.

use drainwell_tests::harness::*;

use crate::manifests::{DELAY, DELAY_URL, DELAYED, Keys, want, zone};
use crate::scenario::{Scenario, timestamp, wait_prepared};

#[test]
fn a_misspelled_delay_annotation_keeps_the_pods_and_is_named() {
    let s = Scenario::new();
    let ledger = s.ledger(&[], 1);
    want(&s, 1);
    let url = format!("http://pod:8080{DELAYED}");
    let [a] = s.zones([zone('a', 1)
        .mirrored()
        .annotation("grafana.com/rollout-delay-downscale", "1h")
        .annotation(DELAY_URL, &url)]);
    let pods = a.pods();
    want(&s, 0);
    if s.is_peer() {
        a.wait_open(0);
        assert_eq!(ledger.calls(), [""; 0]);
        return;
    }
    s.keeps(&a, &pods, &format!("did you mean {DELAY}"));
    assert_eq!(a.status()["phase"], "Invalid");
    s.wait_guarded(&a);
    a.scale(0);
    s.keeps(&a, &pods, "did you mean");
    assert_eq!(ledger.calls(), [""; 0]);
}

#[test]
fn the_pod_that_is_prepared_is_the_one_that_goes_whatever_the_first_ordinal() {
    let s = Scenario::new();
    want(&s, 3);
    let [a] = s.zones([zone('a', 3).mirrored().delayed("1h").set("/spec/ordinals/start", json!(2))]);
    want(&s, 2);
    let (prepared, untouched) = if s.is_peer() { (2, 4) } else { (4, 2) };
    wait_prepared(&a.pod(prepared));
    assert_eq!(timestamp(&a.pod(untouched)), 0);
    let left = (&a).annotation(DELAY, "1s").wait_open(2);
    assert_eq!(left.iter().map(Pod::name).collect::<Vec<_>>(), ["ingester-zone-a-2", "ingester-zone-a-3"]);
}

#[test]
fn a_mirror_outside_any_rollout_group_is_acted_on() {
    let s = Scenario::new();
    want(&s, 1);
    let a = s.create(&zone('a', 0).set("/metadata/labels", Value::Null).mirrored());
    if s.is_peer() {
        return stays(secs(10), "it is ignored", || a.replicas() == 0);
    }
    a.wait_replicas(1);
}
