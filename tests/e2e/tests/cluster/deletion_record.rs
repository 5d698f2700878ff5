//! Pods with claims that they may not come back to, and the record of how pods ended.

use drainwell_tests::harness::*;

use crate::deletion::{protected, slow_to_flush};
use crate::plugin::plugin;
use crate::stuck::wait_counted;

fn with_doomed_claims(t: &Test, replicas: u32, when: &str) -> Workload {
    let workload = protected(Workload::stateful_set("shard", replicas)).with_claims(t, 2);
    workload.set("/spec/persistentVolumeClaimRetentionPolicy", json!({when: "Delete"}))
}

#[test]
fn local_a_pod_with_claims_is_drained_when_its_stateful_set_is_deleted_and_not_when_it_is_restarted() {
    let t = Test::new();
    let workload = slow_to_flush(with_doomed_claims(&t, 1, "whenDeleted"))
        .template("on-prepare", "POST :8080/hooks/prepare")
        .template("on-cancel", "POST :8080/hooks/resume");
    let (app, sink) = (t.start(&workload), t.ledger(&[], 1));
    let first = app.pod(0);
    t.delete("Pod", first.name());
    assert_eq!((&app.wait_removed(&first)["outcome"], sink.calls().len()), (&json!("other"), 0));

    t.delete("Pod", "ledger");
    wait("the ledger to go", || t.find("Pod", "ledger").is_none());
    let (second, writes) = (app.wait_open(1).remove(0), t.write_to(&[&app]));
    t.delete("StatefulSet", "shard");

    assert_eq!(writes.lost_with(&second), 0);
    wait_counted(&t, "drained-on-deletion", 1);
    wait("the Drain to go", || t.find("Drain", &app.drain_name).is_none());
}

#[test]
fn local_a_pod_that_is_evicted_just_before_the_size_drops_is_warned_of() {
    let t = Test::new();
    let app = t.start(&with_doomed_claims(&t, 2, "whenScaled").env("FLUSH_ON_TERM_MS", "3600000"));
    let pod = app.pod(1);

    assert!(pod.evict().is_ok());
    wait("its SIGTERM", || !pod.http("GET", 8080, "/read", "").is_ok());
    app.scale(1);

    t.wait_event(&["Warning", "Vanished", pod.name()]);
    assert_eq!(app.wait_removed(&pod)["cause"], "scale-down");
}

#[test]
fn a_loss_in_a_namespace_that_is_being_deleted_is_warned_of_outside_it() {
    let t = Test::new();
    let pod = t.start(&Workload::stateful_set("ingester", 1).template("delete-grace", "2s")).pod(0);
    pod.control(&json!({"fill": 1}));
    t.delete("Namespace", &t.namespace);
    Api::new("default").wait_event(&["Warning", &format!("Namespace/{}", t.namespace), pod.name()]);
}

#[test]
fn history_tells_how_each_pod_ended_and_nothing_is_written_while_nothing_changes() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 3).policy("delay", "1s"));
    let pods = app.pods();
    pods[1].control(&json!({"fill": 1}));
    app.scale(1);
    app.wait_removed(&pods[2]);
    plugin(&t, "force ingester-1 --reason gone").says("ingester-1");
    let forced = app.wait_removed(&pods[1]);
    t.delete("Pod", "ingester-0?gracePeriodSeconds=0");
    app.wait_removed(&pods[0]);

    assert!(text(&forced["forcedBy"]).ends_with(": \"gone\"") && forced["check"].is_string(), "{forced}");
    let history = plugin(&t, "history sts/ingester --since 1h");
    for words in ["ingester-2", "scale-down", "drained", "forced", "deletion", "vanished"] {
        history.says(words);
    }
    let next = app.wait_open(1).remove(0);
    let tag = &next.uid()[next.uid().len() - 6..];
    app.wait_status("a roster of the new pod", &|status| {
        status["pods"] == json!([format!("ingester-{{0:{tag}}}")]) && status["phase"] == "Idle"
    });
    std::thread::sleep(secs(6));
    let version = || app.drain()["metadata"]["resourceVersion"].take();
    let before = version();
    stays(secs(5), "the Drain is not written", || version() == before);
}
