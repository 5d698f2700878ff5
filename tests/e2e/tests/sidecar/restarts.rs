//! Restarts in mid-drain. The coordinator's own is in the `cluster` target, since it needs the cluster to itself.

use drainwell_tests::harness::*;

fn timestamp(pod: &Pod) -> u64 {
    wait("the sidecar to be draining", || pod.by_hand("GET").json()["timestamp"].as_u64().filter(|&at| at > 0))
}

#[test]
fn local_a_gated_pod_keeps_its_clock_through_restarts_and_a_new_pod_gets_a_new_one() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "1h"));
    app.declare(0);
    let pod = app.wait_draining(2).remove(0);
    let first = timestamp(&pod);

    for container in [pod.sidecar(), "ingester"] {
        pod.restart(container);
        wait_eq("a write's status", &503, || Some(pod.push()).filter(|&status| status != 200).expect("a write passed"));
        assert_eq!((timestamp(&pod), pod.reread().annotation("prepared-at")), (first, pod.annotation("prepared-at")));
    }

    // The other pod is still draining, so the size stays and this one comes back.
    t.delete("Pod", pod.name());
    wait("a new pod", || app.pods().first().is_some_and(|new| new.name() == pod.name() && *new != pod));
    let new = app.wait_draining(2).remove(0);
    assert!(new != pod && timestamp(&new) > first);
}

#[test]
fn local_with_hooks_only_a_restart_of_the_application_prepares_again_and_restarts_the_clock() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1)
        .policy("delay", "1h")
        .without("ingest-ports")
        .without("ingest-routes")
        .template("on-prepare", "POST :8080/ingester/prepare-instance-ring-downscale");
    let app = t.start(&workload);
    app.scale(0);
    let pod = app.wait_draining(1).remove(0);
    stays(secs(1), "the application refuses writes", || pod.http("POST", 8080, "/push", "probe").status != 200);

    pod.restart("ingester");

    wait("a later prepared-at", || pod.reread().annotation("prepared-at") > pod.annotation("prepared-at"));
    assert_eq!(pod.state()["calls"], json!(["POST /ingester/prepare-instance-ring-downscale"]));
}

#[test]
fn local_only_the_applications_restarts_count_even_where_it_is_a_native_sidecar() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1)
        .policy("delay", "1h")
        .without("ingest-ports")
        .without("ingest-routes")
        .template("on-prepare", "POST :8080/ingester/prepare-instance-ring-downscale");
    let mut application = workload.manifest["spec"]["template"]["spec"]["containers"][0].clone();
    application["restartPolicy"] = json!("Always");
    let mut shipper = container("shipper", &image("testbed"), &["ingester"]);
    shipper["env"] = json!([{"name": "PORT", "value": "8081"}]);
    let app = t.start(
        &workload
            .set("/spec/template/spec/initContainers", json!([application]))
            .set("/spec/template/spec/containers", json!([shipper])),
    );
    app.scale(0);
    let pod = app.wait_draining(1).remove(0);
    let first = timestamp(&pod);

    pod.restart("shipper");
    stays(secs(4), "the clock runs on", || timestamp(&pod) == first);

    pod.restart("ingester");
    wait("a later prepared-at", || pod.reread().annotation("prepared-at") > pod.annotation("prepared-at"));
    assert_eq!(pod.state()["calls"], json!(["POST /ingester/prepare-instance-ring-downscale"]));
}
