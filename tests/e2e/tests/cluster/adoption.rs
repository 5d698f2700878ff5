//! Opting a running workload in, and out again.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};
use crate::plugin::plugin;

fn has_sidecar(pod: &Pod) -> bool {
    !items(&pod["spec"]["initContainers"]).is_empty()
}

/// Waits until the workload has just so many pods, none of them among `old`.
#[track_caller]
fn wait_replaced(app: &App, old: &[Pod]) -> Vec<Pod> {
    wait("the old pods to go", || app.api.pods(&format!("app={}", app.name)).iter().all(|pod| !old.contains(pod)));
    app.wait_open(old.len())
}

fn hold_writes(pods: &[Pod], writes: &Writes) {
    for pod in pods {
        pod.control(&json!({"sinkDown": true}));
    }
    writes.wait_for_writes_to(pods);
}

fn flush(pods: &[Pod]) {
    for pod in pods {
        pod.control(&json!({"sinkDown": false}));
    }
}

#[test]
fn a_stateful_set_that_opts_in_keeps_its_pods_until_their_check_passes_and_fails_no_write() {
    opting_in_loses_nothing(&Workload::stateful_set("ingester", 2));
}

#[test]
fn a_deployment_that_opts_in_keeps_its_pods_until_their_check_passes_and_fails_no_write() {
    opting_in_loses_nothing(&Workload::deployment("ingester", 2));
}

fn opting_in_loses_nothing(workload: &Workload) {
    let t = Test::new();
    let app = t.start(&workload.clone().unmanaged());
    let (old, writes) = (app.pods(), t.write_to(&[&app]));
    hold_writes(&old, &writes);
    let failed = writes.tally().failed;

    // The order in which Helm and Argo CD apply them.
    t.apply(&workload.service());
    writes.wait_for_writes_to(&old);
    t.apply(&workload.manifest);

    let status = app.wait_status("a failing check", &|status| status["leaving"].to_string().contains("drained-when"));
    assert_eq!(status["withoutSidecar"], 2);
    stays(expect::A_WHILE, "the old pods are kept", || old.iter().all(|pod| app.pods().contains(pod)));
    flush(&old);
    assert!(wait_replaced(&app, &old).iter().all(has_sidecar));
    for pod in &old {
        assert_eq!(app.wait_removed(pod)["outcome"], "ungated");
    }
    writes.assert_none_lost();
    assert_eq!((writes.tally().failed - failed, writes.tally().refused), (0, 0));
}

#[test]
fn a_daemon_set_that_opts_in_keeps_its_pods_until_their_check_passes() {
    let t = Test::new();
    let workload = Workload::daemon_set("agent");
    t.apply(&workload.clone().unmanaged().service());
    let app = t.create(&workload.clone().unmanaged());
    let nodes = wait("its size", || app.get()["status"]["desiredNumberScheduled"].as_u64().filter(|nodes| *nodes > 0));
    let (old, writes) = (app.wait_open(nodes.try_into().unwrap()), t.write_to(&[&app]));
    hold_writes(&old, &writes);

    t.apply(&workload.service());
    t.apply(&workload.clone().template("delay", "soon").manifest);
    app.wait_phase("Invalid");
    t.apply(&workload.manifest);

    app.wait_status("a failing check", &|status| status["leaving"].to_string().contains("drained-when"));
    stays(expect::A_WHILE, "one old pod is closed, and all are kept", || app.pods() == old && app.closed().len() == 1);
    flush(&old);
    assert!(wait_replaced(&app, &old).iter().all(has_sidecar));
    for pod in &old {
        t.wait_event(&["Ungated", pod.name()]);
    }
    writes.assert_none_lost();
}

#[test]
fn undoing_a_daemon_sets_opt_in_reopens_its_old_pods_and_lets_go_of_them() {
    let t = Test::new();
    let workload = Workload::daemon_set("agent").template("delay", "1h");
    let app = t.create(&workload.clone().unmanaged());
    let nodes = wait("its size", || app.get()["status"]["desiredNumberScheduled"].as_u64().filter(|nodes| *nodes > 0));
    let old = app.wait_open(nodes.try_into().unwrap());
    t.apply(&workload.manifest);
    app.wait_draining(1);

    t.kubectl("rollout undo daemonset/agent");

    expect::serving(&app, &old);
    wait("the Drain to go", || app.drain().is_null());
    t.kubectl("rollout restart daemonset/agent");
    wait_replaced(&app, &old);
}

#[test]
fn an_old_pod_gets_its_hooks_from_outside_and_a_cancel_brings_it_back() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2).set("/spec/updateStrategy/type", json!("OnDelete"));
    let app = t.start(&workload.clone().unmanaged());
    let pods = app.pods();
    let workload = workload.template("on-prepare", "POST :8080/hooks/prepare");
    t.apply(&workload.template("on-cancel", "POST :8080/hooks/resume").policy("delay", "1h").manifest);

    app.scale(1);
    expect::waiting(&app, &pods[1], "delay");
    plugin(&t, "status").says("has no sidecar in 2 of its 2 pods");
    app.scale(2);

    expect::serving(&app, &pods);
    assert_eq!(pods[1].state()["calls"], json!(["POST /hooks/prepare", "POST /hooks/resume"]));
}

#[test]
fn old_pods_that_cannot_be_drained_from_outside_are_kept_until_one_command_frees_them_all() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2);
    let app = t.start(&workload.clone().unmanaged());
    let old = app.pods();
    let variable = json!([{"name": "TOKEN", "value": "a-secret"}]);
    let workload = workload.set("/spec/template/spec/containers/0/env", variable);

    t.apply(&workload.template("drained-when", "- http: GET :8080/drained?token=$(TOKEN)").manifest);

    let status = expect::waiting(&app, &old[1], "no-sidecar");
    assert!(status["phase"] == "Blocked" && text(&status["reason"]).contains("the variable TOKEN"), "{status}");
    expect::kept(&app, &old);
    plugin(&t, "status").says("drainwell force statefulset/ingester --without-sidecar");
    plugin(&t, "force sts/ingester --without-sidecar --reason empty").says("ingester-0").says("ingester-1");
    wait_replaced(&app, &old);
    assert_eq!(app.wait_removed(&old[0])["outcome"], "forced");
}

#[test]
fn opting_out_drains_the_pods_and_waits_for_a_selector_that_would_empty_the_service() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 2);
    let app = t.start(&workload);
    let (old, writes) = (app.pods(), t.write_to(&[&app]));
    app.wait_status("its keys", &|status| !items(&status["keys"]).is_empty());
    let plain = workload.unmanaged();

    let answer = t.try_apply(&plain.manifest);

    assert!(answer.warnings.concat().contains("ingester-write will have no endpoint"), "{answer:?}");
    assert!(text(&app.wait_phase("Invalid")["reason"]).contains("ingester-write"));
    let checked = plugin(&t, "check");
    assert!(checked.code == Some(1) && checked.stdout.contains("will have no endpoint"), "{checked:?}");
    expect::kept(&app, &old);
    t.apply(&plain.service());
    expect::all_drained(&t, &old, DELAY);
    assert!(!wait_replaced(&app, &old).iter().any(has_sidecar));
    writes.assert_none_lost();
    wait("the Drain to go", || app.drain().is_null());
}

#[test]
fn undoing_a_deployment_s_opt_in_drains_the_pods_that_have_a_sidecar() {
    let t = Test::new();
    let workload = Workload::deployment("ingester", 1).without("delete-grace");
    let app = t.start(&workload.clone().unmanaged());
    let (first, writes) = (app.pods(), t.write_to(&[&app]));
    // The Service selects every pod, so the first would get writes for ever.
    writes.stop();
    t.apply(&workload.manifest);
    let injected = wait_replaced(&app, &first);
    injected[0].control(&json!({"sinkDown": true, "fill": 1}));

    t.kubectl("rollout undo deployment/ingester");

    expect::waiting(&app, &injected[0], "drained-when");
    // The keys that it kept go with it, and the pod's own stand in.
    t.delete("Drain", &app.drain_name);
    stays(expect::A_WHILE, "the pod stays closed", || app.closed() == injected);
    flush(&injected);
    expect::all_drained(&t, &injected, DELAY);
    assert!(!has_sidecar(&wait_replaced(&app, &injected)[0]));
    writes.assert_none_lost();
    wait("the Drain to go", || app.drain().is_null());
}

#[test]
fn keys_without_the_label_are_not_said_to_keep_any_pod() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1).unmanaged().policy("delay", "1h");
    let warnings = t.try_apply(&workload.manifest).warnings.concat();
    assert!(warnings.contains("no pod is drained or kept") && !warnings.contains("holds"), "{warnings}");
    let app = t.start(&workload);

    app.wait_status("its pod", &|status| status["phase"] == "Invalid" && status["withoutSidecar"] == 1);

    plugin(&t, "status").says("no pod is drained or kept");
    app.scale(0);
    app.wait_open(0);
}
