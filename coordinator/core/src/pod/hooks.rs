//! What a pod's own hooks and check mean for the coordinator, and what its sidecar has said of them.

use std::time::Duration;

use drainwell_protocol::hooks::{Exit, HookSettings, UnprovenCheck};
use drainwell_protocol::token::Action;

use crate::{LastCall, Pod, Release, Time};

/// Read from the pod, whose sidecar keeps the settings that it was made with.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct PodHooks {
    pub has_on_start: bool,
    /// `on-close` or `on-prepare`.
    pub has_hook_to_undo: bool,
    pub has_on_cancel: bool,
    pub has_check: bool,
    /// `drained-when: exit`.
    pub waits_for_exit: bool,
    /// Its check may run a command.
    pub has_runner: bool,
    /// `on-cancel: replace`.
    pub replace_on_cancel: bool,
    /// How its application ended, if that is not running and the pod has `drained-when: exit`.
    pub exit: Option<Exit>,
    /// Since when it has been Ready, if it has a check.
    pub ready_since: Option<Time>,
}

impl PodHooks {
    /// As much as the settings say by themselves.
    pub fn of(hooks: &HookSettings) -> Self {
        Self {
            has_on_start: !hooks.on_start.is_empty(),
            has_hook_to_undo: !hooks.on_close.is_empty() || !hooks.on_prepare.is_empty(),
            has_on_cancel: !hooks.on_cancel.is_empty() || hooks.replace_on_cancel,
            has_check: !hooks.drained_when.is_empty(),
            waits_for_exit: hooks.drained_when.waits_for_exit(),
            replace_on_cancel: hooks.replace_on_cancel,
            ..Self::default()
        }
    }
}

impl Pod {
    /// Ready, and past its `on-start`. Whether it is closed is a separate question.
    pub(crate) fn is_serving(&self) -> bool {
        self.ready && !self.is_starting()
    }

    /// It has an `on-start` that is not known to have succeeded.
    pub(crate) fn is_starting(&self) -> bool {
        self.hooks.has_on_start && self.status().is_none_or(|status| status.hooks.starting)
    }

    /// It was told to drain, and cannot be brought back. A cancel by hand works only before `on-prepare`.
    pub(crate) fn must_be_replaced(&self) -> bool {
        let skipped_its_drain = self.annotations.released.is_some() && self.annotations.prepared_at.is_none();
        self.hooks.replace_on_cancel
            && self.annotations.is_leaving()
            && !skipped_its_drain
            && !self.is_cancelled_by_hand()
    }

    pub(crate) fn exited_in_its_drain(&self) -> bool {
        let is_draining =
            self.annotations.is_leaving() && self.annotations.released.is_none_or(|why| why == Release::Drained);
        is_draining && self.hooks.exit == Some(Exit::Clean)
    }

    pub(crate) fn is_down_with_no_check(&self) -> bool {
        !self.hooks.has_check && !self.is_running()
    }

    /// Present while its own check has never given a known result.
    pub(crate) fn unproven_check(&self) -> Option<&UnprovenCheck> {
        self.status()?.hooks.unproven_check.as_ref()
    }

    /// Its last call, if that tells whether it is idle. Without a check, any status does.
    pub(crate) fn idle_question(&self) -> Option<&LastCall> {
        let tells =
            |call: &&LastCall| call.hook_request.ask_idle || call.action == Action::Status && !self.hooks.has_check;
        self.last_call.as_ref().filter(tells)
    }

    /// How long its answer to "are you idle?" is waited for.
    pub fn idle_patience(&self) -> Duration {
        drainwell_protocol::hooks::idle_patience(self.hooks.has_check && self.hooks.has_runner)
    }
}
