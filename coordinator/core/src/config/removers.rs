//! Warns of what will keep a node drain or an update from finishing.

use std::time::Duration;

use drainwell_protocol::{duration, keys};

use super::{Policy, Size, WorkloadConfig};
use crate::{Cause, Kind};

/// How long managed node upgrades wait for a node's pods, in minutes, and what they do then.
const DRAINERS: [(u64, &str); 3] = [
    (15, "EKS managed node groups fail after 15m"),
    (30, "AKS fails after 30m by default"),
    (60, "GKE forces the pod out after 1h"),
];

impl WorkloadConfig {
    /// What to say when a workload of this kind is applied.
    pub(super) fn remover_cautions(&self, kind: Kind) -> Vec<String> {
        let (delay, grace) = (self.policy.delay, self.next_deletion_spec().unwrap_or_default().grace);
        let deletion = (kind == Kind::Other && delay > grace).then(|| {
            format!(
                "only an eviction waits for the {} delay: a pod that its owner deletes or updates has {} to drain; see {}",
                duration::format(delay),
                duration::format(grace),
                keys::DELETE_GRACE
            )
        });
        self.policy.long_eviction_warning().into_iter().chain(deletion).collect()
    }
}

impl Policy {
    /// The warning for a delay that common node drainers will not wait for.
    fn long_eviction_warning(&self) -> Option<String> {
        let outlasted = DRAINERS.iter().filter(|(minutes, _)| self.delay >= Duration::from_mins(*minutes));
        let limits: Vec<_> = outlasted.map(|(_, what)| *what).collect();
        (self.drains(Cause::Eviction) && !limits.is_empty()).then(|| {
            format!(
                "evictions wait for the {} delay, and node upgrades will not: {}; shorten it, or leave eviction out of {}",
                duration::format(self.delay),
                limits.join(", "),
                keys::DRAIN_ON
            )
        })
    }
}

impl WorkloadConfig {
    /// Where no other pod can take the writes, a drain is an outage. By default it may be as long as a deletion's.
    pub(crate) fn min_open_without_stand_in(&self, delay: Duration) -> u32 {
        let is_short = self.next_deletion_spec().is_some_and(|spec| delay <= spec.grace);
        self.policy.min_open.unwrap_or(u32::from(!is_short))
    }

    /// The warning for a workload with no pod to spare under `min-open`. `replicas` is its `spec.replicas`.
    pub fn lone_pod_warning(&self, kind: Kind, replicas: u32) -> Option<String> {
        let policy = &self.policy;
        let fix = |limit: u32| match policy.min_open {
            Some(_) => format!("set it to {limit}"),
            None => format!("accept the outage: set it to 0, or {} to the delay", keys::DELETE_GRACE),
        };
        if policy.recreates && policy.drains(Cause::Update) && self.min_open_without_stand_in(policy.delay) > 0 {
            return Some(format!(
                "under Recreate with {} at {}, an update will be blocked at the last pod; use RollingUpdate, or {}",
                keys::MIN_OPEN,
                policy.min_open(),
                fix(0)
            ));
        }
        let size = match policy.size {
            Size::Hold => replicas,
            Size::Fixed(size) => size,
            // The manifest does not say how many pods there will be.
            Size::OwnDrain | Size::From(_) | Size::Leader { .. } | Size::Unreadable => return None,
        };
        let limit = if size == 1 { self.min_open_without_stand_in(policy.delay) } else { policy.min_open() };
        if kind == Kind::Other || size == 0 || size > limit {
            return None;
        }
        // The other kinds start a new pod before an update takes the old one.
        let update_waits = policy.drains(Cause::Update) && kind == Kind::StatefulSet;
        let blocked = match (policy.drains(Cause::Eviction), update_waits) {
            (true, true) => "an update or a node drain",
            (true, false) if kind == Kind::Rollout => "a restartAt or a node drain",
            (true, false) => "a node drain",
            (false, true) => "an update",
            (false, false) => return None,
        };
        let pods = if size == 1 { "one pod".to_owned() } else { format!("{size} pods") };
        Some(format!(
            "with {pods} and {} at {limit}, {blocked} will be blocked; add a replica, or {}",
            keys::MIN_OPEN,
            fix(size - 1)
        ))
    }
}
