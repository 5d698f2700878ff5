//! What only Argo itself can show: experiment steps, a traffic router, previews, restarts and the progress deadline.

use drainwell_tests::harness::*;
use jiff::Timestamp;

use crate::driver::HASH;
use crate::rollout::{
    API_VERSION, NAME, Rollout, assert_drained_away, basic_canary, blue_green, pods_started, routed_canary, uids,
};

/// A Service for Argo to point at one revision.
fn switched_service(t: &Test, name: &str) {
    let spec = json!({"selector": {"app": NAME}, "ports": [{"port": 8080, "targetPort": "http"}]});
    t.apply(&json!({"kind": "Service", "metadata": {"name": name}, "spec": spec}));
}

/// Argo writes its weights to an Ingress. Nothing routes by them, and the write Service reaches every open pod.
fn dynamic_canary(t: &Test, replicas: u32, weights: &[u32]) -> Workload {
    switched_service(t, "stable");
    switched_service(t, "canary");
    let backend = json!({"service": {"name": "stable", "port": {"number": 8080}}});
    t.apply(&json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": NAME},
        "spec": {"rules": [{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]},
    }));
    routed_canary(replicas, weights)
        .set("/spec/strategy/canary/trafficRouting", json!({"nginx": {"stableIngress": NAME}}))
        .set("/spec/strategy/canary/stableService", json!("stable"))
        .set("/spec/strategy/canary/canaryService", json!("canary"))
        .set("/spec/strategy/canary/dynamicStableScale", json!(true))
        .set("/spec/strategy/canary/scaleDownDelaySeconds", Value::Null)
        .set("/spec/strategy/canary/abortScaleDownDelaySeconds", Value::Null)
}

fn canary_weight(t: &Test) -> String {
    let ingress = t.get("networking.k8s.io/v1/Ingress", &format!("{NAME}-{NAME}-canary"));
    text(&ingress["metadata"]["annotations"]["nginx.ingress.kubernetes.io/canary-weight"]).to_owned()
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn an_experiment_step_does_not_wait_for_its_pod_which_is_drained_and_then_removed() {
    let t = Test::long();
    let experiment = json!({"templates": [{"name": "baseline", "specRef": "stable"}]});
    let steps = json!([{"experiment": experiment}, {"pause": {}}]);
    let workload = basic_canary(1, &[]).policy("delay", "1h").set("/spec/strategy/canary/steps", steps);
    let rollout = Rollout::start_by_argo(&t, &workload);
    let (old, writes) = (rollout.pods(), t.write_to(&[&rollout]));
    rollout.update();
    let mut trial = rollout.wait_open(2);
    trial.retain(|pod| !old.contains(pod));
    writes.wait_for_writes_to(&trial);

    let kind = format!("{API_VERSION}/Experiment");
    let name = t.list(&kind, "").remove(0)["metadata"]["name"].take();
    t.patch(&kind, text(&name), &json!({"spec": {"terminate": true}}));
    rollout.wait_paused_after(0);
    assert_eq!(rollout.wait_draining(1), trial);
    rollout.policy("delay", "1s");
    assert_drained_away(&t, &trial);

    rollout.promote();
    assert_drained_away(&t, &old);
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 3);
    rollout.finish(&writes);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn a_dynamic_stable_scale_holds_stable_pods_and_an_abort_takes_them_back() {
    let t = Test::long();
    let rollout = Rollout::start_by_argo(&t, &dynamic_canary(&t, 4, &[50]).policy("delay", "1h"));
    let (stable, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[&rollout]));
    let canary = rollout.update();
    let (new, _) = rollout.wait_split(&canary, 2, 0);
    rollout.wait_split(&stable, 2, 2);
    wait_eq("the canary's weight", "50", || canary_weight(&t));
    writes.wait_for_writes_to(&new);
    println!("with stable pods held, the step is {}", rollout.step());

    rollout.abort();
    assert_eq!(uids(&rollout.wait_split(&stable, 4, 0).0), uids(&old));
    wait_eq("the canary's weight", "0", || canary_weight(&t));
    rollout.wait_split(&canary, 0, 2);
    writes.wait_for_writes_to(&old);

    rollout.retry();
    assert_eq!(uids(&rollout.wait_split(&canary, 2, 0).0), uids(&new));
    rollout.policy("delay", "1s");
    rollout.wait_paused_after(0);
    rollout.promote();
    assert_drained_away(&t, &old);
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 8);
    rollout.finish(&writes);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn a_smaller_preview_is_kept_through_an_abort_and_promoted_after_the_retry() {
    let t = Test::new();
    switched_service(&t, "preview");
    let workload = blue_green(&t, 2)
        .policy("retry-window", "1h")
        .set("/spec/strategy/blueGreen/postPromotionAnalysis", Value::Null)
        .set("/spec/strategy/blueGreen/previewService", json!("preview"))
        .set("/spec/strategy/blueGreen/previewReplicaCount", json!(1))
        .set("/spec/strategy/blueGreen/autoPromotionEnabled", json!(false))
        .set("/spec/strategy/blueGreen/abortScaleDownDelaySeconds", json!(1));
    let rollout = Rollout::start_by_argo(&t, &workload);
    let (old, writes) = (rollout.pods(), t.write_to(&[&rollout]));
    let green = rollout.update();
    let wait_paused = || rollout.wait_argo("paused", &|status| !items(&status["pauseConditions"]).is_empty());
    wait_paused();
    let (preview, _) = rollout.wait_split(&green, 1, 0);
    assert_eq!(t.get("Service", "preview")["spec"]["selector"][HASH], green);

    rollout.abort();
    rollout.wait_split(&green, 0, 1);
    rollout.retry();
    wait_paused();
    assert_eq!(rollout.wait_split(&green, 1, 0).0, preview);

    rollout.promote();
    assert_drained_away(&t, &old);
    writes.wait_for_writes_to(&rollout.wait_split(&green, 2, 0).0);
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 4);
    rollout.finish(&writes);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn a_restart_replaces_each_pod_after_its_drain() {
    let t = Test::long();
    let rollout = Rollout::start_by_argo(&t, &basic_canary(2, &[]));
    let (old, writes) = (rollout.pods(), t.write_to(&[&rollout]));
    // Argo compares whole seconds, and restarts the pods that are older.
    let at = json!((Timestamp::now() + secs(1)).strftime("%FT%TZ").to_string());
    rollout.patch(&json!({"spec": {"restartAt": at}}));

    wait_within(secs(240), "the restart to end", || rollout.get()["status"]["restartedAt"] == at);
    assert_drained_away(&t, &old);
    writes.wait_for_writes_to(&rollout.wait_open(2));
    assert_eq!(pods_started(&t), 4);
    rollout.finish(&writes);
}

#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn a_step_that_waits_past_the_progress_deadline_is_aborted_as_the_warning_says() {
    let t = Test::long();
    let rollout = Rollout::start_by_argo(&t, &basic_canary(1, &[100]).policy("delay", "1h"));
    let (stable, old, writes) = (rollout.stable(), rollout.pods(), t.write_to(&[&rollout]));
    let canary = rollout.update();
    rollout.wait_split(&stable, 0, 1);

    rollout.patch(&json!({"spec": {"progressDeadlineSeconds": 10, "progressDeadlineAbort": true}}));
    rollout.wait_argo("aborted", &|status| status["phase"] == "Degraded" && status["abort"] == true);
    assert_eq!(rollout.wait_split(&stable, 1, 0).0, old);
    rollout.wait_split(&canary, 0, 1);
    rollout.finish(&writes);
}

/// The control.
#[test]
#[ignore = "needs Argo itself: run tests/argo"]
fn without_drainwell_an_abort_loses_writes_and_the_retry_starts_new_pods() {
    let t = Test::new();
    let rollout = Rollout::start_by_argo(&t, &routed_canary(2, &[100]).unmanaged());
    let writes = t.write_to(&[&rollout]);
    let canary = rollout.update();
    rollout.wait_paused_after(0);
    writes.wait_for_writes_to(&rollout.wait_split(&canary, 2, 0).0);

    rollout.abort();
    rollout.wait_split(&canary, 0, 0);
    rollout.retry();
    rollout.wait_split(&canary, 2, 0);
    let tally = writes.finish();
    println!("{tally:?}");
    assert!(tally.unflushed > 0);
    assert_eq!(pods_started(&t), 6);
}
