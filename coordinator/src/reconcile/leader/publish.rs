//! Writes a plan into the Drain's status. A pod passes through several states within moments, and one write covers them.

use std::time::Duration;

use drainwell_core::{Plan, Time, Workload};

use super::{Done, Leader, Zone};
use crate::cache::WorkloadKey;
use crate::drain::DrainStatus;
use crate::reconcile::executor::StepOutcome;
use crate::reconcile::tracker::StepTarget;
use crate::status::drain_status;

/// How long news waits for the workload's steps to end, since each of them would outdate it.
const NEWS_WAIT: Duration = Duration::from_secs(1);
/// How long any other change waits for the next one.
const DETAIL_WAIT: Duration = Duration::from_secs(2);

impl Leader {
    /// `first` is the group's first zone.
    pub(super) fn publish(
        &mut self,
        zone: &Zone,
        first: &WorkloadKey,
        workload: &Workload,
        plan: &Plan,
        wakes: &mut Vec<Time>,
    ) {
        let now = self.now();
        let state = self.states.get_mut(&zone.subject.key).filter(|_| workload.config.managed);
        let (Some(state), Some(stored), Some(drain)) = (state, &zone.stored, &workload.drain) else { return };
        let status = drain_status::of(plan, drain, &zone.selector, &zone.warnings, stored, now);
        if status == *stored {
            state.status_outdated_since = None;
            return;
        }
        let since = *state.status_outdated_since.get_or_insert(now);
        let wait = if !is_news(stored, &status, now) {
            DETAIL_WAIT
        } else if plan.steps.is_empty() && plan.withheld.is_empty() {
            Duration::ZERO
        } else {
            NEWS_WAIT
        };
        let due = (since + wait).max(self.executor.limiter.burst_end(since));
        if now < due {
            return wakes.push(due);
        }
        let target = StepTarget::Drains(first.clone());
        if self.tracker.try_enter(&target, Some(&drain.object_version), now, wakes) {
            state.status_outdated_since = None;
            let (reporter, subject) = (self.reporter.clone(), zone.subject.clone());
            let (object_version, stored) = (drain.object_version.clone(), stored.clone());
            self.tasks.spawn(async move {
                let result = reporter
                    .write_status(&subject, &object_version, &stored, &status)
                    .await
                    .map(|()| StepOutcome::Done);
                Done { subject, target, step: None, claims_basis: 0, result }
            });
        }
    }
}

/// Whether someone acts on the difference: a person on the phase, an autoscaler on the size, or the next leader on
/// which pods were unfinished.
fn is_news(old: &DrainStatus, new: &DrainStatus, now: Time) -> bool {
    let still_unfinished: Vec<_> = drain_status::unfinished(new, now).map(|entry| &entry.uid).collect();
    let one_has_finished = drain_status::unfinished(old, now).any(|entry| !still_unfinished.contains(&&entry.uid));
    old.phase != new.phase || old.cancelled_by != new.cancelled_by || old.replicas != new.replicas || one_has_finished
}
