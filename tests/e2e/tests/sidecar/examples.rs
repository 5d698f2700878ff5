//! The files in `deploy/examples`.

use drainwell_tests::harness::*;

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join("deploy/examples").join(file)).expect("the example exists")
}

/// Applies a manifest as written but for its StatefulSet's image, and waits for the pods.
pub fn start(t: &Test, file: &str, image: &str) -> App {
    let path = format!("deploy/examples/{file}");
    let objects = t.try_kubectl(&["create", "--dry-run=client", "--output=json", "--filename", &path]).ok();
    let mut app = None;
    for object in serde_json::Deserializer::from_str(&objects).into_iter::<Value>() {
        let manifest = object.expect("kubectl prints JSON");
        if manifest["kind"] == "StatefulSet" {
            app = Some(t.create(&Workload { manifest }.set("/spec/template/spec/containers/0/image", json!(image))));
        } else {
            t.apply(&manifest);
        }
    }
    let app = app.expect("the example has a StatefulSet");
    app.wait_open(app.replicas());
    app
}

/// The test ingester, with the Drainwell annotations of a file of chart values in place of its own.
fn with_annotations_of(file: &str) -> Workload {
    let bare = ["delay", "ingest-ports", "ingest-routes", "shed-period", "drained-when"];
    let bare = bare.into_iter().fold(Workload::stateful_set("ingester", 1), Workload::without);
    let ports = json!([{"name": "http-metrics", "containerPort": 8080}, {"name": "beats", "containerPort": 5044}, {"containerPort": 9090}]);
    let container = "/spec/template/spec/containers/0";
    let bare = bare
        .set(&format!("{container}/ports"), ports)
        .set(&format!("{container}/readinessProbe/httpGet/port"), json!(8080));
    let values: Value = serde_saphyr::from_str(&read(file)).expect("the values are YAML");
    // Some charts keep them under the component's name.
    let mut places = values.as_object().into_iter().flat_map(|values| values.values()).chain([&values]);
    let annotations = places.find_map(|place| place["podAnnotations"].as_object()).expect("there are podAnnotations");
    let settings =
        annotations.iter().filter_map(|(key, value)| Some((key.strip_prefix("drainwell.dev/")?, text(value))));
    settings.fold(bare, |workload, (name, value)| workload.template(name, value))
}

#[test]
fn the_minimal_example_drains() {
    let t = Test::new();
    let app = start(&t, "statefulset.yaml", &image("testbed"));
    app.declare(2);
    let leaving = app.wait_draining(1).remove(0);
    assert_eq!((leaving.push(), leaving.http("GET", 8080, "/read", "").status), (503, 200));
    app.policy("delay", "0s");
    app.wait_open(2);
}

#[test]
fn the_annotations_of_every_chart_example_are_valid() {
    let t = Test::new();
    for program in ["vector", "logstash", "mimir", "mimir-classic"] {
        let workload = with_annotations_of(&format!("values/{program}.yaml"))
            .set("/metadata/name", json!(program))
            .set("/spec/replicas", json!(0));
        let applied = t.try_apply(&workload.manifest);
        assert!(applied.is_ok() && applied.warnings.is_empty(), "{program}: {applied:?}");
        t.create(&workload).wait_phase("Idle");
    }
}

#[test]
fn local_the_mimir_example_drives_endpoints_like_mimir_s_in_order() {
    let t = Test::new();
    let ledger = crate::hooks::reachable_ledger(&t);
    let app = t.create(&with_annotations_of("values/mimir-classic.yaml"));
    app.wait_open(1);
    wait("on-start", || !ledger.calls().is_empty());
    app.scale(0);
    app.wait_draining(1);
    app.scale(1);
    app.wait_open(1);
    app.policy("delay", "0s");
    app.scale(0);
    app.wait_open(0);

    let (ring, marker) = ("prepare-instance-ring-downscale", "prepare-shutdown");
    let calls =
        [("DELETE", ring), ("POST", ring), ("DELETE", marker), ("DELETE", ring), ("POST", ring), ("POST", marker)];
    assert_eq!(ledger.calls(), calls.map(|(method, path)| format!("ingester-0 {method} /ingester/{path}")));
}
