//! Workloads that did not opt in: the loss that Drainwell prevents, and that it leaves them alone.

use drainwell_tests::harness::*;

#[test]
fn without_drainwell_a_scale_down_loses_acknowledged_writes() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("plain", 2).unmanaged());
    let writes = t.write_to(&[&app]);
    // However slow the machine, the pod still holds writes when it is stopped.
    app.pod(1).control(&json!({"sinkDown": true}));
    writes.wait_for_writes_to(&[app.pod(1)]);

    app.scale(1);
    app.wait_open(1);

    let tally = writes.finish();
    assert!((1..=tally.by_pod["plain-1"]).contains(&tally.unflushed), "{tally:?}");
    assert!(t.history().iter().all(|seen| seen.pod["spec"]["initContainers"].is_null()));
    assert!(app.drain().is_null());
}
