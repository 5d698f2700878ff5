//! Until it leaves, a managed pod is as a plain one: its ports, its probes, its share of a quota, and its node's ports.

use drainwell_tests::harness::*;

use crate::plugin::plugin;

const CONTAINER: &str = "/spec/template/spec/containers/0";

#[test]
fn no_port_moves_for_a_service_by_name_or_by_number_and_both_are_gated() {
    let t = Test::new();
    let plain = t.start(&Workload::stateful_set("plain", 1).unmanaged()).pod(0);
    let workload = Workload::stateful_set("managed", 1).policy("delay", "1h");
    let spec = json!({"selector": {"app": "managed", key("ingest"): "open"}, "ports": [{"port": 8080}]});
    t.apply(&json!({"kind": "Service", "metadata": {"name": "by-number"}, "spec": spec}));
    let app = t.start(&workload);
    let pod = app.pod(0);

    for field in ["ports", "readinessProbe"] {
        assert_eq!(pod["spec"]["containers"][0][field], plain["spec"]["containers"][0][field]);
    }
    assert_eq!(pod.sidecar_spec()["ports"], json!([{"name": "drainwell", "containerPort": 9820, "protocol": "TCP"}]));
    for service in ["plain-write", "managed-write", "by-number"] {
        let slices = || t.list("EndpointSlice", &format!("kubernetes.io/service-name={service}"));
        wait("an endpoint at port 8080", || slices().iter().any(|slice| slice["ports"][0]["port"] == 8080));
    }
    app.wait_phase("Idle");

    let write = || pod.http("POST", 8080, "/push", "discard").status;
    assert_eq!(write(), 200);
    app.scale(0);
    app.wait_draining(1);
    assert_eq!(write(), 503);
    assert!(pod.reread().is_ready());
}

/// Starts two pods whose liveness probe is on the gated port, and does `harm` to both sidecars until the control's
/// application has been killed. The control's probe names the sidecar's listener, and so goes through it.
fn the_application_outlives(harm: impl Fn(&Pod)) {
    let t = Test::new();
    let probed = |name: &str, port: Value| {
        let probe = json!({
            "httpGet": {"path": "/read", "port": port}, "periodSeconds": 1, "timeoutSeconds": 4, "failureThreshold": 2,
        });
        let startup = json!({"httpGet": probe["httpGet"], "periodSeconds": 1, "failureThreshold": 100});
        let workload = Workload::stateful_set(name, 1).set(&format!("{CONTAINER}/startupProbe"), startup);
        t.create(&workload.set(&format!("{CONTAINER}/livenessProbe"), probe))
    };
    let [pod, control] =
        [probed("direct", json!("http")), probed("control", json!(9821))].map(|app| app.wait_open(1).remove(0));
    let restarts = |pod: &Pod| pod.reread()["status"]["containerStatuses"][0]["restartCount"].clone();
    let harm_both = || [&pod, &control].into_iter().for_each(|pod| harm(&pod.reread()));

    wait("the control's application to be killed", || {
        harm_both();
        restarts(&control) != 0
    });
    stays(secs(4), "the application runs on", || {
        harm_both();
        restarts(&pod) == 0
    });
    // The sidecar's own probe does fail, at another path.
    let failed = |name: &str| {
        t.events().iter().any(|event| [name, "Liveness probe failed", "/read\""].iter().all(|it| event.contains(it)))
    };
    assert_eq!((failed("control-0"), failed("direct-0")), (true, false));
    for pod in [pod, control] {
        pod.reread().signal(pod.sidecar(), "SIGCONT");
    }
}

#[test]
fn local_a_frozen_sidecar_fails_no_liveness_probe_of_the_application() {
    the_application_outlives(|pod| assert!(pod.signal(pod.sidecar(), "SIGSTOP")));
}

#[test]
fn local_a_dead_sidecar_fails_no_liveness_probe_of_the_application() {
    the_application_outlives(|pod| {
        pod.signal(pod.sidecar(), "SIGKILL");
    });
}

#[test]
fn a_quota_on_limits_that_has_room_for_five_small_pods_admits_them_with_their_sidecars() {
    let t = Test::new();
    t.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cpu"}, "spec": {"hard": {"limits.cpu": "2"}}}));
    let used = || t.get("v1/ResourceQuota", "cpu")["status"]["used"]["limits.cpu"].take();
    wait_eq("the quota's use", "0", || text(&used()).to_owned());

    let limited = Workload::stateful_set("a", 5).set(&format!("{CONTAINER}/resources/limits"), json!({"cpu": "200m"}));
    let pods = t.start(&limited).pods();

    assert_eq!((pods.len(), used()), (5, json!("2")));
    assert_eq!(pods[0].sidecar_spec()["resources"]["limits"], json!({"cpu": "200m"}));
}

fn on_host(name: &str, port: u16) -> Workload {
    Workload::stateful_set(name, 1)
        .set("/spec/template/spec/hostNetwork", json!(true))
        .set(&format!("{CONTAINER}/ports"), json!([{"name": "http", "containerPort": port}]))
        .env("PORT", &port.to_string())
        .template("drained-when", "GET :http/drained")
}

#[test]
fn local_two_workloads_share_a_nodes_network_and_only_the_coordinator_closes_or_reopens_them() {
    let t = Test::new();
    let [first, second] = [("first", 18081), ("second", 18082)].map(|(name, port)| {
        let workload = on_host(name, port).template("intercept", "port").template("delete-grace", "20s");
        t.create(&workload.policy("delay", if name == "first" { "1h" } else { "0s" }))
    });
    let [pod, other] = [&first, &second].map(|app| app.wait_open(1).remove(0));
    assert_eq!(pod["spec"]["nodeName"], other["spec"]["nodeName"]);
    // The tests run on the node's network.
    let from_the_node = |method: &str| {
        let url = format!("http://127.0.0.1:{}/prepare-downscale", pod.port("drainwell"));
        run("curl", &["-sS", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-X", method, &url]).ok()
    };
    let write = |pod: &Pod| pod.http("POST", pod.port("http"), "/push", "discard").status;

    assert_eq!((from_the_node("POST"), write(&pod)), ("401".to_owned(), 200));
    first.scale(0);
    first.wait_draining(1);
    assert_eq!((from_the_node("DELETE"), write(&pod), write(&other)), ("401".to_owned(), 503, 200));
    plugin(&t, "cancel sts/first").says("first-0 is open, and stays");
    assert_eq!(write(&pod), 200);

    t.delete("Pod", other.name());
    t.wait_event(&["DrainedOnDeletion", other.name()]);
    assert!(!t.events().concat().contains("FailedPreStopHook"));
}

#[track_caller]
fn assert_refused(response: &Response, way_out: &str) {
    let says_all =
        [way_out, "drainwell.dev/intercept: port", "allow lists"].iter().all(|it| response.body.contains(it));
    assert!(response.status == 403 && says_all, "{response:?}");
}

#[test]
fn a_redirect_that_cannot_work_is_refused_when_it_is_applied_and_both_ways_out_work() {
    let t = Test::new();
    assert_refused(&t.try_apply(&on_host("on-host", 18083).manifest), "remove hostNetwork");

    for level in ["baseline", "restricted"] {
        t.enforce(level);
        for workload in [Workload::stateful_set("a", 1), Workload::deployment("a", 1), Workload::daemon_set("a")] {
            assert_refused(&t.try_apply(&workload.manifest), "enforce=privileged");
        }
    }
    let by_name = Workload::stateful_set("by-name", 1).template("intercept", "port");
    assert_eq!(t.try_apply(&by_name.manifest).warnings.concat().matches("allow lists").count(), 1);
    let app = t.start(&by_name);
    let ungated = Workload::stateful_set("ungated", 1).template("ingest-ports", "none").without("ingest-routes");
    assert_eq!(items(&t.start(&ungated).pod(0)["spec"]["initContainers"]).len(), 1);
    assert_refused(&t.try_apply(&by_name.without("intercept").manifest), "enforce=privileged");
    let writes = t.write_to(&[&app]);
    app.scale(2);
    writes.wait_for_writes_to(&app.wait_open(2));
    app.scale(1);
    app.wait_open(1);
    writes.assert_none_lost();

    t.enforce("privileged");
    t.start(&Workload::stateful_set("a", 1));
}

#[test]
fn a_workload_that_runs_when_its_namespace_is_restricted_can_be_scaled_mended_and_deleted() {
    let t = Test::new();
    let [mended, deleted] = ["mended", "deleted"].map(|name| Workload::stateful_set(name, 2).policy("delay", "0s"));
    let (app, other) = (t.start(&mended), t.start(&deleted));
    t.enforce("restricted");
    plugin(&t, "check").fails("2 errors");

    let scaled = t.try_apply(&mended.clone().set("/spec/replicas", json!(1)).manifest);
    assert!(scaled.is_ok() && scaled.warnings.concat().contains("no new pod can be created"), "{scaled:?}");
    app.wait_open(1);
    other.scale(3);
    t.wait_event(&["FailedCreate", "enforce=privileged"]);
    t.kubectl("delete statefulset deleted --cascade=foreground");

    t.apply(&mended.template("intercept", "port").manifest);
    wait("both pods to have the port's name moved", || {
        let pods = app.pods();
        pods.len() == 2 && pods.iter().all(|pod| pod.is_ready() && pod.port("http") == 9821)
    });
}
