//! The long form of hooks and checks, where it needs the injector, the kubelet or the coordinator.

use drainwell_tests::harness::*;

use crate::checks::wait_to_show;

fn calls(pod: &Pod) -> Value {
    pod.state()["calls"].take()
}

fn ungated(workload: Workload) -> Workload {
    workload.template("ingest-ports", "none").without("ingest-routes").without("shed-period")
}

#[test]
fn on_start_undoes_a_predecessors_prepare_but_not_in_a_pod_that_comes_back_to_leave() {
    let t = Test::new();
    let ring = Workload::stateful_set("ingester", 2)
        .declared()
        .policy("delay", "1h")
        .template("on-prepare", "POST :http/hooks/partition")
        .template("on-cancel", "DELETE :http/hooks/partition");
    let applied = t.try_apply(
        &ring
            .clone()
            .set("/metadata/name", json!("bare"))
            .policy("replicas", "0")
            .set("/spec/replicas", json!(0))
            .manifest,
    );
    assert!(applied.warnings.concat().contains("no on-start"), "{applied:?}");
    t.delete("StatefulSet", "bare");

    // A surplus pod is waited for, and so comes back, only if it has left a volume behind.
    let app = t.start(&ring.template("on-start", "DELETE :http/hooks/partition").with_claims(&t, 2));
    let first = app.pods();
    for pod in &first {
        wait_eq("on-start", &json!(["DELETE /hooks/partition"]), || calls(pod));
    }
    app.declare(1);
    app.wait_draining(1);
    t.kubectl("delete pod ingester-0 ingester-1");
    let second =
        wait("both to be back", || Some(app.pods()).filter(|pods| pods.len() == 2 && pods.iter().all(Pod::is_ready)));
    wait_eq("on-start", &json!(["DELETE /hooks/partition"]), || calls(&second[0]));
    app.wait_draining(1);
    assert_eq!(calls(&second[1]), json!(["POST /hooks/partition"]));
}

#[test]
fn the_idle_pod_goes_first_and_what_a_busy_one_throws_away_is_warned_of() {
    let t = Test::new();
    let check = "- http: GET :http/metrics\n  expect: metric('queue_size') == 0\n  losses: metric('writes_total')";
    let app =
        t.start(&ungated(Workload::deployment("worker", 3)).policy("delay", "0s").template("drained-when", check));
    let _sink = t.ledger(&[], 1);
    // With no check to go by, this one would be the last to go.
    let mut busy = app.pods();
    busy.sort_by_key(|pod| std::cmp::Reverse(text(&pod["metadata"]["creationTimestamp"]).to_owned()));
    let idle = busy.pop().expect("there are three");
    for pod in &busy {
        pod.control(&json!({"sinkDown": true, "fill": 2}));
    }
    app.scale(2);
    assert_eq!(t.wait_deleted(idle.uid()).pod.annotation("lost"), None);

    app.scale(1);
    wait_to_show(&app, "is false: queue_size is 2");
    let leaving = app.wait_draining(1).remove(0);
    for _ in 0..3 {
        assert_eq!(leaving.http("POST", 8080, "/push", "probe").status, 200);
    }
    leaving.control(&json!({"sinkDown": false}));
    t.wait_event(&["Warning", "Lossy", leaving.name(), "rose by 3"]);
    assert_eq!(t.wait_deleted(leaving.uid()).pod.annotation("lost"), Some("3"));
}

#[test]
fn applying_a_mistake_in_the_long_form_names_its_line_and_the_fix() {
    let t = Test::new();
    for (key, value, words) in [
        ("drained-when", "- http: GET :http/m\n  expect: metric('q') = 0", "line 2: `metric('q') = 0` does not parse"),
        ("on-prepare", "- http: PUT :http/a\n  header: {a: b}", "did you mean headers?"),
        ("on-prepare", "- http: PUT :http/$(POD_NAEM)", "did you mean $(POD_NAME)?"),
        ("on-prepare", "- http: PUT :htpp/a", "use one of: http"),
        ("container", "ingestor", "did you mean ingester?"),
    ] {
        let applied = t.try_apply(&Workload::deployment("worker", 0).template(key, value).manifest);
        assert!(applied.warnings.concat().contains(words), "{applied:?}");
    }
}

/// It exits with the code that it finds in `/work/exit`, and logs each start in `/work/starts`.
fn exits_when_told(hook: &str) -> Workload {
    let script = "echo >>/work/starts; until [ -s /work/exit ]; do busybox sleep 0.2; done; \
                  code=$(busybox cat /work/exit); busybox rm /work/exit; exit $code";
    let mut node = container("node", "localhost/busybox:debian", &["sh", "-c", script]);
    node["securityContext"]["runAsUser"] = json!(1234);
    node["volumeMounts"] = json!([{"name": "work", "mountPath": "/work"}]);
    node["env"] = json!([{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "node", "key": "token"}}}]);
    let workload = ungated(Workload::deployment("node", 1)).declared().policy("delay", "1h");
    workload
        .set("/spec/template/spec/containers", json!([node]))
        .set("/spec/template/spec/volumes", json!([{"name": "work", "emptyDir": {}}]))
        .template("on-prepare", hook)
        .template("drained-when", "exit")
}

#[test]
fn local_a_command_runs_as_the_application_and_a_drained_application_is_not_started_again() {
    let t = Test::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "node"}, "stringData": {"token": "open-sesame"}});
    t.apply(&secret);
    let hook = r#"- exec: [busybox, sh, -c, 'echo "$(busybox id -u) $0" >/work/told; [ -e /work/allow ] || { echo "bad $0" >&2; exit 1; }', $(TOKEN)]"#;
    let app = t.create(&exits_when_told(hook));
    let pod = app.wait_open(1).remove(0);
    let inside = |script: &str| {
        t.try_kubectl(&["exec", pod.name(), "--container=drainwell-runner", "--", "busybox", "sh", "-c", script]).ok()
    };
    let starts = || inside("busybox wc -l </work/starts").trim().to_owned();

    app.declare(0);
    wait_to_show(&app, "exited with 1");
    assert!(
        pod.log("drainwell").contains("bad $(TOKEN)")
            && !app.drain()["status"]["leaving"].to_string().contains("bad $(TOKEN)")
    );
    assert_eq!(inside("busybox cat /work/told").trim(), "1234 open-sesame");
    let told = [app.drain().to_string(), pod.reread().to_string(), pod.log("drainwell"), t.events().concat()].concat();
    assert!(!told.contains("sesame"), "{told}");
    inside("busybox touch /work/allow");
    app.wait_draining(1);

    inside("echo 1 >/work/exit");
    wait_eq("a crashed application to start again", "2", starts);
    wait("the sidecar to hear of that", || pod.by_hand("GET").json()["restarts"] == 1);
    app.wait_draining(1);
    inside("echo 0 >/work/exit");
    wait_to_show(&app, "the application has exited");
    wait("the kubelet to have tried", || pod.reread()["status"].to_string().contains("CreateContainerConfigError"));
    assert_eq!(starts(), "2");

    app.declare(1);
    assert_eq!((app.wait_open(1), starts()), (vec![pod.clone()], "3".to_owned()));
    app.declare(0);
    app.wait_draining(1);
    app.policy("delay", "0s");
    wait_to_show(&app, "has not exited with 0 yet");
    inside("echo 0 >/work/exit");
    assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"));
    app.wait_open(0);
}
