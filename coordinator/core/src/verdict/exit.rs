//! The outcome of a pod that has gone. "Drained" is said only where it is known.

use drainwell_protocol::deletion::{DeletionReport, Unfinished};
use drainwell_protocol::hooks;

use crate::time::millis;
use crate::{Pod, Release, Workload};

/// How a pod that has just gone, or begun to, went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Released(Release),
    /// It was drained, but its application threw something away meanwhile.
    Lossy,
    /// It was deleted unreleased, and drained within its grace period.
    DrainedOnDeletion,
    /// The same, but its application threw something away, or its sidecar cut writes.
    LossyOnDeletion {
        lost: u64,
        writes_cut: u64,
    },
    /// It was deleted unreleased, and its application was stopped with this part of the drain still to come.
    OutOfTime(Unfinished),
    /// A drain was due, and something took the pod without one.
    Vanished,
    Ordinary,
}

/// `was_leaving` says that a drain was due when the pod stopped being active.
pub fn exit(pod: &Pod, workload: &Workload, was_leaving: bool) -> Exit {
    let comes_back = !pod.claims.is_empty() && workload.controller().updates_in_place(pod);
    // The sidecar knows only the delay that its pod was created with.
    let is_early = pod.deletion.report.is_some_and(|report| report.elapsed_ms < millis(workload.policy_of(pod).delay));
    match exit_without_workload(pod, was_leaving) {
        Exit::Vanished if comes_back => Exit::Ordinary,
        Exit::DrainedOnDeletion if is_early => Exit::OutOfTime(Unfinished::Delay),
        exit => exit,
    }
}

/// The same for a pod whose workload went first, so that nothing will bring it back.
pub fn exit_without_workload(pod: &Pod, was_leaving: bool) -> Exit {
    let was_draining = pod.is_draining_to_leave() && !pod.has_only_zone_room();
    let was_deleted_at_work = pod.is_due_a_drain_on_deletion() || pod.was_stopped_by_its_deletion();
    let was_due = was_leaving || was_draining || was_deleted_at_work;
    match (pod.release_from_draining(), pod.deletion.report.and_then(|report| on_deletion(pod, report))) {
        (Some(Release::Drained), _) if pod.annotations.lost > 0 || pod.annotations.writes_cut > 0 => Exit::Lossy,
        (Some(release), _) => Exit::Released(release),
        (None, _) if pod.completed => Exit::Ordinary,
        (None, Some(exit)) => exit,
        (None, None) if was_due && pod.started => Exit::Vanished,
        (None, None) => Exit::Ordinary,
    }
}

/// `None` if the report says nothing about the application, because that had stopped.
fn on_deletion(pod: &Pod, report: DeletionReport) -> Option<Exit> {
    let began_at = report.ended_at.saturating_sub(report.took_ms / 1000);
    let (lost, writes_cut) = (report.lost, report.writes_cut.max(pod.annotations.writes_cut));
    let drained =
        if lost > 0 || writes_cut > 0 { Exit::LossyOnDeletion { lost, writes_cut } } else { Exit::DrainedOnDeletion };
    let stopped_first_at = pod.deletion.application_ended_at.filter(|&at| at < report.ended_at);
    match (report.unfinished, stopped_first_at) {
        (None, None) => Some(drained),
        (Some(Unfinished::Exit), Some(_)) if pod.hooks.exit == Some(hooks::Exit::Clean) => Some(drained),
        (None, Some(_)) => None,
        (Some(_), Some(at)) if at <= began_at => None,
        (Some(unfinished), _) => Some(Exit::OutOfTime(unfinished)),
    }
}
