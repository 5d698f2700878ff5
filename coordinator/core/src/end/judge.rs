//! Judges a pod's end.
//!
//! - A good outcome needs evidence: a release that still stands, the sidecar's report, or that nothing was owed.
//! - Whatever has no such evidence is a possible loss, and warns.
//! - What the leader saw before the end is never needed, so any leader comes to the same judgement, or to `unknown`.

use std::time::Duration;

use drainwell_protocol::deletion::{DeletionReport, Unfinished};
use drainwell_protocol::hooks::Exit;
use drainwell_protocol::keys;

use super::owed::{Owed, owed};
use super::{End, Outcome, PodRef};
use crate::time::millis;
use crate::{Ending, Endpoint, LastStatus, Pod, Release, Time, Workload};

const MAY_BE_LOST: &str = "what it still held may be lost";

#[derive(Clone, Copy)]
pub(crate) enum Ended<'a> {
    Seen(&'a Pod),
    /// The roster has it, and no watch of this replica ever brought it.
    Unseen(PodRef<'a>),
}

impl<'a> Ended<'a> {
    pub fn id(self) -> PodRef<'a> {
        match self {
            Self::Seen(pod) => PodRef::of(pod),
            Self::Unseen(id) => id,
        }
    }

    pub(super) fn last_seen(self) -> Option<&'a Pod> {
        if let Self::Seen(pod) = self { Some(pod) } else { None }
    }

    /// Of two pods with the same name.
    pub(super) fn is_before(self, other: &Pod) -> bool {
        self.last_seen().is_none_or(|pod| pod.uid() != other.uid() && pod.created <= other.created)
    }
}

/// What shows whether a pod held anything when it ended.
enum Evidence {
    /// It was drained, in a way that gives this outcome if nothing was lost meanwhile.
    Drained(Outcome),
    /// It held nothing, for the reason that this outcome gives.
    HeldNothing(Outcome),
    Forced,
    Completed,
    /// Its sidecar began a drain on deletion, and did not get past this.
    Unfinished(Unfinished),
    /// It was seen to end, with none of the above.
    Undrained,
    Missed,
}

/// `None` while it depends on whether the pod comes back to its claims. `size` is the one that is asked for.
pub(crate) fn judge(ended: Ended, workload: &Workload, size: u32, now: Time) -> Option<End> {
    let pod = ended.last_seen();
    let (owed, cause) = owed(ended, workload, size);
    let evidence = pod.map_or(Evidence::Missed, |pod| evidence(pod, workload));
    let (outcome, message) = match (evidence, owed) {
        (Evidence::Drained(good) | Evidence::HeldNothing(good), _) => match pod.and_then(|pod| losses(pod, good)) {
            Some(what) => (Outcome::Lossy, format!("has gone, and during its drain {what}")),
            None => (good, describe_good(good).to_owned()),
        },
        (Evidence::Forced, _) => {
            let by = pod.map(forced_by).unwrap_or_default();
            (Outcome::Forced, format!("was forced to go undrained by {by}; {MAY_BE_LOST}"))
        }
        (Evidence::Completed, _) => (Outcome::Other, "ended by itself".to_owned()),
        (_, Owed::NothingIfItComesBack) => return None,
        (_, Owed::Nothing) => {
            let is_exempt = pod.is_some_and(|pod| pod.release() == Some(Release::Exempt));
            (
                if is_exempt { Outcome::Exempt } else { Outcome::Other },
                format!("needed no drain under {}", keys::DRAIN_ON),
            )
        }
        (Evidence::Unfinished(part), Owed::Drain) => {
            (Outcome::OutOfTime, format!("was deleted, and stopped before {}; {MAY_BE_LOST}", part.describe()))
        }
        (Evidence::Undrained, Owed::Drain) => {
            (Outcome::Vanished, format!("went away before its drain was over; {MAY_BE_LOST}"))
        }
        (Evidence::Missed, Owed::Drain) => {
            (Outcome::Unknown, format!("went away while no coordinator was watching; {MAY_BE_LOST}"))
        }
    };
    let id = ended.id();
    let end = End {
        pod: id.name(),
        tag: id.tag.to_owned(),
        at: now,
        cause,
        outcome,
        message,
        took: None,
        check: None,
        forced_by: None,
        connections_moved: 0,
        is_unseen: true,
    };
    Some(match pod {
        Some(pod) => with_details(end, pod),
        None => end,
    })
}

fn evidence(pod: &Pod, workload: &Workload) -> Evidence {
    let drained = if pod.endpoint == Endpoint::Adopted { Outcome::Ungated } else { Outcome::Drained };
    if pod.deletion.ending == Ending::Missed {
        // Only the coordinator reopens a sealed pod. Nothing else that was so before the end need have stayed so.
        let is_final = !pod.is_active() || pod.current_status().is_some() && pod.seal_has_begun();
        return match pod.release() {
            Some(Release::Drained) if is_final && !pod.is_stopped_by_hooks_alone => Evidence::Drained(drained),
            Some(Release::Forced) => Evidence::Forced,
            _ => Evidence::Missed,
        };
    }
    let held_for_ms = pod.last_status().and_then(|status| status.report.as_ref()).map_or(0, |report| report.took_ms);
    let others_were_hurried =
        pod.has_only_other_containers_to_drain() && held_for_ms < millis(workload.policy_of(pod).delay);
    match pod.release() {
        Some(Release::Drained) => Evidence::Drained(drained),
        Some(Release::Empty) | None if others_were_hurried && !pod.completed => Evidence::Unfinished(Unfinished::Delay),
        Some(Release::Forced) => Evidence::Forced,
        Some(Release::NeverStarted) => Evidence::HeldNothing(Outcome::NeverStarted),
        Some(Release::Empty) => Evidence::HeldNothing(Outcome::Empty),
        Some(Release::NoWrites) => Evidence::HeldNothing(Outcome::NoWrites),
        _ if !pod.started => Evidence::HeldNothing(Outcome::NeverStarted),
        _ if pod.completed => Evidence::Completed,
        _ if pod.deletion.was_down && pod.no_writable_volume => Evidence::HeldNothing(Outcome::Empty),
        Some(Release::Exempt | Release::ZoneRoom) | None => match pod.last_status() {
            Some(status @ LastStatus { report: Some(report), .. }) => on_deletion(pod, workload, status, report),
            _ if pod.annotations.force.is_some() => Evidence::Forced,
            _ => Evidence::Undrained,
        },
    }
}

/// The sidecar cannot see whether the containers were still running, nor what has changed since the pod was created.
fn on_deletion(pod: &Pod, workload: &Workload, status: &LastStatus, report: &DeletionReport) -> Evidence {
    let began_at = report.ended_at.saturating_sub(report.took_ms.div_ceil(1000));
    let application_stopped_at = status.application_stopped_at.filter(|&at| at < report.ended_at);
    let has_exited = application_stopped_at.is_some() && pod.hooks.exit == Some(Exit::Clean);
    let another_stopped = status.others_stopped_at.iter().any(|at| (began_at..report.ended_at).contains(at));
    // The kubelet's times are in whole seconds, so they would not show a SIGTERM just before the end.
    let ran_over = report.took_ms > 0 && report.took_ms + 1000 > millis(pod.deletion.grace_period);
    match report.unfinished {
        _ if pod.deletion.was_down && pod.hooks.exit != Some(Exit::Clean) => Evidence::Undrained,
        None | Some(Unfinished::Exit) if has_exited => Evidence::Drained(Outcome::DrainedOnDeletion),
        Some(part) => Evidence::Unfinished(part),
        None if application_stopped_at.is_some() || another_stopped => Evidence::Undrained,
        None if pod.is_stopped_by_hooks_alone && pod.has_restarted_since_marked() => Evidence::Undrained,
        None if ran_over || report.elapsed_ms < millis(workload.policy_of(pod).delay) => {
            Evidence::Unfinished(Unfinished::Delay)
        }
        None => Evidence::Drained(Outcome::DrainedOnDeletion),
    }
}

/// What went wrong in a drain that would otherwise have this outcome.
fn losses(pod: &Pod, good: Outcome) -> Option<String> {
    let (annotations, status) = (&pod.annotations, pod.last_status());
    let report = status.and_then(|status| status.report.as_ref());
    let lost = annotations.lost.max(report.map_or(0, |report| report.lost));
    let cut = annotations.writes_cut.max(report.map_or(0, |report| report.writes_cut));
    let crashed = match (good, pod.release()) {
        // The kubelet may tell of a crash only after the release. An exit without an error may be `on-seal`'s doing.
        (Outcome::Drained | Outcome::Ungated, _) if status.is_some_and(|it| it.restarted_after_error) => {
            pod.has_crashed_in_its_drain(false)
        }
        (_, Some(_)) => annotations.crashed,
        (_, None) => pod.has_crashed_in_its_drain(pod.deletion.was_down),
    };
    let losses = [
        (lost > 0).then(|| format!("its losses counter rose by {lost}")),
        (cut > 0).then(|| format!("{cut} writes in flight were cut")),
        crashed.then(|| "its application crashed, so what it held in memory may be lost".to_owned()),
    ];
    losses.into_iter().flatten().reduce(|all, next| format!("{all}, and {next}"))
}

fn describe_good(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Drained => "was drained",
        Outcome::Ungated => {
            "had no sidecar, and was drained from outside; a write that reached it on an old connection after that may be lost"
        }
        Outcome::DrainedOnDeletion => "was deleted, and drained before it was stopped",
        _ => "held nothing",
    }
}

fn with_details(end: End, pod: &Pod) -> End {
    let (annotations, status) = (&pod.annotations, pod.status());
    let report = pod.last_status().and_then(|status| status.report.as_ref());
    let closed_for = annotations.since.zip(pod.deletion.seen_at).map(|(since, deleted)| deleted.since(since));
    let took = [closed_for.filter(|_| annotations.is_leaving()), report.map(|it| Duration::from_millis(it.took_ms))];
    let moved = [report.map(|it| it.connections_moved), status.map(|it| it.connections_moved)];
    End {
        at: pod.deletion.deleted_at.or(pod.deletion.seen_at).unwrap_or(end.at),
        took: took.into_iter().flatten().reduce(Duration::saturating_add),
        check: report.and_then(|report| report.check.clone()).or_else(|| Some(status?.check.as_ref()?.detail.clone())),
        forced_by: (end.outcome == Outcome::Forced).then(|| forced_by(pod)),
        connections_moved: moved.into_iter().flatten().fold(annotations.connections_moved, u64::max),
        is_unseen: false,
        ..end
    }
}

fn forced_by(pod: &Pod) -> String {
    match &pod.annotations.force {
        Some(reason) => format!("{}: {reason:?}", pod.deletion.forced_by.as_deref().unwrap_or("somebody")),
        None => keys::FORCE_AFTER.to_owned(),
    }
}
