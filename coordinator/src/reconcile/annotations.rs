//! Writes [`DrainAnnotations`] as a pod's label and annotations. `cache::read::pod` is the way back.

use drainwell_core::{Cause, Change, DrainAnnotations, Ingest, Release, Time};
use drainwell_protocol::keys;
use drainwell_protocol::rehearsal::Record;
use serde_json::{Value, json};

use crate::cache::read::pod::{DELETION_COST, LEAVING_COST, PodFacts};
use crate::clock;

/// A merge patch, in which `null` removes a key.
pub(super) fn patch(facts: &PodFacts, change: Change, annotations: &DrainAnnotations, now: Time) -> Value {
    let mut changes = json!({
        keys::EPOCH: (annotations.epoch > 0).then(|| annotations.epoch.to_string()),
        keys::PREPARED_AT: annotations.prepared_at.map(|seconds| clock::format(Time::from_secs(seconds))),
        keys::RELEASED: annotations.released.map(Release::stored),
        keys::LOST: (annotations.lost > 0).then(|| annotations.lost.to_string()),
        keys::WRITES_CUT: (annotations.writes_cut > 0).then(|| annotations.writes_cut.to_string()),
        keys::CONNECTIONS_MOVED: (annotations.connections_moved > 0).then(|| annotations.connections_moved.to_string()),
        keys::RESTARTS: annotations.restarts.map(|restarts| restarts.to_string()),
        keys::CRASHED: annotations.crashed.then_some("true"),
        keys::LEAVING: annotations.cause.map(Cause::as_str),
        keys::LEAVING_SINCE: annotations.since.map(clock::format),
        keys::FORCE_REMOVE: annotations.force,
        keys::EVICTION_REFUSED: null,
    });
    if annotations.force.is_none() {
        changes[keys::FORCED_BY] = Value::Null;
    }
    // The note may be all that makes the pod a managed one, so it stays until the pod is open again.
    let is_forgotten = !facts.pod.remembers_eviction(now) && annotations.ingest != Some(Ingest::Closed);
    if is_forgotten || change == Change::Withdraw {
        changes[keys::EVICTION_DETAILS] = Value::Null;
        changes[keys::EVICTION_REQUESTED] = Value::Null;
    }
    if facts.pod.ordinal.is_none() {
        let cost =
            annotations.is_leaving().then(|| (LEAVING_COST - i32::from(annotations.released.is_some())).to_string());
        changes[keys::SAVED_DELETION_COST] = json!(facts.own_cost.as_ref().filter(|_| cost.is_some()));
        changes[DELETION_COST] = json!(cost.as_ref().or(facts.own_cost.as_ref()));
    }
    json!({"metadata": {"labels": {keys::INGEST: annotations.ingest.map(Ingest::as_str)}, "annotations": changes}})
}

pub(super) fn rehearsal(record: &Record) -> Value {
    let mut changes = json!({keys::REHEARSAL: json!(record).to_string()});
    if let Record::Ended(_) = record {
        changes[keys::REHEARSE] = Value::Null;
    }
    json!({"metadata": {"annotations": changes}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::read;

    /// Applies the patch as the API server would, and reads the pod back.
    fn write(pod: &mut Value, annotations: &DrainAnnotations) -> PodFacts {
        let facts = |pod: &Value| read::pod::facts(&serde_json::from_value(pod.clone()).unwrap());
        let patch = patch(&facts(pod), Change::Note, annotations, Time(0));
        json_patch::merge(pod, &patch);
        facts(pod)
    }

    fn pod() -> Value {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "1", "controller": true});
        json!({"metadata": {"name": "a-b", "ownerReferences": [owner], "annotations": {DELETION_COST: "7"}}})
    }

    fn released() -> DrainAnnotations {
        DrainAnnotations {
            ingest: Some(Ingest::Closed),
            epoch: 3,
            prepared_at: Some(1_700_000_000),
            released: Some(Release::NeverStarted),
            lost: 7,
            writes_cut: 2,
            connections_moved: 5,
            restarts: Some(0),
            crashed: true,
            cause: Some(Cause::Update),
            since: Some(Time(1_700_000_000_123)),
            force: Some("a \"quoted\" reason".to_owned()),
        }
    }

    #[test]
    fn annotations_are_read_back_as_they_were_written() {
        assert_eq!(write(&mut pod(), &released()).pod.annotations, released());
    }

    #[test]
    fn a_pinned_pod_still_counts_as_a_pod_for_karpenter() {
        let mut pod = pod();
        write(&mut pod, &released());
        let cost: f64 = pod["metadata"]["annotations"][DELETION_COST].as_str().unwrap().parse().unwrap();
        assert!(cost < -1e6 && 1.0 + cost / 2_f64.powi(27) >= 0.5, "{cost}");
    }

    #[test]
    fn annotations_of_the_first_format_are_read_whole() {
        let mut pod = pod();
        pod["metadata"]["labels"] = json!({"drainwell.dev/ingest": "closed"});
        pod["metadata"]["annotations"] = json!({
            "drainwell.dev/epoch": "3",
            "drainwell.dev/prepared-at": "2023-11-14T22:13:20Z",
            "drainwell.dev/released": "never-started",
            "drainwell.dev/leaving": "update",
            "drainwell.dev/leaving-since": "2023-11-14T22:13:20.123Z",
            "drainwell.dev/force-remove": "a \"quoted\" reason",
            "drainwell.dev/saved-deletion-cost": "7",
        });
        for cost in ["-2147483647", "-2147483648"] {
            pod["metadata"]["annotations"][DELETION_COST] = json!(cost);
            let read = read::pod::facts(&serde_json::from_value(pod.clone()).unwrap()).pod;
            let first = DrainAnnotations {
                lost: 0,
                writes_cut: 0,
                connections_moved: 0,
                restarts: None,
                crashed: false,
                ..released()
            };
            assert_eq!((read.annotations, read.cost), (first, 7));
        }
        write(&mut pod, &DrainAnnotations { ingest: Some(Ingest::Open), epoch: 4, ..DrainAnnotations::default() });
        assert_eq!(pod["metadata"]["annotations"], json!({keys::EPOCH: "4", DELETION_COST: "7"}));
    }

    #[test]
    fn a_cancel_leaves_only_the_epoch_and_restores_the_owners_deletion_cost() {
        let mut pod = pod();
        write(&mut pod, &released());
        assert_eq!(pod["metadata"]["annotations"][DELETION_COST], (LEAVING_COST - 1).to_string());
        write(&mut pod, &DrainAnnotations { ingest: Some(Ingest::Open), epoch: 4, ..DrainAnnotations::default() });
        assert_eq!(pod["metadata"]["annotations"], json!({keys::EPOCH: "4", DELETION_COST: "7"}));
    }
}
