//! What a plan needs in order to take over pods that have no sidecar, and to let go of a workload that has opted out.

use std::collections::BTreeSet;
use std::time::Duration;

use super::actions::Actions;
use super::context::Context;
use crate::size::count;
use crate::{Endpoint, OptIn, Pod, PodRef, Time, Workload};

/// A controller's count lags a moment behind each pod that goes.
const COUNT_LAG: Duration = Duration::from_secs(2);

impl Workload {
    /// Whether its controller or its Drain knows of pods that the snapshot lacks. A leader must look for those before
    /// its first plan, since an earlier leader may have closed them.
    pub fn may_have_unlabelled_pods(&self) -> bool {
        let known: BTreeSet<_> = self.pods.iter().chain(&self.former_pods).map(PodRef::of).collect();
        let mut listed = self.drain.iter().flat_map(|drain| drain.roster.pods());
        let has_others = self.counted > count(self.active()) || listed.any(|pod| !known.contains(&pod));
        has_others && self.config.managed && self.controller().has_size()
    }
}

/// Whether pods without Drainwell's label matter here. Only a watch of this one workload brings those.
pub(super) fn needs_all_pods(context: Context) -> bool {
    let Context { workload, desired, now, .. } = context;
    workload.config.policy.calls_application()
        || workload.config.opt_in == OptIn::Withdrawn
        || !desired.missing.is_empty()
        || workload.config.policy.zone_budget.is_some() && count(&workload.pods) < workload.replicas
        || workload.pods.iter().any(|pod| pod.endpoint != Endpoint::Sidecar)
        || workload.former_pods.iter().any(|pod| pod.endpoint != Endpoint::Sidecar && !pod.has_ended(now))
        || believed_at(context).is_some_and(|at| now >= at)
}

pub(super) fn timer(context: Context) -> Actions {
    Actions::timer(believed_at(context), context.now)
}

/// When it is believed that the controller has pods which the snapshot lacks. At the opt-in that is at once.
fn believed_at(context: Context) -> Option<Time> {
    let since = context.desired.history.uncounted_since.filter(|_| context.workload.config.managed)?;
    Some(if context.workload.drain.is_none() { since } else { since + COUNT_LAG })
}

/// The keys that the Drain is to keep. Without any, a workload that has opted out is no longer managed.
pub(super) fn keys(context: Context, are_ends_settled: bool) -> Vec<String> {
    let Context { workload, desired, .. } = context;
    let is_ours = |pod: &Pod| pod.endpoint == Endpoint::Sidecar || pod.annotations.ingest.is_some();
    let is_over = workload.all_pods && are_ends_settled && desired.is_valid() && !workload.active().any(is_ours);
    match workload.config.opt_in {
        OptIn::Yes if workload.config.problems.is_empty() => workload.config.keys.clone(),
        OptIn::Withdrawn if is_over => Vec::new(),
        OptIn::Withdrawn => workload.config.keys.clone(),
        OptIn::Yes | OptIn::KeysOnly => workload.drain.as_ref().map(|drain| drain.keys.clone()).unwrap_or_default(),
    }
}
