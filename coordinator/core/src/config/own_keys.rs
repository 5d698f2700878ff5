//! The configuration of a pod that has no StatefulSet, Deployment or Rollout. Only its own annotations count.

use std::collections::BTreeMap;

use drainwell_protocol::keys;
use drainwell_protocol::settings::{ContainerPort, PodNetwork};

use super::{Claims, Description, Policy, Strategy, WorkloadConfig, advice};
use crate::keys::{Meta, check_pod};
use crate::{Cause, Kind, ObservedContainer, Problem};

/// The policy keys that are about a size, a zone or a canary.
const NEED_A_WORKLOAD: &[&str] = &[
    keys::REPLICAS,
    keys::REPLICAS_FROM,
    keys::DIRECT_SCALE,
    keys::GROUP,
    keys::GROUP_GAP,
    keys::GROUP_ORDER,
    keys::MAX_UNAVAILABLE,
    keys::RETRY_WINDOW,
];

impl WorkloadConfig {
    /// The policy of a running pod. The injector has accepted its sidecar keys, so of those only `preset` is needed.
    pub fn of_pod(annotations: BTreeMap<String, String>) -> Self {
        Self::of_own_keys(annotations, None)
    }

    /// The same for a pod that was given its keys while it ran. Its hooks and its check are then run from outside.
    pub fn of_adopted_pod(annotations: BTreeMap<String, String>, containers: &[ObservedContainer]) -> Self {
        let ports = containers.iter().flat_map(|container| container.ports.iter().cloned());
        Self::of_own_keys(annotations, Some(ports.collect()))
    }

    fn of_own_keys(annotations: BTreeMap<String, String>, ports: Option<Vec<ContainerPort>>) -> Self {
        let is_adopted = ports.is_some();
        let description = Description {
            kind: Kind::Other,
            workload: Meta::default(),
            template: Meta { annotations, ..Meta::default() },
            selector_keys: Vec::new(),
            ports: ports.unwrap_or_default(),
            containers: Vec::new(),
            network: PodNetwork::default(),
            claims: Claims::None,
            spread_keys: Vec::new(),
            strategy: Strategy::default(),
            progress_deadline: None,
        };
        read(&description.with_preset(), |description| {
            let mut problems = check_pod(&description.template);
            let policy = Policy::read(description, &mut problems);
            let mut config = Self { managed: true, policy, problems, ..Self::default() };
            match is_adopted.then(|| description.read_settings()) {
                Some(Ok(settings)) => config.settings = Some(settings),
                Some(Err(problems)) => {
                    let unfit = |problem| format!("a pod from before the opt-in cannot be drained: {problem}");
                    config.warnings.extend(problems.iter().map(unfit));
                }
                None => {}
            }
            config
        })
    }
}

/// Gives `read_keys` only the keys that the pod will have and can use, and says what is wrong with the others.
pub(super) fn read(written: &Description, read_keys: impl FnOnce(&Description) -> WorkloadConfig) -> WorkloadConfig {
    let mut usable = written.clone();
    let (mut misplaced, mut warnings) = (Vec::new(), Vec::new());
    for key in keys::POLICY {
        let on_owner = usable.workload.annotations.remove(*key);
        if NEED_A_WORKLOAD.contains(key) {
            if usable.template.annotations.remove(*key).or(on_owner).is_some() {
                warnings.push(format!("{key} applies only to a StatefulSet, a Deployment or a Rollout"));
            }
        } else if on_owner.is_some() && on_owner.as_ref() != usable.template.annotations.get(*key) {
            let message = "is not read here; move it to the pod template's annotations".to_owned();
            misplaced.push(Problem { key: (*key).to_owned(), message });
        }
    }
    let mut config = read_keys(&usable);
    config.problems.extend(misplaced);
    config.require_delay(written);
    config.policy.min_open.get_or_insert(0);
    if !config.policy.drains(Cause::Eviction) {
        warnings.push(format!("{} leaves out eviction, the only removal that can wait for this pod", keys::DRAIN_ON));
    }
    config.warnings.extend(warnings);
    config.warnings.extend(advice::warnings(&usable, &config.policy));
    config
}
