//! What a pod waits for: as a word for the status and for metrics, and as a sentence for people.

use std::fmt;
use std::time::Duration;

use drainwell_protocol::{duration, keys};

use crate::Cause;

/// Why a pod has not moved on.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Invalid,
    Cancelled,
    /// Every place under `max-draining` is taken.
    Slot {
        limit: u32,
    },
    LastOpen,
    Budget {
        name: String,
    },
    /// Its volume claims have not been read yet.
    Claims,
    /// The pods that could go in its place are being asked whether they are idle.
    Choice,
    NoSidecar,
    /// In the StatefulSet's range, with a used claim, but not there to be drained.
    Missing,
    Unreachable {
        why: String,
    },
    Closing {
        in_flight: u64,
    },
    /// The same, once a write has taken long enough to be worth a word.
    LongWrites {
        in_flight: u64,
        oldest: Duration,
    },
    Hook {
        problem: String,
    },
    Delay {
        delay: Duration,
    },
    Check {
        detail: String,
    },
    /// A hook or the check fails, and the application is not running.
    ApplicationDown {
        detail: String,
    },
    HigherOrdinal {
        pod: String,
    },
    /// Its controller removes no pod until this one is Ready.
    PodNotReady {
        pod: String,
    },
    ZoneNotWhole {
        zone: String,
        why: String,
    },
    ZoneTurn {
        zone: String,
        gap: Duration,
    },
    Seal,
    Removal {
        cause: Cause,
    },
    Reopen,
    ReopenUnreachable {
        why: String,
    },
    ReopenRefused {
        problem: String,
        permanent: bool,
    },
}

impl Wait {
    /// The age is rounded down, so that the status is not written again after every call.
    pub(crate) fn for_writes(in_flight: u64, oldest: Duration) -> Self {
        let step = match oldest.as_secs() {
            ..10 => return Self::Closing { in_flight },
            10..60 => 10,
            60..3600 => 60,
            3600.. => 600,
        };
        Self::LongWrites { in_flight, oldest: Duration::from_secs(oldest.as_secs() / step * step) }
    }

    /// One word from a fixed set, for the status and for metric labels.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Cancelled => "cancelled",
            Self::Slot { .. } => "max-draining",
            Self::LastOpen => "last-open-pod",
            Self::Budget { .. } => "disruption-budget",
            Self::Claims => "claims",
            Self::Choice => "choice",
            Self::NoSidecar => "no-sidecar",
            Self::Missing => "missing",
            Self::Unreachable { .. } | Self::ReopenUnreachable { .. } => "unreachable",
            Self::Closing { .. } | Self::LongWrites { .. } => "closing",
            Self::Hook { .. } => "hook",
            Self::Delay { .. } => "delay",
            Self::Check { .. } => "drained-when",
            Self::ApplicationDown { .. } => "application-down",
            Self::HigherOrdinal { .. } => "higher-ordinal",
            Self::PodNotReady { .. } => "pod-not-ready",
            Self::ZoneNotWhole { .. } => "zone-not-whole",
            Self::ZoneTurn { .. } => "group-gap",
            Self::Seal => "seal",
            Self::Removal { .. } => "removal",
            Self::Reopen => "reopen",
            Self::ReopenRefused { .. } => "on-cancel",
        }
    }

    /// Whether time alone will not end this wait.
    pub fn blocks(&self) -> bool {
        match self {
            Self::LastOpen
            | Self::Budget { .. }
            | Self::NoSidecar
            | Self::Missing
            | Self::Unreachable { .. }
            | Self::Hook { .. }
            | Self::Check { .. }
            | Self::ApplicationDown { .. }
            | Self::PodNotReady { .. }
            | Self::ZoneNotWhole { .. }
            | Self::ReopenUnreachable { .. }
            | Self::ReopenRefused { .. } => true,
            Self::Invalid
            | Self::Cancelled
            | Self::Slot { .. }
            | Self::Claims
            | Self::Choice
            | Self::Closing { .. }
            | Self::LongWrites { .. }
            | Self::Delay { .. }
            | Self::HigherOrdinal { .. }
            | Self::ZoneTurn { .. }
            | Self::Seal
            | Self::Removal { .. }
            | Self::Reopen => false,
        }
    }
}

/// Reads on from the pod's name: "ingester-4 waits out its 12h delay".
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let force = keys::FORCE_REMOVE;
        match self {
            Self::Invalid => write!(f, "is kept until the configuration is valid"),
            Self::Cancelled => write!(f, "is kept because the drain was cancelled"),
            Self::Slot { limit } => write!(f, "waits to be closed: {} is {limit}", keys::MAX_DRAINING),
            Self::LastOpen => write!(f, "is the last open Ready pod; add a replica, or annotate it {force}=<reason>"),
            Self::Budget { name } => {
                write!(f, "waits for PodDisruptionBudget {name}, with closed pods counted as down")
            }
            Self::Claims => write!(f, "waits for its volume claims to be read"),
            Self::Choice => write!(f, "is closed next, unless another pod says that it is idle"),
            Self::NoSidecar => {
                write!(f, "has no sidecar and cannot be drained; to remove it anyway, annotate it {force}=<reason>")
            }
            Self::Missing => write!(
                f,
                "is not running but its volume may hold data; it is drained once it is back, \
                 or lower spec.replicas yourself to go on without it"
            ),
            Self::Unreachable { why } => {
                write!(
                    f,
                    "is unreachable or answers wrongly ({why}); to remove it undrained, annotate it {force}=<reason>"
                )
            }
            Self::Closing { in_flight: 0 } => write!(f, "is stopping its ingest"),
            Self::Closing { in_flight } => write!(f, "is stopping its ingest, with {in_flight} writes open"),
            Self::LongWrites { in_flight, oldest } => {
                let oldest = duration::format(*oldest);
                write!(f, "is stopping its ingest, with {in_flight} writes open, the oldest for over {oldest}")
            }
            Self::Hook { problem } => write!(f, "is retrying: {problem}"),
            Self::Delay { delay } => write!(f, "waits out its {} delay", duration::format(*delay)),
            Self::Check { detail } => write!(f, "does not pass {} yet: {detail}", keys::DRAINED_WHEN),
            Self::ApplicationDown { detail } => write!(
                f,
                "cannot drain while its application is down ({detail}), and its volume may hold data; \
                 mend the application, or to go on without a drain, annotate the pod {force}=<reason>"
            ),
            Self::HigherOrdinal { pod } => write!(f, "can only go after {pod}"),
            Self::PodNotReady { pod } => write!(f, "cannot go yet: its controller waits for {pod} to be Ready"),
            Self::ZoneNotWhole { zone, why } => write!(f, "waits for zone {zone} to be whole: {why}"),
            Self::ZoneTurn { zone, gap } => {
                write!(f, "waits until {} after the removals in zone {zone}", duration::format(*gap))
            }
            Self::Seal => write!(f, "is being sealed"),
            Self::Removal { cause: Cause::Eviction } => write!(f, "is released and waits for the eviction's retry"),
            Self::Removal { cause: Cause::ScaleDown | Cause::Update } => {
                write!(f, "is released and waits to be deleted")
            }
            Self::Reopen => write!(f, "is being reopened"),
            Self::ReopenUnreachable { why } => write!(f, "stays closed for now: it is unreachable ({why})"),
            Self::ReopenRefused { problem, permanent: false } => write!(f, "stays closed for now: {problem}"),
            Self::ReopenRefused { problem, permanent: true } => write!(
                f,
                "stays closed because the application cannot undo its drain ({problem}); \
                 let the scale-down finish, or replace the pod"
            ),
        }
    }
}
