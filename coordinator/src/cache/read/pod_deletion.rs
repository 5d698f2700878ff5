//! Reads what a pod shows of its drain on deletion, and of its sidecar's state.

use drainwell_core::PodDeletion;
use drainwell_protocol::CONTAINER;
use drainwell_protocol::spec::SidecarSpec;

use super::pod_application::status_of;
use super::pod_object::PodObject;

/// `application_ended_at` is in Unix seconds.
pub(super) fn read(object: &PodObject, sidecar: &SidecarSpec, application_ended_at: Option<u64>) -> PodDeletion {
    let has_ended = matches!(object.status.phase.as_str(), "Failed" | "Succeeded");
    let terminated = status_of(object, CONTAINER).and_then(|status| status.state.terminated.as_ref());
    PodDeletion {
        has_grace: !sidecar.delete_grace.is_zero(),
        deleted_at: deleted_at(object),
        has_ended,
        // After a crash the message is the end of the log.
        report: terminated.filter(|_| has_ended).and_then(|ended| serde_json::from_str(&ended.message).ok()),
        application_ended_at,
    }
}

/// The `deletionTimestamp` is the end of the grace period.
fn deleted_at(object: &PodObject) -> Option<u64> {
    let deadline = object.metadata.deletion_timestamp.as_ref()?.0.as_second();
    let grace = object.metadata.deletion_grace_period_seconds.unwrap_or(0);
    deadline.saturating_sub(grace).try_into().ok()
}

/// A sidecar keeps its state in memory that its pod may have lost.
pub(super) fn volatile_sidecar_restarts(object: &PodObject) -> u32 {
    status_of(object, CONTAINER).map_or(0, |status| status.restart_count)
}
