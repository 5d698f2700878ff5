//! What the drain on deletion needs in a pod: a `preStop` that waits in each container, one in the sidecar, and time.
//!
//! A container has only one `preStop`, so its own moves into the sidecar's flags, and runs after the drain.

use std::time::Duration;

use drainwell_protocol::CONTAINER;
use drainwell_protocol::deletion::{DeletionSpec, WAIT_PATH};
use drainwell_protocol::held::{HeldContainer, HttpGet, OwnHook, Probe, RESTART_WAIT};
use drainwell_protocol::settings::PreStopKind;
use drainwell_protocol::spec::{PortPair, SidecarSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::hooks::{WRAPPER, wrapper_mount};
use super::pod::list;
use super::ports::{self, stays_running};
use crate::cache::read::containers::pre_stop_kind;
use crate::cache::read::{items, text};

/// Where both ways of building the image put the program.
const PROGRAM: &str = "/usr/local/bin/drainwell-sidecar";
pub const TERMINATION_LOG: &str = "/dev/termination-log";
const GRACE_PERIOD: &str = "terminationGracePeriodSeconds";
const DEFAULT_GRACE_PERIOD: u64 = 30;
/// The probes whose failure stops a container.
const PROBES: [&str; 2] = ["livenessProbe", "startupProbe"];
/// Istio moves an HTTP hook into its agent, which then calls the hook that it found.
const MOVED_BY_MESH: &str = "/app-lifecycle/";

/// What the pod's spec says of its containers and its grace period, before either is changed.
pub struct Survey<'a> {
    pub spec: &'a Value,
    pub application: &'a Value,
    /// The ports by which probes go around the sidecar.
    pub bypass: &'a [PortPair],
    /// The containers that an earlier injection held.
    pub earlier: &'a [HeldContainer],
}

impl Survey<'_> {
    /// Completes what the workload's policy has decided.
    pub fn complete(&self, from_policy: &DeletionSpec) -> DeletionSpec {
        if !from_policy.is_on() {
            return DeletionSpec::default();
        }
        // The drain may need any container, such as a proxy or an exporter. A native sidecar stops later anyway.
        let is_held = |init: &&Value| init["name"] == *self.application || init["lifecycle"]["preStop"].is_object();
        let native = items(&self.spec["initContainers"]).filter(|init| stays_running(init)).filter(is_held);
        let mut containers: Vec<_> =
            items(&self.spec["containers"]).chain(native).filter_map(|it| self.hold(it)).collect();
        containers.sort_by_key(|held| held.name != *self.application);
        let own_grace = Duration::from_secs(self.spec[GRACE_PERIOD].as_u64().unwrap_or(DEFAULT_GRACE_PERIOD));
        DeletionSpec { own_grace, containers, ..from_policy.clone() }
    }

    fn hold(&self, container: &Value) -> Option<HeldContainer> {
        let name = container["name"].as_str()?.to_owned();
        if let Some(earlier) = self.earlier.iter().find(|held| held.name == name && was_moved_by_mesh(container)) {
            return Some(earlier.clone());
        }
        if pre_stop_kind(container, self.spec["hostNetwork"] == true) == PreStopKind::OtherHost {
            return None;
        }
        let mut pre_stop = if waits(container) { Value::Null } else { container["lifecycle"]["preStop"].clone() };
        if let Some(port) = ports::number_in(container, &pre_stop["httpGet"]["port"]) {
            pre_stop["httpGet"]["port"] = port.into();
        }
        let probe = PROBES.into_iter().map(|key| &container[key]).find(|probe| probe.is_object());
        let restarts_on_resize = items(&container["resizePolicy"]).any(|it| it["restartPolicy"] == "RestartContainer");
        let may_restart = probe.is_some() || container["lifecycle"]["postStart"].is_object() || restarts_on_resize;
        Some(HeldContainer {
            name,
            pre_stop,
            may_restart,
            probe: probe.and_then(|probe| self.repeat(container, probe)),
        })
    }

    /// A command cannot be repeated. Of a gRPC probe only the connection is.
    fn repeat(&self, container: &Value, probe: &Value) -> Option<Probe> {
        let action = ["httpGet", "tcpSocket", "grpc"].into_iter().map(|key| &probe[key]).find(|it| it.is_object())?;
        let port = ports::number_in(container, &action["port"]).filter(|_| text(&action["host"]).is_empty())?;
        let port = self.bypass.iter().find(|pair| pair.from == port).map_or(port, |pair| pair.to);
        Some(Probe { port, http: HttpGet::deserialize(&probe["httpGet"]).ok() })
    }
}

pub fn wraps_a_command(deletion: &DeletionSpec) -> bool {
    deletion.containers.iter().any(|held| matches!(held.own_hook(), OwnHook::Exec(_)))
}

/// Gives a pod that has its sidecar the drain on deletion.
pub fn add(spec: &mut Value, sidecar: &SidecarSpec) {
    let deletion = &sidecar.deletion;
    if !deletion.is_on() {
        return;
    }
    let own_seconds = deletion.own_grace.as_secs();
    spec[GRACE_PERIOD] = own_seconds.saturating_add(whole_seconds(deletion.longest_hold())).into();
    for container in containers(spec) {
        let held = deletion.containers.iter().find(|held| container["name"] == held.name);
        // A restart gives the container the time that it had, after the time that its hook may take.
        let wait_seconds = if held.is_some() { restart_wait_seconds(deletion) } else { 0 };
        for probe in probes(container) {
            let seconds = probe.get(GRACE_PERIOD).and_then(Value::as_u64).unwrap_or(probe_seconds(own_seconds));
            probe.insert(GRACE_PERIOD.to_owned(), seconds.saturating_add(wait_seconds).into());
        }
        match held {
            None if container["name"] == CONTAINER => {
                set_pre_stop(container, json!({"exec": {"command": [PROGRAM, "pre-stop"]}}));
            }
            Some(held) if !was_moved_by_mesh(container) || container["lifecycle"]["preStop"] == held.pre_stop => {
                make_wait(container, held, sidecar);
            }
            Some(_) | None => {}
        }
    }
}

fn make_wait(container: &mut Value, held: &HeldContainer, sidecar: &SidecarSpec) {
    let (name, port) = (&held.name, sidecar.admin.port);
    if let OwnHook::Exec(own) = held.own_hook() {
        let wrapper = [WRAPPER, "after-drain", &format!("--port={port}"), &format!("--container={name}"), "--"];
        let command: Vec<_> = wrapper.into_iter().chain(own.iter().map(String::as_str)).collect();
        list(container, "volumeMounts").push(wrapper_mount());
        return set_pre_stop(container, json!({"exec": {"command": command}}));
    }
    let mut get = json!({"path": format!("{WAIT_PATH}/{name}"), "port": port, "scheme": "HTTP"});
    // The kubelet sends them again when it is redirected to the container's own hook.
    if let Some(headers) = held.pre_stop["httpGet"].get("httpHeaders") {
        get["httpHeaders"] = headers.clone();
    }
    if sidecar.host_network {
        // Under containerd such a pod's sandbox has no address, and a hook with no host fails at once.
        get["host"] = "127.0.0.1".into();
    }
    set_pre_stop(container, json!({"httpGet": get}));
}

/// Undoes [`add`], so that the time is not added twice.
pub fn remove(spec: &mut Value, deletion: &DeletionSpec) {
    if !deletion.is_on() {
        return;
    }
    let seconds = spec[GRACE_PERIOD].as_u64().unwrap_or(DEFAULT_GRACE_PERIOD);
    let own_seconds = seconds.checked_sub(whole_seconds(deletion.longest_hold())).unwrap_or(seconds);
    spec[GRACE_PERIOD] = own_seconds.into();
    for container in containers(spec) {
        let held = deletion.containers.iter().find(|held| container["name"] == held.name);
        let wait_seconds = if held.is_some() { restart_wait_seconds(deletion) } else { 0 };
        for probe in probes(container) {
            let Some(seconds) = probe.remove(GRACE_PERIOD).and_then(|seconds| seconds.as_u64()) else { continue };
            let seconds = seconds.checked_sub(wait_seconds).filter(|&seconds| seconds > 0).unwrap_or(seconds);
            if seconds != probe_seconds(own_seconds) {
                probe.insert(GRACE_PERIOD.to_owned(), seconds.into());
            }
        }
        if container["name"] == CONTAINER || waits(container) {
            set_pre_stop(container, held.map(|held| held.pre_stop.clone()).unwrap_or_default());
        }
    }
}

fn waits(container: &Value) -> bool {
    let hook = &container["lifecycle"]["preStop"];
    text(&hook["httpGet"]["path"]).starts_with(WAIT_PATH) || hook["exec"]["command"][0] == WRAPPER
}

fn was_moved_by_mesh(container: &Value) -> bool {
    text(&container["lifecycle"]["preStop"]["httpGet"]["path"]).starts_with(MOVED_BY_MESH)
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    ports::running(spec).filter(|container| container.is_object())
}

fn probes(container: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let fields = container.as_object_mut().into_iter().flatten();
    fields.filter(|(key, _)| PROBES.contains(&key.as_str())).filter_map(|(_, probe)| probe.as_object_mut())
}

/// Null removes the hook.
fn set_pre_stop(container: &mut Value, hook: Value) {
    json_patch::merge(container, &json!({"lifecycle": {"preStop": null}}));
    if !hook.is_null() {
        container["lifecycle"]["preStop"] = hook;
    } else if container["lifecycle"] == json!({}) {
        json_patch::merge(container, &json!({"lifecycle": null}));
    }
}

/// Unlike a pod's, a probe's grace period cannot be 0.
fn probe_seconds(own_seconds: u64) -> u64 {
    own_seconds.max(1)
}

fn restart_wait_seconds(deletion: &DeletionSpec) -> u64 {
    whole_seconds(deletion.grace.min(RESTART_WAIT))
}

fn whole_seconds(time: Duration) -> u64 {
    time.as_secs().saturating_add(u64::from(time.subsec_nanos() > 0))
}
