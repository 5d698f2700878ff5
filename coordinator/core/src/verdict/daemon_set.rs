//! May a DaemonSet delete a pod from before its opt-in? Such a pod has no drain on deletion, so it is drained first.
//!
//! The controller asks for as many pods as its `maxUnavailable` has room for, and picks other ones at each try. So a
//! request for a Ready pod is taken as room for any old pod, and goes to the one that has come furthest.

use super::is_free;
use crate::{Cause, Endpoint, ObjectVersion, Pod, Time, Workload};

/// How many old pods drain at once where `max-draining` is not set.
const DEFAULT_MAX_DRAINING: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Replacement {
    Pass,
    /// Refuse, and note the request on this pod. That starts its drain, or keeps it going.
    Drain(ObjectVersion),
    /// Refuse, and delete this pod instead. It is released.
    Delete(ObjectVersion),
}

/// `pod` is the one that the controller asks for, and is among the pods of `workload`.
pub fn replacement(pod: &Pod, workload: &Workload, now: Time) -> Replacement {
    let policy = workload.policy_of(pod);
    if is_free(pod) || pod.endpoint == Endpoint::Sidecar || !policy.drains(Cause::Update) {
        return Replacement::Pass;
    }
    if !pod.ready {
        // The controller replaces such a pod whether or not there is room.
        return Replacement::Drain(pod.object_version.clone());
    }
    let asked_for: Vec<_> = workload.active().filter(|it| it.ready && it.is_wanted_by_daemon_set(now)).collect();
    if let Some(released) = asked_for.iter().find(|it| it.release().is_some()) {
        return Replacement::Delete(released.object_version.clone());
    }
    let is_full = asked_for.len() >= policy.max_draining.unwrap_or(DEFAULT_MAX_DRAINING) as usize;
    let oldest_request = asked_for.into_iter().min_by_key(|it| (it.is_open(), it.eviction_seen)).filter(|_| is_full);
    Replacement::Drain(oldest_request.unwrap_or(pod).object_version.clone())
}
