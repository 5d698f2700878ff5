//! What the coordinator and the sidecar tell each other about hooks and checks.

use serde::{Deserialize, Serialize};

use crate::deletion::Terminating;

/// What the coordinator signs beside its claims.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookRequest {
    /// The pod is to stay, so `on-start` may run. Any call without this stops further tries.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub start: bool,
    /// Read the check once, now, and say whether the pod is idle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ask_idle: bool,
    /// How the application ended, if it is not running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    /// The check that the workload's template has now, for a pod whose own has never worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<String>,
    /// The pod has begun to terminate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating: Option<Terminating>,
    /// The grace period that its remover gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_ms: Option<u64>,
    /// How long its node has left, if that is about to be taken away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ends_in_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    /// With the exit code 0.
    Clean,
    Failed,
}

/// What the sidecar says of its hooks and check, beyond the state of the drain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookStatus {
    /// `on-start` has not succeeded yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    /// How the latest try of `on-start` failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_problem: Option<String>,
    /// Present until the pod's own check has given a known result.
    #[serde(rename = "trial", skip_serializing_if = "Option::is_none")]
    pub unproven_check: Option<UnprovenCheck>,
    /// Whether the check passed just now, leaving out `for` and `unchanged`. Only in the answer to that question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<bool>,
    /// How much the `losses` counters have risen during this drain.
    #[serde(skip_serializing_if = "is_zero")]
    pub lost: u64,
}

/// A check that has never given a known result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnprovenCheck {
    /// What the latest try lacked.
    pub missing: String,
    /// The latest correction that the sidecar was sent, or else the pod's own check, as [`super::Entries`] prints it.
    pub check: String,
    /// Whether the pod is judged by a correction.
    pub corrected: bool,
    /// Why this pod cannot use the latest correction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

impl HookRequest {
    /// Whether a token has room for this check. Only one that is nearly as long as a setting may be can fail to fit.
    pub fn can_carry(correction: &str) -> bool {
        serde_json::Value::from(correction).to_string().len() <= 10_000
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl HookStatus {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(number: &u64) -> bool {
    *number == 0
}
