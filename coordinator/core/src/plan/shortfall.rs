//! Pods that a controller fails to create. Its back-off grows to minutes, and outlasts whatever refused them.

use std::time::Duration;

use super::actions::Actions;
use super::context::Context;

/// When the controller is asked to try again. A coordinator that is just back may not be in its Service at first.
const NUDGES: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(6), Duration::from_secs(12)];
/// From then on the Drain says so.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn actions(context: Context) -> Actions {
    let Some((shortfall, uncreated)) = context.desired.history.shortfall.zip(context.workload.controller().uncreated())
    else {
        return Actions::none();
    };
    let since = shortfall.since + uncreated.patience;
    let nudge =
        NUDGES.get(shortfall.nudges).map(|after| Actions::step_at(since + *after, context.now, || uncreated.nudge));
    nudge.unwrap_or_default().and(Actions::timer(Some(since + PATIENCE), context.now))
}

pub(super) fn reason(context: Context) -> Option<String> {
    let (since, uncreated) = (context.desired.history.shortfall?.since, context.workload.controller().uncreated()?);
    (context.now >= since + uncreated.patience + PATIENCE).then_some(uncreated.message)
}
