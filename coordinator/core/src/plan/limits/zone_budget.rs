//! Hands out the room under `max-unavailable`. A pod takes its room when it is closed, and keeps it until it is back.

use std::collections::BTreeSet;

use super::Permit;
use crate::departure::{Departure, Order};
use crate::plan::actions::Actions;
use crate::plan::context::Context;
use crate::plan::pod::State;
use crate::zone_budget::{Request, is_leaving_within_budget};
use crate::{Cause, Pod, Time};

/// The UIDs of the pods that this plan is the first to give room, in any zone of the group.
#[derive(Default)]
pub(in crate::plan) struct ZoneBudgetUse<'a>(BTreeSet<&'a str>);

impl<'a> ZoneBudgetUse<'a> {
    /// What the pod must do for want of room; `None` if the budget does not hold it.
    pub(super) fn hold(&self, context: Context, departure: &Departure, state: &State) -> Option<Permit> {
        let budget = context.workload.config.policy.zone_budget.as_ref().filter(|_| is_governed(departure))?;
        let (pod, is_drained) = (departure.pod, departure.delay.is_some());
        if !is_drained && let Some(obstacle) = &departure.obstacle {
            // It would only stand closed, and take the room of a pod that can go.
            return Some(Permit::StayOpen(obstacle.clone()));
        }
        let has_room = |other: &Pod| {
            if is_leaving_within_budget(pod) {
                is_leaving_within_budget(other) && place_in_line(other) < place_in_line(pod)
            } else {
                // A pod that is closed with no cause has yet to be reopened after a rehearsal.
                let has_rehearsed = other.annotations.is_leaving() && other.annotations.cause.is_none();
                is_leaving_within_budget(other)
                    || has_rehearsed
                    || other.close_in_flight
                    || self.0.contains(other.uid())
            }
        };
        let (zone, group) = (context.workload, context.group.workloads);
        let request = Request { pod, cause: departure.cause, zone, group, has_room: &has_room, now: context.now };
        let wait = budget.check(&request).err()?;
        if is_drained && pod.annotations.is_leaving() {
            // A drain that has begun keeps its clock, and waits only at its end.
            state.goes_as().map(|_| Permit::StayClosed(wait))
        } else {
            Some(Permit::StayOpen(wait))
        }
    }

    pub(super) fn record(&mut self, departure: &Departure<'a>, permit: &Permit) {
        if departure.cause != Cause::ScaleDown && !matches!(permit, Permit::StayOpen(_)) {
            self.0.insert(departure.pod.uid());
        }
    }
}

/// Asks for a new plan when time alone may make room for a pod that is to leave.
pub(in crate::plan) fn timer(context: Context) -> Actions {
    let Context { workload, desired, group, now } = context;
    let budget = workload.config.policy.zone_budget.as_ref().filter(|_| desired.departures.iter().any(is_governed));
    Actions::timer(budget.and_then(|budget| budget.next_change(group.workloads, now)), now)
}

/// A pod that is not Ready is down already, and two sick zones could not be mended if it were held.
fn is_governed(departure: &Departure) -> bool {
    departure.pod.ready && (departure.cause == Cause::Eviction || departure.order == Order::ZoneByZone)
}

/// More pods may be closed than there is room for, as after a zone fell sick or the limit was lowered. Each then counts
/// only those before it in this order, or they would all wait for each other.
fn place_in_line(pod: &Pod) -> (Progress, Option<Time>, &str) {
    let progress = if pod.annotations.released.is_some() { Progress::Released } else { Progress::Closed };
    (progress, pod.annotations.since, pod.name())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Released,
    Closed,
}
