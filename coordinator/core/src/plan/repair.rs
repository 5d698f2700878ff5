//! Frees a workload's controller that is stuck on a known fault of its own.

use std::time::Duration;

use super::actions::Actions;
use super::context::Context;
use crate::workloads::Stall;

/// A sound controller can look stuck for a moment, when its objects were read a little apart in time.
const PATIENCE: Duration = Duration::from_secs(5);

/// The stall, once it has lasted long enough to be believed.
pub(super) fn confirmed_stall(context: Context) -> Option<Stall> {
    let since = context.desired.history.stalled_since?;
    if context.now < since + PATIENCE { None } else { context.workload.controller().stall() }
}

pub(super) fn actions(context: Context) -> Actions {
    match confirmed_stall(context) {
        // A repair can remove pods, and those of an invalid workload could not be drained.
        Some(_) if !context.desired.is_valid() => Actions::none(),
        Some(stall) => Actions::step(stall.repair),
        None => Actions::timer(context.desired.history.stalled_since.map(|since| since + PATIENCE), context.now),
    }
}
