//! Reads what a pod shows of its drain on deletion, and of its sidecar's state.

use std::time::Duration;

use drainwell_core::{Ending, LastStatus, PodDeletion, Time};
use drainwell_protocol::spec::SidecarSpec;
use drainwell_protocol::{CONTAINER, duration, keys};
use kube::ResourceExt;

use super::pod_application::status_of;
use super::pod_object::{Condition, PodObject};

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// `application` names the application's containers.
pub(super) fn read(object: &PodObject, sidecar: &SidecarSpec, application: &[String]) -> PodDeletion {
    let granted = object.metadata.deletion_grace_period_seconds;
    let seconds = granted.or(object.spec.termination_grace_period_seconds).unwrap_or(DEFAULT_GRACE_SECONDS);
    PodDeletion {
        when: sidecar.deletion.is_on().then_some(sidecar.deletion.when),
        delete_grace: sidecar.deletion.grace,
        delay: Some(sidecar.deletion.delay).filter(|delay| sidecar.deletion.is_on() && *delay < duration::MAX),
        grace_period: Duration::from_secs(seconds.try_into().unwrap_or(0)),
        deleted_at: deleted_at(object),
        is_evicted: disruption(object).is_some_and(|condition| condition.reason == "EvictionByEvictionAPI"),
        forced_by: object.annotations().get(keys::FORCED_BY).map(|who| who.as_str().into()),
        ending: if has_ended(object) {
            Ending::Stopped(Box::new(last_status(object, application)))
        } else {
            Ending::NotYet
        },
        ..PodDeletion::default()
    }
}

pub(super) fn has_ended(object: &PodObject) -> bool {
    matches!(object.status.phase.as_str(), "Failed" | "Succeeded")
}

/// A pod that is always restarted ends only when something stops it, such as its node's shutdown.
pub(super) fn has_completed(object: &PodObject) -> bool {
    let was_stopped = object.metadata.deletion_timestamp.is_some()
        || !object.status.reason.is_empty()
        || disruption(object).is_some();
    has_ended(object) && object.spec.restart_policy != "Always" && !was_stopped
}

fn disruption(object: &PodObject) -> Option<&Condition> {
    object
        .status
        .conditions
        .iter()
        .find(|condition| condition.r#type == "DisruptionTarget" && condition.status == "True")
}

fn last_status(object: &PodObject, application: &[String]) -> LastStatus {
    let terminated = |name: &str| status_of(object, name)?.state.terminated.as_ref();
    let stopped_at = |name: &String| terminated(name)?.finished_at.as_ref()?.0.as_second().try_into().ok();
    let others =
        object.spec.containers.iter().map(|container| &container.name).filter(|name| !application.contains(name));
    let mut runs_before = application.iter().filter_map(|name| status_of(object, name)?.last_state.terminated.as_ref());
    LastStatus {
        // After a crash the message is the end of the log.
        report: terminated(CONTAINER).and_then(|ended| serde_json::from_str(&ended.message).ok()),
        application_stopped_at: application.iter().filter_map(stopped_at).min(),
        others_stopped_at: others.filter_map(stopped_at).collect(),
        restarted_after_error: runs_before.any(|ended| ended.exit_code != 0),
    }
}

/// The `deletionTimestamp` is the end of the grace period.
fn deleted_at(object: &PodObject) -> Option<Time> {
    let deadline = object.metadata.deletion_timestamp.as_ref()?.0.as_second();
    let grace = object.metadata.deletion_grace_period_seconds.unwrap_or(0);
    deadline.saturating_sub(grace).try_into().ok().map(Time::from_secs)
}

/// A sidecar keeps its state in memory that its pod may have lost.
pub(super) fn volatile_sidecar_restarts(object: &PodObject) -> u32 {
    status_of(object, CONTAINER).map_or(0, |status| status.restart_count)
}
