//! A pod that is wanted gone. Every way of removing a pod ends as one of these, and is treated alike from there on.

use std::time::Duration;

use crate::{Cause, Pod, Policy, Time, Wait};

#[derive(Clone, Debug)]
pub(crate) struct Departure<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    /// The least time from its ingest stopping to its removal; `None` if its cause is not drained.
    pub delay: Option<Duration>,
    pub order: Order,
    pub readiness: Readiness,
    pub deleted_by: Deleter,
    /// What would keep it from being deleted, if it were released now.
    pub obstacle: Option<Wait>,
    /// It leaves only because its drain cannot be undone, so a cancel does not stop it.
    pub is_replacement: bool,
    /// All that it needs is known, although the workload is Invalid.
    pub ignores_problems: bool,
}

/// How a pod's removal depends on that of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Any,
    /// It can go only after every higher ordinal has.
    HighestFirst,
    /// It is part of an update that takes pods from one zone of the group at a time.
    ZoneByZone,
}

/// What a pod's readiness is while it is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// It stays Ready, and serves reads.
    Kept,
    /// Its controller has given it up, and stalls for as long as it is Ready. Its sidecar fails the readiness probe.
    Withdrawn,
}

/// Who deletes a pod once it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deleter {
    /// Its controller or its evicter, which keeps trying until the webhook lets it.
    Requester,
    Coordinator,
}

impl<'a> Departure<'a> {
    /// A departure that depends on no other pod, stays Ready, and is deleted by whoever asked for it.
    pub fn new(pod: &'a Pod, cause: Cause, policy: &Policy) -> Self {
        let delay = policy.drains(cause).then_some(policy.delay);
        let (order, readiness, deleted_by) = (Order::Any, Readiness::Kept, Deleter::Requester);
        Self {
            pod,
            cause,
            delay,
            order,
            readiness,
            deleted_by,
            obstacle: None,
            is_replacement: false,
            ignores_problems: false,
        }
    }

    /// Whether it leaves because this one pod was asked for, and not because of its workload's size or template.
    pub fn is_by_request(&self, now: Time) -> bool {
        self.cause == Cause::Eviction || self.pod.is_wanted_by_daemon_set(now)
    }

    /// Whether a cancel of the group's drain keeps the pod. An eviction that is not drained is no part of that.
    pub fn can_be_cancelled(&self) -> bool {
        let is_plain_eviction = self.cause == Cause::Eviction && self.delay.is_none();
        !is_plain_eviction
    }
}
