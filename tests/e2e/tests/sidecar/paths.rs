//! Getting into the path of writes: ports by number, applications on the pod IP, and Services that go around.

use drainwell_tests::harness::*;

/// Two ingesters that do not listen on loopback.
fn on_the_pod_ip() -> Workload {
    let address = json!([{"name": "BIND_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
    Workload::stateful_set("ingester", 2).declared().set("/spec/template/spec/containers/0/env", address)
}

fn service(workload: &Workload, target: u16) -> Value {
    let mut service = workload.service();
    service["spec"]["ports"][0]["targetPort"] = json!(target);
    service
}

#[test]
fn redirect_gates_the_port_itself_for_a_service_that_selects_every_pod() {
    let t = Test::new();
    let workload = on_the_pod_ip().template("ingest-ports", "8080").policy("delay", "1h");
    t.apply(&service(&workload.clone().unmanaged(), 8080));
    let app = t.create(&workload);
    app.wait_open(2);
    let writes = t.write_to(&[&app]);

    app.declare(1);
    let leaving = app.wait_draining(1).remove(0);
    assert_eq!(leaving.http("POST", 8080, "/push", "probe").status, 503);
    wait("the writer to be refused", || writes.tally().refused > 0);
    assert!(leaving.reread().is_ready());
    app.policy("delay", "0s");
    app.wait_open(1);
    writes.assert_none_lost();
}

#[test]
fn under_port_a_service_around_the_gate_makes_the_drain_invalid_until_it_targets_the_listener() {
    let t = Test::new();
    let workload = on_the_pod_ip().template("ingest-ports", "18080=8080").template("intercept", "port");
    t.apply(&service(&workload, 8080));
    let app = t.create(&workload);
    let pods = app.wait_open(2);
    app.declare(1);
    let status = app.wait_phase("Invalid").to_string();
    assert!(status.contains("ingester-write") && status.contains("targetPort to 18080"), "{status}");
    stays(secs(5), "no pod goes", || app.pods() == pods);

    app.declare(2);
    t.apply(&service(&workload, 18080));
    app.wait_phase("Idle");
    let writes = t.write_to(&[&app]);
    app.declare(1);
    app.wait_open(1);
    writes.assert_none_lost();
}

#[test]
fn a_writer_behind_a_service_that_selects_open_pods_is_never_refused() {
    let t = Test::new();
    // The shed period has to outlast kube-proxy's update, which takes long on a busy test machine.
    let app =
        t.start(&Workload::stateful_set("ingester", 2).declared().template("shed-period", "8s").policy("delay", "0s"));
    let writes = t.write_to(&[&app]);
    let before = writes.tally();

    app.declare(1);
    writes.wait_for_writes_to(&app.wait_open(1));

    let after = writes.finish();
    assert_eq!((after.refused, after.failed, after.unflushed), (0, before.failed, 0));
}

#[test]
fn local_redirect_takes_ipv4_and_ipv6_from_outside_only_and_replaces_its_own_rules() {
    let script = repository().join("tests/e2e/tests/sidecar/redirect.sh");
    assert_eq!(run(&script.to_string_lossy(), &[]).ok(), "503 000 503 000 200 ");
}

#[test]
fn applying_a_service_that_selects_draining_pods_warns() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1);
    let app = t.create(&workload);
    app.wait_phase("Idle");
    let service = workload.unmanaged().service();
    wait("the warning", || t.try_apply(&service).warnings.concat().contains("also selects draining pods"));
    assert!(app.wait_condition("Warning").to_string().contains("late-writes"));
}

#[test]
fn a_write_that_outlasts_its_grace_raises_a_warning_on_the_drain() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2).template("ingest-routes", "POST /hooks/slow");
    let app = t.start(&workload.template("write-grace", "2s"));
    let pod = app.pod(1);
    pod.control(&json!({"faults": {"POST /hooks/slow": {"hang": true}}}));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| pod.http("POST", 8080, "/hooks/slow", "").status);
        wait("the write to begin", || pod.by_hand("GET").json()["in_flight"] == 1);
        app.scale(1);
        t.wait_event(&["Warning", "WritesCut", "ingester-1 cut 1 writes"]);
        assert_eq!(writer.join().unwrap(), 503);
    });
    app.wait_open(1);
}
