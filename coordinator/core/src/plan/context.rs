//! What every part of a plan may read, and none may change.

use super::desired::DesiredState;
use crate::departure::Departure;
use crate::{Time, Wait, Workload};

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub workload: &'a Workload,
    pub desired: &'a DesiredState<'a>,
    pub group: &'a Group<'a>,
    pub now: Time,
}

impl Context<'_> {
    /// Why no pod may take a further step towards removal.
    pub fn halt(self) -> Option<Wait> {
        if !self.desired.is_valid() {
            return Some(Wait::Invalid);
        }
        self.cancel()
    }

    /// The same for one pod.
    pub fn halt_of(self, departure: &Departure) -> Option<Wait> {
        if departure.ignores_problems { self.cancel() } else { self.halt() }
    }

    pub fn is_valid_for(self, departure: &Departure) -> bool {
        departure.ignores_problems || self.desired.is_valid()
    }

    fn cancel(self) -> Option<Wait> {
        match self.group.cancel {
            Cancel::None => None,
            Cancel::ByHand | Cancel::Recorded(_) => Some(Wait::Cancelled),
        }
    }
}

/// The workloads that are planned together.
pub(super) struct Group<'a> {
    pub workloads: &'a [Workload],
    /// One for each workload, in the same order.
    pub zones: Vec<DesiredState<'a>>,
    pub cancel: Cancel<'a>,
}

/// A cancel in one zone holds for the whole group.
#[derive(Clone, Copy)]
pub(super) enum Cancel<'a> {
    None,
    /// Someone reopened a draining pod's sidecar, and no Drain says so yet. Nothing moves until one does.
    ByHand,
    /// This zone's Drain has `spec.cancelled`, so the closed pods reopen.
    Recorded(&'a Workload),
}

impl<'a> Group<'a> {
    pub fn new(workloads: &'a [Workload], now: Time) -> Self {
        let zones: Vec<_> = workloads.iter().map(|workload| DesiredState::of(workload, workloads, now)).collect();
        let cancel = if let Some(zone) = zones.iter().find(|zone| zone.is_cancelled()) {
            Cancel::Recorded(zone.workload)
        } else if zones.iter().any(DesiredState::is_cancelled_by_hand) {
            Cancel::ByHand
        } else {
            Cancel::None
        };
        Self { workloads, zones, cancel }
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.cancel, Cancel::Recorded(_))
    }
}
