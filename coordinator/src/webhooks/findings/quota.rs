//! ResourceQuotas that have room for a workload's pods, but not for their sidecars.

use drainwell_core::{Kind, Problem};
use drainwell_protocol::keys;
use drainwell_protocol::settings::quantity;
use serde_json::Value;

use super::{Pods, Subject};
use crate::cache::read::{items, text};

/// The names in a quota, each with the field of a container that it counts.
const COUNTED: [(&str, &str, &str); 6] = [
    ("cpu", "requests", "cpu"),
    ("memory", "requests", "memory"),
    ("requests.cpu", "requests", "cpu"),
    ("requests.memory", "requests", "memory"),
    ("limits.cpu", "limits", "cpu"),
    ("limits.memory", "limits", "memory"),
];

/// The pod as admission fills it in: a request from its limit, and then the LimitRanges' defaults.
pub(super) fn with_defaults(mut pod: Value, limit_ranges: &[Value]) -> Value {
    let default = |field: &str, resource: &str| {
        let mut values = limit_ranges.iter().filter(|it| it["type"] == "Container").map(|it| &it[field][resource]);
        values.find(|value| !value.is_null()).cloned()
    };
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers {
            for resource in ["cpu", "memory"] {
                let written =
                    |field: &str| Some(container["resources"][field][resource].clone()).filter(|it| !it.is_null());
                let limit = written("limits").or(default("default", resource));
                let request =
                    written("requests").or(written("limits")).or(default("defaultRequest", resource)).or(limit.clone());
                for (field, value) in
                    [("limits", limit), ("requests", request)].into_iter().filter(|(_, it)| it.is_some())
                {
                    json_patch::merge(container, &serde_json::json!({"resources": {field: {resource: value}}}));
                }
            }
        }
    }
    pod
}

/// A quota with scopes is passed over, and so is a workload whose sidecars the quota counts already.
pub(super) fn shortfall(subject: &Subject, plain: &Value, injected: &Value, quotas: &[&Value]) -> Option<Problem> {
    let replicas = f64::from(subject.replicas);
    let further_plain_pods = match subject.pods {
        Pods::None => replicas,
        Pods::WithoutSidecar if needs_room_to_update(subject) => 1.0,
        Pods::WithoutSidecar => 0.0,
        Pods::WithSidecar => return None,
    };
    let unscoped = quotas.iter().filter(|it| it["spec"]["scopes"].is_null() && it["spec"]["scopeSelector"].is_null());
    unscoped.flat_map(|quota| COUNTED.map(|counted| (quota, counted))).find_map(|(quota, (name, field, resource))| {
        let room = quantity(&quota["spec"]["hard"][name])? - quantity(&quota["status"]["used"][name]).unwrap_or(0.0);
        let (without, with) = (total(plain, field, resource), total(injected, field, resource));
        let (for_pods, for_sidecars) = (further_plain_pods * without, replicas * (with - without));
        // Millicores are not exact as doubles.
        let lacking = for_pods + for_sidecars - room - 1e-9;
        (for_pods <= room + 1e-9 && lacking > 0.0).then(|| {
            let amount = if resource == "cpu" {
                format!("{}m", (lacking * 1000.0).ceil())
            } else {
                format!("{}Mi", (lacking / 1_048_576.0).ceil())
            };
            let message = format!(
                "ResourceQuota {} has no room for the sidecars, so not every pod could be created; raise its {name} by \
                 {amount}, or give the sidecar less with this key",
                text(&quota["metadata"]["name"])
            );
            Problem { key: keys::SIDECAR_RESOURCES.to_owned(), message }
        })
    })
}

/// Whether an update starts a new pod before any old one may go. The default of 25% rounds down.
fn needs_room_to_update(subject: &Subject) -> bool {
    let strategy = &subject.object["spec"]["strategy"];
    let unavailable = &strategy["rollingUpdate"]["maxUnavailable"];
    let percent = unavailable.as_str().and_then(|text| text.trim_end_matches('%').parse().ok()).unwrap_or(25);
    let may_go = unavailable.as_u64().unwrap_or(u64::from(subject.replicas) * percent / 100);
    subject.description.kind == Kind::Deployment && strategy["type"] != "Recreate" && may_go == 0
}

/// What runs for good adds up, and an init container counts only if it needs more.
fn total(pod: &Value, field: &str, resource: &str) -> f64 {
    let amount = |container: &Value| quantity(&container["resources"][field][resource]).unwrap_or(0.0);
    let (mut running, mut most) = (0.0, 0.0_f64);
    for init in items(&pod["spec"]["initContainers"]) {
        most = most.max(running + amount(init));
        if init["restartPolicy"] == "Always" {
            running += amount(init);
        }
    }
    most.max(running + items(&pod["spec"]["containers"]).map(amount).sum::<f64>())
}
