//! The drain on deletion: removers that cannot be refused.

use std::io::Write;
use std::net::TcpStream;

use drainwell_tests::harness::*;

use crate::expect;
use crate::stuck::wait_counted;

pub const CONTAINER: &str = "/spec/template/spec/containers/0";

/// With the default `delete-grace`, which the builder turns off.
pub fn protected(workload: Workload) -> Workload {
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
pub fn slow_to_flush(workload: Workload) -> Workload {
    workload.env("FLUSH_AFTER_MS", "4000")
}

/// Makes the writes wait in memory until something flushes them.
fn never_flushing(workload: Workload) -> Workload {
    workload.env("FLUSH_AFTER_MS", "3600000")
}

/// Starts Deployments of one pod each, and returns once every pod has taken writes.
pub fn start_under_writes<const N: usize>(t: &Test, workloads: [Workload; N]) -> ([App; N], [Pod; N], Writes) {
    let apps = workloads.map(|workload| {
        t.apply(&workload.service());
        t.create(&workload)
    });
    let pods = apps.each_ref().map(|app| app.wait_open(1).remove(0));
    let writes = t.write_to(&apps.each_ref());
    (apps, pods, writes)
}

/// Deletes a pod whose check fails until the test clears `sinkDown`, and returns once it is draining.
pub fn delete_with_a_backlog(t: &Test, pod: &Pod) {
    pod.control(&json!({"sinkDown": true, "fill": 1}));
    t.delete("Pod", pod.name());
    wait("its drain on deletion", || pod.by_hand("GET").json()["state"] == "draining");
}

#[test]
fn with_no_check_a_delay_that_does_not_fit_is_waited_for_as_long_as_it_can_be() {
    let t = Test::long();
    let unchecked =
        |name| protected(Workload::deployment(name, 1)).without("drained-when").env("FLUSH_AFTER_MS", "10000");
    let [fits, equal, long] = [("fits", "20s"), ("equal", "30s"), ("long", "10m")]
        .map(|(name, delay)| unchecked(name).policy("delay", delay));
    let (apps, pods, writes) = start_under_writes(&t, [fits, equal, long, unchecked("plain").unmanaged()]);

    for pod in &pods {
        t.delete("Pod", pod.name());
    }

    assert_eq!(pods.each_ref().map(|pod| writes.lost_with(pod) > 0), [false, false, false, true]);
    assert_eq!(apps[2].wait_removed(&pods[2])["outcome"], "out-of-time");
}

#[test]
fn local_a_write_or_a_connection_that_never_ends_leaves_time_for_on_prepare() {
    let t = Test::new();
    let flushed_by_hook = |name| {
        never_flushing(protected(Workload::deployment(name, 1)))
            .template("on-prepare", "POST :8080/ingester/flush")
            .template("on-cancel", "POST :8080/hooks/resume")
    };
    let stream = flushed_by_hook("stream").template("ingest-ports", "http/tcp").without("ingest-routes");
    let (apps, pods, writes) =
        start_under_writes(&t, [flushed_by_hook("upload"), stream.template("connections", "finish")]);
    writes.stop();
    let _uploads = pods.each_ref().map(|pod| {
        let mut upload = TcpStream::connect((pod.ip(), 8080)).unwrap();
        upload.write_all(b"POST /push HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\nbegun").unwrap();
        wait("the upload to arrive", || pod.by_hand("GET").json()["in_flight"].as_u64() > Some(0));
        t.delete("Pod", pod.name());
        upload
    });

    for (app, pod) in apps.iter().zip(&pods) {
        assert_eq!(writes.lost_with(pod), 0);
        assert!(text(&app.wait_removed(pod)["message"]).contains("1 writes in flight were cut"));
    }
}

#[test]
fn local_an_application_that_flushes_on_sigterm_keeps_its_grace_whatever_becomes_of_the_sidecar() {
    let t = Test::new();
    let workload = |name| {
        let workload = never_flushing(protected(Workload::deployment(name, 1))).env("FLUSH_ON_TERM_MS", "6000");
        workload.set("/spec/template/spec/terminationGracePeriodSeconds", json!(30))
    };
    let (apps, pods, writes) = start_under_writes(&t, ["short", "frozen", "dead", "dying"].map(workload));
    let [short, frozen, dead, dying] = &pods;

    t.delete("Pod", &format!("{}?gracePeriodSeconds=30", short.name()));
    assert!(frozen.signal(frozen.sidecar(), "SIGSTOP"));
    t.delete("Pod", &format!("{}?gracePeriodSeconds=30", frozen.name()));
    // After a second crash the kubelet waits before it starts the sidecar again.
    dead.restart(dead.sidecar());
    dead.kill(dead.sidecar());
    t.delete("Pod", dead.name());
    t.delete("Pod", dying.name());
    wait("its drain on deletion", || dying.by_hand("GET").json()["state"] == "draining");
    dying.kill(dying.sidecar());

    for (app, pod) in apps.iter().zip(&pods) {
        assert_eq!(writes.lost_with(pod), 0);
        t.wait_event(&["Warning", pod.name()]);
        assert!(text(&app.wait_removed(pod)["message"]).contains("may be lost"));
    }
}

#[test]
fn a_deleted_pod_forwards_its_late_writes() {
    let t = Test::new();
    let workload =
        Workload::stateful_set("ingester", 2).template("delete-grace", "1h").template("late-writes", "forward");
    let (pod, _sink) = (t.start(&workload).pod(1), t.ledger(&[], 1));
    pod.control(&json!({"sinkDown": true, "fill": 1}));

    t.delete("Pod", pod.name());

    wait("a write to reach the other pod", || {
        let answer = pod.http("POST", 8080, "/push", "discard");
        assert_eq!(answer.status, 200);
        answer.body == "ingester-0"
    });
    stays(secs(3), "late writes are taken", || pod.push() == 200);
    pod.control(&json!({"sinkDown": false}));
    wait_counted(&t, "drained-on-deletion", 1);
}

#[test]
fn local_a_crowd_at_the_sidecars_api_does_not_end_the_drain() {
    let t = Test::new();
    let ([app], [pod], writes) =
        start_under_writes(&t, [Workload::deployment("ingester", 1).template("delete-grace", "1h")]);
    delete_with_a_backlog(&t, &pod);

    let _crowd: Vec<_> = (0..300).map(|_| TcpStream::connect((pod.ip(), 9820)).unwrap()).collect();

    stays(secs(3), "the application runs", || pod.http("GET", 8080, "/read", "").is_ok());
    pod.control(&json!({"sinkDown": false}));
    assert_eq!(writes.lost_with(&pod), 0);
    assert_eq!(app.wait_removed(&pod)["outcome"], "drained-on-deletion");
}

#[test]
fn local_a_pod_on_its_nodes_network_loses_nothing() {
    let t = Test::new();
    let workload = slow_to_flush(protected(Workload::deployment("ingester", 1)))
        .set("/spec/template/spec/hostNetwork", json!(true))
        .set("/spec/template/spec/dnsPolicy", json!("ClusterFirstWithHostNet"))
        .set(&format!("{CONTAINER}/ports"), json!([{"name": "http", "containerPort": 18083}]))
        .env("PORT", "18083")
        .template("intercept", "port")
        .template("drained-when", "GET :http/drained");
    let (pod, writes) = (t.start(&workload).pods().remove(0), t.ledger(&["ingester-write:8080".to_owned()], 40));
    wait("it to hold writes", || writes.tally().unflushed > 0);
    t.delete("Pod", pod.name());
    wait("it to go", || t.find("Pod", pod.name()).is_none());
    writes.assert_none_lost();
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
    for (app, query) in apps.iter().zip(["", "?gracePeriodSeconds=9", "?gracePeriodSeconds=0"]) {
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
