//! The drain on deletion, which needs no coordinator.
//!
//! When a pod is deleted, the kubelet runs every container's `preStop` at once. The sidecar's is
//! [`Machine::pre_stop`], which only its own container can reach. The application's is [`Machine::wait_for_drain`],
//! which anybody can, and which therefore starts nothing by itself. Each also runs alone: the application's after its
//! probe has failed, and the sidecar's after its own has, or once the application has exited.

use super::stored::{Clock, Phase};
use super::{Machine, Now};
use crate::deletion::{DeleteGrace, DeletionReport, Terminating, Unfinished};

/// How long the application's hook waits for the sidecar's. A restart after a failed probe is slowed by this much.
const RACE_MS: u64 = 2000;
/// The same, once the coordinator has said that the pod is being deleted.
const KNOWN_RACE_MS: u64 = 10_000;
/// The sidecar's hook is followed at once by SIGTERM unless other containers are still running. If none comes for this
/// long, the pod is being deleted although nothing waits, as when the application has a `preStop` of its own.
const NO_SIGTERM_MS: u64 = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Deletion {
    grace: DeleteGrace,
    stage: Stage,
    /// When the latest container began to wait.
    waited_since_ms: Option<u64>,
    told: Option<Terminating>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NotDeleted,
    /// The sidecar's hook has run.
    Announced {
        at_ms: u64,
    },
    Draining {
        since_ms: u64,
    },
    /// Without a report if no drain was due.
    Ended(Option<DeletionReport>),
}

/// A container's `preStop` that waits for the drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter {
    since_ms: u64,
}

impl Machine {
    pub fn with_delete_grace(mut self, grace: DeleteGrace) -> Self {
        self.deletion.grace = grace;
        self
    }

    /// The sidecar's own `preStop` has run.
    pub fn pre_stop(&mut self, now: Now) {
        if self.deletion.grace.limit_ms > 0 && self.deletion.stage == Stage::NotDeleted {
            self.deletion.stage = Stage::Announced { at_ms: now.boot_ms };
            self.begin_deletion_if_due(now);
        }
    }

    /// Another container's `preStop` has called. Ask [`Machine::wait_ends`] after each change.
    pub fn wait_for_drain(&mut self, now: Now) -> Waiter {
        self.deletion.waited_since_ms = Some(now.boot_ms);
        self.begin_deletion_if_due(now);
        Waiter { since_ms: now.boot_ms }
    }

    /// The reading of the boot clock from which that container may be stopped, as things stand.
    pub fn wait_ends(&self, waiter: Waiter) -> u64 {
        match self.deletion.stage {
            Stage::Draining { since_ms } => self.deadline_ms(since_ms),
            Stage::Ended(_) => waiter.since_ms,
            Stage::NotDeleted | Stage::Announced { .. } if self.needs_no_drain() => waiter.since_ms,
            Stage::NotDeleted | Stage::Announced { .. } => waiter.since_ms + self.race_ms(),
        }
    }

    /// Takes the coordinator's word on a terminating pod.
    pub fn set_terminating(&mut self, told: Terminating) {
        self.deletion.told = Some(told);
        if told == Terminating::NeedsNoDrain && self.deletion_report().is_none() {
            self.deletion.stage = Stage::Ended(None);
        }
    }

    /// The sidecar has had SIGTERM. So the application has gone, or the remover's grace period is over.
    pub fn stop(&mut self, now: Now) {
        match self.deletion.stage {
            Stage::NotDeleted | Stage::Announced { .. } => self.deletion.stage = Stage::Ended(None),
            Stage::Draining { since_ms } => {
                let unfinished = match self.waits_for(since_ms, now) {
                    // An exit may be the doing of the application's own SIGTERM.
                    Some(Unfinished::Exit) => Unfinished::Check,
                    Some(unfinished) => unfinished,
                    None => Unfinished::Delay,
                };
                self.end_deletion(since_ms, Some(unfinished), now);
            }
            Stage::Ended(_) => {}
        }
    }

    /// Present once a drain on deletion has ended. The machine does not count `writes_cut`.
    pub fn deletion_report(&self) -> Option<DeletionReport> {
        if let Stage::Ended(report) = self.deletion.stage { report } else { None }
    }

    /// From the start of the drain on deletion, the pod is neither sealed nor reopened.
    pub(super) fn is_being_deleted(&self) -> bool {
        matches!(self.deletion.stage, Stage::Draining { .. } | Stage::Ended(Some(_)))
    }

    /// Lets a person reopen a pod that has outlived its drain on deletion, as when they ran the hook themselves.
    pub(super) fn forget_ended_deletion(&mut self) {
        if self.deletion_report().is_some() {
            self.deletion = Deletion { grace: self.deletion.grace, ..Deletion::default() };
        }
    }

    pub(super) fn begin_deletion_if_due(&mut self, now: Now) {
        let Stage::Announced { at_ms } = self.deletion.stage else { return };
        let waited_since_ms = self.deletion.waited_since_ms.filter(|since| now.boot_ms < since + self.race_ms());
        if self.needs_no_drain() || (waited_since_ms.is_none() && now.boot_ms < at_ms + NO_SIGTERM_MS) {
            return;
        }
        // The kubelet counts the grace period from before the first of the two hooks.
        self.deletion.stage = Stage::Draining { since_ms: waited_since_ms.map_or(at_ms, |since| since.min(at_ms)) };
        self.state.closed_by_deletion = matches!(self.state.phase, Phase::Open | Phase::Reopening { .. });
        // The pod may come back with its volume, so a seal that has not begun never does.
        self.seals.checked = self.seals.asked;
        self.prepare(now);
    }

    pub(super) fn end_deletion_if_due(&mut self, now: Now) {
        let Stage::Draining { since_ms } = self.deletion.stage else { return };
        match self.waits_for(since_ms, now) {
            Some(_) if now.boot_ms < self.deadline_ms(since_ms) => {}
            Some(unfinished) => self.end_deletion(since_ms, Some(unfinished), now),
            None => {
                let skipped_the_delay = self.delay_ends_ms(since_ms).is_none();
                self.end_deletion(since_ms, skipped_the_delay.then_some(Unfinished::Delay), now);
            }
        }
    }

    /// When time alone next moves the drain on deletion on.
    pub(super) fn deletion_wakes_ms(&self, now: Now) -> Option<u64> {
        let wake = match self.deletion.stage {
            Stage::NotDeleted | Stage::Ended(_) => None,
            Stage::Announced { at_ms } => Some(at_ms + NO_SIGTERM_MS),
            Stage::Draining { since_ms } => {
                self.delay_ends_ms(since_ms).filter(|&end| now.boot_ms < end).or(Some(self.deadline_ms(since_ms)))
            }
        };
        wake.filter(|&wake| now.boot_ms < wake)
    }

    /// The time from which the drain on deletion needs a result of the check, unless it has one.
    pub(super) fn deletion_check_due_ms(&self) -> Option<u64> {
        let Stage::Draining { since_ms } = self.deletion.stage else { return None };
        let from_ms = self.delay_ends_ms(since_ms).map_or(since_ms, |end| end.max(since_ms));
        (self.check.is_none() || self.check_began_ms < from_ms).then_some(from_ms)
    }

    fn waits_for(&self, since_ms: u64, now: Now) -> Option<Unfinished> {
        match self.state.phase {
            Phase::Open | Phase::Shedding { .. } | Phase::Finishing | Phase::Reopening { .. } => {
                return Some(Unfinished::Writes);
            }
            Phase::Preparing { .. } | Phase::Sealing { .. } => return Some(Unfinished::Hook),
            Phase::Draining { .. } | Phase::Sealed { .. } => {}
        }
        let delay_ends_ms = self.delay_ends_ms(since_ms);
        let passes = self.deletion_check_due_ms().is_none() && self.check.as_ref().is_some_and(|check| check.passing);
        if delay_ends_ms.is_some_and(|end| now.boot_ms < end) {
            Some(Unfinished::Delay)
        } else if !self.config.check || passes {
            None
        } else if self.options.waits_for_exit_alone && delay_ends_ms.is_some() {
            Some(Unfinished::Exit)
        } else {
            Some(Unfinished::Check)
        }
    }

    /// `None` until ingest has stopped, and if what is left of the delay does not fit.
    fn delay_ends_ms(&self, since_ms: u64) -> Option<u64> {
        let Clock { counted_ms, at_ms, .. } = self.state.phase.running()?;
        let end = at_ms.saturating_add(self.deletion.grace.delay_ms.saturating_sub(counted_ms));
        (end <= self.deadline_ms(since_ms)).then_some(end)
    }

    fn end_deletion(&mut self, since_ms: u64, unfinished: Option<Unfinished>, now: Now) {
        self.deletion.stage = Stage::Ended(Some(DeletionReport {
            unfinished,
            ended_at: now.unix,
            took_ms: now.boot_ms.saturating_sub(since_ms),
            elapsed_ms: self.state.phase.running().map_or(0, |clock| clock.elapsed_ms(now)),
            lost: self.state.hooks.losses.total(),
            writes_cut: 0,
        }));
    }

    fn needs_no_drain(&self) -> bool {
        self.deletion.grace.limit_ms == 0 || matches!(self.state.phase, Phase::Sealed { .. })
    }

    fn deadline_ms(&self, since_ms: u64) -> u64 {
        since_ms.saturating_add(self.deletion.grace.limit_ms)
    }

    fn race_ms(&self) -> u64 {
        let race_ms = if self.deletion.told == Some(Terminating::NeedsDrain) { KNOWN_RACE_MS } else { RACE_MS };
        race_ms.min(self.deletion.grace.limit_ms)
    }
}
