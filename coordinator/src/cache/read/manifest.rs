//! Reads a StatefulSet, a Deployment or an Argo Rollout, and for the warnings, anything else with a pod template.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drainwell_core::compat;
use drainwell_core::config::{Claims, Description, Strategy};
use drainwell_core::keys::{self, Meta};
use drainwell_core::{Kind, OtherOwner, PodLayout, Rollout, StatefulSet, Time};
use drainwell_protocol::settings::{ContainerPort, Intercept, PodNetwork};
use kube::api::ObjectMeta;
use kube::core::Selector;
use serde_json::Value;

use super::{is_tcp, items, number, part, selector, text};
use crate::clock;
use crate::k8s::ApiObject;

/// A workload of any of the three kinds. They agree on the fields that matter, or use different names.
pub struct Manifest<'a> {
    metadata: &'a ObjectMeta,
    spec: &'a Value,
    status: &'a Value,
    /// The pod template's. Its spec is not parsed whole, since a Rollout's is stored with mistakes and all.
    template: Meta,
    selector: Selector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadFacts {
    pub description: Description,
    pub selector: Selector,
    pub replicas: u32,
    /// `status.replicas`.
    pub counted: u32,
    pub generation: i64,
    pub observed: bool,
    pub deleting: bool,
    /// Without its ReplicaSets.
    pub layout: PodLayout,
    /// The Deployment that a Rollout takes its template from, and the generation of it that Argo has seen.
    pub template_from: Option<(String, Option<i64>)>,
    pub last_downscale: Option<Time>,
}

impl<'a> Manifest<'a> {
    pub fn of(object: &'a ApiObject) -> Result<Self, serde_json::Error> {
        let (spec, status) = (&object.spec, &object.status);
        let selector = selector::read(&spec["selector"])?.unwrap_or_default();
        let pod: ObjectMeta = part(&spec["template"]["metadata"])?;
        // Services select on all of the template's labels.
        let template = Meta { annotations: relevant(pod.annotations.as_ref()), labels: pod.labels.unwrap_or_default() };
        Ok(Self { metadata: &object.metadata, spec, status, template, selector })
    }

    pub fn facts(self, kind: Kind) -> WorkloadFacts {
        let generation = self.metadata.generation.unwrap_or_default();
        let reference = &self.spec["workloadRef"];
        // Another kind is kept under a name that no Deployment can have.
        let template_from = reference["name"].as_str().map(|name| match text(&reference["kind"]) {
            kind if kind == "Deployment" => name.to_owned(),
            kind => format!("{kind}/{name}"),
        });
        let annotation = |key| self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
        WorkloadFacts {
            description: self.description(kind),
            replicas: if self.spec["replicas"].is_null() { 1 } else { number(&self.spec["replicas"]) },
            counted: number(&self.status["replicas"]),
            generation,
            observed: integer(&self.status["observedGeneration"]) == Some(generation),
            deleting: self.metadata.deletion_timestamp.is_some(),
            layout: match kind {
                Kind::StatefulSet => PodLayout::Ordinals(self.ordinals()),
                Kind::Deployment => PodLayout::Sets { sets: Vec::new(), argo: None },
                Kind::Rollout => PodLayout::Sets { sets: Vec::new(), argo: Some(self.argo()) },
                Kind::Other => PodLayout::Other(OtherOwner::default()),
            },
            template_from: template_from.map(|name| (name, integer(&self.status["workloadObservedGeneration"]))),
            last_downscale: annotation(compat::LAST_DOWNSCALE).and_then(|text| clock::parse(text)),
            selector: self.selector,
        }
    }

    fn description(&self, kind: Kind) -> Description {
        let pod = &self.spec["template"]["spec"];
        let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
        let ports = containers.flat_map(|container| items(&container["ports"])).filter(|port| is_tcp(port));
        let ports = ports.filter_map(|port| {
            let number = u16::try_from(port["containerPort"].as_u64()?).ok()?;
            Some(ContainerPort { name: port["name"].as_str().map(str::to_owned), port: number })
        });
        Description {
            kind,
            workload: Meta {
                labels: relevant(self.metadata.labels.as_ref()),
                annotations: relevant(self.metadata.annotations.as_ref()),
            },
            template: self.template.clone(),
            selector_keys: selector::keys(&self.selector),
            ports: ports.collect(),
            // Most workloads in the cache are not ours.
            containers: if self.template.annotations.is_empty() {
                Vec::new()
            } else {
                super::containers::running(&self.spec["template"])
            },
            network: PodNetwork { host_network: pod["hostNetwork"] == true, ..PodNetwork::default() },
            claims: self.claims(),
            spread_keys: spread_keys(pod),
            strategy: self.strategy(),
            progress_deadline: self.spec["progressDeadlineSeconds"].as_u64().map(Duration::from_secs),
        }
    }

    fn strategy(&self) -> Strategy {
        let canary = &self.spec["strategy"]["canary"];
        if self.spec["updateStrategy"]["type"] == "OnDelete" {
            Strategy::OnDelete
        } else if self.spec["strategy"]["type"] == "Recreate" {
            Strategy::Recreate
        } else if canary["steps"].get(0).is_some() && canary["trafficRouting"].is_null() {
            Strategy::BasicCanary
        } else {
            Strategy::Rolling
        }
    }

    fn claim_templates(&self) -> Vec<String> {
        let templates = items(&self.spec["volumeClaimTemplates"]);
        templates.map(|template| text(&template["metadata"]["name"])).collect()
    }

    fn claims(&self) -> Claims {
        if self.claim_templates().is_empty() {
            Claims::None
        } else if self.deletes_claims("whenScaled") || self.deletes_claims("whenDeleted") {
            Claims::MayBeDeleted
        } else {
            Claims::Retained
        }
    }

    fn deletes_claims(&self, event: &str) -> bool {
        self.spec["persistentVolumeClaimRetentionPolicy"][event] == "Delete"
    }

    fn ordinals(&self) -> StatefulSet {
        let claim_templates = self.claim_templates();
        let partition = number(&self.spec["updateStrategy"]["rollingUpdate"]["partition"]);
        StatefulSet {
            start: number(&self.spec["ordinals"]["start"]),
            ordered: self.spec["podManagementPolicy"] != "Parallel",
            partition: (self.strategy() != Strategy::OnDelete).then_some(partition),
            current_revision: text(&self.status["currentRevision"]),
            update_revision: text(&self.status["updateRevision"]),
            deletes_claims: self.deletes_claims("whenScaled") && !claim_templates.is_empty(),
            min_ready: Duration::from_secs(number(&self.spec["minReadySeconds"]).into()),
            claim_templates,
        }
    }

    fn argo(&self) -> Rollout {
        Rollout {
            stable_hash: text(&self.status["stableRS"]),
            current_hash: text(&self.status["currentPodHash"]),
            active_hash: self.status["blueGreen"]["activeSelector"].as_str().map(str::to_owned),
            aborted: self.status["abort"] == true,
            paused: self.spec["paused"] == true || self.status["pauseConditions"].get(0).is_some(),
        }
    }
}

/// Describes any object that has a pod template, a CronJob included, as if only that template's keys counted.
pub fn describe_template(object: &ApiObject, default_intercept: Intercept) -> Result<Description, serde_json::Error> {
    let mut object = object.clone();
    if let Some(job) = object.spec.pointer_mut("/jobTemplate/spec") {
        object.spec = job.take();
    }
    let mut description = Manifest::of(&object)?.facts(Kind::Other).description;
    description.network.default_intercept = default_intercept;
    Ok(description)
}

/// The topology keys of a pod's spread constraints and anti-affinities.
fn spread_keys(pod: &Value) -> Vec<String> {
    let apart = &pod["affinity"]["podAntiAffinity"];
    let preferred = items(&apart["preferredDuringSchedulingIgnoredDuringExecution"]).map(|it| &it["podAffinityTerm"]);
    let required = items(&apart["requiredDuringSchedulingIgnoredDuringExecution"]);
    let terms = items(&pod["topologySpreadConstraints"]).chain(required).chain(preferred);
    terms.map(|term| text(&term["topologyKey"])).collect::<BTreeSet<_>>().into_iter().collect()
}

fn relevant(map: Option<&BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let entries = map.into_iter().flatten().filter(|(key, _)| keys::is_ours(key) || compat::may_be_theirs(key));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Argo writes its generations as strings.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
