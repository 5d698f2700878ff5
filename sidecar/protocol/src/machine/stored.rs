//! The part of the machine that outlives the process, and its file format.
//!
//! ```json
//! {"version": 1, "uid": "…", "boot_id": "…", "epoch": 1,
//!  "phase": {"name": "draining", "clock": {"timestamp": 1798180328, "counted_ms": 0, "at_ms": 2277666}},
//!  "prepared": true, "locked": false, "restarts": 0, "held": false}
//! ```
//!
//! This is `state.json` in the state directory. If it is missing or names another pod, the sidecar starts open, unless
//! the pod's epoch is odd. If it is unreadable or of another version, the sidecar starts closed with a new clock. While
//! it cannot be written, calls get 503; a prepare still shuts the gate, and a shut gate stays shut.

use serde::{Deserialize, Serialize};

use super::{Notes, Now};

const VERSION: u32 = 1;

/// What must be on disk before the sidecar acts on it or reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "it is a file format")]
pub struct Stored {
    version: u32,
    /// The pod that wrote it.
    pub(super) uid: String,
    /// The boot that the readings of the boot clock belong to.
    pub(super) boot_id: String,
    pub(super) epoch: u64,
    pub(super) phase: Phase,
    /// `on-close` or `on-prepare` may have begun, so a cancel owes the application `on-cancel`.
    pub(super) prepared: bool,
    /// `on-seal` may have begun, so only the coordinator can cancel.
    pub(super) locked: bool,
    pub(super) restarts: u32,
    pub(super) held: bool,
    /// Nobody but the drain on deletion has asked for the gate to shut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) closed_by_deletion: bool,
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub(super) hooks: Notes,
}

/// `hook` is the index of the first hook that is not known to have succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "lowercase")]
pub(super) enum Phase {
    Open,
    /// `on-close` runs, and no client has been moved yet. The gate is shut only if a cancel had not yet reopened it.
    Closing {
        hook: usize,
        is_shut: bool,
    },
    /// Writes are still accepted while clients are moved away.
    Shedding {
        until_ms: u64,
    },
    /// Writes are refused, and those in flight are finishing.
    Finishing,
    /// `clock` is kept from before a restart of the application, if the gate stayed shut through it.
    Preparing {
        hook: usize,
        clock: Option<Clock>,
    },
    Draining {
        clock: Clock,
    },
    Sealing {
        hook: usize,
        clock: Clock,
    },
    Sealed {
        clock: Clock,
    },
    Reopening {
        hook: usize,
    },
}

/// How long ingest has been stopped: `counted_ms` at the boot clock's reading `at_ms`, plus the time since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Clock {
    pub timestamp: u64,
    pub counted_ms: u64,
    pub at_ms: u64,
}

impl Clock {
    pub fn start(now: Now) -> Self {
        // Zero means "not prepared" on the wire.
        Self { timestamp: now.unix.max(1), counted_ms: 0, at_ms: now.boot_ms }
    }

    pub fn elapsed_ms(self, now: Now) -> u64 {
        self.counted_ms.saturating_add(now.boot_ms.saturating_sub(self.at_ms))
    }
}

impl Phase {
    pub fn clock_mut(&mut self) -> Option<&mut Clock> {
        match self {
            Self::Open | Self::Closing { .. } | Self::Shedding { .. } | Self::Finishing | Self::Reopening { .. } => {
                None
            }
            Self::Preparing { clock, .. } => clock.as_mut(),
            Self::Draining { clock } | Self::Sealing { clock, .. } | Self::Sealed { clock } => Some(clock),
        }
    }

    /// The clock, in the phases that report one.
    pub fn running(self) -> Option<Clock> {
        match self {
            Self::Open
            | Self::Closing { .. }
            | Self::Shedding { .. }
            | Self::Finishing
            | Self::Preparing { .. }
            | Self::Reopening { .. } => None,
            Self::Draining { clock } | Self::Sealing { clock, .. } | Self::Sealed { clock } => Some(clock),
        }
    }
}

impl Stored {
    pub(super) fn open(uid: &str, boot_id: &str) -> Self {
        Self {
            version: VERSION,
            uid: uid.to_owned(),
            boot_id: boot_id.to_owned(),
            epoch: 0,
            phase: Phase::Open,
            prepared: false,
            locked: false,
            restarts: 0,
            held: false,
            closed_by_deletion: false,
            hooks: Notes::default(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec(self).expect("the state is plain data");
        json.push(b'\n');
        json
    }

    /// The error says in words why the bytes cannot be used.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice::<Versioned>(bytes).map_err(|error| error.to_string())?.version {
            VERSION => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            other => Err(format!("it has version {other}, and this sidecar reads version {VERSION}")),
        }
    }
}
