//! What there is to say about a workload among the objects round it. `check` and `apply` both say just this.
//!
//! It is pure. `check` takes the neighbours from its input, and the workload webhook from the cluster.

mod autoscalers;
mod helm;
pub mod needs;
mod network;
mod quota;

use std::collections::BTreeMap;

use drainwell_core::config::Description;
use drainwell_core::config::services::{self, Service};
use drainwell_core::keys::Meta;
use drainwell_core::{OptIn, Problem, WorkloadConfig};
use drainwell_protocol::presets::Level;
use drainwell_protocol::settings::Settings;
use serde_json::Value;

use self::needs::TestedNeed;
use super::inject::{self, PodContext, SidecarTemplate};
use crate::cache::read::items;

pub struct Subject<'a> {
    /// The workload's manifest.
    pub object: &'a Value,
    /// Its pod template, which a Rollout may have from a Deployment.
    pub template: &'a Value,
    pub replicas: u32,
    pub description: &'a Description,
    pub config: &'a WorkloadConfig,
    pub pods: Pods,
}

/// Which pods the workload has when the manifest is applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pods {
    None,
    WithoutSidecar,
    WithSidecar,
}

#[derive(Default)]
pub struct Neighbours<'a> {
    pub namespace_labels: BTreeMap<String, String>,
    pub services: Vec<&'a Service>,
    pub autoscalers: Vec<&'a Value>,
    pub quotas: Vec<&'a Value>,
    pub limit_ranges: Vec<&'a Value>,
    pub network_policies: Vec<&'a Value>,
    /// `None` for the coordinator, which has no right to read them.
    pub config_maps: Option<Vec<&'a Value>>,
}

/// What the install decides.
pub struct Install<'a> {
    pub namespace: &'a str,
    pub sidecar: &'a SidecarTemplate,
}

#[derive(Default)]
pub struct Findings {
    /// Something would refuse the new pods only because of the sidecar. `apply` is refused too.
    pub outages: Vec<Problem>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<String>,
    /// Each need of its preset. See [`Findings::unmet_needs`].
    pub needs: Vec<TestedNeed>,
    /// The NetworkPolicy that a drain needs, if one is missing.
    pub policy_to_add: Option<Value>,
    /// A pod of the template, with its sidecar.
    pub pod: Option<Value>,
}

pub fn findings(subject: &Subject, neighbours: &Neighbours, install: &Install) -> Findings {
    let Subject { description, config, .. } = *subject;
    let (mut errors, mut warnings) = services::review(description, config, neighbours.services.iter().copied());
    errors.splice(0..0, config.problems.iter().cloned());
    if config.opt_in != OptIn::Withdrawn {
        errors.extend(neighbours.services.iter().filter_map(|service| services::unmatched(service, description)));
    }
    warnings.splice(0..0, config.warnings.iter().cloned());
    let mut found = Findings { errors, warnings, ..Findings::default() };
    if !config.managed || config.opt_in == OptIn::Withdrawn {
        return found;
    }
    let size = subject.replicas.max(autoscalers::least_size(subject, neighbours));
    found.warnings.extend(config.policy.forced_queue_warning(size));
    found.warnings.extend(config.lone_pod_warning(description.kind, size));
    found.warnings.extend(config.cautions(description));
    found.warnings.extend(autoscalers::warnings(subject, neighbours));
    found.warnings.extend(helm::warning(subject));
    // A Rollout that takes its template from a Deployment is applied without it.
    if let Some(settings) = config.settings.as_ref().filter(|_| subject.template.is_object()) {
        found.add_injection(subject, settings, neighbours, install);
        found.needs = needs::test(subject, settings, neighbours.config_maps.as_deref());
        let warnings = found.needs.iter().filter_map(|need| need.problem(Level::Warning));
        found.warnings.extend(warnings.map(|problem| problem.to_string()));
    }
    found
}

impl Findings {
    /// These are errors, and `apply` is refused too. They do not make the Drain `Invalid`.
    pub fn unmet_needs(&self) -> Vec<Problem> {
        self.needs.iter().filter_map(|need| need.problem(Level::Error)).collect()
    }

    fn add_injection(&mut self, subject: &Subject, settings: &Settings, neighbours: &Neighbours, install: &Install) {
        let windows = inject::windows_refusal(&subject.template["spec"]);
        if let Some(refusal) = windows.or_else(|| settings.redirect_refusal(&neighbours.namespace_labels)) {
            return self.outages.push(refusal);
        }
        let limit_ranges: Vec<_> =
            neighbours.limit_ranges.iter().flat_map(|it| items(&it["spec"]["limits"])).cloned().collect();
        let plain = quota::with_defaults(subject.template.clone(), &limit_ranges);
        let context = PodContext {
            default_intercept: subject.description.network.default_intercept,
            namespace: Meta { labels: neighbours.namespace_labels.clone(), ..Meta::default() },
            workload: subject.config.clone().into(),
            limit_ranges,
            ..PodContext::default()
        };
        match inject::inject(plain.clone(), install.sidecar, "", &context) {
            Ok(inject::Injected { pod, warnings }) => {
                let pod = quota::with_defaults(pod, &context.limit_ranges);
                self.warnings.extend(warnings.iter().map(ToString::to_string));
                self.outages.extend(quota::shortfall(subject, &plain, &pod, &neighbours.quotas));
                if let Some((warning, policy)) =
                    network::missing_policy(subject, settings, neighbours, install.namespace)
                {
                    self.warnings.push(warning);
                    self.policy_to_add = Some(policy);
                }
                self.pod = Some(pod);
            }
            Err(mut problems) => {
                problems.retain(|problem| !self.errors.contains(problem));
                self.errors.extend(problems);
            }
        }
    }
}

impl Subject<'_> {
    fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }
}
