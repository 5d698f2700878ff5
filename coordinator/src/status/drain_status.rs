//! Turns a plan's report into the Drain's status.

use std::time::Duration;

use drainwell_core::{Drain, End, Phase, Plan, PodReport, Report, Step, Time};
use drainwell_protocol::token::Action;

use crate::clock;
use crate::drain::{Condition, DrainStatus, LEAVING_LIMIT, Leaving, REMOVED_LIMIT, Removed};

/// The most bytes of a reason or a condition's message.
const TEXT_LIMIT: usize = 2048;
/// The same for each text in the record of an end.
const RECORD_TEXT_LIMIT: usize = 300;
/// The conditions that are bad news when true.
pub(super) const ALARMS: [&str; 3] = ["Conflict", "StableShort", "Warning"];

/// Holds nothing that changes merely with time, so that a quiet drain writes nothing.
pub fn of(
    plan: &Plan,
    drain: &Drain,
    selector: &str,
    warnings: &[String],
    old: &DrainStatus,
    unrecorded: &[Removed],
    now: Time,
) -> DrainStatus {
    let (report, history) = (&plan.report, plan.history);
    let problems: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    let joined = |texts: &[String]| (!texts.is_empty()).then(|| texts.join("; "));
    let alarms = [report.conflict.clone(), report.stable_short.clone(), joined(&[warnings, &report.warnings].concat())];
    let valid =
        ("Valid", problems.is_empty(), if problems.is_empty() { "Valid" } else { "Invalid" }, joined(&problems));
    let alarms = ALARMS
        .into_iter()
        .zip(alarms)
        .map(|(kind, text)| (kind, text.is_some(), if text.is_some() { kind } else { "None" }, text));
    let conditions = [valid].into_iter().chain(alarms).map(|(kind, holds, reason, message)| {
        let status = if holds { "True" } else { "False" };
        let unchanged = old.conditions.iter().find(|old| old.r#type == kind && old.status == status);
        Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: cut(&message.unwrap_or_default()),
            last_transition_time: unchanged
                .map_or_else(|| clock::format(clock::whole(now)), |old| old.last_transition_time.clone()),
        }
    });
    let too_many = (old.removed.len() + unrecorded.len()).saturating_sub(REMOVED_LIMIT);
    let awaits_delay = report.pods.iter().filter(|pod| pod.due.is_some_and(|due| now < due));
    DrainStatus {
        phase: report.phase.as_str().to_owned(),
        reason: cut(&report.reason),
        cancelled_by: report.cancelled_by.clone(),
        wanted: signed(report.wanted),
        current: signed(report.current),
        without_sidecar: signed(report.without_sidecar),
        next_removal: awaits_delay.filter_map(due_at).min().map(clock::format),
        replicas: signed(drain.replicas),
        selector: selector.to_owned(),
        leaving: report.pods.iter().take(LEAVING_LIMIT).map(leaving).collect(),
        removed: old.removed.iter().chain(unrecorded).skip(too_many).cloned().collect(),
        pods: plan.roster.0.clone(),
        keys: plan.keys.clone(),
        coordinator: old.coordinator.clone(),
        applied: history.applied.map(signed),
        peak: history.peak.map(signed),
        sized_generation: history.generation,
        applied_holds: history.holds,
        overwrites: signed(history.overwrites),
        overwritten_at: history.overwritten_at.map(clock::format),
        turn_until: old.turn_until.clone(),
        conditions: conditions.collect(),
    }
}

fn leaving(pod: &PodReport) -> Leaving {
    let check = pod
        .check
        .as_ref()
        .filter(|_| !is_failing_check(pod.wait.word()))
        .map(|check| format!("; drained-when: {check}"));
    Leaving {
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        cause: pod.cause.map(|cause| cause.as_str().to_owned()),
        state: pod.stage.as_str().to_owned(),
        waiting_for: pod.wait.word().to_owned(),
        message: format!("{}{}", pod.wait, check.unwrap_or_default()),
        prepared_at: pod.prepared_at.map(|seconds| clock::format(Time::from_secs(seconds))),
        due_at: due_at(pod).map(clock::format),
    }
}

fn is_failing_check(waiting_for: &str) -> bool {
    matches!(waiting_for, "drained-when" | "application-down")
}

fn due_at(pod: &PodReport) -> Option<Time> {
    pod.prepared_at.map(|seconds| clock::whole(Time::from_secs(seconds) + pod.delay))
}

/// The message of an alarm that is raised.
pub(super) fn alarm<'a>(status: &'a DrainStatus, kind: &str) -> Option<&'a str> {
    let raised = status.conditions.iter().find(|condition| condition.r#type == kind && condition.status == "True");
    raised.map(|condition| condition.message.as_str())
}

/// Shows a step that keeps failing, such as a scale that a quota or another webhook refuses.
pub fn show_failure(report: &mut Report, step: &str, error: &str) {
    if report.phase != Phase::Invalid {
        (report.phase, report.reason) = (Phase::Blocked, format!("the step {step} keeps failing: {error}"));
    }
}

/// The record of an end.
pub fn removed(end: &End) -> Removed {
    let short = |text: &String| text[..text.floor_char_boundary(RECORD_TEXT_LIMIT)].to_owned();
    Removed {
        pod: end.pod.clone(),
        tag: end.tag.clone(),
        time: clock::format(clock::whole(end.at)),
        cause: end.cause.as_str().to_owned(),
        outcome: end.outcome.as_str().to_owned(),
        message: end.outcome.may_be_a_loss().then(|| short(&end.message)),
        took_seconds: end.took.and_then(|took| (took + Duration::from_millis(500)).as_secs().try_into().ok()),
        check: end.check.as_ref().map(short),
        forced_by: end.forced_by.as_ref().map(short),
        connections_moved: end.connections_moved.try_into().ok().filter(|moved| *moved > 0),
    }
}

pub fn step_name(step: &Step) -> &'static str {
    match step {
        Step::Mark { .. } | Step::Rehearsal { .. } => "mark-pod",
        Step::Call { claims, .. } => match claims.action {
            Action::Status => "poll",
            Action::Prepare => "prepare",
            Action::Seal => "seal",
            Action::Cancel => "cancel",
        },
        Step::Notify { .. } => "notify",
        Step::Report(_) => "report",
        Step::Rekey { .. } => "rekey",
        Step::Delete { .. } => "delete-pod",
        Step::Scale { .. } => "scale",
        Step::ReadClaims { .. } => "read-claims",
        Step::Disown { .. } => "keep-claim",
        Step::CreateDrain { .. } | Step::RestoreDrain { .. } | Step::EditDrain { .. } => "write-drain",
        Step::WriteBack { .. } => "write-back",
        Step::NoteDownscale { .. } | Step::FinishUpdate { .. } => "write-workload",
        Step::NudgeStatefulSet { .. } | Step::NudgeReplicaSet { .. } => "nudge",
        Step::ResizeStable { .. } => "resize-stable",
    }
}

fn signed(count: u32) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_LIMIT)].to_owned()
}
