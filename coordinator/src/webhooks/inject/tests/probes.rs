//! Where the kubelet's probes and hooks go under `redirect`.

use super::super::ports::HANDLERS;
use super::*;

fn with_handler(annotations: &Value, handler: &str, action: &Value) -> Value {
    let mut pod = pod(annotations);
    let ports = pod["spec"]["containers"][0]["ports"].take();
    let fields = handler.rsplit('/').filter(|step| !step.is_empty()).fold(action.clone(), |it, step| json!({step: it}));
    pod["spec"]["containers"][0] = json!({"name": "app", "ports": ports});
    json_patch::merge(&mut pod["spec"]["containers"][0], &fields);
    pod
}

fn is_bypassed(ports: &str, routes: &str, handler: &str, action: &Value) -> bool {
    let annotations = json!({keys::INGEST_PORTS: ports, keys::INGEST_ROUTES: routes, keys::DELETE_GRACE: "0s"});
    let pod = injected(with_handler(&annotations, handler, action));
    let now = pod["spec"]["containers"][0].pointer(handler).unwrap();
    match redirect_of(&pod).bypass[..] {
        [] => assert_eq!(now, action),
        [pair] => {
            assert_eq!(
                (&now.as_object().unwrap().values().next().unwrap()["port"], pair.to),
                (&json!(pair.from), 8080)
            );
        }
        _ => panic!("one port has two bypasses"),
    }
    now != action
}

#[test]
fn whatever_can_kill_or_stop_the_application_goes_around_the_sidecar() {
    for handler in HANDLERS.into_iter().filter(|handler| *handler != "/readinessProbe") {
        for action in [
            json!({"httpGet": {"port": "http"}}),
            json!({"tcpSocket": {"port": 8080}}),
            json!({"grpc": {"port": 8080}}),
        ] {
            assert!(is_bypassed("http", "", handler, &action), "{handler} {action}");
            assert!(!is_bypassed("admin", "", handler, &action), "{handler} {action}");
        }
        assert!(!is_bypassed("http", "", handler, &json!({"httpGet": {"host": "10.0.0.1", "port": 8080}})));
    }
}

#[test]
fn a_readiness_probe_stays_as_written_if_a_closed_gate_would_pass_it() {
    let (get, grpc) = (json!({"httpGet": {"port": "http", "path": "ready?full"}}), json!({"grpc": {"port": 8080}}));
    for (ports, routes, action, expected) in [
        ("http", "", &get, false),
        ("http", "", &grpc, false),
        ("http", "POST /*", &get, false),
        ("http", "POST /*", &grpc, true),
        ("http", "/ready", &get, true),
        ("http/tcp", "", &get, true),
        ("http", "", &json!({"tcpSocket": {"port": "http"}}), true),
    ] {
        assert_eq!(is_bypassed(ports, routes, "/readinessProbe", action), expected, "{ports} {routes} {action}");
    }
}

#[test]
fn a_bypass_takes_no_port_that_the_pod_uses() {
    let mut pod = pod(&json!({keys::INGEST_PORTS: "http", keys::ON_PREPARE: "POST :9822/stop"}));
    pod["spec"]["containers"][1] =
        json!({"name": "other", "ports": [{"containerPort": 9823}], "livenessProbe": {"grpc": {"port": 9824}}});
    let pod = injected(pod);
    assert_eq!(redirect_of(&pod).bypass[0].to_string(), "9825=8080");
    assert_eq!(injected(pod.clone()), pod);
}

#[test]
fn a_copy_with_other_keys_is_as_if_it_had_always_had_them() {
    let keys = |rng: &mut fastrand::Rng| {
        json!({
            keys::INGEST_PORTS: rng.choice(["http", "admin", "admin, http/tcp", "9822=8080"]),
            keys::INGEST_ROUTES: rng.choice(["", "/*"]),
            keys::INTERCEPT: rng.choice(["redirect", "port"]),
        })
    };
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (before, after) = (keys(&mut rng), keys(&mut rng));
        let action = json!({rng.choice(["httpGet", "tcpSocket", "grpc"]).unwrap(): {"port": rng.u16(8080..8083)}});
        let handler = rng.choice(HANDLERS).unwrap();
        let mut copy = injected(with_handler(&before, handler, &action));
        json_patch::merge(&mut copy["metadata"]["annotations"], &after);
        let (copy, fresh) = (injected(copy), injected(with_handler(&after, handler, &action)));
        assert_eq!(copy["spec"]["containers"], fresh["spec"]["containers"], "seed {seed}");
    }
}

#[test]
fn a_bypass_outlasts_a_mesh_that_moves_the_probe_into_its_agent() {
    let probe = json!({"httpGet": {"port": "http"}});
    let mut pod = injected(with_handler(&json!({keys::INGEST_PORTS: "http"}), "/livenessProbe", &probe));
    pod["spec"]["containers"][0]["livenessProbe"]["httpGet"] = json!({"path": "/app-health/app/livez", "port": 15020});
    assert_eq!(redirect_of(&injected(pod)).bypass[0].to_string(), "9822=8080");
}

#[test]
fn a_pre_stop_that_runs_after_the_drain_on_deletion_goes_around_the_closed_gate() {
    let pod = injected(gated());
    let (bypass, held) = (redirect_of(&pod).bypass[0], &spec_of(&pod).deletion.containers[0]);
    assert_eq!((&held.pre_stop["httpGet"]["port"], bypass.to), (&json!(bypass.from), 8080));
}
