//! Coming to Argo Rollouts: a late install, a Deployment's template, the warnings, and the manual's example.

use drainwell_tests::harness::*;

use crate::definitions;
use crate::rollout::{
    API_VERSION, NAME, Rollout, assert_drained_away, basic_canary, pods_started, real_argo, routed_canary, uids,
};

/// Whether the cluster had no Rollouts when the coordinator started, as a new one has not.
fn coordinator_came_first(t: &Test) -> bool {
    let leader = Install::leader();
    let started = text(&leader["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]);
    definitions::rollouts_defined_at(t).is_none_or(|defined| started < defined.as_str())
}

#[test]
fn local_rollouts_are_picked_up_when_their_kind_is_defined_after_the_coordinator_started() {
    let mut t = Test::new();
    if !coordinator_came_first(&t) {
        assert!(real_argo().is_none(), "this would remove Argo's definition of Rollouts; pass --skip local_");
        drop(t);
        t = Test::exclusive();
        definitions::remove_rollouts(&t);
        t.install().stop();
        t.install().start();
    }
    let coordinator = Install::leader();

    let rollout = Rollout::start(&t, &basic_canary(1, &[]).declared());
    let pods = rollout.pods();
    rollout.declare(0);
    assert_drained_away(&t, &pods);
    let restarts = |pod: &Pod| pod["status"]["containerStatuses"][0]["restartCount"].clone();
    assert_eq!(restarts(&coordinator.reread()), restarts(&coordinator));
    rollout.assert_argo_undisturbed();
}

#[test]
fn a_workload_ref_takes_over_from_its_deployment_and_holds_and_returns_its_own_pods() {
    let t = Test::new();
    // Argo's write to the Deployment's size must pass even so.
    let guarded = Workload::deployment(NAME, 1).template("direct-scale", "refuse");
    let deployment = t.start(&guarded.without("delay").template("delay", "1s"));
    let (first, writes) = (deployment.pods(), t.write_to(&[&deployment]));
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME, "scaleDown": "onsuccess"});
    let rollout = Rollout::attach(&t);
    t.apply(&json!({
        "apiVersion": API_VERSION,
        "kind": "Rollout",
        "metadata": {"name": NAME},
        "spec": {"replicas": 1, "workloadRef": reference, "strategy": {"canary": {}}},
    }));
    assert_drained_away(&t, &first);
    rollout.wait_healthy();
    let (stable, old) = (rollout.stable(), rollout.wait_open(1));

    rollout.policy("direct-scale", "allow");
    rollout.policy("delay", "1h");
    rollout.wait_status("the delay's warning", &|status| status["conditions"].to_string().contains("1h delay"));
    rollout.scale(0);
    rollout.wait_split(&stable, 0, 1);
    rollout.scale(1);
    assert_eq!(uids(&rollout.wait_split(&stable, 1, 0).0), uids(&old));
    writes.wait_for_writes_to(&old);

    rollout.policy("delay", "1s");
    let next = rollout.update_through(&deployment);
    assert_drained_away(&t, &old);
    rollout.wait_split(&next, 1, 0);
    rollout.wait_healthy();
    assert_eq!(pods_started(&t), 2);
    rollout.finish(&writes);
}

/// The API server does not check a Rollout's volumes.
#[test]
fn a_mistake_in_the_pod_template_does_not_end_a_drain() {
    let t = Test::new();
    let rollout = Rollout::start(&t, &basic_canary(1, &[]).policy("delay", "1h"));
    rollout.scale(0);
    let held = rollout.wait_draining(1);
    let volume = json!({"name": "config", "configMap": {"name": "config", "defaultMode": "0644"}});
    rollout.patch(&json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}));
    rollout.policy("delay", "1s");
    assert_drained_away(&t, &held);
}

#[test]
fn a_delay_that_outlasts_the_deadline_or_slows_each_step_is_warned_of() {
    const DEADLINE: &str = "progressDeadlineSeconds";
    const STEPS: &str = "each canary step";
    let t = Test::long();
    let rollout = Rollout::attach(&t);
    for (workload, expected) in [
        (basic_canary(0, &[50]).policy("delay", "5m"), vec![STEPS]),
        (basic_canary(0, &[50]).policy("delay", "1h"), vec![DEADLINE, STEPS]),
        (routed_canary(0, &[50]).policy("delay", "1h"), vec![DEADLINE]),
        (routed_canary(0, &[50]).policy("delay", "1h").set("/spec/progressDeadlineSeconds", json!(7200)), vec![]),
        (basic_canary(0, &[50]).policy("delay", "0s"), vec![]),
    ] {
        let found = |said: &str| [DEADLINE, STEPS].into_iter().filter(|words| said.contains(words)).collect::<Vec<_>>();
        // The check fails open, so on a busy machine one answer may lack its warnings.
        wait_eq("the warnings on applying", &expected, || found(&t.try_apply(&workload.manifest).warnings.concat()));
        t.apply(&workload.manifest);
        wait_eq("the Drain's warnings", &expected, || found(&rollout.status()["conditions"].to_string()));
    }
    rollout.assert_argo_undisturbed();
}

#[test]
fn the_example_starts_without_a_warning_and_drains_as_the_manual_says() {
    let t = Test::new();
    let rollout = Rollout::attach(&t);
    let example = std::fs::read_to_string(repository().join("deploy/examples/argo-rollout.yaml")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, example.replace("localhost/drainwell-testbed:dev", &image("testbed"))).unwrap();
    let applied = t.try_kubectl(&["apply", "-f", file.path().to_str().unwrap()]);
    assert!(applied.success && applied.stderr.is_empty(), "{applied:?}");
    rollout.wait_replicas(2);
    rollout.wait_open(2);
    rollout.wait_healthy();
    let writes = t.write_to(&[&rollout]);

    t.kubectl("annotate rollout ingester drainwell.dev/replicas=1 --overwrite");
    let leaving = rollout.wait_draining(1);
    assert!(t.kubectl("get drain rollout-ingester").contains("Draining"));
    rollout.policy("delay", "1s");
    assert_drained_away(&t, &leaving);
    rollout.wait_replicas(1);
    rollout.finish(&writes);
}
