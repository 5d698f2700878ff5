//! The webhooks' answers. Each refusal names the object, the cause and what to do.

mod daemon_set;
mod eviction;
mod gate;
mod lowering;
mod only_coordinator;
mod undo;

pub use daemon_set::{Replacement, replacement};
pub use eviction::{Eviction, Zones, eviction};
pub use gate::{Deletion, Owner, gate};
pub use lowering::{Lowering, lowering, raising};
pub use only_coordinator::RecentEvictions;
pub use undo::{changed_policy, opting_out, undo_warning};

use crate::{Lifecycle, Pod, Problem, Workload};

/// The pod cannot take writes any more, or never could, or it has been let go.
fn is_free(pod: &Pod) -> bool {
    pod.lifecycle != Lifecycle::Scheduled || pod.release().is_some()
}

fn invalid(workload: &Workload, problem: &Problem) -> String {
    format!("{} is invalid: {problem}", workload.title())
}
