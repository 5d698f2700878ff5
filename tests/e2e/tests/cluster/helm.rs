//! The manual's ways round the two cases in which a drain would fail a `helm upgrade`.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

/// Installs or upgrades a chart that renders just this workload.
fn upgrade(t: &Test, workload: &Workload, flags: &[&str]) -> Output {
    let chart = tempfile::tempdir().unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    std::fs::write(chart.path().join("templates/app.yaml"), format!("{:#}", workload.manifest)).unwrap();
    let folder = chart.path().to_string_lossy();
    run("helm", &[&["upgrade", "--install", "app", &folder, "--namespace", &t.namespace], flags].concat())
}

#[test]
fn a_chart_that_renders_replicas_beside_a_declared_size_is_warned_of_and_either_way_out_works() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2).declared();
    let installed = upgrade(&t, &workload, &[]);
    assert!(installed.success && installed.stderr.contains("--force-conflicts"), "{installed:?}");
    let app = t.app(&workload);
    let pods = app.wait_open(2);

    let smaller = workload.policy("replicas", "1");
    upgrade(&t, &smaller, &[]).ok();
    expect::drained(&t, &pods[1], DELAY);
    let conflict = upgrade(&t, &smaller, &[]);
    assert!(!conflict.success && conflict.stderr.contains("conflict"), "{conflict:?}");

    upgrade(&t, &smaller.clone().set("/spec/replicas", json!(1)), &["--force-conflicts"]).ok();
    let without = smaller.set("/spec/replicas", Value::Null);
    upgrade(&t, &without, &[]).ok();
    upgrade(&t, &without.policy("replicas", "2"), &[]).ok();
    assert_eq!(app.wait_open(2)[0], pods[0]);
}

#[test]
fn a_drain_that_outlasts_helm_s_wait_is_warned_of_and_a_longer_timeout_sees_it_through() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2);
    let installed = upgrade(&t, &workload.clone().policy("delay", "10m"), &[]);
    assert!(installed.success && installed.stderr.contains("pass a longer --timeout"), "{installed:?}");
    let pods = t.app(&workload).wait_open(2);

    upgrade(&t, &workload.set("/spec/replicas", json!(1)), &["--wait", "--timeout=2m"]).ok();

    assert!(t.pods("app").iter().all(|pod| *pod == pods[0] || pod.is_terminating()), "Helm did not wait for the drain");
    expect::drained(&t, &pods[1], DELAY);
}
