//! Callers without a token or without the rights are refused, and change nothing.

use drainwell_tests::harness::*;

use crate::expect::A_WHILE;

#[test]
fn callers_without_rights_can_neither_start_nor_cancel_a_drain() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("ingester", 2).declared().policy("delay", "1h"));
    let pods = app.pods();
    app.declare(1);
    app.wait_draining(1);

    for (pod, method, path) in [(0, "POST", ""), (1, "DELETE", ""), (1, "POST", "/seal")] {
        assert_eq!(
            pods[pod].http(method, 9820, &format!("/prepare-downscale{path}"), "").status,
            401,
            "{method} {path}"
        );
    }

    let viewer =
        t.token("viewer", &json!([{"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": ["get"]}]));
    let stranger = t.token("stranger", &json!([]));
    let coordinator = Install::api().forward("service/drainwell", 443);
    let path = format!("/v1/namespaces/{}/statefulsets/ingester/prepare-downscale", t.namespace);
    for (method, token, status) in [
        ("DELETE", None, 401),
        ("DELETE", Some("not-a-token"), 401),
        ("GET", Some(&*stranger), 403),
        ("DELETE", Some(&*viewer), 403),
        ("GET", Some(&*viewer), 200),
    ] {
        let response = coordinator.https(method, &path, token);
        assert_eq!(response.status, status, "{method}: {}", response.body);
    }

    stays(A_WHILE, "the drain goes on as it was", || [pods[0].push(), pods[1].push()] == [200, 503]);
}
