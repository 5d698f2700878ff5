//! May the only coordinator be evicted?
//!
//! With no coordinator to answer, a managed pod's eviction fails, and `kubectl drain` with it. A node drain asks for all
//! of a node's pods at once, so the coordinator lets its own eviction through only once nobody is asking for one of those.

use std::time::Duration;

use crate::{EVICTION_LAPSE, Time};

/// Longer than drainers pause between two tries: kubectl 5 s, Karpenter and the cluster autoscaler 10 s.
const QUIET: Duration = Duration::from_secs(15);

/// The evictions that this coordinator has been asked about. Being the only one, it sees them all.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecentEvictions {
    /// When its own was last asked for.
    own: Option<Time>,
    /// Its own is refused until then.
    quiet_at: Time,
}

impl RecentEvictions {
    /// Notes that the eviction of a managed pod was refused, and so will be tried again.
    pub fn refused(&mut self, now: Time) {
        self.quiet_at = now + QUIET;
    }

    /// Why the coordinator's own pod may not go yet. `guards_pods` says that some workload is managed.
    pub fn refuse_own(&mut self, name: &str, guards_pods: bool, now: Time) -> Option<String> {
        let is_retry = self.own.is_some_and(|last| now < last + EVICTION_LAPSE);
        self.own = Some(now);
        if !is_retry {
            // The requests for the node's other pods may be right behind this one.
            self.quiet_at = now + QUIET;
        }
        if !guards_pods || now >= self.quiet_at {
            return None;
        }
        Some(format!(
            "pod {name} cannot be evicted yet: it is the only Drainwell coordinator, and goes {} s after the last \
             eviction that it has to refuse; keep retrying, or set the chart value coordinator.replicas to 2",
            QUIET.as_secs()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(evictions: &mut RecentEvictions, second: u64) -> bool {
        evictions.refuse_own("drainwell-a", true, Time::from_secs(second)).is_none()
    }

    #[test]
    fn it_stays_for_as_long_as_a_guarded_pod_is_asked_for_even_if_it_was_asked_for_first() {
        let mut evictions = RecentEvictions::default();
        for second in (0..=600).step_by(10) {
            assert!(!passes(&mut evictions, second), "{second}");
            evictions.refused(Time::from_secs(second));
        }
        assert_eq!([610, 620].map(|second| passes(&mut evictions, second)), [false, true]);
    }

    #[test]
    fn alone_it_goes_after_a_short_wait_which_a_later_node_drain_starts_again() {
        let mut evictions = RecentEvictions::default();
        assert_eq!([0, 10, 20, 3600].map(|second| passes(&mut evictions, second)), [false, false, true, false]);
    }

    #[test]
    fn with_nothing_to_guard_it_goes_at_once() {
        assert_eq!(RecentEvictions::default().refuse_own("drainwell-a", false, Time(0)), None);
    }
}
