//! Whether the removal of a pod calls for a drain: it does unless the pod is only replaced, as `drain-on` allows.
//!
//! The same rule gives a terminating pod its notice and judges its end. The notice must foresee that the pod will come
//! back to its claims, while the judgement waits until it has.

use drainwell_protocol::deletion::{DeletionSpec, OnDeletion, Terminating};

use super::{EndCause, Ended};
use crate::config::Claims;
use crate::plan::volumes;
use crate::{Cause, Lifecycle, Pod, Release, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owed {
    Drain,
    Nothing,
    /// Nothing, provided that the next pod of its name finds its claims. None has started yet.
    NothingIfItComesBack,
}

/// What to tell a terminating pod. `size` is the one that is asked for.
pub(crate) fn notice(pod: &Pod, is_controlled: bool, workload: &Workload, size: u32) -> Terminating {
    let cause = if is_controlled { cause(pod, workload, size) } else { EndCause::WorkloadDeleted };
    let is_due = || has_begun_its_drain(pod) || is_drained_for(cause, Some(pod), workload);
    let needs_drain = match pod.release() {
        Some(Release::Empty) | None if pod.has_only_other_containers_to_drain() => is_due(),
        Some(Release::Drained | Release::Forced | Release::NeverStarted | Release::Empty | Release::NoWrites) => false,
        _ if pod.deletion.was_down && pod.no_writable_volume => false,
        Some(Release::Exempt | Release::ZoneRoom) | None => is_due(),
    };
    if needs_drain { Terminating::NeedsDrain } else { Terminating::NeedsNoDrain }
}

/// An update that begins later does not call off a drain on deletion that was due.
fn has_begun_its_drain(pod: &Pod) -> bool {
    let was_told =
        pod.last_call.as_ref().is_some_and(|call| call.hook_request.terminating == Some(Terminating::NeedsDrain));
    was_told || pod.release().is_none() && pod.last_status().is_some_and(|status| status.report.is_some())
}

/// Why the pod is being removed, as far as it and its workload show.
pub(super) fn cause(pod: &Pod, workload: &Workload, size: u32) -> EndCause {
    let controller = workload.controller();
    let marked = pod.annotations.cause.filter(|_| !pod.is_rehearsing());
    let is_released = pod.release().is_some_and(|release| release != Release::ZoneRoom);
    // Only a pod that is to come back under its name can still be overtaken by a scale-down.
    let is_settled = is_released && controller.keeps_name(pod.name()).is_none();
    match (marked, controller.takes_away(pod, size)) {
        (Some(cause), _) if is_settled => cause.into(),
        _ if workload.is_deleted => EndCause::WorkloadDeleted,
        (_, Some(Cause::ScaleDown)) => EndCause::ScaleDown,
        (Some(cause), _) | (None, Some(cause)) => cause.into(),
        (None, None) if pod.deletion.is_evicted => EndCause::Eviction,
        (None, None) if pod.lifecycle == Lifecycle::Terminating => EndCause::Deletion,
        (None, None) => EndCause::Finished,
    }
}

/// What a pod that has ended was owed, and for which cause.
pub(super) fn owed(ended: Ended, workload: &Workload, size: u32) -> (Owed, EndCause) {
    let (name, pod) = (ended.id().name(), ended.last_seen());
    let is_kept = workload.controller().keeps_name(&name);
    let cause = match (pod, is_kept) {
        (Some(pod), _) => cause(pod, workload, size),
        (None, _) if workload.is_deleted => EndCause::WorkloadDeleted,
        (None, Some(false)) => EndCause::ScaleDown,
        (None, Some(true) | None) => EndCause::Unknown,
    };
    let has_claims = is_kept.is_some() && workload.config.claims != Claims::None && !workload.is_deleted;
    if !has_claims {
        // Where pods have no lasting names, one that nobody saw go may have been a scale-down's.
        let is_owed = is_drained_for(cause, pod, workload) || pod.map_or(is_kept.is_none(), has_begun_its_drain);
        return (if is_owed { Owed::Drain } else { Owed::Nothing }, cause);
    }

    // A scale-down that its next pod has outlasted was no more than a restart.
    let as_restart = if cause == EndCause::ScaleDown { EndCause::Deletion } else { cause };
    let is_next = |other: &&Pod| other.name() == name && ended.is_before(other);
    // The kubelet calls a container that it never started terminated too, but has no time for that.
    let has_run = |next: &&Pod| next.started && next.last_status().is_none_or(|it| it.application_stopped_at.is_some());
    let mut next_pods = workload.pods.iter().chain(&workload.former_pods).filter(is_next);
    let has_come_back = match next_pods.clone().find(has_run) {
        Some(next) if workload.config.claims == Claims::MayBeDeleted => volumes::kept_its_claims(workload, pod, next),
        Some(_) => Some(true),
        None if is_kept == Some(true) || next_pods.any(Pod::is_active) => None,
        None => Some(false),
    };
    match has_come_back {
        _ if is_drained_for(as_restart, pod, workload) => (Owed::Drain, cause),
        None => (Owed::NothingIfItComesBack, cause),
        Some(false) if is_drained_for(EndCause::ScaleDown, pod, workload) => (Owed::Drain, EndCause::ScaleDown),
        Some(_) => (Owed::Nothing, as_restart),
    }
}

fn is_drained_for(cause: EndCause, pod: Option<&Pod>, workload: &Workload) -> bool {
    let next_spec = || workload.config.next_deletion_spec().filter(DeletionSpec::is_on);
    let (policy, when) = match pod {
        Some(pod) => (workload.policy_of(pod), pod.deletion.when),
        None => (&workload.config.policy, next_spec().map(|spec| spec.when)),
    };
    let is_exempt = pod.is_some_and(|pod| pod.release() == Some(Release::Exempt));
    match cause {
        _ if when == Some(OnDeletion::Always) && !is_exempt => true,
        EndCause::ScaleDown | EndCause::WorkloadDeleted => !workload.config.managed || policy.drains(Cause::ScaleDown),
        EndCause::Update => policy.drains(Cause::Update),
        EndCause::Eviction => policy.drains(Cause::Eviction),
        // The pod is replaced, as after either of those.
        EndCause::Deletion | EndCause::Finished | EndCause::Unknown => {
            policy.drains(Cause::Update) || policy.drains(Cause::Eviction)
        }
    }
}
