//! What the drain on deletion needs in a pod: two kinds of `preStop`, and time.

use std::time::Duration;

use drainwell_protocol::CONTAINER;
use drainwell_protocol::deletion::WAIT_PATH;
use drainwell_protocol::spec::SidecarSpec;
use serde_json::{Map, Value, json};

/// Where both ways of building the image put the program.
const PROGRAM: &str = "/usr/local/bin/drainwell-sidecar";
const TERMINATION_LOG: &str = "/dev/termination-log";
const GRACE_PERIOD: &str = "terminationGracePeriodSeconds";
const DEFAULT_GRACE_PERIOD: u64 = 30;
/// The probes whose failure stops a container.
const PROBES: [&str; 2] = ["livenessProbe", "startupProbe"];

/// Tells the sidecar how long it has. A `grace` of zero is off.
pub fn configure(sidecar: &mut SidecarSpec, grace: Duration, delay: Duration) {
    if !grace.is_zero() {
        (sidecar.delete_grace, sidecar.delay) = (grace, delay);
        sidecar.termination_log = Some(TERMINATION_LOG.into());
    }
}

/// Gives a pod that has its sidecar the drain on deletion. `application` names the application's container.
pub fn add(spec: &mut Value, application: &Value, sidecar: &SidecarSpec) {
    let grace = sidecar.delete_grace;
    if grace.is_zero() {
        return;
    }
    let own_seconds = spec[GRACE_PERIOD].as_u64().unwrap_or(DEFAULT_GRACE_PERIOD);
    spec[GRACE_PERIOD] = own_seconds.saturating_add(whole_seconds(grace)).into();
    let mut wait = json!({"httpGet": {"path": WAIT_PATH, "port": sidecar.admin.port, "scheme": "HTTP"}});
    if sidecar.host_network {
        // Under containerd such a pod's sandbox has no address, and a hook with no host fails at once.
        wait["httpGet"]["host"] = "127.0.0.1".into();
    }
    for (key, container) in containers(spec) {
        for probe in probes(container) {
            probe.entry(GRACE_PERIOD).or_insert(probe_seconds(own_seconds));
        }
        if container["name"] == CONTAINER {
            set_pre_stop(container, &json!({"exec": {"command": [PROGRAM, "pre-stop"]}}));
        } else if (key == "containers" || container["name"] == *application)
            && (container["lifecycle"]["preStop"].is_null() || waits(container))
        {
            // The drain may need any container, such as a proxy or an exporter. Native sidecars stop later anyway.
            set_pre_stop(container, &wait);
        }
    }
}

/// Undoes [`add`], so that the time is not added twice.
pub fn remove(spec: &mut Value, grace: Duration) {
    if grace.is_zero() {
        return;
    }
    let seconds = spec[GRACE_PERIOD].as_u64().unwrap_or(DEFAULT_GRACE_PERIOD);
    let own_seconds = seconds.checked_sub(whole_seconds(grace)).unwrap_or(seconds);
    spec[GRACE_PERIOD] = own_seconds.into();
    for (_, container) in containers(spec) {
        for probe in probes(container).filter(|probe| probe.get(GRACE_PERIOD) == Some(&probe_seconds(own_seconds))) {
            probe.remove(GRACE_PERIOD);
        }
        if container["name"] == CONTAINER || waits(container) {
            set_pre_stop(container, &Value::Null);
        }
    }
}

fn waits(container: &Value) -> bool {
    container["lifecycle"]["preStop"]["httpGet"]["path"] == WAIT_PATH
}

/// Each container, with the name of its list.
fn containers(spec: &mut Value) -> impl Iterator<Item = (&str, &mut Value)> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    let all = lists.flat_map(|(key, list)| list.as_array_mut().into_iter().flatten().map(|it| (key.as_str(), it)));
    all.filter(|(_, container)| container.is_object())
}

fn probes(container: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let fields = container.as_object_mut().into_iter().flatten();
    fields.filter(|(key, _)| PROBES.contains(&key.as_str())).filter_map(|(_, probe)| probe.as_object_mut())
}

/// Null removes the hook.
fn set_pre_stop(container: &mut Value, hook: &Value) {
    json_patch::merge(container, &json!({"lifecycle": {"preStop": hook}}));
    if container["lifecycle"] == json!({}) {
        json_patch::merge(container, &json!({"lifecycle": null}));
    }
}

/// Unlike a pod's, a probe's grace period cannot be 0.
fn probe_seconds(own_seconds: u64) -> Value {
    own_seconds.max(1).into()
}

fn whole_seconds(grace: Duration) -> u64 {
    grace.as_secs() + u64::from(grace.subsec_nanos() > 0)
}
