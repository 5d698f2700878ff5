//! The objects that a person applies, written as they would be on a real cluster.

use drainwell_protocol::keys;
use serde_json::{Value, json};

use crate::api::{Kind, Writer};
use crate::scenario::{Keys, Layout, Mode, OWN_GRACE_MS, OwnHook, Scenario, Shape, Strategy, Volumes};
use crate::world::World;

/// Pod templates are numbered. The application of this one crashes as it starts; those below it work.
pub const CRASHING_TEMPLATE: usize = 3;
/// The template from before the opt-in.
pub const PLAIN_TEMPLATE: usize = 4;
pub const APPLICATION_PORT: u16 = 8080;
pub const DELAYED_PATH: &str = "/prepare-partition-downscale";
pub const MARKER_PATH: &str = "/prepare-shutdown";
pub const OPERATOR_DELAY: &str = "grafana.com/rollout-delayed-downscale";

/// Every object's name has its workload's in it, which is how its zone is known.
pub fn workload_name(zone: usize) -> &'static str {
    ["app-a", "app-b", "app-c"][zone]
}

impl World {
    pub fn install(&mut self) {
        let scenario = self.scenario;
        let template = match self.rng.u8(..25) {
            _ if scenario.adopts => PLAIN_TEMPLATE,
            0 => CRASHING_TEMPLATE,
            _ => 0,
        };
        if scenario.kind() == Kind::Rollout {
            self.create(Kind::Definition, json!({"metadata": {"name": "rollouts.argoproj.io"}}), &Writer::Person);
        }
        if let Some(max_unavailable) = scenario.budget {
            let spec = json!({"selector": {"matchLabels": {"app": "app"}}, "maxUnavailable": max_unavailable});
            self.create(Kind::Budget, json!({"metadata": {"name": "budget"}, "spec": spec}), &Writer::Person);
        }
        let size = self.rng.usize(2..=scenario.largest_size());
        for zone in 0..scenario.zones {
            if scenario.mode == Mode::Mirror {
                let source = json!({"metadata": {"name": workload_name(zone)}, "spec": {"replicas": size}});
                self.create(Kind::ReplicaTemplate, source, &Writer::Person);
            }
            self.create(scenario.kind(), workload(&scenario, zone, size, template), &Writer::Person);
        }
        self.start_controllers();
    }
}

fn workload(scenario: &Scenario, zone: usize, size: usize, template: usize) -> Value {
    let name = workload_name(zone);
    let mut spec = match scenario.shape {
        Shape::StatefulSet { ordered, volumes, on_delete } => stateful_set_spec(ordered, volumes, on_delete),
        Shape::Deployment { max_surge, max_unavailable } => {
            let limits = json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable});
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": limits}})
        }
        Shape::Recreate => json!({"strategy": {"type": "Recreate"}}),
        Shape::Rollout(strategy) => json!({"strategy": rollout_strategy(strategy)}),
        Shape::DaemonSet => json!({}),
    };
    spec["replicas"] = json!(size);
    spec["selector"] = json!({"matchLabels": {"name": name}});
    spec["template"] = pod_template(scenario, zone, template);
    let mut metadata = match scenario.shape {
        Shape::DaemonSet => json!({}),
        _ if template == PLAIN_TEMPLATE => json!({}),
        _ if scenario.has_sidecar() => own_keys(scenario, zone, size),
        _ => operator_keys(scenario, zone),
    };
    metadata["name"] = json!(name);
    if scenario.keys != Keys::Drainwell {
        metadata["labels"]["rollout-group"] = json!("app");
        metadata["annotations"]["rollout-max-unavailable"] = json!((1 + zone % 2).to_string());
    }
    json!({"metadata": metadata, "spec": spec})
}

/// The merge patch with which a running workload opts in.
pub fn opt_in(scenario: &Scenario, zone: usize, size: usize) -> Value {
    json!({"metadata": own_keys(scenario, zone, size), "spec": {"template": pod_template(scenario, zone, 0)}})
}

fn stateful_set_spec(ordered: bool, volumes: Volumes, on_delete: bool) -> Value {
    let mut spec = json!({
        "podManagementPolicy": if ordered { "OrderedReady" } else { "Parallel" },
        "updateStrategy": {"type": if on_delete { "OnDelete" } else { "RollingUpdate" }},
    });
    if volumes != Volumes::None {
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    }
    if volumes == Volumes::Deleted {
        spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    }
    spec
}

fn rollout_strategy(strategy: Strategy) -> Value {
    let steps = json!([{"setWeight": 50}, {"pause": {"duration": "2s"}}]);
    match strategy {
        Strategy::BasicCanary => json!({"canary": {"steps": steps, "maxSurge": 1, "maxUnavailable": 0}}),
        Strategy::RoutedCanary => json!({"canary": {"steps": steps, "trafficRouting": {"nginx": {}}}}),
        Strategy::BlueGreen => json!({"blueGreen": {"activeService": "app"}}),
    }
}

fn own_keys(scenario: &Scenario, zone: usize, size: usize) -> Value {
    let policy = &scenario.policy;
    let causes = [("scale-down", true), ("update", policy.drains_updates), ("eviction", policy.drains_evictions)];
    let causes: Vec<_> = causes.iter().filter(|(_, drained)| *drained).map(|(cause, _)| *cause).collect();
    let is_group = scenario.zones > 1;
    let source = match scenario.mode {
        Mode::OwnDrain => Some("drain".to_owned()),
        Mode::Mirror => Some(format!("ReplicaTemplate/{}", workload_name(zone))),
        Mode::Hold | Mode::Annotation | Mode::FollowLeader => None,
    };
    let annotations = [
        (keys::DELAY, Some(duration(policy.delay_ms))),
        (keys::DRAIN_ON, Some(causes.join(", "))),
        (keys::MAX_DRAINING, policy.max_draining.map(|limit| limit.to_string())),
        (keys::MIN_OPEN, policy.min_open.map(|limit| limit.to_string())),
        (keys::MAX_UNAVAILABLE, policy.max_unavailable.map(|limit| limit.to_string())),
        (keys::FORCE_AFTER, policy.force_after_ms.map(duration)),
        (keys::GROUP, is_group.then(|| "app".to_owned())),
        (keys::GROUP_GAP, is_group.then(|| duration(policy.group_gap_ms))),
        (keys::DIRECT_SCALE, policy.refuses_direct_scale.then(|| "refuse".to_owned())),
        (keys::REPLICAS, (scenario.mode == Mode::Annotation).then(|| size.to_string())),
        (keys::REPLICAS_FROM, source),
    ];
    json!({"annotations": those_set(annotations)})
}

fn operator_keys(scenario: &Scenario, zone: usize) -> Value {
    let (has_marker, mirrors) = (scenario.pod.on_seal, scenario.mode == Mode::Mirror);
    let follows = scenario.mode == Mode::FollowLeader && zone > 0;
    let text = |is_set: bool, text: &str| is_set.then(|| text.to_owned());
    let url = format!("http://pod:{APPLICATION_PORT}{DELAYED_PATH}");
    let annotations = [
        (OPERATOR_DELAY, Some(duration(scenario.policy.delay_ms))),
        ("grafana.com/rollout-prepare-delayed-downscale-url", Some(url)),
        ("grafana.com/min-time-between-zones-downscale", Some(duration(scenario.policy.group_gap_ms))),
        ("grafana.com/prepare-downscale-http-path", text(has_marker, MARKER_PATH)),
        ("grafana.com/prepare-downscale-http-port", text(has_marker, &APPLICATION_PORT.to_string())),
        ("grafana.com/rollout-mirror-replicas-from-resource-name", text(mirrors, workload_name(zone))),
        ("grafana.com/rollout-mirror-replicas-from-resource-kind", text(mirrors, "ReplicaTemplate")),
        ("grafana.com/rollout-downscale-leader", text(follows, workload_name(0))),
    ];
    let labels = [("grafana.com/prepare-downscale", text(has_marker, "true"))];
    json!({"labels": those_set(labels), "annotations": those_set(annotations)})
}

pub fn pod_template(scenario: &Scenario, zone: usize, template: usize) -> Value {
    let mut labels = json!({"app": "app", "name": workload_name(zone), "template": template.to_string()});
    let mut application = json!({"name": "app", "ports": [{"name": "http", "containerPort": APPLICATION_PORT}]});
    if scenario.has_disk() {
        application["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    }
    let own_hook = scenario.pod.own_hook;
    application["lifecycle"] = match own_hook {
        OwnHook::None => json!({}),
        OwnHook::Sleep => json!({"preStop": {"sleep": {"seconds": own_hook.takes_ms() / 1000}}}),
        OwnHook::Http => json!({"preStop": {"httpGet": {"port": 9090, "path": "/leave"}}}),
        OwnHook::Exec => json!({"preStop": {"exec": {"command": ["leave"]}}}),
    };
    let mut spec = match scenario.pod.layout {
        Layout::ApplicationAlone => json!({"containers": [application]}),
        Layout::WithHelper => json!({"containers": [{"name": "helper"}, application]}),
        Layout::ApplicationIsNativeSidecar => {
            application["restartPolicy"] = json!("Always");
            json!({"initContainers": [application], "containers": [{"name": "helper"}]})
        }
    };
    spec["restartPolicy"] = json!("Always");
    spec["terminationGracePeriodSeconds"] = json!(OWN_GRACE_MS / 1000);
    if scenario.has_disk() && scenario.volumes() == Volumes::None {
        spec["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    }
    if !scenario.has_sidecar() || template == PLAIN_TEMPLATE {
        return json!({"metadata": {"labels": labels}, "spec": spec});
    }
    labels[keys::ENABLED] = json!("true");
    let pod = &scenario.pod;
    let calls = |path: &str, count| (count > 0).then(|| vec![format!("POST :8080/{path}"); count].join(", "));
    let annotations = [
        (keys::INGEST_PORTS, pod.gated.then(|| "http".to_owned())),
        (keys::ON_PREPARE, calls("prepare", pod.hooks)),
        (keys::ON_CANCEL, calls("cancel", pod.hooks)),
        (keys::ON_SEAL, calls("seal", usize::from(pod.on_seal))),
        (keys::DELETE_GRACE, pod.delete_grace_ms.map(duration)),
        (keys::DRAINED_WHEN, pod.check.then(|| "GET :8080/drained".to_owned())),
    ];
    let mut metadata = json!({"labels": labels, "annotations": those_set(annotations)});
    if scenario.shape == Shape::DaemonSet {
        json_patch::merge(&mut metadata, &own_keys(scenario, zone, 0));
    }
    json!({"metadata": metadata, "spec": spec})
}

pub fn duration(millis: u64) -> String {
    format!("{millis}ms")
}

fn those_set<const N: usize>(entries: [(&str, Option<String>); N]) -> Value {
    Value::Object(entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), json!(value?)))).collect())
}
