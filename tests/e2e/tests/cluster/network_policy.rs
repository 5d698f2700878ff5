//! NetworkPolicies: what is said of them on any cluster, and what they do where kube-router enforces them.

use drainwell_tests::harness::*;

use crate::plugin::plugin;

/// As an application's chart has it: only the application's own port is let in.
fn isolate(t: &Test) {
    let spec = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 8080}]}]});
    t.apply(&json!({"kind": "NetworkPolicy", "metadata": {"name": "chart"}, "spec": spec}));
}

fn apply_the_policy_that_check_prints(t: &Test) {
    let report = plugin(t, "check -o json").json();
    let lines = items(&report["findings"][0]["explanation"]).iter().map(text);
    let policy: Vec<_> = lines.skip_while(|line| !line.starts_with("This NetworkPolicy")).skip(1).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, policy.join("\n")).unwrap();
    t.kubectl(&format!("apply --filename {}", file.path().display()));
}

#[test]
fn one_that_admits_only_the_application_s_port_is_warned_of_with_the_one_to_add() {
    let t = Test::new();
    isolate(&t);
    let workload = Workload::stateful_set("ingester", 0);

    let warnings = t.try_apply(&workload.manifest).warnings.concat();

    assert!(warnings.contains("NetworkPolicy chart keeps the coordinator from port 9820"), "{warnings}");
    apply_the_policy_that_check_prints(&t);
    assert_eq!(t.try_apply(&workload.manifest).warnings, [""; 0]);
}

#[test]
#[ignore = "needs kube-router: run tests/network-policy"]
fn a_pod_that_is_cut_off_is_kept_and_drains_once_the_policy_that_check_prints_is_added() {
    let t = Test::new();
    isolate(&t);
    let app = t.start(&Workload::stateful_set("ingester", 3));
    let writes = t.write_to(&[&app]);

    app.scale(1);

    let status = app.wait_phase("Blocked");
    assert!(status["leaving"][0]["waitingFor"] == "unreachable" && app.pods().len() == 3, "{status}");
    apply_the_policy_that_check_prints(&t);
    app.wait_open(1);
    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

/// Its Service selects closed pods too, so they hand their writes to the pod that stays.
#[test]
#[ignore = "needs kube-router: run tests/network-policy"]
fn a_closed_pod_forwards_its_writes_under_that_policy() {
    let t = Test::new();
    isolate(&t);
    let workload = Workload::stateful_set("ingester", 2).template("late-writes", "forward").policy("delay", "1h");
    t.apply(&workload.clone().unmanaged().service());
    let app = t.create(&workload);
    app.wait_open(2);
    let from_anywhere = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 9820}]}]});
    t.apply(&json!({"kind": "NetworkPolicy", "metadata": {"name": "api"}, "spec": from_anywhere}));
    let writes = t.write_to(&[&app]);

    app.scale(1);

    let closed = app.wait_draining(1).remove(0);
    assert_eq!(closed.push(), 503, "it cannot reach the other pod");
    apply_the_policy_that_check_prints(&t);
    wait_eq("a write to the closed pod", &200, || closed.push());
    app.policy("delay", "3s");
    app.wait_open(1);
    writes.assert_none_lost();
    println!("{:?}", writes.tally());
}

#[test]
#[ignore = "needs kube-router: run tests/network-policy"]
fn the_chart_s_own_policies_let_it_drain_in_an_isolated_namespace() {
    let t = Test::exclusive();
    isolate(&t);
    let isolated = format!("networkPolicy.isolatedNamespaces={{{}}}", t.namespace);
    t.install().upgrade(&["--set", "networkPolicy.enabled=true", "--set", &isolated]);
    let app = t.start(&Workload::deployment("ingester", 2));
    let writes = t.write_to(&[&app]);

    app.scale(1);

    app.wait_open(1);
    writes.assert_none_lost();
}
