//! Hooks that fail, as the coordinator and the Drain see them.

use std::net::{SocketAddr, TcpStream};

use drainwell_tests::harness::*;

use crate::checks::wait_to_show;

fn hooked() -> Workload {
    Workload::stateful_set("ingester", 1)
        .declared()
        .template("on-prepare", "POST :http/hooks/stop")
        .template("on-cancel", "DELETE :http/hooks/stop")
        .template("on-seal", "POST :http/hooks/snapshot, POST :http/hooks/upload")
}

/// The ingesters copy their calls to the ledger once, with no retry, so its Service has to work first.
pub fn reachable_ledger(t: &Test) -> Writes {
    let ledger = t.ledger(&[], 1);
    let ip = t.get("Service", "ledger")["spec"]["clusterIP"].take();
    let address = SocketAddr::new(text(&ip).parse().expect("the Service has an address"), 8080);
    wait("the ledger's Service", || TcpStream::connect_timeout(&address, secs(2)));
    ledger
}

fn calls(pod: &Pod, call: &str) -> usize {
    items(&pod.state()["calls"]).iter().filter(|made| *made == call).count()
}

#[test]
fn a_pod_stays_shut_while_on_cancel_refuses_and_then_gets_a_new_clock() {
    let t = Test::new();
    let app = t.start(&hooked().policy("delay", "1h"));
    app.declare(0);
    let pod = app.wait_draining(1).remove(0);
    pod.control(&json!({"faults": {"DELETE /hooks/stop": {"status": 503}}}));

    app.declare(1);
    wait_to_show(&app, "DELETE :8080/hooks/stop answered 503");
    stays(secs(3), "ingest is shut", || pod.push() == 503 && pod.reread().is_closed());
    pod.control(&json!({"faults": {}}));
    assert_eq!((app.wait_open(1), pod.push()), (vec![pod.clone()], 200));

    app.declare(0);
    assert!(app.wait_draining(1)[0].annotation("prepared-at") > pod.annotation("prepared-at"));
}

#[test]
fn a_cancel_after_a_seal_that_cannot_be_undone_is_blocked_and_says_so() {
    let t = Test::new();
    let app = t.start(&hooked().policy("delay", "0s"));
    let pod = app.pod(0);
    pod.control(&json!({"faults": {"POST /hooks/upload": {"status": 500}, "DELETE /hooks/stop": {"status": 405}}}));
    app.declare(0);
    wait("on-seal to begin", || calls(&pod, "POST /hooks/snapshot") == 1);

    app.declare(1);
    app.wait_status("the refusal", &|status| status["phase"] == "Blocked" && status.to_string().contains("405"));
    stays(secs(4), "the pod is closed and the Drain says so", || {
        pod.reread().is_closed() && pod.push() == 503 && app.status()["phase"] == "Blocked"
    });
    t.wait_event(&["Warning", "cannot undo"]);
    assert_eq!(pod.by_hand("GET").json()["permanent"], true);
}

#[test]
fn local_the_scale_waits_for_a_second_hook_that_has_to_be_retried() {
    let t = Test::new();
    let app = t.start(&hooked().policy("delay", "0s"));
    let ledger = reachable_ledger(&t);
    let pod = app.pod(0);
    pod.control(&json!({"faults": {"POST /hooks/upload": {"status": 500}}}));

    app.declare(0);
    wait_to_show(&app, "POST :8080/hooks/upload answered 500");
    assert_eq!(app.replicas(), 1);
    pod.control(&json!({"faults": {}}));
    app.wait_open(0);

    let mut made = ledger.calls();
    assert!(made.len() > 3, "{made:?}");
    made.dedup();
    assert_eq!(made, ["stop", "snapshot", "upload"].map(|hook| format!("ingester-0 POST /hooks/{hook}")));
    assert_eq!(ledger.calls().iter().filter(|call| call.ends_with("snapshot")).count(), 1);
}
