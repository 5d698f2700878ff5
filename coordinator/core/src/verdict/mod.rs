//! The webhooks' answers. Each refusal names the object, the cause and what to do.

mod eviction;
mod exit;
mod gate;
mod lowering;
mod only_coordinator;
mod undo;
mod zone_budget;

pub use eviction::{Eviction, eviction};
pub use exit::{Exit, exit, exit_without_workload};
pub use gate::{Deletion, Owner, gate};
pub use lowering::{Lowering, lowering, raising, removed_by};
pub use only_coordinator::RecentEvictions;
pub use undo::{changed_policy, opting_out, undo_warning};
pub use zone_budget::{ZoneRoom, needs_zone_room, zone_room};

use crate::{Lifecycle, Pod, Problem, Workload};

/// The pod cannot take writes any more, or never could, or it has been let go.
fn is_free(pod: &Pod) -> bool {
    pod.lifecycle != Lifecycle::Scheduled || pod.release().is_some()
}

fn invalid(workload: &Workload, problem: &Problem) -> String {
    format!("{} is invalid: {problem}", workload.title())
}
