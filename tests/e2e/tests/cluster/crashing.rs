//! Pods whose application keeps crashing.

use drainwell_tests::harness::*;

use crate::expect;

const ARGS: &str = "/spec/template/spec/containers/0/args";

/// With so long a delay, only a pod that holds nothing can go.
fn healthy(workload: Workload) -> Workload {
    workload.policy("delay", "1h")
}

fn crashing(workload: &Workload) -> Workload {
    workload.clone().set(ARGS, json!(["no-such-program"]))
}

fn with_volume(workload: Workload) -> Workload {
    workload
        .set("/spec/template/spec/volumes", json!([{"name": "data", "emptyDir": {}}]))
        .set("/spec/template/spec/containers/0/volumeMounts", json!([{"name": "data", "mountPath": "/data"}]))
}

fn wait_for_crashes(app: &App, count: usize) -> Vec<Pod> {
    let has_crashed = |pod: &&Pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0);
    wait("the pods to crash", || Some(app.pods()).filter(|pods| pods.iter().filter(has_crashed).count() == count))
}

fn released_as(t: &Test, pod: &Pod) -> String {
    t.wait_deleted(pod.uid()).pod.annotation("released").unwrap_or("unreleased").to_owned()
}

#[test]
fn the_fix_of_pods_that_were_never_ready_rolls_out_at_once() {
    let t = Test::new();
    let fixed = healthy(with_volume(Workload::stateful_set("ingester", 2)));
    let app = t.create(&crashing(&fixed));
    let broken = wait_for_crashes(&app, 2);

    t.apply(&fixed.manifest);

    assert!(broken.iter().all(|pod| released_as(&t, pod) == "empty"));
    app.wait_open(2);
}

#[test]
fn an_undo_removes_the_crashing_pod_at_once() {
    let t = Test::new();
    let workload = healthy(Workload::deployment("ingester", 1));
    let app = t.start(&workload);
    let good = app.pods();
    t.apply(&crashing(&workload).manifest);
    let bad = expect::others(&wait_for_crashes(&app, 1), &good);

    t.kubectl("rollout undo deployment/ingester");

    assert_eq!(released_as(&t, &bad[0]), "empty");
    expect::serving(&app, &good);
}

#[test]
fn local_a_pod_that_has_been_ready_with_a_volume_is_kept_and_its_deletion_is_warned_of() {
    let t = Test::new();
    let workload = with_volume(Workload::stateful_set("ingester", 2)).policy("delay", "0s");
    let app = t.start(&workload.set("/spec/template/spec/containers/0/imagePullPolicy", json!("Never")));
    let pods = app.pods();
    // No write has passed its gate, but it may have fetched work. That it was up must outlast the sidecar's process.
    pods[1].restart(pods[1].sidecar());
    for pod in &pods {
        let image = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "localhost/absent:1"}]);
        let headers = [("content-type", "application/json-patch+json")];
        Api::request("PATCH", &t.path("Pod", pod.name()), &headers, &image.to_string()).ok();
        wait("the application to be down", || {
            pod.reread()["status"]["containerStatuses"][0]["state"]["waiting"].is_object()
        });
    }

    app.scale(0);

    let status = expect::waiting(&app, &pods[1], "application-down");
    assert!(status["phase"] == "Blocked" && text(&status["reason"]).contains("force-remove"), "{status}");
    expect::kept(&app, &pods);
    t.delete("Pod", pods[0].name());
    t.wait_event(&["Warning", "Vanished", pods[0].name()]);
}
