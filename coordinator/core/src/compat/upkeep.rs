//! Keeps up the fields that rollout-operator writes, since its users' autoscalers and alerts read them.

use std::time::Duration;

use crate::{Step, Time, Workload};

/// A turn is renewed every few seconds, and the annotation is not written again for each renewal.
const NOTE_SLACK: Duration = Duration::from_secs(8);

/// Reports the workload's size in the resource that it mirrors.
/// Of several zones that mirror one resource only the first does, or they would overwrite each other.
pub(crate) fn write_back(workload: &Workload, group: &[Workload]) -> Option<Step> {
    let Some(Ok(scale)) = workload.source else { return None };
    let mirrors_the_same = |zone: &&Workload| {
        zone.config.policy.grafana.write_back && zone.config.policy.size == workload.config.policy.size
    };
    let first = group.iter().filter(mirrors_the_same).min_by_key(|zone| zone.name())?;
    let is_due = first.uid() == workload.uid() && scale.status_replicas != workload.replicas;
    is_due.then_some(Step::WriteBack { replicas: workload.replicas })
}

/// Notes the zone's last removal, so that rollout-operator keeps the gap should the user go back to it.
pub(crate) fn note_downscale(workload: &Workload, now: Time) -> Option<Step> {
    workload.config.policy.grafana.marker.as_ref()?;
    let turn_until = workload.drain.as_ref()?.turn_until?;
    if workload.last_downscale.is_some_and(|noted| noted + NOTE_SLACK >= turn_until) {
        return None;
    }
    let at = Time::from_secs(turn_until.min(now).0.div_ceil(1000));
    Some(Step::NoteDownscale { workload: workload.object_version.clone(), at })
}
