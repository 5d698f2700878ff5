//! Takes out what an earlier injection put in, so that a second invocation, or a pod made from a copy of a running one,
//! is injected like any other.

use drainwell_protocol::CONTAINER;
use drainwell_protocol::spec::{PortPair, RedirectSpec, SidecarSpec};
use serde_json::Value;

use super::containers::{IDENTITY, REDIRECT, image_asked_for};
use super::hooks::{INSTALLER, RUNNER, SHARED};
use super::pod::list;
use super::{deletion, ports, probes};
use crate::cache::read::items;

/// The containers of an earlier injection, with whatever other webhooks have done to them since.
pub struct Earlier {
    /// Among the init containers that are left.
    pub position: usize,
    pub sidecar: Value,
    pub redirect: Option<Value>,
    pub installer: Option<Value>,
    pub bypass: Vec<PortPair>,
    pub spec: SidecarSpec,
}

impl Earlier {
    pub fn take(pod_spec: &mut Value) -> Option<Self> {
        let sidecar = items(&pod_spec["initContainers"]).find(|container| container["name"] == CONTAINER);
        let spec = sidecar.and_then(|it| SidecarSpec::from_container_args(args(it)).ok()).unwrap_or_default();
        deletion::remove(pod_spec, &spec.deletion);

        let init = list(pod_spec, "initContainers");
        let mut take = |name: &str| {
            let position = init.iter().position(|container| container["name"] == name)?;
            Some((position, init.remove(position)))
        };
        let [_, redirect, installer] = [RUNNER, REDIRECT, INSTALLER].map(|name| Some(take(name)?.1));
        let sidecar = take(CONTAINER);
        list(pod_spec, "volumes").retain(|volume| volume["name"] != SHARED && volume["name"] != IDENTITY);
        for key in ["containers", "initContainers"] {
            for container in list(pod_spec, key).iter_mut().filter_map(Value::as_object_mut) {
                let Some(mounts) = container.get_mut("volumeMounts").and_then(Value::as_array_mut) else { continue };
                if mounts.extract_if(.., |mount| mount["name"] == SHARED).count() > 0 && mounts.is_empty() {
                    container.remove("volumeMounts");
                }
            }
        }

        let (position, sidecar) = sidecar?;
        ports::return_names(pod_spec, &sidecar, &spec.proxies);
        let rules = redirect.as_ref().and_then(|redirect| RedirectSpec::from_args(args(redirect)).ok());
        let bypass = rules.unwrap_or_default().bypass;
        probes::restore(pod_spec, &bypass);
        Some(Self { position, sidecar, redirect, installer, bypass, spec })
    }

    /// Whether its sidecar can stand for `wanted`, once it has been given the drain on deletion anew.
    pub fn fits(&self, wanted: &Value, spec: &SidecarSpec) -> bool {
        let ports = |sidecar: &Value| {
            let ports = items(&sidecar["ports"]);
            ports.map(|port| (port["name"].clone(), port["containerPort"].clone())).collect::<Vec<_>>()
        };
        let SidecarSpec { deletion, termination_log, .. } = spec.clone();
        image_asked_for(&self.sidecar) == image_asked_for(wanted)
            && ports(&self.sidecar) == ports(wanted)
            && *spec == SidecarSpec { deletion, termination_log, ..self.spec.clone() }
    }
}

fn args(container: &Value) -> impl Iterator<Item = &str> {
    items(&container["args"]).filter_map(Value::as_str)
}
