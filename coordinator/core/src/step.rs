//! What a plan asks the coordinator to do. Each write names the version of the object that it assumed.

use drainwell_protocol::rehearsal::Record;
use drainwell_protocol::token::{Action, Claims};

use crate::words::words;
use crate::{DrainAnnotations, End, ObjectVersion, Outcome, Release, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Replace the pod's drain annotations and its label.
    Mark {
        pod: ObjectVersion,
        change: Change,
        annotations: DrainAnnotations,
    },
    /// Call the pod, and keep the outcome as its [`LastCall`](crate::LastCall).
    Call {
        pod: ObjectVersion,
        claims: Claims,
    },
    /// The same, to tell a terminating pod whether it is to drain, and how much time it has.
    Notify {
        pod: ObjectVersion,
        claims: Claims,
        /// It is let go undrained because its workload will replace it. That is wrong if their namespace is being deleted.
        rests_on_workload: bool,
    },
    /// Count the end of a pod, and announce it. It leaves the roster only once its Warning has been written.
    Report(End),
    /// Give the pod's sidecar the present public key.
    Rekey {
        pod: ObjectVersion,
    },
    Delete {
        pod: ObjectVersion,
    },
    /// Write on the pod how its rehearsal stands. One that has ended loses its request.
    Rehearsal {
        pod: ObjectVersion,
        record: Record,
    },
    /// Write the workload's `/scale`.
    Scale {
        workload: ObjectVersion,
        replicas: u32,
    },
    /// Read these claims into the snapshot.
    ReadClaims {
        names: Vec<String>,
    },
    /// Take the pod's owner reference off the claim.
    Disown {
        claim: ObjectVersion,
        pod_uid: String,
    },
    CreateDrain {
        replicas: u32,
    },
    /// Make the Drain again, after someone deleted it.
    RestoreDrain {
        replicas: u32,
        cancelled: bool,
    },
    EditDrain {
        drain: ObjectVersion,
        edit: DrainEdit,
    },
    /// Write the workload's size into the status of the resource that it mirrors.
    WriteBack {
        replicas: u32,
    },
    /// Write rollout-operator's `last-downscale` annotation.
    NoteDownscale {
        workload: ObjectVersion,
        at: Time,
    },
    /// Make an `OnDelete` StatefulSet's update revision its current one.
    FinishUpdate {
        workload: ObjectVersion,
        revision: String,
    },
    /// Touch an object, so that its controller ends its back-off and tries again to create a pod.
    NudgeStatefulSet {
        workload: ObjectVersion,
    },
    NudgeReplicaSet {
        set: ObjectVersion,
    },
    /// Give a Rollout's stable ReplicaSet the size that Argo failed to, in its spec and in Argo's annotation.
    ResizeStable {
        set: ObjectVersion,
        replicas: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DrainEdit {
    Cancelled(bool),
    Replicas(u32),
    /// Lowers `spec.replicas`, now that every pod of the scale-down is annotated as such. The plan saw this many `pods`.
    ForgetEarlierSize {
        replicas: u32,
        pods: u32,
    },
    TurnUntil(Time),
    /// Make the workload its owner.
    Adopt,
    /// The same for a Drain that an earlier workload left: it gets this size, and loses that one's cancel.
    Renew(u32),
    Delete,
}

words! {
    /// What a change of annotations amounts to.
    Change {
        Close = "close",
        /// Copies the sidecar's timestamp.
        Stamp = "stamp",
        /// Copies the number of writes that the sidecar has cut.
        Cut = "cut",
        Release = "release",
        /// Takes a release back, while the pod is still wanted gone.
        Revoke = "revoke",
        Cancel = "cancel",
        Open = "open",
        /// Forgets the request to evict the pod, since its node was uncordoned.
        Withdraw = "withdraw",
        /// Bookkeeping that moves the pod nowhere.
        Note = "note",
    }
}

impl Step {
    /// The pod that it is about.
    pub fn pod(&self) -> Option<&ObjectVersion> {
        match self {
            Self::Mark { pod, .. }
            | Self::Call { pod, .. }
            | Self::Notify { pod, .. }
            | Self::Rekey { pod }
            | Self::Delete { pod }
            | Self::Rehearsal { pod, .. } => Some(pod),
            Self::Report(_)
            | Self::Scale { .. }
            | Self::ReadClaims { .. }
            | Self::Disown { .. }
            | Self::CreateDrain { .. }
            | Self::RestoreDrain { .. }
            | Self::EditDrain { .. }
            | Self::WriteBack { .. }
            | Self::NoteDownscale { .. }
            | Self::FinishUpdate { .. }
            | Self::NudgeStatefulSet { .. }
            | Self::NudgeReplicaSet { .. }
            | Self::ResizeStable { .. } => None,
        }
    }

    pub fn call(&self) -> Option<(&ObjectVersion, &Claims)> {
        if let Self::Call { pod, claims } | Self::Notify { pod, claims, .. } = self {
            Some((pod, claims))
        } else {
            None
        }
    }

    /// Whether acting on a stale cache could restart a clock, lose a cancel or pass a point of no return.
    /// Such a step is taken only from a snapshot that was just read from the API server.
    pub fn needs_live_read(&self) -> bool {
        match self {
            Self::Mark { change: Change::Release, annotations, .. } => annotations.released != Some(Release::Drained),
            // Without its label a pod is no longer held.
            Self::Mark { change, annotations, .. } => annotations.ingest.is_none() || *change == Change::Cancel,
            Self::Call { claims, .. } => claims.action == Action::Seal,
            Self::Notify { rests_on_workload, .. } => *rests_on_workload,
            // Another leader may have reported the one, and the other may turn out to have gone for good.
            Self::Report(end) => end.is_unseen || end.outcome == Outcome::Other,
            Self::EditDrain { edit, .. } => match edit {
                DrainEdit::Cancelled(cancelled) => !cancelled,
                DrainEdit::ForgetEarlierSize { .. }
                | DrainEdit::TurnUntil(_)
                | DrainEdit::Renew(_)
                | DrainEdit::Delete => true,
                DrainEdit::Replicas(_) | DrainEdit::Adopt => false,
            },
            Self::Delete { .. } | Self::Disown { .. } | Self::RestoreDrain { .. } | Self::ResizeStable { .. } => true,
            Self::Rekey { .. }
            | Self::Rehearsal { .. }
            | Self::Scale { .. }
            | Self::ReadClaims { .. }
            | Self::CreateDrain { .. }
            | Self::WriteBack { .. }
            | Self::NoteDownscale { .. }
            | Self::NudgeStatefulSet { .. }
            | Self::NudgeReplicaSet { .. }
            | Self::FinishUpdate { .. } => false,
        }
    }
}
