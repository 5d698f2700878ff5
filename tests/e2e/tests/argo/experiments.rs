//! The Experiment that a canary's `experiment` step starts. The test makes its objects, in the shape that Argo does.

use drainwell_tests::harness::*;

use crate::driver::HASH;
use crate::rollout::{API_VERSION, Rollout, assert_drained_away, basic_canary};

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": API_VERSION, "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

#[test]
fn an_experiments_pod_is_drained_and_then_removed() {
    let t = Test::new();
    let workload = basic_canary(1, &[]).policy("delay", "1h");
    let rollout = Rollout::start(&t, &workload);
    let stable = rollout.pods();
    let experiment = t.apply(&json!({
        "apiVersion": API_VERSION,
        "kind": "Experiment",
        "metadata": {
            "name": "trial",
            "ownerReferences": owned_by(&rollout.get()),
            // A real controller leaves an Experiment with another's instance ID alone.
            "labels": {"argo-rollouts.argoproj.io/controller-instance-id": "test"},
        },
        "spec": {"templates": []},
    }));
    let mut template = workload.manifest["spec"]["template"].clone();
    template["metadata"]["labels"][HASH] = json!("trial");
    t.apply(&json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        // Unlike a Rollout's own ReplicaSets, it has none of its template's other labels.
        "metadata": {"name": "trial-baseline", "labels": {HASH: "trial"}, "ownerReferences": owned_by(&experiment)},
        "spec": {"replicas": 1, "selector": {"matchLabels": {HASH: "trial"}}, "template": template},
    }));
    let (trial, _) = rollout.wait_split("trial", 1, 0);
    let writes = t.write_to(&[&rollout]);
    writes.wait_for_writes_to(&trial);

    t.patch("ReplicaSet", "trial-baseline", &json!({"spec": {"replicas": 0}}));
    rollout.wait_split("trial", 0, 1);
    rollout.policy("delay", "1s");

    assert_drained_away(&t, &trial);
    assert_eq!(rollout.wait_open(1), stable);
    rollout.finish(&writes);
}
