//! What evicters are told, a lone pod's eviction, and a node drain that is called off.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

#[test]
fn a_lone_pod_is_warned_of_and_goes_with_min_open_0_for_an_evicter_that_knows_only_a_budgets_words() {
    let t = Test::new();
    let lone = Workload::stateful_set("ingester", 1);
    let warnings = |workload: &Workload| t.try_apply(&workload.manifest).warnings.concat();
    let said = warnings(&lone.clone().policy("delay", "13h"));
    assert!(["with one pod", "EKS", "AKS", "GKE"].iter().all(|words| said.contains(words)), "{said}");
    let app = t.start(&lone);
    let pod = app.pod(0);
    assert_eq!(pod.evict().status, 429);
    expect::waiting(&app, &pod, "last-open-pod");

    assert_eq!(warnings(&lone.policy("min-open", "0")), "");

    wait("the eviction to pass", || {
        let answer = pod.evict();
        let retries = answer.body.contains("Cannot evict pod as it would violate the pod's disruption budget");
        assert!(answer.is_ok() || retries, "{answer:?}");
        answer.is_ok()
    });
    expect::drained(&t, &pod, DELAY);
}

/// Sets the node's spec, and makes the node schedulable again when it is dropped.
struct Node<'a>(&'a Test, &'a str);

impl Node<'_> {
    fn set(&self, unschedulable: bool, taints: &Value) {
        self.0.call("PATCH", "Node", self.1, &json!({"spec": {"unschedulable": unschedulable, "taints": taints}}));
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.set(false, &Value::Null);
    }
}

#[test]
fn an_uncordon_reopens_the_pod_unless_the_cluster_autoscaler_made_the_cordon() {
    let t = Test::exclusive();
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("delay", "1h").policy("min-open", "0"));
    let pod = app.pod(0);
    let node = Node(&t, text(&pod["spec"]["nodeName"]));
    let is_noted_as_cordoned = || {
        assert_eq!(pod.evict().status, 429);
        pod.reread().annotation("eviction-details").is_some_and(|words| words.contains("cordoned"))
    };

    node.set(true, &json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]));
    stays(secs(1), "the autoscaler's cordon does not count", || !is_noted_as_cordoned());
    app.wait_draining(1);
    node.set(false, &Value::Null);
    stays(secs(1), "the pod stays closed", || pod.reread().is_closed());

    node.set(true, &Value::Null);
    wait("the cordon to be noted", is_noted_as_cordoned);
    node.set(false, &Value::Null);

    // By itself the request would lapse only after two minutes.
    wait_within(secs(60), "the request to be dropped", || pod.reread().annotation("eviction-requested").is_none());
    expect::serving(&app, std::slice::from_ref(&pod));
}
