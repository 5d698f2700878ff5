//! A mistake in `drained-when`, and its correction.

use drainwell_tests::harness::*;

#[test]
fn a_misspelt_metric_is_warned_of_with_no_drain_and_its_correction_rolls_out_drained() {
    let t = Test::long();
    let with = |metric: &str| {
        let check = format!("metric :http/metrics {metric} <= 0");
        Workload::stateful_set("ingester", 2).policy("delay", "0s").template("drained-when", &check)
    };
    let app = t.start(&with("queue_szie"));
    let old = app.pods();
    wait_within(secs(120), "a warning that names what is missing", || {
        app.status()["conditions"].to_string().contains("queue_szie is unknown: no series matches")
    });

    let _sink = t.ledger(&[], 1);
    old[1].control(&json!({"sinkDown": true, "fill": 5}));
    t.apply(&with("queue_size").manifest);
    app.wait_status("the corrected check", &|status| text(&status["reason"]).contains("queue_size is 5"));
    t.wait_event(&["CheckCorrected", "ingester-1"]);
    old[1].control(&json!({"sinkDown": false}));
    for pod in old.iter().rev() {
        assert_eq!(t.wait_deleted(pod.uid()).pod.annotation("released"), Some("drained"));
    }
    app.wait_open(2);
    app.wait_status("no warning", &|status| !status.to_string().contains("queue_szie"));
}
