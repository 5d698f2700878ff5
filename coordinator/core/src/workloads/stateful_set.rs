//! A StatefulSet: the pods outside its ordinal range leave, and so does the next one that a rolling update will take.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use super::{Controller, MISSING_LIMIT, MissingPod, Uncreated, zone_update};
use crate::departure::{Departure, Order};
use crate::size::{DesiredSize, count};
use crate::{Cause, Lifecycle, Pod, Release, Step, Time, Wait, Workload};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatefulSet {
    /// `ordinals.start`.
    pub start: u32,
    /// `podManagementPolicy: OrderedReady`.
    pub ordered: bool,
    /// Under `RollingUpdate`, its partition; `None` under `OnDelete`.
    pub partition: Option<u32>,
    pub current_revision: String,
    pub update_revision: String,
    /// `minReadySeconds`.
    pub min_ready: Duration,
    pub claim_templates: Vec<String>,
    /// `whenScaled: Delete`.
    pub deletes_claims: bool,
}

impl StatefulSet {
    /// The ordinals that stay at this size.
    pub fn range(&self, replicas: u32) -> Range<u32> {
        self.start..self.start.saturating_add(replicas)
    }

    pub fn keeps(&self, replicas: u32, pod: &Pod) -> bool {
        pod.ordinal.is_some_and(|ordinal| self.range(replicas).contains(&ordinal))
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        !self.update_revision.is_empty() && pod.revision != self.update_revision
    }

    /// The claims that belong to the pod of this name.
    pub fn claims_of(&self, pod: &str) -> impl Iterator<Item = String> {
        self.claim_templates.iter().map(move |template| format!("{template}-{pod}"))
    }

    /// The lowest size whose range holds this ordinal.
    fn size_that_keeps(&self, ordinal: u32) -> u32 {
        ordinal - self.start + 1
    }
}

pub(super) struct StatefulSetController<'a> {
    pub workload: &'a Workload,
    pub spec: &'a StatefulSet,
}

impl<'a> Controller<'a> for StatefulSetController<'a> {
    fn departures(&self, size: DesiredSize, group: &[Workload], _now: Time) -> Vec<Departure<'a>> {
        let mut departures = self.surplus(size.or(self.workload.replicas));
        match self.spec.partition {
            Some(partition) => departures.extend(self.rolling_update(partition)),
            None => departures.extend(zone_update::departures(self, group)),
        }
        departures
    }

    fn lowest_safe_size(&self, is_released: &dyn Fn(&Pod) -> bool) -> u32 {
        let highest = self.in_range().filter(|pod| !is_released(pod)).filter_map(|pod| pod.ordinal).max();
        highest.map_or(0, |ordinal| self.spec.size_that_keeps(ordinal))
    }

    fn has_pending_update(&self) -> bool {
        let policy = &self.workload.config.policy;
        match self.spec.partition {
            // The pod gate lets an update that is not drained through, cancelled or not.
            Some(_) if !policy.drains(Cause::Update) => false,
            Some(partition) => self.workload.active().any(|pod| self.is_due(pod, partition)),
            None => policy.zone_updates().is_some() && self.workload.active().any(|pod| self.spec.is_outdated(pod)),
        }
    }

    fn lags_its_pods(&self) -> bool {
        count(self.workload.active()) > self.workload.replicas.max(self.workload.counted)
    }

    fn missing_pods(&self, size: u32) -> Vec<MissingPod> {
        let given_up = self.spec.range(size).end..self.spec.range(self.workload.replicas).end;
        if given_up.is_empty() {
            return Vec::new();
        }
        let pods: HashMap<u32, &Pod> = self.workload.pods.iter().filter_map(|pod| Some((pod.ordinal?, pod))).collect();
        let missing = given_up.rev().filter(|ordinal| !pods.get(ordinal).is_some_and(|pod| pod.is_active()));
        missing.take(MISSING_LIMIT).map(|ordinal| self.missing_pod(ordinal, pods.get(&ordinal).copied())).collect()
    }

    fn is_condemned(&self, pod: &Pod, size: u32) -> bool {
        !self.spec.keeps(size, pod)
    }

    fn condemned_by(&self, replicas: u32, start: u32) -> Option<Vec<&'a Pod>> {
        let after = StatefulSet { start, ..StatefulSet::default() };
        Some(self.in_range().filter(|pod| !after.keeps(replicas, pod)).collect())
    }

    fn counts_surplus(&self) -> bool {
        false
    }

    fn updates_in_place(&self, pod: &Pod) -> bool {
        self.spec.keeps(self.workload.replicas, pod) && self.spec.is_outdated(pod)
    }

    fn takes_away(&self, pod: &Pod, size: u32) -> Option<Cause> {
        if self.is_condemned(pod, size) {
            Some(Cause::ScaleDown)
        } else {
            // An eviction takes an outdated pod before the update does.
            let is_evicted = pod.deletion.is_evicted || pod.eviction_seen.is_some();
            // One that has failed was not taken by anybody.
            let is_taken = !is_evicted && pod.lifecycle == Lifecycle::Terminating;
            (self.spec.is_outdated(pod) && is_taken).then_some(Cause::Update)
        }
    }

    fn keeps_name(&self, name: &str) -> Option<bool> {
        let ordinal = name.strip_prefix(self.workload.name())?.strip_prefix('-')?.parse().ok()?;
        Some(self.spec.range(self.workload.replicas).contains(&ordinal))
    }

    fn deletes_claims(&self) -> bool {
        self.spec.deletes_claims
    }

    fn uncreated(&self) -> Option<Uncreated> {
        let (workload, range) = (self.workload, self.spec.range(self.workload.replicas));
        let existing: BTreeSet<u32> = workload.pods.iter().filter_map(|pod| pod.ordinal).collect();
        let ordinal = range.clone().find(|ordinal| !existing.contains(ordinal))?;
        let waits_its_turn = self.spec.ordered && self.first_unready(range) < Some(ordinal);
        (!waits_its_turn).then(|| Uncreated {
            message: format!(
                "pod {} is not being created; kubectl describe statefulset {} says why",
                self.pod_name(ordinal),
                workload.name()
            ),
            nudge: Step::NudgeStatefulSet { workload: workload.object_version.clone() },
            patience: if self.spec.ordered { self.spec.min_ready } else { Duration::ZERO },
        })
    }

    fn upkeep(&self) -> Option<Step> {
        zone_update::finish(self)
    }
}

impl<'a> StatefulSetController<'a> {
    /// The pods that `spec.replicas` keeps.
    pub fn in_range(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let Self { workload, spec } = *self;
        workload.active().filter(move |pod| spec.keeps(workload.replicas, pod))
    }

    /// Highest ordinal first. Even under `Parallel` the controller stops at the first deletion that is refused.
    fn surplus(&self, size: u32) -> Vec<Departure<'a>> {
        let mut pods: Vec<_> = self.workload.active().filter(|pod| self.is_condemned(pod, size)).collect();
        pods.sort_by_key(|pod| Reverse(pod.ordinal));
        let mut departures = Vec::new();
        for (pod, awaited) in pods.iter().zip(self.awaited_ordinals(&pods, size)) {
            departures.push(Departure {
                order: Order::HighestFirst,
                obstacle: awaited.map(|ordinal| Wait::PodNotReady { pod: self.pod_name(ordinal) }),
                ..Departure::new(pod, Cause::ScaleDown, &self.workload.config.policy)
            });
        }
        departures
    }

    /// For each surplus pod, the one that must be Ready before the controller deletes it.
    fn awaited_ordinals(&self, surplus: &[&Pod], size: u32) -> Vec<Option<u32>> {
        if !self.spec.ordered || surplus.is_empty() {
            return vec![None; surplus.len()];
        }
        // Under `OrderedReady` it waits for every pod that stays.
        if let Some(staying) = self.first_unready(self.spec.range(size)) {
            return vec![Some(staying); surplus.len()];
        }
        let is_in_range = |pod: &Pod| self.spec.keeps(self.workload.replicas, pod);
        let has_failed = |pod: &&Pod| pod.lifecycle == Lifecycle::Finished && !is_in_range(pod);
        let failed = || self.workload.pods.iter().filter(has_failed).filter_map(|pod| pod.ordinal);
        let unready = surplus.iter().filter(|pod| !pod.ready).filter_map(|pod| pod.ordinal);
        let (lowest_unready, highest_failed) = (unready.chain(failed()).min(), failed().max());
        // Under a declared size that includes a surplus pod which is still in range, and has no place to drain in yet.
        let still_kept = surplus.iter().rfind(|pod| !pod.ready && pod.is_open() && is_in_range(pod));
        let awaited = |pod: &&Pod| match still_kept {
            Some(kept) if !is_in_range(pod) => kept.ordinal,
            // It deletes a pod that is not Ready only if no lower one is in the same state.
            _ if !pod.ready && lowest_unready != pod.ordinal => lowest_unready,
            // That goes for a failed pod too, and the pods below it wait their turn.
            _ if highest_failed > pod.ordinal.max(lowest_unready) => lowest_unready,
            _ => None,
        };
        surplus.iter().map(awaited).collect()
    }

    /// The controller replaces one pod at a time, from the top.
    fn rolling_update(&self, partition: u32) -> Option<Departure<'a>> {
        let (workload, policy) = (self.workload, &self.workload.config.policy);
        if !policy.drains(Cause::Update) {
            // The pod gate lets these through by itself.
            return None;
        }
        let surplus = workload.active().filter(|pod| self.is_condemned(pod, workload.replicas));
        let top_surplus = surplus.max_by_key(|pod| pod.ordinal);
        if top_surplus.is_some() && policy.max_draining == Some(1) {
            // The controller removes the surplus first, so that needs the only place.
            return None;
        }
        // A lower pod that was closed for an earlier update reopens, or it could keep this one from ever closing.
        let next = self.in_range().filter(|pod| self.is_due(pod, partition)).max_by_key(|pod| pod.ordinal)?;
        // The controller waits for all pods under `OrderedReady`, and otherwise for those above this one.
        let range = self.spec.range(workload.replicas);
        let unready = self.first_unready(if self.spec.ordered { range } else { next.ordinal? + 1..range.end });
        let is_scaling_down = self.spec.ordered && count(&workload.pods) > workload.replicas;
        let may_begin = workload.observed && unready.is_none() && !is_scaling_down;
        if !may_begin && !next.is_leaving_for(Cause::Update) {
            return None;
        }
        let obstacle = match (unready, top_surplus) {
            (Some(ordinal), _) => Some(Wait::PodNotReady { pod: self.pod_name(ordinal) }),
            (None, Some(surplus)) => Some(Wait::HigherOrdinal { pod: surplus.name().to_owned() }),
            (None, None) => None,
        };
        Some(Departure { obstacle, ..Departure::new(next, Cause::Update, policy) })
    }

    fn is_due(&self, pod: &Pod, partition: u32) -> bool {
        self.spec.is_outdated(pod) && !self.spec.keeps(partition, pod)
    }

    /// The lowest of these ordinals whose pod is missing or not Ready.
    fn first_unready(&self, mut ordinals: Range<u32>) -> Option<u32> {
        let ready: BTreeSet<u32> =
            self.workload.active().filter(|pod| pod.ready).filter_map(|pod| pod.ordinal).collect();
        ordinals.find(|ordinal| !ready.contains(ordinal))
    }

    fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.workload.name())
    }

    /// `last` is the pod of this ordinal that has ended or is terminating.
    fn missing_pod(&self, ordinal: u32, last: Option<&Pod>) -> MissingPod {
        let name = self.pod_name(ordinal);
        // A pod that was let go for an undrained update or eviction was meant to come back to its volume.
        let leaves_nothing =
            |pod: &Pod| pod.release().is_some_and(|release| !matches!(release, Release::Exempt | Release::ZoneRoom));
        MissingPod {
            claims: self.spec.claims_of(&name).collect(),
            name,
            ordinal,
            kept_from_size: self.spec.size_that_keeps(ordinal),
            was_released: last.is_some_and(|pod| pod.lifecycle == Lifecycle::Terminating && leaves_nothing(pod)),
            ran_on_a_volume: last.is_some_and(|pod| pod.started && !pod.claims.is_empty()),
        }
    }
}
