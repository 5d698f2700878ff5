//! Reads what a pod shows of its application, as opposed to its other containers.

use drainwell_core::{Application, Container};
use drainwell_protocol::CONTAINER;
use drainwell_protocol::settings::ContainerPort;
use kube::ResourceExt;

use super::pod_object::{self, ContainerStatus, PodObject};

pub(super) struct ApplicationFacts {
    pub started: bool,
    pub restarts: u32,
}

pub(super) fn read(pod: &PodObject) -> ApplicationFacts {
    let is_native_sidecar = |init: &&pod_object::Container| init.restart_policy.as_deref() == Some("Always");
    let native_sidecars =
        pod.spec.init_containers.iter().filter(is_native_sidecar).filter(|init| !is_injected(&init.name));
    let containers: Vec<_> = pod.spec.containers.iter().chain(native_sidecars).map(|it| container(pod, it)).collect();
    let application = Application::find(&containers, &gated_ports(pod), pod.annotations());

    let own_statuses = application.names().filter_map(|name| status_of(pod, name));
    let has_run = own_statuses.chain(&pod.status.container_statuses).any(ContainerStatus::has_run);
    ApplicationFacts { started: has_run || pod.status.phase == "Running", restarts: application.restarts() }
}

/// The injector's containers and volumes are all named after the sidecar.
fn is_injected(name: &str) -> bool {
    name.starts_with(CONTAINER)
}

fn status_of<'a>(pod: &'a PodObject, name: &str) -> Option<&'a ContainerStatus> {
    pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses).find(|status| status.name == name)
}

fn container<'a>(pod: &PodObject, container: &'a pod_object::Container) -> Container<'a> {
    let ports = container.ports.iter().filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
    let ports = ports
        .filter_map(|port| Some(ContainerPort { name: port.name.clone(), port: port.container_port.try_into().ok()? }));
    let status = status_of(pod, &container.name);
    Container {
        name: &container.name,
        ports: ports.collect(),
        restarts: status.map_or(0, |status| status.restart_count),
    }
}

/// From the sidecar's flags `--proxy=:LISTEN=:TARGET[/tcp]`, since the injector has moved the names that the key uses.
fn gated_ports(pod: &PodObject) -> Vec<u16> {
    let sidecar = pod.spec.init_containers.iter().filter(|init| init.name == CONTAINER);
    let proxies = sidecar.flat_map(|sidecar| &sidecar.args).filter_map(|arg| arg.strip_prefix("--proxy="));
    proxies.filter_map(|proxy| proxy.rsplit(':').next()?.trim_end_matches("/tcp").parse().ok()).collect()
}
