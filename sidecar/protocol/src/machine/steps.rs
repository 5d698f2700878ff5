//! What the machine asks its caller to do next, and what it makes of the results.

use super::stored::{Clock, Phase, Stored};
use super::{Failure, Machine, Now};
use crate::status::Check;

const CHECK_EVERY_MS: u64 = 1000;
/// A reboot of the node costs the clock at most this much, besides the time that the node was down.
const CHECKPOINT_EVERY_MS: u64 = 60_000;
const FIRST_RETRY_MS: u64 = 250;
const LONGEST_RETRY_MS: u64 = 10_000;

/// What to do next. At most one save and one job are under way at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Write this atomically, then call [`Machine::saved`].
    Save(Stored),
    /// Call the application, then call [`Machine::finished`].
    Run(Job),
    /// Nothing, until something happens or the boot clock reads this.
    Wait(Option<u64>),
}

/// A call to the application that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub task: Task,
    pub(super) turn: u64,
    seals: u64,
    began_ms: u64,
}

/// A hook's call by its index, or `drained-when`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    OnClose(usize),
    OnPrepare(usize),
    OnCancel(usize),
    OnSeal(usize),
    Check,
}

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobOutcome {
    /// The hook answered 2xx, or the check passes.
    pub ok: bool,
    /// What was seen, in words.
    pub detail: String,
    /// The application answered 405 or 501.
    pub unsupported: bool,
}

impl Machine {
    /// Moves on as far as it can. `in_flight` counts the writes that may still be reaching the application.
    pub fn next(&mut self, now: Now, in_flight: u64) -> Step {
        self.begin_deletion_if_due(now);
        let shedding = match self.state.phase {
            Phase::Shedding { until_ms } if now.boot_ms < until_ms => Some(until_ms),
            Phase::Shedding { .. } => {
                self.state.phase = Phase::Finishing;
                None
            }
            _ => None,
        };
        // Each phase is on disk before the machine leaves it, so the caller has shut the gate before `in_flight` is
        // believed, and a stale clock is gone from the disk before the gate opens.
        if self.is_saved() && !self.busy {
            self.advance(now, in_flight);
        }
        self.end_deletion_if_due(now);
        let step = if self.is_saved() { self.next_job(now) } else { self.next_save(now) };
        match step {
            Step::Wait(until) => Step::Wait(until.into_iter().chain(shedding).chain(self.deletion_wakes_ms(now)).min()),
            Step::Save(_) | Step::Run(_) => step,
        }
    }

    /// Reports the end of a [`Step::Save`].
    pub fn saved(&mut self, result: Result<(), String>, now: Now) {
        let Some(stored) = self.saving.take() else { return };
        match result {
            Ok(()) => {
                self.disk = stored;
                self.save_failure = None;
            }
            Err(why) => {
                let problem = format!("cannot save the state: {why}");
                self.save_failure = Some(Failure::after(self.save_failure.as_ref(), problem, false, now));
            }
        }
    }

    /// Whether to give up a job whose result no longer matters. A hook runs to its end, so that the application never
    /// sees two at once, unless a deleted pod has no time for that.
    pub fn cuts_short(&self, job: Job) -> bool {
        job.turn != self.turn && (job.task == Task::Check || self.cut_writes_at_ms().is_some())
    }

    /// Reports the end of a [`Step::Run`].
    pub fn finished(&mut self, job: Job, outcome: JobOutcome, now: Now) {
        self.busy = false;
        if job.turn != self.turn {
            return;
        }
        let name = match job.task {
            Task::OnClose(_) => "on-close",
            Task::OnPrepare(_) => "on-prepare",
            Task::OnCancel(_) => "on-cancel",
            Task::OnSeal(_) => "on-seal",
            Task::Check => {
                self.check = Some(Check { passing: outcome.ok, detail: outcome.detail });
                self.check_began_ms = job.began_ms;
                self.check_due_ms = now.boot_ms + CHECK_EVERY_MS;
                let judged = self.note_late_result(job.seals, outcome.ok, now);
                return self.judge_seals(judged, outcome.ok);
            }
        };
        if outcome.ok {
            self.hook_failure = None;
            if let Phase::Closing { hook, .. }
            | Phase::Preparing { hook, .. }
            | Phase::Sealing { hook, .. }
            | Phase::Reopening { hook } = &mut self.state.phase
            {
                *hook += 1;
            }
        } else {
            let permanent = outcome.unsupported && matches!(job.task, Task::OnCancel(_));
            let problem = format!("{name} failed: {}", outcome.detail);
            self.hook_failure = Some(Failure::after(self.hook_failure.as_ref(), problem, permanent, now));
            self.hook_failures += 1;
        }
    }

    /// Settles the seal calls numbered up to `asked`.
    pub(super) fn judge_seals(&mut self, asked: u64, passing: bool) {
        if asked <= self.seals.checked {
            return;
        }
        self.seals.checked = asked;
        if passing {
            self.seals.passed = asked;
            self.state.locked = true;
            if let Phase::Draining { clock } = self.state.phase {
                self.state.phase =
                    if self.config.on_seal == 0 { Phase::Sealed { clock } } else { Phase::Sealing { hook: 0, clock } };
            }
        }
    }

    fn advance(&mut self, now: Now, in_flight: u64) {
        if self.state.phase == Phase::Finishing && (in_flight == 0 || self.has_given_up_on_writes(now)) {
            self.state.prepared = true;
            self.state.phase = Phase::Preparing { hook: 0, clock: None };
        }
        match self.state.phase {
            // An application may exit before it has answered the call that told it to.
            Phase::Closing { hook, is_shut } if hook >= self.config.on_close || self.has_exited() => {
                self.move_clients(is_shut, now);
            }
            Phase::Preparing { hook, clock } if hook >= self.config.on_prepare || self.has_exited() => {
                self.hook_failure = None;
                self.state.phase = Phase::Draining { clock: clock.unwrap_or_else(|| Clock::start(now)) };
            }
            Phase::Sealing { hook, clock } if hook >= self.config.on_seal => self.state.phase = Phase::Sealed { clock },
            Phase::Reopening { hook } if hook >= self.config.on_cancel || !self.state.prepared => {
                self.turn_to(Phase::Open);
            }
            Phase::Draining { ref mut clock } if now.boot_ms >= clock.at_ms.saturating_add(CHECKPOINT_EVERY_MS) => {
                (clock.counted_ms, clock.at_ms) = (clock.elapsed_ms(now), now.boot_ms);
            }
            _ => {}
        }
    }

    fn next_save(&mut self, now: Now) -> Step {
        match self.save_failure.as_ref().and_then(|failure| failure.retry_ms) {
            _ if self.saving.is_some() => Step::Wait(None),
            Some(retry_ms) if now.boot_ms < retry_ms => Step::Wait(Some(retry_ms)),
            _ => {
                self.saving = Some(self.state.clone());
                Step::Save(self.state.clone())
            }
        }
    }

    fn next_job(&mut self, now: Now) -> Step {
        if self.busy {
            return Step::Wait(None);
        }
        let (hook, checkpoint) = match self.state.phase {
            Phase::Closing { hook, .. } => (Some(Task::OnClose(hook)), None),
            Phase::Preparing { hook, .. } => (Some(Task::OnPrepare(hook)), None),
            Phase::Sealing { hook, .. } => (Some(Task::OnSeal(hook)), None),
            Phase::Reopening { hook } => (Some(Task::OnCancel(hook)), None),
            Phase::Draining { clock } => (None, Some(clock.at_ms.saturating_add(CHECKPOINT_EVERY_MS))),
            Phase::Open | Phase::Shedding { .. } | Phase::Finishing | Phase::Sealed { .. } => (None, None),
        };
        let hook = hook.zip(self.hook_failure.as_ref().map_or(Some(0), |failure| failure.retry_ms));
        let check_due_ms = if self.seals.asked > self.seals.checked {
            0
        } else {
            self.check_due_ms.min(self.deletion_check_due_ms().unwrap_or(u64::MAX))
        };
        let check = (self.config.check && self.state.phase.running().is_some()).then_some((Task::Check, check_due_ms));
        match hook.into_iter().chain(check).min_by_key(|&(_, due)| due) {
            Some((task, due)) if due <= now.boot_ms => {
                self.busy = true;
                Step::Run(Job { task, turn: self.turn, seals: self.seals.asked, began_ms: now.boot_ms })
            }
            later => Step::Wait(later.map(|(_, due)| due).into_iter().chain(checkpoint).min()),
        }
    }
}

impl Failure {
    fn after(earlier: Option<&Self>, problem: String, permanent: bool, now: Now) -> Self {
        let attempts = earlier.map_or(0, |failure| failure.attempts.saturating_add(1));
        let pause = (FIRST_RETRY_MS << attempts.min(16)).min(LONGEST_RETRY_MS);
        Self { problem, attempts, permanent, retry_ms: (!permanent).then_some(now.boot_ms + pause) }
    }
}
