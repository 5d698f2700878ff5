//! What must not be forgotten: the policy in an undo, a deleted Drain's spec, and the pods that have ended.

use prometheus::proto::MetricFamily;
use serde_json::Value;

use super::Violation;
use crate::api::{Kind, Object};
use crate::scenario::Mode;
use crate::world::World;

impl World {
    pub fn check_undo(&mut self, old: &Object, new: &Value) {
        let annotations = &new["metadata"]["annotations"];
        if *annotations != old.json["metadata"]["annotations"] {
            self.fail(Violation::UndoChangedPolicy, format!("{} now has {annotations}", old.name));
        }
    }

    /// A Drain's spec is kept nowhere else, so only a leader that saw all of it can bring it back.
    pub(super) fn check_creation(&mut self, new: &Object) {
        if new.kind != Kind::Drain || self.truth.leader_missed_something {
            return;
        }
        let Some(old) = self.truth.deleted_drains.get(&new.zone()) else { return };
        let is_size_lost = self.scenario.mode == Mode::OwnDrain && new.replicas() != old.replicas();
        if is_size_lost || old.spec("cancelled") == true && new.spec("cancelled") != true {
            let detail = format!("{} had {} and has {}", new.name, old.json["spec"], new.json["spec"]);
            self.fail(Violation::DrainForgotten, detail);
        }
    }

    /// A pod without the sidecar is watched only once its workload has been seen, so it may come and go unseen.
    pub(super) fn check_counts(&mut self) {
        if self.truth.leader_missed_something || !self.scenario.has_only_sidecars() {
            return;
        }
        let families = self.coordinators.processes[0].metrics.gather();
        let removed = families.iter().filter(|family| family.name() == "drainwell_pods_removed_total");
        let counted: f64 =
            removed.flat_map(MetricFamily::get_metric).map(|series| series.get_counter().get_value()).sum();
        if (counted - f64::from(self.truth.ended_pods)).abs() > 0.5 {
            self.fail(
                Violation::Miscounted,
                format!("{} pods ended, and {counted} were counted", self.truth.ended_pods),
            );
        }
    }
}
