//! What survives the process, and how it ends.

use std::fs;
use std::net::TcpStream;

use drainwell_protocol::status::State;
use drainwell_protocol::token::Action;

use crate::rig::{App, H2, Sidecar, pause, stays, wait};

#[test]
fn a_killed_sidecar_comes_back_closed_with_its_clock() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    let before = sidecar.signed(Action::Prepare, 1).status();
    sidecar.kill();
    pause(500);
    sidecar.restart();
    assert_eq!(sidecar.write(), 503);
    let after = sidecar.status();
    assert_eq!((after.state, after.epoch, after.timestamp), (State::Draining, 1, before.timestamp));
    assert!(after.elapsed_ms >= 500);
}

#[test]
fn a_seal_survives_a_restart() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.signed(Action::Prepare, 1);
    sidecar.signed(Action::Seal, 1);
    sidecar.restart();
    assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write()), (409, 503));
}

#[test]
fn a_cancel_and_its_epoch_survive_a_restart() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.signed(Action::Prepare, 1);
    sidecar.signed(Action::Cancel, 2);
    sidecar.restart();
    assert_eq!((sidecar.signed(Action::Prepare, 1).code, sidecar.write()), (409, 200));
}

#[test]
fn a_new_pod_does_not_inherit_a_drain() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    sidecar.signed(Action::Prepare, 1);
    sidecar.run_as("pod-2");
    assert_eq!((sidecar.status().epoch, sidecar.write()), (0, 200));
}

#[test]
fn unreadable_state_starts_closed_and_says_why() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    for content in ["", "{\"version\":1,\"uid\":\"pod", "{\"version\":2}", "\0\0\0"] {
        sidecar.kill();
        fs::write(sidecar.path("state/state.json"), content).unwrap();
        sidecar.restart();
        assert_eq!(sidecar.write(), 503);
        assert!(sidecar.wait_for(State::Draining).problem.unwrap().contains("unreadable"));
        assert_eq!((sidecar.by_hand("DELETE").code, sidecar.write(), sidecar.status().problem), (200, 200, None));
    }
}

#[test]
fn nothing_is_promised_that_cannot_be_saved() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    // A directory in the way makes the write fail even for root.
    let obstacle = sidecar.path("state/state.json.next");
    fs::remove_file(&obstacle).unwrap();
    fs::create_dir(&obstacle).unwrap();
    let reply = sidecar.signed(Action::Prepare, 1);
    assert_eq!((reply.code, reply.status().timestamp), (503, 0));
    assert!(reply.status().problem.unwrap().contains("cannot save"));
    fs::remove_dir(&obstacle).unwrap();
    sidecar.wait_for(State::Draining);

    // The disk still holds the clock, which a restart would resume. So no write may pass yet.
    fs::remove_file(&obstacle).unwrap();
    fs::create_dir(&obstacle).unwrap();
    assert_eq!((sidecar.signed(Action::Cancel, 2).code, sidecar.write()), (503, 503));
    fs::remove_dir(&obstacle).unwrap();
    sidecar.wait_for(State::Open);
}

#[test]
fn sigterm_lets_requests_finish_and_starts_no_drain() {
    let app = App::start();
    let mut sidecar = Sidecar::gating(app.port, &[]);
    let (mut idle, mut busy, mut multiplexed) = (sidecar.client(), sidecar.client(), H2::to(sidecar.port));
    idle.request("GET /read");
    app.hold("POST /push");
    busy.begin("POST /push");
    let mut call = multiplexed.open("POST /push", &[]);
    call.end();
    wait("the writes arrive", || app.begun().len() == 3);

    sidecar.terminate();
    wait("it stops listening", || TcpStream::connect(("127.0.0.1", sidecar.port)).is_err());
    assert_eq!(idle.rest(), "");
    stays("it waits", || sidecar.exited().is_none());
    app.release("POST /push");
    assert_eq!((busy.reply().code, call.code()), (200, Some(200)));
    wait("it exits", || sidecar.exited().is_some());
    assert!(sidecar.exited().unwrap().success());

    sidecar.restart();
    assert_eq!(sidecar.write(), 200);
}

#[test]
fn only_a_shut_gate_that_no_process_of_the_pod_has_let_a_write_through_says_no_writes() {
    let app = App::start();
    let mut sidecar = Sidecar::gating(app.port, &[]);
    assert!(!sidecar.status().no_writes, "an open gate may pass one at any moment");
    sidecar.restart();
    let status = sidecar.signed(Action::Prepare, 1).status();
    assert!(status.no_writes && !status.has_passed_a_write);

    sidecar.signed(Action::Cancel, 2);
    assert_eq!(sidecar.write(), 200);
    sidecar.kill();
    sidecar.restart();
    sidecar.signed(Action::Prepare, 3);
    wait("the gate to shut", || sidecar.status().state != State::Open);
    assert_eq!((sidecar.write(), sidecar.status().no_writes), (503, false));
    assert!(sidecar.status().has_passed_a_write);

    let ungated = Sidecar::start(&[&format!("--on-prepare=POST :{}/prepare", app.port)]);
    assert!(!ungated.drain().no_writes);
}
