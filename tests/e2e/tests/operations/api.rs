//! The coordinator's API, and the limits of its server.

use drainwell_tests::harness::*;

fn rules(verbs: &[&str]) -> Value {
    json!([
        {"apiGroups": ["drainwell.dev"], "resources": ["drains"], "verbs": verbs},
        {"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["get"]},
    ])
}

fn path(t: &Test, name: &str) -> String {
    format!("/v1/namespaces/{}/statefulsets/{name}/prepare-downscale", t.namespace)
}

#[track_caller]
fn assert_refused(response: &Response, status: u16, words: &str) {
    assert!(response.status == status && text(&response.json()["error"]).contains(words), "{response:?}");
}

#[test]
fn the_callers_own_rights_decide_who_may_see_and_cancel() {
    let t = Test::new();
    let app = t.start(&Workload::stateful_set("a", 2).declared().policy("delay", "1h"));
    let (reader, writer) = (t.token("reader", &rules(&["get"])), t.token("writer", &rules(&["get", "patch"])));
    let nobody = t.token("nobody", &json!([]));
    let api = Install::api().forward("service/drainwell", 443);
    let call = |method, token: &str| api.https(method, &path(&t, "a"), Some(token));
    assert!(text(&call_when_ok(|| call("DELETE", &writer))["message"]).contains("nothing to cancel"));
    app.wait_status("no cancel", &|_| app.drain()["spec"]["cancelled"] == false);
    app.declare(1);
    let pod = app.wait_draining(1).remove(0);

    assert_refused(&api.https("DELETE", &path(&t, "a"), None), 401, "Bearer");
    assert_refused(&call("DELETE", "not-a-token"), 401, "does not accept");
    assert_refused(&call("GET", &nobody), 403, "cannot get");
    assert_refused(&call("DELETE", &reader), 403, "cannot patch");
    let elsewhere = "/v1/namespaces/default/statefulsets/a/prepare-downscale";
    assert_refused(&api.https("DELETE", elsewhere, Some(&writer)), 403, "cannot patch");
    wait_eq("the leaving pod", pod.name(), || text(&call("GET", &reader).ok()["leaving"][0]["pod"]).to_owned());
    assert_eq!((&app.drain()["spec"]["cancelled"], pod.push()), (&json!(false), 503));

    assert_eq!(call("DELETE", &writer).ok()["cancelled"], true);
    app.wait_open(2);
    assert_eq!(pod.push(), 200);
    assert_eq!(call("POST", &writer).ok()["cancelled"], false);
    assert_eq!(app.wait_draining(1), [pod]);
}

/// The Drain and the caller's new rights both take a moment to appear.
fn call_when_ok(call: impl Fn() -> Response) -> Value {
    wait("the API to answer", || Some(call()).filter(Response::is_ok)).json()
}

#[test]
fn a_post_to_one_zone_lifts_a_cancel_made_in_another() {
    let t = Test::new();
    let zone = |name| Workload::stateful_set(name, 1).declared().policy("delay", "1h").policy("group", "g");
    let zones = [t.start(&zone("a")), t.start(&zone("b"))];
    let token = t.token("writer", &rules(&["get", "patch"]));
    let api = Install::api().forward("service/drainwell", 443);
    for zone in &zones {
        zone.declare(0);
        zone.wait_draining(1);
    }
    api.https("DELETE", &path(&t, "a"), Some(&token)).ok();
    for zone in &zones {
        zone.wait_open(1);
    }
    api.https("POST", &path(&t, "b"), Some(&token)).ok();
    for zone in &zones {
        zone.wait_draining(1);
    }
}

#[test]
fn a_call_that_finds_nothing_says_why() {
    let t = Test::new();
    t.create(&Workload::stateful_set("plain", 0).unmanaged());
    let token = t.token("writer", &rules(&["get", "patch"]));
    let api = Install::api().forward("service/drainwell", 443);
    let call = |method, path: &str| api.https(method, path, Some(&token));
    wait_eq("the status once the rights apply", &404, || call("GET", &path(&t, "plain")).status);
    assert_refused(&call("DELETE", &path(&t, "plain")), 404, "is not managed by Drainwell");
    assert_refused(&call("GET", &path(&t, "absent")), 404, "there is no StatefulSet");
    assert_refused(&call("GET", &path(&t, "a%2Fstatus%3Fx")), 400, "cannot be the name");
    assert_refused(&call("PUT", &path(&t, "plain")), 405, "DELETE to cancel");
    assert_refused(&call("GET", "/prepare-downscale"), 404, "/v1/namespaces/NAMESPACE/");
}

#[test]
fn local_curl_trusts_the_published_bundle_and_bad_reviews_get_a_4xx() {
    let _t = Test::new();
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name).to_string_lossy().into_owned()
    };
    let bundle = file("ca.crt", crate::certificates::bundle().as_bytes());
    let post = |route: &str, body: &[u8]| {
        let (body, url) = (format!("@{}", file("body", body)), format!("https://drainwell.drainwell.svc{route}"));
        let resolve = format!("drainwell.drainwell.svc:443:{}:9443", Install::leader().ip());
        let flags = ["-sS", "-o", "/dev/null", "-w", "%{http_code}", "-H", "Content-Type: application/json"];
        run(
            "curl",
            &[&flags[..], &["--connect-to", &resolve, "--cacert", &bundle, "--data-binary", &body, &url]].concat(),
        )
        .stdout
    };
    for route in ["/inject", "/gate", "/workload", "/eviction"] {
        for body in [&b"{"[..], b"{}", br#"{"request": 7}"#] {
            assert!(post(route, body).starts_with('4'), "{route} took {}", String::from_utf8_lossy(body));
        }
        assert_eq!(post(route, &vec![b' '; 8 * 1024 * 1024 + 1]), "413", "{route}");
    }
}
