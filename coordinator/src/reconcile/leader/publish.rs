//! Writes a plan into the Drain's status. A pod passes through several states within moments, and one write covers them.

use std::time::Duration;

use drainwell_core::{DrainEdit, End, Plan, Step, Time, Workload};

use super::{Done, Leader, Zone};
use crate::cache::WorkloadKey;
use crate::drain::{DrainStatus, REMOVED_LIMIT};
use crate::reconcile::executor::StepOutcome;
use crate::reconcile::tracker::StepTarget;
use crate::status::drain_status;

/// How long news waits for the workload's steps to end, since each of them would outdate it. The roster always waits
/// as long, since pods come and go in numbers.
const NEWS_WAIT: Duration = Duration::from_secs(1);
/// How long any other change waits for the next one.
const DETAIL_WAIT: Duration = Duration::from_secs(2);

impl Leader {
    /// Keeps an end for the next status.
    pub(super) fn record(&mut self, key: &WorkloadKey, end: &End) {
        let unrecorded = self.unrecorded.entry(key.clone()).or_default();
        unrecorded.push(drain_status::removed(end));
        unrecorded.drain(..unrecorded.len().saturating_sub(REMOVED_LIMIT));
    }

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
        let is_deletion = |step: &Step| matches!(step, Step::EditDrain { edit: DrainEdit::Delete, .. });
        let is_going = plan.steps.iter().chain(&plan.withheld).any(is_deletion);
        let state = self.states.get_mut(&zone.subject.key).filter(|_| !is_going);
        let (Some(state), Some(stored), Some(drain)) = (state, &zone.stored, &workload.drain) else { return };
        let unrecorded = self.unrecorded.get_mut(&zone.subject.key).map_or(&[][..], |unrecorded| {
            unrecorded.retain(|entry| !stored.removed.contains(entry));
            unrecorded
        });
        let mut status = drain_status::of(plan, drain, &zone.selector, &zone.warnings, stored, unrecorded, now);
        self.executor.api.0.default_namespace().clone_into(&mut status.coordinator);
        if status == *stored {
            state.status_outdated_since = None;
            return;
        }
        let since = *state.status_outdated_since.get_or_insert(now);
        let wait = if !is_news(stored, &status) {
            if status.pods == stored.pods { DETAIL_WAIT } else { NEWS_WAIT }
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

/// Whether someone acts on the difference: a person on the phase, an autoscaler on the size, or an opt-out on the keys.
fn is_news(old: &DrainStatus, new: &DrainStatus) -> bool {
    old.phase != new.phase
        || old.cancelled_by != new.cancelled_by
        || old.replicas != new.replicas
        || old.keys != new.keys
}
