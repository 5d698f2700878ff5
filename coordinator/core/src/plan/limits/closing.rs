//! The limits on closing a pod: `max-draining`, the last open pod, and the disruption budgets.

use std::collections::BTreeSet;

use super::BudgetUse;
use crate::departure::{Departure, Order, Readiness};
use crate::plan::context::Context;
use crate::plan::pod::State;
use crate::size::count;
use crate::{Cause, Pod, Wait};

/// How many evicted pods drain at once where `max-draining` is not set.
const DEFAULT_MAX_EVICTIONS: u32 = 1;
/// How many serving pods an update or an eviction must leave.
const MIN_OPEN: usize = 1;

/// Hands out the places in which pods drain, in the order of the departures.
pub(super) struct DrainLimiter<'a> {
    context: Context<'a>,
    places_given: u32,
    evictions: u32,
    /// The names of the open pods that this plan is the first to close.
    closing: BTreeSet<&'a str>,
}

impl<'a> DrainLimiter<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, places_given: 0, evictions: 0, closing: BTreeSet::new() }
    }

    /// Gives the pod a place, if it may be closed or stay so.
    pub fn admit(&mut self, departure: &Departure<'a>, budgets: &mut BudgetUse<'a>) -> Result<(), Wait> {
        let (workload, pod) = (self.context.workload, departure.pod);
        let is_serving = !pod.counts_as_closed() && pod.ready;
        self.check_max_draining(departure)?;
        if let Err(wait) = self.check_service(departure, budgets) {
            // The closing that was sent is not sent again, but it may yet land.
            if pod.counts_as_closed() {
                self.occupy(departure);
            }
            return Err(wait);
        }
        self.occupy(departure);
        if !pod.counts_as_closed() {
            self.closing.insert(pod.name());
        }
        if is_serving {
            budgets.record(workload, pod);
        }
        Ok(())
    }

    /// Counts a pod that stays closed whatever the limit.
    pub fn occupy(&mut self, departure: &Departure) {
        self.places_given += 1;
        if departure.cause == Cause::Eviction {
            self.evictions += 1;
        }
    }

    fn check_max_draining(&mut self, departure: &Departure) -> Result<(), Wait> {
        let pod = departure.pod;
        // Such a pod would stay Ready while it waited for a place, and stall its controller.
        let cannot_wait = departure.readiness == Readiness::Withdrawn;
        if cannot_wait || pod.marks.is_leaving() && may_never_reopen(pod) {
            return Ok(());
        }
        let Some(limit) = self.context.workload.config.policy.max_draining else {
            let is_full = departure.cause == Cause::Eviction && self.evictions >= DEFAULT_MAX_EVICTIONS;
            return if is_full { Err(Wait::Slot { limit: DEFAULT_MAX_EVICTIONS }) } else { Ok(()) };
        };
        if self.places_given >= limit {
            return Err(Wait::Slot { limit });
        }
        // A closing that may have been lost is judged again, since another pod may have been closed meanwhile.
        if pod.is_open() && self.closed_pods(departure) >= limit {
            // The place is this pod's, but whoever has it must reopen first.
            self.places_given += 1;
            return Err(Wait::Slot { limit });
        }
        Ok(())
    }

    /// The other closed pods that count against this departure.
    fn closed_pods(&self, departure: &Departure) -> u32 {
        // A pod behind this one in order cannot go before it, so one that will not reopen must not keep it out.
        let is_stuck_behind = |pod: &Pod| {
            let is_behind = departure.order == Order::HighestFirst && pod.ordinal < departure.pod.ordinal;
            is_behind && (may_never_reopen(pod) || self.needs_no_drain(pod))
        };
        let others = self.context.workload.active().filter(|pod| pod.uid() != departure.pod.uid());
        count(others.filter(|pod| pod.counts_as_closed() && !is_stuck_behind(pod))) + count(&self.closing)
    }

    /// Such a pod is not reopened to make room.
    fn needs_no_drain(&self, pod: &Pod) -> bool {
        let state = self.context.desired.departures.find(pod).map(|departure| State::of(self.context, departure));
        matches!(state, Some(State::NeedsNoDrain(_)))
    }

    /// Whether the workload can spare the pod. A closing that may have been lost is judged again before it is resent.
    fn check_service(&self, departure: &Departure, budgets: &BudgetUse) -> Result<(), Wait> {
        let pod = departure.pod;
        if !pod.is_open() || !pod.ready {
            return Ok(());
        }
        if departure.cause != Cause::ScaleDown {
            self.check_min_open(departure)?;
        }
        if departure.cause == Cause::Eviction {
            budgets.check(self.context.workload, pod)?;
        }
        Ok(())
    }

    fn check_min_open(&self, departure: &Departure) -> Result<(), Wait> {
        let (workload, controller) = (self.context.workload, self.context.workload.controller());
        let stand_ins = workload
            .active()
            .filter(|pod| pod.is_serving() && !pod.counts_as_closed() && !self.closing.contains(pod.name()))
            .filter(|pod| pod.name() != departure.pod.name() && controller.can_stand_in(departure, pod));
        if stand_ins.take(MIN_OPEN).count() < MIN_OPEN { Err(Wait::LastOpen) } else { Ok(()) }
    }
}

fn may_never_reopen(pod: &Pod) -> bool {
    pod.marks.released.is_some()
        || pod.seal_has_begun()
        || pod.must_be_replaced()
        || pod.status().is_some_and(|status| status.permanent)
}
