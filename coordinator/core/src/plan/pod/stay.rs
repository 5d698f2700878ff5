//! A staying pod's way back: cancel, confirm, open.

use drainwell_protocol::status::{State, Status};
use drainwell_protocol::token::Action;

use super::annotate;
use super::calls::{self, Pace};
use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::plan::hooks;
use crate::{Cause, Change, DrainAnnotations, Endpoint, Ingest, OptIn, Pod, Time, Wait};

/// The next step towards taking writes again, and what the pod waits for. `None` if it is open.
pub(super) fn reopen(context: Context, pod: &Pod) -> Option<(Actions, Wait)> {
    let now = context.now;
    if pod.annotations.is_leaving() || pod.annotations.released.is_some() {
        let (ingest, epoch) = (Some(Ingest::Closed), pod.next_even_epoch());
        let cancelled =
            DrainAnnotations { ingest, epoch, cause: kept_cause(context, pod), ..DrainAnnotations::default() };
        return Some((annotate(pod, Change::Cancel, cancelled), Wait::Reopen));
    }
    match (pod.annotations.ingest, pod.endpoint) {
        // A sidecar whose pod has lost its label may be in any state.
        (Some(Ingest::Closed), _) | (None, Endpoint::Sidecar) => Some(confirm_cancel(pod, now)),
        (Some(Ingest::Open), _) | (None, Endpoint::Application | Endpoint::Adopted | Endpoint::Missing) => None,
    }
}

/// Where only the pod says that it is a scale-down's surplus, it goes on saying so while it waits open. Otherwise an
/// update that came meanwhile would take it undrained.
fn kept_cause(context: Context, pod: &Pod) -> Option<Cause> {
    let cause = pod.annotations.cause.filter(|cause| *cause == Cause::ScaleDown)?;
    let is_still_surplus = context.desired.departures.find(pod).is_some_and(|departure| departure.cause == cause);
    (is_still_surplus && context.workload.controller().needs_earlier_size()).then_some(cause)
}

/// The label goes to `open` only after the pod has confirmed that it takes writes.
fn confirm_cancel(pod: &Pod, now: Time) -> (Actions, Wait) {
    let epoch = pod.annotations.epoch;
    let cancel = |pace| calls::to_staying(pod, Action::Cancel, pace, now);
    if pod.endpoint == Endpoint::Missing {
        return (label_open(pod, Change::Open), Wait::Reopen);
    }
    let Some(call) = pod.last_call.as_ref().filter(|call| call.epoch == epoch) else {
        return (cancel(Pace::CANCEL), Wait::Reopen);
    };
    match &call.answer {
        // A sidecar that could not save its state says that it is open but refuses the call, and would start closed.
        Ok(status) if call.accepted && status.epoch == epoch && status.state == State::Open => {
            (label_open(pod, Change::Open), Wait::Reopen)
        }
        // Something has rolled the pod's annotations back.
        Ok(status) if status.epoch > epoch => {
            let caught_up = DrainAnnotations { epoch: pod.next_even_epoch(), ..pod.annotations.clone() };
            (annotate(pod, Change::Note, caught_up), Wait::Reopen)
        }
        Ok(Status { problem: Some(problem), permanent, .. }) => {
            let pace = if *permanent { Pace::RARELY } else { Pace::CANCEL };
            (cancel(pace), Wait::ReopenRefused { problem: problem.clone(), permanent: *permanent })
        }
        Ok(status) if pod.hooks.replace_on_cancel && status.timestamp > 0 => {
            (cancel(Pace::RARELY), Wait::ReopenRefused { problem: "on-cancel is replace".to_owned(), permanent: true })
        }
        Ok(_) => (cancel(Pace::CANCEL), Wait::Reopen),
        Err(why) => (cancel(Pace::CANCEL), Wait::ReopenUnreachable { why: why.clone() }),
    }
}

/// Looks after an open pod. With `waiting`, it is wanted gone but may not be closed, for that reason.
pub(super) fn keep_open(context: Context, pod: &Pod, waiting: Option<&Wait>) -> Actions {
    // `force-after` counts from when the pod is wanted gone, even if it cannot be closed.
    let counts_down =
        context.workload.policy_of(pod).force_after.is_some() && waiting.is_some_and(|wait| *wait != Wait::Cancelled);
    let since = counts_down.then(|| pod.annotations.since.unwrap_or(context.now));
    let noted =
        DrainAnnotations { since, cause: kept_cause(context, pod), prepared_at: None, ..pod.annotations.clone() };
    if pod.was_uncordoned {
        // Otherwise the next cordon would bring the request back.
        annotate(pod, Change::Withdraw, noted)
    } else if noted != pod.annotations {
        annotate(pod, Change::Note, noted)
    } else {
        match pod.endpoint {
            Endpoint::Sidecar => hooks::follow_open_pod(context, pod),
            Endpoint::Application => take_over(context, pod, waiting.is_some()),
            Endpoint::Adopted | Endpoint::Missing => adopt(context, pod),
        }
    }
}

/// The label keeps a pod without a sidecar in its Services and behind the pod gate, until its workload opts out.
fn adopt(context: Context, pod: &Pod) -> Actions {
    let Context { workload, desired, .. } = context;
    match (workload.config.opt_in, pod.annotations.ingest) {
        (OptIn::Yes, None) if workload.config.managed && workload.controller().has_size() => {
            label_open(pod, Change::Note)
        }
        // While a Service still selects on the label, the workload is Invalid.
        (OptIn::Withdrawn, Some(_)) if desired.is_valid() => annotate(pod, Change::Note, DrainAnnotations::default()),
        _ => Actions::none(),
    }
}

/// Puts a pod with prepare endpoints of its own behind the pod gate, and ends a drain that another controller left on it.
fn take_over(context: Context, pod: &Pod, is_wanted_gone: bool) -> Actions {
    let Context { workload, desired, group, now } = context;
    let policy = &workload.config.policy;
    if !policy.drains(Cause::ScaleDown) {
        return Actions::none();
    }
    if pod.annotations.ingest.is_none() {
        return label_open(pod, Change::Note);
    }
    let may_yet_leave = is_wanted_gone || !desired.is_valid() || desired.scale_down_obstacle.is_some();
    let stays = group.is_cancelled() || !may_yet_leave;
    let was_told = pod.last_call.as_ref().is_some_and(|call| call.action == Action::Cancel && call.accepted);
    if policy.has_prepare_endpoint() && pod.ready && stays && !was_told {
        calls::to_staying(pod, Action::Cancel, Pace::RARELY, now)
    } else {
        Actions::none()
    }
}

fn label_open(pod: &Pod, change: Change) -> Actions {
    annotate(pod, change, DrainAnnotations { ingest: Some(Ingest::Open), ..pod.annotations.clone() })
}
