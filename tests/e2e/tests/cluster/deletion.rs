//! The drain on deletion: removers that cannot be refused.

use drainwell_tests::harness::*;

use crate::expect;
use crate::stuck::wait_counted;

const CONTAINER: &str = "/spec/template/spec/containers/0";

/// With the default `delete-grace`, which the builder turns off.
fn protected(workload: Workload) -> Workload {
    workload.without("delete-grace")
}

/// What the sidecar left as its termination message.
fn report(t: &Test, pod: &Pod) -> Value {
    wait("the sidecar's report", || {
        let last = t.wait_deleted(pod.uid()).pod;
        let message = &last.container_status(last.sidecar())["state"]["terminated"]["message"];
        serde_json::from_str::<Value>(text(message)).map_err(|_| last["status"].to_string())
    })
}

/// Makes the writes wait in memory for longer than any delay here, so that only the check can save them.
fn slow_to_flush(workload: Workload) -> Workload {
    workload.env("FLUSH_AFTER_MS", "4000")
}

#[test]
fn an_autoscaler_that_deletes_at_its_deadline_loses_nothing() {
    let t = Test::new();
    let workload = protected(slow_to_flush(Workload::deployment("ingester", 2))).policy("delay", "1s");
    let app = t.start(&workload);
    let budget = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "ingester"}}});
    t.apply(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "never"}, "spec": budget}));
    let writes = t.write_to(&[&app]);
    let pod = app.pods().remove(0);

    assert_eq!(pod.evict().status, 429);
    expect::waiting(&app, &pod, "disruption-budget");
    // Karpenter gives what is left of the node's time, which is the pod's own grace period.
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 35);
    t.delete("Pod", &format!("{}?gracePeriodSeconds=35", pod.name()));

    wait_counted(&t, "drained-on-deletion", 1);
    writes.assert_none_lost();
    let report = report(&t, &pod);
    assert!(report["unfinished"].is_null() && report["took_ms"].as_u64() < Some(30_000), "{report}");
}

#[test]
fn a_deleted_stateful_set_loses_nothing_where_a_plain_one_does() {
    let lost_by = |t: &Test, shard: Workload| {
        let app = t.start(&slow_to_flush(shard));
        let writes = t.write_to(&[&app]);
        t.delete("StatefulSet", "shard");
        wait("its pods to go", || t.pods("app=shard").is_empty());
        // With no pod left to take them, the writer's last retries never end, and nothing more can be flushed.
        let tally = writes.tally();
        println!("{}: {} of {} acknowledged writes were lost", t.namespace, tally.unflushed, tally.acknowledged);
        tally.unflushed
    };
    let t = Test::new();
    assert_eq!(lost_by(&t, protected(Workload::stateful_set("shard", 2))), 0);
    wait_counted(&t, "drained-on-deletion", 2);
    assert!(lost_by(&t.beside(), Workload::stateful_set("shard", 1).unmanaged()) > 0);
}

#[test]
fn a_pod_that_runs_out_of_time_or_is_given_less_is_warned_of() {
    let t = Test::new();
    let workload = |name, grace| Workload::stateful_set(name, 1).policy("delay", "0s").template("delete-grace", grace);
    let apps = [("own", "4s"), ("cut", "1h"), ("forced", "1h")].map(|(name, grace)| t.create(&workload(name, grace)));
    for (app, query) in apps.iter().zip(["", "?gracePeriodSeconds=4", "?gracePeriodSeconds=0"]) {
        let pod = app.wait_open(1).remove(0);
        // There is no ledger to flush it to.
        pod.control(&json!({"fill": 1}));
        t.delete("Pod", &format!("{}{query}", pod.name()));
    }
    t.wait_event(&["Warning", "OutOfTime", "own-0"]);
    t.wait_event(&["Warning", "OutOfTime", "cut-0"]);
    t.wait_event(&["Warning", "Vanished", "forced-0"]);
}

#[test]
fn released_pods_and_a_finished_job_do_not_wait() {
    let t = Test::new();
    let patient = |workload: Workload| workload.policy("delay", "0s").template("delete-grace", "1h");
    let mut template = patient(Workload::deployment("job", 1)).manifest["spec"]["template"].take();
    template["metadata"]["annotations"][key("delay")] = json!("0s");
    template["spec"]["restartPolicy"] = json!("Never");
    template["spec"]["containers"][0]["args"] = json!(["--help"]);
    t.apply(
        &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}}),
    );
    let app = t.start(&patient(Workload::stateful_set("ingester", 2)));
    let stuck = app.pod(0);
    stuck.control(&json!({"fill": 1}));

    app.scale(0);
    expect::waiting(&app, &stuck, "drained-when");
    stuck.annotate("force-remove", "its backend is gone");

    app.wait_open(0);
    wait_eq("the Job's completions", &1, || t.get("batch/v1/Job", "job")["status"]["succeeded"].take());
    assert!(!t.events().concat().contains("OutOfTime"));
}

#[test]
fn a_failed_probe_restarts_the_application_and_closes_nothing() {
    let t = Test::new();
    let probe = json!({"httpGet": {"path": "/hooks/alive", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10});
    let workload = Workload::stateful_set("ingester", 1)
        .template("delete-grace", "1h")
        .set(&format!("{CONTAINER}/livenessProbe"), probe);
    let pod = t.start(&workload).pod(0);
    assert_eq!(pod["spec"]["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"], 5);

    pod.control(&json!({"faults": {"GET /hooks/alive": {"status": 500}}}));

    wait("the restart", || pod.reread()["status"]["containerStatuses"][0]["restartCount"] != 0);
    wait_eq("a write's status", &200, || pod.push());
    assert_eq!(pod.by_hand("GET").json()["state"], "open");
}

#[test]
fn an_applications_own_pre_stop_is_kept_and_the_pod_drains_while_it_runs() {
    let t = Test::new();
    let lifecycle = json!({"preStop": {"sleep": {"seconds": 12}}});
    let workload = protected(Workload::stateful_set("ingester", 1))
        .policy("delay", "0s")
        .set("/spec/template/spec/terminationGracePeriodSeconds", json!(15))
        .set(&format!("{CONTAINER}/lifecycle"), lifecycle.clone());
    t.apply(&workload.manifest);
    // The workload check fails open on a busy machine.
    wait("the warning", || t.try_apply(&workload.manifest).warnings.concat().contains("ingester has its own preStop"));
    let pod = t.start(&workload).pod(0);
    assert_eq!(pod["spec"]["containers"][0]["lifecycle"], lifecycle);
    t.delete("Pod", pod.name());
    assert!(report(&t, &pod)["unfinished"].is_null());
}
