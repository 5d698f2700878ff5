//! One pod's next step. [`state`] says where a departing pod stands, [`leave`] is the table of its transitions, and
//! [`stay`] brings a pod back. [`rehearse`] closes a pod that stays.

pub(super) mod calls;
mod leave;
mod rehearse;
mod skip;
mod state;
mod stay;

pub(super) use self::state::{Closed, Released, State, delay_ends};
use super::actions::Actions;
use super::context::Context;
use super::limits::Permit;
use crate::departure::Departure;
use crate::{Change, DrainAnnotations, Endpoint, Pod, Release, Step, Wait};

/// What this plan does with one pod.
pub(super) struct Decision<'a> {
    pub pod: &'a Pod,
    pub actions: Actions,
    pub direction: Direction<'a>,
    /// Its release, if that stands.
    pub release: Option<Release>,
}

/// Where a pod is heading, and what it waits for on the way.
pub(super) enum Direction<'a> {
    Staying,
    Rehearsing(Wait),
    Reopening(Wait),
    Leaving(&'a Departure<'a>, Wait),
}

/// `None` for a pod that is open and needs nothing, as nearly all are.
pub(super) fn decide_staying<'a>(context: Context<'a>, pod: &'a Pod) -> Option<Decision<'a>> {
    let (actions, direction) = rehearse::next(context, pod).unwrap_or_else(|| match stay::reopen(context, pod) {
        Some((actions, wait)) => (actions, Direction::Reopening(wait)),
        None => (stay::keep_open(context, pod, None), Direction::Staying),
    });
    let actions = rekey(pod).unwrap_or(actions);
    let is_idle = matches!(direction, Direction::Staying) && actions.steps.is_empty() && actions.wake.is_none();
    (!is_idle).then_some(Decision { pod, actions, direction, release: None })
}

pub(super) fn decide_departing<'a>(
    context: Context<'a>,
    departure: &'a Departure<'a>,
    state: State,
    permit: Permit,
) -> Decision<'a> {
    let (pod, now) = (departure.pod, context.now);
    let release = if matches!(permit, Permit::StayOpen(_)) { None } else { state.standing_release() };
    let (actions, direction) = match permit {
        Permit::StayOpen(wait) => match stay::reopen(context, pod) {
            Some((actions, wait)) => (actions, Direction::Reopening(wait)),
            None => (stay::keep_open(context, pod, Some(&wait)), Direction::Leaving(departure, wait)),
        },
        Permit::StayClosed(wait) => (leave::pause(departure, &state, &wait, now), Direction::Leaving(departure, wait)),
        Permit::Proceed => {
            let (actions, wait) = leave::advance(context, departure, state);
            (actions, Direction::Leaving(departure, wait))
        }
    };
    // A rehearsal of a pod that is wanted gone is ended first. Its clock runs on, since its ingest did stop.
    let actions = rekey(pod)
        .or_else(|| rehearse::next(context, pod).map(|(end, _)| end))
        .unwrap_or(actions)
        .and(Actions::timer(pod.eviction_until(now), now))
        .and(Actions::timer(skip::force_deadline(context, pod), now));
    Decision { pod, actions, direction, release }
}

/// Takes the place of any other step for the pod, since no call can succeed under the old key.
fn rekey(pod: &Pod) -> Option<Actions> {
    let is_needed = pod.stale_key && pod.endpoint == Endpoint::Sidecar;
    is_needed.then(|| Actions::step(Step::Rekey { pod: pod.object_version.clone() }))
}

fn annotate(pod: &Pod, change: Change, annotations: DrainAnnotations) -> Actions {
    Actions::step(Step::Mark { pod: pod.object_version.clone(), change, annotations })
}
