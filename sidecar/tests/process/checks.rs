//! `drained-when`.

use drainwell_protocol::status::State;
use drainwell_protocol::token::Action;

use crate::rig::{App, Sidecar, stays, wait};

#[test]
fn a_pod_is_not_sealed_until_its_queue_is_known_to_be_empty() {
    let app = App::start();
    let check = format!("--drained-when=metric :{}/metrics queue{{kind=\"writes\"}} <= 0", app.port);
    app.answer("GET /metrics", 200, "queue{kind=\"writes\"} 3");
    let sidecar = Sidecar::gating(app.port, &[&check]);
    wait("the check has been tried", || sidecar.status().hooks.unproven_check.is_none());
    let tries = app.begun().len();
    stays("an open pod whose check works is not polled", || app.begun().len() == tries);
    sidecar.signed(Action::Prepare, 1);

    let filler = "other_metric{label=\"value\"} 1\n".repeat(20_000);
    let full = format!("{filler}queue{{kind=\"writes\",shard=\"0\"}} 600\nqueue{{shard=\"1\",kind=\"writes\"}} 4e2");
    for (code, page, detail) in [
        (200, &*full, "is 1000, wanted <= 0"),
        (200, "queue{kind=\"reads\"} 0\nqueue_total{kind=\"writes\"} 0\n", "no series matches"),
        (200, "queue{kind=\"writes\"} NaN\n", "NaN"),
        (500, "queue{kind=\"writes\"} 0\n", "answered 500"),
    ] {
        app.answer("GET /metrics", code, page);
        wait(detail, || sidecar.status().check.is_some_and(|check| !check.passing && check.detail.contains(detail)));
        assert_eq!(sidecar.signed(Action::Seal, 1).code, 409);
    }
    app.answer("GET /metrics", 200, "queue{kind=\"writes\"} 0\nqueue{kind=\"reads\"} 5\n");
    assert_eq!(sidecar.signed(Action::Seal, 1).code, 200);
}

#[test]
fn every_seal_checks_afresh_even_when_sealed() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[&format!("--drained-when=GET :{}/drained", app.port)]);
    sidecar.signed(Action::Prepare, 1);
    for state in [State::Draining, State::Sealed] {
        wait("the check passes", || sidecar.status().check.is_some_and(|check| check.passing));
        app.answer("GET /drained", 503, "7 left");
        let refused = sidecar.signed(Action::Seal, 1);
        assert_eq!((refused.code, refused.status().state), (409, state));
        assert!(refused.body.contains("answered 503") && !refused.body.contains("7 left"));
        app.answer("GET /drained", 200, "");
        assert_eq!(sidecar.signed(Action::Seal, 1).code, 200);
    }
}

#[test]
fn a_check_that_hangs_does_not_pass_and_does_not_delay_a_cancel() {
    let app = App::start();
    app.hold("GET /drained");
    let sidecar = Sidecar::gating(app.port, &[&format!("--drained-when=GET :{}/drained", app.port)]);
    sidecar.signed(Action::Prepare, 1);
    assert_ne!(sidecar.signed(Action::Seal, 1).code, 200);
    wait("it says why", || sidecar.status().check.is_some_and(|check| check.detail.contains("did not finish")));
    assert_eq!(sidecar.signed(Action::Cancel, 2).code, 200);
}
