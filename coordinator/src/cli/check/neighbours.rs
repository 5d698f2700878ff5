//! The objects of the input that stand round its workloads.

use drainwell_core::config::Description;
use drainwell_core::config::services::Service;
use drainwell_protocol::keys;
use serde_json::Value;

use super::document::Document;
use super::index::{Index, Label, Selecting};
use crate::cache::read::related;
use crate::drain;
use crate::webhooks::findings::Neighbours;
use crate::webhooks::findings::needs::config_map_names;
use crate::webhooks::inject;

pub struct Neighbourhood<'a> {
    services: Selecting<'a, Service>,
    network_policies: Selecting<'a, &'a Value>,
    /// By the name of what they scale.
    autoscalers: Index<'a, &'a str, &'a Value>,
    /// These two go by their names.
    config_maps: Index<'a, &'a str, &'a Value>,
    namespaces: Index<'a, &'a str, &'a Value>,
    /// These two concern every pod of their namespace.
    quotas: Index<'a, (), &'a Value>,
    limit_ranges: Index<'a, (), &'a Value>,
}

impl<'a> Neighbourhood<'a> {
    pub fn new(documents: &'a [Document]) -> Self {
        let all = |group: &'static str, kind: &'static str| documents.iter().filter(move |it| it.is(group, kind));
        let by_name = |it: &'a Document| (it.name(), it, &it.value);
        let by_target = |it: &'a Document| Some((it.value["spec"]["scaleTargetRef"]["name"].as_str()?, it, &it.value));
        let unkeyed = |it: &'a Document| ((), it, &it.value);
        let autoscalers = all("autoscaling", "HorizontalPodAutoscaler").chain(all("keda.sh", "ScaledObject"));
        let network_policies = all("networking.k8s.io", "NetworkPolicy").map(network_policy);
        Self {
            services: Selecting::by_labels(all("", "Service").filter_map(service).collect()),
            network_policies: Selecting::by_labels(network_policies.collect()),
            autoscalers: Index::new(autoscalers.filter_map(by_target)),
            config_maps: Index::new(all("", "ConfigMap").map(by_name)),
            namespaces: Index::new(all("", "Namespace").map(by_name)),
            quotas: Index::new(all("", "ResourceQuota").map(unkeyed)),
            limit_ranges: Index::new(all("", "LimitRange").map(unkeyed)),
        }
    }

    /// `template` is the workload's pod template.
    pub fn of(&self, workload: &Document, template: &Value, description: &Description) -> Neighbours<'_> {
        let copied = |found: Vec<&&'a Value>| found.into_iter().copied().collect::<Vec<_>>();
        let (labels, drain) = (&description.template.labels, drain::name(description.kind, workload.name()));
        let namespace = self.namespaces.beside(workload, workload.namespace()).into_iter().next();
        Neighbours {
            namespace_labels: namespace.map(|it| inject::strings(&it["metadata"]["labels"])).unwrap_or_default(),
            services: self.services.candidates(workload, labels),
            autoscalers: copied(self.autoscalers.beside(workload, [workload.name(), &drain])),
            quotas: copied(self.quotas.beside(workload, [()])),
            limit_ranges: copied(self.limit_ranges.beside(workload, [()])),
            network_policies: copied(self.network_policies.candidates(workload, labels)),
            config_maps: Some(copied(self.config_maps.beside(workload, config_map_names(&template["spec"])))),
        }
    }
}

/// A Service with no selector selects nothing.
fn service(document: &Document) -> Option<(Vec<Label>, &Document, Service)> {
    let service = related::service(&document.object().ok()?);
    let labels: Vec<_> = service.template_labels().map(|(key, value)| (key.clone(), value.clone())).collect();
    (!labels.is_empty()).then_some((labels, document, service))
}

fn network_policy(document: &Document) -> (Vec<Label>, &Document, &Value) {
    let mut labels = inject::strings(&document.value["spec"]["podSelector"]["matchLabels"]);
    // No template has it.
    labels.remove(keys::INGEST);
    (labels.into_iter().collect(), document, &document.value)
}
