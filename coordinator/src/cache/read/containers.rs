//! Reads the containers of a pod or a pod template that could be the application.

use drainwell_protocol::held::OwnHook;
use drainwell_protocol::settings::{ContainerPort, ContainerSpec, PreStopKind};
use serde_json::Value;

use super::{is_tcp, items, text};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Those that stay running, with the pod's default container first.
pub fn running(pod: &Value) -> Vec<ContainerSpec> {
    let native_sidecars = items(&pod["spec"]["initContainers"]).filter(|init| init["restartPolicy"] == "Always");
    let (all, host_network) =
        (items(&pod["spec"]["containers"]).chain(native_sidecars), pod["spec"]["hostNetwork"] == true);
    let mut containers: Vec<_> = all.map(|it| container(it, host_network)).collect();
    containers.sort_by_key(|container| pod["metadata"]["annotations"][DEFAULT_CONTAINER] != container.name);
    containers
}

pub fn pre_stop_kind(container: &Value, host_network: bool) -> PreStopKind {
    let pre_stop = &container["lifecycle"]["preStop"];
    match (text(&pre_stop["httpGet"]["host"]).as_str(), OwnHook::of(pre_stop)) {
        (_, OwnHook::Exec(_)) => PreStopKind::Command,
        ("", _) => PreStopKind::Plain,
        // The kubelet makes the call, so this is the node's loopback.
        ("127.0.0.1" | "localhost", _) if host_network => PreStopKind::Plain,
        _ => PreStopKind::OtherHost,
    }
}

fn container(container: &Value, host_network: bool) -> ContainerSpec {
    let ports = items(&container["ports"]).filter(|port| is_tcp(port));
    let number = |port: &Value| port["containerPort"].as_u64()?.try_into().ok();
    let named =
        |port: &Value| Some(ContainerPort { name: port["name"].as_str().map(str::to_owned), port: number(port)? });
    ContainerSpec {
        udp_ports: items(&container["ports"]).filter(|port| port["protocol"] == "UDP").filter_map(named).collect(),
        name: text(&container["name"]),
        ports: ports.filter_map(number).collect(),
        variables: items(&container["env"]).map(|variable| text(&variable["name"])).collect(),
        has_further_variables: items(&container["envFrom"]).next().is_some(),
        pre_stop: pre_stop_kind(container, host_network),
    }
}
