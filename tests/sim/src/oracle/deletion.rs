//! The drain on deletion: as much of a drain as there is time for, no longer than that, and a true report.

use super::Violation;
use crate::Count;
use crate::api::Object;
use crate::node::{Termination, delete_grace};
use crate::world::World;

/// For the kubelet to run the hooks, and for the next reading of the check.
const SLACK_MS: u64 = 1500;
/// The longest that the application's hook waits for a drain to begin.
const RACE_MS: u64 = 2000;

impl World {
    /// Called as the application gets SIGTERM.
    pub fn check_drain_on_deletion(&mut self, pod: &Object, termination: Termination) {
        let (containers, grace, now) = (&self.containers[&pod.id], delete_grace(pod), self.now());
        let (application, took) = (&containers.application, now - termination.began_at);
        let report = containers.sidecar.deletion_report();
        let needs = |delay_ms: u64| self.scenario.pod.shed_ms + delay_ms.max(application.flush_ms) + SLACK_MS;
        let is_undisturbed = application.is_up()
            && !termination.had_defect
            && containers.sidecar.state().is_some()
            && !termination.is_cut_short
            && (self.scenario.odds.node == 0 || termination.began_at > self.outages.calm_at + SLACK_MS + RACE_MS);
        // Without a gate it takes writes again, and only a coordinator can tell the sidecar of the restart.
        let has_restarted_unseen = !self.scenario.pod.gated && containers.has_restarted_unseen();
        let is_due = pod.release().is_none() && application.is_up() && !has_restarted_unseen;

        let broken = if took > grace.limit_ms + SLACK_MS
            || is_undisturbed && took > needs(grace.delay_ms).max(RACE_MS + SLACK_MS)
        {
            Some((Violation::SlowDeletion, "it could have gone sooner"))
        } else if !is_due {
            None
        } else if report.is_some_and(|report| report.unfinished.is_none())
            || is_undisturbed && needs(grace.delay_ms) < grace.limit_ms
        {
            application.unflushed(grace.delay_ms, now).map(|why| (Violation::UndrainedOnDeletion, why))
        } else if is_undisturbed && needs(0) < grace.limit_ms {
            application.unflushed(0, now).map(|why| (Violation::UndrainedOnDeletion, why))
        } else {
            None
        };

        let is_drained = application.unflushed(self.scenario.policy.delay_ms, now).is_none();
        // The kubelet says only in which second the application stopped, and the drain may end later in that second.
        let least_ms = self.scenario.policy.delay_ms.max(application.flush_ms);
        let is_too_close_to_tell = termination.is_cut_short
            && match application.last_write() {
                Some(last) => now + 1000 > last + least_ms,
                None => least_ms < 1000,
            };
        self.truth.drained_on_deletion += u32::from(is_drained || has_restarted_unseen || is_too_close_to_tell);
        trace!(self, "{} is stopped after {took} ms; drained: {is_drained}; its sidecar says {report:?}", pod.name);
        if is_due {
            self.tally.add(if is_drained { Count::DrainedOnDeletion } else { Count::OutOfTime });
        }
        if let Some((violation, why)) = broken {
            self.fail(violation, format!("{} was stopped after {took} ms of {}, and {why}", pod.name, grace.limit_ms));
        }
    }
}
