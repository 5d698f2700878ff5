//! A rehearsal: begin, close, prepare, time the check, end. [`stay`](super::stay) then reopens the pod.
//!
//! The pod is a staying one throughout, so no step can seal or release it. A rehearsal needs a group that is at rest,
//! and ends as soon as that is not so. Nothing else waits for it.

use std::time::Duration;

use drainwell_protocol::rehearsal::{self, Finding, Outcome, Record};
use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::Action;
use drainwell_protocol::{duration, keys};

use super::calls::{self, Pace};
use super::{Direction, annotate};
use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::plan::limits;
use crate::size::count;
use crate::time::millis;
use crate::{Change, DrainAnnotations, Endpoint, Ingest, Pod, Step, Wait};

/// `None` unless a rehearsal of the pod is asked for or running.
pub(super) fn next<'a>(context: Context, pod: &Pod) -> Option<(Actions, Direction<'a>)> {
    if pod.rehearsal.request.is_none() && !pod.is_rehearsing() {
        return None;
    }
    let reopen = |outcome, message| (end(pod, outcome, message), Direction::Reopening(Wait::Reopen));
    let (limit, since) = match (permitted_limit(context, pod), pod.rehearsal.since) {
        (Ok(limit), Some(since)) => (limit, since),
        (Ok(_), None) => return Some((record(pod, Record::Running { since_ms: context.now.0 }), Direction::Staying)),
        (Err(why), Some(_)) => return Some(reopen(Outcome::Stopped, format!("stopped rehearsing: {why}"))),
        (Err(why), None) => {
            return Some((end(pod, Outcome::Refused, format!("cannot rehearse: {why}")), Direction::Staying));
        }
    };
    let status = draining_status(pod);
    if let Some(status) = status {
        if !pod.hooks.has_check {
            return Some(reopen(Outcome::Unchecked, format!("stopped its ingest, and has no {}", keys::DRAINED_WHEN)));
        }
        if let Some(check) = status.check.as_ref().filter(|check| check.passing) {
            return Some(reopen(Outcome::Passed, format!("passed {}: {}", keys::DRAINED_WHEN, check.detail)));
        }
    }
    // A start that lies far ahead is no coordinator's.
    if context.now >= since + limit || since > context.now + limit {
        return Some(reopen(
            Outcome::OutOfTime,
            format!("after {} still {}", duration::format(limit), unfinished(pod)),
        ));
    }
    let call = |action, pace| calls::to_staying(pod, action, pace, context.now);
    let actions = match (pod.annotations.is_leaving(), pod.current_status(), status) {
        (false, _, _) => close(pod),
        (true, None, _) => call(Action::Prepare, Pace::SOON),
        (true, Some(_), None) => call(Action::Prepare, Pace::LONG_POLL),
        (true, Some(_), Some(_)) => call(Action::Status, Pace::POLL_CHECK),
    };
    let problem = pod.current_status().and_then(|status| status.problem.clone());
    let direction = Direction::Rehearsing(Wait::Rehearsal { limit, problem });
    Some((actions.and(Actions::timer(Some(since + limit), context.now)), direction))
}

/// How long the pod may be closed, or why it may not be.
fn permitted_limit(context: Context, pod: &Pod) -> Result<Duration, String> {
    let request = pod.rehearsal.request.as_deref().ok_or("the request was withdrawn")?;
    let limit = rehearsal::limit(request)?;
    if !context.workload.config.managed || !context.desired.is_valid() {
        return Err("its workload has no valid Drainwell configuration".to_owned());
    }
    if context.group.is_cancelled() || pod.is_cancelled_by_hand() {
        return Err("the drain was cancelled".to_owned());
    }
    check_reversible(pod)?;
    check_at_rest(context, pod)?;
    let least = context.workload.policy_of(pod).min_open();
    limits::check_rehearsal(context, pod).map_err(|wait| match wait {
        Wait::Budget { name } => format!("PodDisruptionBudget {name} has no room"),
        _ => format!("too few open Ready pods could take its writes, and {} is {least}", keys::MIN_OPEN),
    })?;
    Ok(limit)
}

fn check_reversible(pod: &Pod) -> Result<(), String> {
    let why = if pod.endpoint != Endpoint::Sidecar {
        "it has no sidecar"
    } else if pod.hooks.replace_on_cancel {
        "its on-cancel is replace, so a cancel cannot undo its on-prepare"
    } else if pod.hooks.waits_for_exit {
        "its application exits once it is drained, and a cancel cannot undo that"
    } else if pod.hooks.has_hook_to_undo && !pod.hooks.has_on_cancel {
        "it has an on-prepare or an on-close, and no on-cancel to undo it"
    } else {
        return Ok(());
    };
    Err(why.to_owned())
}

fn check_at_rest(context: Context, pod: &Pod) -> Result<(), String> {
    if !pod.is_rehearsing() && (pod.counts_as_closed() || !pod.is_serving()) {
        return Err("it is not an open, Ready pod".to_owned());
    }
    for zone in &context.group.zones {
        if let Some(departure) = zone.departures.iter().next() {
            return Err(format!("{} is to leave ({})", departure.pod.name(), departure.cause.as_str()));
        }
        let mut others = zone.workload.active().filter(|other| other.uid() != pod.uid());
        if let Some(other) = others.find(|other| other.counts_as_closed() || other.is_rehearsing()) {
            return Err(format!("{} is closed too", other.name()));
        }
        let ready = count(zone.workload.active().filter(|pod| pod.ready));
        if zone.workload.uid() != context.workload.uid() && ready < zone.workload.replicas {
            return Err(format!("zone {} is not whole", zone.workload.name()));
        }
    }
    Ok(())
}

/// Its sidecar's answer, once that says that ingest has stopped for this rehearsal.
fn draining_status(pod: &Pod) -> Option<&Status> {
    pod.current_status().filter(|status| pod.annotations.is_leaving() && status.state == State::Draining)
}

fn unfinished(pod: &Pod) -> Wait {
    let Some(status) = pod.current_status() else {
        let error = pod.last_call.as_ref().and_then(|call| call.answer.clone().err());
        return error.map_or(Wait::Closing { in_flight: 0 }, |problem| Wait::Hook { problem });
    };
    match (&status.problem, &status.check) {
        (Some(problem), _) => Wait::Hook { problem: problem.clone() },
        (None, Some(check)) => Wait::Check { detail: check.detail.clone() },
        (None, None) => Wait::Closing { in_flight: status.in_flight },
    }
}

fn close(pod: &Pod) -> Actions {
    let annotations =
        DrainAnnotations { ingest: Some(Ingest::Closed), epoch: pod.next_odd_epoch(), ..Default::default() };
    annotate(pod, Change::Close, annotations)
}

fn end(pod: &Pod, outcome: Outcome, message: String) -> Actions {
    let closed = pod.current_status().filter(|_| pod.is_rehearsing() && pod.annotations.is_leaving());
    let elapsed_ms = draining_status(pod).map(|status| status.elapsed_ms);
    let taken = pod.last_call.as_ref().zip(pod.rehearsal.since).map(|(call, since)| millis(call.at.since(since)));
    let finding = Finding {
        outcome,
        message,
        closing_ms: taken.zip(elapsed_ms).map(|(taken, elapsed)| taken.saturating_sub(elapsed)),
        check_ms: elapsed_ms.filter(|_| outcome == Outcome::Passed),
        lost: closed.map_or(0, |status| status.hooks.lost),
        writes_cut: closed.map_or(0, |status| status.writes_cut),
    };
    record(pod, Record::Ended(finding))
}

fn record(pod: &Pod, record: Record) -> Actions {
    Actions::step(Step::Rehearsal { pod: pod.object_version.clone(), record })
}
