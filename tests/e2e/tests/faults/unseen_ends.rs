//! Pods that are asked to go while no coordinator runs.

use drainwell_tests::harness::*;

#[test]
fn with_no_coordinator_an_eviction_is_refused_and_the_next_leader_reports_the_pods_that_were_deleted() {
    let t = Test::exclusive();
    let workloads = [
        Workload::deployment("evicted", 1),
        Workload::stateful_set("deleted", 1).template("delete-grace", "1s"),
        Workload::stateful_set("gone", 1),
    ];
    let apps = workloads.map(|workload| t.create(&workload));
    let pods = apps.each_ref().map(|app| {
        let pod = app.wait_open(1).remove(0);
        app.wait_status("its roster", &|status| !items(&status["pods"]).is_empty());
        pod
    });

    t.install().stop();
    let answer = pods[0].evict();
    assert!(answer.status == 403 && answer.body.contains("no Drainwell coordinator has answered"), "{answer:?}");
    let plugin = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug").join("kubectl-drainwell");
    let force = ["force", pods[0].name(), "--reason=urgent", "-n", &t.namespace];
    wait("the Lease to lapse, and the pod to be forced", || {
        run(&plugin.to_string_lossy(), &force).stdout.contains("is annotated")
    });
    wait("the forced pod's eviction", || pods[0].evict().is_ok());
    t.delete("Pod", pods[1].name());
    t.delete("StatefulSet", "gone");
    wait("the pods to go", || t.pods("app").is_empty());
    t.wait_event(&["Warning", "FailedPreStopHook", pods[1].name()]);
    t.install().start();

    for pod in &pods {
        t.wait_event(&["Warning", "Unknown", pod.name()]);
    }
    assert_eq!(apps[1].wait_removed(&pods[1])["outcome"], "unknown");
    wait("the deleted workload's Drain to go", || t.find("Drain", &apps[2].drain_name).is_none());
}
