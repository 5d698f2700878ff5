//! `rehearse`.

use drainwell_tests::harness::*;

use super::{plugin, start};
use crate::expect;

fn with_hooks(name: &str, replicas: u32) -> Workload {
    Workload::stateful_set(name, replicas)
        .template("on-prepare", "POST :8080/hooks/ring")
        .template("on-seal", "POST :8080/hooks/seal")
        .template("on-cancel", "DELETE :8080/hooks/ring")
}

#[test]
fn a_rehearsal_times_the_check_and_reopens_the_pod_unsealed_unless_that_could_not_be_undone() {
    let t = Test::new();
    let other = t.create(&with_hooks("other", 1).template("on-cancel", "replace"));
    let app = t.start(&with_hooks("ingester", 2));
    let (pods, writes) = (app.pods(), t.write_to(&[&app]));
    writes.wait_for_writes_to(&pods);

    plugin(&t, "rehearse ingester-1").fails("add --yes");
    plugin(&t, "rehearse pod/ingester-1 --yes").says("passed drainwell.dev/drained-when").says("drainwell.dev/delay");
    assert!(!pods[1].reread().is_closed());
    assert_eq!(pods[1].state()["calls"], json!(["POST /hooks/ring", "DELETE /hooks/ring"]));
    t.wait_event(&["Normal Rehearsed", "ingester-1 passed"]);

    pods[0].set_ready(false);
    plugin(&t, "rehearse ingester-1 --yes").fails("min-open is 1");
    pods[0].set_ready(true);
    other.wait_open(1);
    other.wait_phase("Idle");
    plugin(&t, "rehearse other-0 --yes").fails("a cancel cannot undo");
    expect::serving(&app, &pods);
    writes.assert_none_lost();
}

#[test]
fn a_rehearsal_that_is_interrupted_cancelled_or_killed_reopens_its_pod() {
    let t = Test::new();
    let app = t.start(&with_hooks("ingester", 2));
    let pods = app.pods();
    app.wait_phase("Idle");
    pods[1].control(&json!({"sinkDown": true, "fill": 1}));
    let rehearsing = |limit: &str| {
        let run = start(&t, &format!("rehearse ingester-1 --yes --limit {limit}"));
        wait("the pod to refuse writes", || pods[1].http("POST", 8080, "/push", "discard").status == 503);
        run
    };

    let run = rehearsing("1h");
    run.signal("INT");
    assert_eq!(run.end().code, Some(130));
    assert!(!pods[1].reread().is_closed());

    let run = rehearsing("1h");
    plugin(&t, "cancel ingester").says("statefulset/ingester");
    run.end().fails("the drain was cancelled");
    wait("the cancel to be cleared", || app.drain()["spec"]["cancelled"] == false);

    rehearsing("12s").signal("KILL");
    t.wait_event(&["Rehearsed", "after 12s still"]);
    expect::serving(&app, &pods);
    assert_eq!(pods[1].reread().annotation("rehearse"), None);
}
