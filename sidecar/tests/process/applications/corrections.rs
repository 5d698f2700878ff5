//! A check is tried early, and one that has never worked gives way to the template's.

use drainwell_protocol::hooks::UnprovenCheck;
use drainwell_protocol::token::Action;

use super::{StandIn, assert_held, assert_seals, prepare, request_hooks, token};
use crate::rig::{Client, Sidecar, wait};

fn check(app: &StandIn, metric: &str) -> String {
    format!("metric :{}/metrics {metric} <= 0", app.port)
}

fn with_a_typo(app: &StandIn) -> Sidecar {
    app.answer("GET /metrics", 200, "queue 4\nidle 0\n");
    let sidecar = Sidecar::gating(app.port, &["--drained-when", &check(app, "qeueu")]);
    let missing = || sidecar.status().hooks.unproven_check.unwrap().missing;
    wait("it names what is missing", || missing() == "qeueu is unknown: no series matches");
    sidecar
}

fn correct(sidecar: &Sidecar, check: String) -> Option<UnprovenCheck> {
    request_hooks(sidecar, Action::Status, 1, |request| request.correction = Some(check)).status().hooks.unproven_check
}

#[test]
fn a_pod_whose_check_never_worked_is_judged_by_the_newest_correction_even_after_a_restart() {
    let app = StandIn::start();
    let mut sidecar = with_a_typo(&app);
    prepare(&sidecar);
    assert_held(&sidecar, "qeueu is unknown");
    let overtaken = token(&sidecar, Action::Status, 1, |request| request.correction = Some(check(&app, "idle")));
    assert!(correct(&sidecar, check(&app, "queue")).unwrap().corrected);
    sidecar.restart();
    Sidecar::present(Client::to(sidecar.admin), Action::Status, &overtaken);
    assert_held(&sidecar, "queue is 4");
    app.answer("GET /metrics", 200, "queue 0\n");
    assert_seals(&sidecar);
}

#[test]
fn a_check_that_has_worked_once_is_kept_for_good() {
    let app = StandIn::start();
    let mut sidecar = with_a_typo(&app);
    assert!(correct(&sidecar, check(&app, "idle")).unwrap().corrected);
    app.answer("GET /metrics", 200, "qeueu 3\nidle 0\n");
    wait("its own check works", || sidecar.status().hooks.unproven_check.is_none());
    app.answer("GET /metrics", 200, "idle 0\n");
    prepare(&sidecar);
    sidecar.restart();
    assert_eq!(correct(&sidecar, check(&app, "idle")), None);
    assert_held(&sidecar, "qeueu is unknown");
}

#[test]
fn a_correction_is_refused_where_the_pod_lacks_what_it_needs() {
    let app = StandIn::start();
    let sidecar = with_a_typo(&app);
    prepare(&sidecar);
    for (text, why) in [
        ("- exec: [/bin/true]".to_owned(), "without a runner"),
        ("exit".to_owned(), "not made for that"),
        (format!("- http: GET :{}/$(TOKEN)", app.port), "the variable TOKEN"),
        (format!("GET :{}/healthz", sidecar.admin), "the sidecar's own"),
        (String::new(), "is not a check"),
        (format!("- exec: [a, '{}']", "a".repeat(8000)), "without a runner"),
    ] {
        let unproven_check = correct(&sidecar, text).unwrap();
        assert!(
            !unproven_check.corrected && unproven_check.refusal.as_ref().is_some_and(|refusal| refusal.contains(why)),
            "{unproven_check:?}"
        );
    }
    assert_held(&sidecar, "qeueu is unknown");
}
