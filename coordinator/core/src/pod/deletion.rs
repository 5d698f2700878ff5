//! What a pod shows of its deletion and its end.

use std::time::Duration;

use drainwell_protocol::deletion::{DeletionReport, OnDeletion};

use crate::{Lifecycle, Pod, Time};

/// How long after its grace period a terminating pod is still expected to report its end.
const KUBELET_SLACK: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodDeletion {
    /// `None` if it was created with no `delete-grace`, or has no sidecar.
    pub when: Option<OnDeletion>,
    pub delete_grace: Duration,
    /// The delay that it was created with, if its sidecar was told.
    pub delay: Option<Duration>,
    /// What its remover gave it, and until then what it asks for.
    pub grace_period: Duration,
    /// When its deletion was asked for, on the API server's clock.
    pub deleted_at: Option<Time>,
    /// When this coordinator first saw it deleted or ended.
    pub seen_at: Option<Time>,
    /// The API server has marked it as evicted.
    pub is_evicted: bool,
    /// Its application was down before it was deleted or ended, and has not run since.
    pub was_down: bool,
    /// Who says that they wrote `force-remove`.
    pub forced_by: Option<Box<str>>,
    /// When its node is going to be taken away, whether or not the pod has left.
    pub node_ends: Option<Time>,
    pub ending: Ending,
    /// This replica saw it go, and the roster cannot be relied on to say whether that has been reported.
    pub is_news: bool,
}

/// How far the end of a pod is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    NotYet,
    /// The kubelet has written its last status.
    Stopped(Box<LastStatus>),
    /// It was taken out of the API server before that, as with `--force`.
    Removed,
    /// A list no longer had it, so all that is known of it is from before its end.
    Missed,
}

/// Times are Unix seconds on the node's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LastStatus {
    /// Its sidecar's termination message.
    pub report: Option<DeletionReport>,
    pub application_stopped_at: Option<u64>,
    /// When each of its other containers stopped, native sidecars aside.
    pub others_stopped_at: Vec<u64>,
    /// The application's last run but one ended with an error.
    pub restarted_after_error: bool,
}

impl Pod {
    /// It has not ended, or not as far as anybody has said.
    pub fn is_terminating(&self) -> bool {
        self.lifecycle == Lifecycle::Terminating && self.deletion.ending == Ending::NotYet
    }

    /// When a terminating pod counts as ended although its kubelet has not said so, as on a node that is lost.
    pub(crate) fn given_up_at(&self) -> Option<Time> {
        Some(self.deletion.seen_at.filter(|_| self.is_terminating())? + self.deletion.grace_period + KUBELET_SLACK)
    }

    pub(crate) fn has_ended(&self, now: Time) -> bool {
        self.deletion.ending != Ending::NotYet || self.given_up_at().is_some_and(|at| now >= at)
    }

    pub(crate) fn last_status(&self) -> Option<&LastStatus> {
        if let Ending::Stopped(status) = &self.deletion.ending { Some(status) } else { None }
    }

    /// Takes over from the version before what a last status no longer shows.
    pub fn follow(&mut self, before: Option<&Self>, now: Time) {
        if self.is_active() {
            return;
        }
        self.deletion.seen_at = before.and_then(|before| before.deletion.seen_at).or(Some(now));
        let Some(before) = before else { return };
        // The kubelet calls a container that it never started terminated too, but has no time for that.
        if !before.started
            && !before.is_active()
            && self.last_status().is_some_and(|status| status.application_stopped_at.is_none())
        {
            self.started = false;
        }
        let was_down = if before.is_active() { before.application_down } else { before.deletion.was_down };
        self.deletion.was_down = was_down && (self.started, self.restarts) == (before.started, before.restarts);
        if before.deletion.ending != Ending::NotYet {
            // An eviction that only clears a failed pod away is not what ended it.
            self.deletion.is_evicted = before.deletion.is_evicted;
        }
        self.completed |= before.completed;
        self.never_ready |= before.never_ready && self.deletion.was_down;
    }
}
