//! Prepare, seal and cancel, by hand and with epochs.

use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, Claims};

use crate::rig::{App, Sidecar, pause, wait};

#[test]
fn prepare_stops_writes_and_cancel_resumes_them() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]);
    assert_eq!((sidecar.status().timestamp, sidecar.status().state, sidecar.write()), (0, State::Open, 200));

    let first = sidecar.by_hand("POST");
    assert_eq!((first.code, first.status().state), (200, State::Draining));
    assert_eq!((sidecar.write(), sidecar.client().request("GET /read").code), (503, 200));
    pause(1100);
    let again = sidecar.by_hand("POST").status();
    assert!(again.timestamp == first.status().timestamp && again.timestamp > 0 && again.elapsed_ms >= 1100);
    assert_eq!(sidecar.metric("state", "draining"), 1);
    assert_eq!(sidecar.metric("prepared_timestamp_seconds", ""), again.timestamp);

    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write(), sidecar.status().timestamp), (200, 200, 0));
    assert_eq!(app.done(), ["POST /push", "GET /read", "POST /push"]);
    assert_eq!((sidecar.metric("requests_total", "write"), sidecar.metric("refused_total", "closed")), (2, 1));
}

#[test]
fn a_prepare_that_is_still_closing_after_four_seconds_is_503() {
    let sidecar = Sidecar::gating(App::start().port, &["--shed-period=1h"]);
    let reply = sidecar.by_hand("POST");
    assert_eq!((reply.code, reply.status().state, reply.status().timestamp), (503, State::Closing, 0));
    assert!(reply.body.contains("\"error\""));
    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write()), (200, 200));
}

#[test]
fn calls_from_an_earlier_epoch_change_nothing() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    assert_eq!((sidecar.signed(Action::Prepare, 1).code, sidecar.signed(Action::Cancel, 2).code), (200, 200));
    for action in [Action::Prepare, Action::Seal, Action::Status] {
        let reply = sidecar.signed(action, 1);
        assert_eq!((reply.code, reply.status().epoch, sidecar.write()), (409, 2, 200));
    }
    sidecar.signed(Action::Prepare, 3);
    assert_eq!((sidecar.signed(Action::Cancel, 2).code, sidecar.write()), (409, 503));
}

#[test]
fn a_cancel_by_hand_outlasts_a_repeat_of_the_prepare() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.signed(Action::Prepare, 1);
    sidecar.by_hand("DELETE");
    let status = sidecar.signed(Action::Prepare, 1).status();
    assert_eq!((status.state, status.epoch, sidecar.write()), (State::Open, 1, 200));
}

#[test]
fn a_seal_needs_the_exact_epoch_and_the_whole_delay() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    assert_eq!(sidecar.signed(Action::Seal, 0).code, 409);
    sidecar.signed(Action::Prepare, 1);
    assert_eq!(sidecar.signed(Action::Seal, 3).code, 409);
    let seal = |delay_ms| sidecar.call(&Claims { delay_ms, ..Sidecar::claims(Action::Seal, 1) });
    assert_eq!(seal(3_600_000).code, 409);
    wait("the delay is over", || seal(300).code == 200);
    assert!(sidecar.status().elapsed_ms >= 300);

    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write()), (409, 503));
    assert_eq!((sidecar.signed(Action::Cancel, 2).code, sidecar.write()), (200, 200));
}

#[test]
fn a_held_pod_is_not_ready_until_it_reopens() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.signed(Action::Prepare, 1);
    assert_eq!(sidecar.api("GET /ready").code, 200);
    sidecar.call(&Claims { held: true, ..Sidecar::claims(Action::Status, 1) });
    assert_eq!((sidecar.api("GET /ready").code, sidecar.api("GET /healthz").code), (503, 200));
    sidecar.by_hand("DELETE");
    assert_eq!(sidecar.api("GET /ready").code, 200);
}
