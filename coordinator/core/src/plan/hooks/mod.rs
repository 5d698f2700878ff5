//! The part of a plan that serves hooks and checks: `on-start`, `on-cancel: replace`, checks that have never
//! worked, and idle pods.
//!
//! A sidecar cannot see its workload, so each call carries a [`HookRequest`] that says what the plan knows.

pub(super) mod idle;
pub(super) mod replace;
mod start;
mod unproven_check;

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::hooks::HookRequest;
use drainwell_protocol::token::Action;

use super::actions::Actions;
use super::context::Context;
use super::pod::calls::{self, Pace};
use crate::time::millis;
use crate::{Endpoint, Pod};

const FAILURES_TO_WARN: u32 = 5;

/// Asks an open pod until its `on-start` has succeeded and its check has worked. Most pods have neither.
pub(super) fn follow_open_pod(context: Context, pod: &Pod) -> Actions {
    let is_untried = pod.hooks.has_check && pod.ready && (pod.status().is_none() || pod.unproven_check().is_some());
    let pace = if pod.endpoint != Endpoint::Sidecar || !pod.started {
        return Actions::none();
    } else if has_not_heard_of_its_nodes_end(pod) {
        Pace::SOON
    } else if pod.is_starting() && start::may_start(context, pod) {
        Pace::STARTING
    } else if pod.is_starting() && pod.last_call.as_ref().is_none_or(|call| call.hook_request.start) {
        // It may have been allowed to start, and must stop trying.
        Pace::SOON
    } else if is_untried || pod.is_starting() || is_first_contact(context, pod) {
        Pace::SELDOM
    } else {
        return Actions::none();
    };
    calls::to_staying(pod, Action::Status, pace, context.now)
}

/// One pod is called before any drain needs it, since a NetworkPolicy or a mesh may keep the coordinator out.
fn is_first_contact(context: Context, pod: &Pod) -> bool {
    let first = || context.workload.active().find(|pod| pod.ready && pod.endpoint == Endpoint::Sidecar);
    context.desired.history.is_unreached && pod.ready && first().is_some_and(|first| first.uid() == pod.uid())
}

fn unreached_warning(context: Context) -> Option<String> {
    let pod = context.workload.active().find(|pod| is_first_contact(context, pod))?;
    let why = pod.last_call.as_ref().filter(|call| call.failures >= FAILURES_TO_WARN)?.answer.as_ref().err()?;
    Some(format!(
        "the coordinator cannot reach the sidecar of {} ({why}), so no pod can be drained; if a NetworkPolicy selects \
         the pods, kubectl drainwell check prints the one to add",
        pod.name()
    ))
}

/// A node that shuts down stops its pods without deleting them, so no notice would say how little time they have.
fn has_not_heard_of_its_nodes_end(pod: &Pod) -> bool {
    let has_heard =
        pod.last_call.as_ref().is_some_and(|call| call.accepted && call.hook_request.node_ends_in_ms.is_some());
    pod.deletion.when.is_some() && pod.deletion.node_ends.is_some() && !has_heard
}

/// The requests that go with the calls to the pods whose UIDs are `called`, by UID. Those `asked` say whether they are idle.
pub(super) fn hook_requests(
    context: Context,
    called: &BTreeSet<&str>,
    asked: &BTreeSet<&str>,
) -> BTreeMap<String, HookRequest> {
    let request_for = |pod: &Pod| {
        (pod.uid().to_owned(), HookRequest { ask_idle: asked.contains(pod.uid()), ..request(context, pod) })
    };
    let pods = context.workload.active().filter(|pod| called.contains(pod.uid()));
    pods.map(request_for).filter(|(_, hook_request)| !hook_request.is_empty()).collect()
}

/// What goes with any call to the pod.
pub(super) fn request(context: Context, pod: &Pod) -> HookRequest {
    HookRequest {
        start: pod.is_active() && pod.is_starting() && start::may_start(context, pod),
        exit: pod.hooks.exit,
        correction: unproven_check::correction(context, pod),
        node_ends_in_ms: pod.deletion.node_ends.map(|ends| millis(ends.since(context.now))),
        ..HookRequest::default()
    }
}

/// Whether a leaving pod's check is about to be replaced, so that its present result means nothing.
pub(super) fn awaits_correction(context: Context, pod: &Pod) -> bool {
    unproven_check::correction(context, pod).is_some()
}

pub(super) fn warnings(context: Context) -> Vec<String> {
    [unreached_warning(context), start::warning(context), unproven_check::warning(context)]
        .into_iter()
        .flatten()
        .collect()
}

/// "a", or "a and 2 more".
fn naming(first: &Pod, others: usize) -> String {
    if others == 0 { first.name().to_owned() } else { format!("{} and {others} more", first.name()) }
}
