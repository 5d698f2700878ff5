//! A refusal always has a reason on the Drain: while the gate or the eviction webhook refuses a pod, it is not Idle.

use super::Violation;
use super::progress::AFTERMATH_MS;
use crate::api::{Kind, Object};
use crate::world::World;

/// Longer than a watch and a write of the status take, once the faults have stopped.
const EXPLAINED_WITHIN_MS: u64 = 4000;

impl World {
    /// A webhook has refused to let the pod go. A refusal may be over before the status is next written, so it fails
    /// only if the pod is refused again and nothing has moved in between.
    pub fn check_refusal(&mut self, name: &str) {
        let (Some(pod), now) = (self.get(Kind::Pod, name), self.now()) else { return };
        let is_explained = self.drain(pod.zone()).is_some_and(|drain| drain.status("phase") != "Idle");
        if is_explained || now < self.outages.calm_at + AFTERMATH_MS {
            return;
        }
        let last_progress_at = self.truth.last_progress_at;
        self.truth.unexplained_refusals.retain(|_, since| *since >= last_progress_at);
        let since = *self.truth.unexplained_refusals.entry((pod.zone(), pod.id)).or_insert(now);
        if now > since + EXPLAINED_WITHIN_MS {
            self.fail(Violation::RefusedWithoutReason, format!("{name} has been refused for {} ms", now - since));
        }
    }

    pub(super) fn note_phase(&mut self, drain: &Object) {
        if drain.status("phase") != "Idle" {
            self.truth.unexplained_refusals.retain(|(zone, _), _| *zone != drain.zone());
        }
    }
}
