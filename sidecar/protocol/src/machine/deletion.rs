//! The drain on deletion, which needs no coordinator.
//!
//! When a pod is deleted, the kubelet runs every container's `preStop`, in no order. The sidecar's is
//! [`Machine::pre_stop`], which only its own container can reach. Any other's is [`Machine::wait_for_drain`], which
//! anybody can. Each also runs alone, when just that container is restarted. So the drain begins on both together, or
//! on the coordinator's word, and whichever hook is first waits for the rest.
//!
//! Its time is divided like this, where the budget is `delete-grace` or as much of it as the remover has granted:
//!
//! ```text
//! | the application's sleep | on-close, shedding | writes finish | on-prepare, delay, check | its own grace |
//!                           0                   1/4             1/2                       budget
//! ```

use std::time::Duration;

use super::stored::{Clock, Phase};
use super::{Machine, Now};
use crate::deletion::{DeletionReport, DeletionSpec, OnDeletion, Terminating, Unfinished};
use crate::held::RESTART_WAIT;
use crate::hooks::HookRequest;

/// How long a container whose probe is failing waits for a sign that the pod is being deleted.
const FAILED_PROBE_WAIT_MS: u64 = 2000;
/// How long a pod that may come back to its data waits for the coordinator's word.
const WORD_WAIT_MS: u64 = 5000;
/// How long before their time is up the writes are cut, so that the application has seen them end.
const CUT_AHEAD_MS: u64 = 1000;
/// With no check, only the kubelet's times show whether the application ran for the whole delay. They are whole seconds.
const UNCHECKED_MARGIN_MS: u64 = 1000;
/// A node that is still there this long after its announced end has been reprieved.
const REPRIEVED_AFTER_MS: u64 = 300_000;
/// A termination message has at most 4 KiB, and its share is less in a pod with many containers.
const CHECK_LIMIT: usize = 300;

#[derive(Clone, Debug, Default)]
pub(super) struct Deletion {
    spec: DeletionSpec,
    stage: Stage,
    /// When the sidecar's own hook ran.
    announced_ms: Option<u64>,
    /// The container that began to wait last.
    waiter: Option<Waiter>,
    /// Until when some container waits for a sign of a deletion.
    waited_for_until_ms: u64,
    told: Option<Terminating>,
    /// The grace period that the remover gave.
    granted_ms: Option<u64>,
    node_ends_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NotDeleted,
    /// Both hooks have run, and the pod may come back to its data.
    AwaitingWord {
        since_ms: u64,
    },
    Draining {
        since_ms: u64,
    },
    /// Without a report if no drain was due.
    Ended {
        at_ms: u64,
        report: Option<DeletionReport>,
    },
}

/// A container's `preStop` that waits for the drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiter {
    since: Now,
    /// How long it waits for a sign that the pod is being deleted.
    patience_ms: u64,
    /// How long its own hook would have slept.
    sleep_ms: u64,
}

impl Waiter {
    /// The sidecar has repeated the container's probe and it failed, so the kubelet is likely to be restarting it.
    pub fn with_failed_probe(self) -> Self {
        Self { patience_ms: self.patience_ms.min(FAILED_PROBE_WAIT_MS), ..self }
    }
}

impl Machine {
    pub fn with_deletion(mut self, spec: DeletionSpec) -> Self {
        self.deletion.spec = spec;
        self
    }

    pub fn deletion_spec(&self) -> &DeletionSpec {
        &self.deletion.spec
    }

    /// The sidecar's own `preStop` has run.
    pub fn pre_stop(&mut self, now: Now) {
        self.deletion.announced_ms = self.announced_ms(now).or(Some(now.boot_ms));
        self.begin_deletion_if_due(now);
    }

    /// Another container's `preStop` has called. Ask [`Machine::wait_ends`] after each change.
    pub fn wait_for_drain(&mut self, container: &str, now: Now) -> Waiter {
        let spec = &self.deletion.spec;
        let held = spec.containers.iter().find(|held| held.name == container);
        let patience_ms = match held {
            Some(held) if held.may_restart => millis(RESTART_WAIT),
            Some(_) => u64::MAX,
            None => FAILED_PROBE_WAIT_MS,
        };
        let worth_waiting_ms = if spec.when == OnDeletion::IfTold { WORD_WAIT_MS } else { u64::MAX };
        let patience_ms = patience_ms.min(worth_waiting_ms).min(millis(spec.grace));
        let waiter = Waiter { since: now, patience_ms, sleep_ms: held.map_or(0, |held| millis(held.sleep())) };
        self.deletion.waiter = Some(waiter);
        self.deletion.waited_for_until_ms = self.deletion.waited_for_until_ms.max(now.boot_ms + patience_ms);
        self.begin_deletion_if_due(now);
        waiter
    }

    /// The reading of the boot clock from which that container may be stopped, as things stand.
    pub fn wait_ends(&self, waiter: Waiter) -> u64 {
        let Waiter { since: Now { boot_ms: since_ms, .. }, patience_ms, sleep_ms } = waiter;
        let drain_ends_ms = match self.deletion.stage {
            Stage::NotDeleted if self.is_sealed() => return since_ms.saturating_add(sleep_ms),
            Stage::NotDeleted => return since_ms.saturating_add(patience_ms.max(sleep_ms)),
            Stage::AwaitingWord { since_ms } | Stage::Draining { since_ms } => self.share_ends_ms(since_ms, 1),
            Stage::Ended { at_ms, .. } => at_ms,
        };
        // A container that sleeps for longer than the application is meant to outlive it by that much.
        let together_ms = sleep_ms.min(millis(self.deletion.spec.linger()));
        drain_ends_ms.max(since_ms.saturating_add(together_ms)).saturating_add(sleep_ms - together_ms)
    }

    /// The part of [`Machine::next`] that decides when containers may go.
    pub fn follow_deletion(&mut self, now: Now) {
        self.begin_deletion_if_due(now);
        self.end_deletion_if_due(now);
    }

    /// Takes what the coordinator knows of the pod's end. [`Machine::next`] acts on it.
    pub fn take_notice(&mut self, request: &HookRequest, now: Now) {
        let deletion = &mut self.deletion;
        deletion.told = request.terminating.or(deletion.told);
        deletion.granted_ms = request.granted_ms.or(deletion.granted_ms);
        deletion.node_ends_ms = request.node_ends_in_ms.map(|left_ms| now.boot_ms.saturating_add(left_ms));
    }

    /// The sidecar has had SIGTERM. So the application has gone, or the remover's grace period is over.
    pub fn stop(&mut self, now: Now) {
        match self.deletion.stage {
            Stage::NotDeleted if self.is_sealed() && self.deletion.waiter.is_some() => self.end_sealed(now),
            Stage::NotDeleted | Stage::AwaitingWord { .. } => self.end_undrained(now),
            Stage::Draining { since_ms } => {
                let unfinished = match self.waits_for(since_ms, now) {
                    // An exit may be the doing of the application's own SIGTERM.
                    Some(Unfinished::Exit) => Unfinished::Check,
                    Some(unfinished) => unfinished,
                    None => Unfinished::Delay,
                };
                self.end_deletion(since_ms, Some(unfinished), now);
            }
            Stage::Ended { .. } => {}
        }
    }

    /// Present once a drain on deletion has ended. The machine counts neither writes nor connections.
    pub fn deletion_report(&self) -> Option<&DeletionReport> {
        if let Stage::Ended { report, .. } = &self.deletion.stage { report.as_ref() } else { None }
    }

    /// The drain on deletion ended unfinished, and no coordinator has shown that it knows of the deletion.
    pub fn ended_undrained_unwatched(&self) -> bool {
        self.deletion.told.is_none() && self.deletion_report().is_some_and(|report| report.unfinished.is_some())
    }

    /// When the writes in flight must be cut, so that the rest of the drain on deletion still has its time.
    pub fn cut_writes_at_ms(&self) -> Option<u64> {
        let Stage::Draining { since_ms } = self.deletion.stage else { return None };
        Some(self.share_ends_ms(since_ms, 2) - CUT_AHEAD_MS.min(self.budget_ms(since_ms) / 8))
    }

    /// From the start of the drain on deletion, the pod is neither sealed nor reopened.
    pub(super) fn is_being_deleted(&self) -> bool {
        matches!(self.deletion.stage, Stage::Draining { .. } | Stage::Ended { report: Some(_), .. })
    }

    /// Lets a person reopen a pod that has outlived its drain on deletion, as when they ran the hooks themselves.
    pub(super) fn forget_ended_deletion(&mut self) {
        if self.deletion_report().is_some() && self.deletion.told.is_none() {
            self.deletion = Deletion { spec: std::mem::take(&mut self.deletion.spec), ..Deletion::default() };
        }
    }

    pub(super) fn begin_deletion_if_due(&mut self, now: Now) {
        let Deletion { spec, stage, told, waiter, waited_for_until_ms, .. } = &self.deletion;
        let waited_since_ms = waiter.filter(|_| now.boot_ms < *waited_for_until_ms).map(|it| it.since.boot_ms);
        let announced_ms = self.announced_ms(now);
        let (since_ms, is_held) = match *stage {
            Stage::NotDeleted if !spec.is_on() => return,
            Stage::NotDeleted if told.is_none() && announced_ms.and(waited_since_ms).is_none() => return,
            // The kubelet counts the grace period from before the first of the hooks.
            Stage::NotDeleted => {
                (announced_ms.into_iter().chain(waited_since_ms).fold(now.boot_ms, u64::min), waited_since_ms.is_some())
            }
            Stage::AwaitingWord { since_ms } | Stage::Draining { since_ms } => (since_ms, true),
            Stage::Ended { .. } => return,
        };
        let has_begun = matches!(stage, Stage::Draining { .. });
        let is_leaving = !self.state.epoch.is_multiple_of(2) && self.state.phase != Phase::Open;
        let is_due = match (told, spec.when) {
            // Until a container has been let go on that word, the coordinator may still change its mind.
            (Some(Terminating::NeedsNoDrain), _) if !is_held => return,
            (Some(Terminating::NeedsNoDrain), _) => Some(false),
            (Some(Terminating::NeedsDrain), _) | (None, OnDeletion::Always) => Some(true),
            (None, _) if has_begun || is_leaving => Some(true),
            (None, _) if now.boot_ms < since_ms + WORD_WAIT_MS.min(self.budget_ms(since_ms) / 2) => None,
            (None, when) => Some(when == OnDeletion::UnlessTold),
        };
        match is_due {
            _ if self.is_sealed() && !has_begun => self.end_sealed(now),
            None => self.deletion.stage = Stage::AwaitingWord { since_ms },
            Some(false) => self.end_undrained(now),
            // Closing the pod would only break off writes that the application could still finish.
            Some(true) if self.budget_ms(since_ms) == 0 && self.state.phase == Phase::Open => {
                self.end_deletion(since_ms, Some(Unfinished::Start), now);
            }
            Some(true) => self.drain_on_deletion(since_ms, now),
        }
    }

    /// Closes the pod once the application's sleep is over, and hurries it on past whatever has had its share of time.
    fn drain_on_deletion(&mut self, since_ms: u64, now: Now) {
        self.deletion.stage = Stage::Draining { since_ms };
        // The pod may come back with its volume, so a seal that has not begun never does.
        self.seals.checked = self.seals.asked;
        if now.boot_ms < self.closes_at_ms(since_ms) {
            return;
        }
        self.state.closed_by_deletion |= matches!(self.state.phase, Phase::Open | Phase::Reopening { .. });
        self.prepare(now);
        let is_shedding = matches!(self.state.phase, Phase::Closing { .. } | Phase::Shedding { .. });
        if is_shedding && now.boot_ms >= self.share_ends_ms(since_ms, 4) {
            self.turn_to(Phase::Finishing);
        }
    }

    /// Whether the drain on deletion goes on without the writes that are still in flight.
    pub(super) fn has_given_up_on_writes(&self, now: Now) -> bool {
        matches!(self.deletion.stage, Stage::Draining { since_ms } if now.boot_ms >= self.share_ends_ms(since_ms, 2))
    }

    pub(super) fn end_deletion_if_due(&mut self, now: Now) {
        let Stage::Draining { since_ms } = self.deletion.stage else { return };
        match self.waits_for(since_ms, now) {
            Some(_) if now.boot_ms < self.share_ends_ms(since_ms, 1) => {}
            Some(unfinished) => self.end_deletion(since_ms, Some(unfinished), now),
            None => {
                let skipped_the_delay = self.delay_ends_ms(since_ms).is_none();
                self.end_deletion(since_ms, skipped_the_delay.then_some(Unfinished::Delay), now);
            }
        }
    }

    /// When time alone next moves the drain on deletion on.
    pub(super) fn deletion_wakes_ms(&self, now: Now) -> Option<u64> {
        let times = match self.deletion.stage {
            Stage::NotDeleted | Stage::Ended { .. } => return None,
            Stage::AwaitingWord { since_ms } => vec![since_ms + WORD_WAIT_MS.min(self.budget_ms(since_ms) / 2)],
            Stage::Draining { since_ms } => {
                let shares = [4, 2, 1].map(|divisor| self.share_ends_ms(since_ms, divisor));
                shares.into_iter().chain([self.closes_at_ms(since_ms)]).chain(self.delay_ends_ms(since_ms)).collect()
            }
        };
        times.into_iter().filter(|&time| now.boot_ms < time).min()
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
            Phase::Closing { .. } | Phase::Preparing { .. } | Phase::Sealing { .. } => return Some(Unfinished::Hook),
            Phase::Draining { .. } | Phase::Sealed { .. } => {}
        }
        let passes = self.deletion_check_due_ms().is_none() && self.check.as_ref().is_some_and(|check| check.passing);
        match self.delay_ends_ms(since_ms) {
            Some(end) if now.boot_ms < end => Some(Unfinished::Delay),
            // With no check, only time can empty the pod, so it gets all that there is.
            None if !self.config.check => Some(Unfinished::Delay),
            _ if !self.config.check || passes => None,
            Some(_) if self.options.waits_for_exit_alone => Some(Unfinished::Exit),
            _ => Some(Unfinished::Check),
        }
    }

    /// `None` until ingest has stopped, and if what is left of the delay does not fit.
    fn delay_ends_ms(&self, since_ms: u64) -> Option<u64> {
        let Clock { counted_ms, at_ms, .. } = self.state.phase.running()?;
        let margin_ms = if self.config.check { 0 } else { UNCHECKED_MARGIN_MS };
        let end =
            at_ms.saturating_add(millis(self.deletion.spec.delay).saturating_add(margin_ms).saturating_sub(counted_ms));
        (end <= self.share_ends_ms(since_ms, 1)).then_some(end)
    }

    fn end_deletion(&mut self, since_ms: u64, unfinished: Option<Unfinished>, now: Now) {
        let check = self.check.as_ref().map(|check| &check.detail);
        let report = DeletionReport {
            unfinished,
            ended_at: now.unix,
            took_ms: now.boot_ms.saturating_sub(since_ms),
            elapsed_ms: self.state.phase.running().map_or(0, |clock| clock.elapsed_ms(now)),
            lost: self.state.hooks.losses.total(),
            check: check.map(|detail| detail[..detail.floor_char_boundary(CHECK_LIMIT)].to_owned()),
            ..DeletionReport::default()
        };
        self.deletion.stage = Stage::Ended { at_ms: now.boot_ms, report: Some(report) };
    }

    fn end_undrained(&mut self, now: Now) {
        self.deletion.stage = Stage::Ended { at_ms: now.boot_ms, report: None };
    }

    /// A sealed pod keeps no container waiting, so its drain was over when the last of them asked.
    fn end_sealed(&mut self, now: Now) {
        let asked = self.deletion.waiter.map_or(now, |waiter| waiter.since);
        self.end_deletion(asked.boot_ms, None, asked);
    }

    fn is_sealed(&self) -> bool {
        matches!(self.state.phase, Phase::Sealed { .. })
    }

    /// A hook that nothing has followed for so long was not the kubelet's.
    fn announced_ms(&self, now: Now) -> Option<u64> {
        self.deletion.announced_ms.filter(|at_ms| now.boot_ms < at_ms.saturating_add(millis(self.deletion.spec.grace)))
    }

    /// How long the drain may take, after the application's sleep and before its own grace period.
    fn budget_ms(&self, since_ms: u64) -> u64 {
        let Deletion { spec, granted_ms, node_ends_ms, .. } = &self.deletion;
        let node_ends_ms = node_ends_ms.filter(|ends_ms| since_ms < ends_ms.saturating_add(REPRIEVED_AFTER_MS));
        let limits = granted_ms.iter().copied().chain(node_ends_ms.map(|ends_ms| ends_ms.saturating_sub(since_ms)));
        let taken_ms = millis(spec.own_grace.saturating_add(spec.linger()));
        limits.map(|limit_ms| limit_ms.saturating_sub(taken_ms)).fold(millis(spec.grace), u64::min)
    }

    fn closes_at_ms(&self, since_ms: u64) -> u64 {
        since_ms.saturating_add(millis(self.deletion.spec.linger()))
    }

    /// When the budget divided by `divisor` has been spent.
    fn share_ends_ms(&self, since_ms: u64, divisor: u64) -> u64 {
        self.closes_at_ms(since_ms).saturating_add(self.budget_ms(since_ms) / divisor)
    }
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
