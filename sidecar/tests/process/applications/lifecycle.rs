//! `on-start`, `on-cancel: replace` and `drained-when: exit`.

use drainwell_protocol::hooks::Exit;
use drainwell_protocol::status::State;
use drainwell_protocol::token::Action;
use tempfile::TempDir;

use super::{StandIn, assert_held, prepare, request_hooks, wait_for_problem};
use crate::rig::{Sidecar, stays, wait};

fn ring_member(app: &StandIn) -> Sidecar {
    app.answer("POST /partition", 200, "");
    let call = |method| format!("{method} :{}/partition", app.port);
    Sidecar::start(&["--on-start", &call("DELETE"), "--on-prepare", &call("POST")])
}

#[test]
fn on_start_waits_for_the_coordinator_and_is_retried_until_it_has_succeeded_once() {
    let app = StandIn::start();
    let mut sidecar = ring_member(&app);
    stays("nothing is called", || app.requests("").is_empty());
    assert!(request_hooks(&sidecar, Action::Status, 0, |request| request.start = true).status().hooks.starting);
    wait("it says why", || sidecar.status().hooks.start_problem.is_some_and(|why| why.contains("answered 404")));
    app.answer("DELETE /partition", 200, "");
    wait("it has started", || !sidecar.status().hooks.starting);
    let calls = app.requests("").len();
    sidecar.restart();
    assert!(!request_hooks(&sidecar, Action::Status, 0, |request| request.start = true).status().hooks.starting);
    stays("it is not run again", || app.requests("").len() == calls);
}

#[test]
fn on_start_never_undoes_a_prepare() {
    let app = StandIn::start();
    let sidecar = ring_member(&app);
    request_hooks(&sidecar, Action::Status, 0, |request| request.start = true);
    wait("it is being retried", || !app.requests("DELETE").is_empty());
    sidecar.drain();
    for _ in 0..4 {
        stays("the prepare is the last call", || app.requests("").last().unwrap().starts_with("POST"));
    }
}

#[test]
fn a_prepare_that_cannot_be_undone_is_never_cancelled() {
    let app = StandIn::start();
    app.answer("POST /quiet", 200, "");
    let sidecar =
        Sidecar::gating(app.port, &["--on-cancel=replace", &format!("--on-prepare=POST :{}/quiet", app.port)]);
    assert_eq!(sidecar.by_hand("DELETE").code, 200);
    prepare(&sidecar);
    for refused in [sidecar.by_hand("DELETE"), sidecar.signed(Action::Cancel, 2)] {
        assert!(refused.code == 409 && refused.body.contains("can only be replaced"), "{}", refused.body);
    }
    assert_eq!((sidecar.write(), sidecar.signed(Action::Seal, 1).code), (503, 200));
}

#[test]
fn a_clean_exit_counts_as_drained_and_only_a_crash_or_a_cancel_lets_the_application_start_again() {
    let (app, shared) = (StandIn::start(), TempDir::new().unwrap());
    let mounted = shared.path().join("lock/mounted");
    std::fs::create_dir_all(&mounted).unwrap();
    let hook = format!("- http: POST :{}/drain\n  headers: {{X-Secret: $(SECRET)}}", app.port);
    let lock = format!("--restart-lock={}", shared.path().join("lock").display());
    let flags = ["--on-prepare", &hook, "--drained-when=exit", &lock];
    let sidecar = Sidecar::with_environment(&flags, &[("SECRET", "open sesame")]);
    let may_start = || std::fs::create_dir_all(&mounted).is_ok();
    let report = |action, exit| request_hooks(&sidecar, action, 1, |request| request.exit = exit);

    // It exits before it has answered, so the hook never succeeds.
    sidecar.signed(Action::Prepare, 1);
    wait_for_problem(&sidecar, "on-prepare failed");
    assert!(app.requests("POST")[0].contains("x-secret: open sesame\r\n") && !may_start());
    report(Action::Status, Some(Exit::Failed));
    wait("a crashed application may start again", || mounted.is_dir());
    assert_eq!(sidecar.status().state, State::Closing);

    report(Action::Status, Some(Exit::Clean));
    assert_eq!(sidecar.wait_for(State::Draining).problem, None);
    report(Action::Status, None);
    assert_held(&sidecar, "has not exited");
    assert_eq!(report(Action::Seal, Some(Exit::Clean)).code, 200);
    assert!(!may_start());
    assert_eq!(sidecar.signed(Action::Cancel, 2).code, 200);
    assert!(mounted.is_dir());
}
