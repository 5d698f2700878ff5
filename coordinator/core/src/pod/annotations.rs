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
    /// How many connections its sidecar ended. Written with the release.
    pub connections_moved: u64,
    /// The application's restart count when the pod was closed, and then when it was released as drained.
    pub restarts: Option<u32>,
    /// The application crashed during the drain, and may have lost what it held. Written with the release.
    pub crashed: bool,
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
        /// Its eviction is not drained, and the zone budget has room for it. That frees it from nothing else.
        ZoneRoom = "zone-room",
        /// `force-remove` or `force-after`.
        Forced = "forced",
        /// Its application is down, and it has no writable volume, or has never been up.
        Empty = "empty",
        /// Its application is down and was never seen up, and no write has passed its gate.
        NoWrites = "no-writes",
    }
}

impl Release {
    /// The word on the pod, where room in the zone budget is `exempt` beside the cause `eviction`.
    pub fn stored(self) -> &'static str {
        if self == Self::ZoneRoom { Self::Exempt.as_str() } else { self.as_str() }
    }

    pub fn from_stored(word: &str, cause: Option<Cause>) -> Self {
        match (Self::parse(word), cause) {
            (Some(Self::Exempt), Some(Cause::Eviction)) => Self::ZoneRoom,
            (Some(release), _) => release,
            // A word from a later release still means that the pod was let go.
            (None, _) => Self::Drained,
        }
    }
}
