//! An HPA or a ScaledObject that scales the workload or its Drain.

use drainwell_core::Size;
use drainwell_protocol::keys;
use serde_json::Value;

use super::{Neighbours, Subject};
use crate::cache::read::{number, text};
use crate::drain;

/// The fewest pods that its autoscaler leaves it; 0 if it has none.
pub(super) fn least_size(subject: &Subject, neighbours: &Neighbours) -> u32 {
    let own = neighbours.autoscalers.iter().filter(|autoscaler| scales_workload(autoscaler, subject));
    own.map(|it| number(&it["spec"]["minReplicas"]).max(number(&it["spec"]["minReplicaCount"]))).max().unwrap_or(0)
}

pub(super) fn warnings(subject: &Subject, neighbours: &Neighbours) -> Vec<String> {
    let (size, drain) = (&subject.config.policy.size, drain::name(subject.description.kind, subject.name()));
    let follows_drain = *size == Size::OwnDrain || size.source().is_some_and(|it| it.is_drain() && it.name == drain);
    let warning = |autoscaler: &&Value| {
        let (name, key) = (text(&autoscaler["metadata"]["name"]), keys::REPLICAS_FROM);
        if scales_workload(autoscaler, subject) && *size != Size::Hold {
            Some(format!(
                "the autoscaler {name} will fight the declared size; point it at the Drain {drain}, and set {key}: drain"
            ))
        } else if scales(autoscaler, "Drain", &drain) && !follows_drain {
            Some(format!("the autoscaler {name} scales its Drain, which it does not follow; set {key}: drain"))
        } else {
            None
        }
    };
    neighbours.autoscalers.iter().filter_map(warning).collect()
}

fn scales_workload(autoscaler: &Value, subject: &Subject) -> bool {
    scales(autoscaler, subject.object["kind"].as_str().unwrap_or_default(), subject.name())
}

fn scales(autoscaler: &Value, kind: &str, name: &str) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    // KEDA's default.
    target["kind"].as_str().unwrap_or("Deployment") == kind && target["name"] == name
}
