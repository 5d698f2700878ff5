//! Which of the departing pods may move on now.
//!
//! A limit guards one of two moments. Closing a pod takes it out of service: those limits are in [`closing`] and
//! [`budgets`]. Sealing or releasing it may be beyond undoing: those are in [`removal`] and [`zones`].
//! A new limit is one more check in the file for its moment, and a [`Wait`] that says why the pod waits.

mod budgets;
mod closing;
mod removal;
mod zones;

pub(super) use self::budgets::BudgetUse;
use self::closing::DrainLimiter;
use self::removal::RemovalQueue;
pub(super) use self::zones::ZoneTurn;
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

/// Judges one workload's departures. Each permit counts against the pods that are asked about after it.
pub(super) struct Limits<'a, 'group> {
    context: Context<'a>,
    closing: DrainLimiter<'a>,
    removal: RemovalQueue<'a>,
    budgets: &'group mut BudgetUse<'a>,
    turn: &'group mut ZoneTurn<'a>,
}

impl<'a, 'group> Limits<'a, 'group> {
    /// `blocking` is the highest missing pod that the size cannot be lowered past. What is taken from `budgets` and
    /// `turn` counts against the later zones of the group too.
    pub fn new(
        context: Context<'a>,
        blocking: Option<&'a MissingPod>,
        budgets: &'group mut BudgetUse<'a>,
        turn: &'group mut ZoneTurn<'a>,
    ) -> Self {
        let (closing, removal) = (DrainLimiter::new(context), RemovalQueue::new(context, blocking));
        Self { context, closing, removal, budgets, turn }
    }

    pub fn permit(&mut self, departure: &'a Departure<'a>, state: &State) -> Permit {
        let permit = if let Err(wait) = self.may_be_closed(departure, state) {
            Permit::StayOpen(wait)
        } else if let Err(wait) = self.removal.check(departure, state, self.turn) {
            Permit::StayClosed(wait)
        } else {
            Permit::Proceed
        };
        self.removal.record(departure, state, &permit);
        permit
    }

    fn may_be_closed(&mut self, departure: &'a Departure<'a>, state: &State) -> Result<(), Wait> {
        if self.context.group.is_cancelled() && !departure.pod.must_be_replaced() {
            return Err(Wait::Cancelled);
        }
        match state {
            State::CannotDrain(wait) => Err(wait.clone()),
            // It goes without waiting for a place.
            State::NeedsNoDrain(_) if !departure.pod.marks.is_leaving() => Ok(()),
            State::Open => match self.context.halt() {
                Some(wait) => Err(wait),
                None => self.closing.admit(departure, self.budgets),
            },
            State::Closed(_) => self.closing.admit(departure, self.budgets),
            State::NeedsNoDrain(_) | State::Released(_) => {
                self.closing.occupy(departure);
                Ok(())
            }
        }
    }
}
