//! Moves port names between a pod's application and its sidecar, under `intercept: port`.

use drainwell_protocol::settings::{ContainerPort, Gated};
use drainwell_protocol::spec::Proxied;
use serde_json::Value;

use crate::cache::read::{is_tcp, items};

/// The places in a container that may give one of its ports by name.
pub const HANDLERS: [&str; 5] =
    ["/livenessProbe", "/readinessProbe", "/startupProbe", "/lifecycle/postStart", "/lifecycle/preStop"];

/// The TCP ports of the containers that stay running.
pub fn declared(spec: &mut Value) -> Vec<ContainerPort> {
    let port =
        |port: &mut Value| Some(ContainerPort { name: port["name"].as_str().map(str::to_owned), port: number(port)? });
    running(spec).flat_map(tcp_ports).filter_map(port).collect()
}

/// The gated ports that the application also publishes on its node.
pub fn on_host(spec: &mut Value, gated: &[Gated]) -> Vec<u16> {
    let published = running(spec).flat_map(tcp_ports).filter(|port| port["hostPort"].as_u64().is_some_and(|p| p != 0));
    published.filter_map(|port| number(port)).filter(|&port| gated.iter().any(|gated| gated.target == port)).collect()
}

/// Takes a name from the application. Its probes and hooks get the number, and so still reach it directly.
pub fn take_name(spec: &mut Value, name: &str, target: u16) {
    for container in running(spec) {
        let Some(port) = tcp_ports(container).find(|port| port["name"] == name) else { continue };
        port.as_object_mut().expect("it has a name").remove("name");
        for handler in HANDLERS {
            for action in ["httpGet", "tcpSocket"] {
                if let Some(port) = container.pointer_mut(&format!("{handler}/{action}/port")).filter(|p| **p == name) {
                    *port = target.into();
                }
            }
        }
    }
}

/// Gives back the names that an earlier injection moved to `sidecar`.
pub fn return_names(spec: &mut Value, sidecar: &Value, proxies: &[Proxied]) {
    for moved in items(&sidecar["ports"]).filter(|port| port["name"].is_string()) {
        let Some(gated) = proxies.iter().find(|gated| number(moved) == Some(gated.listen.port)) else { continue };
        let mut ports = running(spec).flat_map(tcp_ports);
        if let Some(port) = ports.find(|port| number(port) == Some(gated.target.port) && port["name"].is_null()) {
            port["name"] = moved["name"].clone();
        }
    }
}

/// The port of a probe or a hook. The kubelet looks a name up among the container's own ports.
pub fn number_in(container: &Value, port: &Value) -> Option<u16> {
    let named = items(&container["ports"]).find(|declared| port.is_string() && declared["name"] == *port);
    named.map_or(port, |declared| &declared["containerPort"]).as_u64()?.try_into().ok()
}

pub fn stays_running(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}

pub fn running(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten().filter_map(|(key, list)| Some((key, list.as_array_mut()?)));
    lists.flat_map(|(key, list)| {
        list.iter_mut().filter(move |item| key == "containers" || (key == "initContainers" && stays_running(item)))
    })
}

fn tcp_ports(container: &mut Value) -> impl Iterator<Item = &mut Value> {
    let ports = container.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    ports.filter(|port| is_tcp(port))
}

fn number(port: &Value) -> Option<u16> {
    port["containerPort"].as_u64()?.try_into().ok()
}
