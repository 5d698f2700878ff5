//! What the sidecar says about itself in every answer.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hooks::HookStatus;

/// Where a pod is in its drain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    /// Running `on-close`, moving clients away, waiting for writes in flight, or running `on-prepare`.
    Closing,
    /// Ingest has stopped and the clock runs.
    Draining,
    /// Running `on-seal`.
    Sealing,
    /// Drained. Only the coordinator can reopen the pod.
    Sealed,
    /// Cancelled, but shut until `on-cancel` has succeeded.
    Reopening,
}

impl State {
    pub const ALL: [Self; 6] =
        [Self::Open, Self::Closing, Self::Draining, Self::Sealing, Self::Sealed, Self::Reopening];

    /// The word used on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closing => "closing",
            Self::Draining => "draining",
            Self::Sealing => "sealing",
            Self::Sealed => "sealed",
            Self::Reopening => "reopening",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The latest result of `drained-when`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub passing: bool,
    /// The present value, or why it is unknown.
    pub detail: String,
}

/// The body of every 200, 409 and 503 from the prepare and seal routes. Refusals add an `error` text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Status {
    /// When ingest stopped, in Unix seconds; 0 unless draining, sealing or sealed.
    pub timestamp: u64,
    pub state: State,
    pub epoch: u64,
    /// How long ingest has been stopped, on a clock that does not jump.
    pub elapsed_ms: u64,
    /// The application's restart count, as the coordinator last gave it.
    pub restarts: u32,
    /// Whether `/ready` fails on the coordinator's request.
    pub held: bool,
    /// Writes that may still be reaching the application.
    pub in_flight: u64,
    /// The age of the oldest of them.
    pub oldest_write_ms: u64,
    /// The writes that the sidecar has broken off since the gate was last open.
    pub writes_cut: u64,
    /// The connections that `connections: move` has ended since then.
    pub connections_moved: u64,
    /// The number of the newest [`crate::token::ExtraClaims`] that the sidecar has taken.
    #[serde(rename = "attachment")]
    pub extra_claims_number: u64,
    /// The pod is closed, its gate has never passed a write, and its application has never been seen up.
    pub no_writes: bool,
    /// Its gate has passed a write, or may have before the sidecar lost its state.
    pub has_passed_a_write: bool,
    /// Present while the clock runs, from the first result of `drained-when` on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    /// The failing hook or the unsaved state, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// `on-cancel` answered 405 or 501, so the sidecar has stopped retrying by itself.
    pub permanent: bool,
    #[serde(skip_serializing_if = "HookStatus::is_empty")]
    pub hooks: HookStatus,
}
