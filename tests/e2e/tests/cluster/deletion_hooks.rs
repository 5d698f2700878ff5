//! A container's own `preStop` and probes, beside the drain on deletion.

use drainwell_tests::harness::*;

use crate::deletion::{CONTAINER, delete_with_a_backlog, protected, start_under_writes};

fn with_pre_stop(workload: Workload, hook: &Value) -> Workload {
    workload.set(&format!("{CONTAINER}/lifecycle"), json!({"preStop": hook}))
}

#[test]
fn a_hook_of_its_own_runs_once_and_after_the_drain() {
    let t = Test::new();
    let patient = |name| Workload::deployment(name, 1).template("delete-grace", "1h");
    let get = json!({"httpGet": {"port": "http", "path": "/hooks/stop", "httpHeaders": [{"name": "Authorization", "value": "a"}]}});
    let command = json!({"exec": {"command": ["drainwell-testbed", "post", "/hooks/stop"]}});
    // The application is the container in front, and the data is in the one behind it.
    let mut front = container("front", &image("testbed"), &["ingester", "--port=8081"]);
    front["ports"] = json!([{"name": "front", "containerPort": 8081}]);
    let mut second =
        with_pre_stop(patient("second"), &get).template("ingest-ports", "front").template("container", "front");
    let containers = &mut second.manifest["spec"]["template"]["spec"]["containers"];
    *containers = json!([containers[0], front]);
    // A closed gate refuses every request on a port that is not known to be HTTP.
    let raw = with_pre_stop(patient("raw"), &get).template("ingest-ports", "http/tcp").without("ingest-routes");
    let workloads = [with_pre_stop(patient("get"), &get), with_pre_stop(patient("command"), &command), second, raw];
    let (apps, pods, writes) = start_under_writes(&t, workloads);
    writes.stop();
    let raw = &pods[3];

    pods[..3].iter().for_each(|pod| delete_with_a_backlog(&t, pod));
    stays(secs(3), "no hook has run", || writes.calls().is_empty());
    pods[..3].iter().for_each(|pod| pod.control(&json!({"sinkDown": false})));
    t.delete("Pod", raw.name());

    for ((app, pod), method) in apps.iter().zip(&pods).zip(["GET", "POST", "GET", "GET"]) {
        assert_eq!(writes.lost_with(pod), 0);
        let calls: Vec<_> = writes.calls().into_iter().filter(|call| call.starts_with(pod.name())).collect();
        let suffix = if method == "GET" { " authorized" } else { "" };
        assert_eq!(calls, [format!("{} {method} /hooks/stop{suffix}", pod.name())]);
        assert_eq!(app.wait_removed(pod)["outcome"], "drained-on-deletion");
    }
}

#[test]
fn writes_are_taken_for_as_long_as_its_hook_would_have_slept_and_then_drained() {
    let t = Test::new();
    let workload = with_pre_stop(protected(Workload::deployment("ingester", 1)), &json!({"sleep": {"seconds": 15}}))
        .set("/spec/template/spec/terminationGracePeriodSeconds", json!(30));
    let ([app], [pod], writes) = start_under_writes(&t, [workload]);

    t.delete("Pod", pod.name());

    stays(secs(12), "writes are taken", || pod.push() == 200);
    assert_eq!(writes.lost_with(&pod), 0);
    assert_eq!(app.wait_removed(&pod)["outcome"], "drained-on-deletion");
}

#[test]
fn a_failed_probe_restarts_the_application_without_a_drain() {
    let t = Test::new();
    let get = json!({"httpGet": {"path": "/hooks/alive", "port": 8080}});
    // The sidecar can repeat the first and the last of these probes. The last container has a hook of its own.
    let probes =
        [("get", get.clone()), ("command", json!({"exec": {"command": ["drainwell-testbed", "none"]}})), ("hook", get)];
    let apps = probes.map(|(name, mut probe)| {
        (probe["periodSeconds"], probe["timeoutSeconds"]) = (json!(1), json!(10));
        let workload = Workload::stateful_set(name, 1)
            .template("delete-grace", "1h")
            .set(&format!("{CONTAINER}/livenessProbe"), probe);
        let stop = json!({"exec": {"command": ["drainwell-testbed", "post", "/hooks/stop"]}});
        t.create(&if name == "hook" { with_pre_stop(workload, &stop) } else { workload })
    });
    let pods = apps.map(|app| app.wait_open(1).remove(0));

    for pod in [&pods[0], &pods[2]] {
        pod.control(&json!({"faults": {"GET /hooks/alive": {"status": 500}}}));
    }

    for pod in &pods {
        assert_eq!(pod["spec"]["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"], 5 + 10);
        wait("the restart", || pod.reread()["status"]["containerStatuses"][0]["restartCount"] != 0);
        wait_eq("a write's status", &200, || pod.push());
        assert_eq!(pod.by_hand("GET").json()["state"], "open");
    }
}
