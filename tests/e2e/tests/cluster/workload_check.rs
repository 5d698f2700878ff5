//! What a write to a workload is told: warnings at apply time, and `direct-scale`.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

#[test]
fn kubectl_apply_warns_of_each_mistake_and_still_succeeds() {
    let t = Test::new();
    let good = || Workload::deployment("ingester", 0);
    assert_eq!(t.try_apply(&good().manifest).warnings, [""; 0]);

    // On a workload that has opted in, taking the label off is an opt-out and no mistake.
    let unlabelled =
        Workload::deployment("new", 0).set("/spec/template/metadata/labels/drainwell.dev~1enabled", Value::Null);

    for (workload, named) in [
        (good().policy("dealy", "5m"), "drainwell.dev/dealy"),
        (good().policy("delay", "soon"), "drainwell.dev/delay"),
        (good().without("delay"), "drainwell.dev/delay"),
        (good().template("ingest-ports", "grpc"), "drainwell.dev/ingest-ports"),
        (unlabelled, "drainwell.dev/enabled"),
        (good().policy("delay", "1h"), "progressDeadlineSeconds"),
        (good().unmanaged(), "no longer manages"),
    ] {
        let response = t.try_apply(&workload.manifest);
        assert!(response.is_ok() && response.warnings.concat().contains(named), "{named}: {response:?}");
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Workload::stateful_set("typo", 0).policy("replica", "3").manifest.to_string()).unwrap();
    let applied = t.try_kubectl(&["apply", "--filename", file.path().to_str().unwrap()]);
    assert!(applied.success && applied.stderr.contains("Warning: drainwell.dev/replica"), "{applied:?}");
}

#[test]
fn a_direct_scale_of_a_declared_size_warns_and_is_taken_back_without_losing_a_pod() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "0s"));
    let pods = app.pods();
    app.wait_phase("Idle");

    let response = app.try_scale(0);

    assert!(response.is_ok() && response.warnings.concat().contains("declared size"), "{response:?}");
    app.wait_replicas(2);
    expect::kept(&app, &pods);
    expect::serving(&app, &pods);
}

#[test]
fn a_raise_that_will_not_stand_and_a_force_after_that_outruns_the_queue_are_warned_of() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 0).declared().policy("delay", "20s");
    let app = t.create(&workload);
    app.wait_phase("Idle");
    let dry_run =
        |path: &str, patch: Value| t.call("PATCH", "StatefulSet", &format!("{path}?dryRun=All"), &patch).warnings;

    let raise = dry_run("ingester/scale", json!({"spec": {"replicas": 4}}));
    assert!(raise.concat().contains("set drainwell.dev/replicas instead"), "{raise:?}");

    let keys = |after| json!({key("replicas"): "4", key("max-draining"): "1", key("force-after"): after});
    let grow = |after| dry_run("ingester", json!({"metadata": {"annotations": keys(after)}, "spec": {"replicas": 4}}));
    assert!(grow("30s").concat().contains("removed undrained"));
    assert_eq!(grow("5m"), [""; 0]);
}

#[test]
fn direct_scale_refuse_denies_each_way_to_lower_the_size() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).policy("direct-scale", "refuse").policy("delay", "1h"));
    let pods = app.pods();
    app.wait_phase("Idle");
    let refused = |response: Response| {
        assert!(!response.is_ok() && response.body.contains("direct-scale"), "{response:?}");
    };

    refused(app.try_scale(2));
    refused(app.try_scale(0));
    refused(t.call("PATCH", "StatefulSet", "ingester", &json!({"spec": {"replicas": 2}})));
    expect::serving(&app, &pods);
}

#[test]
fn direct_scale_refuse_lets_the_declared_scale_through() {
    let t = Test::new();
    let app = t.start(&Workload::deployment("ingester", 1).declared().policy("direct-scale", "refuse"));
    let pods = app.pods();
    app.wait_phase("Idle");
    assert!(!app.try_scale(0).is_ok());

    app.declare(0);
    expect::drained(&t, &pods[0], DELAY);
    assert_eq!(app.replicas(), 0);
}
