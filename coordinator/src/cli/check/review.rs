//! Judges each workload of the input, with the coordinator's own code and the objects that stand beside it.

use std::collections::BTreeMap;
use std::fmt;

use drainwell_core::config::Description;
use drainwell_core::config::services::Service;
use drainwell_core::keys::is_ours;
use drainwell_core::workloads::rollout;
use drainwell_core::{Kind, Size, WorkloadConfig};
use drainwell_protocol::keys;
use serde::Serialize;
use serde_json::Value;

use super::document::Document;
use super::explain::explain;
use super::preset::expansion;
use crate::cache::ReadOptions;
use crate::cache::read::manifest::{self, Manifest, WorkloadFacts};
use crate::cache::read::related;
use crate::drain;
use crate::webhooks::inject;

/// What there is to say about one object, or one file.
#[derive(Default, Serialize)]
pub struct Finding {
    title: String,
    pub managed: bool,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    explanation: Vec<String>,
}

impl Finding {
    pub fn unreadable(title: String, why: String) -> Self {
        Self { title, errors: vec![why], ..Self::default() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Names and keys come from the input, and must not drive the terminal or forge a line.
        let mut line = |prefix: &str, text: &str| writeln!(f, "{prefix}{}", text.replace(char::is_control, "\u{fffd}"));
        line("", &self.title)?;
        self.errors.iter().try_for_each(|text| line("  error: ", text))?;
        self.warnings.iter().try_for_each(|text| line("  warning: ", text))?;
        self.explanation.iter().try_for_each(|text| line("  ", text))?;
        line("", "")
    }
}

struct Input<'a> {
    documents: &'a [Document],
    workloads: Vec<(&'a Document, WorkloadFacts)>,
    services: Vec<(&'a Document, Service)>,
    options: ReadOptions,
}

pub fn findings(documents: &[Document], options: ReadOptions) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut input = Input { documents, workloads: Vec::new(), services: Vec::new(), options };
    for document in documents {
        if let Some(kind) = document.workload_kind() {
            match document.object().and_then(|object| Ok(Manifest::of(&object)?.facts(kind))) {
                Ok(facts) => input.workloads.push((document, facts)),
                Err(error) if document.has_keys(options.grafana) => {
                    findings.push(Finding::unreadable(
                        document.title(),
                        format!("is not a valid {}: {error}", document.value["kind"].as_str().unwrap_or_default()),
                    ));
                }
                Err(_) => {}
            }
        } else if document.is("", "Service") {
            input.services.extend(document.object().ok().map(|object| (document, related::service(&object))));
        } else {
            findings.extend(unsupported(document));
        }
    }
    findings.extend(input.workloads.iter().filter_map(|(document, facts)| input.workload(document, facts)));
    findings
}

fn unsupported(document: &Document) -> Option<Finding> {
    let has_ours = |meta: &Value| {
        ["labels", "annotations"].iter().any(|map| inject::strings(&meta[map]).keys().any(|key| is_ours(key)))
    };
    let template = &document.value["spec"]["template"]["metadata"];
    (!document.is_owned() && has_ours(template)).then(|| {
        let (kind, version) = (&document.value["kind"], &document.value["apiVersion"]);
        let why =
            format!("is not drained: the kind {kind} of {version} is unknown, or has no containers in its template");
        Finding::unreadable(document.title(), why)
    })
}

impl Input<'_> {
    fn workload(&self, document: &Document, facts: &WorkloadFacts) -> Option<Finding> {
        let mut finding = Finding { title: document.title(), errors: document.strays(), ..Finding::default() };
        let Some((mut description, template)) = self.describe(document, facts) else {
            finding
                .warnings
                .push("is not checked: the Deployment that its workloadRef names is not in the input".to_owned());
            return document.has_keys(self.options.grafana).then_some(finding);
        };
        description.network.default_intercept = self.options.intercept;
        let services = self.services.iter().filter(|(service, _)| service.is_beside(document));
        let config = manifest::review(&description, self.options.grafana, services.map(|(_, service)| service));
        if !config.managed {
            return (!finding.errors.is_empty()).then_some(finding);
        }
        finding.managed = true;
        finding.errors.extend(document.unquoted.iter().cloned().chain(template.malformed()));
        finding.errors.extend(config.problems.iter().map(ToString::to_string));
        finding.warnings.extend(config.warnings.iter().cloned());
        finding.warnings.extend(config.policy.forced_queue_warning(facts.replicas));
        finding.warnings.extend(config.policy.lone_pod_warning(description.kind, facts.replicas));
        finding.warnings.extend(config.cautions(&description));
        if config.settings.is_some() {
            let pod = template.value["spec"]["template"].clone();
            match inject::rehearse(pod, self.options.intercept, self.namespace_labels(document)) {
                Ok(warnings) => finding.warnings.extend(warnings.iter().map(ToString::to_string)),
                Err(problems) => {
                    let further = problems.iter().filter(|problem| !config.problems.contains(problem));
                    finding.errors.extend(further.map(ToString::to_string));
                }
            }
        }
        let drain = drain::name(description.kind, document.name());
        finding.warnings.extend(self.autoscalers(document, &drain, &config));
        finding.explanation = expansion(&description);
        if finding.errors.is_empty() {
            finding.explanation.extend(explain(description.kind, &drain, &config));
        }
        Some(finding)
    }

    /// Those of the workload's namespace, if that is in the input.
    fn namespace_labels(&self, workload: &Document) -> BTreeMap<String, String> {
        let is_its = |other: &&Document| other.is("", "Namespace") && workload.namespace() == Some(other.name());
        let namespace = self.documents.iter().find(is_its);
        namespace.map(|namespace| inject::strings(&namespace.value["metadata"]["labels"])).unwrap_or_default()
    }

    /// The description as the engine would have it, and the document that holds the pod template.
    fn describe<'a>(&'a self, document: &'a Document, facts: &WorkloadFacts) -> Option<(Description, &'a Document)> {
        let own = &facts.description;
        let mut beside = self.workloads.iter().filter(|(other, _)| other.is_beside(document));
        if let Some((name, _)) = &facts.template_from {
            let (source, facts) =
                beside.find(|(other, facts)| facts.description.kind == Kind::Deployment && other.name() == name)?;
            return Some((rollout::with_template(own, &facts.description), source));
        }
        let refers =
            |facts: &WorkloadFacts| facts.template_from.as_ref().is_some_and(|(name, _)| name == document.name());
        let user = beside.find(|(_, facts)| own.kind == Kind::Deployment && refers(facts));
        Some((user.map_or_else(|| own.clone(), |(_, user)| rollout::as_template(own, &user.description)), document))
    }

    fn autoscalers(&self, workload: &Document, drain: &str, config: &WorkloadConfig) -> Vec<String> {
        let is_autoscaler = |other: &&Document| {
            other.is("autoscaling", "HorizontalPodAutoscaler") || other.is("keda.sh", "ScaledObject")
        };
        let size = &config.policy.size;
        let warning = |autoscaler: &Document| {
            let (name, target) = (autoscaler.name(), &autoscaler.value["spec"]["scaleTargetRef"]);
            // KEDA's default.
            let kind = target["kind"].as_str().unwrap_or("Deployment");
            let follows_drain =
                *size == Size::OwnDrain || size.source().is_some_and(|it| it.is_drain() && it.name == drain);
            if workload.value["kind"] == kind && target["name"] == workload.name() && *size != Size::Hold {
                Some(format!(
                    "the autoscaler {name} will fight the declared size; point it at the Drain {drain}, and set {}: drain",
                    keys::REPLICAS_FROM
                ))
            } else if kind == "Drain" && target["name"] == drain && !follows_drain {
                Some(format!(
                    "the autoscaler {name} scales its Drain, which it does not follow; set {}: drain",
                    keys::REPLICAS_FROM
                ))
            } else {
                None
            }
        };
        self.documents
            .iter()
            .filter(is_autoscaler)
            .filter(|other| other.is_beside(workload))
            .filter_map(warning)
            .collect()
    }
}
