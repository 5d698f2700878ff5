//! The Drain object: one for each managed workload, holding its cancel, its `/scale` and its status.

use drainwell_core::{Kind, PodRef};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest name that Kubernetes accepts.
const NAME_LIMIT: usize = 253;

/// The most pods that a status lists.
pub const LEAVING_LIMIT: usize = 200;

/// How many of the pods that have ended a status lists.
pub const REMOVED_LIMIT: usize = 20;

/// The label of a Drain that stands for the pods of another owner. It has no owner reference.
pub(crate) const OTHER_OWNER: &str = "drainwell.dev/other-owner";

/// The name of a workload's Drain. One that would be too long ends in a digest of the workload's name.
pub fn name(kind: Kind, workload: &str) -> String {
    if kind == Kind::Other { workload.to_owned() } else { name_after(kind.as_str(), workload) }
}

/// The same for an object of any kind.
pub fn name_after(kind: &str, workload: &str) -> String {
    let name = format!("{kind}-{workload}").to_lowercase();
    if name.len() <= NAME_LIMIT {
        return name;
    }
    let digest =
        workload.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let start: String = name.chars().take(NAME_LIMIT - 8).collect();
    format!("{start}{digest:08x}")
}

/// The drain of one workload. The coordinator creates it; people and autoscalers write its spec.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "drainwell.dev",
    version = "v1alpha1",
    kind = "Drain",
    namespaced,
    status = "DrainStatus",
    doc = "The drain of one workload, or of the pods of any other owner.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Wanted","type":"integer","jsonPath":".status.wanted"}"#,
    printcolumn = r#"{"name":"Current","type":"integer","jsonPath":".status.current"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Next removal","type":"string","jsonPath":".status.nextRemoval"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct DrainSpec {
    /// The wanted size of every workload whose `drainwell.dev/replicas-from` names this Drain.
    #[schemars(range(min = 0, max = 2_147_483_647))]
    #[serde(default)]
    pub replicas: i32,
    /// Reopens the draining pods and keeps them. Cleared by itself once no pod is wanted gone.
    #[serde(default)]
    pub cancelled: bool,
}

/// What the coordinator last found and decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DrainStatus {
    /// Idle, Draining, Blocked, Cancelled or Invalid.
    pub phase: String,
    /// Why, in one line.
    pub reason: String,
    /// The Drain whose `spec.cancelled` holds this workload: this one, or another zone's in its group.
    pub cancelled_by: Option<String>,
    /// The size that is asked for.
    pub wanted: i32,
    /// The pods that exist and are not terminating.
    pub current: i32,
    /// How many of those have no sidecar.
    pub without_sidecar: i32,
    /// When the next pod's delay ends (RFC 3339).
    pub next_removal: Option<String>,
    /// Mirrors `spec.replicas`: the true count would make an autoscaler cancel the drain.
    pub replicas: i32,
    /// Selects the workload's open pods.
    pub selector: String,
    /// The pods that are wanted gone or are being reopened, at most 200 of them.
    pub leaving: Vec<Leaving>,
    /// The last 20 pods that ended, in the order in which they were reported.
    pub removed: Vec<Removed>,
    /// The pods whose end is still to be reported, as `PREFIX{SUFFIX:TAG,...}`. A tag is the end of a UID.
    pub pods: Vec<String>,
    /// The workload's last valid keys, as `KEY=VALUE`. If it opts out, its pods are drained under these.
    pub keys: Vec<String>,
    /// The namespace of the coordinator, whose Lease says whether this status is being kept up.
    pub coordinator: String,
    /// The last declared size that the workload reached.
    pub applied: Option<i32>,
    /// Whether the workload has kept that size since.
    pub applied_holds: bool,
    /// The greatest size that the workload has had in an update that goes on and is not drained.
    pub peak: Option<i32>,
    /// In hold mode, where updates are not drained, the workload's generation up to which no size has been missed.
    pub sized_generation: Option<i64>,
    /// How often in a row something else has overwritten that size.
    pub overwrites: i32,
    /// When that last happened (RFC 3339).
    pub overwritten_at: Option<String>,
    /// In a group: when this zone's last turn to remove pods ends or ended (RFC 3339). The gap counts from here.
    pub turn_until: Option<String>,
    /// Valid, Conflict, StableShort and Warning.
    pub conditions: Vec<Condition>,
}

/// A pod that is not simply open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Leaving {
    pub pod: String,
    pub uid: String,
    /// scale-down, update or eviction; absent while the pod is being reopened.
    pub cause: Option<String>,
    /// open, closing, draining, sealed, released, reopening or missing.
    pub state: String,
    /// What the pod waits for, as one word.
    pub waiting_for: String,
    /// The same in full.
    pub message: String,
    /// When its ingest stopped, by its own clock (RFC 3339).
    pub prepared_at: Option<String>,
    /// When its delay ends, by the same clock (RFC 3339).
    pub due_at: Option<String>,
}

/// A pod that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Removed {
    pub pod: String,
    /// The end of its UID.
    pub tag: String,
    /// When it was deleted, or else when its end was noticed (RFC 3339).
    pub time: String,
    /// scale-down, update, eviction, deletion, workload-deleted, finished or unknown.
    pub cause: String,
    /// As in the metric `drainwell_pods_removed_total`.
    pub outcome: String,
    /// What happened, if something may have been lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How long its drain took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub took_seconds: Option<i64>,
    /// The last values of its `drained-when`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Who forced it, by their own word, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forced_by: Option<String>,
    /// How many of its clients' connections the sidecar ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections_moved: Option<i64>,
}

impl Removed {
    pub fn id(&self) -> PodRef<'_> {
        PodRef::new(&self.pod, &self.tag)
    }
}

/// A standard Kubernetes condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drain_of_the_first_format_is_read_whole() {
        let time = "2027-01-02T03:04:05Z";
        let mut stored = json!({
            "apiVersion": "drainwell.dev/v1alpha1", "kind": "Drain", "metadata": {"name": "statefulset-a"},
            "spec": {"replicas": 2, "cancelled": true},
            "status": {
                "phase": "Draining", "reason": "why", "wanted": 2, "current": 3, "nextRemoval": time, "replicas": 2,
                "selector": "app=a", "applied": 3, "appliedHolds": true, "overwrites": 1, "overwrittenAt": time,
                "turnUntil": time,
                "leaving": [{
                    "pod": "a-2", "uid": "u", "cause": "scale-down", "state": "draining", "waitingFor": "delay",
                    "message": "waits", "preparedAt": time, "dueAt": time,
                }],
                "conditions": [
                    {"type": "Valid", "status": "True", "reason": "Valid", "message": "", "lastTransitionTime": time},
                ],
            },
        });
        let drain: Drain = serde_json::from_value(stored.clone()).unwrap();
        (stored["status"]["cancelledBy"], stored["status"]["peak"]) = (json!(null), json!(null));
        (stored["status"]["withoutSidecar"], stored["status"]["coordinator"]) = (json!(0), json!(""));
        stored["status"]["sizedGeneration"] = json!(null);
        for list in ["removed", "pods", "keys"] {
            stored["status"][list] = json!([]);
        }
        assert_eq!(json!(drain), stored);
    }
}
