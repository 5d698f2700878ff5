//! Translates rollout-operator's labels and annotations into the one policy. Past this module nothing knows whose key
//! a setting came from.

pub mod endpoints;
mod policy;
mod reader;
mod spelling;
#[cfg(test)]
mod tests;
pub(crate) mod upkeep;
mod zone_budget;

pub use policy::{CompatPolicy, Updates};
pub(crate) use policy::{missing_leader, unreadable_last_downscale};
pub use spelling::may_be_theirs;
pub use zone_budget::ZoneAwareBudget;

use crate::config::{Description, WorkloadConfig, value};
use crate::keys::Meta;
pub(crate) use crate::zone_budget::MaxUnavailable;
use crate::{Cause, Kind, Policy, Problem};

pub const GROUP: &str = "rollout-group";
pub const NO_DOWNSCALE: &str = "grafana.com/no-downscale";
pub(crate) const PREPARE: &str = "grafana.com/prepare-downscale";
pub(crate) const GAP: &str = "grafana.com/min-time-between-zones-downscale";
pub const MAX_UNAVAILABLE: &str = "rollout-max-unavailable";
pub(crate) const PREPARE_PATH: &str = "grafana.com/prepare-downscale-http-path";
pub(crate) const PREPARE_PORT: &str = "grafana.com/prepare-downscale-http-port";
pub const LAST_DOWNSCALE: &str = "grafana.com/last-downscale";
pub(crate) const LEADER: &str = "grafana.com/rollout-downscale-leader";
pub(crate) const LEADER_READY: &str = "grafana.com/rollout-upscale-only-when-leader-ready";
pub(crate) const MIRROR_NAME: &str = "grafana.com/rollout-mirror-replicas-from-resource-name";
pub(crate) const MIRROR_KIND: &str = "grafana.com/rollout-mirror-replicas-from-resource-kind";
pub(crate) const MIRROR_VERSION: &str = "grafana.com/rollout-mirror-replicas-from-resource-api-version";
pub(crate) const WRITE_BACK: &str = "grafana.com/rollout-mirror-replicas-from-resource-write-back";
pub const DELAY: &str = "grafana.com/rollout-delayed-downscale";
pub(crate) const DELAY_URL: &str = "grafana.com/rollout-prepare-delayed-downscale-url";
pub(crate) const FORCE_REPLICAS: &str = "grafana.com/rollout-force-replicas";
pub(crate) const PAUSED: &str = "grafana.com/rollout-paused";

const LABELS: [&str; 4] = [GROUP, NO_DOWNSCALE, PREPARE, GAP];
const ANNOTATIONS: [&str; 14] = [
    MAX_UNAVAILABLE,
    PREPARE_PATH,
    PREPARE_PORT,
    LAST_DOWNSCALE,
    LEADER,
    LEADER_READY,
    MIRROR_NAME,
    MIRROR_KIND,
    MIRROR_VERSION,
    WRITE_BACK,
    DELAY,
    DELAY_URL,
    FORCE_REPLICAS,
    PAUSED,
];
/// The keys under which rollout-operator would scale a workload, or prepare its pods.
const SCALING: [&str; 7] = [MIRROR_NAME, MIRROR_KIND, LEADER, DELAY, DELAY_URL, FORCE_REPLICAS, PREPARE];

pub fn forbids_downscale(workload: &Meta) -> bool {
    workload.labels.get(NO_DOWNSCALE).is_some_and(|text| value::boolean(text) == Ok(true))
}

/// A scaling key of rollout-operator's on a workload that Drainwell scales.
pub(crate) fn rival(workload: &Meta) -> Option<Problem> {
    let is_false = |text: &str| value::boolean(text) == Ok(false);
    let switched_off = |key: &str| key == PREPARE && workload.labels.get(key).is_some_and(|text| is_false(text));
    let key = workload.keys().find(|key| SCALING.contains(key) && !switched_off(key))?;
    let message = "is a scaling key of rollout-operator, and two controllers must not scale one workload; \
                   remove it, or set the chart value grafanaAnnotations and uninstall rollout-operator";
    Some(Problem { key: key.to_owned(), message: message.to_owned() })
}

/// The label under which rollout-operator updates a workload, on one that Drainwell updates.
pub(crate) fn rival_updater(workload: &Meta, policy: &Policy) -> Option<Problem> {
    let message = "makes rollout-operator update these pods, as drainwell.dev/max-unavailable makes Drainwell; \
                   remove one, or set the chart value grafanaAnnotations and uninstall rollout-operator";
    let is_updated_twice = policy.update_limit.is_some() && workload.labels.contains_key(GROUP);
    is_updated_twice.then(|| Problem { key: GROUP.to_owned(), message: message.to_owned() })
}

/// Adds the workload's rollout-operator keys to `config`. Where Drainwell's own keys say the same thing, those win.
pub(crate) fn translate(description: &Description, config: &mut WorkloadConfig) {
    let workload = &description.workload;
    config.policy.grafana.no_downscale = forbids_downscale(workload);
    if description.kind != Kind::StatefulSet {
        return;
    }
    let slips = spelling::slips(workload);
    let meant_to_scale = slips.iter().any(|slip| SCALING.contains(&slip.meant));
    let is_theirs = workload.labels.contains_key(GROUP) || rival(workload).is_some() || meant_to_scale;
    if is_theirs || config.managed {
        config.warnings.extend(spelling::unknown(workload, &slips));
    }
    if !is_theirs {
        return;
    }
    config.policy.grafana.direct = !config.managed;
    config.managed = true;
    for slip in slips {
        if slip.meant == MAX_UNAVAILABLE {
            // Its default is the cautious value.
            config.warnings.push(slip.problem.to_string());
        } else {
            config.problems.push(slip.problem);
        }
    }
    reader::read(description, config);
    let grafana = &config.policy.grafana;
    // A bad key may have been meant to protect the pods, so they go behind the pod gate in that case too.
    if grafana.direct && (grafana.delayed.is_some() || grafana.marker.is_some() || !config.problems.is_empty()) {
        config.policy.drain_on = vec![Cause::ScaleDown];
    }
}
