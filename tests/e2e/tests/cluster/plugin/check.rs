//! `check` on a live namespace and on a workload that has not opted in, and `presets`.

use std::process::Command;

use drainwell_tests::harness::*;

use super::{Ended, Run, plugin};

#[test]
fn check_reads_the_live_namespace_and_finds_a_mistake_that_lies_between_objects() {
    let t = Test::new();
    t.create(&Workload::deployment("plain", 0).unmanaged());
    t.create(&Workload::stateful_set("ingester", 0).declared().policy("delay", "7m"));
    plugin(&t, "check").says("is kept for 7m").says("1 managed workload, 0 errors");

    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "ingester"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 2});
    t.apply(&json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "auto"}, "spec": spec}));
    let report = plugin(&t, "check -o json").json();
    assert!(report["findings"][0]["warnings"].to_string().contains("auto will fight the declared size"), "{report}");
}

#[test]
fn every_preset_that_the_plugin_lists_is_known_to_the_cluster() {
    let t = Test::new();
    let presets = plugin(&t, "presets -o json").json();
    assert!(!items(&presets["items"]).is_empty());
    let refusal = |name: &str| t.try_apply(&Workload::deployment("app", 0).template("preset", name).manifest);
    let is_known = |name: &str| !format!("{:?}", refusal(name)).contains("is not a preset");
    assert!(items(&presets["items"]).iter().all(|preset| is_known(text(&preset["name"]))), "{presets}");
    assert!(!is_known("nothing-of-the-kind"));
}

#[test]
fn check_shows_what_each_running_pod_would_lose_and_its_patch_opts_in() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).unmanaged());
    let pods = app.pods();
    pods[1].control(&json!({"sinkDown": true, "fill": 7}));
    let before = app.get()["metadata"]["generation"].take();

    let looked = look(&t, &[]);

    looked.says("ingester-0 passes its check").says("ingester-1 would lose what it holds").says(" 7");
    looked.says("The cluster admits a pod with the sidecar");
    assert_eq!((app.get()["metadata"]["generation"].take(), app.drain()), (before, Value::Null));
    let patch = looked.stdout.lines().find(|line| line.trim().starts_with("kubectl patch")).unwrap();
    run("sh", &["-c", patch]).ok();
    crate::expect::waiting(&app, &pods[1], "drained-when");
}

#[test]
fn check_names_the_rights_that_its_caller_lacks_and_says_what_would_refuse_the_new_pods() {
    let t = Test::new();
    t.start(&Workload::stateful_set("ingester", 1).unmanaged());
    super::rights::bind(&t, "viewer", "view");

    look(&t, &["--as=viewer"]).says("create pods").says("get pods/proxy").says("kubectl patch");

    t.enforce("baseline");
    let looked = look(&t, &[]);
    assert!(looked.code == Some(1) && looked.stdout.contains("baseline"), "{looked:?}");
}

fn look(t: &Test, flags: &[&str]) -> Ended {
    let keys = [
        "delay=3s",
        "ingest-ports=http",
        "drained-when=- http: GET :8080/metrics\n  expect: metric('queue_size') == 0",
    ];
    let mut command = Command::new("kubectl");
    command.args(["drainwell", "check", "sts/ingester", "-n", &t.namespace]).args(flags);
    Run::start(command.args(keys.map(|key| format!("--key={key}")))).end()
}
