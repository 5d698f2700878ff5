//! The PodDisruptionBudget's controller, and what an eviction asks of the budget. Closed pods count as healthy.

use serde_json::json;

use crate::api::{Kind, Object, Writer, number};
use crate::world::World;

impl World {
    pub(super) fn sync_budget(&mut self) {
        let Some(budget) = self.get(Kind::Budget, "budget") else { return };
        let expected: usize = (0..self.scenario.zones).map(|zone| self.workload(zone).replicas()).sum();
        let desired = expected.saturating_sub(number(budget.spec("maxUnavailable")));
        let healthy = self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.is_ready()).count();
        let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
        let status = json!({
            "observedGeneration": budget.generation(),
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": allowed,
        });
        self.edit_status(Kind::Budget, &budget.name, &Writer::Controller, &status);
    }

    pub fn budget_allows(&self, pod: &Object) -> bool {
        let is_counted = pod.is_active() && pod.status("phase") == "Running";
        let Some(budget) = self.get(Kind::Budget, "budget").filter(|_| is_counted) else { return true };
        let count = |field| number(budget.status(field));
        count("disruptionsAllowed") > 0 || !pod.is_ready() && count("currentHealthy") >= count("desiredHealthy")
    }

    /// Whether the pod may be evicted. If so, it is counted against the budget at once.
    pub fn spend_budget(&mut self, pod: &Object) -> bool {
        let is_allowed = self.budget_allows(pod);
        if !is_allowed {
            trace!(self, "the budget refuses the eviction of {}", pod.name);
        } else if let Some(budget) = self.get(Kind::Budget, "budget").filter(|_| pod.is_ready()) {
            let status = json!({"disruptionsAllowed": number(budget.status("disruptionsAllowed")) - 1});
            self.edit_status(Kind::Budget, &budget.name, &Writer::Controller, &status);
        }
        is_allowed
    }
}
