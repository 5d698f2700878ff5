//! Brings `spec.replicas` to a declared size: up at once, down as far as released pods allow.

use std::collections::BTreeSet;

use super::actions::Actions;
use super::context::Context;
use super::limits::{Removal, ZoneTurn};
use super::pod::{Decision, Direction};
use crate::size::DesiredSize;
use crate::workloads::MissingPod;
use crate::{Cause, Step, Wait};

pub(super) struct Scaling {
    pub actions: Actions,
    /// Why the size is not lowered yet, although the pods allow it.
    pub wait: Option<Wait>,
}

/// `blocking` is the highest missing pod that the size cannot be lowered past.
pub(super) fn decide(
    context: Context,
    decisions: &[Decision],
    blocking: Option<&MissingPod>,
    turn: &mut ZoneTurn,
) -> Scaling {
    let Context { workload, desired, now, .. } = context;
    let paused_until = desired.history.paused_until(now);
    let forgotten_at = desired.history.forgotten_at(workload.config.policy.delay);
    let mut actions = Actions::timer(paused_until, now).and(Actions::timer(forgotten_at, now));
    let next_size = match desired.size {
        DesiredSize::Hold | DesiredSize::Unknown => Ok(workload.replicas),
        DesiredSize::Declared(_) if paused_until.is_some() => Ok(workload.replicas),
        DesiredSize::Declared(size) if size >= workload.replicas => Ok(size),
        DesiredSize::Declared(size) => lower_towards(size, context, decisions, blocking, turn),
    };
    if let Ok(replicas) = next_size
        && replicas != workload.replicas
    {
        actions.steps.push(Step::Scale { workload: workload.object_version.clone(), replicas });
    }
    Scaling { actions, wait: next_size.err() }
}

/// The lowest size, down to `declared`, that removes only released pods.
fn lower_towards(
    declared: u32,
    context: Context,
    decisions: &[Decision],
    blocking: Option<&MissingPod>,
    turn: &mut ZoneTurn,
) -> Result<u32, Wait> {
    let replicas = context.workload.replicas;
    let released: BTreeSet<&str> = decisions.iter().filter(|it| it.release.is_some()).map(|it| it.pod.uid()).collect();
    let for_pods = context.workload.controller().lowest_safe_size(&|pod| released.contains(pod.uid()));
    let for_missing = blocking.map_or(0, |missing| missing.kept_from_size);
    let size = for_pods.max(for_missing).clamp(declared, replicas);
    if size == replicas || context.halt().is_some() {
        return Ok(replicas);
    }
    // A pod that is released for an update or an eviction is not this removal's.
    let is_surplus = |it: &&Decision| matches!(it.direction, Direction::Leaving(departure, _) if departure.cause == Cause::ScaleDown);
    let removals =
        decisions.iter().filter(is_surplus).filter_map(|decision| Some(Removal::of(decision.pod, decision.release?)));
    turn.take(removals.max().unwrap_or(Removal::Ordinary))?;
    Ok(size)
}
