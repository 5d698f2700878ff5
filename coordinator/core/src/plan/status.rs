//! Sums the decisions up for the Drain's status. This comes last, and no decision reads it.

use std::time::Duration;

use drainwell_protocol::status::State;

use super::actions::Actions;
use super::context::{Cancel, Context};
use super::pod::{Decision, Direction, delay_ends};
use super::volumes::AwaitedPod;
use crate::size::count;
use crate::{Cause, Endpoint, History, Phase, Pod, PodReport, Report, Stage, Time, Wait};

/// An evicter that still waits has had its refusal noted again by then.
const REFUSAL_SHOWN: Duration = Duration::from_secs(30);

/// `scale_wait` is why the size is not lowered yet, where no pod's wait says so.
pub(super) fn report(
    context: Context,
    decisions: &[Decision],
    missing: &[AwaitedPod],
    scale_wait: Option<&Wait>,
) -> Report {
    let Context { workload, desired, .. } = context;
    let pods: Vec<_> = missing.iter().map(missing_pod).chain(decisions.iter().filter_map(pod_report)).collect();
    let (phase, reason) = phase(context, &pods, scale_wait);
    let cancelled_by = match context.group.cancel {
        Cancel::Recorded(zone) => Some(zone.drain_name()),
        Cancel::None | Cancel::ByHand => None,
    };
    Report {
        phase,
        reason,
        cancelled_by,
        wanted: desired.requested_size.or(workload.replicas),
        current: count(workload.active()),
        without_sidecar: count(
            workload.active().filter(|pod| matches!(pod.endpoint, Endpoint::Adopted | Endpoint::Missing)),
        ),
        pods,
        problems: desired.problems.clone(),
        warnings: super::hooks::warnings(context),
        conflict: conflict(desired.history),
        stable_short: super::repair::confirmed_stall(context).map(|stall| stall.message),
    }
}

fn phase(context: Context, pods: &[PodReport], scale_wait: Option<&Wait>) -> (Phase, String) {
    let Context { desired, group, .. } = context;
    let describe = |pod: &PodReport| format!("{} {}", pod.name, pod.wait);
    if let Some(problem) = desired.problems.first() {
        return (Phase::Invalid, problem.to_string());
    }
    if let Some(pod) = pods.iter().find(|pod| pod.wait.blocks()) {
        return (Phase::Blocked, describe(pod));
    }
    if let Cancel::Recorded(zone) = group.cancel {
        let name = zone.name();
        return (
            Phase::Cancelled,
            format!(
                "the drain of {name} was cancelled; to go on, use kubectl drainwell resume (or clear spec.cancelled)"
            ),
        );
    }
    if let Some(obstacle) = &desired.scale_down_obstacle {
        return (Phase::Blocked, obstacle.clone());
    }
    if let Some(reason) = super::shortfall::reason(context) {
        return (Phase::Blocked, reason);
    }
    // A pod that waits for something of its own says more than one that waits for other pods.
    let says_little = |wait: &Wait| matches!(wait, Wait::HigherOrdinal { .. } | Wait::Slot { .. } | Wait::Reopen);
    if let Some(pod) = pods.iter().find(|pod| !says_little(&pod.wait)).or(pods.first()) {
        return (Phase::Draining, describe(pod));
    }
    match scale_wait {
        Some(wait) if wait.blocks() => (Phase::Blocked, format!("the scale-down {wait}")),
        Some(wait) => (Phase::Draining, format!("the scale-down {wait}")),
        None if desired.is_to_shrink() => (Phase::Draining, "the size is being lowered".to_owned()),
        None => other_refusal(context).map_or((Phase::Idle, String::new()), |reason| (Phase::Blocked, reason)),
    }
}

/// Why the webhooks refuse a pod that is not departing.
fn other_refusal(context: Context) -> Option<String> {
    let Context { workload, desired, .. } = context;
    let size = desired.size.or(workload.replicas);
    if size > workload.replicas && desired.history.paused_until(context.now).is_some() {
        return Some(format!(
            "spec.replicas is {}, and the pods are kept for the declared size of {size}",
            workload.replicas
        ));
    }
    refused_evictions(context).next().map(|(_, why)| why.to_owned())
}

/// Each refusal that is still shown, and until when.
fn refused_evictions(context: Context<'_>) -> impl Iterator<Item = (Time, &str)> {
    let refusals = context.workload.active().filter_map(|pod| pod.eviction_refused.as_ref());
    let is_recent = move |at: Time| context.now < at + REFUSAL_SHOWN && at < context.now + REFUSAL_SHOWN;
    refusals.filter(move |(at, _)| is_recent(*at)).map(|(at, why)| (*at + REFUSAL_SHOWN, &**why))
}

pub(super) fn timer(context: Context) -> Actions {
    Actions::timer(refused_evictions(context).map(|(until, _)| until).min(), context.now)
}

fn pod_report(decision: &Decision) -> Option<PodReport> {
    let pod = decision.pod;
    let (departure, wait) = match &decision.direction {
        Direction::Staying => return None,
        Direction::Rehearsing(wait) | Direction::Reopening(wait) => (None, wait),
        Direction::Leaving(departure, wait) => (Some(*departure), wait),
    };
    let check = pod.current_status().and_then(|status| status.check.as_ref());
    let reopening = PodReport {
        name: pod.name().to_owned(),
        uid: pod.uid().to_owned(),
        cause: None,
        stage: Stage::Reopening,
        wait: explained(pod, wait),
        prepared_at: None,
        delay: Duration::ZERO,
        due: None,
        check: check.map(|check| check.detail.clone()),
    };
    if let Direction::Rehearsing(_) = decision.direction {
        let is_draining = pod.current_status().is_some_and(|status| status.state == State::Draining);
        return Some(PodReport { stage: if is_draining { Stage::Draining } else { Stage::Closing }, ..reopening });
    }
    let Some(departure) = departure else { return Some(reopening) };
    Some(PodReport {
        cause: Some(departure.cause),
        stage: stage(pod),
        prepared_at: pod.annotations.prepared_at,
        delay: departure.delay.unwrap_or_default(),
        due: delay_ends(departure),
        ..reopening
    })
}

/// "Connection refused" says less than that the application is down.
fn explained(pod: &Pod, wait: &Wait) -> Wait {
    match wait {
        Wait::Check { detail } | Wait::Hook { problem: detail } if !pod.is_running() => {
            Wait::ApplicationDown { detail: detail.clone() }
        }
        other => other.clone(),
    }
}

/// Of a departing pod.
fn stage(pod: &Pod) -> Stage {
    if !pod.annotations.is_leaving() {
        Stage::Open
    } else if pod.annotations.released.is_some() {
        Stage::Released
    } else if pod.current_status().is_some_and(|status| status.state == State::Sealed) {
        Stage::Sealed
    } else if pod.annotations.prepared_at.is_some() {
        Stage::Draining
    } else {
        Stage::Closing
    }
}

fn missing_pod(awaited: &AwaitedPod) -> PodReport {
    PodReport {
        name: awaited.pod.name.clone(),
        uid: String::new(),
        cause: Some(Cause::ScaleDown),
        stage: Stage::Missing,
        wait: awaited.wait.clone(),
        prepared_at: None,
        delay: Duration::ZERO,
        due: None,
        check: None,
    }
}

fn conflict(history: History) -> Option<String> {
    let size = history.wanted.or(history.applied).filter(|_| history.is_fight())?;
    Some(format!(
        "something has overwritten the declared size of {size} in spec.replicas {} times; \
         take replicas out of the manifest that it applies, or stop the autoscaler that targets the workload",
        history.overwrites
    ))
}
