//! The limits on who is closed and when: `max-draining`, the last open pod, budgets, the gap, and a cancel.

use std::collections::BTreeSet;
use std::sync::Arc;

use drainwell_protocol::keys;

use super::Violation;
use crate::api::{Kind, Object, number};
use crate::coordinator::Sent;
use crate::scenario::{Mode, Shape};
use crate::world::World;

/// A write that takes longer than this may miss its zone's turn.
const PROMPT_MS: u64 = 100;

impl World {
    pub(super) fn check_limits(&mut self, old: &Object, new: &Object, sent: &Arc<Sent>) {
        if !new.is_leaving() {
            self.truth.closings.remove(&new.id);
        } else if !old.is_closed() && new.release().is_none() {
            let closed = self.pod(new.id).expect("it has just been written");
            self.truth.closings.insert(new.id, (sent.clone(), closed));
            self.check_closings(sent);
        }
        if new.is_leaving() && !old.is_leaving() && !new.has_only_zone_room() && self.is_knowably_cancelled(sent) {
            self.fail(Violation::CancelIgnored, format!("{} was closed during a cancel", new.name));
        }
        if old.release().is_none() && new.release().is_some() && new.cause() == Some("scale-down") {
            self.check_gap(new, sent);
        }
    }

    /// Requests can overtake each other, so the closings that were sent after this one are judged again too.
    fn check_closings(&mut self, landed: &Sent) {
        let is_due =
            |sent: &Sent| sent.process == landed.process && sent.number >= landed.number && !sent.is_abandoned();
        let closings = self.truth.closings.values().filter(|(sent, _)| is_due(sent));
        let mut broken = closings.filter_map(|(sent, pod)| {
            self.too_many_closed(pod, sent).or(self.last_pod_closed(pod, sent)).or(self.budget_exceeded(pod, sent))
        });
        if let Some((violation, detail)) = broken.next() {
            self.fail(violation, detail);
        }
    }

    fn too_many_closed(&self, pod: &Object, sent: &Sent) -> Option<(Violation, String)> {
        // The default limit is on evictions alone, and a pod that has another reason to go does not count against it.
        let is_only_evicted = !self.truth.spec_was_edited || self.scenario.kind() == Kind::DaemonSet;
        let policy = self.scenario.policy;
        let default = is_only_evicted.then(|| policy.max_unavailable.unwrap_or(1));
        let limit = policy.max_draining.or(default).filter(|_| !self.may_be_let_go_by_argo(pod, sent))?;
        // The zone budget is on pods that go down. It holds none that is not Ready, and counts none that is reopening.
        let is_zone_budget = policy.max_draining.is_none() && policy.max_unavailable.is_some();
        if is_zone_budget && !self.held_throughout(sent, pod, Object::is_ready) {
            return None;
        }
        let counts = |other: &&Arc<Object>| {
            // A StatefulSet shrinks from its highest ordinal, so the limit is on a pod and those that go before it.
            let is_in_line = self.scenario.kind() == Kind::StatefulSet && pod.cause() == Some("scale-down");
            // Another leader may have closed a reopening pod again, after the last version that reached the sender.
            let may_seem_to_reopen = self.truth.leaders_overlapped
                && !self.closed_earlier_by_sender(sent, other)
                && !self.held_throughout(sent, other, Object::is_leaving);
            let is_reopening = !other.is_leaving() || may_seem_to_reopen;
            let is_excused = is_in_line && other.ordinal() < pod.ordinal() || is_zone_budget && is_reopening;
            other.id != pod.id && other.is_active() && self.is_knowably_closed(sent, other) && !is_excused
        };
        let others: Vec<_> = self.pods(pod.zone()).filter(counts).map(|other| other.name.as_str()).collect();
        (others.len() >= limit)
            .then(|| (Violation::TooManyClosed, format!("{} was closed beside {}", pod.name, others.join(", "))))
    }

    /// `max-draining` does not limit a Rollout's surplus, which would hold up an abort.
    fn may_be_let_go_by_argo(&self, pod: &Object, sent: &Sent) -> bool {
        if self.scenario.kind() != Kind::Rollout || pod.cause() == Some("eviction") {
            return false;
        }
        let siblings =
            self.versions_since(sent, Kind::Pod).filter(|it| it.is_active() && it.owner_uid() == pod.owner_uid());
        let mut siblings: Vec<_> = siblings.map(|sibling| sibling.id).collect();
        siblings.sort_unstable();
        siblings.dedup();
        self.versions_since(sent, Kind::ReplicaSet)
            .any(|set| Some(set.uid()) == pod.owner_uid() && set.replicas() < siblings.len())
    }

    fn last_pod_closed(&self, pod: &Object, sent: &Sent) -> Option<(Violation, String)> {
        let cause = closed_for(pod).filter(|cause| *cause != "scale-down")?;
        let others = self.versions_since(sent, Kind::Pod).filter(|other| other.zone == pod.zone && other.id != pod.id);
        let serving = others.filter(|other| other.is_serving() && !self.closed_earlier_by_sender(sent, other));
        let serving: BTreeSet<_> = serving.map(|other| other.id).collect();
        let is_lone =
            self.versions_since(sent, self.scenario.kind()).any(|it| it.zone == pod.zone && it.replicas() <= 1);
        let is_recreated = self.scenario.shape == Shape::Recreate && cause == "update";
        let has_no_stand_in = is_recreated || is_lone && !self.held_throughout(sent, pod, Object::is_closed_by_choice);
        let is_last =
            self.was_closed_while_ready(pod, sent, cause) && serving.len() < self.scenario.min_open(has_no_stand_in);
        is_last.then(|| (Violation::LastPodClosed, format!("{} was closed for its {cause}", pod.name)))
    }

    fn budget_exceeded(&self, pod: &Object, sent: &Sent) -> Option<(Violation, String)> {
        let budget = self
            .get(Kind::Budget, "budget")
            .filter(|_| ["eviction", "rehearsal"].iter().any(|cause| self.was_closed_while_ready(pod, sent, cause)))?;
        let is_counted_as_healthy = |other: &&Arc<Object>| {
            other.id != pod.id
                && self.is_knowably_closed(sent, other)
                && self.held_throughout(sent, other, Object::is_ready)
        };
        let closed = self.store.objects.all(Kind::Pod).iter().filter(is_counted_as_healthy).count();
        self.held_throughout(sent, &budget, |budget| number(budget.status("disruptionsAllowed")) <= closed)
            .then(|| (Violation::BudgetExceeded, format!("{} was closed beside {closed} others", pod.name)))
    }

    fn was_closed_while_ready(&self, pod: &Object, sent: &Sent, cause: &str) -> bool {
        closed_for(pod) == Some(cause)
            && self.held_throughout(sent, pod, |pod| pod.is_ready() && pod.cause().is_none_or(|other| other == cause))
    }

    /// The gap rests on one leader's clock, and on its writes arriving within its turn.
    fn check_gap(&mut self, pod: &Object, sent: &Sent) {
        let (zone, now) = (pod.zone(), self.now());
        let is_timed =
            !self.truth.coordinator_clock_wrong && !self.truth.leaders_overlapped && now < sent.at + PROMPT_MS;
        let is_forgotten = !self.truth.deleted_drains.is_empty() && self.truth.leader_missed_something;
        if !is_timed || is_forgotten || self.is_forced(pod) {
            return;
        }
        let last = self.truth.last_release.replace((zone, now));
        if let Some((_, at)) = last.filter(|(other, at)| *other != zone && now - at < self.scenario.policy.group_gap_ms)
        {
            self.fail(Violation::GapCut, format!("{} was released {} ms after another zone's pod", pod.name, now - at));
        }
    }

    fn is_knowably_cancelled(&self, sent: &Sent) -> bool {
        let is_cancelled = |drain: &Object| drain.spec("cancelled") == true;
        // A workload that is being deleted has left the group, and taken its cancel along.
        let mut drains = self.store.objects.all(Kind::Drain).iter();
        drains.any(|drain| {
            let workload = self.workload(drain.zone());
            let is_its_own = workload.kind == Kind::DaemonSet || drain.owner_uid() == Some(workload.uid());
            self.held_throughout(sent, drain, is_cancelled) && is_its_own && !workload.is_terminating()
        })
    }

    pub(super) fn check_cancel(&mut self, old: &Object, new: &Object, sent: &Sent) {
        match (old.spec("cancelled") == true, new.spec("cancelled") == true) {
            (false, true) if !self.truth.cancelled_by_hand.contains(&new.zone()) => {
                self.fail(Violation::PhantomCancel, format!("nobody cancelled {}", new.name));
            }
            (true, false) if old.owner_uid() == new.owner_uid() => {
                if let Some(pod) = (0..self.scenario.zones).find_map(|zone| self.knowably_wanted_gone(zone, sent)) {
                    self.fail(Violation::CancelErased, format!("{} is still wanted gone", pod.name));
                }
            }
            _ => {}
        }
    }

    /// A pod that a scale-down, or an update that the coordinator takes part in, is going to remove.
    fn knowably_wanted_gone(&self, zone: usize, sent: &Sent) -> Option<Arc<Object>> {
        let (workload, source) = (self.workload(zone), self.size_source(zone));
        let size = self.size_in(&source);
        let is_settled = self.held_throughout(sent, &workload, |it| it.generation() == workload.generation())
            && self.held_throughout(sent, &source, |it| self.size_in(it) == size)
            // A follower wants its leader's size only once the leader's pods have gone.
            && self.scenario.mode != Mode::FollowLeader;
        let pods = self.pods(zone).filter(|pod| is_settled && self.held_throughout(sent, pod, Object::is_active));
        let mut pods = pods.cloned().collect::<Vec<_>>().into_iter();
        let sees_updates = self.scenario.policy.drains_updates || self.scenario.is_on_delete();
        let is_outdated = |pod: &Object| sees_updates && pod.template() != workload.template();
        match workload.kind {
            Kind::DaemonSet => None,
            Kind::StatefulSet => pods.find(|pod| {
                !workload.ordinals(size).contains(&pod.ordinal())
                    || is_outdated(pod) && pod.ordinal() >= workload.first_updated_ordinal()
            }),
            // During an update, only the ReplicaSets say which pods are surplus.
            _ if pods.clone().any(|pod| pod.template() != workload.template()) => None,
            _ => pods.nth(size),
        }
    }
}

fn closed_for(pod: &Object) -> Option<&str> {
    pod.cause().or(pod.annotation(keys::REHEARSE).map(|_| "rehearsal"))
}
