//! What depends on a pod's claims: whether they may hold data, and that they are not deleted by accident.
//!
//! Nothing watches claims. They are read into the snapshot when a plan asks.

use std::collections::BTreeSet;
use std::time::Duration;

use super::actions::Actions;
use super::context::Context;
use crate::config::Claims;
use crate::departure::Departure;
use crate::pod::Emptiness;
use crate::workloads::{MISSING_LIMIT, MissingPod};
use crate::{Cause, Pod, Step, VolumeClaim, VolumeClaims, Wait, Workload};

/// A controller makes a claim just before its pod, and both times are in whole seconds.
const MADE_TOGETHER: Duration = Duration::from_secs(1);
/// How often claims that something waits on are read again.
const REREAD: Duration = Duration::from_secs(30);

/// Whether the pod mounts a claim that an earlier pod may have written to. `None` until the claims have been read.
pub(super) fn has_older_claim(workload: &Workload, pod: &Pod) -> Option<bool> {
    any_claim(workload, &pod.claims, |claim| claim.bound && claim.created + MADE_TOGETHER < pod.created)
}

/// Whether `next` mounts the very claims that an earlier pod of its name did. `None` until they have been read.
pub(crate) fn kept_its_claims(workload: &Workload, earlier: Option<&Pod>, next: &Pod) -> Option<bool> {
    let is_newer_than_drain =
        |claim: &VolumeClaim| workload.drain.as_ref().is_none_or(|drain| claim.created > drain.created + MADE_TOGETHER);
    let is_new = |claim: &VolumeClaim| match earlier {
        Some(earlier) => claim.created > earlier.created + MADE_TOGETHER,
        // Other pods may have come and gone unseen too. All that is known of this one is that the Drain listed it.
        None => is_newer_than_drain(claim) || claim.created + MADE_TOGETHER >= next.created,
    };
    any_claim(workload, &next.claims, is_new).map(|any_is_new| !any_is_new)
}

/// A missing pod that a scale-down waits for.
pub(super) struct AwaitedPod<'a> {
    pub pod: &'a MissingPod,
    pub wait: Wait,
}

/// A pod that is missing may be hidden from the cache, or about to return to a volume that holds data.
pub(super) fn awaited_pods(context: Context<'_>) -> Vec<AwaitedPod<'_>> {
    let Context { workload, desired, .. } = context;
    if !workload.config.policy.drains(Cause::ScaleDown) {
        return Vec::new();
    }
    let mut awaited = Vec::new();
    for pod in desired.missing.iter().filter(|pod| !pod.was_released) {
        let wait = match any_claim(workload, &pod.claims, |claim| claim.bound) {
            _ if pod.ran_on_a_volume => Wait::Missing,
            Some(true) if workload.all_pods => Wait::Missing,
            Some(false) if workload.all_pods => continue,
            _ => Wait::Claims,
        };
        awaited.push(AwaitedPod { pod, wait });
    }
    awaited
}

/// The highest missing pod that the size cannot be lowered past.
pub(super) fn blocking_pod<'a>(context: Context<'a>, awaited: &[AwaitedPod<'a>]) -> Option<&'a MissingPod> {
    match awaited.first() {
        Some(first) => Some(first.pod),
        None => context.desired.missing.get(MISSING_LIMIT - 1),
    }
}

pub(super) fn actions(context: Context, awaited: &[AwaitedPod], are_ends_settled: bool) -> Actions {
    let Context { workload, desired, .. } = context;
    let protects_claims = workload.controller().deletes_claims() && workload.observed;
    let mut actions = Actions::none();
    if protects_claims {
        actions.steps = disown_kept_claims(context);
    }
    let judges_an_end = workload.config.claims == Claims::MayBeDeleted && !are_ends_settled;
    let names = || claim_names(context, judges_an_end);
    let needs_claims = protects_claims && workload.claims.is_none()
        || judges_an_end && reading_of(workload, &names()).is_none()
        || awaited.iter().any(|awaited| !awaited.pod.claims.is_empty())
        || desired.departures.iter().any(|departure| turns_on_claims(context, departure));
    if needs_claims { actions.and(read_claims(context, names())) } else { actions }
}

/// Whether only its claims keep the pod from going without a drain.
fn turns_on_claims(context: Context, departure: &Departure) -> bool {
    let pod = departure.pod;
    let is_active = context.is_valid_for(departure) && !context.group.is_cancelled();
    let may_go = is_active && departure.delay.is_some() && pod.annotations.force.is_none();
    let never_had_work = matches!(Emptiness::of(pod), Emptiness::EmptyIfClaimsAreNew(_));
    may_go && never_had_work && has_older_claim(context.workload, pod) != Some(false)
}

/// A controller that makes a surplus pod its claims' owner does not always undo that when the size is raised again.
/// The claims would then go with the pod's next restart.
fn disown_kept_claims(context: Context) -> Vec<Step> {
    let workload = context.workload;
    let mut steps = Vec::new();
    for claim in workload.claims.iter().flat_map(|claims| &claims.list) {
        let Some(owner) = &claim.owner_pod else { continue };
        let pod = workload.active().find(|pod| pod.uid() == owner);
        if pod.is_some_and(|pod| !workload.controller().is_condemned(pod, workload.replicas)) {
            steps.push(Step::Disown { claim: claim.object_version.clone(), pod_uid: owner.clone() });
        }
    }
    steps
}

/// All of the workload's claims. For an end, those of ended pods count too, since its next pod may be one of them.
fn claim_names(context: Context, judges_an_end: bool) -> Vec<String> {
    let Context { workload, desired, .. } = context;
    let former = workload.former_pods.iter().filter(|_| judges_an_end);
    let pods = workload.pods.iter().filter(|pod| judges_an_end || pod.is_active()).chain(former);
    let left_behind = desired.missing.iter().flat_map(|pod| &pod.claims);
    let names: BTreeSet<_> = pods.flat_map(|pod| &pod.claims).chain(left_behind).collect();
    names.into_iter().cloned().collect()
}

/// Asks for the claims, unless they were read a short while ago.
fn read_claims(context: Context, names: Vec<String>) -> Actions {
    let Context { workload, now, .. } = context;
    let at = reading_of(workload, &names).map_or(now, |claims| claims.read_at + REREAD);
    Actions::step_at(at, now, || Step::ReadClaims { names })
}

/// `None` until these claims have been read.
fn any_claim(workload: &Workload, names: &[String], test: impl Fn(&VolumeClaim) -> bool) -> Option<bool> {
    if names.is_empty() {
        return Some(false);
    }
    let claims = reading_of(workload, names)?;
    Some(claims.list.iter().any(|claim| names.contains(&claim.object_version.name) && test(claim)))
}

/// The last reading, if it asked for all of these names.
fn reading_of<'a>(workload: &'a Workload, names: &[String]) -> Option<&'a VolumeClaims> {
    workload.claims.as_ref().filter(|claims| names.iter().all(|name| claims.asked.contains(name)))
}
