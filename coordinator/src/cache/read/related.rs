//! Reads the objects around a workload: ReplicaSets, Drains, Services, budgets, claims and scales.

use drainwell_core::compat::ZoneAwareBudget;
use drainwell_core::config::services::{Service, Target};
use drainwell_core::workloads::rollout::SIZED_FOR;
use drainwell_core::{Drain, History, ReplicaSet, Roster, Scale, VolumeClaim};
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::Value;

use super::{controller, created, is_tcp, items, number, object_version, part, selector, text};
use crate::clock;
use crate::drain::{DrainSpec, DrainStatus, OTHER_OWNER};
use crate::k8s::{ApiObject, ObjectKind};

/// The label that Argo Rollouts gives its ReplicaSets and pods.
pub const ARGO_HASH: &str = "rollouts-pod-template-hash";

#[derive(Clone, Debug, PartialEq)]
pub struct DrainFacts {
    pub drain: Drain,
    pub status: DrainStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BudgetFacts {
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub allowed: u32,
}

fn is_observed(object: &ApiObject) -> bool {
    object.status["observedGeneration"].as_i64() >= object.metadata.generation
}

pub fn set(object: &ApiObject) -> ReplicaSet {
    let revision = object.annotations().get("deployment.kubernetes.io/revision");
    let failure =
        items(&object.status["conditions"]).find(|it| it["reason"] == "FailedCreate" && it["status"] == "True");
    ReplicaSet {
        name: object.name_any(),
        hash: object.labels().get(ARGO_HASH).cloned().unwrap_or_default(),
        revision: revision.and_then(|revision| revision.parse().ok()).unwrap_or(0),
        replicas: number(&object.spec["replicas"]),
        counted: number(&object.status["replicas"]),
        available: number(&object.status["availableReplicas"]),
        observed: is_observed(object),
        is_experiment: controller(&object.metadata).is_some_and(|owner| owner.class == Some(ObjectKind::Experiment)),
        sized_for: object.annotations().get(SIZED_FOR).and_then(|size| size.parse().ok()),
        failure: failure.map(|condition| text(&condition["message"])),
        object_version: object_version(&object.metadata),
    }
}

pub fn drain(object: &ApiObject) -> Result<DrainFacts, serde_json::Error> {
    let (spec, status): (DrainSpec, DrainStatus) = (part(&object.spec)?, part(&object.status)?);
    let is_other_owners = object.labels().contains_key(OTHER_OWNER);
    let drain = Drain {
        object_version: object_version(&object.metadata),
        created: created(&object.metadata),
        owner: if is_other_owners {
            Some(object.name_any())
        } else {
            controller(&object.metadata).map(|owner| owner.uid)
        },
        outlives_workload: is_other_owners || object.owner_references().iter().any(|owner| owner.kind == "Namespace"),
        roster: Roster(status.pods.clone()),
        keys: status.keys.clone(),
        replicas: spec.replicas.unsigned_abs(),
        cancelled: spec.cancelled,
        turn_until: status.turn_until.as_deref().and_then(clock::parse),
    };
    Ok(DrainFacts { drain, status })
}

/// What the last leader remembered.
pub fn history(status: &DrainStatus) -> History {
    History {
        applied: status.applied.map(i32::unsigned_abs),
        peak: status.peak.map(i32::unsigned_abs),
        generation: status.sized_generation,
        holds: status.applied_holds,
        overwrites: status.overwrites.unsigned_abs(),
        overwritten_at: status.overwritten_at.as_deref().and_then(clock::parse),
        ..History::default()
    }
}

pub fn service(object: &ApiObject) -> Service {
    let spec = &object.spec;
    let ports = items(&spec["ports"]).filter(|port| is_tcp(port));
    let target = |port: &Value| match &port["targetPort"] {
        Value::String(name) => Some(name.parse().map_or_else(|_| Target::Name(name.clone()), Target::Number)),
        Value::Null => u16::try_from(number(&port["port"])).ok().map(Target::Number),
        target => u16::try_from(number(target)).ok().map(Target::Number),
    };
    Service {
        name: object.name_any(),
        headless: spec["clusterIP"] == "None",
        selector: part(&spec["selector"]).unwrap_or_default(),
        targets: ports.filter_map(target).collect(),
    }
}

pub fn budget(object: &ApiObject) -> Result<BudgetFacts, serde_json::Error> {
    let selector = selector::read(&object.spec["selector"])?;
    let allowed = if is_observed(object) { number(&object.status["disruptionsAllowed"]) } else { 0 };
    Ok(BudgetFacts { selector, allowed })
}

pub fn zone_budget(object: &ApiObject) -> Result<ZoneAwareBudget, serde_json::Error> {
    let spec = &object.spec;
    Ok(ZoneAwareBudget {
        name: object.name_any(),
        match_labels: part(&spec["selector"]["matchLabels"])?,
        max_unavailable: part(&spec["maxUnavailable"])?,
        max_unavailable_percentage: part(&spec["maxUnavailablePercentage"])?,
        pod_name_partition_regex: text(&spec["podNamePartitionRegex"]),
        pod_name_regex_group: part(&spec["podNameRegexGroup"])?,
        cross_zone_eviction_delay: text(&spec["crossZoneEvictionDelay"]),
    })
}

pub fn claim(object: &ApiObject) -> VolumeClaim {
    VolumeClaim {
        object_version: object_version(&object.metadata),
        created: created(&object.metadata),
        bound: object.spec["volumeName"].as_str().is_some_and(|volume| !volume.is_empty()),
        owner_pod: object.owner_references().iter().find(|owner| owner.kind == "Pod").map(|owner| owner.uid.clone()),
    }
}

/// A Scale leaves zero out.
pub fn scale(object: &ApiObject) -> Scale {
    Scale { replicas: number(&object.spec["replicas"]), status_replicas: number(&object.status["replicas"]) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_scale_without_replicas_means_zero() {
        let object = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {}, "spec": {}, "status": {"replicas": 3}});
        assert_eq!(scale(&serde_json::from_value(object).unwrap()), Scale { replicas: 0, status_replicas: 3 });
    }
}
