//! A request to evict a pod, and how long it stands.
//!
//! Nothing says that an evicter has given up, so a request lapses when it is not made again. Some evicters give up
//! before any drain could end, and come back minutes later. The second time, the request stands long enough for them.
//!
//! A restart is such a request too. `kubectl drainwell restart` writes the note itself, and evicts the pod only once it
//! is released, since the webhook would pass what the workload does not drain. So is a DaemonSet's attempt to delete a
//! pod that has no sidecar.

use std::fmt;
use std::time::Duration;

use crate::{Cause, Pod, Policy, Time};

/// An eviction that is not asked for again within this time counts as abandoned.
pub const EVICTION_LAPSE: Duration = Duration::from_secs(120);
/// How long a lapsed request is remembered, and how long one stands that follows it within that time.
const REPEATED_LAPSE: Duration = Duration::from_secs(3600);
/// Longer than the cluster autoscaler and the descheduler stay away by default, which is 5 minutes.
const OVERDUE: Duration = Duration::from_secs(600);

/// What the eviction webhook knew when it last noted a request. It is kept on the pod, as a list of words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EvictionDetails {
    pub requester: Requester,
    /// The request before was only a moment ago, so the evicter is waiting for this pod.
    pub retrying: bool,
    /// The pod's node was cordoned, so uncordoning it withdraws the request.
    pub cordoned: bool,
    /// The API server showed no StatefulSet, Deployment or Rollout above the pod.
    pub no_workload: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Requester {
    #[default]
    Evicter,
    /// An earlier request had lapsed, so the evicter is one that gives up and comes back.
    ReturningEvicter,
    /// Someone is restarting the workload, and asks for a drain whether or not it drains evictions.
    Restart,
    /// That person has also accepted that too few pods stay open meanwhile.
    RestartWithDowntime,
    /// Its DaemonSet wants to replace it. That controller pauses for up to 17 minutes between two tries.
    DaemonSet,
}

impl Requester {
    pub fn is_restart(self) -> bool {
        matches!(self, Self::Restart | Self::RestartWithDowntime)
    }
}

impl EvictionDetails {
    /// Words of a later release are skipped.
    pub fn parse(text: &str) -> Self {
        let has = |word| text.split(',').any(|written| written.trim() == word);
        let requester = match (has("restart"), has("downtime"), has("repeated")) {
            _ if has("daemonset") => Requester::DaemonSet,
            (true, true, _) => Requester::RestartWithDowntime,
            (true, false, _) => Requester::Restart,
            (false, _, true) => Requester::ReturningEvicter,
            (false, _, false) => Requester::Evicter,
        };
        Self { requester, retrying: has("retrying"), cordoned: has("cordoned"), no_workload: has("no-workload") }
    }
}

impl fmt::Display for EvictionDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requester, retrying, cordoned, no_workload } = *self;
        let words = [
            (requester == Requester::ReturningEvicter, "repeated"),
            (retrying, "retrying"),
            (cordoned, "cordoned"),
            (no_workload, "no-workload"),
            (requester.is_restart(), "restart"),
            (requester == Requester::RestartWithDowntime, "downtime"),
            (requester == Requester::DaemonSet, "daemonset"),
        ];
        let words: Vec<_> = words.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect();
        f.write_str(&words.join(","))
    }
}

impl Pod {
    /// When the request to evict it lapses, if one stands.
    pub fn eviction_until(&self, now: Time) -> Option<Time> {
        let lapse = match self.eviction.requester {
            Requester::ReturningEvicter | Requester::DaemonSet => REPEATED_LAPSE,
            Requester::Evicter | Requester::Restart | Requester::RestartWithDowntime => EVICTION_LAPSE,
        };
        self.last_eviction().map(|seen| seen + lapse).filter(|until| now < *until)
    }

    /// Whether a request of its DaemonSet's stands.
    pub fn is_wanted_by_daemon_set(&self, now: Time) -> bool {
        self.eviction.requester == Requester::DaemonSet && self.eviction_until(now).is_some()
    }

    /// Whether the last request stands, or would make the next one a repeated one.
    pub fn remembers_eviction(&self, now: Time) -> bool {
        self.was_asked_for_within(EVICTION_LAPSE + REPEATED_LAPSE, now)
    }

    /// What the pod's own history says of a request that is made now.
    pub fn next_eviction(&self, now: Time) -> EvictionDetails {
        let (requester, retrying) = (self.eviction.requester, self.was_asked_for_within(EVICTION_LAPSE, now));
        let requester = if retrying {
            requester
        } else if self.remembers_eviction(now) && !requester.is_restart() {
            Requester::ReturningEvicter
        } else {
            // A restart that was abandoned says nothing of this evicter.
            Requester::Evicter
        };
        EvictionDetails { requester, retrying, ..EvictionDetails::default() }
    }

    /// Whether its eviction waits for a drain.
    pub(crate) fn is_drained_on_eviction(&self, policy: &Policy, now: Time) -> bool {
        policy.drains(Cause::Eviction) || self.eviction.requester.is_restart() && self.eviction_until(now).is_some()
    }

    /// An evicter is asking for it again and again, as `kubectl drain` does.
    pub(crate) fn is_awaited_by_evicter(&self, now: Time) -> bool {
        self.eviction.retrying && self.was_asked_for_within(EVICTION_LAPSE, now)
    }

    /// Its evicter should have been back by now, and may never be.
    pub(crate) fn evicter_is_overdue(&self, now: Time) -> bool {
        !self.was_asked_for_within(OVERDUE, now)
    }

    fn was_asked_for_within(&self, period: Duration, now: Time) -> bool {
        self.last_eviction().is_some_and(|seen| now < seen + period)
    }

    fn last_eviction(&self) -> Option<Time> {
        self.eviction_seen.filter(|_| !self.was_uncordoned)
    }
}
