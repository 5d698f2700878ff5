//! The injector, as the API server and the kubelet use it.

use drainwell_tests::harness::*;

/// A bare pod from the workload's template.
pub fn pod_of(workload: &Workload) -> Value {
    let mut pod = workload.manifest["spec"]["template"].clone();
    pod["metadata"]["generateName"] = json!("bare-");
    pod
}

/// Sends a pod through admission, and stores nothing.
pub fn admit(api: &Api, pod: &Value) -> Response {
    api.call("POST", "Pod", "?dryRun=All", pod)
}

/// Whether a dry run's pod was given a sidecar.
pub fn has_sidecar(pod: &Value) -> bool {
    items(&pod["spec"]["initContainers"]).iter().any(|container| container["name"] == "drainwell")
}

#[test]
fn probes_and_hooks_reach_the_application_behind_a_closed_gate_under_redirect() {
    probes_and_hooks_reach_the_application("redirect", 8080);
}

#[test]
fn probes_and_hooks_reach_the_application_after_its_port_name_moves() {
    probes_and_hooks_reach_the_application("port", 9821);
}

fn probes_and_hooks_reach_the_application(intercept: &str, gated: u16) {
    let t = Test::new();
    let ledger = t.ledger(&[], 1);
    let at = |field: &str| format!("/spec/template/spec/containers/0/{field}");
    // With every request gated, a probe or a hook that went through the closed sidecar would fail.
    let workload = Workload::stateful_set("a", 1)
        .template("intercept", intercept)
        .template("ingest-routes", "GET /*")
        .set(&at("livenessProbe"), json!({"tcpSocket": {"port": "http"}}))
        .set(&at("lifecycle"), json!({"preStop": {"httpGet": {"path": "/hooks/stop", "port": "http"}}}));
    let app = t.start(&workload.policy("delay", "1h"));
    let pod = app.pod(0);
    let slice =
        wait("an endpoint", || t.list("EndpointSlice", "").into_iter().find(|s| s["ports"][0]["port"] == gated));
    assert_eq!(slice["metadata"]["labels"]["kubernetes.io/service-name"], "a-write");

    app.scale(0);
    app.wait_draining(1);
    assert_eq!(pod.http("GET", gated, "/ready", "").status, 503);
    stays(secs(4), "the pod is Ready", || pod.reread().is_ready());
    pod.set_ready(false);
    t.delete("Pod", "a-0");
    wait("the preStop hook", || ledger.calls().contains(&"a-0 GET /hooks/stop".to_owned()));
}

#[test]
fn a_copy_of_a_released_pod_is_admitted_open_with_one_sidecar_and_no_token() {
    let t = Test::new();
    let mut pod = pod_of(&Workload::deployment("a", 1));
    pod["metadata"]["labels"][key("enabled")] = json!("True");
    pod["spec"]["automountServiceAccountToken"] = json!(true);
    let first = admit(&t, &pod).ok();
    let mut copy = json!({"metadata": pod["metadata"], "spec": first["spec"]});
    copy["metadata"]["labels"][key("ingest")] = json!("closed");
    copy["metadata"]["annotations"][key("released")] = json!("drained");
    copy["metadata"]["annotations"][key("shed-period")] = json!("7s");

    let second = Pod::new(&t, admit(&t, &copy).ok());
    assert!(!second.is_closed() && second.annotation("released").is_none());
    let [_redirect, sidecar] = items(&second["spec"]["initContainers"]) else { panic!("{:#}", second["spec"]) };
    assert!(items(&sidecar["args"]).contains(&json!("--shed-period=7s")));
    assert_eq!(sidecar["ports"], first["spec"]["initContainers"][1]["ports"]);
    for amount in ["requests/cpu", "requests/memory"] {
        assert!(sidecar["resources"].pointer(&format!("/{amount}")).is_some(), "{amount}");
    }
    let has_token = |container: &Value| container["volumeMounts"].to_string().contains("kube-api-access");
    assert!(has_token(&second["spec"]["containers"][0]) && !has_token(sidecar));
}

#[test]
fn a_bad_setting_denies_the_pod_and_an_unknown_key_only_warns() {
    let t = Test::new();
    let denied = admit(&t, &pod_of(&Workload::deployment("a", 1).template("ingest-ports", "web")));
    assert_eq!(denied.status, 400);
    assert!(
        denied.body.contains("drainwell.dev/ingest-ports") && denied.body.contains("use one of: http"),
        "{denied:?}"
    );
    let warned = admit(&t, &pod_of(&Workload::deployment("a", 1).template("shed-perod", "1s")));
    assert!(
        warned.is_ok() && warned.warnings.concat().contains("did you mean drainwell.dev/shed-period"),
        "{warned:?}"
    );
}

#[test]
fn the_webhooks_conditions_hold_up_on_objects_with_missing_fields() {
    let t = Test::new();
    // The workload check fails open, so only its warning shows that the conditions let the request through.
    let bare = Workload::deployment("a", 0).unmanaged();
    let nameless = bare.clone().set("/metadata", json!({"generateName": "a-"}));
    for workload in [bare.template("dely", "1s"), nameless.policy("dely", "1s")] {
        let response = t.call("POST", "Deployment", "?dryRun=All", &workload.manifest);
        assert!(response.is_ok() && response.warnings.concat().contains("drainwell.dev/dely"), "{response:?}");
    }
    // The gate fails closed, so a condition that failed on a pod without a node would keep that pod.
    let unschedulable = Workload::deployment("b", 1).set("/spec/template/spec/nodeSelector", json!({"no": "where"}));
    let app = t.create(&unschedulable.policy("delay", "1h"));
    wait("a pod", || app.pods().len() == 1);
    app.scale(0);
    wait("the pod to go", || app.pods().is_empty());
    assert!(!t.events().concat().contains("FailedDelete"));
}
