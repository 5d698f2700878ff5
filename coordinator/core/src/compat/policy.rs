//! What rollout-operator's keys add to a policy, and the plain questions through which the rest of the core asks.

use super::endpoints::Url;
use super::{LAST_DOWNSCALE, LEADER, NO_DOWNSCALE};
use crate::zone_budget::MaxUnavailable;
use crate::{Policy, Problem, Size, Workload};

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of its own")]
pub struct CompatPolicy {
    /// The pods have no sidecar, and are called at the endpoints below.
    pub direct: bool,
    /// Stops writes and answers with a timestamp.
    pub delayed: Option<Url>,
    /// Called just before the pod goes.
    pub marker: Option<Url>,
    pub no_downscale: bool,
    /// Report the workload's size in the status of the mirrored resource.
    pub write_back: bool,
    /// Takes the place of the mirrored or followed size.
    pub forced: Option<u32>,
    /// It has a `last-downscale` annotation, readable or not.
    pub notes_downscale: bool,
    /// Its `OnDelete` pods are updated zone by zone.
    pub updates: Option<Updates>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Updates {
    pub max_unavailable: MaxUnavailable,
    pub paused: bool,
}

impl Policy {
    /// The pods have no sidecar, so the coordinator calls the application's own endpoints.
    pub(crate) fn calls_application(&self) -> bool {
        self.grafana.direct
    }

    /// The application has an endpoint that stops its writes, and that a cancel must undo.
    pub(crate) fn has_prepare_endpoint(&self) -> bool {
        self.grafana.delayed.is_some()
    }

    /// A size that takes the place of the declared one.
    pub(crate) fn size_override(&self) -> Option<u32> {
        self.grafana.forced
    }

    /// Why the workload may not be scaled down at all.
    pub(crate) fn scale_down_ban(&self) -> Option<String> {
        self.grafana.no_downscale.then(|| format!("the label {NO_DOWNSCALE} forbids a scale-down"))
    }

    /// A follower whose size is overridden shrinks without waiting for `group-gap`.
    pub(crate) fn skips_group_gap(&self) -> bool {
        self.grafana.forced.is_some() && self.size.source().is_none()
    }

    /// How its pods are updated, if the coordinator does that zone by zone.
    pub(crate) fn zone_updates(&self) -> Option<Updates> {
        let paused = self.grafana.updates.is_some_and(|updates| updates.paused);
        let own = self.update_limit.map(|max_unavailable| Updates { max_unavailable, paused });
        own.or(self.grafana.updates)
    }
}

/// The problem of a follower whose leader is not in its group.
pub(crate) fn missing_leader(workload: &Workload, group: &[Workload]) -> Option<Problem> {
    let Size::Leader { name, .. } = &workload.config.policy.size else { return None };
    if group.iter().any(|zone| zone.name() == name) {
        return None;
    }
    Some(Problem { key: LEADER.to_owned(), message: format!("names {name}, which is not a StatefulSet of this group") })
}

/// Why it is unknown when this zone last removed a pod.
pub(crate) fn unreadable_last_downscale(zone: &Workload) -> Option<String> {
    let is_unreadable = zone.config.policy.grafana.notes_downscale && zone.last_downscale.is_none();
    is_unreadable.then(|| format!("its {LAST_DOWNSCALE} is not a time such as 2026-01-31T12:00:00Z"))
}
