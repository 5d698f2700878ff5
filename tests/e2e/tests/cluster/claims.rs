//! StatefulSets with volume claims.

use drainwell_tests::harness::*;

use crate::expect::{self, A_WHILE, DELAY};

/// Two ordered pods, each with a claim that is deleted when the pod is scaled away.
fn start(t: &Test, delay: &str) -> App {
    t.start(
        &Workload::stateful_set("ingester", 2)
            .ordered()
            .policy("delay", delay)
            .with_claims(t, 2)
            .set("/spec/persistentVolumeClaimRetentionPolicy/whenScaled", json!("Delete")),
    )
}

fn claim(t: &Test) -> Value {
    t.find("PersistentVolumeClaim", "data-ingester-1").unwrap_or_default()["metadata"].take()
}

#[test]
fn a_claim_survives_a_cancel_while_pod_0_is_not_ready_and_the_next_restart() {
    let t = Test::new();
    let app = start(&t, "1h");
    let (pods, uid) = (app.pods(), claim(&t)["uid"].take());
    let owned_by_pod = || items(&claim(&t)["ownerReferences"]).iter().any(|owner| owner["kind"] == "Pod");
    app.scale(1);
    app.wait_draining(1);
    wait("the surplus pod to own its claim", owned_by_pod);

    pods[0].set_ready(false);
    app.scale(2);
    wait("the pod to reopen", || app.closed().is_empty());
    wait("the pod to stop owning its claim", || !owned_by_pod());
    t.delete("Pod", "ingester-1");
    wait("the pod to go", || t.find("Pod", "ingester-1").is_none());
    stays(A_WHILE, "the claim is kept", || claim(&t)["uid"] == uid && claim(&t)["deletionTimestamp"].is_null());

    pods[0].set_ready(true);
    app.wait_open(2);
    assert_eq!(claim(&t)["uid"], uid);
}

#[test]
fn a_pod_with_a_claim_is_evicted_at_once_but_drained_before_its_claim_is_deleted() {
    let t = Test::new();
    let app = start(&t, "3s");
    let evicted = app.pod(1);
    evicted.evict().ok();
    assert_eq!(t.wait_deleted(evicted.uid()).closed, None);
    let pods = app.wait_open(2);

    app.scale(1);
    expect::drained(&t, &pods[1], DELAY);
    wait("the claim to be deleted", || claim(&t).is_null());
    t.get("PersistentVolumeClaim", "data-ingester-0");
}
