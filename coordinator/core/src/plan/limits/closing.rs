//! The limits on closing a pod: `max-draining`, `min-open`, and the disruption budgets.

use std::collections::BTreeSet;

use super::BudgetUse;
use crate::departure::{Departure, Order, Readiness};
use crate::plan::context::Context;
use crate::plan::pod::{Released, State};
use crate::size::count;
use crate::{Cause, Pod, Requester, Wait};

/// How many pods that were asked for one by one drain at once, where neither `max-draining` nor `max-unavailable` is set.
const DEFAULT_MAX_EVICTIONS: u32 = 1;

/// Hands out the places in which pods drain, in the order of the departures.
pub(super) struct DrainLimiter<'a> {
    context: Context<'a>,
    places_given: u32,
    evictions: u32,
    /// How many pods are no longer wanted gone, and have yet to reopen.
    reopening: u32,
    /// The names of the open pods that this plan is the first to close.
    closing: BTreeSet<&'a str>,
}

impl<'a> DrainLimiter<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let reopening =
            count(context.desired.staying().filter(|pod| pod.counts_as_closed() && !refuses_to_reopen(pod)));
        Self { context, places_given: 0, evictions: 0, reopening, closing: BTreeSet::new() }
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
        if departure.is_by_request(self.context.now) {
            self.evictions += 1;
        }
    }

    fn check_max_draining(&mut self, departure: &Departure) -> Result<(), Wait> {
        let pod = departure.pod;
        // Such a pod would stay Ready while it waited for a place, and stall its controller.
        let cannot_wait = departure.readiness == Readiness::Withdrawn;
        if cannot_wait || pod.annotations.is_leaving() && may_never_reopen(pod) {
            return Ok(());
        }
        let Some(limit) = self.context.workload.policy_of(pod).max_draining else {
            let has_zone_budget = self.context.workload.config.policy.zone_budget.is_some();
            let has_default_limit = departure.is_by_request(self.context.now) && !has_zone_budget;
            return if has_default_limit { self.check_default_limit(pod) } else { Ok(()) };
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

    /// A pod whose eviction has lapsed keeps its place until it has reopened. By then nothing says why it was closed.
    fn check_default_limit(&self, pod: &Pod) -> Result<(), Wait> {
        let reopening = if pod.is_open() { self.reopening } else { 0 };
        let is_full = self.evictions + reopening >= DEFAULT_MAX_EVICTIONS;
        if is_full { Err(Wait::Slot { limit: DEFAULT_MAX_EVICTIONS }) } else { Ok(()) }
    }

    /// The other closed pods that count against this departure.
    fn closed_pods(&self, departure: &Departure) -> u32 {
        // A pod behind this one in order cannot go before it, so one that will not reopen must not keep it out.
        let is_stuck_behind = |pod: &Pod| {
            let is_behind = departure.order == Order::HighestFirst && pod.ordinal < departure.pod.ordinal;
            is_behind && self.cannot_make_room(pod)
        };
        let others = self.context.workload.active().filter(|pod| pod.uid() != departure.pod.uid());
        count(others.filter(|pod| pod.counts_as_closed() && !is_stuck_behind(pod))) + count(&self.closing)
    }

    /// Whether this closed pod will not be reopened to give its place to another.
    fn cannot_make_room(&self, pod: &Pod) -> bool {
        let state = self.context.desired.departures.find(pod).map(|departure| State::of(self.context, departure));
        match state {
            Some(State::NeedsNoDrain(_)) => true,
            // The pod stays, or the reason for its release has passed. Either way this plan withdraws any release.
            None | Some(State::Released(Released::Lapsed)) => may_be_beyond_undoing(pod),
            Some(_) => may_never_reopen(pod),
        }
    }

    /// Whether the workload can spare the pod. A closing that may have been lost is judged again before it is resent.
    fn check_service(&self, departure: &Departure, budgets: &BudgetUse) -> Result<(), Wait> {
        let pod = departure.pod;
        if !pod.is_open() || !pod.ready {
            return Ok(());
        }
        let may_go_short = match departure.cause {
            Cause::ScaleDown => true,
            Cause::Eviction => pod.eviction.requester == Requester::RestartWithDowntime,
            Cause::Update => false,
        };
        if !may_go_short {
            self.check_min_open(departure)?;
        }
        if departure.cause == Cause::Eviction {
            budgets.check(self.context.workload, pod)?;
        }
        Ok(())
    }

    fn min_open(&self, departure: &Departure) -> u32 {
        let (workload, pod) = (self.context.workload, departure.pod);
        let has_no_stand_in = match departure.cause {
            Cause::Update if workload.config.policy.recreates => true,
            // Whoever asks for a restart or a rehearsal can choose the moment, or say that an outage is fine.
            _ if pod.eviction.requester.is_restart() || pod.rehearsal.request.is_some() => false,
            Cause::Update => workload.replicas <= 1 && count(workload.active()) == 1,
            Cause::Eviction | Cause::ScaleDown => workload.replicas <= 1,
        };
        let config = workload.config_of(pod);
        let delay = departure.delay.unwrap_or(config.policy.delay);
        if has_no_stand_in { config.min_open_without_stand_in(delay) } else { config.policy.min_open() }
    }

    fn check_min_open(&self, departure: &Departure) -> Result<(), Wait> {
        let (workload, controller) = (self.context.workload, self.context.workload.controller());
        let stand_ins = workload
            .active()
            .filter(|pod| pod.is_serving() && !pod.counts_as_closed() && !self.closing.contains(pod.name()))
            .filter(|pod| pod.name() != departure.pod.name() && controller.can_stand_in(departure, pod));
        let limit = self.min_open(departure);
        match count(stand_ins.take(limit as usize)) {
            left if left >= limit => Ok(()),
            _ if limit == 1 => Err(Wait::LastOpen),
            _ => Err(Wait::MinOpen { limit }),
        }
    }
}

/// A rehearsal closes a pod as an eviction would, and so within the same limits.
pub(in crate::plan) fn check_rehearsal(context: Context, pod: &Pod) -> Result<(), Wait> {
    let as_if_evicted = Departure::new(pod, Cause::Eviction, context.workload.policy_of(pod));
    DrainLimiter::new(context).check_min_open(&as_if_evicted)?;
    if pod.is_open() { BudgetUse::default().check(context.workload, pod) } else { Ok(()) }
}

fn may_never_reopen(pod: &Pod) -> bool {
    pod.annotations.released.is_some() || may_be_beyond_undoing(pod)
}

fn may_be_beyond_undoing(pod: &Pod) -> bool {
    pod.seal_has_begun() || pod.must_be_replaced() || refuses_to_reopen(pod)
}

fn refuses_to_reopen(pod: &Pod) -> bool {
    pod.status().is_some_and(|status| status.permanent)
}
