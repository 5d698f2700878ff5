//! The zone budget: `max-unavailable`, and a `ZoneAwarePodDisruptionBudget` translated to it.

use drainwell_tests::harness::*;

use crate::manifests::zone;
use crate::scenario::{QUIET, Scenario};
use crate::updates::{gated, pass_gate};

/// Asks for all the evictions at once, again and again, until `count` have passed and no more do for a while.
#[track_caller]
fn evict_together(pods: &[Pod], count: usize) -> Vec<Pod> {
    let mut gone: Vec<Pod> = Vec::new();
    let mut ask = || {
        let waiting: Vec<_> = pods.iter().filter(|pod| !gone.contains(pod)).collect();
        std::thread::scope(|scope| {
            let asked: Vec<_> = waiting.into_iter().map(|pod| scope.spawn(move || (pod, pod.evict()))).collect();
            for (pod, answer) in asked.into_iter().map(|thread| thread.join().expect("the request was answered")) {
                assert!(answer.is_ok() || answer.status == 429, "{}", answer.body);
                gone.extend(answer.is_ok().then(|| pod.clone()));
            }
        });
        gone.len()
    };
    Scenario::with_webhooks(|| {
        wait("evictions to pass", || ask() >= count);
        stays(QUIET, "no further eviction passes", || ask() == count);
    });
    gone
}

/// Lets every pod of these zones, whose pods are [`gated`], become Ready.
fn mend(api: &Api, zones: &[App]) {
    for zone in zones {
        wait("the zone's pods", || zone.pods().len() == zone.replicas());
        zone.pods().iter().for_each(|pod| pass_gate(api, pod));
    }
    for zone in zones {
        wait("the zone to be whole", || zone.pods().iter().all(Pod::is_ready));
    }
}

fn own_zone(name: &str) -> Workload {
    gated(Workload::stateful_set(name, 2))
        .set("/spec/updateStrategy/type", json!("OnDelete"))
        .policy("group", "ingester")
        .policy("max-unavailable", "2")
        .policy("drain-on", "scale-down")
}

fn budget(s: &Scenario, mut spec: Value) {
    spec["selector"] = json!({"matchLabels": {"rollout-group": "ingester"}});
    s.apply(&json!({
        "apiVersion": "rollout-operator.grafana.com/v1",
        "kind": "ZoneAwarePodDisruptionBudget",
        "metadata": {"name": "ingester-rollout"},
        "spec": spec,
    }));
}

#[test]
fn of_two_zones_that_are_evicted_at_once_one_goes_and_the_other_waits_until_it_is_whole() {
    let s = Scenario::new();
    let zones = ["zone-a", "zone-b"].map(|name| s.create(&own_zone(name)));
    mend(&s, &zones);
    let pods = zones.each_ref().map(App::pods);

    let gone = evict_together(&pods.concat(), 2);
    let first = pods.iter().position(|zone| *zone == gone).unwrap_or_else(|| panic!("{gone:?} went together"));
    let waiting = &pods[1 - first];
    let refusal = Scenario::with_webhooks(|| waiting[0].evict());
    assert!(refusal.body.contains(&format!("zone {} is not whole", zones[first].name)), "{}", refusal.body);

    // The budget keeps no pod that is not Ready.
    waiting[0].set_ready(false);
    assert_eq!(evict_together(waiting, 1), waiting[..1]);
    mend(&s, &zones[first..=first]);
    evict_together(&waiting[1..], 1);
}

#[test]
fn drained_evictions_and_an_update_take_one_zone_at_a_time() {
    let s = Scenario::new();
    let zone = |name| own_zone(name).policy("max-unavailable", "1").without("drain-on").policy("delay", "1s");
    let zones = ["zone-a", "zone-b"].map(|name| s.create(&zone(name)));
    mend(&s, &zones);
    let gone = evict_together(&zones.each_ref().map(|zone| zone.pod(0)), 1);
    assert_eq!(s.wait_deleted(gone[0].uid()).pod.annotation("released"), Some("drained"));
    let (down, other) = if gone[0].name() == "zone-a-0" { (&zones[0], &zones[1]) } else { (&zones[1], &zones[0]) };
    other.wait_status("the budget", &|status| status["leaving"][0]["waitingFor"] == "max-unavailable");

    // The pod that is not Ready is updated at once, and the others only when it is back.
    let sick = wait("its replacement", || down.pods().into_iter().find(|pod| pod.name() == gone[0].name()));
    let kept = [vec![down.pod(1)], other.pods()].concat();
    for zone in &zones {
        zone.patch(&json!({"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}));
    }
    s.wait_deleted(sick.uid());
    stays(QUIET, "the Ready pods stay", || kept.iter().all(|pod| pod.reread() == *pod && !pod.reread().is_closed()));
}

#[test]
fn a_zone_aware_budget_holds_by_zone_and_by_partition() {
    let s = Scenario::new();
    budget(&s, json!({"maxUnavailable": 0}));
    let zones = ['a', 'b'].map(|letter| s.create(&gated(zone(letter, 2))));
    mend(&s, &zones);
    let [a, b] = zones.each_ref().map(App::pods);
    evict_together(&a, 0);

    budget(&s, json!({"maxUnavailable": 1}));
    evict_together(&a[..1], 1);
    evict_together(&[a[1].clone(), b[0].clone(), b[1].clone()], 0);

    let pattern = r"[a-z\-]+-zone-[a-z]-([0-9]+)";
    budget(&s, json!({"maxUnavailable": 1, "podNamePartitionRegex": pattern}));
    assert_eq!(evict_together(&b, 1), b[1..]);

    budget(&s, json!({"maxUnavailable": 1, "podNamePartitionRegex": pattern, "crossZoneEvictionDelay": "1h"}));
    mend(&s, &zones);
    let refusal = Scenario::with_webhooks(|| b[0].evict());
    assert!(refusal.body.contains("ingester-zone-a-0 has been Ready for less than 1h"), "{}", refusal.body);

    budget(&s, json!({"podNamePartitionRegex": "no group"}));
    assert!(text(&zones[0].wait_phase("Invalid")["reason"]).contains("ingester-rollout"));
}
