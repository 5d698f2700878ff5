//! Nobody gains, through Drainwell, a power that RBAC denies them.

use drainwell_tests::harness::*;

use crate::expect::{self, A_WHILE, DELAY};

/// Runs `kubectl patch` as a service account with just these rules.
fn patch_as(t: &Test, rules: &Value, object: &str, patch: &Value) -> Output {
    t.token("limited", rules);
    let user = format!("--as=system:serviceaccount:{}:limited", t.namespace);
    wait("the role to hold", || t.try_kubectl(&["auth", "can-i", "patch", object, &user]).success);
    t.try_kubectl(&["patch", object, &user, "--type=merge", "--patch", &patch.to_string()])
}

#[test]
fn a_request_from_inside_the_pod_cannot_close_it() {
    let t = Test::new();
    let pod = t.start(&Workload::stateful_set("ingester", 1)).pod(0);

    let answer = pod.by_hand("POST");

    assert!(!answer.is_ok() && answer.body.contains("kubectl drainwell rehearse"), "{answer:?}");
    assert_eq!((pod.push(), pod.by_hand("GET").status, pod.by_hand("DELETE").status), (200, 200, 200));
}

#[test]
fn someone_who_may_only_patch_a_pod_cannot_have_it_closed_or_deleted() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2));
    let pods = app.pods();
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "patch"]}]);
    let patch = |metadata: Value| patch_as(&t, &rules, "pods/ingester-0", &json!({"metadata": metadata}));

    for metadata in [
        json!({"annotations": {key("eviction-requested"): "2099-01-01T00:00:00Z"}}),
        json!({"annotations": {key("released"): "drained", key("epoch"): "7"}}),
        json!({"labels": {key("ingest"): "closed"}}),
        json!({"labels": {key("ingest"): null}}),
    ] {
        let answer = patch(metadata);
        assert!(!answer.success && answer.stderr.contains("needs the right to delete or evict"), "{answer:?}");
    }

    patch(json!({"annotations": {"example.com/note": "fine"}})).ok();
    expect::serving(&app, &pods);
}

#[test]
fn an_epoch_with_no_room_above_it_neither_loops_nor_stops_a_drain() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2));
    let pod = app.pod(1);

    pod.annotate("epoch", &u64::MAX.to_string());

    std::thread::sleep(secs(2));
    let version = || pod.reread()["metadata"]["resourceVersion"].clone();
    let before = version();
    stays(A_WHILE, "the pod is not written", || version() == before);
    app.scale(1);
    expect::drained(&t, &pod, DELAY);
}

#[test]
fn someone_who_may_edit_only_their_own_workload_cannot_join_a_group() {
    let t = Test::new();
    t.create(&Workload::stateful_set("own", 0));
    let rules = json!([{"apiGroups": ["apps"], "resources": ["statefulsets"], "resourceNames": ["own"], "verbs": ["get", "patch"]}]);
    let set = |name: &str, value: &str| {
        patch_as(&t, &rules, "statefulsets/own", &json!({"metadata": {"annotations": {key(name): value}}}))
    };

    let answer = set("group", "theirs");

    assert!(!answer.success && answer.stderr.contains("joining a Drainwell group"), "{answer:?}");
    let preset = json!({"spec": {"template": {"metadata": {"annotations": {key("preset"): "tempo"}}}}});
    assert!(patch_as(&t, &rules, "statefulsets/own", &preset).stderr.contains("joining a Drainwell group"));
    set("delay", "5s").ok();
}

#[test]
fn a_service_that_makes_a_workload_invalid_does_not_hold_up_its_evictions() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2).template("intercept", "port");
    let app = t.start(&workload);
    let spec = json!({"selector": {"app": "ingester"}, "ports": [{"port": 8080, "targetPort": 8080}]});
    t.apply(&json!({"kind": "Service", "metadata": {"name": "around"}, "spec": spec}));
    app.wait_phase("Invalid");
    let pod = app.pod(1);

    assert_eq!(pod.evict().status, 429);
    wait("the eviction to pass", || pod.evict().is_ok());

    expect::drained(&t, &pod, DELAY);
}
