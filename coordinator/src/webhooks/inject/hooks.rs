//! What hooks and checks need in a pod: the application's variables, a runner for commands, a restart lock, and
//! the wrapper of a `preStop` command. A pod gets only those that it uses.

use std::collections::BTreeSet;

use drainwell_protocol::hooks::HookSettings;
use drainwell_protocol::keys;
use drainwell_protocol::settings::{Problem, Settings};
use drainwell_protocol::spec::SidecarSpec;
use serde_json::{Value, json};

use super::pod::{list, strings};
use super::resources::Sizing;
use crate::cache::read::{containers, items, text};

/// Copies the sidecar's program into the shared volume.
pub const INSTALLER: &str = "drainwell-install";
pub const RUNNER: &str = "drainwell-runner";
pub const SHARED: &str = "drainwell-shared";
const SHARED_PATH: &str = "/.drainwell";
const PROGRAM: &str = "/.drainwell/runner";
/// The same program, in a container whose own `preStop` is a command.
pub const WRAPPER: &str = "/.drainwell-hook";
const SOCKET: &str = "/.drainwell/socket";
const RESTART_LOCK: &str = "restart-lock";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// What a command inherits from the application's container.
const INHERITED: [&str; 7] =
    ["image", "imagePullPolicy", "workingDir", "envFrom", "securityContext", "volumeMounts", "volumeDevices"];
const BUILT_IN: [(&str, &str); 3] =
    [("POD_NAME", "metadata.name"), ("POD_NAMESPACE", "metadata.namespace"), ("POD_IP", "status.podIP")];

pub struct HookRequirements<'a> {
    hooks: &'a HookSettings,
    /// The application's container.
    pub application: Value,
    /// Some container's `preStop` is a command, which has to wait for the drain on deletion.
    pub wraps_a_command: bool,
}

impl<'a> HookRequirements<'a> {
    pub fn of(pod: &Value, settings: &'a Settings) -> Result<Self, Vec<Problem>> {
        let (spec, candidates) = (&pod["spec"], containers::running(pod));
        let application = settings.application(&candidates).map_err(|problem| vec![problem])?;
        let mut problems = settings.unknown_variables(&strings(&pod["metadata"]["annotations"]), application);
        if settings.hooks.sends_signals() && (spec["hostPID"] == true || spec["shareProcessNamespace"] == false) {
            let message = "a signal needs shareProcessNamespace; remove that field and hostPID from the pod's spec";
            problems.push(Problem { key: keys::ENABLED.to_owned(), message: message.to_owned() });
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        let mut all = items(&spec["containers"]).chain(items(&spec["initContainers"]));
        let application = all.find(|container| text(&container["name"]) == application.name);
        Ok(Self {
            hooks: &settings.hooks,
            application: application.cloned().unwrap_or_default(),
            wraps_a_command: false,
        })
    }

    /// Tells the sidecar where the runner and the restart lock are.
    pub fn configure(&self, spec: &mut SidecarSpec) {
        spec.runner = self.hooks.needs_runner().then(|| SOCKET.into());
        spec.restart_lock =
            self.hooks.drained_when.waits_for_exit().then(|| format!("{SHARED_PATH}/{RESTART_LOCK}").into());
    }

    /// Gives the sidecar the variables that it fills in, and the shared volume.
    pub fn equip(&self, sidecar: &mut Value) {
        let (variables, further) = self.variables();
        list(sidecar, "env").splice(0..0, variables);
        if let Some(further) = further {
            sidecar["envFrom"] = further;
        }
        if self.sidecar_needs_the_volume() {
            list(sidecar, "volumeMounts").push(shared_mount());
        }
    }

    /// The sidecar's own container, made over to copy its program and end.
    pub fn installer(&self, sidecar: &Value) -> Option<Value> {
        (self.hooks.needs_runner() || self.wraps_a_command).then(|| {
            let mut installer = json!({
                "name": INSTALLER, "args": ["install", PROGRAM], "volumeMounts": [shared_mount()],
            });
            for key in ["image", "imagePullPolicy", "resources", "securityContext", "terminationMessagePolicy"] {
                installer[key] = sidecar[key].clone();
            }
            installer
        })
    }

    /// Changes the rest of the pod.
    pub fn add_to(&self, pod: &mut Value, sizing: &Sizing) {
        if !self.sidecar_needs_the_volume() && !self.wraps_a_command {
            return;
        }
        let listed = text(&pod["metadata"]["annotations"][SAFE_TO_EVICT]);
        let listed = listed.split(',').map(str::trim).filter(|name| !name.is_empty()).chain([SHARED]);
        let listed: Vec<_> = listed.collect::<BTreeSet<_>>().into_iter().collect();
        pod["metadata"]["annotations"][SAFE_TO_EVICT] = listed.join(",").into();
        // The coordinator watches this very container for its exit.
        pod["metadata"]["annotations"][keys::CONTAINER] = self.application["name"].clone();
        let spec = &mut pod["spec"];
        list(spec, "volumes").push(json!({"name": SHARED, "emptyDir": {}}));
        if self.hooks.sends_signals() {
            spec["shareProcessNamespace"] = true.into();
        }
        if self.hooks.needs_runner() {
            let mut runner = self.runner();
            sizing.fit_runner(&mut runner);
            // Last, since it mounts what the pod's own init containers may have to make first.
            list(spec, "initContainers").push(runner);
        }
        if self.hooks.drained_when.waits_for_exit() {
            self.add_restart_lock(spec);
        }
    }

    fn sidecar_needs_the_volume(&self) -> bool {
        self.hooks.needs_runner() || self.hooks.drained_when.waits_for_exit()
    }

    /// The sidecar's `env`, and its `envFrom` if a variable may come from there. The kubelet reads the Secrets.
    fn variables(&self) -> (Vec<Value>, Option<Value>) {
        let mut wanted: BTreeSet<String> = self.hooks.variables().into_iter().map(str::to_owned).collect();
        let mut taken = Vec::new();
        // From the end, since a value may refer to the variables before it, and the last of two names wins.
        for variable in self.environment().into_iter().rev() {
            if wanted.remove(&text(&variable["name"])) {
                let value = text(&variable["value"]);
                wanted.extend(value.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned())));
                taken.insert(0, variable);
            }
        }
        // A correction may use these, so any pod with a check has them.
        for (name, path) in BUILT_IN {
            let is_wanted = wanted.remove(name) || self.hooks.drained_when.has_early();
            if is_wanted && taken.iter().all(|variable| variable["name"] != name) {
                taken.push(json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}));
            }
        }
        (taken, self.application.get("envFrom").filter(|_| !wanted.is_empty()).cloned())
    }

    /// The application's `env`, fit for another container.
    fn environment(&self) -> Vec<Value> {
        let mut environment: Vec<_> = items(&self.application["env"]).cloned().collect();
        for reference in
            environment.iter_mut().filter_map(|variable| variable.pointer_mut("/valueFrom/resourceFieldRef"))
        {
            if reference.is_object() && text(&reference["containerName"]).is_empty() {
                reference["containerName"] = self.application["name"].clone();
            }
        }
        environment
    }

    fn runner(&self) -> Value {
        // A command may need as much as the application, and mostly there is none running.
        let mut resources = json!({"requests": {"cpu": "10m", "memory": "8Mi"}});
        for resource in ["cpu", "memory"] {
            if let Some(limit) = self.application["resources"]["limits"].get(resource) {
                resources["limits"][resource] = limit.clone();
            }
        }
        let mut runner = json!({
            "name": RUNNER,
            "restartPolicy": "Always",
            "command": [PROGRAM, "runner", SOCKET],
            "env": self.environment(),
            "resources": resources,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        for key in INHERITED {
            if let Some(value) = self.application.get(key) {
                runner[key] = value.clone();
            }
        }
        list(&mut runner, "volumeMounts").push(shared_mount());
        runner
    }

    /// The container can be created only while the sidecar leaves this path a directory.
    fn add_restart_lock(&self, spec: &mut Value) {
        let mount = json!({
            "name": SHARED, "mountPath": SHARED_PATH, "subPath": format!("{RESTART_LOCK}/open"), "readOnly": true,
        });
        for key in ["containers", "initContainers"] {
            for container in list(spec, key)
                .iter_mut()
                .filter(|other| other.is_object() && other["name"] == self.application["name"])
            {
                list(container, "volumeMounts").push(mount.clone());
            }
        }
    }
}

/// The program alone, so that the container cannot reach the runner's socket.
pub fn wrapper_mount() -> Value {
    json!({"name": SHARED, "mountPath": WRAPPER, "subPath": "runner", "readOnly": true})
}

fn shared_mount() -> Value {
    json!({"name": SHARED, "mountPath": SHARED_PATH})
}
