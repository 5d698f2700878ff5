//! The leader's loop: plan each group that changed, start its steps, take in what they bring back.

mod extra_claims;
mod passes;
mod publish;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drainwell_core::{LastCall, Plan, Step, Time, Workload, plan};
use drainwell_protocol::token::Signer;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::executor::{Executor, StepOutcome};
use super::state::{WorkloadState, claims_basis};
use super::tracker::{StepTarget, StepTracker};

use crate::cache::WorkloadKey;
use crate::cache::discovery::DiscoveryCache;
use crate::drain::{DrainStatus, Removed};
use crate::k8s::Error;
use crate::status::{Reporter, StepResult, Subject, drain_status};

const TIDY: Duration = Duration::from_secs(60);
/// A write that got no answer may take effect until the API server gives up on it, a minute after it arrived.
const WRITE_MAY_LAND: Duration = Duration::from_secs(70);
/// How often a workload is planned while the fate of such a write is unknown.
const RECHECK: Duration = Duration::from_secs(5);

pub(super) struct Leader {
    executor: Arc<Executor>,
    reporter: Arc<Reporter>,
    discovery: DiscoveryCache,
    states: BTreeMap<WorkloadKey, WorkloadState>,
    tracker: StepTracker,
    timers: BTreeSet<(Time, WorkloadKey)>,
    tasks: JoinSet<Done>,
    /// The ends that have been reported, and that the Drain's status does not have yet.
    unrecorded: BTreeMap<WorkloadKey, Vec<Removed>>,
    passes: passes::Passes,
}

/// A task that has ended.
struct Done {
    subject: Subject,
    target: StepTarget,
    /// `None` for a live read or a status write.
    step: Option<Step>,
    claims_basis: u64,
    result: Result<StepOutcome, Error>,
}

/// One workload of the group that is being planned.
struct Zone {
    subject: Subject,
    warnings: Vec<String>,
    selector: String,
    stored: Option<DrainStatus>,
}

impl Leader {
    pub fn new(executor: Arc<Executor>, reporter: Arc<Reporter>) -> Self {
        let (discovery, states, tracker, timers, tasks, unrecorded, passes) = Default::default();
        Self { executor, reporter, discovery, states, tracker, timers, tasks, unrecorded, passes }
    }

    pub async fn run(&mut self, mut signer: watch::Receiver<Arc<Signer>>) {
        let cache = self.executor.cache.clone();
        cache.lock().touch_all();
        let mut tidy = tokio::time::interval(TIDY);
        loop {
            self.plan_changes().await;
            let pause = self.timers.first().map_or(TIDY, |(at, _)| at.since(self.now()));
            tokio::select! {
                biased;
                Some(done) = self.tasks.join_next() => self.finish(done.expect("a panic ends the process")),
                Ok(()) = signer.changed() => cache.lock().touch_all(),
                _ = tidy.tick() => {
                    self.tracker.tidy(self.now());
                    self.reporter.tidy();
                }
                () = cache.changed() => {}
                () = tokio::time::sleep(pause) => {}
            }
            while let Some(done) = self.tasks.try_join_next() {
                self.finish(done.expect("a panic ends the process"));
            }
        }
    }

    fn now(&self) -> Time {
        self.executor.clock.now()
    }

    async fn plan_changes(&mut self) {
        let mut dirty = std::mem::take(&mut self.executor.cache.lock().dirty);
        let now = self.now();
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            dirty.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        while let Some(key) = dirty.pop_first() {
            for zone in self.plan(&key, &[]) {
                dirty.remove(&zone);
            }
            // The steps that were just started share these threads.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Plans the workload's group, and returns its zones. `just_read` are those that have been read live.
    fn plan(&mut self, key: &WorkloadKey, just_read: &[WorkloadKey]) -> Vec<WorkloadKey> {
        let group = self.executor.cache.lock().group(key);
        // A zone may have joined the group during the read.
        let live = group == just_read;
        let (zones, workloads): (Vec<_>, Vec<_>) = group.iter().filter_map(|key| self.look_at(key)).unzip();
        let mut informed = true;
        for (Zone { subject, .. }, workload) in zones.iter().zip(&workloads) {
            let state = self.states.get_mut(&subject.key);
            informed &= state.is_some_and(|it| it.is_informed(&self.executor, &self.discovery, &subject.key, workload));
        }
        if !informed {
            return group;
        }
        let mut plans = plan(&workloads, live, self.now());
        let mut wakes = Vec::new();
        self.read_live(&zones, &workloads, &plans, &group, &mut wakes);
        for (zone, plan) in zones.iter().zip(&mut plans) {
            if let Some((step, error)) = self.tracker.persistent_failure(plan, &zone.subject.key, &group[0]) {
                drain_status::show_failure(&mut plan.report, step, error);
            }
        }
        // Every step of the group starts before any status write, with which Drain edits share a target.
        for ((zone, workload), plan) in zones.iter().zip(&workloads).zip(&plans) {
            for step in &plan.steps {
                self.start(&zone.subject, &group[0], workload, plan, step, &mut wakes);
            }
        }
        for ((zone, workload), plan) in zones.iter().zip(&workloads).zip(plans) {
            self.publish(zone, &group[0], workload, &plan, &mut wakes);
            self.conclude(&zone.subject.key, workload, plan, &mut wakes);
        }
        group
    }

    /// The workload's snapshot; `None` if there is nothing to do about it.
    fn look_at(&mut self, key: &WorkloadKey) -> Option<(Zone, Workload)> {
        let all_pods = self.states.get(key).is_some_and(WorkloadState::has_all_pods);
        let (found, deleted_drain) = {
            let mut store = self.executor.cache.lock();
            (store.for_plan(key, &self.executor.pods.public_key()), store.take_deleted_drain(key))
        };
        let mut earlier = None;
        if self
            .states
            .get(key)
            .is_some_and(|state| found.as_ref().is_none_or(|it| it.0.workload.object_version.uid != state.uid))
        {
            earlier = self.states.remove(key);
            self.reporter.metrics.forget(key);
        }
        if found.is_none() {
            self.unrecorded.remove(key);
        }
        let (snapshot, selector, stored) = found?;
        let mut workload = snapshot.workload;
        if workload.drain.is_some() {
            self.tracker.caught_up(&StepTarget::NewDrain(key.clone()));
        }
        let subject = Subject::new(key, &workload);
        let is_new = !self.states.contains_key(key);
        workload.all_pods = all_pods && !is_new;
        let state = self.states.entry(key.clone()).or_insert_with(|| {
            WorkloadState::new(&workload, stored.as_ref()).after(earlier.filter(|_| workload.is_deleted))
        });
        if let Some(drain) = deleted_drain {
            state.history = state.history.with_deleted(&drain, &workload);
        }
        state.recall(&mut workload);
        Some((Zone { subject, warnings: snapshot.warnings, selector, stored }, workload))
    }

    /// Reads the group live, if a step that is withheld for want of that could then start.
    fn read_live(
        &mut self,
        zones: &[Zone],
        workloads: &[Workload],
        plans: &[Plan],
        group: &[WorkloadKey],
        wakes: &mut Vec<Time>,
    ) {
        let is_worth_it = zones.iter().zip(plans).any(|(zone, plan)| {
            let mut targets = plan.withheld.iter().map(|step| StepTarget::of(step, &zone.subject.key, &group[0]));
            targets.any(|(target, assumes)| self.tracker.is_free(&target, assumes, self.now(), wakes))
        });
        let target = StepTarget::LiveRead(group[0].clone());
        if is_worth_it && self.tracker.try_enter(&target, None, self.now(), wakes) {
            let (executor, group, subject) = (self.executor.clone(), group.to_vec(), zones[0].subject.clone());
            let with_pods: Vec<_> = (zones.iter().zip(workloads))
                .filter(|(_, workload)| workload.needs_pods_listed())
                .map(|(zone, _)| zone.subject.key.clone())
                .filter(|key| self.states.get(key).is_some_and(|state| !state.was_read_live))
                .collect();
            self.tasks.spawn(async move {
                let result = executor.read_live(&group, &with_pods).await.map(|()| StepOutcome::ReadLive(group));
                Done { subject, target, step: None, claims_basis: 0, result }
            });
        }
    }

    fn start(
        &mut self,
        subject: &Subject,
        first: &WorkloadKey,
        workload: &Workload,
        plan: &Plan,
        step: &Step,
        wakes: &mut Vec<Time>,
    ) {
        let (target, assumes) = StepTarget::of(step, &subject.key, first);
        if !self.tracker.try_enter(&target, assumes, self.now(), wakes) {
            return;
        }
        self.count_if_closing(&subject.key, step);
        let extra_claims = self.extra_claims(&subject.key, plan, step);
        let (executor, subject, step, owner) =
            (self.executor.clone(), subject.clone(), step.clone(), workload.object_version.uid.clone());
        let claims_basis = if matches!(step, Step::ReadClaims { .. }) { claims_basis(workload) } else { 0 };
        self.tasks.spawn(async move {
            let result = executor.take(&subject, &owner, &step, &extra_claims).await;
            Done { subject, target, step: Some(step), claims_basis, result }
        });
    }

    /// From now on the limits count the pod as closed. Otherwise the next plan could close another in its place.
    fn count_if_closing(&self, key: &WorkloadKey, step: &Step) {
        if let Step::Mark { pod, annotations, .. } = step
            && annotations.is_leaving()
        {
            self.executor.cache.lock().expect_close(&key.namespace, pod, self.now() + WRITE_MAY_LAND);
        }
    }

    /// Remembers the plan, and sets the timer for the next.
    fn conclude(&mut self, key: &WorkloadKey, workload: &Workload, plan: Plan, wakes: &mut Vec<Time>) {
        if workload.pods.iter().any(|pod| pod.close_in_flight) {
            wakes.push(self.now() + RECHECK);
        }
        let Some(state) = self.states.get_mut(key) else { return };
        state.history = plan.history;
        state.watch_unlabelled(&self.executor, key, plan.needs_all_pods);
        let wake = wakes.drain(..).chain(plan.wake).min();
        if let Some(old) = std::mem::replace(&mut state.wake, wake) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(wake.map(|at| (at, key.clone())));
        if workload.config.managed {
            self.reporter.metrics.show(key, plan.report);
        } else {
            self.reporter.metrics.forget(key);
        }
    }

    fn finish(&mut self, Done { subject, target, step, claims_basis, result }: Done) {
        let now = self.now();
        let just_read = if let Ok(StepOutcome::ReadLive(group)) = &result { Some(group.clone()) } else { None };
        self.tracker.leave(target, result.as_ref().map(|outcome| !matches!(outcome, StepOutcome::Unseen)), now);
        self.reporter.step(&subject, step.as_ref(), &summarize(&result));
        if let (Some(step), Err(_)) = (&step, &result) {
            // The step may have waited long for its turn, so the time counts from here.
            self.count_if_closing(&subject.key, step);
        }
        if let (Some(Step::Report(end)), Ok(outcome)) = (&step, &result) {
            self.executor.cache.lock().note_reported(&subject.key, end.id());
            if matches!(outcome, StepOutcome::Reported) {
                self.record(&subject.key, end);
            }
        }
        if let Some(state) = self.states.get_mut(&subject.key) {
            match (step, result) {
                (_, Ok(StepOutcome::NamespaceIsGoing)) => state.namespace_is_going = true,
                (
                    Some(Step::Call { pod, claims } | Step::Notify { pod, claims, .. }),
                    Ok(StepOutcome::Answer(answer, hook_request)),
                ) => {
                    let call =
                        LastCall::after(state.last_calls.get(&pod.uid), claims.action, claims.epoch, *answer, now);
                    let call = LastCall { hook_request, ..call };
                    self.reporter.correction(&subject, &pod.name, &call);
                    state.history.is_unreached &= call.answer.is_err();
                    state.last_calls.insert(pod.uid, call);
                }
                (_, Ok(StepOutcome::Claims(claims))) => state.claims = Some((claims_basis, claims)),
                (Some(Step::Disown { .. }), result) if result.as_ref().err().is_none_or(Error::is_stale) => {
                    state.claims = None;
                }
                (Some(Step::Scale { replicas, .. }), Ok(_)) => state.history = state.history.scaled(replicas),
                (Some(Step::NudgeStatefulSet { .. } | Step::NudgeReplicaSet { .. }), Ok(_)) => {
                    state.history = state.history.nudged();
                }
                _ => {}
            }
        }
        if let Some(group) = just_read {
            for key in &group {
                self.states.entry(key.clone()).and_modify(|state| state.was_read_live = true);
            }
            self.plan(&subject.key, &group);
        } else {
            self.executor.cache.lock().dirty.insert(subject.key);
        }
    }
}

fn summarize(result: &Result<StepOutcome, Error>) -> StepResult<'_> {
    match result {
        Err(error) => StepResult::Failed(error),
        Ok(StepOutcome::Answer(answer, _)) => match &**answer {
            Err(why) => StepResult::Unreachable(why),
            Ok((false, _)) => StepResult::Refused,
            Ok((true, _)) => StepResult::Done,
        },
        Ok(_) => StepResult::Done,
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.reporter.metrics.forget_all();
    }
}
