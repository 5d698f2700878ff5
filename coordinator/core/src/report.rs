//! What a plan says about a workload: its phase, and what each leaving pod waits for.

use std::time::Duration;

use crate::words::words;
use crate::{Cause, Problem, Time, Wait};

words! {
    Phase { Idle = "Idle", Draining = "Draining", Blocked = "Blocked", Cancelled = "Cancelled", Invalid = "Invalid" }
}

words! {
    /// How far a pod has come.
    Stage {
        Open = "open",
        Closing = "closing",
        Draining = "draining",
        Sealed = "sealed",
        Released = "released",
        Reopening = "reopening",
        Missing = "missing",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub phase: Phase,
    pub reason: String,
    /// The name of the Drain whose cancel holds the workload: its own, or another zone's.
    pub cancelled_by: Option<String>,
    pub wanted: u32,
    pub current: u32,
    /// How many of those have no sidecar, although the workload asks for one or has keys.
    pub without_sidecar: u32,
    pub pods: Vec<PodReport>,
    pub problems: Vec<Problem>,
    /// What the pods have shown to be wrong with their hooks or their check.
    pub warnings: Vec<String>,
    /// Something keeps overwriting the declared size.
    pub conflict: Option<String>,
    /// The workload's own controller is stuck on a known fault, as Argo is when it leaves its stable ReplicaSet short.
    pub stable_short: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodReport {
    pub name: String,
    pub uid: String,
    /// `None` while the pod rehearses or is being reopened.
    pub cause: Option<Cause>,
    pub stage: Stage,
    pub wait: Wait,
    /// Unix seconds on the pod's own clock.
    pub prepared_at: Option<u64>,
    pub delay: Duration,
    /// When the delay ends, on the coordinator's clock.
    pub due: Option<Time>,
    /// The present value of its drained check.
    pub check: Option<String>,
}
