//! What people and autoscalers ask of the workloads, and how often they change their minds.

use std::sync::Arc;

use drainwell_protocol::keys;
use serde_json::{Value, json};

use crate::Count;
use crate::api::{Kind, Object, Writer, number};
use crate::manifests::{self, CRASHING_TEMPLATE, OPERATOR_DELAY, PLAIN_TEMPLATE, pod_template, workload_name};
use crate::scenario::Mode;
use crate::world::{World, pick};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Act {
    /// To a random size, in one zone or in all, and sometimes back.
    Resize,
    /// Writes `spec.replicas`, even where a size is declared.
    Overwrite,
    /// To a new template, or back to an old one.
    Update,
    UpdateToCrash,
    Undo,
    MoveStart,
    MovePartition,
    /// Aborts a Rollout, or retries it.
    Abort,
    /// Evicts up to three pods at once.
    DrainNode,
    /// `kubectl drainwell restart`, for one pod.
    Restart,
    Rehearse,
    DeletePod,
    /// And applies it again.
    DeleteWorkload,
    CancelAtSidecar,
    CancelAtDrain,
    DeleteDrain,
    Force,
    BreakConfig,
}

impl World {
    /// Each schedule draws from a short menu of its own, so that the same few acts meet each other often.
    pub fn script_people(&mut self) {
        use Act::{CancelAtDrain, CancelAtSidecar, DrainNode, Resize, Update};
        let mut acts =
            vec![Resize, Resize, Resize, Update, Update, DrainNode, DrainNode, CancelAtSidecar, CancelAtDrain];
        acts.extend([
            CancelAtDrain,
            Act::Overwrite,
            Act::UpdateToCrash,
            Act::DeletePod,
            Act::Force,
            Act::BreakConfig,
            Act::DeleteDrain,
        ]);
        if self.scenario.has_sidecar() {
            acts.extend([Act::DeletePod, Act::DeleteWorkload, Act::Restart, Act::Restart, Act::Rehearse]);
        }
        if self.scenario.is_about_evictions() {
            acts.extend([DrainNode; 6]);
        }
        match self.scenario.kind() {
            Kind::Rollout => acts.extend([Act::Abort, Act::Abort]),
            Kind::StatefulSet if self.scenario.is_on_delete() => acts.extend([Act::MoveStart, Update, CancelAtDrain]),
            Kind::StatefulSet => acts.extend([Act::MoveStart, Act::MovePartition]),
            Kind::DaemonSet => acts.retain(|act| *act != Act::BreakConfig),
            _ => acts.extend([Act::Undo, Act::Undo]),
        }
        let usual = if self.scenario.is_about_evictions() { DrainNode } else { Resize };
        let first = pick(&mut self.rng, &[usual, usual, usual, Update, Update, Act::UpdateToCrash, DrainNode]);
        let menu = [usual, pick(&mut self.rng, &acts), pick(&mut self.rng, &acts), pick(&mut self.rng, &acts)];
        // A rehearsal needs a workload at rest, so it mostly comes before everything else.
        let rehearses = self.scenario.has_sidecar() && self.rng.u8(..8) == 0;
        if rehearses {
            self.after(100, |world| world.act(Act::Rehearse));
        }
        let first_at = if rehearses { self.rng.u64(100..4000) } else { 100 };
        self.after(first_at, move |world| world.act(first));
        for _ in 0..self.rng.u8(1..6) {
            let act = pick(&mut self.rng, &menu);
            self.within(0..self.scenario.turmoil_ms, move |world| world.act(act));
        }
    }

    fn act(&mut self, act: Act) {
        let zone = self.rng.usize(..self.scenario.zones);
        let zones = if self.rng.bool() { zone..zone + 1 } else { 0..self.scenario.zones };
        let (size, workload) = (self.rng.usize(..=self.scenario.largest_size()), self.workload(zone));
        trace!(self, "== {act:?}");
        match act {
            Act::Resize => {
                let regret = (self.rng.u8(..5) < 2).then(|| pick(&mut self.rng, &[20, 150, 1200, 3000, 5000]));
                for zone in zones {
                    if let Some((after, before)) = regret.zip(Some(self.wanted(zone))) {
                        self.after(after, move |world| world.resize(zone, before));
                    }
                    self.resize(zone, size);
                }
            }
            Act::Overwrite => self.apply(zone, json!({"spec": {"replicas": size}})),
            Act::Update => {
                let template = (workload.template() + self.rng.usize(1..CRASHING_TEMPLATE)) % CRASHING_TEMPLATE;
                zones.for_each(|zone| self.set_template(zone, template));
            }
            Act::UpdateToCrash => zones.for_each(|zone| self.set_template(zone, CRASHING_TEMPLATE)),
            Act::MoveStart => {
                self.apply(zone, json!({"spec": {"ordinals": {"start": workload.ordinals(0).start ^ 1}}}));
            }
            Act::MovePartition => self.set_partition(zone, size),
            Act::Abort => {
                let status = json!({"abort": workload.status("abort") != true});
                self.edit_status(Kind::Rollout, &workload.name, &Writer::Person, &status);
            }
            Act::Undo => {
                let sets = self.store.objects.in_zone(Kind::ReplicaSet, zone);
                if let Some(set) =
                    sets.filter(|set| ![workload.template(), PLAIN_TEMPLATE].contains(&set.template())).last().cloned()
                {
                    let sim = self.sim();
                    tokio::spawn(async move { sim.undo(&set).await });
                }
            }
            Act::DeleteDrain => {
                if let Some(drain) = self.drain(zone) {
                    self.remove(Kind::Drain, &drain.name, &Writer::Person);
                }
            }
            Act::DeleteWorkload => self.delete_and_apply_again(zone),
            Act::DrainNode => self.drain_node(),
            Act::CancelAtDrain => {
                self.set_cancelled(zone, true);
                self.resume_sometime();
            }
            Act::BreakConfig => {
                self.set_delay(zone, "soon");
                let delay = manifests::duration(self.scenario.policy.delay_ms);
                self.within(5100..9000, move |world| world.set_delay(zone, &delay));
            }
            Act::DeletePod | Act::Restart | Act::Rehearse | Act::CancelAtSidecar | Act::Force => {
                if let Some(pod) = self.some_pod() {
                    self.act_on(act, &pod);
                }
            }
        }
    }

    fn act_on(&mut self, act: Act, pod: &Object) {
        if act == Act::DeletePod {
            self.delete_pod(&pod.name, &Writer::Person);
        } else if act == Act::Restart {
            self.restart(pod);
        } else if act == Act::Rehearse {
            let limit = pick(&mut self.rng, &["2s", "10s"]);
            self.edit(Kind::Pod, &pod.name, &Writer::Person, |json| {
                json["metadata"]["annotations"][keys::REHEARSE] = json!(limit);
            });
        } else if act == Act::CancelAtSidecar && self.scenario.has_sidecar() {
            trace!(self, "a person calls {}: Cancel", pod.name);
            self.tally.add(Count::ManualCancels);
            self.truth.cancelled_by_hand.push(pod.zone());
            self.cancel_by_hand(pod.id);
            self.resume_sometime();
        } else if act == Act::Force && pod.is_leaving() {
            self.force_remove(pod);
        }
    }

    /// An active pod; more often than not, one of those that have come furthest in a drain.
    pub fn some_pod(&mut self) -> Option<Arc<Object>> {
        let mut pods: Vec<_> = self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.is_active()).collect();
        self.rng.shuffle(&mut pods);
        if self.rng.u8(..4) > 0 {
            pods.sort_by_key(|pod| (pod.release().is_none(), !pod.is_leaving()));
        }
        pods.first().copied().cloned()
    }

    /// Some cancels are left standing, for the review to find.
    fn resume_sometime(&mut self) {
        if self.rng.u8(..3) > 0 {
            self.within(100..6000, Self::resume);
        }
    }

    pub fn resume(&mut self) {
        (0..self.scenario.zones).for_each(|zone| self.set_cancelled(zone, false));
    }

    fn set_cancelled(&mut self, zone: usize, cancelled: bool) {
        if let Some(drain) = self.drain(zone) {
            self.edit(Kind::Drain, &drain.name, &Writer::Person, |json| json["spec"]["cancelled"] = json!(cancelled));
        }
    }

    pub fn force_remove(&mut self, pod: &Object) {
        let annotate = |json: &mut Value| json["metadata"]["annotations"][keys::FORCE_REMOVE] = json!("stuck");
        self.edit(Kind::Pod, &pod.name, &Writer::Person, annotate);
    }

    /// A merge patch of the workload, which passes through admission.
    fn apply(&self, zone: usize, patch: Value) {
        let sim = self.sim();
        tokio::spawn(async move { sim.update_workload(zone, |json| json_patch::merge(json, &patch)).await });
    }

    pub fn set_template(&self, zone: usize, template: usize) {
        self.apply(zone, json!({"spec": {"template": pod_template(&self.scenario, zone, template)}}));
    }

    pub fn set_partition(&self, zone: usize, partition: usize) {
        self.apply(zone, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": partition}}}}));
    }

    pub fn lift_min_open(&mut self) {
        self.scenario.policy.min_open = Some(0);
        for zone in 0..self.scenario.zones {
            self.apply(zone, json!({"metadata": {"annotations": {keys::MIN_OPEN: "0"}}}));
        }
    }

    fn set_delay(&self, zone: usize, delay: &str) {
        let key = if self.scenario.has_sidecar() { keys::DELAY } else { OPERATOR_DELAY };
        self.apply(zone, json!({"metadata": {"annotations": {key: delay}}}));
    }

    /// The object in which the zone's size is asked for.
    pub fn size_source(&self, zone: usize) -> Arc<Object> {
        let source = match self.scenario.mode {
            Mode::Hold | Mode::Annotation => None,
            Mode::OwnDrain => self.drain(zone),
            Mode::Mirror => self.get(Kind::ReplicaTemplate, workload_name(zone)),
            Mode::FollowLeader => Some(self.workload(0)),
        };
        source.unwrap_or_else(|| self.workload(zone))
    }

    pub fn wanted(&self, zone: usize) -> usize {
        self.size_in(&self.size_source(zone))
    }

    pub fn size_in(&self, source: &Object) -> usize {
        match self.scenario.mode {
            Mode::Annotation => number(&source.json["metadata"]["annotations"][keys::REPLICAS]),
            _ => source.replicas(),
        }
    }

    pub fn resize(&mut self, zone: usize, size: usize) {
        let source = self.size_source(zone);
        if self.scenario.mode == Mode::Annotation {
            self.apply(zone, json!({"metadata": {"annotations": {keys::REPLICAS: size.to_string()}}}));
        } else if matches!(self.scenario.mode, Mode::Hold | Mode::FollowLeader) {
            self.apply(source.zone(), json!({"spec": {"replicas": size}}));
        } else if source.kind != self.scenario.kind() {
            self.edit(source.kind, &source.name, &Writer::Person, |json| json["spec"]["replicas"] = json!(size));
        }
    }
}
