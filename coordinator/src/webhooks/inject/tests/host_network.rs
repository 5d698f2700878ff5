//! The ports of a sidecar that shares its node's network.

use std::collections::BTreeSet;

use super::*;

fn on_host(port: Option<u16>) -> Value {
    let (ingest, ports) =
        port.map_or(("none", json!([])), |port| ("in", json!([{"name": "in", "containerPort": port}])));
    let mut pod = pod(&json!({
        keys::INGEST_PORTS: ingest, keys::INTERCEPT: "port", keys::DRAINED_WHEN: "exit", keys::DELETE_GRACE: "9s",
    }));
    pod["spec"] = json!({"hostNetwork": true, "containers": [{"name": "app", "ports": ports}]});
    pod
}

fn seeded(pod: Value, port_seed: u16) -> Value {
    super::super::inject(pod, &template(), "KEY", &PodContext { port_seed, ..PodContext::default() }).unwrap().pod
}

fn ports_of(pod: &Value) -> Vec<u64> {
    sidecar(pod)["ports"].as_array().unwrap().iter().map(|port| port["containerPort"].as_u64().unwrap()).collect()
}

#[test]
fn applications_on_different_ports_have_sidecars_on_different_ports_in_every_pod_alike() {
    let mut taken = BTreeSet::new();
    for port in [80, 443, 2080, 4317, 4318, 5044, 8080, 8081, 9090, 10080, 18080, 24224] {
        let ports = ports_of(&seeded(on_host(Some(port)), 1));
        assert_eq!(ports, ports_of(&seeded(on_host(Some(port)), 2)));
        assert!(ports.len() == 2 && ports.into_iter().all(|port| port >= 61000 && taken.insert(port)), "{port}");
    }
}

#[test]
fn replicas_with_no_port_can_share_a_node_and_each_keeps_its_port_when_invoked_again() {
    let first = seeded(on_host(None), 1);
    assert_ne!(ports_of(&first), ports_of(&seeded(on_host(None), 2)));
    assert_eq!(seeded(first.clone(), 2), first);
}

#[test]
fn the_probes_and_the_hook_use_the_pods_own_api_port_and_loopback_is_not_trusted() {
    let mut pod = on_host(Some(8080));
    pod["spec"]["containers"][0]["lifecycle"] =
        json!({"preStop": {"httpGet": {"path": "/wait-for-drain", "port": 9820}}});
    let pod = injected(pod);
    let (spec, hook) = (spec_of(&pod), &pod["spec"]["containers"][0]["lifecycle"]["preStop"]["httpGet"]);
    let [ready, live] = ["readinessProbe", "livenessProbe"].map(|probe| &sidecar(&pod)[probe]["httpGet"]["port"]);
    assert_eq!([ready, live, &hook["port"], &sidecar(&pod)["ports"][0]["containerPort"]], [spec.admin.port; 4]);
    assert!(spec.host_network && hook["host"] == "127.0.0.1");
    assert!(!spec_of(&injected(by_name())).host_network);
}
