//! Judges each workload of the input, with the coordinator's own code and the objects that stand beside it.

use std::fmt;

use drainwell_core::config::Description;
use drainwell_core::keys::is_ours;
use drainwell_core::workloads::rollout;
use drainwell_core::{Cause, Kind, WorkloadConfig};
use drainwell_protocol::settings::Settings;
use serde::Serialize;
use serde_json::Value;

use super::document::Document;
use super::explain::explain;
use super::index::Index;
use super::neighbours::Neighbourhood;
use super::preset::expansion;
use crate::cache::ReadOptions;
use crate::cache::read::manifest::{Manifest, WorkloadFacts};
use crate::drain;
use crate::webhooks::findings::{self, Install, Pods, Subject};
use crate::webhooks::inject;

/// What there is to say about one object, or one file.
#[derive(Default, Serialize)]
pub struct Finding {
    title: String,
    pub managed: bool,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub explanation: Vec<String>,
    /// A pod of its template, with its sidecar.
    #[serde(skip)]
    pub pod: Option<Value>,
    #[serde(skip)]
    pub settings: Option<Settings>,
    /// Why the update that opts in would keep its running pods, in words that follow "its".
    #[serde(skip)]
    pub keeps_old_pods: Option<String>,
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

type Workload<'a> = (&'a Document, WorkloadFacts);

struct Input<'a> {
    /// By name.
    deployments: Index<'a, &'a str, &'a Workload<'a>>,
    /// By the name of the Deployment that they take their template from.
    rollouts: Index<'a, &'a str, &'a Workload<'a>>,
    neighbourhood: Neighbourhood<'a>,
    options: ReadOptions,
    install: &'a Install<'a>,
}

pub fn findings(documents: &[Document], options: ReadOptions, install: &Install) -> Vec<Finding> {
    let (mut findings, mut workloads) = (Vec::new(), Vec::<Workload>::new());
    for document in documents {
        let Some(kind) = document.workload_kind() else {
            findings.extend(unsupported(document));
            continue;
        };
        match document.object().and_then(|object| Ok(Manifest::of(&object)?.facts(kind))) {
            Ok(facts) => workloads.push((document, facts)),
            Err(error) if document.has_keys(options.grafana) => {
                findings.push(Finding::unreadable(
                    document.title(),
                    format!("is not a valid {}: {error}", document.value["kind"].as_str().unwrap_or_default()),
                ));
            }
            Err(_) => {}
        }
    }
    let deployments = workloads.iter().filter(|(_, facts)| facts.description.kind == Kind::Deployment);
    let rollouts = workloads.iter().filter_map(|it| Some((it.1.template_from.as_ref()?.0.as_str(), it.0, it)));
    let input = Input {
        deployments: Index::new(deployments.map(|it| (it.0.name(), it.0, it))),
        rollouts: Index::new(rollouts),
        neighbourhood: Neighbourhood::new(documents),
        options,
        install,
    };
    findings.extend(workloads.iter().filter_map(|(document, facts)| input.workload(document, facts)));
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
        let config = WorkloadConfig::read(&description, self.options.grafana);
        let pods = match (document.value["metadata"]["uid"].is_null(), document.opts_in) {
            (true, _) => Pods::None,
            (false, true) => Pods::WithoutSidecar,
            (false, false) => Pods::WithSidecar,
        };
        let subject = Subject {
            object: &document.value,
            template: &template.value["spec"]["template"],
            replicas: facts.replicas,
            description: &description,
            config: &config,
            pods,
        };
        let neighbours = self.neighbourhood.of(document, subject.template, &description);
        let found = findings::findings(&subject, &neighbours, self.install);
        finding.managed = config.managed;
        if config.managed {
            finding.errors.extend(document.unquoted.iter().cloned().chain(template.malformed()));
        }
        finding
            .errors
            .extend(found.errors.iter().chain(&found.outages).chain(&found.unmet_needs()).map(ToString::to_string));
        if !config.managed {
            return (!finding.errors.is_empty()).then_some(finding);
        }
        (finding.warnings, finding.pod, finding.settings) = (found.warnings, found.pod, config.settings.clone());
        finding.explanation = expansion(&description, &found.needs);
        if finding.errors.is_empty() {
            finding.explanation.extend(explain(
                description.kind,
                &drain::name(description.kind, document.name()),
                &config,
            ));
        }
        if let Some(policy) = found.policy_to_add {
            finding.explanation.push("This NetworkPolicy is missing:".to_owned());
            let yaml = serde_saphyr::to_string(&policy).expect("JSON is YAML");
            finding.explanation.extend(yaml.lines().map(|line| format!("  {line}")));
        }
        finding.keeps_old_pods = config.why_not_from_outside().filter(|_| config.policy.drains(Cause::Update));
        Some(finding)
    }

    /// The description as the engine would have it, and the document that holds the pod template.
    fn describe<'a>(&'a self, document: &'a Document, facts: &WorkloadFacts) -> Option<(Description, &'a Document)> {
        let own = &facts.description;
        if let Some((name, _)) = &facts.template_from {
            let (source, facts) = self.deployments.beside(document, [name.as_str()]).into_iter().next()?;
            return Some((rollout::with_template(own, &facts.description), source));
        }
        let name = (own.kind == Kind::Deployment).then(|| document.name());
        let user = self.rollouts.beside(document, name).into_iter().next();
        Some((user.map_or_else(|| own.clone(), |(_, user)| rollout::as_template(own, &user.description)), document))
    }
}
