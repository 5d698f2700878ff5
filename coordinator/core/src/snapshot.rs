//! A workload as the coordinator sees it: the snapshot from which every decision is made.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drainwell_protocol::keys;

use crate::{Endpoint, History, Pod, PodLayout, PodRef, Problem, Roster, Time, WorkloadConfig};

/// One version of an object. A write that carries this has no effect if the object has changed since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectVersion {
    pub name: String,
    pub uid: String,
    pub version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub object_version: ObjectVersion,
    /// `spec.replicas`.
    pub replicas: u32,
    /// `status.replicas`: how many pods its controller last counted, with Drainwell's label or without.
    pub counted: u32,
    /// `metadata.generation`.
    pub generation: i64,
    /// Its controller has acted on the present spec.
    pub observed: bool,
    pub config: Arc<WorkloadConfig>,
    /// What is wrong outside the workload's own keys, such as a Service that goes around the gate.
    pub problems: Vec<Problem>,
    /// What is particular to its kind. Only [`crate::workloads`] looks inside.
    pub layout: PodLayout,
    pub pods: Vec<Pod>,
    /// The pods that it no longer controls or that are gone, as they last were, until their ends are reported.
    pub former_pods: Vec<Pod>,
    /// The pods whose ends have been reported lately, each as its [`PodRef`] prints.
    pub reported: Arc<BTreeSet<String>>,
    /// It is gone, or it or its namespace is being deleted.
    pub is_deleted: bool,
    /// `pods` also holds those without Drainwell's label, so a pod that is not listed does not exist.
    pub all_pods: bool,
    /// The `/scale` of the resource that the size comes from, or why it cannot be read.
    pub source: Option<Result<Scale, String>>,
    pub drain: Option<Drain>,
    pub history: History,
    /// rollout-operator's `last-downscale` annotation.
    pub last_downscale: Option<Time>,
    /// Read on request, and dropped when the workload's spec or its set of pods changes.
    pub claims: Option<VolumeClaims>,
    /// The disruption budgets that cover its pods. Needed only while an eviction is asked for.
    pub budgets: Vec<DisruptionBudget>,
}

impl Workload {
    pub fn name(&self) -> &str {
        &self.object_version.name
    }

    pub fn uid(&self) -> &str {
        &self.object_version.uid
    }

    /// The pods that its controller counts.
    pub(crate) fn active(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.is_active())
    }

    /// Stands in for its earlier size when no Drain has kept that. Any surplus may be a scale-down's.
    pub(crate) fn greatest_recent_size(&self) -> u32 {
        self.replicas.max(crate::size::count(self.active()))
    }

    /// Whether it has had a spec that is on no record, and so perhaps a greater size than its Drain has.
    pub(crate) fn has_missed_a_generation(&self) -> bool {
        self.history.generation.is_some_and(|recorded| self.generation > recorded + 1)
    }

    /// The least that its Drain must have, for any surplus that may be a scale-down's to be taken for one.
    pub(crate) fn size_to_record(&self) -> u32 {
        if self.has_missed_a_generation() { self.greatest_recent_size() } else { self.replicas }
    }

    /// The pod is released and its controller wants it gone, so it may be deleted at any moment.
    pub(crate) fn is_removing(&self, pod: &Pod) -> bool {
        pod.is_active() && pod.release().is_some() && self.controller().is_condemned(pod, self.replicas)
    }

    /// Its Drain was left by an earlier workload of the same name. If that only let its pods go, as with
    /// `--cascade=orphan`, this one carries on with them and with their Drain.
    pub(crate) fn has_inherited_drain(&self) -> bool {
        let Some(drain) = &self.drain else { return false };
        if let Some(owner) = &drain.owner {
            return owner != self.uid();
        }
        let active = self.pods.iter().chain(&self.former_pods).filter(|pod| pod.is_active());
        let active: BTreeSet<_> = active.map(PodRef::of).collect();
        drain.outlives_workload && !drain.roster.pods().any(|listed| active.contains(&listed))
    }

    /// The pod's delay, if it can be evicted although the workload is Invalid. Otherwise whoever can break a workload's
    /// configuration, as with a Service, could hold up every node drain.
    pub(crate) fn delay_despite_problems(&self, pod: &Pod) -> Option<Duration> {
        let config = self.config_of(pod);
        let is_wrong = |key: &str| config.problems.iter().any(|problem| problem.key == key);
        let is_theirs = |problem: &Problem| !crate::keys::is_ours(&problem.key);
        let has_unknown_limit =
            is_wrong(keys::GROUP) || is_wrong(keys::MAX_UNAVAILABLE) || config.problems.iter().any(is_theirs);
        if pod.endpoint != Endpoint::Sidecar || has_unknown_limit {
            return None;
        }
        if is_wrong(keys::DELAY) { pod.deletion.delay } else { Some(config.policy.delay) }
    }

    /// Everything that makes it Invalid.
    pub(crate) fn all_problems(&self) -> Vec<Problem> {
        let mut problems: Vec<_> = self.config.problems.iter().chain(&self.problems).cloned().collect();
        if let (Some(source), Some(Err(why))) = (self.config.policy.size.source(), &self.source) {
            problems.push(Problem { key: source.key.to_owned(), message: why.clone() });
        }
        problems
    }
}

/// A `/scale` subresource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scale {
    pub replicas: u32,
    pub status_replicas: u32,
}

/// The parts of the Drain object that decisions rest on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drain {
    pub object_version: ObjectVersion,
    pub created: Time,
    /// The UID of the workload that owns it.
    pub owner: Option<String>,
    /// The garbage collector leaves it when its workload goes, so it is the coordinator's to delete.
    pub outlives_workload: bool,
    pub replicas: u32,
    pub cancelled: bool,
    pub turn_until: Option<Time>,
    pub roster: Roster,
    /// The workload's last valid keys, for an opt-out.
    pub keys: Vec<String>,
}

/// One reading of a workload's claims.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaims {
    pub read_at: Time,
    /// The names that were asked for.
    pub asked: Vec<String>,
    /// Those of them that exist.
    pub list: Vec<VolumeClaim>,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaim {
    pub object_version: ObjectVersion,
    pub created: Time,
    pub bound: bool,
    /// The UID of a pod that owns it, and would take it along when deleted.
    pub owner_pod: Option<String>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DisruptionBudget {
    pub name: String,
    /// `status.disruptionsAllowed`, which counts closed pods as healthy.
    pub allowed: u32,
    /// The Ready pods under it that are closed, in any workload.
    pub closed: u32,
    /// The names of this workload's pods under it.
    pub pods: Vec<String>,
}

impl DisruptionBudget {
    pub(crate) fn covers(&self, pod: &str) -> bool {
        self.pods.iter().any(|name| name == pod)
    }
}
