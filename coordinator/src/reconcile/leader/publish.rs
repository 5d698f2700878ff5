//! Writes a plan into the Drain's status: at once when the phase changes, and otherwise at a steady pace.

use std::time::Duration;

use drainwell_core::{Plan, Time, Workload};

use super::{Done, Leader, Zone};
use crate::cache::WorkloadKey;
use crate::reconcile::executor::Outcome;
use crate::reconcile::tracker::StepTarget;
use crate::status::drain_status;

/// The least time between two writes that leave the phase as it is.
const PAUSE: Duration = Duration::from_secs(1);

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
            return;
        }
        let is_urgent = (&status.phase, status.replicas) != (&stored.phase, stored.replicas);
        if !is_urgent && now < state.status_written + PAUSE {
            return wakes.push(state.status_written + PAUSE);
        }
        // The plan that follows a live read would outdate the status at once.
        let is_final = !self.tracker.is_busy(&StepTarget::LiveRead(first.clone()));
        let target = StepTarget::Drains(first.clone());
        if is_final && self.tracker.try_enter(&target, Some(&drain.seen), now, wakes) {
            state.status_written = now;
            let (reporter, subject) = (self.reporter.clone(), zone.subject.clone());
            let (seen, stored) = (drain.seen.clone(), stored.clone());
            self.tasks.spawn(async move {
                let result = reporter.write_status(&subject, &seen, &stored, &status).await.map(|()| Outcome::Done);
                Done { subject, target, step: None, claims_basis: 0, result }
            });
        }
    }
}
