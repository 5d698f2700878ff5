//! Who may call the API, and what it makes of bad requests.

use drainwell_protocol::status::State;
use drainwell_protocol::token::{Action, Claims, Signer};

use crate::rig::{App, Client, Sidecar};

fn remote(sidecar: &Sidecar) -> Client {
    Client::between("127.0.0.2", "127.0.0.1", sidecar.admin)
}

#[test]
fn a_remote_caller_without_a_token_gets_only_probes_and_metrics() {
    let sidecar = Sidecar::gating(App::start().port, &[]).guarded();
    for method in ["GET", "POST", "DELETE"] {
        assert_eq!(remote(&sidecar).request(&format!("{method} /prepare-downscale")).code, 401);
    }
    for path in ["/metrics", "/healthz", "/ready"] {
        assert_eq!(remote(&sidecar).request(&format!("GET {path}")).code, 200);
    }
    assert_eq!((sidecar.status().state, sidecar.metric("auth_failures_total", "")), (State::Open, 3));

    let token = sidecar.signer.sign(&Sidecar::claims(Action::Prepare, 1));
    assert_eq!(Sidecar::present(remote(&sidecar), Action::Prepare, &token).code, 200);
}

#[test]
fn a_caller_on_loopback_may_read_and_cancel_but_not_close() {
    let app = App::start();
    let sidecar = Sidecar::gating(app.port, &[]).guarded();
    let refused = sidecar.by_hand("POST");
    assert!(refused.code != 200 && refused.body.contains("rehearse"), "{}", refused.body);
    assert_eq!((sidecar.status().state, sidecar.write()), (State::Open, 200));

    sidecar.signed(Action::Prepare, 1);
    assert_eq!((sidecar.write(), sidecar.by_hand("DELETE").code, sidecar.write()), (503, 200, 200));
}

#[test]
fn allow_unauthenticated_admits_remote_callers_but_nobody_seals_by_hand() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    assert_eq!(remote(&sidecar).request("POST /prepare-downscale").code, 200);
    assert_eq!(remote(&sidecar).request("POST /prepare-downscale/seal").code, 401);
    assert_eq!(sidecar.api("POST /prepare-downscale/seal").code, 401);
    assert_eq!(remote(&sidecar).request("DELETE /prepare-downscale").code, 200);
}

#[test]
fn a_token_is_good_for_one_pod_and_one_action_even_from_loopback() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let prepare = |token: &str| Sidecar::present(Client::to(sidecar.admin), Action::Prepare, token).code;
    let claims = Sidecar::claims(Action::Prepare, 1);
    assert_eq!(prepare(&sidecar.signer.sign(&Claims { uid: "pod-2".to_owned(), ..claims })), 403);
    assert_eq!(prepare(&sidecar.signer.sign(&Sidecar::claims(Action::Status, 1))), 403);
    assert_eq!(prepare("nonsense"), 401);
    assert_eq!(sidecar.status().state, State::Open);
}

#[test]
fn a_replaced_public_key_takes_over_without_a_restart() {
    let mut sidecar = Sidecar::gating(App::start().port, &[]);
    assert_eq!(sidecar.signed(Action::Status, 0).code, 200);
    let old = std::mem::replace(&mut sidecar.signer, Signer::from_pkcs8(&Signer::generate().unwrap()).unwrap());
    assert_eq!(sidecar.signed(Action::Status, 0).code, 401);

    std::fs::write(sidecar.path("key"), sidecar.signer.public_key()).unwrap();
    assert_eq!(sidecar.signed(Action::Status, 0).code, 200);
    sidecar.signer = old;
    assert_eq!(sidecar.signed(Action::Status, 0).code, 401);
}

#[test]
fn malformed_and_oversized_calls_get_a_4xx_and_change_nothing() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let post = "POST /prepare-downscale HTTP/1.1\r\nhost: test\r\n";
    for (request, code) in [
        ("POST /prepare-downscale\0\r\n\r\n".to_owned(), 400),
        (format!("{post}x: {}\r\n\r\n", "a".repeat(20_000)), 431),
        (format!("{post}content-length: 100000\r\n\r\n"), 413),
        (format!("{post}transfer-encoding: chunked\r\n\r\n1400\r\n{}\r\n0\r\n\r\n", " ".repeat(0x1400)), 413),
        (format!("{post}transfer-encoding: chunked\r\n\r\nzz\r\n"), 400),
        (format!("{post}content-length: 3\r\n\r\n{{{{{{"), 400),
        ("PUT /prepare-downscale HTTP/1.1\r\n\r\n".to_owned(), 405),
        ("POST /prepare HTTP/1.1\r\n\r\n".to_owned(), 404),
    ] {
        assert_eq!(Client::to(sidecar.admin).send(&request).reply().code, code, "{request:.120}");
    }
    assert_eq!(sidecar.status().state, State::Open);
}

#[test]
fn idle_connections_do_not_keep_a_caller_out() {
    let sidecar = Sidecar::gating(App::start().port, &[]);
    let mut idle: Vec<_> = (0..140).map(|_| Client::to(sidecar.admin)).collect();
    assert_eq!(sidecar.api("GET /healthz").code, 200);
    assert_eq!(idle[0].rest(), "");
}

#[test]
fn on_the_nodes_network_loopback_proves_nothing() {
    let sidecar = Sidecar::start(&["--host-network", "--ingest-ports=none", "--drained-when=GET :1/empty"]).guarded();
    for method in ["POST", "DELETE", "GET"] {
        let reply = sidecar.by_hand(method);
        assert!(reply.code == 401 && reply.body.contains("shares its node's network"), "{reply:?}");
    }
    assert_eq!(sidecar.signed(Action::Status, 0).status().state, State::Open);
}
