//! A pod's life: created, scheduled, started, crashed, terminating, gone.

use std::sync::Arc;

use serde_json::{Value, json};

use super::sidecar::Sidecar;
use super::status::ContainerState;
use super::{Application, Containers, Defect};
use crate::Count;
use crate::api::{Kind, Object, Writer};
use crate::manifests::CRASHING_TEMPLATE;
use crate::scenario::Volumes;
use crate::world::{World, pick};

/// After this many starts, the back-off of a crashing container outlasts the schedule.
const CRASHING_STARTS: u32 = 3;
/// How long after the other faults a helper stops crashing. That is well past the time in which a drain must move.
const HELPER_CRASHES_FOR_MS: u64 = 400_000;

impl World {
    pub fn containers_of(&mut self, id: usize) -> &mut Containers {
        self.containers.get_mut(&id).expect("every pod has containers")
    }

    pub fn claim_of(&self, pod: &str) -> Option<Arc<Object>> {
        self.get(Kind::Claim, &format!("data-{pod}"))
    }

    /// Says whether the name was free, and the owner still there.
    pub fn add_pod(&mut self, mut json: Value) -> bool {
        if !self.is_living_owner(json["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap_or_default()) {
            return false;
        }
        let name = json["metadata"]["name"].as_str().expect("its controller has named it").to_owned();
        if self.scenario.volumes() != Volumes::None {
            let claim = json!({"metadata": {"name": format!("data-{name}")}, "spec": {}});
            self.create(Kind::Claim, claim, &Writer::Controller);
        }
        json["status"] = json!({"phase": "Pending"});
        let Some(pod) = self.create(Kind::Pod, json, &Writer::Controller) else { return false };
        let is_wrong = self.rng.u8(..100) < self.scenario.odds.skew;
        // With no check, the delay is the user's word on how long a flush can take.
        let longest_ms = if self.scenario.pod.check { 5000 } else { self.scenario.policy.delay_ms };
        let flush_ms = pick(&mut self.rng, &[0, 1000, 1500, 5000]).min(longest_ms);
        let containers = Containers {
            application: Application::new(flush_ms, self.truth.undrained_volumes.contains_key(&name)),
            sidecar: Sidecar::new(),
            skew: if is_wrong { pick(&mut self.rng, &[-3_600_000, 3_600_000]) } else { 0 },
            cut_off_until: 0,
            unready_until: 0,
            termination: None,
            application_state: ContainerState::default(),
            helper_state: ContainerState::default(),
        };
        self.containers.insert(pod.id, containers);
        self.within(50..600, move |world| world.schedule(pod.id));
        true
    }

    fn schedule(&mut self, id: usize) {
        let Some(pod) = self.pod(id).filter(|pod| pod.is_active()) else { return };
        if let Some(claim) = self.claim_of(&pod.name) {
            self.edit(Kind::Claim, &claim.name, &Writer::Controller, |json| {
                json["spec"]["volumeName"] = json!("volume");
            });
        }
        self.edit(Kind::Pod, &pod.name, &Writer::Controller, |json| json["spec"]["nodeName"] = json!("node"));
        self.start_sidecar(id);
        self.report_status(id);
        let slowest = if self.strikes(self.scenario.odds.node) { 9000 } else { 2500 };
        // Creation times are in whole seconds, so a claim whose first pod ran and died sooner looks unused.
        self.within(2000..slowest, move |world| {
            world.start_helper(id);
            world.start_application(id);
        });
    }

    fn start_helper(&mut self, id: usize) {
        if self.pod(id).is_some_and(|pod| pod.is_active()) {
            self.containers_of(id).helper_state.start();
        }
    }

    pub fn start_application(&mut self, id: usize) {
        let (Some(pod), scenario) = (self.pod(id).filter(|pod| pod.is_active()), self.scenario) else { return };
        self.note_if_free(&pod);
        let (now, containers) = (self.now(), &self.containers[&id]);
        if containers.application_state.is_running || containers.application.defect == Some(Defect::CrashLoop) {
            return;
        }
        let inherits = self.take_over_claim(&pod);
        let containers = self.containers_of(id);
        if inherits {
            containers.application.inherit();
        }
        containers.application_state.start();
        if pod.template() == CRASHING_TEMPLATE {
            let is_last = containers.application_state.starts >= CRASHING_STARTS;
            self.after(200, move |world| world.crash_application(id, (!is_last).then_some(2000)));
        } else {
            containers.application.start(&scenario, now);
        }
        self.report_status(id);
    }

    pub fn crash_application(&mut self, id: usize, restart_after: Option<u64>) {
        let (scenario, now) = (self.scenario, self.now());
        let containers = self.containers_of(id);
        containers.application_state.stop(now);
        if containers.application.crash(&scenario, now) {
            self.note_crash(id);
        }
        self.tally.add(Count::ApplicationCrashes);
        self.report_status(id);
        if let Some(millis) = restart_after {
            self.after(millis, move |world| world.start_application(id));
        }
    }

    /// The helper goes on crashing, more often than the longer delays, while the pod is leaving.
    pub fn crash_helper(&mut self, id: usize) {
        let now = self.now();
        self.containers_of(id).helper_state.stop(now);
        self.report_status(id);
        self.after(200, move |world| {
            world.start_helper(id);
            world.report_status(id);
        });
        self.after(2400, move |world| {
            let is_over = world.now() > world.outages.calm_at + HELPER_CRASHES_FOR_MS;
            if !is_over && world.pod(id).is_some_and(|pod| pod.is_active() && pod.is_leaving()) {
                world.crash_helper(id);
            }
        });
    }

    pub fn restart_sidecar(&mut self, id: usize, down_ms: u64) {
        self.tally.add(Count::SidecarRestarts);
        self.stop_sidecar(id);
        self.report_status(id);
        self.after(down_ms, move |world| world.start_sidecar(id));
    }

    /// As when its node runs out of memory.
    pub fn fail_pod(&mut self, pod: &Object) {
        self.edit(Kind::Pod, &pod.name, &Writer::Kubelet, |json| json["status"]["phase"] = json!("Failed"));
        self.kill_containers(pod);
        if self.scenario.kind() != Kind::StatefulSet {
            let id = pod.id;
            self.within(1000..8000, move |world| {
                _ = world.pod(id).map(|pod| world.delete_pod(&pod.name, &Writer::Controller));
            });
        }
    }

    /// The garbage collector takes a claim along with the pod that owns it.
    pub(super) fn forget_pod(&mut self, id: usize, writer: &Writer) -> Option<Arc<Object>> {
        let pod = self.remove(Kind::Pod, &self.pod(id)?.name, writer)?;
        if let Some(claim) = self.claim_of(&pod.name).filter(|claim| claim.owner_uid() == Some(pod.uid())) {
            self.remove(Kind::Claim, &claim.name, &Writer::Controller);
            self.truth.undrained_volumes.remove(&pod.name);
            self.note_claim_deleted(&pod);
        }
        Some(pod)
    }
}
