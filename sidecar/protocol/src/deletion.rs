//! The drain on deletion: its setting, what the coordinator says of a terminating pod, and the sidecar's report.

use serde::{Deserialize, Serialize};

/// The route that the application's `preStop` calls. It answers once the application may be stopped.
pub const WAIT_PATH: &str = "/wait-for-drain";

/// `delete-grace` and `delay`, as they were when the pod was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeleteGrace {
    /// 0 is off.
    pub limit_ms: u64,
    pub delay_ms: u64,
}

/// What the coordinator tells a pod that it has seen begin to terminate. Neither starts a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Terminating {
    /// It is released, or its application is down.
    NeedsNoDrain,
    /// So the sidecar's `preStop` is on its way, however busy the node is.
    NeedsDrain,
}

/// How a drain on deletion ended. It is the sidecar's termination message, so it reaches the pod's last status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeletionReport {
    /// What was not done. Absent if the pod was drained.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Unfinished>,
    /// In Unix seconds, on the node's clock.
    pub ended_at: u64,
    pub took_ms: u64,
    /// How long ingest had been stopped by then.
    pub elapsed_ms: u64,
    /// How much the `losses` counters rose.
    pub lost: u64,
    pub writes_cut: u64,
}

/// The part of a drain that is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unfinished {
    Writes,
    Hook,
    Delay,
    Check,
    /// Only `drained-when: exit` is left, which the sidecar cannot see for itself.
    Exit,
}

impl Unfinished {
    /// Completes "the drain ended before ...".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Writes => "its writes in flight had finished",
            Self::Hook => "its hooks had succeeded",
            Self::Delay => "its delay was over",
            Self::Check => "its drained-when passed",
            Self::Exit => "its application had exited",
        }
    }
}
