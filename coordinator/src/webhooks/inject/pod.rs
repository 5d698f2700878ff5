//! Adds the sidecar to a pod, as a pure function.
//!
//! It edits JSON, so that fields newer than this program survive.

use std::collections::BTreeMap;

use drainwell_protocol::settings::{PodNetwork, Problem, Resources, Settings, gated_udp_port};
use drainwell_protocol::spec::RedirectSpec;
use drainwell_protocol::{CONTAINER, keys, presets};
use serde_json::{Value, json};

use super::containers::{self, SidecarTemplate};
use super::earlier::Earlier;
use super::hooks::HookRequirements;
use super::pod_context::PodContext;
use super::resources::{QosClass, Sizing};
use super::{deletion, mesh, platform, ports, probes};
use crate::cache::read::items;
use crate::cache::read::pod::{DELETION_COST, is_leaving_cost};

#[derive(Debug)]
pub struct Injected {
    pub pod: Value,
    pub warnings: Vec<Problem>,
}

/// Fails with everything that is wrong with the pod's sidecar settings.
pub fn inject(
    mut pod: Value,
    template: &SidecarTemplate,
    public_key: &str,
    pod_context: &PodContext,
) -> Result<Injected, Vec<Problem>> {
    let problem = |key: &str, message: &str| Problem { key: key.to_owned(), message: message.to_owned() };
    if let Some(problem) = unfit(&pod) {
        return Err(vec![problem]);
    }
    write_out_preset(&mut pod["metadata"]);
    let earlier = Earlier::take(&mut pod["spec"]);
    let annotations = strings(&pod["metadata"]["annotations"]);
    let declared = ports::declared(&mut pod["spec"]);
    if let Some(problem) = gated_udp_port(&annotations, &declared, &crate::cache::read::containers::running(&pod)) {
        return Err(vec![problem]);
    }
    let network = PodNetwork {
        default_intercept: pod_context.default_intercept,
        host_network: pod["spec"]["hostNetwork"] == true,
    };
    let settings = Settings::from_annotations(&annotations, &declared, network)?;
    let mut requirements = HookRequirements::of(&pod, &settings)?;
    if let Some(problem) = settings.redirect_refusal(&pod_context.namespace.labels) {
        return Err(vec![problem]);
    }
    let around = if settings.redirects() { Vec::new() } else { ports::on_host(&mut pod["spec"], &settings.ports) };
    let around = around.iter().map(|port| format!("writes to the hostPort of port {port} go around the sidecar"));
    let mut warnings: Vec<_> = around.map(|message| problem(keys::INGEST_PORTS, &message)).collect();
    let rules = settings.redirects().then(|| {
        let earlier = earlier.as_ref().map_or(&[][..], |earlier| &earlier.bypass);
        let bypass = probes::bypass(&mut pod["spec"], &settings, &declared, earlier);
        RedirectSpec { bypass, mesh_user: mesh::user(&pod), ..settings.redirect_spec() }
    });

    mark_open(&mut pod, annotations, public_key);

    let survey = deletion::Survey {
        spec: &pod["spec"],
        application: &requirements.application["name"],
        bypass: rules.as_ref().map_or(&[], |rules| &rules.bypass),
        earlier: earlier.as_ref().map_or(&[], |earlier| &earlier.spec.deletion.containers),
    };
    let mut sidecar_spec = settings.spec();
    sidecar_spec.deletion = survey.complete(&pod_context.workload.deletion_spec(settings.delete_grace));
    sidecar_spec.termination_log = sidecar_spec.deletion.is_on().then(|| deletion::TERMINATION_LOG.into());
    requirements.wraps_a_command = deletion::wraps_a_command(&sidecar_spec.deletion);
    let sizing = Sizing {
        class: QosClass::of(&pod["spec"]),
        limit_ranges: &pod_context.limit_ranges,
        application: &requirements.application,
        gates_a_port: !settings.ports.is_empty(),
    };
    sidecar_spec.admin.port = match &earlier {
        // The seed differs from one invocation to the next.
        Some(earlier)
            if settings.host_network && earlier.spec.host_network && earlier.spec.proxies == sidecar_spec.proxies =>
        {
            earlier.spec.admin.port
        }
        Some(_) | None => settings.admin_port(&declared, pod_context.port_seed),
    };
    let mut sidecar = template.sidecar(&pod, &settings, sidecar_spec.admin.port, &sizing);
    requirements.equip(&mut sidecar);
    containers::add_identity(&mut sidecar_spec);
    requirements.configure(&mut sidecar_spec);
    let spec = &mut pod["spec"];
    for port in &settings.ports {
        if let Some(name) = &port.name {
            ports::take_name(spec, name, port.target);
        }
    }
    let (position, redirect, installer, mut sidecar) = match earlier.filter(|it| it.fits(&sidecar, &sidecar_spec)) {
        // What later webhooks did to it stays.
        Some(mut earlier) => {
            if settings.resources != Resources::default() {
                earlier.sidecar["resources"] = sidecar["resources"].take();
            }
            (earlier.position, earlier.redirect, earlier.installer, earlier.sidecar)
        }
        None => (0, None, None, sidecar),
    };
    sidecar["args"] = sidecar_spec.container_args().into();
    let redirect = rules.map(|rules| {
        let mut redirect = redirect.unwrap_or_else(|| template.redirect(&settings, &sizing));
        redirect["args"] = rules.args().into();
        redirect
    });
    let installer = requirements.installer(&sidecar).map(|new| installer.unwrap_or(new));
    let mut ours: Vec<_> = redirect.into_iter().chain(installer).chain([sidecar]).collect();
    // Also those of an earlier injection, since a later webhook may have given the application its profile.
    for container in &mut ours {
        platform::add_seccomp_profile(container, spec, &requirements.application);
    }
    // First among those that stay running, so that it starts before all that take writes and stops after them.
    let init = list(spec, "initContainers");
    let position = position.min(init.iter().position(ports::stays_running).unwrap_or(init.len()));
    init.splice(position..position, ours);
    add_missing(spec, "volumes", containers::volumes());
    add_missing(spec, "imagePullSecrets", template.pull_secrets.iter().map(|name| json!({"name": name})));
    requirements.add_to(&mut pod, &sizing);
    deletion::add(&mut pod["spec"], &sidecar_spec);
    if !settings.host_network {
        mesh::exclude(&mut pod, &pod_context.namespace, sidecar_spec.admin.port);
    }
    let class = QosClass::of(&pod["spec"]);
    if class != sizing.class && settings.resources != Resources::default() {
        let message = format!("changes the pod's QoS class from {:?} to {class:?}", sizing.class);
        warnings.push(problem(keys::SIDECAR_RESOURCES, &message));
    }
    Ok(Injected { pod, warnings })
}

/// Why the pod can have no sidecar, whatever its keys say.
fn unfit(pod: &Value) -> Option<Problem> {
    let message = if !pod["metadata"].is_object() || !pod["spec"]["containers"].is_array() {
        "the object is not a pod with containers".to_owned()
    } else if items(&pod["spec"]["containers"]).any(|container| container["name"] == CONTAINER) {
        format!("a container is named {CONTAINER}, as the sidecar is; rename it")
    } else {
        return platform::windows_refusal(&pod["spec"]);
    };
    Some(Problem { key: keys::ENABLED.to_owned(), message })
}

fn mark_open(pod: &mut Value, mut annotations: BTreeMap<String, String>, public_key: &str) {
    // Only a copy of a leaving pod has these, and the new pod must not inherit that drain.
    if annotations.get(DELETION_COST).is_some_and(|cost| is_leaving_cost(cost)) {
        annotations.remove(DELETION_COST);
        let own = annotations.remove(keys::SAVED_DELETION_COST);
        annotations.extend(own.map(|cost| (DELETION_COST.to_owned(), cost)));
    }
    annotations.retain(|key, _| !keys::WRITTEN.contains(&key.as_str()) && !keys::REQUESTS.contains(&key.as_str()));
    annotations.insert(keys::PUBLIC_KEY.to_owned(), public_key.to_owned());
    json_patch::merge(&mut pod["metadata"], &json!({"labels": {keys::INGEST: "open"}}));
    pod["metadata"]["annotations"] = json!(annotations);
}

/// Gives the pod the sidecar keys of its preset, so that it keeps them whatever a later release makes of that name.
/// Policy keys are left out: the workload's own would win, and a copy here would mislead.
fn write_out_preset(metadata: &mut Value) {
    let written = strings(&metadata["annotations"]);
    for (key, value) in presets::expand(&written).iter().filter(|(key, _)| keys::SIDECAR.contains(&key.as_str())) {
        metadata["annotations"][key] = value.as_str().into();
    }
}

/// Labels or annotations.
pub fn strings(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

pub(super) fn list<'a>(spec: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
    if !spec[key].is_array() {
        spec[key] = json!([]);
    }
    spec[key].as_array_mut().expect("made an array above")
}

fn add_missing(spec: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    for item in items {
        let list = list(spec, key);
        if list.iter().all(|other| other["name"] != item["name"]) {
            list.push(item);
        }
    }
}
