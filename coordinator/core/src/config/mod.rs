//! Turns what a user wrote on a workload into one policy, and says what is wrong with it.

mod advice;
mod deletion;
mod hooks;
mod opt_out;
mod outside;
mod own_keys;
mod policy;
mod removers;
pub mod services;
pub(crate) mod value;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use drainwell_protocol::keys;
use drainwell_protocol::presets::{self, Preset};
use drainwell_protocol::settings::{ContainerPort, ContainerSpec, PodNetwork, Settings, gated_udp_port};

pub use deletion::{Claims, DEFAULT_DELETE_GRACE};
pub use opt_out::OptIn;
pub use policy::{DirectScale, Policy, Size, Source};

use crate::keys::{Meta, is_ours};
use crate::{Kind, Problem, compat};

/// The spellings of `true` that the webhooks' label selector lists.
pub const ENABLED: [&str; 3] = ["true", "True", "TRUE"];

/// Whether these labels, of a pod or its template, have the one that opts in.
pub fn opts_in(labels: &BTreeMap<String, String>) -> bool {
    labels.get(keys::ENABLED).is_some_and(|value| ENABLED.contains(&value.as_str()))
}

/// The parts of a workload's manifest that its configuration is read from.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub kind: Kind,
    pub workload: Meta,
    pub template: Meta,
    /// The label keys in its selector.
    pub selector_keys: Vec<String>,
    /// The application's TCP ports.
    pub ports: Vec<ContainerPort>,
    /// The containers that stay running, with the default one first.
    pub containers: Vec<ContainerSpec>,
    pub network: PodNetwork,
    /// Those of a StatefulSet's volume claim templates.
    pub claims: Claims,
    /// The node labels over which its template asks for its pods to be spread.
    pub spread_keys: Vec<String>,
    pub strategy: Strategy,
    pub progress_deadline: Option<Duration>,
}

impl Description {
    /// The sidecar settings of its pods, if they will get a sidecar.
    pub fn sidecar_settings(&self) -> Option<Settings> {
        self.is_enabled().then(|| self.read_settings().ok())?
    }

    /// Whether its pods will get a sidecar.
    pub fn is_enabled(&self) -> bool {
        opts_in(&self.template.labels)
    }

    fn read_settings(&self) -> Result<Settings, Vec<Problem>> {
        Settings::from_annotations(&self.template.annotations, &self.ports, self.network)
    }

    /// As if the template had its preset's keys written out. Past this nothing knows where a key came from.
    fn with_preset(&self) -> Cow<'_, Self> {
        match presets::expand(&self.template.annotations) {
            Cow::Borrowed(_) => Cow::Borrowed(self),
            Cow::Owned(annotations) => {
                let template = Meta { labels: self.template.labels.clone(), annotations };
                Cow::Owned(Self { template, ..self.clone() })
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Rolling,
    Recreate,
    OnDelete,
    /// An Argo canary with steps and no traffic router, whose weights are pod counts.
    BasicCanary,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadConfig {
    /// The workload has opted in, rightly or wrongly.
    pub managed: bool,
    pub opt_in: OptIn,
    /// The keys to keep for an opt-out, each as `KEY=VALUE`.
    pub keys: Vec<String>,
    /// Holds the cautious default wherever a key is bad.
    pub policy: Policy,
    /// The sidecar settings of its pod template.
    pub settings: Option<Settings>,
    pub claims: Claims,
    pub spread_keys: Vec<String>,
    /// Any of these makes the workload Invalid.
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
}

impl WorkloadConfig {
    /// With `grafana`, rollout-operator's labels and annotations are read too.
    pub fn read(description: &Description, grafana: bool) -> Self {
        let keys = description.keys_to_keep();
        let description = &*description.with_preset();
        let Description { workload, template, .. } = description;
        let enabled = template.labels.get(keys::ENABLED);
        let opted_out = enabled.is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let native = !opted_out && workload.keys().chain(template.keys()).any(is_ours);
        if native && description.kind == Kind::Other {
            return own_keys::read(description, Self::native);
        }
        let mut config = if native { Self { keys, ..Self::native(description) } } else { Self::default() };
        config.claims = description.claims;
        if grafana {
            compat::translate(description, &mut config);
        } else if native {
            config.problems.extend(compat::rival(workload));
            config.problems.extend(compat::rival_updater(workload, &config.policy));
        }
        if native {
            config.require_delay(description);
            config.warnings.extend(advice::warnings(description, &config.policy));
        }
        config
    }

    fn native(description: &Description) -> Self {
        let Description { workload, template, .. } = description;
        let mut problems = crate::keys::check(workload, template);
        let policy = Policy::read(description, &mut problems);
        let mut flag = |key: &str, message: &str| {
            if !problems.iter().any(|problem| problem.key == key) {
                problems.push(Problem { key: key.to_owned(), message: message.to_owned() });
            }
        };
        if !description.is_enabled() {
            flag(keys::ENABLED, "must be \"true\" under spec.template.metadata.labels, or no pod is drained or kept");
        }
        if description.selector_keys.iter().any(|key| key == keys::INGEST) {
            flag(keys::INGEST, "changes when a pod drains, so it belongs in a Service's selector, not the workload's");
        }
        if let Some(problem) = gated_udp_port(&template.annotations, &description.ports, &description.containers) {
            flag(&problem.key, &problem.message);
        }
        let settings = description.read_settings();
        for problem in settings.as_ref().map_or_else(Clone::clone, |settings| hooks::problems(description, settings)) {
            flag(&problem.key, &problem.message);
        }
        Self {
            managed: true,
            opt_in: if description.is_enabled() { OptIn::Yes } else { OptIn::KeysOnly },
            keys: Vec::new(),
            spread_keys: description.spread_keys.clone(),
            policy,
            settings: settings.ok(),
            claims: description.claims,
            problems,
            warnings: Vec::new(),
        }
    }

    fn require_delay(&mut self, description: &Description) {
        let Description { workload, template, .. } = description;
        let written = workload.keys().chain(template.keys()).any(|key| key == keys::DELAY);
        let may_be_meant = Preset::of(&template.annotations).is_err();
        if !written && !may_be_meant && !self.policy.has_prepare_endpoint() {
            let message = "is required; set it to how long a pod must be kept after its ingest stops, such as 5m or 0s";
            self.problems.push(Problem { key: keys::DELAY.to_owned(), message: message.to_owned() });
        }
    }
}
