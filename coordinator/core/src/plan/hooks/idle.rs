//! Where there is a choice of pods, asks them who is idle before the first is closed.
//!
//! The answers stay with the pods' last calls, and the workload's controller ranks by them in the next plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drainwell_protocol::token::Action;

use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::plan::pod::calls;
use crate::plan::pod::{Decision, Direction};
use crate::{Cause, Change, Endpoint, Pod, Step, Wait};

/// How long an answer is good for, once the slowest pod has had its time.
const FRESH: Duration = Duration::from_secs(5);

/// Puts questions in place of the decisions to close a pod, until they have been answered.
/// Returns the UIDs of the pods that are asked.
pub(in crate::plan) fn ask_before_closing<'a>(
    context: Context<'a>,
    decisions: &mut Vec<Decision<'a>>,
) -> BTreeSet<&'a str> {
    let mut asked = BTreeSet::new();
    let controller = context.workload.controller();
    let mut closing: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for decision in decisions.iter().filter(|decision| closes_by_choice(decision)) {
        if let Some(pool) = controller.pool_of(decision.pod) {
            closing.entry(pool).or_default().insert(decision.pod.uid());
        }
    }
    for (pool, chosen) in closing {
        let candidates: Vec<_> = context
            .workload
            .active()
            .filter(|pod| controller.pool_of(pod) == Some(pool) && is_candidate(pod))
            .collect();
        let has_a_choice = candidates.iter().any(|pod| chosen.contains(pod.uid()))
            && candidates.iter().any(|pod| !chosen.contains(pod.uid()));
        let patience = candidates.iter().map(|pod| pod.idle_patience()).max().unwrap_or_default();
        let answered_at = |pod: &Pod| {
            pod.idle_question()
                .map(|call| call.at)
                .filter(|at| *at <= context.now && context.now < *at + patience + FRESH)
        };
        // A pod that cannot even be asked must not hold the choice up either.
        let deadline = candidates.iter().filter_map(|pod| answered_at(pod)).min().map(|first| first + patience);
        let unasked: Vec<_> = candidates.into_iter().filter(|pod| answered_at(pod).is_none()).collect();
        if !has_a_choice || unasked.is_empty() || deadline.is_some_and(|deadline| context.now >= deadline) {
            continue;
        }
        for decision in decisions.iter_mut().filter(|decision| chosen.contains(decision.pod.uid())) {
            decision.actions = Actions::timer(deadline, context.now);
            if let Direction::Leaving(_, wait) = &mut decision.direction {
                *wait = Wait::Choice;
            }
        }
        asked.extend(unasked.iter().map(|pod| pod.uid()));
        ask(unasked, decisions);
    }
    asked
}

/// The question takes the place of any other step for the pod.
fn ask<'a>(pods: Vec<&'a Pod>, decisions: &mut Vec<Decision<'a>>) {
    let decided: BTreeMap<_, _> = decisions.iter().enumerate().map(|(index, it)| (it.pod.uid(), index)).collect();
    for pod in pods {
        let actions = Actions::step(calls::step(pod, Action::Status));
        match decided.get(pod.uid()) {
            Some(&index) => decisions[index].actions.steps = actions.steps,
            None => decisions.push(Decision { pod, actions, direction: Direction::Staying, release: None }),
        }
    }
}

fn closes_by_choice(decision: &Decision) -> bool {
    let closes = |step: &Step| match step {
        Step::Mark { change, annotations, .. } => {
            *change == Change::Close && annotations.cause != Some(Cause::Eviction)
        }
        _ => false,
    };
    !decision.pod.close_in_flight && decision.actions.steps.iter().any(closes)
}

/// Any other pod of the pool ranks before these, or cannot be asked.
fn is_candidate(pod: &Pod) -> bool {
    let can_be_asked = pod.endpoint == Endpoint::Sidecar && !pod.stale_key;
    pod.ready && !pod.counts_as_closed() && can_be_asked
}
