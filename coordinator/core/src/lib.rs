//! Every decision that Drainwell makes, as pure functions of a snapshot and the time.
//!
//! - [`config`] reads Drainwell's keys into a [`Policy`], and [`compat`] adds what rollout-operator's keys say.
//! - [`workloads`] knows how each kind's controller behaves: which pods are surplus, and in what order they can go.
//! - [`plan()`] takes a [`Workload`] snapshot and returns the [`Step`]s to take next, with a [`Report`] for the status.
//! - `end` judges how each pod ended.
//! - [`verdict`] answers the webhooks.

pub mod compat;
pub mod config;
mod departure;
mod end;
mod history;
pub mod keys;
mod plan;
mod pod;
mod report;
mod size;
mod snapshot;
mod step;
mod time;
pub mod verdict;
mod wait;
mod words;
pub mod workloads;
mod zone_budget;

#[cfg(test)]
mod tests;

pub use config::{OptIn, Policy, Size, Source, WorkloadConfig};
pub use drainwell_protocol::settings::Problem;
pub use end::{End, EndCause, Outcome, PodRef, Roster};
pub use history::{History, SavedDrain, Shortfall};
pub use plan::{Plan, may_have_pods_ahead_of_their_owner, plan};
pub use pod::{
    Application, Cause, ContainerState, DrainAnnotations, EVICTION_LAPSE, Ending, Endpoint, EvictionDetails, Ingest,
    LastCall, LastStatus, Lifecycle, ObservedContainer, Placement, Pod, PodDeletion, PodHooks, PodRehearsal, Release,
    Requester,
};
pub use report::{Phase, PodReport, Report, Stage};
pub use snapshot::{DisruptionBudget, Drain, ObjectVersion, Scale, VolumeClaim, VolumeClaims, Workload};
pub use step::{Change, DrainEdit, Step};
pub use time::{Time, backoff};
pub use wait::Wait;
pub use workloads::{Kind, OtherOwner, PodLayout, ReplicaSet, Rollout, StatefulSet};
pub use zone_budget::ZoneBudget;
