//! The reasons for a pod to go without a drain.

use crate::departure::Departure;
use crate::plan::context::Context;
use crate::plan::volumes;
use crate::pod::Emptiness;
use crate::{Cause, Pod, Release, Time};

#[derive(Clone, Copy)]
pub(super) enum SkipDrain {
    Yes(Release),
    No,
    /// It depends on the pod's claims, which have not been read.
    ClaimsUnread,
}

pub(super) fn skip_drain_reason(context: Context, departure: &Departure) -> SkipDrain {
    let pod = departure.pod;
    if pod.annotations.force.is_some() {
        return SkipDrain::Yes(Release::Forced);
    }
    if !context.is_valid_for(departure) {
        return SkipDrain::No;
    }
    if departure.delay.is_none() {
        return SkipDrain::Yes(if departure.cause == Cause::Eviction { Release::ZoneRoom } else { Release::Exempt });
    }
    if force_deadline(context, pod).is_some_and(|deadline| context.now >= deadline) {
        return SkipDrain::Yes(Release::Forced);
    }
    match Emptiness::of(pod) {
        Emptiness::MayHoldData => SkipDrain::No,
        Emptiness::Empty(release) => SkipDrain::Yes(release),
        Emptiness::EmptyIfClaimsAreNew(release) => match volumes::has_older_claim(context.workload, pod) {
            Some(false) => SkipDrain::Yes(release),
            Some(true) => SkipDrain::No,
            None => SkipDrain::ClaimsUnread,
        },
    }
}

/// When `force-after` runs out.
pub(super) fn force_deadline(context: Context, pod: &Pod) -> Option<Time> {
    Some(pod.annotations.since? + context.workload.policy_of(pod).force_after?)
}
