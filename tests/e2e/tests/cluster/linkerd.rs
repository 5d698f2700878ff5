//! Linkerd itself. The writer is in the mesh, and the ingesters admit only mutual TLS.

use drainwell_tests::harness::*;

/// Linkerd's proxy is a native sidecar, or else a plain container, which the kubelet stops with the application.
fn in_both_layouts(scenario: impl Fn(&Test, Workload) + Sync) {
    let t = Test::new();
    std::thread::scope(|scope| {
        for is_native in [true, false] {
            let (t, scenario) = (&t, &scenario);
            scope.spawn(move || {
                let t = t.beside();
                let annotations = json!({
                    "linkerd.io/inject": "enabled",
                    "config.linkerd.io/proxy-enable-native-sidecar": is_native.to_string(),
                });
                t.patch("Namespace", &t.namespace, &json!({"metadata": {"annotations": annotations}}));
                scenario(&t, strict());
                let in_place = |pod: &Pod| {
                    let list = if is_native { "initContainers" } else { "containers" };
                    items(&pod["spec"][list]).iter().any(|container| container["name"] == "linkerd-proxy")
                };
                assert!(t.pods("").iter().all(in_place), "a pod is not in the mesh as it was asked to be");
            });
        }
    });
}

/// Its liveness probe is on the ingest port, so the injector moves it.
fn strict() -> Workload {
    let probe = json!({"httpGet": {"path": "/ready", "port": "http"}, "periodSeconds": 1, "timeoutSeconds": 10});
    Workload::stateful_set("ingester", 2)
        .set("/spec/template/spec/securityContext", Value::Null)
        .set("/spec/template/spec/containers/0/livenessProbe", probe)
        .set(
            "/spec/template/metadata/annotations/config.linkerd.io~1default-inbound-policy",
            json!("all-authenticated"),
        )
}

/// Its Service selects closed pods too, so only the gate keeps writes from them.
fn close_one_under_writes(t: &Test, workload: &Workload) -> (App, Pod, Writes) {
    t.apply(&workload.clone().unmanaged().service());
    let app = t.create(&workload.clone().policy("delay", "1h"));
    let pods = app.wait_open(2);
    let writes = t.write_to(&[&app]);
    assert_eq!(pods[1].push(), 403, "plaintext got past the mesh's policy");

    app.scale(1);

    let closed = app.wait_draining(1).remove(0);
    assert_eq!(closed.push(), 403, "plaintext got past the mesh's policy");
    (app, closed, writes)
}

fn finish_the_drain(app: &App, closed: &Pod, writes: &Writes) {
    assert_eq!(closed.reread().container_status("ingester")["restartCount"], 0);
    app.policy("delay", "3s");
    assert_eq!(app.wait_removed(closed)["outcome"], "drained");
    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

#[test]
#[ignore = "needs Linkerd: run tests/linkerd"]
fn plaintext_is_refused_and_a_meshed_write_is_gated() {
    in_both_layouts(|t, workload| {
        let (app, closed, writes) = close_one_under_writes(t, &workload);

        let before = writes.tally();
        wait("the closed pod to refuse writes", || writes.tally().refused > before.refused + 10);
        assert_eq!(writes.tally().by_pod[closed.name()], before.by_pod[closed.name()]);
        finish_the_drain(&app, &closed, &writes);
    });
}

#[test]
#[ignore = "needs Linkerd: run tests/linkerd"]
fn a_meshed_write_is_forwarded() {
    in_both_layouts(|t, workload| {
        let (app, closed, writes) = close_one_under_writes(t, &workload.template("late-writes", "forward"));

        let (before, forwarded_before) = (writes.tally(), forwarded(&closed));
        wait("the closed pod to forward writes", || forwarded(&closed) > forwarded_before + 10.0);
        let after = writes.tally();
        assert_eq!((after.refused, after.failed), (before.refused, before.failed));
        assert_eq!(after.by_pod[closed.name()], before.by_pod[closed.name()]);
        finish_the_drain(&app, &closed, &writes);
    });
}

fn forwarded(pod: &Pod) -> f64 {
    let page = pod.http("GET", pod.port("drainwell"), "/metrics", "").body;
    let series = page.lines().filter(|line| line.contains("\"forwarded\""));
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

/// The pod flushes through its own proxy, which must therefore outlast the drain.
fn writes_lost_in_a_deletion(t: &Test, workload: &Workload) -> u64 {
    let app = t.start(&workload.clone().env("FLUSH_AFTER_MS", "8000"));
    let writes = t.write_to(&[&app]);
    let deleted = app.pod(1);

    t.delete("Pod", deleted.name());

    wait("the pod to go", || t.find("Pod", deleted.name()).is_none_or(|pod| pod["metadata"]["uid"] != deleted.uid()));
    writes.stop();
    // Longer than the other pods keep a write.
    std::thread::sleep(secs(12));
    let tally = writes.tally();
    println!("managed: {}: {tally:?}", workload.is_managed());
    tally.unflushed
}

#[test]
#[ignore = "needs Linkerd: run tests/linkerd"]
fn a_deleted_pod_is_drained() {
    in_both_layouts(|t, workload| assert_eq!(writes_lost_in_a_deletion(t, &workload.without("delete-grace")), 0));
}

#[test]
#[ignore = "needs Linkerd: run tests/linkerd"]
fn without_drainwell_a_deleted_pod_loses_writes() {
    in_both_layouts(|t, workload| assert!(writes_lost_in_a_deletion(t, &workload.unmanaged()) > 0));
}
