//! Zone-by-zone updates of `OnDelete` StatefulSets.

use drainwell_tests::harness::*;

use crate::manifests::{Keys, want, zone};
use crate::scenario::{QUIET, Scenario, wait_prepared};

const GATE: &str = "example.com/passed";
const PAUSED: &str = "grafana.com/rollout-paused";

/// Its pods turn Ready only after [`pass_gate`].
pub fn gated(workload: Workload) -> Workload {
    workload.set("/spec/template/spec/readinessGates", json!([{"conditionType": GATE}]))
}

pub fn pass_gate(api: &Api, pod: &Pod) {
    let patch = json!({"status": {"conditions": [{"type": GATE, "status": "True"}]}});
    let headers = [("content-type", "application/strategic-merge-patch+json")];
    Api::request("PATCH", &api.path("Pod", &format!("{}/status", pod.name())), &headers, &patch.to_string()).ok();
}

fn restart(zone: &App) {
    zone.patch(&json!({"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}}));
}

/// The zone's pods that are not among the old ones, once there are just so many.
#[track_caller]
fn wait_new(zone: &App, old: &[Pod], count: usize) -> Vec<Pod> {
    wait(&format!("{count} new pods in {}", zone.name), || {
        let new: Vec<_> = zone.pods().into_iter().filter(|pod| !old.contains(pod)).collect();
        if new.len() == count { Ok(new) } else { Err(new) }
    })
}

#[test]
fn zones_are_updated_one_at_a_time_within_max_unavailable() {
    let s = Scenario::new();
    let zones = [zone('a', 3).annotation("rollout-max-unavailable", "2"), zone('b', 2)];
    let [a, b] = s.zones(zones.clone());
    let old = [a.pods(), b.pods()].concat();
    for zone in zones {
        s.apply(&gated(zone).manifest);
    }
    // The zone, how many of its pods are new by then, and how many old pods are left in all.
    for (zone, new, left) in [(&a, 2, 3), (&a, 3, 2), (&b, 1, 1), (&b, 2, 0)] {
        let new = wait_new(zone, &old, new);
        let is_left = |pod: &&Pod| old.contains(pod);
        stays(secs(2), "no further pod goes", || [a.pods(), b.pods()].concat().iter().filter(is_left).count() == left);
        for pod in &new {
            pass_gate(&s, pod);
        }
    }
    for zone in [a, b] {
        wait("the update to be recorded as done", || {
            let status = zone.get()["status"].take();
            status["currentRevision"] == status["updateRevision"]
        });
    }
}

#[test]
fn a_paused_zone_is_passed_over_until_it_is_resumed() {
    let s = Scenario::new();
    let [a, b] = s.zones([zone('a', 1).annotation(PAUSED, "true"), zone('b', 1)]);
    let old = [a.pod(0), b.pod(0)];
    restart(&a);
    restart(&b);
    wait_new(&b, &old, 1);
    b.wait_open(1);
    stays(QUIET, "the paused zone keeps its pod", || a.pods() == old[..1]);
    wait_new((&a).annotation(PAUSED, "false"), &old, 1);
}

fn waits_for_a_zone_with_a_pod_down(paused: bool) {
    let s = Scenario::new();
    let [a, b] = s.zones([zone('a', 1), zone('b', 1).annotation(PAUSED, &paused.to_string())]);
    let old = a.pods();
    b.pod(0).set_ready(false);
    restart(&a);
    // rollout-operator passes over a paused zone even when that one has a pod down.
    if !(paused && s.is_peer()) {
        stays(QUIET, "zone A keeps its pod", || a.pods() == old);
        b.pod(0).set_ready(true);
    }
    wait_new(&a, &old, 1);
}

#[test]
fn an_update_waits_for_a_zone_with_a_pod_down() {
    waits_for_a_zone_with_a_pod_down(false);
}

#[test]
fn an_update_waits_for_a_paused_zone_with_a_pod_down() {
    waits_for_a_zone_with_a_pod_down(true);
}

#[test]
fn an_update_does_not_wait_for_a_delayed_downscale() {
    let s = Scenario::new();
    want(&s, 2);
    let [a, b] = s.zones([zone('a', 2).mirrored().delayed("1h"), zone('b', 1)]);
    let (old, draining) = ([a.pods(), b.pods()].concat(), a.pod(1));
    want(&s, 1);
    wait_prepared(&draining);
    restart(&a);
    restart(&b);
    wait_new(&b, &old, 1);
    // rollout-operator restarts the draining pod too; Drainwell leaves it to finish.
    wait_new(&a, &old, if s.is_peer() { 2 } else { 1 });
    assert_eq!(a.pod(1) == draining, !s.is_peer());
}
