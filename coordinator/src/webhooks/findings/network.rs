//! NetworkPolicies that keep the coordinator from the sidecars, or the sidecars from each other.

use std::collections::{BTreeMap, BTreeSet};

use drainwell_protocol::settings::{LateWrites, Settings};
use drainwell_protocol::{ADMIN_PORT, CONTAINER, keys};
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::{Neighbours, Pods, Subject};
use crate::cache::read::{items, number, selector, text};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
const COORDINATOR: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "drainwell"), ("app.kubernetes.io/part-of", "drainwell")];

/// Pods that must reach the workload's pods.
struct Caller<'a> {
    name: &'static str,
    /// What happens if they cannot.
    otherwise: &'static str,
    namespace: &'a str,
    labels: BTreeMap<String, String>,
    ports: BTreeSet<u16>,
    /// How a rule's `from` names them.
    peer: Value,
}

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

    let own = Some(&subject.object["spec"]["selector"]).filter(|selector| selector.is_object()).cloned();
    let own = own.unwrap_or_else(|| json!({"matchLabels": subject.description.template.labels}));
    let (mut losses, mut ingress) = (Vec::new(), Vec::new());
    for caller in callers(subject, settings, namespace, &labels, &own) {
        let rules = || isolating.iter().flat_map(|policy| items(&policy["spec"]["ingress"]));
        let admits = |rule: &Value, port: u16| has_port(rule, port, subject, settings) && caller.is_in(rule, subject);
        if let Some(shut) = caller.ports.iter().find(|port| !rules().any(|rule| admits(rule, **port))) {
            losses.push(format!("{} from port {shut}, so {}", caller.name, caller.otherwise));
            let ports: Vec<_> = caller.ports.iter().map(|port| json!({"port": port})).collect();
            ingress.push(json!({"from": [caller.peer], "ports": ports}));
        }
    }
    if ingress.is_empty() {
        return None;
    }
    let warning = format!(
        "NetworkPolicy {} keeps {}; kubectl drainwell check prints the policy to add",
        text(&first["metadata"]["name"]),
        losses.join(", and ")
    );
    let mut policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": format!("{}-drainwell", subject.name())},
        "spec": {"podSelector": own, "policyTypes": ["Ingress"], "ingress": ingress},
    });
    json_patch::merge(&mut policy, &json!({"metadata": {"namespace": subject.object["metadata"]["namespace"]}}));
    Some((warning, policy))
}

fn callers<'a>(
    subject: &'a Subject,
    settings: &Settings,
    namespace: &'a str,
    labels: &BTreeMap<String, String>,
    own_selector: &Value,
) -> Vec<Caller<'a>> {
    let mut ports = BTreeSet::from([ADMIN_PORT]);
    if subject.pods == Pods::WithoutSidecar {
        ports.extend(settings.hooks.ports().map(|(_, port)| port));
    }
    let mut callers = vec![Caller {
        name: "the coordinator",
        otherwise: "no pod could be drained",
        namespace,
        labels: COORDINATOR.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        ports,
        peer: json!({
            "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: namespace}},
            "podSelector": {"matchLabels": {COORDINATOR[0].0: COORDINATOR[0].1}},
        }),
    }];
    if settings.in_flight.late_writes == LateWrites::Forward {
        callers.push(Caller {
            name: "the workload's other pods",
            otherwise: "a closed pod could not forward its late writes",
            namespace: namespace_of(subject),
            labels: labels.clone(),
            ports: settings.ports.iter().map(|gated| gated.listen).collect(),
            peer: json!({"podSelector": own_selector}),
        });
    }
    callers
}

fn namespace_of<'a>(subject: &'a Subject) -> &'a str {
    subject.object["metadata"]["namespace"].as_str().unwrap_or_default()
}

/// A selector that is left out selects everything.
fn selects(written: &Value, labels: &BTreeMap<String, String>) -> bool {
    selector::read(written).is_ok_and(|selector| selector.is_none_or(|selector| selector.matches(labels)))
}

fn has_port(rule: &Value, wanted: u16, subject: &Subject, settings: &Settings) -> bool {
    let is_named = |name: &str| {
        let mut declared = subject.description.ports.iter();
        name == CONTAINER && wanted == ADMIN_PORT
            || settings.ports.iter().any(|it| it.listen == wanted && it.name.as_deref() == Some(name))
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

impl Caller<'_> {
    /// Of a namespace only the name is known, so a selector on any other label counts as no match.
    fn is_in(&self, rule: &Value, subject: &Subject) -> bool {
        let is_it = |peer: &Value| {
            let has_namespace = match &peer["namespaceSelector"] {
                Value::Null => self.namespace == namespace_of(subject),
                selector => selects(selector, &[(NAMESPACE_NAME.to_owned(), self.namespace.to_owned())].into()),
            };
            match &peer["ipBlock"] {
                Value::Null => has_namespace && selects(&peer["podSelector"], &self.labels),
                block => block["cidr"] == "0.0.0.0/0",
            }
        };
        items(&rule["from"]).next().is_none() || items(&rule["from"]).any(is_it)
    }
}
