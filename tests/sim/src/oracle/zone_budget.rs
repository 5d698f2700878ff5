//! `max-unavailable`. It is judged by the pods that really go, so it must hold whichever replicas answer at once.

use super::Violation;
use crate::Count;
use crate::api::{Kind, Object, Writer};
use crate::world::World;

/// No replica's knowledge of a workload's size is older than this.
const STALEST_MS: u64 = 40_000;

impl World {
    /// Is shown every change, once it has been made.
    pub(super) fn check_zone_budget(&mut self, old: &Object, new: Option<&Object>, writer: &Writer) {
        let (Some(limit), Some(zone)) = (self.scenario.policy.max_unavailable, old.zone) else { return };
        let is_evicted = match writer {
            Writer::Eviction { asked_at, is_reviewed: true } if old.kind == Kind::Pod => {
                old.is_ready() && new.is_none_or(Object::is_terminating) && self.needed_room(old, *asked_at)
            }
            _ => false,
        };
        let before = self.truth.evicted_and_down.get(&zone).copied().unwrap_or(0);
        if before == 0 && !is_evicted {
            return;
        }
        let down = (before + usize::from(is_evicted)).min(self.lacks(zone));
        self.truth.evicted_and_down.insert(zone, down);
        if !is_evicted {
            return;
        }
        self.tally.add(Count::EvictionsWithinZoneBudget);
        let is_another_down = self.truth.evicted_and_down.iter().any(|(other, down)| *other != zone && *down > 0);
        if down > limit || is_another_down {
            let detail = format!("{} was evicted, and the zones lack {:?}", old.name, self.truth.evicted_and_down);
            self.fail(Violation::ZoneBudgetExceeded, detail);
        }
    }

    /// The budget holds no pod that is not Ready, or that a scale-down has let go. And the deletion is not conditional
    /// on what the webhook saw, so a release that is withdrawn after the answer comes too late.
    fn needed_room(&self, pod: &Object, asked_at: u64) -> bool {
        self.versions_from(asked_at, Kind::Pod).filter(|version| version.id == pod.id && version.is_active()).all(
            |it| {
                let is_let_go = it.release().is_some() && (it.cause() == Some("scale-down") || pod.release().is_none());
                it.is_ready() && !is_let_go
            },
        )
    }

    /// How many Ready pods the zone lacks of the lowest size that a replica may believe in.
    fn lacks(&self, zone: usize) -> usize {
        let versions = self.versions_from(self.now().saturating_sub(STALEST_MS), self.scenario.kind());
        let size = versions.filter(|it| it.zone == Some(zone)).map(Object::replicas).min().unwrap_or(0);
        size.saturating_sub(self.pods(zone).filter(|pod| pod.is_ready()).count())
    }
}
