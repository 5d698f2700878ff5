//! What a pod's annotations say of a rehearsal.

use crate::{Pod, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodRehearsal {
    /// The request as it was written, which should be a time limit.
    pub request: Option<Box<str>>,
    /// When the coordinator began it, if it has not ended.
    pub since: Option<Time>,
}

impl Pod {
    pub(crate) fn is_rehearsing(&self) -> bool {
        self.rehearsal.since.is_some()
    }

    /// It is draining in order to be removed, and not only for a rehearsal.
    pub(crate) fn is_draining_to_leave(&self) -> bool {
        self.annotations.is_leaving() && !self.is_rehearsing()
    }
}
