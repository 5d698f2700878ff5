//! Warns of settings that are valid but will not do what their author expects.

use std::time::Duration;

use drainwell_protocol::{duration, keys};

use super::{Description, DirectScale, Policy, Size, Strategy};
use crate::{Cause, Kind};

/// The default of Deployments and Rollouts alike.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

pub(super) fn warnings(description: &Description, policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    let delay = duration::format(policy.delay);
    let update_waits = policy.drains(Cause::Update) && !policy.delay.is_zero();
    let deadline = description.progress_deadline.unwrap_or(PROGRESS_DEADLINE);
    let failing = match description.kind {
        // Argo's deadline runs whenever there are more pods than it asked for.
        Kind::Rollout if policy.size == Size::Hold && policy.drains(Cause::ScaleDown) => {
            Some(if update_waits { "update or scale-down" } else { "scale-down" })
        }
        Kind::Rollout | Kind::Deployment => update_waits.then_some("update"),
        Kind::StatefulSet | Kind::Other => None,
    };
    if let Some(change) = failing.filter(|_| policy.delay >= deadline) {
        warnings.push(format!(
            "the {delay} delay outlasts progressDeadlineSeconds ({}), so a drained {change} will be reported as failed; \
             raise the deadline",
            deadline.as_secs()
        ));
    }
    if update_waits && description.strategy == Strategy::BasicCanary {
        warnings.push(format!("each canary step that shrinks the stable ReplicaSet will wait for the {delay} delay"));
    }
    warnings.extend(early_force(policy));
    if !policy.retry_window.is_zero() && description.kind != Kind::Rollout {
        warnings.push(format!("{} applies only to an Argo Rollout", keys::RETRY_WINDOW));
    }
    for (key, is_set) in [(keys::GROUP_GAP, !policy.group_gap.is_zero()), (keys::GROUP_ORDER, policy.group_order > 0)] {
        if is_set && policy.group.is_none() {
            warnings.push(format!("{key} has no effect without {}", keys::GROUP));
        }
    }
    if policy.direct_scale == Some(DirectScale::Refuse) && policy.size == Size::Hold {
        warnings.push(format!(
            "{} is refuse and no size is declared, so the workload cannot be scaled down; set {}",
            keys::DIRECT_SCALE,
            keys::REPLICAS
        ));
    }
    warnings
}

/// `force-after` ends a wait that every pod is meant to sit out.
fn early_force(policy: &Policy) -> Option<String> {
    let (after, key) = (policy.force_after?, keys::FORCE_AFTER);
    if after <= policy.delay {
        Some(format!("{key} is within the {} delay, so every pod will go undrained", duration::format(policy.delay)))
    } else if after <= policy.retry_window {
        Some(format!("{key} is within {}, so a canary's pods will be forced out before that ends", keys::RETRY_WINDOW))
    } else if policy.group.is_some() && after <= policy.delay + policy.group_gap {
        Some(format!("{key} is within the delay and {}, so zones will remove pods together", keys::GROUP_GAP))
    } else {
        None
    }
}

impl Policy {
    /// The warning for when `pods`, or all of a larger declared size, are wanted gone at once,
    /// if `force-after` would then take some that are still waiting for a place under `max-draining`.
    /// It counts from when a pod is wanted gone, not from when it is closed.
    pub fn forced_queue_warning(&self, pods: u32) -> Option<String> {
        let (after, limit) = (self.force_after.filter(|after| *after > self.delay)?, self.max_draining?);
        let pods = if let Size::Fixed(size) = self.size { pods.max(size) } else { pods };
        let needed = self.delay.saturating_mul(pods.div_ceil(limit));
        (after <= needed).then(|| {
            format!(
                "{pods} pods need {} to drain {limit} at a time, and {} is {}, so the last would be removed undrained; \
                 raise it or {}",
                duration::format(needed),
                keys::FORCE_AFTER,
                duration::format(after),
                keys::MAX_DRAINING
            )
        })
    }
}
