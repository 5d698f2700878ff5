//! The Kubernetes objects, cut down to what decisions rest on.

use drainwell_core::{Life, Marks, Time};

use crate::store::{Cache, Store};

/// A key of a pod, claim or ReplicaSet is its zone times this, plus its ordinal, serial number or template.
const ZONE: u32 = 1000;

pub fn key(zone: u32, number: u32) -> u32 {
    zone * ZONE + number
}

pub fn zone_of(key: u32) -> u32 {
    key / ZONE
}

pub fn number_of(key: u32) -> u32 {
    key % ZONE
}

/// A StatefulSet or Deployment. Its key is its zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub replicas: u32,
    pub start: u32,
    pub template: u32,
    /// The `replicas` annotation.
    pub declared: u32,
    pub invalid: bool,
    pub generation: u32,
    pub observed_generation: u32,
    /// The template that its controller last saw.
    pub update_revision: u32,
}

impl Workload {
    pub fn keeps(&self, pod_key: u32) -> bool {
        (self.start..self.start + self.replicas).contains(&number_of(pod_key))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplicaSet {
    pub replicas: u32,
    pub revision: u64,
    pub generation: u32,
    pub observed_generation: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Also its index among the world's sidecars.
    pub uid: usize,
    pub template: u32,
    pub created: Time,
    pub life: Life,
    pub ready: bool,
    pub started: bool,
    pub restarts: u32,
    pub marks: Marks,
    /// How often an eviction has been noted on it.
    pub evictions: u32,
}

impl Pod {
    pub fn is_active(&self) -> bool {
        matches!(self.life, Life::Unscheduled | Life::Scheduled)
    }

    pub fn is_ready(&self) -> bool {
        self.ready && self.is_active()
    }
}

/// Its key is its zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drain {
    pub replicas: u32,
    pub cancelled: bool,
    pub turn_until: Option<Time>,
}

/// Its key is its pod's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub created: Time,
    pub bound: bool,
    pub owner: Option<usize>,
}

#[derive(Default)]
pub struct Cluster {
    pub workloads: Store<Workload>,
    pub sets: Store<ReplicaSet>,
    pub pods: Store<Pod>,
    pub drains: Store<Drain>,
    pub claims: Store<Claim>,
}

/// One process's watch caches. Each kind is a stream of its own.
pub struct View {
    pub workloads: Cache<Workload>,
    pub sets: Cache<ReplicaSet>,
    pub pods: Cache<Pod>,
    pub drains: Cache<Drain>,
}

impl View {
    /// `stream` gives each kind the time up to which it has seen, and its lag.
    pub fn new(cluster: &Cluster, streams: [(u64, u64); 4]) -> Self {
        let [workloads, sets, pods, drains] = streams;
        Self {
            workloads: Cache::as_of(&cluster.workloads, workloads.0, workloads.1),
            sets: Cache::as_of(&cluster.sets, sets.0, sets.1),
            pods: Cache::as_of(&cluster.pods, pods.0, pods.1),
            drains: Cache::as_of(&cluster.drains, drains.0, drains.1),
        }
    }

    pub fn due(&self, cluster: &Cluster) -> u64 {
        let due = self.workloads.due(&cluster.workloads).min(self.sets.due(&cluster.sets));
        due.min(self.pods.due(&cluster.pods)).min(self.drains.due(&cluster.drains))
    }

    pub fn follow(&mut self, cluster: &Cluster, now: u64) -> bool {
        self.workloads.follow(&cluster.workloads, now)
            | self.sets.follow(&cluster.sets, now)
            | self.pods.follow(&cluster.pods, now)
            | self.drains.follow(&cluster.drains, now)
    }

    /// Stalls the streams whose bits are set.
    pub fn stall(&mut self, streams: u8, until: u64) {
        let Self { workloads, sets, pods, drains } = self;
        let ends =
            [&mut workloads.stalled_until, &mut sets.stalled_until, &mut pods.stalled_until, &mut drains.stalled_until];
        ends.into_iter().enumerate().filter(|(bit, _)| streams >> bit & 1 == 1).for_each(|(_, end)| *end = until);
    }
}
