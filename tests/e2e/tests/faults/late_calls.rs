//! Replays to a real sidecar what a deposed coordinator could still have under way.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drainwell_protocol::token::{Action, Claims, Signer};
use drainwell_protocol::{ADMIN_PORT, PREPARE_PATH, SEAL_PATH};
use drainwell_tests::harness::*;

/// The answer's status and body, for a call signed with the install's own key.
fn call(pod: &Pod, action: Action, epoch: u64) -> (u16, String) {
    let secret = Install::api().get("Secret", "drainwell-signing-key");
    let key = STANDARD.decode(text(&secret["data"]["key"])).expect("a Secret holds base64");
    let signer = Signer::from_pkcs8(&key).expect("it is a signing key");
    let token =
        signer.sign(&Claims { uid: pod.uid().to_owned(), epoch, action, delay_ms: 0, restarts: 0, held: false });
    let (method, path) = match action {
        Action::Status => (http::Method::GET, PREPARE_PATH),
        Action::Prepare => (http::Method::POST, PREPARE_PATH),
        Action::Seal => (http::Method::POST, SEAL_PATH),
        Action::Cancel => (http::Method::DELETE, PREPARE_PATH),
    };
    runtime().block_on(async {
        let request = reqwest::Client::new().request(method, format!("http://{}:{ADMIN_PORT}{path}", pod.ip()));
        let answer = request.bearer_auth(token).timeout(PATIENCE).send().await.expect("the sidecar answers");
        (answer.status().as_u16(), answer.text().await.expect("the answer is whole"))
    })
}

#[track_caller]
fn assert_out_of_date((status, body): (u16, String)) {
    assert!(status == 409 && body.contains("out of date"), "{status} {body}");
}

#[test]
fn local_calls_from_before_a_cancel_or_a_release_have_no_effect() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).ordered().policy("delay", "1h").without("drained-when"));
    app.scale(1);
    let pod = app.wait_draining(1).remove(0);
    assert_eq!(pod.annotation("epoch"), Some("1"));
    app.scale(2);
    app.wait_open(2);

    assert_out_of_date(call(&pod, Action::Prepare, 1));
    assert_out_of_date(call(&pod, Action::Seal, 1));
    assert_eq!(pod.push(), 200);

    // An evicted pod stays, released, until the eviction is retried.
    app.policy("delay", "0s");
    assert_eq!(pod.evict().status, 429);
    wait("the release", || pod.reread().annotation("released").is_some());
    assert_out_of_date(call(&pod, Action::Cancel, 2));
    assert_eq!(pod.push(), 503);
    assert!(call(&pod, Action::Status, 3).1.contains("sealed"));
    assert_ne!(app.drain()["spec"]["cancelled"], true);
}
