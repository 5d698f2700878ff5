//! Writes a pod's status from what runs in it. The kubelet is taken to report every change at once.

use drainwell_protocol::CONTAINER;
use serde_json::{Value, json};

use super::endpoints::address_of;
use crate::api::{Kind, Object, Writer};
use crate::scenario::Layout;
use crate::world::World;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ContainerState {
    pub is_running: bool,
    /// How often it has been started.
    pub starts: u32,
    pub stopped_at: Option<u64>,
}

impl ContainerState {
    pub fn start(&mut self) {
        (self.is_running, self.starts) = (true, self.starts + 1);
    }

    pub fn stop(&mut self, now: u64) {
        if std::mem::take(&mut self.is_running) {
            self.stopped_at = Some(now);
        }
    }

    fn status(self, name: &str, is_ready: bool) -> Value {
        let state = match (self.is_running, self.starts) {
            (true, _) => json!({"running": {}}),
            (false, 0) => json!({"waiting": {"reason": "PodInitializing"}}),
            (false, _) => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        };
        let restarts = self.starts.saturating_sub(1);
        let mut status = json!({"name": name, "state": state, "ready": is_ready, "restartCount": restarts});
        if self.starts > u32::from(self.is_running) {
            status["lastState"] = json!({"terminated": {"exitCode": 1}});
        }
        status
    }
}

impl World {
    pub fn report_status(&mut self, id: usize) {
        let Some(pod) = self.pod(id).filter(|pod| pod.is_scheduled() && pod.is_active()) else { return };
        let (containers, layout) = (&self.containers[&id], self.scenario.pod.layout);
        let mut is_ready = containers.application.is_up() && self.now() >= containers.unready_until;
        let application = containers.application_state.status("app", is_ready);
        let helper = || containers.helper_state.status("helper", containers.helper_state.is_running);
        let (mut init, ordinary) = match layout {
            Layout::ApplicationAlone => (vec![], vec![application]),
            Layout::WithHelper => (vec![], vec![application, helper()]),
            Layout::ApplicationIsNativeSidecar => (vec![application], vec![helper()]),
        };
        is_ready &= layout == Layout::ApplicationAlone || containers.helper_state.is_running;
        if pod.has_sidecar() {
            let sidecar = &containers.sidecar;
            let state = ContainerState {
                is_running: sidecar.state().is_some(),
                starts: sidecar.starts.max(1),
                stopped_at: None,
            };
            init.insert(0, state.status(CONTAINER, sidecar.is_ready));
            is_ready &= sidecar.is_ready;
        }
        let last = &pod.status("conditions")[0];
        let ready = if last.is_object() && is_ready == pod.is_ready() {
            last.clone()
        } else {
            let status = if is_ready { "True" } else { "False" };
            json!({"type": "Ready", "status": status, "lastTransitionTime": self.timestamp()})
        };
        let main =
            if layout == Layout::ApplicationAlone { containers.application_state } else { containers.helper_state };
        let status = json!({
            "phase": if main.starts > 0 { "Running" } else { "Pending" },
            "podIP": address_of(id).to_string(),
            "startTime": pod.status("startTime").as_str().map_or_else(|| self.timestamp(), str::to_owned),
            "conditions": [ready],
            "initContainerStatuses": init,
            "containerStatuses": ordinary,
        });
        self.edit_status(Kind::Pod, &pod.name, &Writer::Kubelet, &status);
    }
}

/// A pod's status in a few words, for the trace.
pub fn describe_status(pod: &Object) -> String {
    let lists = [pod.status("initContainerStatuses"), pod.status("containerStatuses")];
    let containers = lists.into_iter().filter_map(Value::as_array).flatten().map(|container| {
        let state = if container["state"]["running"].is_object() { "running" } else { "down" };
        format!("{} {state} ({} restarts)", container["name"].as_str().unwrap_or_default(), container["restartCount"])
    });
    let (phase, containers) = (pod.status("phase"), containers.collect::<Vec<_>>().join(", "));
    let terminating = if pod.is_terminating() { " terminating" } else { "" };
    format!("{phase}{terminating} ready={} {containers}", pod.is_ready())
}
