//! What would refuse or cut off a pod because of its sidecar is refused or foretold.

use drainwell_tests::harness::*;

use crate::expect;
use crate::plugin::plugin;

fn quota(t: &Test, hard: &Value) {
    t.apply(&json!({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}}));
    wait("the quota to be counted", || {
        let status = t.get("ResourceQuota", "team")["status"].take();
        status["hard"] == *hard && status["used"].is_object()
    });
}

#[test]
fn an_opt_in_that_pod_security_or_a_quota_would_turn_into_an_outage_is_refused() {
    let t = Test::new();
    t.enforce("baseline");
    let workload = Workload::stateful_set("ingester", 2);
    let app = t.start(&workload.clone().unmanaged());
    let pods = app.pods();
    let refused = |workload: &Workload, words: &str| {
        let answer = t.try_apply(&workload.manifest);
        assert!(answer.status == 403 && answer.body.contains(words), "{answer:?}");
    };

    refused(&workload, "baseline");
    quota(&t, &json!({"requests.memory": "24Mi"}));
    let workload = workload.template("intercept", "port");
    refused(&workload, "ResourceQuota team has no room for the sidecars");

    expect::kept(&app, &pods);
    assert!(app.pods().iter().all(|pod| pod["metadata"]["labels"][key("ingest")].is_null()));
    quota(&t, &json!({"requests.memory": "1Gi"}));
    t.apply(&workload.manifest);
}

#[test]
fn a_pod_that_cannot_be_created_shows_on_the_drain() {
    let t = Test::new();
    quota(&t, &json!({"pods": "0"}));
    let apps = [Workload::stateful_set("a", 1), Workload::deployment("b", 1)].map(|workload| t.create(&workload));

    for (app, words) in apps.iter().zip(["pod a-0 is not being created", "exceeded quota"]) {
        let status = app.wait_phase("Blocked");
        assert!(text(&status["reason"]).contains(words), "{status}");
        plugin(&t, "status").says(words);
    }
}

#[test]
fn local_a_sidecar_that_the_coordinator_cannot_reach_is_warned_of_before_any_drain() {
    let t = Test::new();
    let workload = Workload::stateful_set("ingester", 1);
    let app = t.create(&workload.set("/spec/template/spec/readinessGates", json!([{"conditionType": "cut"}])));
    let pod = wait("an address", || app.pods().into_iter().find(|pod| !pod.ip().is_empty()));
    let _cut = pod.cut_off();
    let gate = json!({"status": {"conditions": [{"type": "cut", "status": "True"}]}}).to_string();
    t.try_kubectl(&["patch", "pod", pod.name(), "--subresource=status", "--patch", &gate]).ok();

    assert!(text(&app.wait_condition("Warning")["message"]).contains("cannot reach the sidecar of ingester-0"));
}

#[test]
fn check_and_apply_say_the_same_of_a_host_port_and_of_an_autoscaler() {
    let t = Test::new();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "ingester"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 2});
    t.apply(&json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "auto"}, "spec": spec}));
    let ports = json!([{"name": "http", "containerPort": 8080, "hostPort": 18080}]);
    let workload = Workload::deployment("ingester", 0).declared().template("intercept", "port");

    let applied = t.try_apply(&workload.set("/spec/template/spec/containers/0/ports", ports).manifest).warnings;

    let report = plugin(&t, "check -o json").json();
    let checked = items(&report["findings"][0]["warnings"]);
    assert_eq!(applied.len(), checked.len(), "{applied:?} {checked:?}");
    for words in ["hostPort", "auto will fight the declared size"] {
        assert!(applied.concat().contains(words) && json!(checked).to_string().contains(words), "{applied:?}");
    }
}
