//! What a pod shows of its drain on deletion, which its sidecar carries out alone.

use drainwell_protocol::deletion::{DeletionReport, Terminating};

use crate::{Lifecycle, Pod, Release};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodDeletion {
    /// It was created with a `delete-grace`.
    pub has_grace: bool,
    /// When its deletion was asked for, in Unix seconds on the API server's clock.
    pub deleted_at: Option<u64>,
    /// Its containers have stopped for good, or it is gone.
    pub has_ended: bool,
    /// Its sidecar's termination message, once it has ended.
    pub report: Option<DeletionReport>,
    /// When its application stopped, in Unix seconds on the same clock as the report.
    pub application_ended_at: Option<u64>,
}

impl Pod {
    /// It is terminating, and its outcome will be known only once it has ended.
    pub fn awaits_deletion_outcome(&self) -> bool {
        let is_terminating = self.lifecycle == Lifecycle::Terminating && !self.deletion.has_ended;
        is_terminating && self.deletion.has_grace && self.started && self.release_from_draining().is_none()
    }

    /// It was deleted while at work, so anything but a drain is a loss.
    pub fn is_due_a_drain_on_deletion(&self) -> bool {
        self.lifecycle == Lifecycle::Terminating
            && self.deletion.has_grace
            && self.is_running()
            && self.release_from_draining().is_none()
    }

    /// It was at work when it was deleted, as even a leader that did not see the deletion begin can tell.
    pub(crate) fn was_stopped_by_its_deletion(&self) -> bool {
        let PodDeletion { has_grace, deleted_at, application_ended_at, .. } = self.deletion;
        has_grace && deleted_at.zip(application_ended_at).is_some_and(|(deleted, ended)| deleted < ended)
    }

    /// What to tell its sidecar when it begins to terminate. A sealed sidecar knows that it needs no drain, but any
    /// other release comes too shortly before the deletion for the kubelet to pass it on.
    pub fn terminating_notice(&self) -> Option<Terminating> {
        let is_listening =
            self.lifecycle == Lifecycle::Terminating && self.deletion.has_grace && !self.deletion.has_ended;
        if !is_listening || !self.started || self.release() == Some(Release::Drained) {
            None
        } else if self.is_due_a_drain_on_deletion() {
            Some(Terminating::NeedsDrain)
        } else {
            Some(Terminating::NeedsNoDrain)
        }
    }
}
