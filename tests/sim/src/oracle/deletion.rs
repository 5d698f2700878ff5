//! The drain on deletion: as much of a drain as there is time for, no longer than that, and never worse than none.

use std::time::Duration;

use super::Violation;
use crate::Count;
use crate::node::{Termination, deletion_spec};
use crate::scenario::{FLUSH_ON_SIGTERM_MS, OWN_GRACE_MS, Volumes};
use crate::world::World;

/// For the kubelet to run the hooks, and for the next reading of the check.
const SLACK_MS: u64 = 1500;
/// The longest that a pod which may come back to its data waits for a coordinator's word.
const WORD_MS: u64 = 5000;

impl World {
    /// Called as the application gets SIGTERM, with the time that it then has.
    pub fn check_drain_on_deletion(&mut self, termination: &Termination, left_ms: u64) {
        let (pod, now, scenario) = (&termination.pod, self.now(), self.scenario);
        let (containers, spec) = (&self.containers[&pod.id], deletion_spec(pod));
        let (application, took) = (&containers.application, now.saturating_sub(termination.began_at));
        if !application.is_up() {
            return;
        }
        let (own_hook_ms, grace_ms, delay_ms) =
            (scenario.pod.own_hook.takes_ms(), millis(spec.grace), millis(spec.delay));
        let budget_ms = grace_ms.min(termination.granted_ms.saturating_sub(OWN_GRACE_MS + millis(spec.linger())));
        let needs = |wait_ms: u64| scenario.pod.shed_ms + wait_ms.max(application.flush_ms) + SLACK_MS;
        // Without a gate a restarted application takes writes again, and only a coordinator can tell the sidecar.
        let is_sound = !termination.is_disturbed && (scenario.pod.gated || !containers.has_restarted_unseen());
        // Only a coordinator can tell the sidecar that its time is short.
        let knows_its_time = budget_ms == grace_ms
            || termination.told_at.is_some_and(|at| at < termination.began_at + SLACK_MS)
            || self.is_all_well();
        let is_always_due =
            scenario.volumes() == Volumes::None && scenario.policy.drains_updates && pod.release().is_none();
        let longest_ms =
            if scenario.pod.check || needs(delay_ms) < budget_ms { needs(delay_ms) } else { grace_ms + SLACK_MS };
        let plain_would_flush =
            scenario.pod.flushes_on_sigterm && own_hook_ms + FLUSH_ON_SIGTERM_MS < termination.granted_ms;
        // A sidecar that hears of a restart cannot tell when that was, and begins its wait again.
        let heard_of_restart_at = termination.told_at.filter(|_| containers.has_heard_of_a_restart());
        let began_after = heard_of_restart_at.map_or(0, |at| at.saturating_sub(termination.began_at)).max(WORD_MS);

        let broken = if took > own_hook_ms + grace_ms + SLACK_MS
            || is_sound && took > own_hook_ms + longest_ms + began_after
        {
            Some((Violation::SlowDeletion, "it could have gone sooner"))
        } else if plain_would_flush && knows_its_time && left_ms < FLUSH_ON_SIGTERM_MS && application.has_unsent(now) {
            Some((Violation::WorseThanPlain, "too little time is left for its own flush"))
        } else if is_sound && is_always_due && needs(0) < budget_ms {
            let wait_ms = if needs(delay_ms) < budget_ms { delay_ms } else { 0 };
            application.unflushed(wait_ms, now).map(|why| (Violation::UndrainedOnDeletion, why))
        } else {
            None
        };

        let has_unsent = application.has_unsent(now);
        trace!(self, "{} gets SIGTERM after {took} ms; it has unsent data: {has_unsent}", pod.name);
        if is_always_due && spec.is_on() {
            self.tally.add(match (has_unsent, plain_would_flush) {
                (false, _) => Count::DrainedOnDeletion,
                (true, true) => Count::FlushedOnSigterm,
                (true, false) => Count::OutOfTime,
            });
        }
        if let Some((violation, why)) = broken {
            self.fail(
                violation,
                format!("{} got SIGTERM after {took} ms of {}, and {why}", pod.name, termination.granted_ms),
            );
        }
    }

    /// Nothing has kept a coordinator from seeing the cluster, or from reaching a pod.
    fn is_all_well(&self) -> bool {
        let odds = self.scenario.odds;
        !self.outages.has_any_struck && [odds.crash, odds.network, odds.stale, odds.node] == [0; 4]
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).expect("a duration is at most a year")
}
