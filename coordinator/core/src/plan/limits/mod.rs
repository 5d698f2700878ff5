//! Which of the departing pods may move on now.
//!
//! A limit guards one of two moments. Closing a pod takes it out of service: those limits are in [`closing`] and
//! [`budgets`]. Sealing or releasing it may be beyond undoing: those are in [`removal`] and [`zones`].
//! [`zone_budget`] guards both. A new limit is one more check in the file for its moment, and a [`Wait`] that says why the pod waits.

mod budgets;
mod closing;
mod removal;
mod zone_budget;
mod zones;

use self::budgets::BudgetUse;
use self::closing::DrainLimiter;
pub(super) use self::closing::check_rehearsal;
use self::removal::RemovalQueue;
use self::zone_budget::ZoneBudgetUse;
pub(super) use self::zone_budget::timer as zone_budget_timer;
pub(super) use self::zones::{Removal, ZoneTurn};
use super::context::Context;
use super::pod::State;
use crate::Wait;
use crate::departure::Departure;
use crate::workloads::MissingPod;

/// What the limits say about one departing pod.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Permit {
    /// It may take its next step.
    Proceed,
    /// It may not be closed. If it is closed already, it reopens.
    StayOpen(Wait),
    /// It may drain, but not be sealed, released or deleted.
    StayClosed(Wait),
}

/// What one plan has handed out to the earlier zones of the group, and so counts against the later ones.
#[derive(Default)]
pub(super) struct GroupUse<'a> {
    budgets: BudgetUse<'a>,
    zone_budget: ZoneBudgetUse<'a>,
}

/// Judges one workload's departures. Each permit counts against the pods that are asked about after it.
pub(super) struct Limits<'a, 'group> {
    context: Context<'a>,
    closing: DrainLimiter<'a>,
    removal: RemovalQueue<'a>,
    used: &'group mut GroupUse<'a>,
    turn: &'group mut ZoneTurn<'a>,
}

impl<'a, 'group> Limits<'a, 'group> {
    /// `blocking` is the highest missing pod that the size cannot be lowered past.
    pub fn new(
        context: Context<'a>,
        blocking: Option<&'a MissingPod>,
        used: &'group mut GroupUse<'a>,
        turn: &'group mut ZoneTurn<'a>,
    ) -> Self {
        let (closing, removal) = (DrainLimiter::new(context), RemovalQueue::new(context, blocking));
        Self { context, closing, removal, used, turn }
    }

    pub fn permit(&mut self, departure: &'a Departure<'a>, state: &State) -> Permit {
        let zone_budget = self.used.zone_budget.hold(self.context, departure, state);
        let permit = if self.is_cancelled(departure) {
            Permit::StayOpen(Wait::Cancelled)
        } else if let Some(Permit::StayOpen(wait)) = zone_budget {
            Permit::StayOpen(wait)
        } else if let Err(wait) = self.may_be_closed(departure, state) {
            Permit::StayOpen(wait)
        } else if let Err(wait) = self.removal.check(departure, state, self.turn) {
            Permit::StayClosed(wait)
        } else {
            zone_budget.unwrap_or(Permit::Proceed)
        };
        self.used.zone_budget.record(departure, &permit);
        self.removal.record(departure, state, &permit);
        permit
    }

    fn is_cancelled(&self, departure: &Departure) -> bool {
        self.context.group.is_cancelled() && departure.can_be_cancelled() && !departure.pod.must_be_replaced()
    }

    fn may_be_closed(&mut self, departure: &'a Departure<'a>, state: &State) -> Result<(), Wait> {
        match state {
            State::CannotDrain(wait) => Err(wait.clone()),
            // It goes without waiting for a place.
            State::NeedsNoDrain(_) if !departure.pod.counts_as_closed() => Ok(()),
            State::Open => match self.context.halt_of(departure) {
                Some(wait) => Err(wait),
                None => self.closing.admit(departure, &mut self.used.budgets),
            },
            State::Closed(_) => self.closing.admit(departure, &mut self.used.budgets),
            State::NeedsNoDrain(_) | State::Released(_) => {
                self.closing.occupy(departure);
                Ok(())
            }
        }
    }
}
