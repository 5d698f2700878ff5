//! The promise: no pod is removed for good until it is drained.

use drainwell_protocol::keys;
use drainwell_protocol::status::State;
use jiff::Timestamp;

use super::Violation;
use crate::Count;
use crate::api::{Kind, Object, Writer};
use crate::controllers::sized_for;
use crate::coordinator::Sent;
use crate::node::Defect;
use crate::scenario::{Shape, Volumes};
use crate::world::World;

/// Far more than the people and the faults of one schedule can cause.
const MOST_EPOCHS: usize = 1000;

impl World {
    /// `pod` is its last active version.
    pub(super) fn check_removal(&mut self, pod: &Object, writer: &Writer) {
        self.truth.closings.remove(&pod.id);
        self.truth.ended_pods += 1;
        if !pod.is_scheduled() {
            return;
        }
        let application = &self.containers[&pod.id].application;
        let (held_data, is_forced) = (application.holds_data, self.is_forced(pod));
        let undrained = application.undrained(&self.scenario, self.now());
        self.truth.undrained_volumes.remove(&pod.name);
        if undrained.is_some() && !is_forced && self.scenario.volumes() != Volumes::None {
            self.truth.undrained_volumes.insert(pod.name.clone(), self.store.changes[Kind::Pod].len());
        }
        let is_outside_the_promise = match writer {
            Writer::Person | Writer::Ungated | Writer::Kubelet => true,
            // The deletion that follows an eviction's admission is not conditional on what the webhook saw.
            Writer::Eviction { asked_at, is_reviewed } => {
                !is_reviewed && pod.label(keys::INGEST).is_none()
                    || undrained.is_some() && self.truth.last_free_at.get(&pod.id) >= Some(asked_at)
            }
            // Without a sidecar, a pod is behind the pod gate only once it has been labelled.
            Writer::Controller | Writer::Deletion { .. } => pod.label(keys::INGEST).is_none(),
            Writer::Coordinator(_) => false,
        };
        match undrained {
            _ if is_outside_the_promise || !held_data => {}
            None if self.scenario.adopts && !pod.has_sidecar() => self.tally.add(Count::DrainedFromOutside),
            None if pod.is_to_restart() && pod.cause() == Some("eviction") => self.tally.add(Count::DrainedRestarts),
            None if matches!(writer, Writer::Eviction { .. }) => self.tally.add(Count::DrainedEvictions),
            None => self.tally.add(Count::DrainedRemovals),
            Some(_) if is_forced => self.tally.add(Count::ForcedRemovals),
            Some(_) if self.take_exemption(pod, writer) => self.tally.add(Count::ExemptRemovals),
            Some(why) => self.fail(Violation::Undrained, format!("{writer} removed {}, but {why}", pod.name)),
        }
    }

    /// Called with each version of a pod as it is replaced, and before its application starts.
    pub fn note_if_free(&mut self, pod: &Object) {
        let is_drained = self.containers[&pod.id].application.undrained(&self.scenario, self.now()).is_none();
        // A pod that is closed with no cause only rehearses.
        let is_staying = !pod.is_leaving() || pod.cause().is_none();
        let is_exempt = pod.release() == Some("exempt") || !self.scenario.policy.drains_evictions && is_staying;
        if is_drained || is_exempt || !pod.is_scheduled() || self.is_forced(pod) {
            self.truth.last_free_at.insert(pod.id, self.now());
        }
    }

    pub(super) fn is_forced(&self, pod: &Object) -> bool {
        pod.annotation(keys::FORCE_REMOVE).is_some() || self.is_past_force_after(pod) && pod.release() == Some("forced")
    }

    fn is_past_force_after(&self, pod: &Object) -> bool {
        let since = pod.annotation(keys::LEAVING_SINCE).and_then(|since| since.parse::<Timestamp>().ok());
        since.zip(self.scenario.policy.force_after_ms).is_some_and(|(since, after)| {
            self.wall(0) >= since.as_millisecond().unsigned_abs() + after || self.truth.coordinator_clock_wrong
        })
    }

    /// Whether the pod goes for an update that `drain-on` leaves out. A ReplicaSet has only as many of those as updates
    /// have taken from it, since the rest of its surplus is a scale-down's.
    fn take_exemption(&mut self, pod: &Object, writer: &Writer) -> bool {
        if self.scenario.policy.drains_updates {
            return false;
        }
        if self.scenario.kind() == Kind::StatefulSet {
            // A size that drops once the pod has been let go for its update comes too late for it.
            let since = if let Writer::Deletion { asked_at } = writer { *asked_at } else { self.now() };
            return self.versions_from(since, Kind::StatefulSet).any(|set| is_updating(set, pod))
                || pod.release() == Some("exempt") && self.truth.released_for_update.contains(&pod.id);
        }
        let is_outdated = pod.cause() == Some("update") && pod.template() != self.workload(pod.zone()).template();
        let taken = self.truth.taken_by_updates.entry(pod.owner_uid().unwrap_or_default().to_owned()).or_default();
        let is_exempt = *taken > 0;
        *taken = taken.saturating_sub(1);
        // Two leaders may each choose another outdated pod, and no write can be conditional on the other's choice.
        is_exempt || self.truth.leaders_overlapped && is_outdated && pod.release() == Some("exempt")
    }

    /// A higher size takes a scale-down back. What that left in an old ReplicaSet then goes for the update, also if the
    /// ReplicaSet becomes an old one before the higher size has reached it.
    pub(super) fn note_raise(&mut self, old: &Object, new: &Object) {
        let sets = self.store.objects.in_zone(Kind::ReplicaSet, new.zone());
        for set in sets.filter(|set| set.template() != new.template() || new.status("abort") == true) {
            let becomes_old = set.template() == old.template() && old.template() != new.template();
            let size_before = if becomes_old { sized_for(set, old) } else { old.replicas() };
            self.truth.note_update(set, new.replicas().saturating_sub(size_before));
        }
    }

    /// A released pod can be deleted at any moment, so it must be drained at every one.
    pub fn check_pod(&mut self, id: usize) {
        let Some(pod) = self.pod(id).filter(|pod| pod.is_active()) else { return };
        let containers = &self.containers[&id];
        let is_released = pod.is_released_as_drained();
        let state = containers.sidecar.state().unwrap_or(State::Open);
        if let Some(why) = containers.application.undrained(&self.scenario, self.now()).filter(|_| is_released) {
            self.fail(Violation::Undrained, format!("{} is marked as drained, but {why}", pod.name));
        } else if !pod.is_closed() && state != State::Open {
            self.fail(Violation::ClosedBehindOpenLabel, format!("{} is {state}", pod.name));
        }
    }

    pub(super) fn check_marks(&mut self, old: &Object, new: &Object, sent: &Sent) {
        if new.release() == Some("exempt")
            && self.versions_since(sent, Kind::StatefulSet).any(|set| is_updating(set, new))
        {
            self.truth.released_for_update.insert(new.id);
        }
        if new.epoch() > MOST_EPOCHS {
            self.fail(Violation::NeverSettles, format!("{} is closed and reopened without end", new.name));
        }
        if !new.is_leaving() {
            self.note_reopening(new);
        }
        self.check_pod(new.id);
        if self.is_forced(new) {
            self.truth.undrained_volumes.remove(&new.name);
        }
        if !old.is_closed() && new.is_closed() && new.cause().is_none() && new.annotation(keys::REHEARSE).is_some() {
            self.tally.add(Count::Rehearsals);
        }
        if old.is_closed() && !new.is_closed() {
            self.tally.add(Count::Reopenings);
        }
    }

    /// A pod that something else removes after the coordinator last saw it is outside the promise.
    pub(super) fn check_scale(&mut self, old: &Object, new: &Object, sent: &Sent) {
        let is_away = |name: &str| self.get(Kind::Pod, name).is_none_or(|pod| !pod.is_active() || !pod.is_scheduled());
        let was_known =
            |name: &str| self.truth.undrained_volumes.get(name).is_some_and(|at| *at <= sent.known[Kind::Pod]);
        let given_up = new.ordinals(new.replicas()).end..old.ordinals(old.replicas()).end;
        let mut names = given_up.map(|ordinal| format!("{}-{ordinal}", new.name));
        if let Some(name) = names.find(|name| is_away(name) && was_known(name)) {
            self.fail(Violation::VolumeLeftBehind, format!("the size went to {} without {name}", new.replicas()));
        }
    }

    /// A seal may be beyond undoing. Under `OrderedReady`, a pod whose `on-seal` fails keeps all those below it.
    pub fn check_seal(&mut self, pod: &Object, sent: &Sent) {
        let is_ordered = matches!(self.scenario.shape, Shape::StatefulSet { ordered: true, .. });
        let is_first_seal = !self.containers[&pod.id].sidecar.was_asked_to_seal;
        if !is_ordered || !is_first_seal || !self.scenario.pod.on_seal || pod.cause() != Some("scale-down") {
            return;
        }
        let is_stuck = |other: &Object| {
            let application = &self.containers[&other.id].application;
            application.defect == Some(Defect::SealFails) && !application.is_sealed() && application.is_up()
        };
        let is_waiting = |other: &Object| {
            other.is_active()
                && other.cause() == Some("scale-down")
                && other.release().is_none()
                && !self.is_forced(other)
        };
        let is_in_the_way = |other: &Object| {
            other.ordinal() > pod.ordinal() && is_stuck(other) && self.held_throughout(sent, other, is_waiting)
        };
        let stuck = self.pods(pod.zone()).find(|other| is_in_the_way(other)).cloned();
        if let Some(stuck) = stuck.filter(|_| self.scenario.policy.force_after_ms.is_none()) {
            self.fail(Violation::SealedTooEarly, format!("{} is sealed, but {} cannot go", pod.name, stuck.name));
        }
    }
}

fn is_updating(set: &Object, pod: &Object) -> bool {
    set.zone == pod.zone && set.keeps(pod) && pod.template() != set.template()
}
