//! The drain on deletion: what a pod is owed, what the coordinator says of a terminating pod, and the sidecar's report.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::held::HeldContainer;

/// The route that a container's `preStop` calls, as `/wait-for-drain/CONTAINER`. It answers once that may be stopped.
pub const WAIT_PATH: &str = "/wait-for-drain";

/// As it was when the pod was created.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeletionSpec {
    /// `delete-grace`. Zero is off.
    pub grace: Duration,
    pub delay: Duration,
    pub when: OnDeletion,
    /// The grace period that the pod had without Drainwell. The drain never takes any of it.
    pub own_grace: Duration,
    /// The containers that wait for the drain, with the application first.
    pub containers: Vec<HeldContainer>,
}

impl DeletionSpec {
    pub fn is_on(&self) -> bool {
        !self.grace.is_zero()
    }

    /// How long writes keep passing before the drain begins: the application's own sleep, which is for load balancers.
    pub fn linger(&self) -> Duration {
        self.containers.first().map_or(Duration::ZERO, HeldContainer::sleep)
    }

    /// The longest that the application is kept from its SIGTERM. The injector adds this to the pod's grace period.
    pub fn longest_hold(&self) -> Duration {
        self.linger().saturating_add(self.grace)
    }
}

/// Whether a deleted pod drains. A pod that comes back to its data need not, and only the coordinator can tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDeletion {
    /// At once.
    #[default]
    Always,
    /// It waits for the coordinator's word, and drains if none comes.
    UnlessTold,
    /// It waits for the coordinator's word, and goes if none comes.
    IfTold,
}

impl OnDeletion {
    const WORDS: [(Self, &str); 3] =
        [(Self::Always, "always"), (Self::UnlessTold, "unless-told"), (Self::IfTold, "if-told")];
}

impl FromStr for OnDeletion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::WORDS.into_iter().find(|(_, word)| *word == text);
        found.map(|(when, _)| when).ok_or_else(|| "write always, unless-told or if-told".to_owned())
    }
}

impl fmt::Display for OnDeletion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::WORDS[*self as usize].1)
    }
}

/// The coordinator's word on a pod that it has seen begin to terminate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Terminating {
    /// It is released, holds nothing, or comes back to its data.
    NeedsNoDrain,
    NeedsDrain,
}

/// How a drain on deletion ended. It is the sidecar's termination message, so it reaches the pod's last status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// How many connections `connections: move` ended.
    #[serde(default)]
    pub connections_moved: u64,
    /// The last values of `drained-when`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

/// The part of a drain that is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unfinished {
    /// All of it: the remover gave no more than the application's own grace period.
    Start,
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
            Self::Start => "its drain could begin, since it was given no more than its application's own grace period",
            Self::Writes => "its writes in flight had finished",
            Self::Hook => "its hooks had succeeded",
            Self::Delay => "its delay was over",
            Self::Check => "its drained-when passed",
            Self::Exit => "its application had exited",
        }
    }
}
