//! KubeVela itself. An Application owns the workload, and its trait `scaler` the size.

use drainwell_tests::harness::*;

/// The workload as one of KubeVela's own types of component.
fn application(workload: &Workload, size: usize, version: &str) -> Value {
    let template = &workload.manifest["spec"]["template"];
    let mut annotations = template["metadata"]["annotations"].clone();
    annotations[key("delay")] = json!("5s");
    let properties = json!({
        "image": image("testbed"),
        "args": ["ingester"],
        "env": [{"name": "VERSION", "value": version}],
        "ports": [{"name": "http", "port": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
        "labels": template["metadata"]["labels"],
        "annotations": annotations,
    });
    let component = json!({
        "name": workload.name(),
        "type": if workload.manifest["kind"] == "Deployment" { "webservice" } else { "statefulset" },
        "properties": properties,
        "traits": [{"type": "scaler", "properties": {"replicas": size}}],
    });
    json!({
        "apiVersion": "core.oam.dev/v1beta1", "kind": "Application", "metadata": {"name": "ingest"},
        "spec": {"components": [component]},
    })
}

fn wait_until_its_workflow_has_finished(t: &Test) {
    wait("the Application to run", || {
        let application = t.get("core.oam.dev/v1beta1/Application", "ingest");
        let status = &application["status"];
        let is_observed = status["observedGeneration"] == application["metadata"]["generation"];
        let has_finished = is_observed && status["status"] == "running" && status["workflow"]["finished"] == true;
        if has_finished { Ok(()) } else { Err(status.to_string()) }
    });
}

fn update_and_then_resize(workload: &Workload) {
    let t = Test::new();
    let app = t.app(workload);
    t.apply(&workload.service());
    t.apply(&application(workload, 2, "1"));
    let first = app.wait_open(2);
    let writes = t.write_to(&[&app]);
    t.apply(&application(workload, 2, "2"));
    for pod in &first {
        assert_eq!(app.wait_removed(pod)["outcome"], "drained");
    }
    let mut pods = app.wait_open(2);
    wait_until_its_workflow_has_finished(&t);
    let objects = || {
        let owned = [t.list("ReplicaSet", ""), t.list("ControllerRevision", "app"), vec![app.get()]].concat();
        owned.iter().map(|object| object["metadata"]["uid"].clone()).collect::<Vec<_>>()
    };
    let objects_after_the_update = objects();

    for size in [4, 3, 1] {
        t.apply(&application(workload, size, "2"));

        let before = std::mem::replace(&mut pods, app.wait_open(size));
        writes.wait_for_writes_to(&pods);
        let gone: Vec<_> = before.iter().filter(|pod| !pods.contains(pod)).collect();
        assert_eq!(gone.len(), before.len().saturating_sub(size), "no pod that stays is replaced");
        for pod in gone {
            let record = app.wait_removed(pod);
            assert_eq!([&record["cause"], &record["outcome"]], ["scale-down", "drained"]);
        }
        wait_until_its_workflow_has_finished(&t);
        let generation = app.get()["metadata"]["generation"].take();
        stays(secs(12), "nothing writes the size again", || app.get()["metadata"]["generation"] == generation);
        assert_eq!((app.replicas(), objects()), (size, objects_after_the_update.clone()));
    }
    writes.assert_none_lost();
    println!("{}: {:?}", app.kind, writes.tally());
}

#[test]
#[ignore = "needs KubeVela: run tests/kubevela"]
fn after_a_finished_update_each_new_size_of_a_deployment_is_acted_on_and_drained() {
    update_and_then_resize(&Workload::deployment("ingester", 2));
}

#[test]
#[ignore = "needs KubeVela: run tests/kubevela"]
fn after_a_finished_update_each_new_size_of_a_stateful_set_is_acted_on_and_drained() {
    update_and_then_resize(&Workload::stateful_set("ingester", 2));
}
