//! Zones that are scaled directly, or follow a leader, with `prepare-downscale` and a gap.

use drainwell_tests::harness::*;

use crate::manifests::{FORCE, GAP, Keys, LAST_DOWNSCALE, LEADER, MARKER, zone};
use crate::scenario::{QUIET, Scenario, was_called};

const A: &str = "ingester-zone-a";

/// As Mimir's chart writes a zone with `prepareDownscale`.
fn prepared(letter: char, replicas: u32) -> Workload {
    zone(letter, replicas).prepared().label(GAP, "12h")
}

fn last_downscale(zone: &App) -> Option<jiff::Timestamp> {
    zone.get()["metadata"]["annotations"][LAST_DOWNSCALE].as_str().map(|time| time.parse().expect("RFC 3339"))
}

#[test]
fn followers_shrink_in_turn_after_their_leader() {
    let s = Scenario::new();
    let ledger = s.ledger(&[], 1);
    let zones = s.zones([
        prepared('a', 1),
        prepared('b', 1).annotation(LEADER, A),
        prepared('c', 1).annotation(LEADER, "ingester-zone-b"),
    ]);
    let pods = zones.each_ref().map(|zone| zone.pod(0));
    s.wait_guarded(&zones[0]);
    zones[0].scale(0);
    zones[0].wait_open(0);
    s.keeps(&zones[1], &pods[1..2], "12h after the removals in zone ingester-zone-a");
    assert!(!was_called(&pods[1], "POST", MARKER));

    for zone in &zones {
        zone.label(GAP, "5s");
    }
    zones[2].wait_open(0);
    // rollout-operator counts from a whole second, just before the pod goes.
    assert!(s.time_between(&pods[1], &pods[2]) >= secs(if s.is_peer() { 3 } else { 5 }));
    let mut calls = ledger.calls();
    calls.dedup();
    assert_eq!(calls, pods.map(|pod| format!("{} POST {MARKER}", pod.name())));
    wait("each zone's last-downscale", || zones.iter().all(|zone| last_downscale(zone).is_some()));
}

#[test]
fn a_direct_scale_waits_for_the_gap_since_another_zones_last_downscale() {
    let s = Scenario::new();
    let ago =
        |hours: i64| (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours)).strftime("%FT%TZ").to_string();
    let [a, b] = s.zones([prepared('a', 0).annotation(LAST_DOWNSCALE, &ago(11)), prepared('b', 1)]);
    let pods = b.pods();
    s.wait_guarded(&b);
    // rollout-operator refuses the write; Drainwell takes it and holds the pod.
    assert_eq!(b.try_scale(0).is_ok(), !s.is_peer());
    s.keeps(&b, &pods, "12h after");
    (&a).annotation(LAST_DOWNSCALE, &ago(13));
    b.scale(0);
    b.wait_open(0);
}

#[test]
fn lokis_gap_annotation_counts_as_the_label_does() {
    let s = Scenario::new();
    let loki = |letter| zone(letter, 1).prepared().annotation(GAP, "2s");
    let [a, b] = s.zones([loki('a'), loki('b').annotation(LEADER, A)]);
    let pods = [a.pod(0), b.pod(0)];
    s.wait_guarded(&a);
    a.scale(0);
    a.wait_open(0);
    if s.is_peer() {
        return stays(secs(10), "the follower never shrinks, for want of the label", || b.replicas() == 1);
    }
    assert!(s.time_between(&pods[0], &pods[1]) >= secs(2));
}

#[test]
fn a_follower_may_grow_only_once_its_leader_is_ready() {
    let s = Scenario::new();
    let follower = |letter| zone(letter, 0).label(GAP, "12h").annotation(LEADER, A);
    let careful = follower('b').annotation("grafana.com/rollout-upscale-only-when-leader-ready", "true");
    let [a, careful, eager] = s.zones([crate::updates::gated(zone('a', 0)), careful, follower('c')]);
    a.scale(1);
    eager.wait_replicas(1);
    stays(QUIET, "the careful follower waits", || careful.replicas() == 0);
    crate::updates::pass_gate(&s, &wait("the leader's pod", || a.pods().pop()));
    careful.wait_replicas(1);
}

#[test]
fn a_forced_follower_does_not_wait_for_the_gap() {
    let s = Scenario::new();
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let follower = zone('b', 1).label(GAP, "12h").annotation(LEADER, A);
    let [a, b] = s.zones([zone('a', 1).annotation(LAST_DOWNSCALE, &now), follower]);
    (&b).annotation(FORCE, "0").wait_open(0);
    assert_eq!(a.replicas(), 1);
    b.patch(&json!({"metadata": {"annotations": {FORCE: null}}}));
    b.wait_replicas(1);
}

#[test]
fn no_downscale_refuses_a_lower_size_however_it_is_written() {
    let s = Scenario::new();
    let idle = |workload: Workload| {
        workload.set("/spec/template/spec/schedulerName", json!("none")).label("grafana.com/no-downscale", "true")
    };
    let others = ["Deployment", "ReplicaSet"].map(|kind| Workload::of_kind("apps/v1", kind, &kind.to_lowercase(), 1));
    for workload in others.map(Workload::unmanaged).into_iter().chain([zone('a', 1)]) {
        let app = s.create(&idle(workload));
        Scenario::with_webhooks(|| {
            let patched = s.call("PATCH", &app.kind, &app.name, &json!({"spec": {"replicas": 0}}));
            for response in [patched, app.try_scale(0)] {
                assert!(!response.is_ok() && response.body.contains("no-downscale"), "{}: {response:?}", app.kind);
            }
        });
        app.scale(2);
        (&app).label("grafana.com/no-downscale", "false");
        wait("a lower size to be taken", || app.try_scale(0).is_ok());
    }
}
