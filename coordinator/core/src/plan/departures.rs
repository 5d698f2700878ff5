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
    StillOpen,
}

impl Priority {
    fn of(departure: &Departure) -> Self {
        if departure.order == Order::HighestFirst {
            Self::InOrder
        } else if departure.pod.marks.is_leaving() || departure.pod.close_in_flight {
            Self::AlreadyClosed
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
        if policy.drains(Cause::Eviction) {
            let evicted = workload.active().filter(|pod| pod.eviction_until(now).is_some());
            found.extend(evicted.map(|pod| eviction(workload, pod)));
        }
        super::hooks::replace::add(workload, group, &mut found, now);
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

/// The API server refuses the eviction of a Ready pod under a disruption budget that has no room.
fn eviction<'a>(workload: &Workload, pod: &'a Pod) -> Departure<'a> {
    let spent = workload.budgets.iter().find(|budget| budget.allowed == 0 && pod.ready && budget.covers(pod.name()));
    let obstacle = spent.map(|budget| Wait::Budget { name: budget.name.clone() });
    Departure { obstacle, ..Departure::new(pod, Cause::Eviction, &workload.config.policy) }
}
