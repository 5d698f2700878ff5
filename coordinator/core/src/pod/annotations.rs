//! What the coordinator keeps on a pod. This is all the state that a drain has outside the sidecar.

use crate::Time;
use crate::words::words;

/// Everything that the coordinator writes on a pod: one label, and annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DrainAnnotations {
    pub ingest: Option<Ingest>,
    /// Odd while the pod is to drain, even otherwise. The pod alone then tells a drain from an unfinished cancel.
    pub epoch: u64,
    /// Unix seconds on the pod's own clock.
    pub prepared_at: Option<u64>,
    pub released: Option<Release>,
    /// How much its application threw away during the drain. Written with the release.
    pub lost: u64,
    /// How many writes its sidecar cut during this drain. The sidecar itself forgets that when it restarts.
    pub writes_cut: u64,
    pub cause: Option<Cause>,
    /// Since when it has been wanted gone.
    pub since: Option<Time>,
    /// The reason that a user gave with `force-remove`. The coordinator only ever removes it.
    pub force: Option<String>,
}

impl DrainAnnotations {
    pub fn is_leaving(&self) -> bool {
        self.epoch % 2 == 1
    }
}

words! {
    /// The label that write Services select on.
    Ingest { Open = "open", Closed = "closed" }
}

words! {
    /// Why a pod is wanted gone.
    Cause { ScaleDown = "scale-down", Update = "update", Eviction = "eviction" }
}

words! {
    /// Why a pod may go.
    Release {
        Drained = "drained",
        /// Its application never ran and it has no used volume.
        NeverStarted = "never-started",
        /// `drain-on` leaves its cause out.
        Exempt = "exempt",
        /// `force-remove` or `force-after`.
        Forced = "forced",
        /// Its application is down, and it has no writable volume or was never Ready.
        Empty = "empty",
        /// Its application is down, and its gate was shut before any write had passed.
        NoWrites = "no-writes",
    }
}
