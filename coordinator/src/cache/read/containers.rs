//! Reads the containers of a pod or a pod template that could be the application.

use drainwell_protocol::deletion::WAIT_PATH;
use drainwell_protocol::settings::{ContainerPort, ContainerSpec};
use serde_json::Value;

use super::{is_tcp, items, text};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Those that stay running, with the pod's default container first.
pub fn running(pod: &Value) -> Vec<ContainerSpec> {
    let native_sidecars = items(&pod["spec"]["initContainers"]).filter(|init| init["restartPolicy"] == "Always");
    let mut containers: Vec<_> = items(&pod["spec"]["containers"]).chain(native_sidecars).map(container).collect();
    containers.sort_by_key(|container| pod["metadata"]["annotations"][DEFAULT_CONTAINER] != container.name);
    containers
}

fn container(container: &Value) -> ContainerSpec {
    let ports = items(&container["ports"]).filter(|port| is_tcp(port));
    let number = |port: &Value| port["containerPort"].as_u64()?.try_into().ok();
    let named =
        |port: &Value| Some(ContainerPort { name: port["name"].as_str().map(str::to_owned), port: number(port)? });
    let pre_stop = &container["lifecycle"]["preStop"];
    ContainerSpec {
        udp_ports: items(&container["ports"]).filter(|port| port["protocol"] == "UDP").filter_map(named).collect(),
        name: text(&container["name"]),
        ports: ports.filter_map(number).collect(),
        variables: items(&container["env"]).map(|variable| text(&variable["name"])).collect(),
        has_further_variables: items(&container["envFrom"]).next().is_some(),
        has_own_pre_stop: pre_stop.is_object() && !pre_stop.to_string().contains(WAIT_PATH),
    }
}
