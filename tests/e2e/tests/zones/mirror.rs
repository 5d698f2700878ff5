//! Zones that mirror a resource's size, with a delayed downscale.

use drainwell_tests::harness::*;

use crate::manifests::{DELAY, DELAYED, FORCE, GAP, Keys, MARKER, WRITE_BACK, want, written_back, zone};
use crate::scenario::{QUIET, Scenario, timestamp, wait_prepared, was_called};

/// As Mimir's jsonnet and Tempo's write an autoscaled zone.
fn autoscaled(letter: char) -> Workload {
    zone(letter, 2).mirrored().delayed("1h").prepared().label(GAP, "0")
}

#[test]
fn zones_are_prepared_together_then_marked_and_removed_with_nothing_lost() {
    let s = Scenario::new();
    want(&s, 2);
    let zones = s.zones([autoscaled('a'), autoscaled('b').annotation(WRITE_BACK, "false")]);
    let writes = s.write_to(&zones.each_ref());
    let leaving = zones.each_ref().map(|zone| zone.pod(1));
    want(&s, 1);
    for pod in &leaving {
        wait_prepared(pod);
        assert!(!was_called(pod, "POST", MARKER));
    }
    wait_eq("the size written back", &json!(2), || written_back(&s));

    for zone in &zones {
        zone.annotation(DELAY, "2s");
    }
    for zone in &zones {
        assert_eq!(timestamp(&zone.wait_open(1)[0]), 0);
        assert_eq!(zone.replicas(), 1);
    }
    wait_eq("the size written back", &json!(1), || written_back(&s));
    let mut marked: Vec<_> = writes.calls().into_iter().filter(|call| call.contains(MARKER)).collect();
    marked.sort();
    marked.dedup();
    assert_eq!(marked, leaving.map(|pod| format!("{} POST {MARKER}", pod.name())));
    writes.assert_none_lost();
}

#[test]
fn raising_the_size_cancels_the_drain_and_does_not_wait_for_it() {
    let s = Scenario::new();
    want(&s, 2);
    let [a] = s.zones([autoscaled('a').annotation(WRITE_BACK, "false")]);
    let pod = a.pod(1);
    want(&s, 1);
    wait_prepared(&pod);
    want(&s, 3);
    assert_eq!(a.wait_open(3)[1], pod);
    assert_eq!((timestamp(&pod), written_back(&s)), (0, Value::Null));
    // With ingest storage Mimir answers this with 405.
    assert!(!was_called(&pod, "DELETE", MARKER));
}

#[test]
fn a_drain_that_was_begun_keeps_its_timestamp_and_a_stale_one_is_ended() {
    let s = Scenario::new();
    want(&s, 1);
    let plain = zone('a', 2).set("/metadata/labels", Value::Null);
    let [a] = crate::manifests::start(&s, [plain]);
    let pods = a.pods();
    let begun: Vec<_> = pods.iter().map(|pod| pod.http("POST", 8080, DELAYED, "").ok()["timestamp"].take()).collect();
    std::thread::sleep(secs(2));

    s.apply(&autoscaled('a').manifest);
    wait_eq("the staying pod's timestamp", &0, || timestamp(&pods[0]));
    s.keeps(&a, &pods, "1h delay");
    assert_eq!(begun[1], timestamp(&pods[1]));
    assert!(!was_called(&pods[1], "DELETE", DELAYED));
    if !s.is_peer() {
        let noted: jiff::Timestamp = a.wait_draining(1)[0].annotation("prepared-at").unwrap().parse().unwrap();
        assert_eq!(begun[1], noted.as_second());
    }
}

#[test]
fn a_forced_size_overrides_the_mirror_and_is_delayed_all_the_same() {
    let s = Scenario::new();
    want(&s, 1);
    let [a] = s.zones([zone('a', 1).mirrored().delayed("1h")]);
    let pods = a.pods();
    (&a).annotation(FORCE, "0");
    wait_prepared(&pods[0]);
    s.keeps(&a, &pods, "1h delay");
    (&a).annotation(DELAY, "1s").wait_open(0);
    a.patch(&json!({"metadata": {"annotations": {FORCE: null}}}));
    a.wait_open(1);
}

#[test]
fn mirrored_zones_keep_their_gap_as_well_as_their_delay() {
    let s = Scenario::new();
    want(&s, 1);
    let [a, b] = s.zones(['a', 'b'].map(|letter| zone(letter, 1).mirrored().delayed("2s").label(GAP, "1h")));
    want(&s, 0);
    if s.is_peer() {
        // Without its prepare-downscale label, the gap is ignored.
        b.wait_open(0);
        return;
    }
    let [first, second] =
        wait("a zone to go", || [[&a, &b], [&b, &a]].into_iter().find(|[zone, _]| zone.replicas() == 0));
    let pods = second.pods();
    s.keeps(second, &pods, &format!("1h after the removals in zone {}", first.name));
    assert!(timestamp(&pods[0]) > 0);
}

/// As Tempo's block builder does.
#[test]
fn a_statefulset_can_be_mirrored() {
    let s = Scenario::new();
    let builder = zone('b', 0).label("rollout-group", "builder").mirroring("apps/v1", "StatefulSet", "ingester-zone-a");
    let [a, builder] = s.zones([zone('a', 0), builder]);
    for size in [1, 0] {
        a.scale(size);
        builder.wait_open(size);
    }
}

#[test]
fn a_change_to_the_template_alone_is_noticed() {
    let s = Scenario::new();
    want(&s, 0);
    let [a] = s.zones([zone('a', 0).mirrored()]);
    if let Some(peer) = &s.peer {
        peer.stop_nudging();
        std::thread::sleep(QUIET);
        want(&s, 1);
        return stays(secs(30), "it waits for its next resync", || a.replicas() == 0);
    }
    want(&s, 1);
    a.wait_replicas(1);
}
