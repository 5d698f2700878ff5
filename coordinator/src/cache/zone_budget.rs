//! What a zone budget does not cover, although its author will expect it to.

use drainwell_core::WorkloadConfig;
use drainwell_core::compat::ZoneAwareBudget;
use drainwell_protocol::keys;

use super::read::Facts;
use super::{NamespaceCache, WorkloadKey};
use crate::k8s::ObjectKind;

impl NamespaceCache {
    pub(super) fn zone_aware_budgets(&self) -> impl Iterator<Item = &ZoneAwareBudget> {
        self.all(ObjectKind::ZoneBudget).filter_map(|object| match &object.facts {
            Facts::ZoneBudget(budget) => Some(&**budget),
            _ => None,
        })
    }

    pub(super) fn zone_budget_warnings(&self, key: &WorkloadKey, config: &WorkloadConfig) -> Vec<String> {
        let mut warnings = Vec::new();
        let Some(group) = &config.policy.group else { return warnings };
        for budget in self.zone_aware_budgets().filter(|budget| budget.match_labels.is_none()) {
            warnings.push(format!("{} has no selector.matchLabels, so it limits nothing", budget.title()));
        }
        let Some(budget) = &config.policy.zone_budget else { return warnings };
        if let Some(object) = budget.object() {
            let is_apart = |other: &WorkloadConfig| {
                let shares_it = other.policy.zone_budget.as_ref().is_some_and(|it| it.object() == Some(object));
                shares_it && other.policy.group.as_ref() != Some(group)
            };
            if let Some(((name, _), _)) = self.configs.iter().find(|(_, other)| is_apart(other)) {
                warnings.push(format!(
                    "{object} also selects {name}, which is in another group, and each group is limited by itself"
                ));
            }
        } else {
            let zones = self.group(&(key.name.clone(), key.kind));
            let lacks_it = |id: &&_| self.configs.get(*id).is_some_and(|zone| zone.policy.zone_budget.is_none());
            if let Some((name, _)) = zones.iter().find(lacks_it).filter(|(name, _)| *name != key.name) {
                warnings.push(format!(
                    "zone {name} has no {}, so its evictions are not limited, and no zone is updated in turn",
                    keys::MAX_UNAVAILABLE
                ));
            }
        }
        warnings
    }
}
