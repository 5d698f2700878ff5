//! The promise, checked after each step that could break it, and the end state that every schedule must reach.

use std::collections::BTreeMap;

use drainwell_core::{Cause, Change, Ingest, Life, Marks, Release};
use drainwell_protocol::status::State;

use crate::Count;
use crate::objects::{Pod, key, zone_of};
use crate::scenario::{Shape, Volumes};
use crate::snapshot::pod_name;
use crate::store::Entry;
use crate::world::{Event, World};

/// How often the end state is looked for, once the faults have stopped.
pub const REVIEW: u64 = 60_000;
/// Longer than a fight over the size is remembered, when its time came from a clock that is two hours ahead.
const SETTLES_WITHIN: u64 = 3 * 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A pod was removed, or stood free to be, before it was drained.
    Undrained,
    /// The size was lowered past a volume whose pod was away and had not been drained.
    VolumeLeftBehind,
    /// A pod was labelled open, and so was sent writes, while its sidecar was closed.
    ClosedBehindOpenLabel,
    /// A cancel was recorded that no person had made.
    PhantomCancel,
    /// A pod was still closed long after a cancel.
    CancelIgnored,
    /// Two zones released pods less than the gap apart.
    GapCut,
    NeverSettles,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remover {
    Controller,
    Coordinator,
    Eviction,
    /// Something that the promise does not cover.
    Outside,
}

/// What has really happened, whatever anybody believes.
#[derive(Default)]
pub struct Truth {
    /// By key: the version of the pods just before the undrained one went.
    pub undrained_volumes: BTreeMap<u32, usize>,
    /// The zones in which a person has called a sidecar's DELETE.
    pub cancelled_by_hand: Vec<u32>,
    /// The zones' templates that another has replaced at some time.
    pub superseded: Vec<(u32, u32)>,
    pub coordinator_clock_wrong: bool,
    pub leaders_overlapped: bool,
    /// The zone and time of the last release for a scale-down.
    last_release: Option<(u32, u64)>,
}

impl World {
    pub fn fail(&mut self, violation: Violation, detail: String) {
        self.violation.get_or_insert((violation, detail));
    }

    pub fn check_removal(&mut self, pod: &Entry<Pod>, remover: Remover) {
        if pod.life != Life::Scheduled {
            return;
        }
        let application = &self.sidecars[pod.uid].application;
        let (undrained, revived) = (application.undrained(&self.scenario, self.now), application.revived);
        let (had_data, forced) = (application.has_data(), self.is_forced(pod));
        self.truth.undrained_volumes.remove(&pod.key);
        if undrained.is_some() && !forced && !revived && self.scenario.volumes() != Volumes::None {
            self.truth.undrained_volumes.insert(pod.key, self.cluster.pods.version());
        }
        match undrained {
            _ if remover == Remover::Outside || !had_data => {}
            None if remover == Remover::Eviction => self.tally.add(Count::DrainedEvictions),
            None => self.tally.add(Count::DrainedRemovals),
            Some(_) if revived => {}
            Some(_) if forced => self.tally.add(Count::ForcedRemovals),
            Some(_) if self.is_exempt(pod, remover) => self.tally.add(Count::ExemptRemovals),
            Some(why) => {
                self.fail(Violation::Undrained, format!("{remover:?} removed {}, but {why}", pod_name(pod.key)));
            }
        }
    }

    fn is_forced(&self, pod: &Pod) -> bool {
        let deadline = pod.marks.since.zip(self.scenario.policy.force_after).map(|(since, after)| since + after);
        let is_overdue = deadline.is_some_and(|at| self.wall(0) >= at || self.truth.coordinator_clock_wrong);
        pod.marks.force.is_some() || is_overdue && pod.marks.released == Some(Release::Forced)
    }

    /// Whether `drain-on` leaves this removal out.
    fn is_exempt(&self, pod: &Entry<Pod>, remover: Remover) -> bool {
        let (policy, zone) = (&self.scenario.policy, zone_of(pod.key));
        let workload = &self.cluster.workloads.objects[zone as usize];
        if remover == Remover::Eviction && !policy.drains(Cause::Eviction) && !pod.marks.is_leaving() {
            return true;
        }
        !policy.drains(Cause::Update)
            && match self.scenario.shape {
                Shape::StatefulSet { .. } => workload.keeps(pod.key) && pod.template != workload.template,
                Shape::Deployment => self.truth.superseded.contains(&(zone, pod.template)),
            }
    }

    /// A released pod can be deleted at any moment, so it must be drained at every one.
    pub fn check_sidecar(&mut self, uid: usize) {
        let (Some(pod), sidecar) = (self.pod(uid).filter(|pod| pod.is_active()), &self.sidecars[uid]) else { return };
        let (key, application) = (pod.key, &sidecar.application);
        let is_released = pod.marks.released == Some(Release::Drained) && !application.revived;
        let state = sidecar.machine.as_ref().map_or(State::Open, drainwell_protocol::machine::Machine::state);
        if let Some(why) = application.undrained(&self.scenario, self.now).filter(|_| is_released) {
            self.fail(Violation::Undrained, format!("{} is marked as drained, but {why}", pod_name(key)));
        } else if pod.marks.ingest == Some(Ingest::Open) && state != State::Open {
            self.fail(Violation::ClosedBehindOpenLabel, format!("{} is {state}", pod_name(key)));
        }
    }

    pub fn check_marks(&mut self, pod: &Entry<Pod>, change: Change) {
        self.sidecars[pod.uid].application.revived &= pod.marks.released.is_some();
        self.check_sidecar(pod.uid);
        if self.is_forced(pod) {
            self.truth.undrained_volumes.remove(&pod.key);
        }
        if change != Change::Release || pod.marks.cause != Some(Cause::ScaleDown) || self.is_forced(pod) {
            return;
        }
        // The gap rests on one leader's clock, and on its writes arriving within its turn.
        let holds =
            self.scenario.odds.network == 0 && !self.truth.coordinator_clock_wrong && !self.truth.leaders_overlapped;
        let (zone, gap) = (zone_of(pod.key), self.scenario.policy.group_gap.as_millis());
        let last = self.truth.last_release.replace((zone, self.now));
        if let Some((other, at)) = last.filter(|(other, at)| holds && *other != zone && u128::from(self.now - at) < gap)
        {
            self.fail(Violation::GapCut, format!("z{zone} released a pod {} ms after z{other}", self.now - at));
        }
    }

    /// A pod that something else removes after the coordinator last saw it is outside the promise.
    pub fn check_scale(&mut self, zone: u32, replicas: u32, pods_seen: usize) {
        let workload = &self.cluster.workloads.objects[zone as usize];
        let is_away = |key: &u32| self.cluster.pods.get(*key).is_none_or(|pod| pod.life != Life::Scheduled);
        let is_left = |key: &u32| self.truth.undrained_volumes.get(key).is_some_and(|version| *version < pods_seen);
        let mut given_up = key(zone, workload.start + replicas)..key(zone, workload.start + workload.replicas);
        if let Some(key) = given_up.find(|key| is_away(key) && is_left(key)) {
            self.fail(Violation::VolumeLeftBehind, format!("the size went to {replicas} without {}", pod_name(key)));
        }
    }

    pub fn check_cancel(&mut self, zone: u32) {
        if !self.truth.cancelled_by_hand.contains(&zone) {
            self.fail(Violation::PhantomCancel, format!("nobody cancelled z{zone}"));
        }
    }

    /// Plays the person who looks at a drain that waits for one, and ends the schedule when all is quiet.
    pub fn review(&mut self) {
        if self.cluster.drains.objects.iter().any(|drain| drain.cancelled) {
            if let Some(pod) = self.cluster.pods.objects.iter().find(|pod| pod.is_active() && !self.is_open(pod)) {
                self.fail(Violation::CancelIgnored, format!("{} is closed", pod_name(pod.key)));
            }
            trace!(self, "review: the cancel is cleared");
            self.resume();
        } else if let Some(zone) = (0..self.scenario.zones).find(|zone| self.is_last_pod_due(*zone)) {
            self.resize(zone, 2);
        } else if self.is_quiet() || self.now > SETTLES_WITHIN {
            let unsettled = (0..self.scenario.zones).find_map(|zone| self.unsettled(zone));
            if let Some(why) = unsettled.or_else(|| (!self.is_quiet()).then(|| "it is never idle".to_owned())) {
                self.fail(Violation::NeverSettles, why);
            }
            return;
        }
        self.after(REVIEW, Event::Review);
    }

    /// A StatefulSet's only pod is never closed for an update.
    fn is_last_pod_due(&self, zone: u32) -> bool {
        let workload = &self.cluster.workloads.objects[zone as usize];
        let only = self.cluster.pods.get(key(zone, workload.start)).filter(|_| self.wanted(zone) == 1);
        self.scenario.shape != Shape::Deployment
            && self.scenario.policy.drains(Cause::Update)
            && only.is_some_and(|pod| pod.template != workload.template)
    }

    fn is_open(&self, pod: &Pod) -> bool {
        let sidecar = &self.sidecars[pod.uid];
        pod.marks == Marks { ingest: Some(Ingest::Open), epoch: pod.marks.epoch & !1, ..Marks::default() }
            && sidecar.machine.as_ref().is_some_and(|machine| machine.state() == State::Open && machine.ready())
            && sidecar.application.is_taking_writes()
    }

    fn unsettled(&self, zone: u32) -> Option<String> {
        let (workload, wanted) = (&self.cluster.workloads.objects[zone as usize], self.wanted(zone));
        let pods = || self.cluster.pods.objects.iter().filter(|pod| zone_of(pod.key) == zone);
        if workload.replicas != wanted || pods().count() != wanted as usize {
            return Some(format!("z{zone} has size {} and {} pods, not {wanted}", workload.replicas, pods().count()));
        }
        pods().find_map(|pod| {
            let why = if !pod.is_ready() || !self.is_open(pod) {
                "is not open"
            } else if pod.template != workload.template {
                "is out of date"
            } else if self.cluster.claims.get(pod.key).is_some_and(|claim| claim.owner == Some(pod.uid)) {
                "would take its claim along"
            } else {
                return None;
            };
            Some(format!("{} {why}", pod_name(pod.key)))
        })
    }
}
