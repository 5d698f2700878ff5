//! The three cancels: raising the size, DELETE on the coordinator, and DELETE on a sidecar.

use drainwell_tests::harness::*;

use crate::expect::{self, A_WHILE, DELAY};

fn slow(replicas: u32) -> Workload {
    Workload::stateful_set("ingester", replicas).declared().policy("delay", "1h")
}

#[test]
fn local_a_cancel_is_retried_until_all_five_take_writes() {
    let t = Test::new();
    let app = t.start(&slow(5).template("on-prepare", "POST :8080/hooks/prepare"));
    let pods = app.pods();
    pods[2].control(&json!({"faults": {"POST /hooks/prepare": {}}}));

    app.declare(2);
    expect::waiting(&app, &pods[2], "hook");
    expect::waiting(&app, &pods[3], "delay");
    let cut = pods[3].cut_off();
    app.declare(5);
    app.wait_status("that the DELETE failed", &|status| text(&status["reason"]).contains("unreachable"));
    assert!(pods[3].reread().is_closed(), "its label opens only once its sidecar has");
    assert_eq!(pods[3].push(), 503);

    drop(cut);
    expect::serving(&app, &pods);
}

#[test]
fn a_scale_up_does_not_wait_for_a_drain_that_never_ends() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 3).declared().policy("delay", "0s"));
    let pods = app.pods();
    for pod in &pods {
        pod.control(&json!({"sinkDown": true, "fill": 1}));
    }

    app.declare(2);
    let stuck = app.wait_draining(1);
    expect::waiting(&app, &stuck[0], "drained-when");
    app.declare(4);

    let now = app.wait_open(4);
    assert_eq!(expect::others(&now, &pods).len(), 1, "the three are still there");
    expect::serving(&app, &now);
}

#[test]
fn deletes_to_an_open_sidecar_succeed_and_cancel_nothing() {
    let t = Test::new();
    let app = t.start(&slow(1).template("on-cancel", "POST :8080/hooks/cancel"));
    let sidecar = t.forward("pod/ingester-0", 9820);
    for _ in 0..100 {
        sidecar.http("DELETE", "/prepare-downscale").ok();
    }
    assert_eq!(app.pod(0).state()["calls"], json!([]));

    app.declare(0);
    expect::waiting(&app, &app.pod(0), "delay");
}

#[test]
fn our_own_cancels_are_not_taken_for_a_person_s() {
    let t = Test::new();
    let app = t.start(&slow(1));
    let pod = app.pod(0);
    for pause in [0, 20, 100, 400, 1200] {
        for size in [0, 1] {
            app.declare(size);
            std::thread::sleep(std::time::Duration::from_millis(pause));
        }
    }
    app.declare(0);

    app.wait_draining(1);
    // Longer than the coordinator takes to notice a cancel by hand.
    stays(secs(7), "the drain is not cancelled", || app.drain()["spec"]["cancelled"] != true);
    assert_eq!(pod.push(), 503);
    app.policy("delay", "3s");
    expect::drained(&t, &pod, DELAY);
}

#[test]
fn a_delete_between_the_post_and_the_prepared_at_write_is_a_manual_cancel() {
    let t = Test::new();
    let app = t.start(&slow(1));
    let pods = app.pods();
    refuse_prepared_at(&t, &pods[0]);

    app.declare(0);
    let sidecar = t.forward("pod/ingester-0", 9820);
    wait_eq("the sidecar's state", "draining", || {
        text(&sidecar.http("GET", "/prepare-downscale").ok()["state"]).to_owned()
    });
    assert_eq!(pods[0].reread().annotation("prepared-at"), None);
    sidecar.http("DELETE", "/prepare-downscale").ok();
    t.delete("ValidatingAdmissionPolicyBinding", &t.namespace);

    app.wait_phase("Cancelled");
    expect::serving(&app, &pods);
}

/// Makes the API server refuse `prepared-at` in this namespace, which holds the coordinator between its two steps.
fn refuse_prepared_at(t: &Test, pod: &Pod) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
    t.apply_owned(json!({
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": t.namespace},
        "spec": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": "!('drainwell.dev/prepared-at' in object.metadata.annotations)"}],
        },
    }));
    t.apply_owned(json!({
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": t.namespace},
        "spec": {"policyName": t.namespace, "validationActions": ["Deny"]},
    }));
    let write = json!({"metadata": {"annotations": {key("prepared-at"): "now"}}});
    wait("the policy to take effect", || {
        t.call("PATCH", "Pod", &format!("{}?dryRun=All", pod.name()), &write).status == 422
    });
}

#[test]
fn local_a_sealed_sidecar_refuses_a_person_s_delete_after_its_restart() {
    let t = Test::new();
    // An evicted pod stays, sealed, until the eviction is retried.
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "0s"));
    let pod = app.pod(1);
    assert_eq!(pod.evict().status, 429);
    wait("the release", || pod.reread().annotation("released").is_some());

    pod.restart(pod.sidecar());

    let refusal = pod.by_hand("DELETE");
    assert_eq!((refusal.status, &refusal.json()["state"]), (409, &json!("sealed")));
    assert_eq!(pod.push(), 503);
}

#[test]
fn a_delete_on_one_sidecar_reopens_every_pod_and_sticks_until_nothing_is_wanted_gone() {
    let t = Test::new();
    let app = t.start(&slow(2));
    let pods = app.pods();
    app.declare(0);
    app.wait_draining(2);

    pods[1].by_hand("DELETE").ok();
    app.wait_phase("Cancelled");
    expect::serving(&app, &pods);
    app.policy("delay", "0s");
    stays(A_WHILE, "no pod is closed again", || app.closed().is_empty());

    app.declare(2);
    wait("the cancel to be cleared", || app.drain()["spec"]["cancelled"] != true);
    app.declare(1);
    expect::drained(&t, &pods[1], secs(0));
}

#[test]
fn a_delete_on_the_coordinator_cancels_and_a_post_starts_a_new_clock() {
    let t = Test::new();
    let app = t.start(&slow(1));
    let pods = app.pods();
    let token =
        t.token("sre", &json!([{"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": ["get", "patch"]}]));
    let coordinator = Install::api().forward("service/drainwell", 443);
    let path = format!("/v1/namespaces/{}/statefulsets/ingester/prepare-downscale", t.namespace);
    let call = |method| coordinator.https(method, &path, Some(&token)).ok();
    app.declare(0);
    let first = app.wait_draining(1);
    app.wait_phase("Draining");
    assert_eq!(call("GET")["leaving"][0]["pod"], "ingester-0");

    call("DELETE");
    app.wait_phase("Cancelled");
    expect::serving(&app, &pods);
    expect::kept(&app, &pods);

    call("POST");
    assert!(app.wait_draining(1)[0].annotation("prepared-at") > first[0].annotation("prepared-at"));
}

#[test]
fn a_deleted_drain_comes_back_with_its_size_and_its_cancel() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "0s").policy("replicas-from", "drain"));
    let pods = app.pods();
    app.wait_phase("Idle");
    let spec = json!({"replicas": 1, "cancelled": true});
    let deleted = t.patch("Drain", &app.drain_name, &json!({"spec": spec}));
    app.wait_phase("Cancelled");

    t.delete("Drain", &app.drain_name);

    t.wait_event(&["Warning", "Restored"]);
    wait_eq("the new Drain's spec", &spec, || app.drain()["spec"].take());
    assert_ne!(app.drain()["metadata"]["uid"], deleted["metadata"]["uid"]);
    expect::kept(&app, &pods);
}
