//! NetworkPolicies that keep the coordinator from the sidecars.

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::settings::Settings;
use drainwell_protocol::{ADMIN_PORT, CONTAINER, keys};
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::{Neighbours, Pods, Subject};
use crate::cache::read::{items, number, selector, text};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
const COORDINATOR: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "drainwell"), ("app.kubernetes.io/part-of", "drainwell")];

/// The warning and the policy to add. `namespace` is the coordinator's.
pub(super) fn missing_policy(
    subject: &Subject,
    settings: &Settings,
    neighbours: &Neighbours,
    namespace: &str,
) -> Option<(String, Value)> {
    let mut labels = subject.description.template.labels.clone();
    labels.insert(keys::INGEST.to_owned(), "open".to_owned());
    let isolates = |policy: &&&Value| {
        let types = &policy["spec"]["policyTypes"];
        (types.is_null() || items(types).any(|it| it == "Ingress")) && selects(&policy["spec"]["podSelector"], &labels)
    };
    let isolating: Vec<_> = neighbours.network_policies.iter().filter(isolates).collect();
    let first = isolating.first().filter(|_| !settings.host_network)?;

    let mut ports = BTreeSet::from([ADMIN_PORT]);
    if subject.pods == Pods::WithoutSidecar {
        ports.extend(settings.hooks.ports().map(|(_, port)| port));
    }
    let rules = || isolating.iter().flat_map(|policy| items(&policy["spec"]["ingress"]));
    let is_open = |port: &u16| rules().any(|rule| has_port(rule, *port, subject) && has_coordinator(rule, namespace));
    let shut = ports.iter().find(|port| !is_open(port))?;
    let warning = format!(
        "NetworkPolicy {} keeps the coordinator from port {shut}, so no pod could be drained; kubectl drainwell check \
         prints the policy to add",
        text(&first["metadata"]["name"])
    );
    let own = Some(&subject.object["spec"]["selector"]).filter(|selector| selector.is_object()).cloned();
    let from = json!({
        "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: namespace}},
        "podSelector": {"matchLabels": {COORDINATOR[0].0: COORDINATOR[0].1}},
    });
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
    let mut policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": format!("{}-drainwell", subject.name())},
        "spec": {
            "podSelector": own.unwrap_or_else(|| json!({"matchLabels": subject.description.template.labels})),
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [from], "ports": ports}],
        },
    });
    json_patch::merge(&mut policy, &json!({"metadata": {"namespace": subject.object["metadata"]["namespace"]}}));
    Some((warning, policy))
}

/// A selector that is left out selects everything.
fn selects(written: &Value, labels: &BTreeMap<String, String>) -> bool {
    selector::read(written).is_ok_and(|selector| selector.is_none_or(|selector| selector.matches(labels)))
}

fn has_port(rule: &Value, wanted: u16, subject: &Subject) -> bool {
    let is_named = |name: &str| {
        let mut declared = subject.description.ports.iter();
        name == CONTAINER && wanted == ADMIN_PORT
            || declared.any(|it| it.port == wanted && it.name.as_deref() == Some(name))
    };
    let covers = |entry: &Value| match &entry["port"] {
        _ if !crate::cache::read::is_tcp(entry) => false,
        Value::Null => true,
        Value::String(name) => is_named(name),
        port => (number(port)..=number(port).max(number(&entry["endPort"]))).contains(&wanted.into()),
    };
    items(&rule["ports"]).next().is_none() || items(&rule["ports"]).any(covers)
}

/// Of the coordinator's namespace only the name is known, so a selector on any other label counts as no match.
fn has_coordinator(rule: &Value, namespace: &str) -> bool {
    let labels =
        |pairs: &[(&str, &str)]| pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let is_it = |peer: &Value| {
        let has_namespace = peer["namespaceSelector"].is_object()
            && selects(&peer["namespaceSelector"], &labels(&[(NAMESPACE_NAME, namespace)]));
        has_namespace && selects(&peer["podSelector"], &labels(&COORDINATOR)) || peer["ipBlock"]["cidr"] == "0.0.0.0/0"
    };
    items(&rule["from"]).next().is_none() || items(&rule["from"]).any(is_it)
}
