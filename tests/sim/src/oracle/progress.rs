//! Once the faults have stopped, every workload must reach what is wanted, or say truly why it cannot.
//!
//! Whenever nothing moves, `diagnosis` checks the reason that is given. A person then does what that reason asks for,
//! and the schedule goes on until everything has settled.

use std::cmp::Ordering;
use std::sync::Arc;

use drainwell_protocol::keys;
use drainwell_protocol::status::State;

use super::Violation;
use crate::Count;
use crate::api::{Kind, Object, Writer, number};
use crate::evicters::{AWAY_MS, Evicter};
use crate::manifests::{CRASHING_TEMPLATE, workload_name};
use crate::scenario::Shape;
use crate::world::{Sim, World, sleep};

const REVIEW_EVERY_MS: u64 = 2000;
/// The last fault, and the last message that it delayed, have ended by then.
pub(super) const AFTERMATH_MS: u64 = 16_000;
/// Longer than any delay, gap or retry that is part of an ordinary drain here.
const STALLED_AFTER_MS: u64 = 16_000;
/// Longer than an eviction takes to lapse.
const STUCK_AFTER_MS: u64 = 150_000;
/// Longer than the coordinator puts off its answer to a writer that fights it.
const STUCK_IN_A_FIGHT_AFTER_MS: u64 = 700_000;
/// Longer than a request stands that follows a lapsed one.
const STUCK_ON_A_REPEATED_EVICTION_AFTER_MS: u64 = 3_700_000;
/// Such a request gives way to one that somebody waits for.
const GIVES_WAY_AFTER_MS: u64 = 600_000;
const QUIET_AFTER_MS: u64 = 6000;
const MOST_REPLICAS: usize = 10;
const SETTLES_WITHIN_MS: u64 = 10_000_000;

impl Sim {
    /// Waits until the workloads have come up, or as far up as a crashing template lets them.
    pub async fn until_installed(&self) {
        loop {
            sleep(REVIEW_EVERY_MS).await;
            let world = self.lock();
            if world.unsettled().is_none() || world.now() > STALLED_AFTER_MS {
                return;
            }
        }
    }

    pub async fn until_settled(&self) {
        loop {
            sleep(REVIEW_EVERY_MS).await;
            let mut world = self.lock();
            if world.violation.is_some() || world.now() > world.outages.calm_at + AFTERMATH_MS && world.review() {
                return;
            }
        }
    }
}

impl World {
    /// Says whether the schedule is over.
    fn review(&mut self) -> bool {
        let (now, unsettled) = (self.now(), self.unsettled());
        let is_quiet = now > self.coordinators.last_request_at + QUIET_AFTER_MS;
        // The last pod to go is counted only once a watch has told of it.
        if unsettled.is_none() && is_quiet && now > self.truth.last_progress_at + REVIEW_EVERY_MS {
            self.check_ends();
            self.check_counts();
            return true;
        }
        let unsettled = unsettled.unwrap_or_else(|| "the coordinator goes on making requests".to_owned());
        let stalled_for = now - self.truth.last_progress_at;
        if now > SETTLES_WITHIN_MS {
            self.fail(Violation::NeverSettles, unsettled);
        } else if stalled_for > STALLED_AFTER_MS {
            let patience = self.patience();
            match self.diagnose().and_then(|()| self.remedy()) {
                Ok(()) => self.truth.last_progress_at = now,
                Err(_) if stalled_for > patience && self.argo_has_stalled_by_itself() => {
                    self.tally.add(Count::ArgoStalls);
                    self.check_ends();
                    self.check_counts();
                    return true;
                }
                Err((violation, why)) if stalled_for > patience => self.fail(violation, format!("{unsettled}; {why}")),
                Err(_) => {}
            }
        }
        false
    }

    /// For how long nothing may move without a reason that a person can remove.
    fn patience(&self) -> u64 {
        let is_held_for_nobody = |pod: &Arc<Object>| {
            pod.annotation(keys::EVICTION_DETAILS).is_some_and(|words| words.contains("repeated"))
                && self.truth.evictions.iter().all(|(id, _)| *id != pod.id)
        };
        if self.store.objects.all(Kind::Pod).iter().any(is_held_for_nobody) && self.truth.evictions.is_empty() {
            STUCK_ON_A_REPEATED_EVICTION_AFTER_MS
        } else if self.store.objects.all(Kind::Drain).iter().any(|drain| number(drain.status("overwrites")) > 1) {
            STUCK_IN_A_FIGHT_AFTER_MS
        } else if self.store.objects.all(Kind::Pod).iter().any(is_held_for_nobody) {
            GIVES_WAY_AFTER_MS + STUCK_AFTER_MS
        } else if self.truth.evictions.iter().any(|(_, evicter)| matches!(evicter, Evicter::ComesBack(_))) {
            AWAY_MS + STUCK_AFTER_MS
        } else {
            STUCK_AFTER_MS
        }
    }

    /// A canary whose stable template crashes can leave no room for its fix, though Drainwell holds none of its pods,
    /// keeps none from being Ready, and refuses no eviction. The Drain then has nothing to do, or says that its
    /// scale-down waits for that update.
    fn argo_has_stalled_by_itself(&self) -> bool {
        let mut unsettled = (0..self.scenario.zones).filter(|zone| self.unsettled_zone(*zone).is_some()).peekable();
        unsettled.peek().is_some() && unsettled.all(|zone| self.has_stalled(zone)) && self.awaited_eviction().is_none()
    }

    fn has_stalled(&self, zone: usize) -> bool {
        let (rollout, sets) =
            (self.workload(zone), self.store.objects.in_zone(Kind::ReplicaSet, zone).collect::<Vec<_>>());
        let is_as_argo_asks = |set: &&Arc<Object>| {
            self.pods(zone).filter(|pod| pod.owner_uid() == Some(set.uid())).count() == set.replicas()
        };
        let says_so = |drain: Arc<Object>| match rollout.replicas().cmp(&self.wanted(zone)) {
            Ordering::Equal => drain.status("phase") == "Idle",
            Ordering::Greater => {
                drain.status("phase") == "Blocked"
                    && drain.status("reason").as_str().is_some_and(|reason| reason.contains("one settled ReplicaSet"))
            }
            Ordering::Less => false,
        };
        self.has_crashing_stable(zone)
            && sets.iter().all(is_as_argo_asks)
            && self.pods(zone).all(|pod| self.is_open(pod) && (pod.is_ready() || pod.template() == CRASHING_TEMPLATE))
            && rollout.template() != CRASHING_TEMPLATE
            && self.drain(zone).is_some_and(says_so)
    }

    /// Removes the first obstacle that is a person's to remove.
    fn remedy(&mut self) -> Result<(), (Violation, String)> {
        trace!(self, "== a person looks at what is stuck");
        let (zones, pods) = (0..self.scenario.zones, self.store.objects.all(Kind::Pod).to_vec());
        let is_crashing = |zone: &usize| {
            self.expected_template(*zone) == CRASHING_TEMPLATE || self.workload(*zone).template() == CRASHING_TEMPLATE
        };
        let has_partition =
            |zone: &usize| self.workload(*zone).first_updated_ordinal() > self.workload(*zone).ordinals(0).start;
        let dead_pod =
            pods.iter().find(|pod| pod.has_failed() || pod.is_active() && pod.template() == CRASHING_TEMPLATE);
        let defective: Vec<_> =
            pods.iter().filter(|pod| self.containers[&pod.id].application.defect.is_some()).collect();
        // Plain Kubernetes and rollout-operator stop at such a pod too, until it is deleted by hand.
        let needs_deleting =
            matches!(self.scenario.shape, Shape::StatefulSet { ordered, on_delete, .. } if ordered || on_delete);
        let is_evicted_beside_crashing_stable = |pod: &Arc<Object>| {
            self.truth.evictions.iter().any(|(id, _)| *id == pod.id) && self.has_crashing_stable(pod.zone())
        };
        let is_beside_a_stalled_zone =
            |pod: &Arc<Object>| zones.clone().any(|zone| zone != pod.zone() && self.has_stalled(zone));

        if self.is_cancelled() {
            self.resume();
        } else if let Some(zone) = zones.clone().find(is_crashing) {
            self.set_template(zone, usize::from(self.workload(zone).template() == 0));
        } else if !defective.is_empty() {
            for pod in defective {
                self.containers_of(pod.id).application.defect = None;
                self.start_application(pod.id);
            }
        } else if let Some(zone) = zones.clone().find(has_partition) {
            self.set_partition(zone, 0);
        } else if let Some(pod) = self
            .blocked_pod(&["application-down", "hook", "drained-when", "unreachable"])
            .filter(|pod| pod.is_leaving())
        {
            self.force_remove(&pod);
        } else if let Some(pod) = self.blocked_pod(&["on-cancel", "unreachable"]) {
            self.delete_pod(&pod.name, &Writer::Person);
        } else if let Some(pod) = dead_pod.filter(|_| needs_deleting) {
            self.delete_pod(&pod.name, &Writer::Person);
        } else if let Some(pod) = self.blocked_pod(&["last-open-pod"]) {
            // New replicas do not help if their controller gives them an old template that crashes.
            match self.wanted(pod.zone()) {
                size @ ..MOST_REPLICAS if self.scenario.shape != Shape::Recreate => self.resize(pod.zone(), size + 1),
                _ => self.lift_min_open(),
            }
        } else if let Some(pod) = self.blocked_pod(&["max-unavailable"]).filter(is_evicted_beside_crashing_stable) {
            // Argo keeps those pods, so the zone never has room. Deleting one of them only brings another.
            self.delete_pod(&pod.name, &Writer::Person);
        } else if let Some(pod) = self.blocked_pod(&["zone-not-whole"]).filter(is_beside_a_stalled_zone) {
            // That zone will not be whole whatever is done to its pods.
            self.force_remove(&pod);
        } else if let Some(pod) =
            dead_pod.filter(|_| self.blocked_pod(&["zone-not-whole", "max-unavailable"]).is_some())
        {
            // Its controller would replace it only after the surplus, which is healthy and waits for it.
            self.delete_pod(&pod.name, &Writer::Person);
        } else if self.blocked_pod(&["disruption-budget"]).is_some() || self.is_eviction_refused_by_budget() {
            self.remove(Kind::Budget, "budget", &Writer::Person);
        } else {
            return Err((Violation::StuckWithoutReason, format!("nothing is a person's to do: {}", self.reasons())));
        }
        Ok(())
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.store.objects.all(Kind::Drain).iter().any(|drain| drain.spec("cancelled") == true)
    }

    /// Of a Rollout.
    fn stable_set(&self, zone: usize) -> Option<Arc<Object>> {
        let workload = self.workload(zone);
        self.get(Kind::ReplicaSet, &format!("{}-{}", workload.name, workload.status("stableRS").as_str()?))
    }

    fn has_crashing_stable(&self, zone: usize) -> bool {
        self.stable_set(zone).is_some_and(|set| set.template() == CRASHING_TEMPLATE)
    }

    /// An aborted Rollout goes back to its stable template.
    fn expected_template(&self, zone: usize) -> usize {
        let workload = self.workload(zone);
        self.stable_set(zone).filter(|_| workload.status("abort") == true).unwrap_or(workload).template()
    }

    fn awaited_eviction(&self) -> Option<Arc<Object>> {
        self.truth.evictions.iter().find_map(|(id, _)| self.pod(*id))
    }

    /// What is not yet as it is wanted.
    fn unsettled(&self) -> Option<String> {
        if let Some(pod) = self.awaited_eviction() {
            return Some(format!("{} is not evicted", pod.name));
        }
        (0..self.scenario.zones).find_map(|zone| self.unsettled_zone(zone))
    }

    fn unsettled_zone(&self, zone: usize) -> Option<String> {
        let (name, workload, wanted) = (workload_name(zone), self.workload(zone), self.wanted(zone));
        let (size, count) = (workload.replicas(), self.pods(zone).count());
        if size != wanted || count != wanted {
            return Some(format!("{name} has size {size} and {count} pods, not {wanted}"));
        }
        for pod in self.pods(zone) {
            let is_updated = workload.kind != Kind::StatefulSet || pod.ordinal() >= workload.first_updated_ordinal();
            let why = if !pod.is_ready() {
                "is not Ready"
            } else if !self.is_open(pod) {
                "is not open"
            } else if pod.annotation(keys::REHEARSE).is_some() {
                "has not ended its rehearsal"
            } else if pod.cause().is_some() {
                "still has a cause to leave"
            } else if workload.kind == Kind::StatefulSet && !workload.keeps(pod) {
                "is out of range"
            } else if is_updated && pod.template() != self.expected_template(zone) {
                "is out of date"
            } else if self.claim_of(&pod.name).is_some_and(|claim| claim.owner_uid() == Some(pod.uid())) {
                "would take its claim along"
            } else {
                continue;
            };
            return Some(format!("{} {why}", pod.name));
        }
        // The Drain of another owner's pods goes with the last of them.
        if workload.kind == Kind::DaemonSet && wanted == 0 {
            return self.drain(zone).map(|_| format!("{name} has a Drain and no pod"));
        }
        let is_idle =
            self.drain(zone).is_some_and(|drain| drain.status("phase") == "Idle" && self.is_roster_true(&drain));
        (!is_idle).then(|| format!("the Drain of {name} is not Idle, or does not list its pods"))
    }

    pub(super) fn is_open(&self, pod: &Object) -> bool {
        let containers = &self.containers[&pod.id];
        let marks = [keys::LEAVING_SINCE, keys::PREPARED_AT, keys::RELEASED];
        pod.label(keys::INGEST) == Some("open")
            && !pod.is_leaving()
            && marks.iter().all(|key| pod.annotation(key).is_none())
            && containers.sidecar.state().is_none_or(|state| state == State::Open)
            && (containers.application.is_taking_writes() || !containers.application.is_up())
    }
}
