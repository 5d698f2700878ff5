//! The Operator Lifecycle Manager itself, which writes its own copy over a Deployment that looks unhealthy.

use drainwell_tests::harness::*;

use crate::expect::{self, DELAY};

const NAME: &str = "ingester";
const CSV: &str = "operators.coreos.com/v1alpha1/ClusterServiceVersion";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// A ClusterServiceVersion cannot annotate its Deployment, so the policy is on the pod template.
fn four_pods(delay: &str) -> Workload {
    Workload::deployment(NAME, 4).without("delay").template("delay", delay)
}

#[track_caller]
fn wait_installed(t: &Test) {
    wait_eq("the ClusterServiceVersion's phase", "Succeeded", || t.get(CSV, NAME)["status"]["phase"].take());
}

/// Has OLM make the Deployment, and waits until its pods are ready.
fn install(t: &Test, workload: &Workload) -> App {
    t.apply(&workload.service());
    t.apply(&json!({
        "apiVersion": "operators.coreos.com/v1",
        "kind": "OperatorGroup",
        "metadata": {"name": NAME},
        "spec": {"targetNamespaces": [t.namespace]},
    }));
    let deployments = json!([{"name": NAME, "spec": workload.manifest["spec"]}]);
    t.apply(&json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": NAME},
        "spec": {
            "displayName": "The test ingester",
            "version": "1.0.0",
            "installModes": [{"type": "OwnNamespace", "supported": true}],
            "install": {"strategy": "deployment", "spec": {"deployments": deployments}},
        },
    }));
    wait_installed(t);
    let (kind, drain_name) = ("apps/v1/Deployment".to_owned(), format!("deployment-{NAME}"));
    let app = App { api: Api::clone(t), name: NAME.to_owned(), kind, drain_name };
    app.wait_open(4);
    app
}

/// Runs `kubectl rollout restart`, and returns the pods that serve once OLM has reverted it.
fn rollout_restart(t: &Test, app: &App) -> Vec<Pod> {
    let template = || app.get()["spec"]["template"].take();
    let before = template();
    t.kubectl(&format!("rollout restart deployment/{NAME}"));
    wait("a ReplicaSet for the restart", || {
        t.list("ReplicaSet", "")
            .iter()
            .any(|set| set["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT].is_string())
    });
    wait_eq("the pod template", &before, template);
    wait_installed(t);
    wait("only pods of OLM's template to be left", || {
        let pods = app.wait_open(4);
        pods.iter().all(|pod| pod["metadata"]["annotations"][RESTARTED_AT].is_null()).then_some(pods)
    })
}

#[test]
#[ignore = "needs OLM: run tests/olm"]
fn the_plugin_s_restart_replaces_every_pod_after_its_drain() {
    let t = Test::new();
    let app = install(&t, &four_pods("3s"));
    let (old, spec, writes) = (app.pods(), app.get()["spec"].take(), t.write_to(&[&app]));

    let restart = run("kubectl", &["drainwell", "restart", &format!("deployment/{NAME}"), "--namespace", &t.namespace]);
    println!("{}", restart.ok());

    let new = app.pods();
    assert_eq!(expect::others(&new, &old).len(), 4, "it waits for the last pod: {new:?}");
    expect::all_drained(&t, &old, DELAY);
    expect::serving(&app, &new);
    writes.wait_for_writes_to(&new);
    wait_installed(&t);
    expect::no_replacement(&t, &app, &[old, new].concat());
    assert_eq!(app.get()["spec"], spec);
    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

/// The first control. The delay outlasts OLM's answer, so the pod that was closed for the restart reopens.
#[test]
#[ignore = "needs OLM: run tests/olm"]
fn a_rollout_restart_is_reverted_and_replaces_no_pod() {
    let t = Test::new();
    let app = install(&t, &four_pods("30s"));
    let (old, writes) = (app.pods(), t.write_to(&[&app]));

    assert_eq!(rollout_restart(&t, &app), old);

    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

/// The second control.
#[test]
#[ignore = "needs OLM: run tests/olm"]
fn without_drainwell_a_rollout_restart_is_reverted_and_loses_writes() {
    let t = Test::new();
    // A busy kubelet can take longer to stop a pod than the usual 2 s for which it holds a write.
    let app = install(&t, &Workload::deployment(NAME, 4).unmanaged().env("FLUSH_AFTER_MS", "15000"));
    let (old, writes) = (app.pods(), t.write_to(&[&app]));

    let replaced = expect::others(&old, &rollout_restart(&t, &app));

    let tally = writes.finish();
    println!("{} of 4 pods were replaced; {tally:?}", replaced.len());
    assert!(tally.unflushed > 0);
}
