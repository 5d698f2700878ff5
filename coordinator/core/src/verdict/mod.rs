//! The webhooks' answers. Each refusal names the object, the cause and what to do.

mod eviction;
mod gate;
mod lowering;
mod only_coordinator;
mod undo;

pub use eviction::{Eviction, eviction};
pub use gate::{Deletion, Owner, gate};
pub use lowering::{Lowering, lowering, raising, removed_by};
pub use only_coordinator::RecentEvictions;
pub use undo::{changed_policy, opting_out, undo_warning};

pub use crate::deprecated::verdict::*;
use crate::{Lifecycle, Pod, Problem, Release, Workload};

/// The pod cannot take writes any more, or never could, or it has been let go.
fn is_free(pod: &Pod) -> bool {
    pod.life != Lifecycle::Scheduled || pod.release().is_some()
}

fn invalid(workload: &Workload, problem: &Problem) -> String {
    format!("{} is invalid: {problem}", workload.title())
}

/// How a pod that has just gone, or begun to, went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Released(Release),
    /// It was drained, but its application threw something away meanwhile.
    Lossy,
    /// It was leaving, and something outside the promise took it before its drain was over.
    Vanished,
    Ordinary,
}

/// `was_leaving` says that the last plan had the pod waiting for a drain.
pub fn exit(pod: &Pod, workload: &Workload, was_leaving: bool) -> Exit {
    let comes_back = !pod.claims.is_empty() && workload.controller().updates_in_place(pod);
    match exit_without_workload(pod, was_leaving) {
        Exit::Vanished if comes_back => Exit::Ordinary,
        exit => exit,
    }
}

/// The same for a pod whose workload went first, so that nothing will bring it back.
pub fn exit_without_workload(pod: &Pod, was_leaving: bool) -> Exit {
    match pod.release() {
        Some(Release::Drained) if pod.marks.lost > 0 || pod.marks.writes_cut > 0 => Exit::Lossy,
        Some(release) => Exit::Released(release),
        None if (was_leaving || pod.marks.is_leaving()) && pod.started => Exit::Vanished,
        None => Exit::Ordinary,
    }
}
