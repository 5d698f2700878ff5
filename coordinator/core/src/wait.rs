//! What a pod waits for: as a word for the status and for metrics, and as a sentence for people.

use std::fmt;
use std::time::Duration;

use drainwell_protocol::{duration, keys};

use crate::Cause;

/// Ends a sentence about a pod that only a person can let go.
pub(crate) const HOW_TO_FORCE: &str = "use kubectl drainwell force (the annotation drainwell.dev/force-remove)";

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
    /// The same, where `min-open` is more than 1.
    MinOpen {
        limit: u32,
    },
    Budget {
        name: String,
    },
    /// Its volume claims have not been read yet.
    Claims,
    /// The pods that could go in its place are being asked whether they are idle.
    Choice,
    /// Nor can it be drained from outside. `why` follows "its".
    NoSidecar {
        why: String,
    },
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
    /// Its check does not pass yet, and has not had the time that its work is expected to take.
    Finishing {
        detail: String,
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
    /// The zone budget has no room. `budget` is the key or the object that sets it.
    ZoneBudget {
        budget: String,
        why: String,
    },
    ZoneTurn {
        zone: String,
        gap: Duration,
    },
    /// A workload that comes earlier in the group has more than `size` pods. `is_asked` says that it is to shrink so far.
    GroupOrder {
        workload: String,
        size: u32,
        is_asked: bool,
    },
    Seal,
    Removal {
        cause: Cause,
    },
    /// It stays, and is closed only so that its check can be timed. `problem` is a hook that fails.
    Rehearsal {
        limit: Duration,
        problem: Option<String>,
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
            Self::LastOpen | Self::MinOpen { .. } => "last-open-pod",
            Self::Budget { .. } => "disruption-budget",
            Self::Claims => "claims",
            Self::Choice => "choice",
            Self::NoSidecar { .. } => "no-sidecar",
            Self::Missing => "missing",
            Self::Unreachable { .. } | Self::ReopenUnreachable { .. } => "unreachable",
            Self::Closing { .. } | Self::LongWrites { .. } => "closing",
            Self::Hook { .. } => "hook",
            Self::Delay { .. } => "delay",
            Self::Finishing { .. } | Self::Check { .. } => "drained-when",
            Self::ApplicationDown { .. } => "application-down",
            Self::HigherOrdinal { .. } => "higher-ordinal",
            Self::PodNotReady { .. } => "pod-not-ready",
            Self::ZoneNotWhole { .. } => "zone-not-whole",
            Self::ZoneBudget { .. } => "max-unavailable",
            Self::ZoneTurn { .. } => "group-gap",
            Self::GroupOrder { .. } => "group-order",
            Self::Seal => "seal",
            Self::Removal { .. } => "removal",
            Self::Rehearsal { .. } => "rehearsal",
            Self::Reopen => "reopen",
            Self::ReopenRefused { .. } => "on-cancel",
        }
    }

    /// Whether time alone will not end this wait.
    pub fn blocks(&self) -> bool {
        match self {
            Self::GroupOrder { is_asked, .. } => !is_asked,
            Self::LastOpen
            | Self::MinOpen { .. }
            | Self::Budget { .. }
            | Self::NoSidecar { .. }
            | Self::Missing
            | Self::Unreachable { .. }
            | Self::Hook { .. }
            | Self::Check { .. }
            | Self::ApplicationDown { .. }
            | Self::PodNotReady { .. }
            | Self::ZoneNotWhole { .. }
            | Self::ZoneBudget { .. }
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
            | Self::Finishing { .. }
            | Self::HigherOrdinal { .. }
            | Self::ZoneTurn { .. }
            | Self::Seal
            | Self::Removal { .. }
            | Self::Rehearsal { .. }
            | Self::Reopen => false,
        }
    }
}

/// Reads on from the pod's name: "ingester-4 waits out its 12h delay".
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid => write!(f, "is kept until the configuration is valid"),
            Self::Cancelled => write!(f, "is kept because the drain was cancelled"),
            Self::Slot { limit } => write!(f, "waits to be closed: {} is {limit}", keys::MAX_DRAINING),
            Self::LastOpen => {
                write!(f, "is the last open Ready pod; add a replica, set {} to 0, or {HOW_TO_FORCE}", keys::MIN_OPEN)
            }
            Self::MinOpen { limit } => {
                write!(f, "would leave fewer than {limit} open Ready pods; add a replica, or lower {}", keys::MIN_OPEN)
            }
            Self::Budget { name } => {
                write!(f, "waits for PodDisruptionBudget {name}, with closed pods counted as down")
            }
            Self::Claims => write!(f, "waits for its volume claims to be read"),
            Self::Choice => write!(f, "is closed next, unless another pod says that it is idle"),
            Self::NoSidecar { why } => {
                write!(
                    f,
                    "has no sidecar, and cannot be drained from outside: its {why}; to remove it anyway, {HOW_TO_FORCE}"
                )
            }
            Self::Missing => write!(
                f,
                "is not running but its volume may hold data; it is drained once it is back, \
                 or lower spec.replicas yourself to go on without it"
            ),
            Self::Unreachable { why } => {
                write!(f, "is unreachable or answers wrongly ({why}); to remove it undrained, {HOW_TO_FORCE}")
            }
            Self::Closing { in_flight: 0 } => write!(f, "is stopping its ingest"),
            Self::Closing { in_flight } => write!(f, "is stopping its ingest, with {in_flight} writes open"),
            Self::LongWrites { in_flight, oldest } => {
                let oldest = duration::format(*oldest);
                write!(f, "is stopping its ingest, with {in_flight} writes open, the oldest for over {oldest}")
            }
            Self::Hook { problem } => write!(f, "is retrying: {problem}"),
            Self::Delay { delay } => write!(f, "waits out its {} delay", duration::format(*delay)),
            Self::Finishing { detail } | Self::Check { detail } => {
                write!(f, "does not pass {} yet: {detail}", keys::DRAINED_WHEN)
            }
            Self::ApplicationDown { detail } => write!(
                f,
                "cannot drain while its application is down ({detail}), and its volume may hold data; \
                 mend the application, or to go on without a drain, {HOW_TO_FORCE}"
            ),
            Self::HigherOrdinal { pod } => write!(f, "can only go after {pod}"),
            Self::PodNotReady { pod } => write!(f, "cannot go yet: its controller waits for {pod} to be Ready"),
            Self::ZoneNotWhole { zone, why } => write!(f, "waits for zone {zone} to be whole: {why}"),
            Self::ZoneBudget { budget, why } => write!(f, "waits for room under {budget}: {why}"),
            Self::ZoneTurn { zone, gap } => {
                write!(f, "waits until {} after the removals in zone {zone}", duration::format(*gap))
            }
            Self::GroupOrder { workload, size, is_asked: true } => {
                write!(f, "waits for {workload} to shrink to {size} first")
            }
            Self::GroupOrder { workload, size, is_asked: false } => {
                write!(f, "waits for {workload}, whose {} is lower; scale that down to {size} too", keys::GROUP_ORDER)
            }
            Self::Seal => write!(f, "is being sealed"),
            Self::Removal { cause: Cause::Eviction } => write!(f, "is released and waits for the eviction's retry"),
            Self::Removal { cause: Cause::ScaleDown | Cause::Update } => {
                write!(f, "is released and waits to be deleted")
            }
            Self::Rehearsal { limit, problem } => {
                write!(f, "is closed for a rehearsal of {} at most", duration::format(*limit))?;
                problem.iter().try_for_each(|problem| write!(f, ", and is retrying: {problem}"))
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
