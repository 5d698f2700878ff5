//! Evictions and node drains.

use std::time::Instant;

use drainwell_tests::harness::*;

use crate::expect::{self, A_WHILE, DELAY};

struct Uncordon<'a>(&'a Test, &'a str);

impl Drop for Uncordon<'_> {
    fn drop(&mut self) {
        self.0.call("PATCH", "Node", self.1, &json!({"spec": {"unschedulable": false}}));
    }
}

#[test]
fn kubectl_drain_waits_for_one_pod_at_a_time_and_then_succeeds() {
    let t = Test::exclusive();
    // There is one node, so the replacements have to start on it.
    let toleration = json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]);
    let workload = Workload::deployment("ingester", 2).set("/spec/template/spec/tolerations", toleration);
    let workload = workload.without("delete-grace");
    let app = t.start(&workload.set("/spec/template/metadata/labels/test", json!(t.namespace)));
    let pods = app.pods();
    let writes = t.write_to(&[&app]);
    let node = text(&pods[0]["spec"]["nodeName"]);
    let _uncordon = Uncordon(&t, node);

    let only_ours = format!("--pod-selector=test={}", t.namespace);
    let drain = t.try_kubectl(&["drain", node, &only_ours, "--timeout=120s"]);

    assert!(drain.success && drain.stderr.contains("will retry"), "{drain:?}");
    expect::all_drained(&t, &pods, DELAY);
    let mut seen: Vec<_> = pods.iter().map(|pod| t.wait_deleted(pod.uid())).collect();
    seen.sort_by_key(|seen| seen.closed);
    assert!(seen[0].deleted <= seen[1].closed, "both pods were closed at once");
    writes.assert_none_lost();
}

#[test]
fn max_draining_and_the_last_open_pod_limit_evictions() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).policy("delay", "1h"));
    let pods = app.pods();

    assert_eq!(pods[0].evict().status, 429);
    app.wait_draining(1);
    assert_eq!([pods[1].evict().status, pods[2].evict().status], [429, 429]);
    stays(A_WHILE, "one pod is closed", || app.closed() == pods[..1]);

    app.policy("max-draining", "3");
    let open = expect::others(&pods, &app.wait_draining(2));
    expect::waiting(&app, &open[0], "last-open-pod");
    assert_eq!(open[0].push(), 200);
}

#[test]
fn a_budget_counts_closed_pods_as_down() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).policy("delay", "1h").policy("max-draining", "3"));
    let pods = app.pods();
    let budget = |min_available: u32| {
        let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": "ingester"}}});
        t.apply(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "ingesters"}, "spec": spec}));
    };
    budget(2);
    app.scale(2);
    app.wait_draining(1);
    // Kubernetes counts the held pod as healthy.
    wait("Kubernetes to allow a disruption", || {
        t.get("PodDisruptionBudget", "ingesters")["status"]["disruptionsAllowed"] == 1
    });

    let refusal = pods[0].evict();
    assert!(refusal.status == 429 && refusal.body.contains("ingesters"), "{refusal:?}");
    stays(A_WHILE, "only the surplus pod is closed", || app.closed() == pods[2..]);

    budget(1);
    wait("the eviction to close its pod", || pods[0].evict().status == 429 && pods[0].reread().is_closed());
}

#[test]
fn an_abandoned_node_drain_reopens_its_pod() {
    let t = Test::long();
    let app = t.start(&Workload::stateful_set("ingester", 2));
    let pods = app.pods();

    let asked = Instant::now();
    assert_eq!(pods[1].evict().status, 429);
    expect::waiting(&app, &pods[1], "removal");

    wait_within(secs(120) + PATIENCE, "the pod to reopen", || !pods[1].reread().is_closed());
    assert!(asked.elapsed() >= secs(119), "the request lapsed after only {:?}", asked.elapsed());
    expect::serving(&app, &pods);

    // An evicter that comes back is waited for, for longer than this test could show.
    assert_eq!(pods[1].evict().status, 429);
    expect::waiting(&app, &pods[1], "removal");
    assert_eq!(pods[1].reread().annotation("eviction-details"), Some("repeated"));
    pods[1].evict().ok();
}

#[test]
fn a_dry_run_changes_nothing() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2));
    let pod = app.pod(1);
    app.wait_phase("Idle");

    for (query, options) in [("?dryRun=All", json!({})), ("", json!({"dryRun": ["All"]}))] {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}, "deleteOptions": options});
        let response = t.call("POST", "Pod", &format!("ingester-1/eviction{query}"), &eviction);
        assert!(response.is_ok() || response.status == 429, "{response:?}");
    }

    stays(A_WHILE, "the pod is untouched", || {
        pod.reread()["metadata"]["annotations"] == pod["metadata"]["annotations"]
    });
    assert_eq!(pod.push(), 200);
}

#[test]
fn evicting_a_leaving_pod_waits_for_its_scale_down_even_where_evictions_are_not_drained() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "1h").policy("drain-on", "scale-down"));
    let pods = app.pods();
    app.scale(1);
    app.wait_draining(1);

    assert_eq!(pods[1].evict().status, 429);
    pods[0].evict().ok();
}
