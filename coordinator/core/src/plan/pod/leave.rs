//! A departing pod's transition table: close, prepare, wait, seal, release, delete.

use drainwell_protocol::token::Action;

use super::annotate;
use super::calls::{self, Pace};
use super::state::{Closed, Released, State};
use crate::departure::{Deleter, Departure};
use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::{Cause, Change, DrainAnnotations, Ingest, Pod, Release, Step, Time, Wait};

/// The next step of a pod that no limit holds back, and what it waits for meanwhile.
pub(super) fn advance(context: Context, departure: &Departure, state: State) -> (Actions, Wait) {
    let (pod, now) = (departure.pod, context.now);
    let call = |action, pace| calls::to_departing(departure, action, pace, now);
    let close = |change| annotate(pod, change, closed_annotations(departure, now));
    let release = |reason| annotate(pod, Change::Release, released_annotations(departure, reason, now));
    let closing = Wait::Closing { in_flight: 0 };
    match state {
        State::CannotDrain(wait) => (Actions::none(), wait),
        State::NeedsNoDrain(reason) => (release(reason), Wait::Seal),
        State::Open => (close(Change::Close), closing),

        State::Closed(Closed::AnnotationsOutdated) => (close(Change::Note), closing),
        State::Closed(Closed::Unconfirmed(None)) => (call(Action::Prepare, Pace::SOON), closing),
        State::Closed(Closed::Unconfirmed(Some(why))) => (call(Action::Prepare, Pace::SOON), Wait::Unreachable { why }),
        // The Drain is told first, and then the pod is reopened as any cancelled one is.
        State::Closed(Closed::CancelledByHand) => (Actions::none(), Wait::Cancelled),
        State::Closed(Closed::CutUnrecorded { writes_cut, wait }) => {
            (annotate(pod, Change::Cut, DrainAnnotations { writes_cut, ..pod.annotations.clone() }), wait)
        }
        State::Closed(Closed::Unstamped { prepared_at, wait }) => {
            (annotate(pod, Change::Stamp, DrainAnnotations { prepared_at, ..pod.annotations.clone() }), wait)
        }
        State::Closed(Closed::SidecarUninformed(wait)) => (call(Action::Status, Pace::SOON), wait),
        State::Closed(Closed::StoppingIngest(wait)) => (call(Action::Prepare, Pace::LONG_POLL), wait),
        State::Closed(Closed::InDelay { ends, wait }) => {
            (call(Action::Status, Pace::POLL).and(Actions::timer(Some(ends), now)), wait)
        }
        State::Closed(Closed::CheckFailing(wait)) => (call(Action::Status, Pace::POLL_CHECK), wait),
        State::Closed(Closed::ReadyToSeal) => match pod.status().and_then(|status| status.problem.clone()) {
            Some(problem) => (call(Action::Seal, Pace::AT_ONCE), Wait::Hook { problem }),
            None => (call(Action::Seal, Pace::AT_ONCE), Wait::Seal),
        },
        State::Closed(Closed::Sealed) => (release(Release::Drained), Wait::Seal),

        State::Released(Released::Unconfirmed) => (call(Action::Status, Pace::SOON), Wait::Seal),
        State::Released(Released::ClaimsUnread) => (Actions::none(), Wait::Claims),
        State::Released(Released::Lapsed) => (revoke(pod), context.halt_of(departure).unwrap_or(Wait::Seal)),
        // `kubectl drainwell restart` evicts only a pod that says it leaves for that.
        State::Released(Released::Standing(_))
            if departure.cause == Cause::Eviction && !pod.is_leaving_for(Cause::Eviction) =>
        {
            let annotations = DrainAnnotations { cause: Some(Cause::Eviction), ..pod.annotations.clone() };
            (annotate(pod, Change::Note, annotations), Wait::Seal)
        }
        State::Released(Released::Standing(_)) => {
            let delete = match departure.deleted_by {
                Deleter::Coordinator => Actions::step(Step::Delete { pod: pod.object_version.clone() }),
                Deleter::Requester => Actions::none(),
            };
            (delete, departure.obstacle.clone().unwrap_or(Wait::Removal { cause: departure.cause }))
        }
    }
}

/// A pod whose removal a limit holds back is only watched, so that a cancel by hand or a failing check is noticed.
pub(super) fn pause(departure: &Departure, state: &State, wait: &Wait, now: Time) -> Actions {
    let is_overtaken = departure.cause == Cause::ScaleDown && departure.pod.is_leaving_for(Cause::Eviction);
    match state {
        // While it is released for its eviction its zone is not whole, so two such pods would wait for each other.
        State::Released(_) if is_overtaken && matches!(wait, Wait::ZoneNotWhole { .. }) => revoke(departure.pod),
        // The eviction webhook counts every released pod as down, so this one would hold up those before it in line.
        State::Released(_) if matches!(wait, Wait::ZoneBudget { .. }) => revoke(departure.pod),
        State::Closed(_) => calls::to_departing(departure, Action::Status, Pace::POLL, now),
        State::CannotDrain(_) | State::NeedsNoDrain(_) | State::Open | State::Released(_) => Actions::none(),
    }
}

fn revoke(pod: &Pod) -> Actions {
    annotate(pod, Change::Revoke, DrainAnnotations { released: None, lost: 0, ..pod.annotations.clone() })
}

fn released_annotations(departure: &Departure, reason: Release, now: Time) -> DrainAnnotations {
    let (pod, status) = (departure.pod, departure.pod.current_status());
    let crashed =
        matches!(reason, Release::Drained | Release::Empty) && pod.has_crashed_in_its_drain(pod.application_down);
    let closed = closed_annotations(departure, now);
    DrainAnnotations {
        released: Some(reason),
        lost: status.map_or(0, |status| status.hooks.lost),
        connections_moved: status.map_or(0, |status| status.connections_moved),
        restarts: if reason == Release::Drained { Some(pod.restarts) } else { closed.restarts },
        crashed: crashed || pod.annotations.crashed,
        ..closed
    }
}

/// The annotations of a pod that is closed for this departure, and not released.
pub(super) fn closed_annotations(departure: &Departure, now: Time) -> DrainAnnotations {
    let (pod, annotations) = (departure.pod, &departure.pod.annotations);
    let keeps_its_epoch =
        annotations.is_leaving() && pod.status().is_none_or(|status| status.epoch <= annotations.epoch);
    let (epoch, prepared_at) =
        if keeps_its_epoch { (annotations.epoch, annotations.prepared_at) } else { (pod.next_odd_epoch(), None) };
    DrainAnnotations {
        ingest: Some(Ingest::Closed),
        epoch,
        prepared_at,
        released: None,
        lost: 0,
        writes_cut: if annotations.is_leaving() { annotations.writes_cut } else { 0 },
        connections_moved: annotations.connections_moved,
        // An application that is down has its next run drained, and one that has not started its first.
        restarts: annotations.restarts.or(Some(pod.restarts + u32::from(pod.started && pod.application_down))),
        crashed: annotations.crashed,
        cause: Some(departure.cause),
        since: Some(annotations.since.unwrap_or(now)),
        force: annotations.force.clone(),
    }
}
