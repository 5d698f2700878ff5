//! What is asked of one workload: its size, and which pods should leave.

use super::departures::Departures;
use crate::size::{DesiredSize, count};
use crate::workloads::MissingPod;
use crate::{History, Pod, Problem, Time, Workload, compat};

pub(super) struct DesiredState<'a> {
    pub workload: &'a Workload,
    /// The size as it is written down.
    pub requested_size: DesiredSize,
    /// The size that is acted on. It differs only while there is a `scale_down_obstacle`.
    pub size: DesiredSize,
    /// Why a declared scale-down is not even begun.
    pub scale_down_obstacle: Option<String>,
    pub departures: Departures<'a>,
    /// The pods that a declared scale-down gives up, and that are not there to be drained.
    pub missing: Vec<MissingPod>,
    pub problems: Vec<Problem>,
    /// The workload's history, with this snapshot taken into account.
    pub history: History,
}

impl<'a> DesiredState<'a> {
    pub fn of(workload: &'a Workload, group: &[Workload], now: Time) -> Self {
        let requested_size = DesiredSize::of(workload, group);
        let history = workload.history.updated(workload, requested_size, now);
        let scale_down_obstacle = if requested_size.or(workload.replicas) < workload.replicas {
            scale_down_obstacle(workload, history, now)
        } else {
            None
        };
        let size = if scale_down_obstacle.is_some() { DesiredSize::Hold } else { requested_size };
        let departures = Departures::of(workload, group, size, now);
        let missing = workload.controller().missing_pods(size.or(workload.replicas));
        let mut problems = workload.all_problems();
        problems.extend(compat::missing_leader(workload, group));
        Self { workload, requested_size, size, scale_down_obstacle, departures, missing, problems, history }
    }

    pub fn is_valid(&self) -> bool {
        self.problems.is_empty() && self.requested_size != DesiredSize::Unknown
    }

    /// A declared size is below `spec.replicas`.
    pub fn is_to_shrink(&self) -> bool {
        self.requested_size.or(self.workload.replicas) < self.workload.replicas
    }

    pub fn staying(&self) -> impl Iterator<Item = &'a Pod> {
        self.workload.active().filter(|pod| self.departures.find(pod).is_none())
    }

    /// Whether its Drain has `spec.cancelled`, or had when it was deleted.
    pub fn is_cancelled(&self) -> bool {
        match (&self.workload.drain, self.history.drain) {
            _ if !self.workload.config.managed => false,
            (Some(drain), _) => drain.cancelled,
            (None, Some(saved)) => saved.cancelled,
            // No coordinator saw it go. A pod that is wanted gone and has been reopened is what a cancel leaves behind.
            (None, None) => self.departures.iter().any(|departure| departure.pod.was_reopened()),
        }
    }

    pub fn is_cancelled_by_hand(&self) -> bool {
        self.departures.iter().any(|departure| departure.pod.is_cancelled_by_hand())
    }

    /// Whether any pod is wanted gone, may turn out to be, or rehearses. A cancel stands for as long as this holds.
    pub fn has_something_to_cancel(&self) -> bool {
        // Until its controller has acted on it, a workload that was made again around its pods seems to have none.
        let is_unknown = !self.is_valid() || !self.workload.observed;
        let has_unseen_surplus = self.workload.counted > self.workload.replicas.max(count(self.workload.pods.iter()));
        is_unknown
            || has_unseen_surplus
            || !self.departures.is_empty()
            || self.is_to_shrink()
            || self.workload.active().any(Pod::is_rehearsing)
            || self.workload.controller().has_pending_update()
    }
}

fn scale_down_obstacle(workload: &Workload, history: History, now: Time) -> Option<String> {
    if let Some(ban) = workload.config.policy.scale_down_ban() {
        return Some(ban);
    }
    if history.paused_until(now).is_some() {
        return Some("something keeps overwriting spec.replicas, so the next scale-down is put off".to_owned());
    }
    workload.controller().scale_down_obstacle()
}
