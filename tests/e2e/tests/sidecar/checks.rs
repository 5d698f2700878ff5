//! `drained-when`, as the Drain shows it.

use drainwell_tests::harness::*;

pub fn wait_to_show(app: &App, words: &str) -> Value {
    app.wait_status(words, &|status| status.to_string().contains(words))
}

#[test]
fn a_pod_stays_past_its_delay_until_its_queue_is_known_to_be_empty() {
    let t = Test::new();
    let check = "metric :http/metrics queue_size{queue=\"writes\"} <= 0";
    let app = t.start(&Workload::stateful_set("ingester", 1).policy("delay", "1s").template("drained-when", check));
    let _sink = t.ledger(&[], 1);
    let pod = app.pod(0);
    pod.control(&json!({"sinkDown": true, "fill": 1000}));

    app.scale(0);
    wait_to_show(&app, "is 1000, wanted <= 0");
    pod.control(&json!({"hideMetric": true, "sinkDown": false}));
    wait_to_show(&app, "no series matches");
    wait("the queue to empty", || pod.state()["queued"] == 0);
    stays(secs(3), "a missing metric keeps the pod", || app.pods() == [pod.clone()]);

    pod.control(&json!({"hideMetric": false}));
    assert!(t.wait_deleted(pod.uid()).pod.annotation("released").is_some());
}
