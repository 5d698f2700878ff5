//! Stands in for the sidecar of a pod that is older than the opt-in, so that the plan drives it like any other.
//!
//! Its state is in memory. A new leader runs the hooks again, and starts the delay again.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use drainwell_core::Time;
use drainwell_core::compat::endpoints::in_state;
use drainwell_protocol::hooks::{Entry, Losses, Progress};
use drainwell_protocol::machine::JobOutcome;
use drainwell_protocol::settings::Settings;
use drainwell_protocol::status::{Check, State, Status};
use drainwell_protocol::token::{Action, Claims};
use futures::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::outside::Outside;
use crate::clock::Clock;

/// A call answers by then, as a sidecar does. A hook that is not done goes on during the next call.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
/// A pod that is draining is called every few seconds.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// The pause before a hook that has failed is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// By the pod's UID. A drain is taken out for the time of a call, of which each pod has one at most.
#[derive(Default)]
pub(super) struct AdoptedPods(Mutex<HashMap<String, Drain>>);

#[derive(Default)]
struct Drain {
    /// The epoch and the application's restart count that all of this is for.
    period: (u64, u32),
    last_call: Time,
    /// How many calls of each hook have succeeded, in the order of [`Hook`].
    done: [usize; 4],
    running: Option<BoxFuture<'static, JobOutcome>>,
    failure: Option<JobOutcome>,
    shed_until: Option<Time>,
    stopped_at: Option<Time>,
    progress: Progress,
    losses: Losses,
    is_sealed: bool,
}

#[derive(Clone, Copy)]
enum Hook {
    Close,
    Prepare,
    Seal,
    Cancel,
}

pub(super) struct Call<'a> {
    pub pod: Outside,
    pub settings: &'a Settings,
    pub claims: &'a Claims,
    pub clock: Clock,
}

impl AdoptedPods {
    /// Whether the pod did as asked, and its state.
    pub async fn call(&self, call: Call<'_>) -> (bool, Status) {
        let drains = || self.0.lock().expect("a panic ends the process");
        let (claims, period) = (call.claims, (call.claims.epoch, call.claims.restarts));
        let mut drain = drains().remove(&claims.uid).unwrap_or_default();
        let deadline = Instant::now() + ANSWER_WITHIN;
        if drain.period != period {
            // The application never sees two hooks at once.
            if let Some(running) = &mut drain.running
                && timeout_at(deadline, running).await.is_err()
            {
                drains().insert(claims.uid.clone(), drain);
                let state = if claims.action == Action::Cancel { State::Reopening } else { State::Closing };
                return (false, in_state(claims, state));
            }
            let losses = if drain.period.0 == claims.epoch { drain.losses } else { Losses::default() };
            drain = Drain { period, losses, ..Drain::default() };
        }
        let answer = match claims.action {
            Action::Cancel => drain.cancel(&call, deadline).await,
            Action::Status | Action::Prepare | Action::Seal => drain.advance(&call, deadline).await,
        };
        let (mut drains, now) = (drains(), call.clock.now());
        drains.retain(|_, other| now < other.last_call + FORGOTTEN_AFTER);
        drains.insert(claims.uid.clone(), Drain { last_call: now, ..drain });
        answer
    }
}

impl Drain {
    async fn advance(&mut self, call: &Call<'_>, deadline: Instant) -> (bool, Status) {
        let (claims, hooks) = (call.claims, &call.settings.hooks);
        let Some(stopped_at) = self.stop_ingest(call, deadline).await else {
            return (false, self.status(claims, State::Closing));
        };
        let check = if self.is_sealed { None } else { self.check(call).await };
        let elapsed_ms = u64::try_from(call.clock.now().since(stopped_at).as_millis()).unwrap_or(u64::MAX);
        let may_seal = elapsed_ms >= claims.delay_ms && check.as_ref().is_none_or(|check| check.passing);
        if claims.action == Action::Seal && may_seal {
            self.is_sealed = self.run(Hook::Seal, &hooks.on_seal, call, deadline).await;
        }
        let state = if self.is_sealed { State::Sealed } else { State::Draining };
        let status = Status { timestamp: stopped_at.0 / 1000, elapsed_ms, check, ..self.status(claims, state) };
        (claims.action != Action::Seal || self.is_sealed, status)
    }

    /// Runs `on-close`, gives the Services time to drop the pod, and runs `on-prepare`. Returns when that was done.
    async fn stop_ingest(&mut self, call: &Call<'_>, deadline: Instant) -> Option<Time> {
        let hooks = &call.settings.hooks;
        if self.stopped_at.is_some() {
            return self.stopped_at;
        }
        // A flush may itself lose something.
        let unread = hooks.drained_when.iter().filter(|entry| entry.is_early() && self.losses.lacks(entry));
        let unread: Vec<_> = unread.cloned().collect();
        for (entry, reading) in unread.iter().zip(call.pod.read(&unread).await) {
            self.losses.count(entry, &reading);
        }
        if !self.run(Hook::Close, &hooks.on_close, call, deadline).await {
            return None;
        }
        let shed_until = *self.shed_until.get_or_insert(call.clock.now() + call.settings.shed_period);
        timeout_at(deadline, tokio::time::sleep(shed_until.since(call.clock.now()))).await.ok()?;
        if self.run(Hook::Prepare, &hooks.on_prepare, call, deadline).await {
            self.stopped_at = Some(call.clock.now());
        }
        self.stopped_at
    }

    async fn check(&mut self, call: &Call<'_>) -> Option<Check> {
        let entries = Some(&call.settings.hooks.drained_when).filter(|entries| !entries.is_empty())?;
        let began = call.clock.now();
        let readings = call.pod.read(entries).await;
        entries.iter().zip(&readings).for_each(|(entry, reading)| self.losses.count(entry, reading));
        Some(self.progress.advance(entries, &readings, began.0, call.clock.now().0))
    }

    async fn cancel(&mut self, call: &Call<'_>, deadline: Instant) -> (bool, Status) {
        let hooks = &call.settings.hooks;
        if hooks.replace_on_cancel {
            let problem = Some("on-cancel is replace".to_owned());
            return (false, Status { problem, permanent: true, ..in_state(call.claims, State::Reopening) });
        }
        let is_open = self.run(Hook::Cancel, &hooks.on_cancel, call, deadline).await;
        let status = self.status(call.claims, if is_open { State::Open } else { State::Reopening });
        (is_open, Status { permanent: self.failure.as_ref().is_some_and(|it| it.unsupported), ..status })
    }

    /// Goes on with a hook, and says whether all its calls have succeeded.
    async fn run(&mut self, hook: Hook, entries: &[Entry], call: &Call<'_>, deadline: Instant) -> bool {
        while let Some(entry) = entries.get(self.done[hook as usize]) {
            let (pod, entry) = (call.pod.clone(), entry.clone());
            let pause = if self.failure.is_some() { RETRY } else { Duration::ZERO };
            let running = self.running.get_or_insert_with(|| {
                Box::pin(async move {
                    tokio::time::sleep(pause).await;
                    pod.run(entry).await
                })
            });
            let Ok(outcome) = timeout_at(deadline, running).await else { return false };
            (self.running, self.failure) = (None, Some(outcome).filter(|outcome| !outcome.ok));
            if self.failure.is_some() {
                return false;
            }
            self.done[hook as usize] += 1;
        }
        true
    }

    fn status(&self, claims: &Claims, state: State) -> Status {
        let mut status = in_state(claims, state);
        status.problem = self.failure.as_ref().map(|failure| failure.detail.clone());
        status.hooks.lost = self.losses.total();
        status
    }
}
