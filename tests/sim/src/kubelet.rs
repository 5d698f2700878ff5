//! A pod's life: created, scheduled, started, restarted, terminating, gone.

use drainwell_core::{Ingest, Life, Marks, Time};

use crate::objects::{Claim, Pod};
use crate::oracle::Remover;
use crate::scenario::{Shape, Volumes};
use crate::store::Entry;
use crate::world::{self, World};
use crate::{Count, sidecar, snapshot};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Schedule,
    Start,
    Ready,
    Vanish,
}

impl World {
    pub fn pod(&self, uid: usize) -> Option<&Entry<Pod>> {
        self.cluster.pods.objects.iter().find(|pod| pod.uid == uid)
    }

    pub fn create_pod(&mut self, key: u32, template: u32) {
        if self.cluster.pods.get(key).is_none() {
            let uid = self.add_pod(key, template);
            self.later(uid, 50..600, Event::Schedule);
        }
    }

    pub fn create_running_pod(&mut self, key: u32) {
        let uid = self.add_pod(key, 0);
        self.bind(uid, key);
        self.kubelet(uid, Event::Start);
        self.cluster.claims.edit(key, self.now, |claim| claim.created = Time(0));
    }

    fn add_pod(&mut self, key: u32, template: u32) -> usize {
        let (uid, created) = (self.add_sidecar(key), Time::from_secs(self.wall(0).0 / 1000));
        trace!(self, "pod {} is created with UID {uid} and template {template}", snapshot::pod_name(key));
        if self.scenario.volumes() != Volumes::None && self.cluster.claims.get(key).is_none() {
            self.cluster.claims.put(key, Claim { created, ..Claim::default() }, self.now);
        }
        let marks = Marks { ingest: Some(Ingest::Open), ..Marks::default() };
        let pod = Pod { uid, template, created, life: Life::Unscheduled, marks, ..Pod::default() };
        self.cluster.pods.put(key, pod, self.now);
        uid
    }

    fn bind(&mut self, uid: usize, key: u32) {
        self.cluster.claims.edit(key, self.now, |claim| claim.bound = true);
        self.cluster.pods.edit(key, self.now, |pod| pod.life = Life::Scheduled);
        self.sidecar(uid, sidecar::Event::Boot);
    }

    pub fn later(&mut self, uid: usize, delay: std::ops::Range<u64>, event: Event) {
        let delay = self.rng.u64(delay);
        self.after(delay, world::Event::Kubelet(uid, event));
    }

    pub fn kubelet(&mut self, uid: usize, event: Event) {
        let Some((key, life, started)) = self.pod(uid).map(|pod| (pod.key, pod.life, pod.started)) else { return };
        trace!(self, "pod {} ({uid}): {event:?}", snapshot::pod_name(key));
        match (event, life) {
            (Event::Schedule, Life::Unscheduled) => {
                self.bind(uid, key);
                let slowest = if self.strikes(self.scenario.odds.node) { 9000 } else { 2500 };
                // Creation times are in whole seconds, so a claim whose first pod ran and died sooner looks unused.
                self.later(uid, 2000..slowest, Event::Start);
            }
            (Event::Start, Life::Scheduled) => {
                self.sidecars[uid].application.start();
                self.cluster.pods.edit(key, self.now, |pod| (pod.started, pod.ready) = (true, true));
            }
            (Event::Ready, Life::Scheduled) => _ = self.cluster.pods.edit(key, self.now, |pod| pod.ready = started),
            (Event::Vanish, _) => self.vanish(uid, key),
            (Event::Schedule | Event::Start | Event::Ready, _) => {}
        }
    }

    /// The kubelet's report is taken to come at once, as the Service's endpoints depend on it too.
    pub fn restart_application(&mut self, pod: &Entry<Pod>) {
        self.tally.add(Count::ApplicationRestarts);
        self.sidecars[pod.uid].application.restart(self.scenario.sidecar.gated, pod.marks.released.is_some());
        self.cluster.pods.edit(pod.key, self.now, |pod| (pod.restarts, pod.ready) = (pod.restarts + 1, false));
        self.later(pod.uid, 100..2000, Event::Ready);
    }

    pub fn remove_pod(&mut self, key: u32, remover: Remover) {
        let Some(pod) = self.cluster.pods.get(key).filter(|pod| pod.life != Life::Terminating).cloned() else { return };
        trace!(self, "pod {} ({}) is removed by {remover:?}", snapshot::pod_name(key), pod.uid);
        self.check_removal(&pod, remover);
        self.stop_sidecar(pod.uid);
        if pod.life == Life::Scheduled {
            self.cluster.pods.edit(key, self.now, |pod| (pod.life, pod.ready) = (Life::Terminating, false));
            self.later(pod.uid, 800..1500, Event::Vanish);
        } else {
            self.vanish(pod.uid, key);
        }
    }

    /// As when its node runs out of memory.
    pub fn fail_pod(&mut self, pod: &Entry<Pod>) {
        self.check_removal(pod, Remover::Outside);
        self.stop_sidecar(pod.uid);
        self.cluster.pods.edit(pod.key, self.now, |pod| (pod.life, pod.ready) = (Life::Finished, false));
        if self.scenario.shape == Shape::Deployment {
            self.later(pod.uid, 1000..8000, Event::Vanish);
        }
    }

    fn vanish(&mut self, uid: usize, key: u32) {
        self.cluster.pods.remove(key, self.now);
        if self.cluster.claims.get(key).is_some_and(|claim| claim.owner == Some(uid)) {
            self.cluster.claims.remove(key, self.now);
            self.truth.undrained_volumes.remove(&key);
        }
    }
}
