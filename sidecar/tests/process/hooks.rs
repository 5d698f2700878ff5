//! `on-prepare`, `on-cancel` and `on-seal`.

use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, Claims};

use crate::rig::{App, Sidecar, pause, stays, wait};

fn hooks(app: &App) -> [String; 3] {
    let port = app.port;
    [
        format!("--on-prepare=POST :{port}/stop"),
        format!("--on-cancel=DELETE :{port}/stop"),
        format!("--on-seal=POST :{port}/snapshot, POST :{port}/upload"),
    ]
}

fn gated(app: &App) -> Sidecar {
    Sidecar::gating(app.port, &hooks(app).each_ref().map(String::as_str))
}

fn hooks_only(app: &App) -> Sidecar {
    Sidecar::start(&hooks(app).each_ref().map(String::as_str))
}

fn count(app: &App, request: &str) -> usize {
    app.begun().iter().filter(|begun| *begun == request).count()
}

#[test]
fn ingest_stays_shut_while_on_cancel_refuses() {
    let app = App::start();
    let sidecar = gated(&app);
    let first = sidecar.signed(Action::Prepare, 1).status().timestamp;
    app.answer("DELETE /stop", 503, "not\nnow");
    let refused = sidecar.signed(Action::Cancel, 2);
    assert_eq!((refused.code, refused.status().state, refused.status().permanent), (409, State::Reopening, false));
    let problem = format!("on-cancel failed: DELETE :{}/stop answered 503", app.port);
    sidecar.logged("the answer began: not now");
    assert_eq!(refused.status().problem, Some(problem));
    wait("it retries by itself", || count(&app, "DELETE /stop") >= 3);
    assert_eq!(sidecar.write(), 503);

    app.answer("DELETE /stop", 204, "");
    assert_eq!((sidecar.wait_for(State::Open).problem, sidecar.write()), (None, 200));
    assert!(sidecar.signed(Action::Prepare, 3).status().timestamp > first);
}

#[test]
fn deletes_to_an_open_sidecar_run_no_hook() {
    let app = App::start();
    let sidecar = gated(&app);
    assert!((0..100).all(|_| sidecar.by_hand("DELETE").code == 200));
    assert_eq!(sidecar.signed(Action::Cancel, 2).code, 200);
    assert!(app.begun().is_empty());
}

#[test]
fn a_seal_that_cannot_be_undone_leaves_the_pod_closed_and_says_so() {
    let app = App::start();
    let sidecar = gated(&app);
    sidecar.signed(Action::Prepare, 1);
    sidecar.signed(Action::Seal, 1);
    app.answer("DELETE /stop", 405, "");
    let refused = sidecar.signed(Action::Cancel, 2);
    assert!(refused.code == 409 && refused.status().permanent && refused.status().problem.unwrap().contains("405"));
    pause(1000);
    assert_eq!((count(&app, "DELETE /stop"), sidecar.write(), sidecar.metric("problem", "")), (1, 503, 1));

    app.answer("DELETE /stop", 200, "");
    assert_eq!((sidecar.signed(Action::Cancel, 2).code, sidecar.write()), (200, 200));
}

#[test]
fn a_failed_hook_is_retried_without_repeating_the_one_before() {
    let app = App::start();
    let sidecar = gated(&app);
    sidecar.signed(Action::Prepare, 1);
    app.answer("POST /upload", 500, "");
    let waiting = sidecar.signed(Action::Seal, 1);
    assert_eq!((waiting.code, waiting.status().state), (503, State::Sealing));
    assert_eq!(sidecar.by_hand("DELETE").code, 409);

    app.answer("POST /upload", 200, "");
    sidecar.wait_for(State::Sealed);
    let calls = app.begun();
    assert_eq!(sidecar.signed(Action::Seal, 1).code, 200);
    assert_eq!(calls[..4], ["POST /stop", "POST /snapshot", "POST /upload", "POST /upload"]);
    assert_eq!((count(&app, "POST /snapshot"), app.begun()), (1, calls));
}

#[test]
fn on_prepare_follows_the_last_write_and_precedes_the_timestamp() {
    let app = App::start();
    let sidecar = gated(&app);
    app.hold("POST /push");
    app.hold("POST /stop");
    let mut writer = sidecar.client();
    writer.begin("POST /push");
    wait("the write arrives", || count(&app, "POST /push") == 1);
    sidecar.start_closing();
    stays("the hook waits", || count(&app, "POST /stop") == 0);
    app.release("POST /push");
    wait("the hook runs", || count(&app, "POST /stop") == 1);
    stays("there is no timestamp", || sidecar.status().timestamp == 0);
    app.release("POST /stop");
    sidecar.wait_for(State::Draining);
}

#[test]
fn on_cancel_waits_for_an_on_prepare_that_is_under_way() {
    let app = App::start();
    let sidecar = hooks_only(&app);
    app.hold("POST /stop");
    sidecar.start_closing();
    wait("the hook runs", || count(&app, "POST /stop") == 1);
    assert_eq!(sidecar.by_hand("DELETE").code, 503);
    app.release("POST /stop");
    sidecar.wait_for(State::Open);
    assert_eq!(app.done(), ["POST /stop", "DELETE /stop"]);
}

#[test]
fn a_hook_that_hangs_is_given_up_and_tried_again() {
    let app = App::start();
    app.hold("POST /stop");
    let sidecar = Sidecar::start(&[&hooks(&app)[0], "--hook-timeout=200ms"]);
    sidecar.start_closing();
    wait("it is retried", || count(&app, "POST /stop") >= 2);
    assert!(sidecar.status().problem.unwrap().contains("did not finish in 200ms"));
}

#[test]
fn a_restart_of_the_application_restarts_the_clock_unless_there_are_a_gate_and_a_check() {
    for gate in [false, true] {
        let app = App::start();
        let flags = [&hooks(&app)[..], &[format!("--drained-when=GET :{}/drained", app.port)]].concat();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let sidecar = if gate { Sidecar::gating(app.port, &flags) } else { Sidecar::start(&flags) };
        let before = sidecar.signed(Action::Prepare, 1).status();
        sidecar.signed(Action::Seal, 1);
        pause(1100);
        let seal = Claims { restarts: 1, ..Sidecar::claims(Action::Seal, 1) };
        assert_eq!(sidecar.call(&seal).code, 409);
        let after = sidecar.wait_for(State::Draining);
        assert_eq!((count(&app, "POST /stop"), after.timestamp == before.timestamp), (2, gate));
        assert_eq!((sidecar.by_hand("DELETE").code, sidecar.call(&seal).code), (409, 200));
    }
}
