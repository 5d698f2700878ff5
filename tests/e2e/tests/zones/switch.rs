//! What needs rollout-operator itself: driving Drainwell's sidecar, and handing a drain over.

use drainwell_tests::harness::*;

use crate::manifests::{self, DELAY, DELAY_URL, DELAYED, GAP, Keys, want, written_back, zone};
use crate::peer::Peer;
use crate::scenario::{Scenario, timestamp, wait_prepared, was_called};

/// The sidecar is written into the template by hand, and no coordinator knows of it.
fn with_sidecar(workload: Workload) -> Workload {
    let args = [
        "--proxy=0.0.0.0:9821=127.0.0.1:8080",
        "--ingest-routes=POST /push",
        "--admin=0.0.0.0:9820",
        "--state-dir=/state",
        "--allow-unauthenticated",
    ];
    let mut sidecar = container("drainwell", &image("sidecar"), &args);
    sidecar["restartPolicy"] = json!("Always");
    sidecar["ports"] = json!([{"name": "http", "containerPort": 9821}]);
    sidecar["volumeMounts"] = json!([{"name": "state", "mountPath": "/state"}]);
    workload
        .set("/spec/template/spec/initContainers", json!([sidecar]))
        .set("/spec/template/spec/volumes", json!([{"name": "state", "emptyDir": {}}]))
        .set("/spec/template/spec/containers/0/ports/0/name", json!("application"))
        .set("/spec/template/spec/containers/0/readinessProbe/httpGet/port", json!(8080))
}

#[test]
#[ignore = "needs rollout-operator: run tests/compare-rollout-operator"]
fn rollout_operator_drives_the_sidecar_through_a_delayed_downscale() {
    let s = Scenario::new();
    assert!(s.is_peer(), "run this with tests/compare-rollout-operator");
    want(&s, 2);
    let driven =
        zone('a', 2).mirrored().annotation(DELAY, "1h").annotation(DELAY_URL, "http://pod:9820/prepare-downscale");
    let [a] = s.zones([with_sidecar(driven)]);
    let (writes, pods) = (s.write_to(&[&a]), a.pods());
    want(&s, 1);
    wait_eq("a write's status", &503, || pods[1].push());
    assert_eq!(pods[1].http("GET", 9821, "/read", "").status, 200);
    want(&s, 2);
    writes.wait_for_writes_to(&pods);

    (&a).annotation(DELAY, "6s");
    want(&s, 1);
    assert_eq!(a.wait_open(1), pods[..1]);
    writes.assert_none_lost();
}

#[test]
#[ignore = "needs rollout-operator: run tests/compare-rollout-operator"]
fn a_drain_is_handed_to_drainwell_and_back_with_its_timestamp() {
    let t = Test::exclusive();
    manifests::define_resources(&t);
    let peer = Peer::start(&t);
    want(&t, 3);
    let [a] = manifests::start(&t, [zone('a', 3).mirrored().delayed("1h").prepared().label(GAP, "0")]);
    let pods = a.pods();
    want(&t, 2);
    let begun = wait_prepared(&pods[2]);
    let cancels = || items(&pods[2].state()["calls"]).iter().filter(|call| text(call).starts_with("DELETE")).count();
    let cancels_before = cancels();

    peer.uninstall();
    t.install().upgrade(&["--set", "grafanaAnnotations=true"]);
    a.wait_draining(1);
    assert_eq!((timestamp(&pods[2]), cancels()), (begun, cancels_before));
    (&a).annotation(DELAY, "1s").wait_open(2);
    wait_eq("the size written back", &json!(2), || written_back(&t));

    (&a).annotation(DELAY, "1h");
    want(&t, 1);
    let begun = wait_prepared(&pods[1]);
    t.install().upgrade(&[]);
    let _peer = Peer::start(&t);
    std::thread::sleep(secs(5));
    assert_eq!(timestamp(&pods[1]), begun);
    assert!(was_called(&pods[1], "POST", DELAYED));
    assert_eq!((&a).annotation(DELAY, "1s").wait_open(1), pods[..1]);
}
