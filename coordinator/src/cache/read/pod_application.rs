//! Reads what a pod shows of its application, as opposed to its other containers.

use drainwell_core::config::opts_in;
use drainwell_core::{Application, ContainerState, ObservedContainer};
use drainwell_protocol::CONTAINER;
use drainwell_protocol::settings::ContainerPort;
use drainwell_protocol::spec::SidecarSpec;
use kube::ResourceExt;

use super::pod_object::{self, ContainerStatus, PodObject};
use super::pod_sidecar;

pub(super) struct ApplicationFacts {
    pub started: bool,
    pub is_down: bool,
    pub restarts: u32,
    pub has_other_containers: bool,
    /// The names of its containers.
    pub containers: Vec<String>,
    /// For [`Pod::containers`](drainwell_core::Pod::containers).
    pub candidates: Vec<ObservedContainer>,
}

pub(super) fn read(pod: &PodObject, sidecar: &SidecarSpec) -> ApplicationFacts {
    let is_native_sidecar = |init: &&pod_object::Container| init.restart_policy.as_deref() == Some("Always");
    let native_sidecars =
        pod.spec.init_containers.iter().filter(is_native_sidecar).filter(|init| !is_injected(&init.name));
    let containers: Vec<_> = pod.spec.containers.iter().chain(native_sidecars).map(|it| container(pod, it)).collect();
    let gated: Vec<_> = sidecar.proxies.iter().map(|proxied| proxied.target.port).collect();
    let application = Application::find(&containers, &gated, pod.annotations());

    let own_statuses = application.names().filter_map(|name| status_of(pod, name));
    let has_run = own_statuses.chain(&pod.status.container_statuses).any(ContainerStatus::has_run);
    let needs_candidates = pod_sidecar::container(pod).is_none() && (containers.len() > 1 || opts_in(pod.labels()));
    ApplicationFacts {
        has_other_containers: containers.len() > application.names().count(),
        containers: application.names().map(str::to_owned).collect(),
        started: has_run || pod.status.phase == "Running",
        is_down: application.is_down(),
        restarts: application.restarts(),
        candidates: if needs_candidates { containers } else { Vec::new() },
    }
}

/// The kubelet writes the Ready condition just before it sets the start time, and moves its time with each change.
pub(super) fn was_never_ready(pod: &PodObject) -> bool {
    let Some(ready) = pod.status.conditions.iter().find(|condition| condition.r#type == "Ready") else { return false };
    match (&ready.last_transition_time, &pod.status.start_time) {
        (Some(changed), Some(started)) => ready.status == "False" && changed <= started,
        _ => false,
    }
}

/// Whether any of the user's containers can write to a volume. Another one may keep the application's data there.
pub(super) fn has_writable_volume(pod: &PodObject) -> bool {
    let containers =
        pod.spec.containers.iter().chain(pod.spec.init_containers.iter().filter(|it| !is_injected(&it.name)));
    let mut mounts = containers.flat_map(|container| container.volume_mounts.iter().chain(&container.volume_devices));
    let is_read_only = |name: &str| pod.spec.volumes.iter().any(|it| it.name == name && it.read_only_source.is_some());
    let is_drainwells =
        |name: &str| pod_sidecar::container(pod).is_some_and(|it| it.volume_mounts.iter().any(|own| own.name == name));
    mounts.any(|mount| !mount.read_only && !is_drainwells(&mount.name) && !is_read_only(&mount.name))
}

/// The injector's init containers are all named after the sidecar.
fn is_injected(name: &str) -> bool {
    name.starts_with(CONTAINER)
}

pub(super) fn status_of<'a>(pod: &'a PodObject, name: &str) -> Option<&'a ContainerStatus> {
    pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses).find(|status| status.name == name)
}

fn container(pod: &PodObject, container: &pod_object::Container) -> ObservedContainer {
    let ports = container.ports.iter().filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
    let ports = ports
        .filter_map(|port| Some(ContainerPort { name: port.name.clone(), port: port.container_port.try_into().ok()? }));
    let status = status_of(pod, &container.name);
    let state = match status.map(|status| &status.state) {
        Some(state) if state.waiting.is_some() => ContainerState::Waiting,
        Some(state) if state.terminated.is_some() => ContainerState::Terminated,
        Some(_) | None => ContainerState::Running,
    };
    let restarts = status.map_or(0, |status| status.restart_count);
    ObservedContainer { name: container.name.clone(), ports: ports.collect(), restarts, state }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(pod: Value) -> PodObject {
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_volume_is_writable_unless_its_mount_or_its_source_says_otherwise() {
        let cases = [
            ("volumeMounts", "data", false, "emptyDir", true),
            ("volumeMounts", "data", false, "somethingNew", true),
            ("volumeMounts", "drainwell-data", false, "hostPath", true),
            ("volumeDevices", "data", false, "ephemeral", true),
            ("volumeMounts", "data", true, "hostPath", false),
            ("volumeMounts", "data", false, "configMap", false),
            ("volumeMounts", "data", false, "downwardAPI", false),
            ("volumeMounts", "drainwell-shared", false, "emptyDir", false),
        ];
        for (list, name, read_only, source, is_writable) in cases {
            let container = json!({"name": "app", list: [{"name": name, "readOnly": read_only}]});
            let sidecar = json!({"name": CONTAINER, "volumeMounts": [{"name": "drainwell-shared"}]});
            let spec = json!({"containers": [container], "initContainers": [sidecar], "volumes": [{"name": name, source: {}}]});
            assert_eq!(has_writable_volume(&pod(json!({"spec": spec}))), is_writable, "{spec}");
        }
    }

    #[test]
    fn a_pod_was_never_ready_only_if_its_condition_has_not_changed_since_it_started() {
        let cases = [("False", 9, true), ("False", 10, true), ("False", 11, false), ("True", 10, false)];
        for (ready, second, is_never) in cases {
            let changed = format!("2026-01-01T00:00:{second:02}Z");
            let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": changed});
            let status = json!({"startTime": "2026-01-01T00:00:10Z", "conditions": [condition]});
            assert_eq!(was_never_ready(&pod(json!({"status": status}))), is_never, "{status}");
        }
        assert!(!was_never_ready(&pod(json!({}))));
    }
}
