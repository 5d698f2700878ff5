//! Who should leave: the pods that the workload's controller takes away, and those that others ask for.

use std::collections::BTreeMap;

use crate::departure::{Departure, Order};
use crate::size::DesiredSize;
use crate::{Cause, Pod, Time, Wait, Workload};

/// At most one departure for each pod, in the order in which they get a place under `max-draining`.
#[derive(Default)]
pub(crate) struct Departures<'a> {
    list: Vec<Departure<'a>>,
    /// Each pod's index in `list`, by UID.
    index: BTreeMap<&'a str, usize>,
}

/// Which departures get a place first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// These keep their order, so that a pod which must go first never waits for a place behind one which cannot.
    InOrder,
    /// A pod keeps the place that it has.
    AlreadyClosed,
    /// It is wanted gone again before it has reopened, so closing it takes no further pod out of service.
    Reopening,
    StillOpen,
}

impl Priority {
    fn of(departure: &Departure) -> Self {
        if departure.order == Order::HighestFirst {
            Self::InOrder
        } else if departure.pod.annotations.is_leaving() || departure.pod.close_in_flight {
            Self::AlreadyClosed
        } else if !departure.pod.is_open() {
            Self::Reopening
        } else {
            Self::StillOpen
        }
    }
}

impl<'a> Departures<'a> {
    pub fn of(workload: &'a Workload, group: &[Workload], size: DesiredSize, now: Time) -> Self {
        if !workload.config.managed {
            return Self::default();
        }
        let policy = &workload.config.policy;
        let mut found = workload.controller().departures(size, group, now);
        if size == DesiredSize::Unknown {
            // Until the size can be read again, a scale-down that has begun keeps its pods' clocks.
            let begun = workload.active().filter(|pod| pod.is_leaving_for(Cause::ScaleDown));
            found.extend(begun.map(|pod| Departure::new(pod, Cause::ScaleDown, policy)));
        }
        let evicted = workload.active().filter(|pod| is_being_evicted(pod, workload, group, now));
        let is_valid = size != DesiredSize::Unknown && workload.all_problems().is_empty();
        for departure in evicted.map(|pod| eviction(workload, pod, is_valid, now)) {
            if departure.ignores_problems && departure.delay.is_some() {
                // Any other reason for it to go has to wait.
                found.retain(|other| other.pod.uid() != departure.pod.uid());
            }
            found.push(departure);
        }
        super::hooks::replace::add(workload, group, &mut found, now);
        found.retain(|departure| !workload.leaves_alone(departure.pod));
        found.sort_by_key(Priority::of);
        Self::merge(found)
    }

    /// A pod leaves for the first cause that was found, and is drained if any of its causes is.
    fn merge(found: Vec<Departure<'a>>) -> Self {
        let mut merged = Self::default();
        for departure in found {
            if let Some(&index) = merged.index.get(departure.pod.uid()) {
                let first = &mut merged.list[index];
                first.delay = first.delay.or(departure.delay);
            } else {
                merged.index.insert(departure.pod.uid(), merged.list.len());
                merged.list.push(departure);
            }
        }
        merged
    }

    pub fn iter(&self) -> impl Iterator<Item = &Departure<'a>> {
        self.list.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn find(&self, pod: &Pod) -> Option<&Departure<'a>> {
        self.index.get(pod.uid()).map(|&index| &self.list[index])
    }
}

/// A pod that is kept closed for an evicter which has not come back gives way to one that is being waited for.
/// Otherwise it could hold up a node drain for an hour.
fn is_being_evicted(pod: &Pod, workload: &Workload, group: &[Workload], now: Time) -> bool {
    let policy = workload.policy_of(pod);
    // Under a zone budget an eviction needs a release even if it needs no drain.
    let needs_release = pod.is_drained_on_eviction(policy, now) || policy.zone_budget.is_some();
    if pod.eviction_until(now).is_none() || !needs_release {
        return false;
    }
    let mut others = group.iter().chain([workload]).flat_map(Workload::active);
    let gives_way = pod.evicter_is_overdue(now) && others.any(|other| other.is_awaited_by_evicter(now));
    !gives_way
}

/// The API server refuses the eviction of a Ready pod under a disruption budget that has no room.
fn eviction<'a>(workload: &Workload, pod: &'a Pod, is_valid: bool, now: Time) -> Departure<'a> {
    let spent = workload.budgets.iter().find(|budget| budget.allowed == 0 && pod.ready && budget.covers(pod.name()));
    let obstacle = spent.map(|budget| Wait::Budget { name: budget.name.clone() });
    let policy = workload.policy_of(pod);
    let is_drained = pod.is_drained_on_eviction(policy, now);
    let known_delay = workload.delay_despite_problems(pod).filter(|_| !is_valid);
    let delay = is_drained.then(|| known_delay.unwrap_or(policy.delay));
    Departure {
        delay,
        obstacle,
        ignores_problems: known_delay.is_some(),
        ..Departure::new(pod, Cause::Eviction, policy)
    }
}
