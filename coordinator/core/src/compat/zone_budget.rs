//! Translates a `ZoneAwarePodDisruptionBudget` into the zone budget of each StatefulSet that it selects.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use regex::RegexBuilder;

use crate::config::value::{self, Parsed};
use crate::config::{Description, WorkloadConfig};
use crate::zone_budget::{MaxUnavailable, Partitions, ZoneBudget};
use crate::{Kind, Problem};

/// The most bytes that a compiled `podNamePartitionRegex` may take.
const PATTERN_LIMIT: usize = 1 << 20;

/// The object's name and spec, as they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZoneAwareBudget {
    pub name: String,
    /// `selector.matchLabels`. rollout-operator reads no other part of the selector.
    pub match_labels: Option<BTreeMap<String, String>>,
    pub max_unavailable: Option<i64>,
    pub max_unavailable_percentage: Option<i64>,
    pub pod_name_partition_regex: String,
    pub pod_name_regex_group: Option<i64>,
    pub cross_zone_eviction_delay: String,
}

impl ZoneAwareBudget {
    pub fn selects(&self, description: &Description) -> bool {
        let has = |(key, text)| description.template.labels.get(key) == Some(text);
        description.kind == Kind::StatefulSet && self.match_labels.as_ref().is_some_and(|all| all.iter().all(has))
    }

    pub fn title(&self) -> String {
        format!("ZoneAwarePodDisruptionBudget {}", self.name)
    }

    /// `update_limit` is the zone's `rollout-max-unavailable`.
    fn translate(&self, update_limit: MaxUnavailable) -> Parsed<ZoneBudget> {
        let (evictions, partitions) = (self.limit()?, self.partitions()?);
        let updates = match (evictions, &partitions) {
            (MaxUnavailable::Percent(_), Some(_)) => {
                return Err("maxUnavailablePercentage cannot be combined with podNamePartitionRegex".to_owned());
            }
            // 0 switches evictions off, and leaves updates on.
            (MaxUnavailable::Pods(0), Some(_)) => MaxUnavailable::Pods(1),
            (MaxUnavailable::Pods(0), None) => update_limit,
            (limit, _) => limit,
        };
        Ok(ZoneBudget { object: Some(self.title()), evictions, updates, partitions })
    }

    fn limit(&self) -> Parsed<MaxUnavailable> {
        match (self.max_unavailable, self.max_unavailable_percentage) {
            (None, None) => Ok(MaxUnavailable::Pods(1)),
            (Some(_), Some(_)) => Err("has both maxUnavailable and maxUnavailablePercentage; remove one".to_owned()),
            (Some(pods), None) => {
                u32::try_from(pods).map(MaxUnavailable::Pods).map_err(|_| format!("maxUnavailable cannot be {pods}"))
            }
            (None, Some(percent)) => match u32::try_from(percent) {
                Ok(0) => Ok(MaxUnavailable::Pods(0)),
                Ok(percent @ 1..=100) => Ok(MaxUnavailable::Percent(percent)),
                _ => Err(format!("maxUnavailablePercentage is {percent}, and must be from 0 to 100")),
            },
        }
    }

    fn partitions(&self) -> Parsed<Option<Partitions>> {
        let catch_up = match self.cross_zone_eviction_delay.trim() {
            "" => std::time::Duration::ZERO,
            text => value::duration(text).map_err(|why| format!("crossZoneEvictionDelay: {why}"))?,
        };
        let text = &self.pod_name_partition_regex;
        if text.is_empty() {
            let needs_pattern = || "crossZoneEvictionDelay needs podNamePartitionRegex".to_owned();
            return if catch_up.is_zero() { Ok(None) } else { Err(needs_pattern()) };
        }
        let pattern = RegexBuilder::new(&format!("^{text}$")).size_limit(PATTERN_LIMIT).build().map_err(|_| {
            format!("podNamePartitionRegex: {}", value::expected(text, "a regular expression of a usable size"))
        })?;
        let groups = pattern.captures_len() - 1;
        let capture = match (self.pod_name_regex_group, groups) {
            (_, 0) => return Err("podNamePartitionRegex needs a group, in brackets, around the partition".to_owned()),
            (None, 1) => Some(1),
            (None, _) => None,
            (Some(number), _) => usize::try_from(number).ok().filter(|number| *number <= groups),
        };
        let capture = capture.ok_or_else(|| {
            format!("podNameRegexGroup must say which of the {groups} groups of podNamePartitionRegex is the partition")
        })?;
        Ok(Some(Partitions { pattern, capture, catch_up }))
    }
}

impl WorkloadConfig {
    /// Adds the budget that selects the workload, of those in its namespace.
    pub fn add_zone_aware_budgets<'a>(
        &mut self,
        description: &Description,
        budgets: impl IntoIterator<Item = &'a ZoneAwareBudget>,
    ) {
        let mut selecting = budgets.into_iter().filter(|budget| budget.selects(description));
        let Some(budget) = selecting.next() else { return };
        if self.policy.zone_budget.is_some() {
            self.warnings.push(format!("{} is passed over, since {} is set", budget.title(), keys::MAX_UNAVAILABLE));
            return;
        }
        if !self.managed {
            (self.managed, self.policy.grafana.direct) = (true, true);
        }
        // rollout-operator needs no `rollout-group` for a budget. No group that a user names has a space in it.
        self.policy.group.get_or_insert_with(|| budget.title());
        let update_limit = self.policy.zone_updates().map_or(MaxUnavailable::Pods(1), |it| it.max_unavailable);
        let translated = match selecting.next() {
            Some(second) => Err(format!("selects the same pods as {}; remove one", second.title())),
            None => budget.translate(update_limit),
        };
        // What cannot be read lets no eviction through.
        self.policy.zone_budget = Some(translated.unwrap_or_else(|message| {
            self.problems.push(Problem { key: budget.title(), message });
            ZoneBudget { object: Some(budget.title()), ..ZoneBudget::new(MaxUnavailable::Pods(0)) }
        }));
    }
}
