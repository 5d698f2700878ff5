//! The one account of how a managed pod ended.
//!
//! [`owed`] says whether its removal called for a drain, and [`judge`] sets that against the evidence. The [`Roster`] is
//! how a leader learns of the ends that it did not see.

mod judge;
mod owed;
mod roster;

use std::time::Duration;

pub(crate) use self::judge::{Ended, judge};
pub(crate) use self::owed::notice;
pub use self::roster::{PodRef, Roster};
use crate::words::words;
use crate::{Cause, Time};

/// A pod's end, as it is counted, announced and recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct End {
    pub pod: String,
    /// What tells it from other pods of its name, as in the [`Roster`].
    pub tag: String,
    pub at: Time,
    pub cause: EndCause,
    pub outcome: Outcome,
    /// What happened, in words that follow the pod's name.
    pub message: String,
    /// How long its drain took, if it had one.
    pub took: Option<Duration>,
    /// The last values of its check.
    pub check: Option<String>,
    pub forced_by: Option<String>,
    pub connections_moved: u64,
    /// Only the roster says that it ever existed.
    pub is_unseen: bool,
}

impl End {
    pub fn id(&self) -> PodRef<'_> {
        PodRef::new(&self.pod, &self.tag)
    }
}

words! {
    Outcome {
        Drained = "drained",
        /// It was deleted unreleased, and drained within its grace period.
        DrainedOnDeletion = "drained-on-deletion",
        NeverStarted = "never-started",
        Empty = "empty",
        NoWrites = "no-writes",
        /// It was released for a cause that `drain-on` leaves out.
        Exempt = "exempt",
        /// It needed neither a drain nor a release: it finished by itself, or was replaced as `drain-on` allows.
        Other = "other",
        /// It had no sidecar, so it was drained from outside, and nothing refused the writes that still reached it.
        Ungated = "ungated",
        Forced = "forced",
        /// It was drained, but its application threw something away or crashed, or its sidecar cut writes.
        Lossy = "lossy",
        /// It was deleted unreleased, and was stopped with part of its drain still to come.
        OutOfTime = "out-of-time",
        /// It was owed a drain, and was seen to go without one.
        Vanished = "vanished",
        /// Nothing shows how it ended.
        Unknown = "unknown",
    }
}

impl Outcome {
    pub fn may_be_a_loss(self) -> bool {
        match self {
            Self::Drained
            | Self::DrainedOnDeletion
            | Self::NeverStarted
            | Self::Empty
            | Self::NoWrites
            | Self::Exempt
            | Self::Other => false,
            Self::Ungated | Self::Forced | Self::Lossy | Self::OutOfTime | Self::Vanished | Self::Unknown => true,
        }
    }
}

words! {
    /// Why a pod ended.
    EndCause {
        ScaleDown = "scale-down",
        Update = "update",
        Eviction = "eviction",
        /// By a person, the scheduler, or an owner that Drainwell does not read.
        Deletion = "deletion",
        /// Its workload or its namespace was deleted.
        WorkloadDeleted = "workload-deleted",
        /// It completed, or its node stopped it.
        Finished = "finished",
        Unknown = "unknown",
    }
}

impl From<Cause> for EndCause {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::ScaleDown => Self::ScaleDown,
            Cause::Update => Self::Update,
            Cause::Eviction => Self::Eviction,
        }
    }
}
