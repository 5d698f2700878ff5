//! Keeps one step in flight for each object, and paces the steps that fail. Nothing else waits on anything.

use std::collections::HashMap;
use std::time::Duration;

use drainwell_core::{ObjectVersion, Plan, Step, Time, backoff};

use crate::cache::WorkloadKey;
use crate::k8s::Error;
use crate::status::drain_status::step_name;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Time for a watch to report a write whose outcome is not in the cache.
const CATCH_UP: Duration = Duration::from_millis(500);
/// The same for a new Drain. Somebody may have changed and deleted it since, and only the watch will tell how it was.
const NEW_DRAIN_CATCH_UP: Duration = Duration::from_secs(15);
/// From this many failures in a row, the Drain's status shows the error.
const PERSISTENT: u32 = 4;

/// What a step works on. Each has one step in flight at most.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum StepTarget {
    Pod(String),
    /// The report of a pod's end, by its namespace and its [`PodRef`](drainwell_core::PodRef).
    End(String, String),
    Workload(WorkloadKey),
    ReplicaSet(String),
    Claims(WorkloadKey),
    Source(WorkloadKey),
    NewDrain(WorkloadKey),
    /// Of a whole group, named by its first zone, so that two zones never take a turn at once.
    Drains(WorkloadKey),
    LiveRead(WorkloadKey),
}

impl StepTarget {
    /// The step's target, and the object that it assumes.
    pub fn of<'a>(step: &'a Step, key: &WorkloadKey, first: &WorkloadKey) -> (Self, Option<&'a ObjectVersion>) {
        match step {
            Step::Mark { pod, .. }
            | Step::Call { pod, .. }
            | Step::Notify { pod, .. }
            | Step::Rekey { pod }
            | Step::Delete { pod }
            | Step::Rehearsal { pod, .. } => (Self::Pod(pod.uid.clone()), Some(pod)),
            Step::Scale { workload, .. }
            | Step::NoteDownscale { workload, .. }
            | Step::NudgeStatefulSet { workload }
            | Step::FinishUpdate { workload, .. } => (Self::Workload(key.clone()), Some(workload)),
            Step::Report(end) => (Self::End(key.namespace.clone(), end.id().to_string()), None),
            Step::ResizeStable { set, .. } | Step::NudgeReplicaSet { set } => {
                (Self::ReplicaSet(set.uid.clone()), Some(set))
            }
            Step::ReadClaims { .. } | Step::Disown { .. } => (Self::Claims(key.clone()), None),
            Step::WriteBack { .. } => (Self::Source(key.clone()), None),
            Step::CreateDrain { .. } | Step::RestoreDrain { .. } => (Self::NewDrain(key.clone()), None),
            Step::EditDrain { drain, .. } => (Self::Drains(first.clone()), Some(drain)),
        }
    }
}

#[derive(Default)]
struct State {
    busy: bool,
    failures: u32,
    retry_at: Time,
    /// What the last step assumed. A step that assumes something newer need not wait out a conflict.
    assumed: Option<ObjectVersion>,
    error: Option<String>,
}

#[derive(Default)]
pub(super) struct StepTracker(HashMap<StepTarget, State>);

impl StepTracker {
    /// Whether a step could start on this target now. If the target only backs off, the end of that is added to `wakes`.
    pub fn is_free(
        &self,
        target: &StepTarget,
        assumes: Option<&ObjectVersion>,
        now: Time,
        wakes: &mut Vec<Time>,
    ) -> bool {
        let Some(state) = self.0.get(target) else { return true };
        let backs_off = now < state.retry_at && (state.error.is_some() || state.assumed.as_ref() == assumes);
        if backs_off && !state.busy {
            wakes.push(state.retry_at);
        }
        !backs_off && !state.busy
    }

    /// Takes the target if it is free.
    pub fn try_enter(
        &mut self,
        target: &StepTarget,
        assumes: Option<&ObjectVersion>,
        now: Time,
        wakes: &mut Vec<Time>,
    ) -> bool {
        let is_free = self.is_free(target, assumes, now, wakes);
        if is_free {
            let state = self.0.entry(target.clone()).or_default();
            (state.busy, state.assumed) = (true, assumes.cloned());
        }
        is_free
    }

    /// `Ok(true)` is a success that the cache already shows.
    pub fn leave(&mut self, target: StepTarget, result: Result<bool, &Error>, now: Time) {
        let Some(last) = self.0.remove(&target) else { return };
        let state = match result {
            Ok(true) => return,
            Ok(false) => {
                let wait = if matches!(target, StepTarget::NewDrain(_)) { NEW_DRAIN_CATCH_UP } else { CATCH_UP };
                State { retry_at: now + wait, assumed: last.assumed, ..State::default() }
            }
            Err(error) => {
                let failures = last.failures.saturating_add(1);
                let retry_at = now + backoff(FIRST_RETRY, failures, LONGEST_RETRY);
                let error = (!error.is_stale()).then(|| error.to_string());
                State { busy: false, failures, retry_at, assumed: last.assumed, error }
            }
        };
        self.0.insert(target, state);
    }

    /// The cache now shows what the last step on this target did.
    pub fn caught_up(&mut self, target: &StepTarget) {
        if self.0.get(target).is_some_and(|state| !state.busy) {
            self.0.remove(target);
        }
    }

    /// The first of a workload's steps that keeps failing, or whose live read does, with the error.
    pub fn persistent_failure(
        &self,
        plan: &Plan,
        key: &WorkloadKey,
        first: &WorkloadKey,
    ) -> Option<(&'static str, &str)> {
        let error = |target| self.0.get(&target).filter(|state| state.failures >= PERSISTENT)?.error.as_deref();
        let mut steps = plan.steps.iter().chain(&plan.withheld);
        let own = steps.find_map(|step| Some((step_name(step), error(StepTarget::of(step, key, first).0)?)));
        own.or_else(|| Some((step_name(plan.withheld.first()?), error(StepTarget::LiveRead(first.clone()))?)))
    }

    /// Forgets targets that no plan has used for a while.
    pub fn tidy(&mut self, now: Time) {
        self.0.retain(|_, state| state.busy || now < state.retry_at + LONGEST_RETRY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(version: u32) -> ObjectVersion {
        ObjectVersion { version: version.to_string(), ..ObjectVersion::default() }
    }

    #[test]
    fn a_step_in_flight_keeps_only_its_own_target_busy() {
        let (mut tracker, mut wakes) = (StepTracker::default(), Vec::new());
        let entered =
            ["a", "a", "b"].map(|pod| tracker.try_enter(&StepTarget::Pod(pod.into()), None, Time(0), &mut wakes));
        assert_eq!((entered, wakes), ([true, false, true], vec![]));
    }

    #[test]
    fn a_drain_is_not_made_again_before_the_watch_has_shown_the_last_one() {
        let (mut tracker, mut wakes) = (StepTracker::default(), Vec::new());
        let target = StepTarget::NewDrain(WorkloadKey::of_drain("n", "deployment-a"));
        tracker.try_enter(&target, None, Time(0), &mut wakes);
        tracker.leave(target.clone(), Ok(false), Time(0));
        assert!(!tracker.is_free(&target, None, Time::from_secs(5), &mut wakes));
        tracker.caught_up(&target);
        assert!(tracker.is_free(&target, None, Time::from_secs(5), &mut wakes));
    }

    #[test]
    fn a_newer_object_ends_the_back_off_after_a_conflict_but_not_after_an_error() {
        for (error, is_free) in [(Error::Behind("a".into()), true), (Error::Slow, false)] {
            let (mut tracker, mut wakes, target) = (StepTracker::default(), Vec::new(), StepTarget::Pod("a".into()));
            tracker.try_enter(&target, Some(&version(1)), Time(0), &mut wakes);
            tracker.leave(target.clone(), Err(&error), Time(0));
            assert!(!tracker.is_free(&target, Some(&version(1)), Time(0), &mut wakes));
            assert_eq!(wakes, [Time(0) + FIRST_RETRY]);
            assert_eq!(tracker.is_free(&target, Some(&version(2)), Time(0), &mut wakes), is_free);
            assert!(tracker.is_free(&target, Some(&version(1)), wakes[0], &mut wakes));
        }
    }
}
