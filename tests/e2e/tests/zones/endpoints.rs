//! Applications whose endpoints fail, forget, or answer wrongly.

use drainwell_tests::harness::*;

use crate::manifests::{DELAY, DELAYED, Keys, MARKER, want, zone};
use crate::scenario::{Scenario, timestamp, wait_prepared, was_called};

/// One pod that is wanted gone, and whose delayed endpoint answers a POST with this fault.
fn leaving_with(s: &Scenario, fault: &Value) -> (App, Vec<Pod>) {
    want(s, 1);
    let [a] = s.zones([zone('a', 1).mirrored().delayed("1s")]);
    let pods = a.pods();
    pods[0].control(&json!({"faults": {format!("POST {DELAYED}"): fault}}));
    want(s, 0);
    (a, pods)
}

fn answering(seconds: i64) -> Value {
    json!({"status": 200, "body": json!({"timestamp": seconds}).to_string()})
}

fn refuses_timestamp(timestamp: i64, reason: &str) {
    let s = Scenario::new();
    let (a, pods) = leaving_with(&s, &answering(timestamp));
    wait("the pod to be called", || was_called(&pods[0], "POST", DELAYED));
    s.keeps(&a, &pods, reason);
    pods[0].control(&json!({"faults": {}}));
    a.wait_open(0);
}

#[test]
fn a_timestamp_in_milliseconds_is_refused() {
    refuses_timestamp(jiff::Timestamp::now().as_millisecond(), "milliseconds");
}

#[test]
fn a_timestamp_in_the_future_is_refused() {
    refuses_timestamp(jiff::Timestamp::now().as_second() + 3600, "future");
}

#[test]
fn no_redirect_is_followed_and_no_token_is_sent() {
    let s = Scenario::new();
    let elsewhere = "/ingester/prepare-partition-downscale";
    let (a, pods) = leaving_with(&s, &json!({"status": 307, "location": elsewhere}));
    if s.is_peer() {
        a.wait_open(0);
        return;
    }
    s.keeps(&a, &pods, "307");
    assert!(was_called(&pods[0], "POST", DELAYED));
    let state = pods[0].state();
    let is_wrong = |call: &&Value| text(call).contains(elsewhere) || text(call).ends_with("authorized");
    assert_eq!(items(&state["calls"]).iter().find(is_wrong), None);
}

#[test]
fn the_timestamp_is_read_again_before_the_pod_goes() {
    let s = Scenario::new();
    want(&s, 1);
    let [a] = s.zones([zone('a', 1).mirrored().delayed("3h")]);
    let pods = a.pods();
    let two_hours_ago = answering(jiff::Timestamp::now().as_second() - 7200);
    pods[0].control(
        &json!({"faults": {format!("POST {DELAYED}"): two_hours_ago, format!("GET {DELAYED}"): two_hours_ago}}),
    );
    want(&s, 0);
    s.keeps(&a, &pods, "3h delay");

    // The application forgets its drain, just as the delay is cut to what the old timestamp would satisfy.
    pods[0].control(&json!({"faults": {}}));
    (&a).annotation(DELAY, "1h");
    wait_prepared(&pods[0]);
    s.keeps(&a, &pods, "1h delay");
}

#[test]
fn a_pod_stays_while_its_prepare_downscale_call_fails() {
    let s = Scenario::new();
    let [a] = s.zones([zone('a', 1).prepared()]);
    let pods = a.pods();
    // Tempo can write its marker and fail the call all the same.
    pods[0].http("POST", 8080, MARKER, "").ok();
    pods[0].control(&json!({"faults": {format!("POST {MARKER}"): {"status": 503}}}));
    s.wait_guarded(&a);
    assert_eq!(a.try_scale(0).is_ok(), !s.is_peer());
    s.keeps(&a, &pods, "503");

    a.scale(1);
    wait_eq("the marker", "unset\n", || pods[0].http("GET", 8080, MARKER, "").body);
    a.wait_open(1);
    pods[0].control(&json!({"faults": {}}));
    a.scale(0);
    a.wait_open(0);
}

#[test]
fn a_cancel_outlasts_a_locked_state_and_a_marker_that_takes_only_post() {
    let s = Scenario::new();
    want(&s, 1);
    let [a] = s.zones([zone('a', 1).mirrored().delayed("1h").prepared()]);
    let pods = a.pods();
    want(&s, 0);
    wait_prepared(&pods[0]);
    let mut faults = json!({format!("GET {MARKER}"): {"status": 405}, format!("DELETE {MARKER}"): {"status": 405}});
    let unlocked = json!({"faults": faults});
    faults[format!("DELETE {DELAYED}")] = json!({"status": 409});
    pods[0].control(&json!({"faults": faults}));
    want(&s, 1);
    s.keeps(&a, &pods, "409");
    pods[0].control(&unlocked);
    wait_eq("the pod's timestamp", &0, || timestamp(&pods[0]));
    a.wait_open(1);
}
