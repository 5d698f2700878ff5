//! Opting out is an update like any other. The Drain keeps the workload's last valid keys, and the pods that have a
//! sidecar are drained under those. If the Drain has lost them, the pods' own keys stand in.

use std::collections::BTreeMap;

use drainwell_protocol::{duration, keys};

use super::{Description, WorkloadConfig};
use crate::keys::is_ours;
use crate::{Endpoint, Kind, Pod, Workload};

/// After an opt-out the size is its owner's again.
const ABOUT_THE_SIZE: [&str; 3] = [keys::REPLICAS, keys::REPLICAS_FROM, keys::DIRECT_SCALE];

/// What the pod template's label says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptIn {
    #[default]
    Yes,
    /// The label has been taken off, and pods with a sidecar are left.
    Withdrawn,
    /// There are keys and no label, so no pod is drained or kept.
    KeysOnly,
}

impl Description {
    pub(super) fn keys_to_keep(&self) -> Vec<String> {
        let policy = keys::POLICY.iter().filter(|key| !ABOUT_THE_SIZE.contains(key));
        let written = policy.chain(keys::SIDECAR).filter_map(|key| {
            let value = self.workload.annotations.get(*key).or(self.template.annotations.get(*key))?;
            Some(format!("{key}={value}"))
        });
        written.collect()
    }
}

impl Pod {
    /// What stands in for a Drain's kept keys. `own` are the policy keys among the pod's annotations. `None` unless it
    /// has yet to end, and its sidecar or those keys give a delay.
    pub fn keys_to_keep(&self, own: &[(String, String)]) -> Option<Vec<String>> {
        if self.endpoint != Endpoint::Sidecar || !self.is_active() && !self.is_terminating() {
            return None;
        }
        let mut kept: BTreeMap<_, _> =
            own.iter().filter(|(key, _)| !ABOUT_THE_SIZE.contains(&key.as_str())).cloned().collect();
        kept.extend(self.deletion.delay.map(|delay| (keys::DELAY.to_owned(), duration::format(delay))));
        let has_delay = WorkloadConfig::of_pod(kept.clone()).problems.iter().all(|problem| problem.key != keys::DELAY);
        has_delay.then(|| kept.iter().map(|(key, value)| format!("{key}={value}")).collect())
    }
}

impl WorkloadConfig {
    /// Whether pods without a sidecar are held too.
    pub fn keeps_every_pod(&self) -> bool {
        self.managed && self.opt_in == OptIn::Yes
    }

    /// As [`WorkloadConfig::read`], for a workload whose Drain has `kept` these keys.
    pub fn read_with_kept(description: &Description, grafana: bool, kept: &[String]) -> Self {
        if description.is_enabled() || kept.is_empty() || description.kind == Kind::Other {
            return Self::read(description, grafana);
        }
        let mut before = description.clone();
        for meta in [&mut before.workload, &mut before.template] {
            meta.labels.retain(|key, _| !is_ours(key));
            meta.annotations.retain(|key, _| !is_ours(key));
        }
        before.template.labels.insert(keys::ENABLED.to_owned(), "true".to_owned());
        let kept = kept.iter().filter_map(|line| line.split_once('='));
        before.template.annotations.extend(kept.map(|(key, value)| (key.to_owned(), value.to_owned())));
        // The keys were valid, and whatever else has changed is about the pods to come.
        Self { opt_in: OptIn::Withdrawn, problems: Vec::new(), warnings: Vec::new(), ..Self::read(&before, grafana) }
    }
}

impl Workload {
    /// Whether the pod has no sidecar, in a workload that does not ask for one. Its removal is neither held nor reported.
    pub fn leaves_alone(&self, pod: &Pod) -> bool {
        self.config.opt_in != OptIn::Yes && pod.endpoint != Endpoint::Sidecar
    }
}
