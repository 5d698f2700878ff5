//! The limits on removing a pod. A seal may be beyond undoing, so it waits until nothing else stands in the way.

use super::{Permit, Removal, ZoneTurn};
use crate::departure::{Departure, Order};
use crate::plan::context::Context;
use crate::plan::pod::{Closed, State};
use crate::workloads::MissingPod;
use crate::{Cause, Release, Wait};

/// Lets pods go in their order. It is asked about them from the first to go to the last.
pub(super) struct RemovalQueue<'a> {
    context: Context<'a>,
    /// The highest missing pod that the size cannot be lowered past.
    missing: Option<&'a MissingPod>,
    /// The first pod in order that cannot go yet.
    held_up_by: Option<&'a str>,
    /// The first pod in order whose seal is only being asked for, and may yet fail.
    being_sealed: Option<&'a str>,
}

impl<'a> RemovalQueue<'a> {
    pub fn new(context: Context<'a>, missing: Option<&'a MissingPod>) -> Self {
        Self { context, missing, held_up_by: None, being_sealed: None }
    }

    /// Whether the pod may be sealed, released or deleted. A pod that is not that far yet has nothing to wait for here.
    pub fn check(&self, departure: &Departure, state: &State, turn: &mut ZoneTurn) -> Result<(), Wait> {
        let Some(release) = state.goes_as() else { return Ok(()) };
        let is_forced = release == Release::Forced;
        match self.context.halt_of(departure) {
            // `force-remove` is the way out when the configuration cannot be mended.
            Some(Wait::Invalid) if is_forced => {}
            Some(Wait::Cancelled) if departure.is_replacement || !departure.can_be_cancelled() => {}
            Some(wait) => return Err(wait),
            None => {}
        }
        if let Some(pod) = self.ahead_of(departure) {
            // A forced pod is released out of order. It takes no turn while it cannot go, which could stall every zone.
            let is_to_be_forced = is_forced && matches!(state, State::NeedsNoDrain(_));
            return if is_to_be_forced { Ok(()) } else { Err(Wait::HigherOrdinal { pod: pod.to_owned() }) };
        }
        if matches!(state, State::Closed(Closed::ReadyToSeal)) {
            self.check_seal(departure)?;
        }
        if departure.cause == Cause::ScaleDown { turn.take(Removal::of(departure.pod, release)) } else { Ok(()) }
    }

    fn check_seal(&self, departure: &Departure) -> Result<(), Wait> {
        if let Some(wait) = &departure.obstacle {
            return Err(wait.clone());
        }
        // Seals that can be undone are asked for together, since a large scale-down would be slow one by one.
        let must_follow = departure.order == Order::HighestFirst && !departure.pod.seal_is_reversible;
        match self.being_sealed {
            Some(pod) if must_follow => Err(Wait::HigherOrdinal { pod: pod.to_owned() }),
            _ => Ok(()),
        }
    }

    /// Notes whether this pod holds up those behind it.
    pub fn record(&mut self, departure: &Departure<'a>, state: &State, permit: &Permit) {
        if departure.order != Order::HighestFirst {
            return;
        }
        let pod = departure.pod;
        let is_going = *permit == Permit::Proceed && state.goes_as().is_some();
        let needs_seal = matches!(state, State::Closed(Closed::ReadyToSeal));
        let is_failing = needs_seal && pod.status().is_some_and(|status| status.problem.is_some());
        self.held_up_by = self.ahead_of(departure);
        if !is_going || is_failing {
            self.held_up_by.get_or_insert(pod.name());
        } else if needs_seal {
            self.being_sealed.get_or_insert(pod.name());
        }
    }

    /// A pod that must go before this one, and cannot yet.
    fn ahead_of(&self, departure: &Departure) -> Option<&'a str> {
        if departure.order != Order::HighestFirst {
            return None;
        }
        let missing = self.missing.filter(|missing| departure.pod.ordinal < Some(missing.ordinal));
        self.held_up_by.or(missing.map(|missing| missing.name.as_str()))
    }
}
