//! Keeps the workload's Drain object in order: its existence, its owner and its spec.
//!
//! A Drain outlives its workload until every pod's end has been reported, since its roster is all that a later leader has.

use std::collections::BTreeMap;

use super::context::{Cancel, Context};
use super::desired::DesiredState;
use crate::size::count;
use crate::{Cause, Drain, DrainEdit, Pod, Size, Source, Step, Workload};

pub(super) fn next_step(context: Context, are_ends_settled: bool) -> Option<Step> {
    let workload = context.workload;
    match &workload.drain {
        Some(drain) => next_edit(context, drain, are_ends_settled)
            .map(|edit| Step::EditDrain { drain: drain.object_version.clone(), edit }),
        None if workload.config.managed => Some(create(context)),
        None => None,
    }
}

/// Makes the Drain. If there was one, its deletion must not resume a drain or lower a size.
fn create(context: Context) -> Step {
    let Context { workload, desired, group, .. } = context;
    if let Some(saved) = desired.history.drain {
        return Step::RestoreDrain { replicas: saved.replicas, cancelled: saved.cancelled };
    }
    let name = workload.drain_name();
    let follows_it =
        |zone: &&Workload| zone.config.policy.size.source().is_some_and(|it| it.is_drain() && it.name == name);
    let own_size = if workload.config.policy.size == Size::Hold && workload.controller().needs_earlier_size() {
        workload.greatest_recent_size()
    } else if workload.controller().has_size() {
        workload.replicas
    } else {
        0
    };
    let replicas = group.workloads.iter().filter(follows_it).map(|zone| zone.replicas).fold(own_size, u32::max);
    if desired.is_cancelled() {
        Step::RestoreDrain { replicas, cancelled: true }
    } else {
        Step::CreateDrain { replicas }
    }
}

fn next_edit(context: Context, drain: &Drain, are_ends_settled: bool) -> Option<DrainEdit> {
    let Context { workload, desired, group, .. } = context;
    if !workload.config.managed {
        // It goes last, so that a restart still finds the pods that are to be reopened, and those that are orphans.
        let is_needed = !workload.active().all(Pod::is_open) || workload.former_pods.iter().any(Pod::is_active);
        let is_ours = !workload.is_deleted || drain.outlives_workload;
        return (is_ours && are_ends_settled && !is_needed).then_some(DrainEdit::Delete);
    }
    if workload.has_inherited_drain() {
        return Some(DrainEdit::Renew(workload.replicas));
    }
    if drain.owner.is_none() || !drain.outlives_workload {
        return Some(DrainEdit::Adopt);
    }
    if matches!(group.cancel, Cancel::ByHand) && desired.is_cancelled_by_hand() {
        return Some(DrainEdit::Cancelled(true));
    }
    if drain.cancelled && !group.zones.iter().any(DesiredState::has_something_to_cancel) {
        return Some(DrainEdit::Cancelled(false));
    }
    follow_size(context, drain)
}

/// Unless the Drain is where the size comes from, it follows the size. Otherwise a later switch to
/// `replicas-from: drain` would act on a size from long ago.
fn follow_size(context: Context, drain: &Drain) -> Option<DrainEdit> {
    let Context { workload, desired, .. } = context;
    let source = &workload.config.policy.size;
    let is_the_source = *source == Size::OwnDrain || source.source().is_some_and(Source::is_drain);
    let size = desired.requested_size.or(workload.replicas);
    if is_the_source || !desired.is_valid() || !workload.controller().has_size() {
        return None;
    }
    // The earlier size is what marks the surplus as a scale-down's, until the pods' own annotations do.
    if *source == Size::Hold && workload.controller().needs_earlier_size() {
        let mut surplus = desired.departures.iter().filter(|it| it.cause == Cause::ScaleDown).map(|it| it.pod);
        if drain.replicas < workload.size_to_record() {
            return Some(DrainEdit::Replicas(workload.size_to_record()));
        }
        if size < drain.replicas {
            let is_marked = |pod: &Pod| pod.is_leaving_for(Cause::ScaleDown) || pod.release().is_some();
            let is_accounted_for = workload.observed && surplus.all(is_marked);
            let pods = count(workload.active());
            return is_accounted_for.then_some(DrainEdit::ForgetEarlierSize { replicas: size, pods });
        }
        // The Drain has missed the earlier size, and the pods that show it may be the first to go.
        if surplus.any(|pod| pod.annotations.cause.is_none()) {
            let earlier_size = largest_pool(workload);
            if size < earlier_size {
                return Some(DrainEdit::Replicas(earlier_size));
            }
        }
    }
    (drain.replicas != size).then_some(DrainEdit::Replicas(size))
}

/// The most pods that its controller keeps in any one pool.
fn largest_pool(workload: &Workload) -> u32 {
    let (controller, mut pods) = (workload.controller(), BTreeMap::<_, u32>::new());
    workload.active().for_each(|pod| *pods.entry(controller.pool_of(pod)).or_default() += 1);
    pods.into_values().max().unwrap_or(0)
}
