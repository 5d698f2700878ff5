//! `off`, and the way back that it prints.

use drainwell_tests::harness::*;

use super::plugin;
use crate::expect;

#[test]
fn off_frees_a_cluster_whose_coordinator_died_in_mid_drain_and_on_takes_the_drains_up_again() {
    let t = Test::exclusive();
    t.install().reinstall_afterwards();
    let workloads = [
        Workload::stateful_set("held", 2),
        Workload::deployment("shrunk", 2),
        Workload::deployment("updated", 1),
        Workload::stateful_set("rolled", 2),
    ];
    for workload in &workloads {
        t.apply(&workload.service());
    }
    let apps = workloads.map(|workload| t.create(&workload.policy("delay", "1h")));
    for app in &apps {
        app.wait_open(app.replicas());
    }
    let writes = t.write_to(&apps.each_ref());
    let agent = Workload::daemon_set("agent").template("delay", "1h");
    let daemons = t.create(&agent.clone().unmanaged());
    wait("its pods", || {
        daemons.get()["status"]["numberReady"].as_u64() > Some(0) && daemons.pods().iter().all(Pod::is_ready)
    });
    t.apply(&agent.manifest);
    daemons.wait_draining(1);
    let [held, shrunk, updated, rolled] = &apps;
    held.scale(0);
    shrunk.scale(1);
    for app in [updated, rolled] {
        app.patch(&json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}));
    }
    for (app, count) in apps.iter().zip([2, 1, 1, 1]) {
        app.wait_draining(count);
    }
    let written_to: Vec<Pod> = apps.iter().flat_map(|app| app.pods()).collect();
    let pods = t.pods("app");
    let dead = json!({"spec": {"template": {"spec": {"nodeSelector": {"no-such": "node"}}}, "strategy": {"type": "Recreate", "rollingUpdate": null}}});
    let strategy = Install::api().get("Deployment", "drainwell")["spec"]["strategy"].take();
    Install::api().patch("Deployment", "drainwell", &dead);
    wait("the coordinator to be dead", || Install::api().pods("").iter().all(|pod| pod["spec"]["nodeName"].is_null()));

    plugin(&t, "off").fails("pass --yes");
    plugin(&t, "off --dry-run").says("held: raise its size to 2");
    assert_eq!(held.replicas(), 0);
    let off = plugin(&t, "off --yes");

    off.says("Drainwell is off");
    writes.wait_for_writes_to(&written_to);
    stays(expect::A_WHILE, "no pod is deleted", || {
        pods.iter().all(|pod| pod.reread() == *pod && !pod.reread().is_terminating())
    });
    let mut template = held.get()["spec"]["template"].take();
    template["metadata"]["name"] = json!("admitted");
    assert!(t.call("POST", "Pod", "?dryRun=All", &template).is_ok());
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pods[0].name()}});
    t.call("POST", "Pod", &format!("{}/eviction?dryRun=All", pods[0].name()), &eviction).ok();
    assert!(t.list("Service", "").iter().all(|service| service["spec"]["selector"][key("ingest")].is_null()));

    let mended = json!({"spec": {"template": {"spec": {"nodeSelector": {"no-such": null}}}, "strategy": strategy}});
    Install::api().patch("Deployment", "drainwell", &mended);
    let way_back = off.stdout.lines().find_map(|line| line.strip_prefix("To come back: kubectl ")).unwrap();
    super::Run::start(std::process::Command::new("kubectl").args(way_back.split(' '))).end().says("Drainwell is on");

    for (app, count) in apps.iter().zip([2, 1, 1, 1]) {
        app.wait_draining(count);
    }
    daemons.wait_draining(1);
    assert!(pods.iter().all(|pod| pod.reread() == *pod && !pod.reread().is_terminating()));
    for app in &apps {
        app.policy("delay", "1s");
    }
    for (app, count) in apps.iter().zip([0, 1, 1, 2]) {
        wait("the drains to end", || app.status()["phase"] == "Idle" && app.closed().is_empty());
        app.wait_open(count);
    }
    writes.assert_none_lost();
}
