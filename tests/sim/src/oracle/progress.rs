//! Once the faults have stopped, every workload must reach what is wanted, or say truly why it cannot.
//!
//! Whenever nothing moves, `diagnosis` checks the reason that is given. A person then does what that reason asks for,
//! and the schedule goes on until everything has settled.

use drainwell_protocol::keys;
use drainwell_protocol::status::State;

use super::Violation;
use crate::api::{Kind, Object, Writer, number};
use crate::manifests::{CRASHING_TEMPLATE, workload_name};
use crate::scenario::Shape;
use crate::world::{Sim, World, sleep};

const REVIEW_EVERY_MS: u64 = 2000;
/// The last fault, and the last message that it delayed, have ended by then.
const AFTERMATH_MS: u64 = 16_000;
/// Longer than any delay, gap or retry that is part of an ordinary drain here.
const STALLED_AFTER_MS: u64 = 16_000;
/// Longer than an eviction takes to lapse.
const STUCK_AFTER_MS: u64 = 150_000;
/// Longer than the coordinator puts off its answer to a writer that fights it.
const STUCK_IN_A_FIGHT_AFTER_MS: u64 = 700_000;
const QUIET_AFTER_MS: u64 = 6000;
const SETTLES_WITHIN_MS: u64 = 1_500_000;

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
        if unsettled.is_none() && now > self.coordinators.last_request_at + QUIET_AFTER_MS {
            self.check_counts();
            return true;
        }
        let unsettled = unsettled.unwrap_or_else(|| "the coordinator goes on making requests".to_owned());
        let stalled_for = now - self.truth.last_progress_at;
        if now > SETTLES_WITHIN_MS {
            self.fail(Violation::NeverSettles, unsettled);
        } else if stalled_for > STUCK_AFTER_MS && self.argo_has_stalled_by_itself() {
            return true;
        } else if stalled_for > STALLED_AFTER_MS {
            let is_fight =
                self.store.objects.all(Kind::Drain).iter().any(|drain| number(drain.status("overwrites")) > 1);
            let patience = if is_fight { STUCK_IN_A_FIGHT_AFTER_MS } else { STUCK_AFTER_MS };
            match self.diagnose().and_then(|()| self.remedy()) {
                Ok(()) => self.truth.last_progress_at = now,
                Err((violation, why)) if stalled_for > patience => self.fail(violation, format!("{unsettled}; {why}")),
                Err(_) => {}
            }
        }
        false
    }

    /// A canary whose stable template crashes can leave no room for its fix, though Drainwell holds none of its pods.
    fn argo_has_stalled_by_itself(&self) -> bool {
        let mut unsettled = (0..self.scenario.zones).filter(|zone| self.unsettled_zone(*zone).is_some()).peekable();
        let has_stalled = |zone: usize| {
            let (rollout, sets) =
                (self.workload(zone), self.store.objects.in_zone(Kind::ReplicaSet, zone).collect::<Vec<_>>());
            let stable = rollout.status("stableRS").as_str().map(|hash| format!("{}-{hash}", rollout.name));
            let is_as_argo_asks = |set: &&std::sync::Arc<Object>| {
                self.pods(zone).filter(|pod| pod.owner_uid() == Some(set.uid())).count() == set.replicas()
            };
            sets.iter().any(|set| Some(&set.name) == stable.as_ref() && set.template() == CRASHING_TEMPLATE)
                && sets.iter().all(is_as_argo_asks)
                && self.pods(zone).all(|pod| self.is_open(pod))
                && rollout.replicas() == self.wanted(zone)
        };
        unsettled.peek().is_some() && unsettled.all(has_stalled)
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
            self.resize(pod.zone(), self.wanted(pod.zone()) + 1);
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

    /// An aborted Rollout goes back to its stable template.
    fn expected_template(&self, zone: usize) -> usize {
        let workload = self.workload(zone);
        let stable = workload.status("stableRS").as_str().filter(|_| workload.status("abort") == true);
        let stable = stable.and_then(|hash| self.get(Kind::ReplicaSet, &format!("{}-{hash}", workload.name)));
        stable.unwrap_or(workload).template()
    }

    /// What is not yet as it is wanted.
    fn unsettled(&self) -> Option<String> {
        if let Some(pod) = self.truth.evictions.iter().find_map(|id| self.pod(*id)) {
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
        let is_idle = self.drain(zone).is_some_and(|drain| drain.status("phase") == "Idle");
        (!is_idle).then(|| format!("the Drain of {name} is not Idle"))
    }

    pub(super) fn is_open(&self, pod: &Object) -> bool {
        let containers = &self.containers[&pod.id];
        let marks = [keys::LEAVING, keys::LEAVING_SINCE, keys::PREPARED_AT, keys::RELEASED];
        pod.label(keys::INGEST) == Some("open")
            && !pod.is_leaving()
            && marks.iter().all(|key| pod.annotation(key).is_none())
            && containers.sidecar.state().is_none_or(|state| state == State::Open)
            && (containers.application.is_taking_writes() || !containers.application.is_up())
    }
}
