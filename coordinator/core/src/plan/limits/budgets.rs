//! PodDisruptionBudgets. Kubernetes counts a closed pod as healthy, since it is Ready. Here it counts as down.

use std::collections::BTreeMap;

use crate::{Pod, Wait, Workload};

/// How many pods this plan closes under each budget, by its name. One budget may cover all the zones of a group.
#[derive(Default)]
pub(in crate::plan) struct BudgetUse<'a>(BTreeMap<&'a str, u32>);

impl<'a> BudgetUse<'a> {
    /// Whether every budget over this pod has room for it.
    pub(super) fn check(&self, workload: &Workload, pod: &Pod) -> Result<(), Wait> {
        for budget in workload.budgets.iter().filter(|budget| budget.covers(pod.name())) {
            let closing = self.0.get(budget.name.as_str()).copied().unwrap_or(0);
            let others_closed = budget.closed.saturating_sub(u32::from(pod.close_in_flight));
            if budget.allowed <= others_closed + closing {
                return Err(Wait::Budget { name: budget.name.clone() });
            }
        }
        Ok(())
    }

    /// Counts a serving pod that this plan closes.
    pub(super) fn record(&mut self, workload: &'a Workload, pod: &Pod) {
        for budget in workload.budgets.iter().filter(|budget| budget.covers(pod.name())) {
            *self.0.entry(&budget.name).or_default() += 1;
        }
    }
}
