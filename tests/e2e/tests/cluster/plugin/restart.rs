//! `restart`.

use drainwell_tests::harness::*;

use super::{plugin, start};
use crate::expect::{self, DELAY};

#[test]
fn restart_replaces_each_pod_in_turn_drained_whatever_the_workload_drains_and_loses_nothing() {
    let t = Test::new();
    let workloads = [Workload::stateful_set("set", 2).policy("drain-on", "scale-down"), Workload::deployment("api", 2)];
    let apps = workloads.map(|workload| t.start(&workload));
    let writes = t.write_to(&[&apps[0], &apps[1]]);
    let before = apps.each_ref().map(|app| (app.pods(), app.get()["metadata"]["generation"].take()));

    let runs = ["restart sts/set", "restart deploy/api"].map(|arguments| start(&t, arguments));
    for ((run, app), (pods, generation)) in runs.into_iter().zip(&apps).zip(before) {
        run.end().says("[2/2]").says("was drained, and is replaced");
        let now = app.pods();
        assert!(now.len() == 2 && now.iter().all(|pod| pod.is_ready() && !pods.contains(pod)), "{now:?}");
        assert_eq!(app.get()["metadata"]["generation"], generation);
        expect::all_drained(&t, &pods, DELAY);
        let [low, high] = [0, 1].map(|index| t.wait_deleted(pods[index].uid()));
        assert!(high.deleted < low.closed, "two pods were out at once");
    }
    writes.assert_none_lost();
}

#[test]
fn restart_takes_a_lone_pod_only_when_told_to_and_never_one_that_nothing_would_replace() {
    let t = Test::new();
    let mut bare = Workload::daemon_set("bare").manifest["spec"]["template"].take();
    (bare["kind"], bare["metadata"]["name"]) = (json!("Pod"), json!("bare"));
    t.apply(&bare);
    let (lone, agent) = (t.create(&Workload::stateful_set("lone", 1)), t.create(&Workload::daemon_set("agent")));
    let (pods, agents) = (lone.wait_open(1), agent.wait_open(1));
    agent.wait_phase("Idle");
    let daemons = start(&t, "restart ds/agent");

    wait("the bare pod's Drain", || t.find("Drain", "pod-bare"));
    plugin(&t, "restart pod/bare").fails("nothing would replace it");
    plugin(&t, "restart lone").fails("--allow-downtime");
    assert_eq!(pods[0].reread().annotation("eviction-requested"), None);
    let result = plugin(&t, "restart lone --allow-downtime -o json").json();
    assert_eq!(result["replaced"], json!(["lone-0"]));
    daemons.end().says("[1/1]");
    expect::all_drained(&t, &[pods, agents].concat(), DELAY);
}

#[test]
fn a_restart_that_is_interrupted_cancelled_or_killed_reopens_its_pod() {
    let t = Test::long();
    let app = t.start(&Workload::stateful_set("ingester", 2).policy("delay", "1h").policy("drain-on", "scale-down"));
    let pods = app.pods();
    app.wait_phase("Idle");
    let draining = || {
        let run = start(&t, "restart sts/ingester");
        assert_eq!(app.wait_draining(1), pods[1..]);
        run
    };

    let run = draining();
    run.signal("INT");
    assert_eq!(run.end().code, Some(130));
    assert_eq!(pods[1].reread().annotation("eviction-requested"), None);
    expect::serving(&app, &pods);

    let run = draining();
    plugin(&t, "cancel sts/ingester").says("statefulset/ingester");
    run.end().fails("stopped after replacing 0 of 2 pods: the drain of statefulset/ingester is cancelled");
    expect::serving(&app, &pods);
    app.wait_phase("Idle");

    draining().signal("KILL");
    wait_within(secs(120) + PATIENCE, "the request to lapse", || app.closed().is_empty());
    expect::serving(&app, &pods);
}
