//! `check` on a live namespace, and `presets`.

use drainwell_tests::harness::*;

use super::plugin;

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
