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
use crate::{Endpoint, Pod};

/// Asks an open pod until its `on-start` has succeeded and its check has worked. Most pods have neither.
pub(super) fn follow_open_pod(context: Context, pod: &Pod) -> Actions {
    let is_untried = pod.hooks.has_check && pod.ready && (pod.status().is_none() || pod.unproven_check().is_some());
    let pace = if pod.endpoint != Endpoint::Sidecar || !pod.started {
        return Actions::none();
    } else if pod.is_starting() && start::may_start(context, pod) {
        Pace::STARTING
    } else if pod.is_starting() && pod.last_call.as_ref().is_none_or(|call| call.hook_request.start) {
        // It may have been allowed to start, and must stop trying.
        Pace::SOON
    } else if is_untried || pod.is_starting() {
        Pace::SELDOM
    } else {
        return Actions::none();
    };
    calls::to_staying(pod, Action::Status, pace, context.now)
}

/// The requests that go with the calls to the pods whose UIDs are `called`, by UID. Those `asked` say whether they are idle.
pub(super) fn hook_requests(
    context: Context,
    called: &BTreeSet<&str>,
    asked: &BTreeSet<&str>,
) -> BTreeMap<String, HookRequest> {
    let request_for = |pod: &Pod| {
        let request = HookRequest {
            start: pod.is_starting() && start::may_start(context, pod),
            ask_idle: asked.contains(pod.uid()),
            exit: pod.hooks.exit,
            correction: unproven_check::correction(context, pod),
            terminating: None,
        };
        (pod.uid().to_owned(), request)
    };
    let pods = context.workload.pods.iter().filter(|pod| called.contains(pod.uid()));
    pods.map(request_for).filter(|(_, hook_request)| !hook_request.is_empty()).collect()
}

/// Whether a leaving pod's check is about to be replaced, so that its present result means nothing.
pub(super) fn awaits_correction(context: Context, pod: &Pod) -> bool {
    unproven_check::correction(context, pod).is_some()
}

pub(super) fn warnings(context: Context) -> Vec<String> {
    start::warning(context).into_iter().chain(unproven_check::warning(context)).collect()
}

/// "a", or "a and 2 more".
fn naming(first: &Pod, others: usize) -> String {
    if others == 0 { first.name().to_owned() } else { format!("{} and {others} more", first.name()) }
}
