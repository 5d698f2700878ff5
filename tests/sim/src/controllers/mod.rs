//! The controllers of Kubernetes and Argo Rollouts. They act on a cache of their own, which lags and stalls.

mod budget;
mod daemon_set;
mod deployment;
mod garbage;
mod replica_set;
mod rollout;
mod stateful_set;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

pub use self::replica_set::sized_for;
use crate::Count;
use crate::api::{ByKind, Cursors, Kind, Lag, Object, Objects};
use crate::scenario::Shape;
use crate::world::{Sim, World, sleep};

const WATCHED: [Kind; 4] = [Kind::Pod, Kind::StatefulSet, Kind::Deployment, Kind::ReplicaSet];
const FIRST_RETRY_MS: u64 = 1000;
const LONGEST_RETRY_MS: u64 = 8000;

#[derive(Default)]
pub struct Controllers {
    pub lags: ByKind<Lag>,
    cache: Objects,
    cursors: Cursors,
    /// Wakes each zone's worker.
    changed: Vec<Arc<Notify>>,
    /// By ReplicaSet: how many changes of pods its controller must see before it acts again.
    expectations: BTreeMap<String, usize>,
    /// By name: when each of Argo's timers ends.
    deadlines: BTreeMap<String, u64>,
}

impl Controllers {
    pub fn notice(&self, object: &Object) {
        let zones = self.changed.iter().enumerate();
        for (_, changed) in zones.filter(|(zone, _)| object.kind != Kind::Drain && object.zone == Some(*zone)) {
            changed.notify_one();
        }
    }
}

/// How a pass over a workload ended.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Done,
    /// A write was refused, and is tried again with back-off.
    Failed,
}

impl World {
    pub fn start_controllers(&mut self) {
        self.controllers.lags = self.draw_lags();
        for zone in 0..self.scenario.zones {
            let changed = Arc::new(Notify::new());
            self.controllers.changed.push(changed.clone());
            tokio::spawn(self.sim().work(zone, changed));
        }
    }

    /// Brings the cache up to what has been delivered, and says when the next change will be.
    fn follow_watches(&mut self) -> Option<u64> {
        let (now, controllers) = (self.now(), &mut self.controllers);
        let mut next = None;
        for kind in WATCHED {
            for change in &self.store.changes[kind][controllers.cursors[kind]..] {
                let at = controllers.lags[kind].delivers_at(change);
                if at > now {
                    next = Some(next.map_or(at, |next: u64| next.min(at)));
                    break;
                }
                controllers.cache.apply(change);
                controllers.cursors[kind] += 1;
            }
        }
        next
    }
}

impl Sim {
    async fn work(self, zone: usize, changed: Arc<Notify>) {
        let mut back_off = FIRST_RETRY_MS;
        loop {
            self.pause(10..60).await;
            let (next_change, cache, seen_pods, shape) = {
                let mut world = self.lock();
                let next_change = world.follow_watches();
                world.sync_budget();
                let controllers = &world.controllers;
                (next_change, controllers.cache.clone(), controllers.cursors[Kind::Pod], world.scenario.shape)
            };
            let pass = match shape {
                _ if !self.lock().has_workload_as_cached(zone, &cache) => Pass::Done,
                Shape::DaemonSet => self.sync_daemon_set(zone).await,
                Shape::StatefulSet { ordered, .. } => self.sync_stateful_set(zone, &cache, ordered).await,
                Shape::Deployment { max_surge, max_unavailable } => {
                    self.lock().sync_deployment(zone, &cache, max_surge, max_unavailable);
                    self.sync_replica_sets(zone, &cache, seen_pods).await
                }
                Shape::Recreate => {
                    self.lock().sync_recreate(zone, &cache);
                    self.sync_replica_sets(zone, &cache, seen_pods).await
                }
                Shape::Rollout(strategy) => {
                    self.lock().sync_rollout(zone, strategy);
                    self.sync_replica_sets(zone, &cache, seen_pods).await
                }
            };
            let retry = (pass == Pass::Failed).then_some(back_off);
            back_off = retry.map_or(FIRST_RETRY_MS, |last| (last * 2).min(LONGEST_RETRY_MS));
            let until_change = next_change.map(|at| at.saturating_sub(self.lock().now()));
            match retry.into_iter().chain(until_change).min() {
                Some(millis) => _ = tokio::time::timeout(Duration::from_millis(millis), changed.notified()).await,
                None => changed.notified().await,
            }
        }
    }

    /// A controller's DELETE. Sometimes the controller gives up on it, and it arrives all the same.
    async fn delete(&self, pod: &Object) -> Pass {
        let late = {
            let mut world = self.lock();
            let odds = world.scenario.odds.late_delete;
            world.strikes(odds).then(|| world.rng.u64(100..10_000))
        };
        let Some(late) = late else {
            return if self.delete_pod(&pod.name).await { Pass::Done } else { Pass::Failed };
        };
        self.lock().tally.add(Count::LateDeletes);
        let (sim, name) = (self.clone(), pod.name.clone());
        tokio::spawn(async move {
            sleep(late).await;
            sim.delete_pod(&name).await
        });
        Pass::Failed
    }
}
