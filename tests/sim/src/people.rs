//! What people and autoscalers ask of the workloads, and how often they change their minds.

use crate::Count;
use crate::objects::{Pod, zone_of};
use crate::oracle::Remover;
use crate::scenario::{Mode, Shape, pick};
use crate::store::Entry;
use crate::world::{Event, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// To a random size, in one zone or in all.
    Resize,
    ResizeBack(u32, u32),
    /// Writes `spec.replicas`, even where a size is declared.
    Overwrite,
    MoveStart,
    /// To a new template, or back to an old one.
    Update,
    Evict,
    DeletePod,
    CancelAtSidecar,
    CancelAtDrain,
    Resume,
    Force,
    BreakConfig,
    MendConfig(u32),
}

impl World {
    pub fn script_people(&mut self) {
        use Act::{BreakConfig, CancelAtDrain, CancelAtSidecar, DeletePod, Evict, Force, MoveStart, Overwrite, Update};
        let rare = [Overwrite, MoveStart, Update, Update, Evict, DeletePod, CancelAtSidecar, CancelAtDrain, Force];
        let mut menu = vec![Act::Resize, Act::Resize];
        menu.extend(rare.into_iter().chain([BreakConfig, CancelAtSidecar]).filter(|_| self.rng.u8(..3) == 0));
        self.after(100, Event::Act(Act::Resize));
        for _ in 0..self.rng.u8(1..7) {
            let (at, act) = (self.rng.u64(..self.scenario.calm_at), pick(&mut self.rng, &menu));
            self.after(at, Event::Act(act));
        }
    }

    pub fn act(&mut self, act: Act) {
        let (zone, now) = (self.rng.u32(..self.scenario.zones), self.now);
        let size = self.rng.u32(..=self.largest_size());
        trace!(self, "somebody: {act:?} in z{zone}");
        match act {
            Act::Resize => {
                let zones = if self.rng.bool() { zone..zone + 1 } else { 0..self.scenario.zones };
                let regret = self.rng.bool().then(|| pick(&mut self.rng, &[20, 150, 1200, 3000, 5000]));
                for zone in zones {
                    if let Some(after) = regret {
                        self.after(after, Event::Act(Act::ResizeBack(zone, self.wanted(zone))));
                    }
                    self.resize(zone, size);
                }
            }
            Act::ResizeBack(zone, size) => self.resize(zone, size),
            Act::Overwrite => self.edit_spec(zone, |workload| workload.replicas = size),
            Act::MoveStart if self.scenario.shape == Shape::Deployment => {}
            Act::MoveStart => self.edit_spec(zone, |workload| workload.start ^= 1),
            Act::Update => self.update(zone),
            Act::CancelAtDrain => {
                self.cluster.drains.edit(zone, now, |drain| drain.cancelled = true);
                self.sometime(Act::Resume);
            }
            Act::Resume => self.resume(),
            Act::BreakConfig => {
                self.cluster.workloads.edit(zone, now, |workload| workload.invalid = true);
                self.sometime(Act::MendConfig(zone));
            }
            Act::MendConfig(zone) => _ = self.cluster.workloads.edit(zone, now, |workload| workload.invalid = false),
            Act::Evict | Act::DeletePod | Act::CancelAtSidecar | Act::Force => {
                if let Some(pod) = self.some_pod() {
                    self.act_on(act, &pod);
                }
            }
        }
    }

    fn act_on(&mut self, act: Act, pod: &Entry<Pod>) {
        trace!(self, "  on pod {}", pod.uid);
        if act == Act::Evict {
            let retries = pick(&mut self.rng, &[0, 6, 6]);
            self.admit_eviction(pod.uid, retries);
        } else if act == Act::DeletePod {
            self.tally.add(Count::KilledPods);
            self.remove_pod(pod.key, Remover::Outside);
        } else if act == Act::CancelAtSidecar {
            self.tally.add(Count::ManualCancels);
            self.truth.cancelled_by_hand.push(zone_of(pod.key));
            self.cancel_by_hand(pod.uid);
            self.sometime(Act::Resume);
        } else if pod.marks.is_leaving() {
            self.cluster.pods.edit(pod.key, self.now, |pod| pod.marks.force = Some("stuck".to_owned()));
        }
    }

    /// An active pod; more often than not, one of those that have come furthest in a drain.
    pub fn some_pod(&mut self) -> Option<Entry<Pod>> {
        let mut pods: Vec<_> = self.cluster.pods.objects.iter().filter(|pod| pod.is_active()).collect();
        self.rng.shuffle(&mut pods);
        if self.rng.u8(..4) > 0 {
            pods.sort_by_key(|pod| (pod.marks.released.is_none(), !pod.marks.is_leaving()));
        }
        pods.first().copied().cloned()
    }

    fn sometime(&mut self, act: Act) {
        // Some cancels are left standing, for the review to find.
        if act != Act::Resume || self.rng.u8(..4) > 0 {
            let after = self.rng.u64(100..6000);
            self.after(after, Event::Act(act));
        }
    }

    pub fn resume(&mut self) {
        for zone in 0..self.scenario.zones {
            self.cluster.drains.edit(zone, self.now, |drain| drain.cancelled = false);
        }
    }

    fn update(&mut self, zone: u32) {
        let step = self.rng.u32(1..3);
        self.edit_spec(zone, |workload| workload.template = (workload.template + step) % 3);
        let template = self.cluster.workloads.objects[zone as usize].template;
        let superseded = (0..3).filter(|other| *other != template).map(|other| (zone, other));
        self.truth.superseded.extend(superseded);
    }

    pub fn wanted(&self, zone: u32) -> u32 {
        let workload = &self.cluster.workloads.objects[zone as usize];
        match self.scenario.mode {
            Mode::Hold => workload.replicas,
            Mode::Annotation => workload.declared,
            Mode::OwnDrain => self.cluster.drains.get(zone).expect("it is there from the start").replicas,
        }
    }

    pub fn resize(&mut self, zone: u32, size: u32) {
        trace!(self, "  z{zone} is wanted at {size}");
        self.tally.add(Count::Resizes);
        match self.scenario.mode {
            Mode::Hold => self.edit_spec(zone, |workload| workload.replicas = size),
            Mode::Annotation => _ = self.cluster.workloads.edit(zone, self.now, |workload| workload.declared = size),
            Mode::OwnDrain => _ = self.cluster.drains.edit(zone, self.now, |drain| drain.replicas = size),
        }
    }
}
