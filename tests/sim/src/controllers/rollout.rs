//! Argo Rollouts' controller, for the steps of `manifests`: half the pods, a pause, then all. It compares counts exactly.

use std::sync::Arc;

use serde_json::json;

use super::replica_set::{Reason, available, is_sized_for_another};
use crate::api::{Kind, Object, Writer, number};
use crate::scenario::Strategy;
use crate::world::World;

const PAUSE_MS: u64 = 2000;
/// `scaleDownDelaySeconds` and `abortScaleDownDelaySeconds`.
const SCALE_DOWN_DELAY_MS: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    SetWeight,
    Pause,
    Full,
}

/// One pass over a Rollout. `new` and `stable` are names of ReplicaSets.
struct RolloutPass<'a> {
    world: &'a mut World,
    rollout: Arc<Object>,
    strategy: Strategy,
    reason: Reason,
    new: String,
    stable: String,
    stage: Stage,
    aborted: bool,
}

impl World {
    pub(super) fn sync_rollout(&mut self, zone: usize, strategy: Strategy) {
        let rollout = self.workload(zone);
        let new = self.ensure_replica_set(&rollout);
        let set_of = |field| rollout.status(field).as_str().map(|hash| format!("{}-{hash}", rollout.name));
        let is_same_revision = set_of("currentPodHash").as_ref() == Some(&new);
        let stable = set_of("stableRS").unwrap_or_else(|| new.clone());
        let aborted = is_same_revision && rollout.status("abort") == true && new != stable;
        let stage = match number(rollout.status("currentStepIndex")) {
            _ if new == stable || strategy == Strategy::BlueGreen => Stage::Full,
            _ if aborted || !is_same_revision => Stage::SetWeight,
            0 => Stage::SetWeight,
            1 => Stage::Pause,
            _ => Stage::Full,
        };
        let in_use = |set: &&Arc<Object>| set.name == new || set.name == stable;
        let is_scaling = self.replica_sets(zone).iter().filter(in_use).any(|set| is_sized_for_another(set, &rollout));
        let reason = if is_scaling { Reason::Scaling } else { Reason::Update };
        let mut pass = RolloutPass { world: self, rollout, strategy, reason, new, stable, stage, aborted };
        pass.resize_sets();
        if !is_scaling {
            pass.shrink_old();
            pass.step();
        }
        pass.write_status();
    }
}

impl RolloutPass<'_> {
    fn set(&self, name: &str) -> Arc<Object> {
        self.world.get(Kind::ReplicaSet, name).expect("no ReplicaSet is deleted")
    }

    fn sets(&self) -> Vec<Arc<Object>> {
        self.world.replica_sets(self.rollout.zone())
    }

    fn old_sets(&self) -> Vec<Arc<Object>> {
        self.sets().into_iter().filter(|set| set.name != self.new && set.name != self.stable).collect()
    }

    fn resize(&mut self, name: &str, size: usize) {
        self.world.controllers.deadlines.remove(name);
        self.world.resize_replica_set(&self.rollout, name, size, self.reason);
    }

    /// The sizes of the new and the stable ReplicaSet at this step.
    fn targets(&self) -> (usize, usize) {
        let size = self.rollout.replicas();
        let new = match self.stage {
            _ if self.aborted => 0,
            Stage::SetWeight | Stage::Pause => size.div_ceil(2),
            Stage::Full => size,
        };
        (new, if self.strategy == Strategy::BasicCanary { size - new } else { size })
    }

    fn resize_sets(&mut self) {
        let (new, stable, (new_target, stable_target)) = (self.new.clone(), self.stable.clone(), self.targets());
        if new == stable && self.strategy != Strategy::BasicCanary {
            self.resize(&new, new_target);
        } else if new == stable {
            self.trade(&new, new_target, None);
        } else if self.strategy == Strategy::BasicCanary {
            self.trade(&stable, stable_target, Some(&new));
            self.trade(&new, new_target, Some(&stable));
        } else {
            self.resize(&stable, stable_target);
            if !self.aborted || self.reason == Reason::Scaling {
                self.resize(&new, new_target);
            } else if available(&self.set(&stable)) == stable_target {
                self.retire(&new);
            }
        }
    }

    /// A basic canary's side grows as far as `maxSurge` allows, and shrinks only as the other becomes available.
    fn trade(&mut self, name: &str, target: usize, other: Option<&str>) {
        let (size, wanted) = (self.set(name).replicas(), self.rollout.replicas());
        let total: usize = self.sets().iter().map(|set| set.replicas()).sum();
        let other_serves = other.map_or(0, |other| available(&self.set(other)).min(self.set(other).replicas()));
        let next = if size <= target {
            (size + (wanted + 1).saturating_sub(total)).min(target)
        } else if other.is_some() && self.old_sets().iter().any(|set| set.replicas() > 0) {
            size.min(wanted)
        } else {
            wanted.saturating_sub(other_serves).clamp(target, size)
        };
        self.resize(name, next);
    }

    /// A canary's unavailable pods go first.
    fn shrink_old(&mut self) {
        for set in self.old_sets().iter().filter(|set| set.replicas() > 0) {
            match self.strategy {
                Strategy::BlueGreen => {}
                // Argo takes this for an error, and leaves the old ReplicaSets as they are.
                _ if available(set) > set.replicas() => return,
                _ if available(set) < set.replicas() => self.resize(&set.name, available(set)),
                Strategy::BasicCanary | Strategy::RoutedCanary => {}
            }
        }
        for set in self.old_sets().iter().filter(|set| set.replicas() > 0) {
            let all_available: usize = self.sets().iter().map(|set| available(set).min(set.replicas())).sum();
            let spare = all_available.saturating_sub(self.rollout.replicas());
            match self.strategy {
                Strategy::BlueGreen => self.retire(&set.name),
                _ if spare == 0 => break,
                Strategy::RoutedCanary => self.retire(&set.name),
                Strategy::BasicCanary => self.resize(&set.name, set.replicas().saturating_sub(spare)),
            }
        }
    }

    fn retire(&mut self, name: &str) {
        if self.set(name).replicas() > 0 && self.has_waited(name, SCALE_DOWN_DELAY_MS) {
            self.resize(name, 0);
        }
    }

    /// Starts the timer of this name, unless it is running.
    fn has_waited(&mut self, timer: &str, millis: u64) -> bool {
        let now = self.world.now();
        if let Some(deadline) = self.world.controllers.deadlines.get(timer) {
            return now >= *deadline;
        }
        self.world.controllers.deadlines.insert(timer.to_owned(), now + millis);
        let rollout = self.rollout.clone();
        self.world.after(millis, move |world| world.controllers.notice(&rollout));
        false
    }

    /// Of the new ReplicaSet Argo counts the available pods, and of the stable one all that exist.
    fn step(&mut self) {
        let (new, stable, (new_target, stable_target)) = (self.set(&self.new), self.set(&self.stable), self.targets());
        let is_new_whole = (new.replicas(), available(&new)) == (new_target, new_target);
        let is_stable_exact = (stable.replicas(), number(stable.status("replicas"))) == (stable_target, stable_target);
        let pause = self.rollout.name.clone();
        let stage = self.stage;
        match stage {
            _ if self.aborted => {}
            Stage::SetWeight if is_new_whole && is_stable_exact => {
                self.world.controllers.deadlines.remove(&pause);
                self.stage = Stage::Pause;
            }
            Stage::Pause if self.has_waited(&pause, PAUSE_MS) => self.stage = Stage::Full,
            Stage::Full if is_new_whole => self.stable = self.new.clone(),
            Stage::SetWeight | Stage::Pause | Stage::Full => {}
        }
    }

    fn write_status(self) {
        let hash = |set: &str| set.rsplit('-').next().map(str::to_owned);
        let mut status = json!({
            "observedGeneration": self.rollout.generation().to_string(),
            "currentPodHash": hash(&self.new),
            "stableRS": hash(&self.stable),
            "abort": self.aborted,
            "replicas": self.world.counted_pods(self.rollout.zone()),
            "currentStepIndex": self.stage as usize,
            "pauseConditions": if self.stage == Stage::Pause { json!([{"reason": "CanaryPauseStep"}]) } else { json!([]) },
        });
        if self.strategy == Strategy::BlueGreen {
            status["blueGreen"] = json!({"activeSelector": hash(&self.stable)});
        }
        self.world.edit_status(Kind::Rollout, &self.rollout.name, &Writer::Controller, &status);
    }
}
