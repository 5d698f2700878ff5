//! Drainwell's own `group` and `group-gap`, on pods with the sidecar.

use std::time::Duration;

use drainwell_tests::harness::*;

use crate::manifests;
use crate::scenario::{QUIET, Scenario};

const DRAIN: &str = "statefulset-zone-a";
const GAP: Duration = secs(6);

fn zone(name: &str, replicas: u32) -> Workload {
    Workload::stateful_set(name, replicas)
        .policy("group", "ingester")
        .policy("replicas-from", &format!("Drain/{DRAIN}"))
        .policy("delay", "1h")
}

fn want(s: &Scenario, replicas: u32) {
    s.patch("Drain", &format!("{DRAIN}/scale"), &json!({"spec": {"replicas": replicas}}));
}

#[test]
fn one_hpa_takes_three_zones_down_a_gap_apart_across_a_restart() {
    let s = Scenario::new();
    let zones = s.zones(["zone-a", "zone-b", "zone-c"].map(|name| zone(name, 2).policy("group-gap", "1h")));
    let set = |name, value| zones.iter().for_each(|zone| zone.policy(name, value));
    let writes = s.write_to(&zones.each_ref());
    let target = json!({"apiVersion": "drainwell.dev/v1alpha1", "kind": "Drain", "name": DRAIN});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 1});
    s.apply(&json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "ingester"}, "spec": spec}));
    let mut leaving = zones.each_ref().map(|zone| zone.wait_draining(1).remove(0));

    zones[0].policy("delay", "1s");
    zones[0].wait_open(1);
    set("delay", "1s");
    s.restart_coordinator();
    // A new gap in the reason shows that the new coordinator has planned.
    set("group-gap", "2h");
    for zone in &zones[1..] {
        zone.wait_status("the gap", &|status| text(&status["reason"]).contains("2h after the removals in zone zone-a"));
        assert_eq!(zone.pods().len(), 2);
    }

    set("group-gap", "6s");
    for zone in &zones {
        zone.wait_open(1);
        let status = zone.wait_phase("Idle");
        assert_eq!((zone.replicas(), &status["overwrites"]), (1, &json!(0)));
    }
    leaving.sort_by_key(|pod| s.wait_deleted(pod.uid()).deleted);
    for pair in leaving.windows(2) {
        let apart = s.time_between(&pair[0], &pair[1]);
        assert!(apart >= GAP, "{pair:?} went {apart:?} apart");
    }
    assert_eq!(s.events().iter().find(|event| event.contains("Conflict") || event.contains("FailedRescale")), None);
    writes.assert_none_lost();
}

#[test]
fn a_zone_waits_while_another_has_a_pod_that_is_not_ready() {
    let s = Scenario::new();
    let [a, b] = s.zones([zone("zone-a", 2), zone("zone-b", 1).without("replicas-from")]);
    want(&s, 1);
    a.wait_draining(1);
    b.pod(0).set_ready(false);
    a.policy("delay", "1s");
    s.keeps(&a, &a.pods(), "zone-b-0 is not Ready");
    assert_eq!((a.replicas(), &a.status()["phase"]), (2, &json!("Blocked")));
    b.pod(0).set_ready(true);
    a.wait_open(1);
}

#[test]
fn a_zone_waits_while_another_has_no_pods() {
    let s = Scenario::new();
    let [a, b] = s.zones([zone("zone-a", 2), zone("zone-b", 1).without("replicas-from")]);
    want(&s, 1);
    a.wait_draining(1);
    let run_as = |account| b.patch(&json!({"spec": {"template": {"spec": {"serviceAccountName": account}}}}));
    b.policy("drain-on", "scale-down");
    run_as("missing");
    s.delete("Pod", "zone-b-0");
    wait("zone B to have no pods", || s.pods("app=zone-b").is_empty());
    a.policy("delay", "1s");
    s.keeps(&a, &a.pods(), "0 of 1 pods");
    run_as("default");
    a.wait_open(1);
}

#[test]
fn one_cancel_covers_the_group_until_it_is_cleared() {
    let s = Scenario::new();
    let zones = s.zones([zone("zone-a", 1), zone("zone-b", 1)]);
    want(&s, 0);
    let leaving = zones.each_ref().map(|zone| zone.wait_draining(1).remove(0));

    wait("the cancel to be taken", || leaving[1].by_hand("DELETE").is_ok());
    for (zone, pod) in zones.iter().zip(&leaving) {
        assert_eq!(&zone.wait_open(1)[0], pod);
        assert_eq!(pod.push(), 200);
        zone.wait_phase("Cancelled");
    }
    stays(QUIET, "the cancel sticks", || zones.iter().all(|zone| zone.closed().is_empty()));

    s.patch("Drain", &zones[1].drain_name, &json!({"spec": {"cancelled": false}}));
    for zone in &zones {
        zone.wait_draining(1);
    }
}

#[test]
fn with_the_value_off_both_tools_scaling_keys_are_invalid_and_theirs_alone_are_ignored() {
    use manifests::Keys;

    let t = Test::new();
    let theirs = t.create(&manifests::zone('a', 0).mirrored().delayed("1h"));
    let both = t.create(&Workload::stateful_set("both", 0).mirrored());
    let status = both.wait_phase("Invalid");
    let reason = text(&status["reason"]);
    assert!(reason.contains("rollout-mirror-replicas") && reason.contains("grafanaAnnotations"), "{reason}");
    assert!(theirs.drain().is_null());
}
