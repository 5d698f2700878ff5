//! What the machine keeps and decides for the sake of particular hooks and checks.

use serde::{Deserialize, Serialize};

use super::stored::Phase;
use super::{Job, Machine, Now, PATIENCE};
use crate::hooks::{Exit, HookSettings, Losses};

/// How long a pass that came too late for one seal call is good for the next.
const LATE_PASS_HOLDS_MS: u64 = 15_000;

/// The ways in which hooks and checks change the drain itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Options {
    /// Once `on-close` or `on-prepare` may have begun, the pod never opens again.
    pub(super) irreversible: bool,
    waits_for_exit: bool,
    pub(super) waits_for_exit_alone: bool,
}

/// What must be remembered of hooks and checks when the sidecar restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// `on-start` has succeeded.
    pub started: bool,
    /// The pod's own check has given a known result, so it is never replaced.
    pub check_works: bool,
    /// The application has been found listening on a gated port.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_listened: bool,
    /// The check from the template, and the number of the extra claims that brought it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<(u64, String)>,
    #[serde(skip_serializing_if = "Losses::is_empty")]
    pub losses: Losses,
}

impl Notes {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Machine {
    /// The machine for a pod with these hooks.
    pub fn with_hooks(mut self, hooks: &HookSettings) -> Self {
        let waits_for_exit = hooks.drained_when.waits_for_exit();
        let waits_for_exit_alone = waits_for_exit && hooks.drained_when.len() == 1;
        self.options = Options { irreversible: hooks.replace_on_cancel, waits_for_exit, waits_for_exit_alone };
        self
    }

    pub fn notes(&self) -> &Notes {
        &self.state.hooks
    }

    /// Changes are saved with the rest of the state.
    pub fn notes_mut(&mut self) -> &mut Notes {
        &mut self.state.hooks
    }

    /// Takes the coordinator's word on how the application ended. `None` means that it is running.
    pub fn set_exit(&mut self, exit: Option<Exit>) {
        if self.exit != exit {
            self.exit = exit;
            self.seals.late_pass_ms = None;
            self.check_due_ms = 0;
        }
    }

    /// Whether the application has exited as `drained-when: exit` wants it to.
    pub fn has_exited(&self) -> bool {
        self.options.waits_for_exit && self.exit == Some(Exit::Clean)
    }

    /// Whether the application must be kept from starting again. One that crashed may still have work to finish.
    pub fn forbids_restart(&self) -> bool {
        let is_prepared = self.state.prepared && !matches!(self.state.phase, Phase::Reopening { .. });
        self.options.waits_for_exit && is_prepared && self.exit != Some(Exit::Failed)
    }

    /// Differs between any two periods that a condition's `for` must not span.
    pub fn check_period(&self, job: Job) -> (u64, u32) {
        (job.turn, self.state.restarts)
    }

    /// Forgets what the check that is being replaced has said.
    pub fn check_replaced(&mut self) {
        self.check = None;
        self.check_due_ms = 0;
        self.seals.late_pass_ms = None;
    }

    /// A check may take longer than a seal call waits. Its pass then serves the calls that have come since, or the next
    /// one, or else such a pod could never be sealed. Returns the number of the last call that the result judges.
    pub(super) fn note_late_result(&mut self, made_for: u64, passing: bool, now: Now) -> u64 {
        let waited_ms = now.boot_ms.saturating_sub(self.seals.waiting_since_ms);
        let is_late = made_for > self.seals.checked && u128::from(waited_ms) >= PATIENCE.as_millis();
        if !passing {
            self.seals.late_pass_ms = None;
        } else if is_late {
            self.seals.late_pass_ms = Some(now.boot_ms);
            return self.seals.asked;
        }
        made_for
    }

    pub(super) fn take_late_pass(&mut self, now: Now) -> bool {
        self.seals.late_pass_ms.take().is_some_and(|at| now.boot_ms <= at + LATE_PASS_HOLDS_MS)
    }
}
