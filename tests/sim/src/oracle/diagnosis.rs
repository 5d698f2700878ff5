//! Checks what the Drains say while nothing moves against what is really in the way.

use std::sync::Arc;

use drainwell_protocol::status::State;
use serde_json::{Value, json};

use super::Violation;
use crate::Count;
use crate::api::{Kind, Object, number};
use crate::node::Defect;
use crate::scenario::{PodSpec, Shape};
use crate::world::World;

impl World {
    pub(super) fn diagnose(&mut self) -> Result<(), (Violation, String)> {
        let drains = self.store.objects.all(Kind::Drain).to_vec();
        for drain in &drains {
            self.check_status(drain)
                .map_err(|why| (Violation::StuckWithoutReason, format!("{why}: {}", self.reasons())))?;
        }
        if self.is_cancelled() {
            let cannot_reopen =
                |pod: &Object| self.wait_of(pod).is_some_and(|word| word == "on-cancel" || word == "unreachable");
            let mut pods = self.store.objects.all(Kind::Pod).iter().filter(|pod| !pod.has_only_zone_room());
            if let Some(pod) = pods.find(|pod| pod.is_active() && !self.is_open(pod) && !cannot_reopen(pod)) {
                return Err((Violation::CancelIgnored, format!("{} is closed", pod.name)));
            }
        }
        if drains.iter().any(|drain| drain.status("phase") == "Blocked") {
            self.tally.add(Count::TrueBlocks);
        }
        Ok(())
    }

    fn check_status(&self, drain: &Object) -> Result<(), String> {
        let mut has_true_block = false;
        for entry in leaving(drain) {
            match self.is_true_block(drain.zone(), entry) {
                Some(false) => return Err(format!("{} does not wait for {}", entry["pod"], entry["waitingFor"])),
                Some(true) => has_true_block = true,
                None => {}
            }
        }
        match drain.status("phase").as_str() {
            Some("Idle") => Ok(()),
            Some("Cancelled") if self.is_cancelled() => Ok(()),
            Some("Blocked") if has_true_block || self.is_blocked_as_a_whole(drain) => Ok(()),
            Some("Draining") if self.waits_for_kubernetes(drain) => Ok(()),
            _ => Err(format!("{} is not {}", drain.name, drain.status("phase"))),
        }
    }

    /// `None` for a wait that does not claim to block.
    fn is_true_block(&self, zone: usize, entry: &Value) -> Option<bool> {
        let (name, word) = (entry["pod"].as_str()?, entry["waitingFor"].as_str()?);
        let Some(pod) = self.get(Kind::Pod, name).filter(|pod| pod.is_active()) else {
            return Some(word == "missing" && self.claim_of(name).is_some());
        };
        let application = &self.containers[&pod.id].application;
        // A pod that holds nothing may be hard to reopen, but must never be hard to remove.
        let is_needless = pod.is_leaving() && self.holds_nothing(&pod);
        let is_down = !application.is_up() && !is_needless;
        Some(match word {
            "hook" => is_down || application.is_up() && application.defect == Some(Defect::SealFails),
            "drained-when" => is_down || application.is_up() && application.defect == Some(Defect::BackendDown),
            "on-cancel" => !application.is_up() || application.defect == Some(Defect::CancelFails),
            "unreachable" => is_down && !self.scenario.has_sidecar(),
            "last-open-pod" => {
                // Each of Argo's Services leads to one ReplicaSet.
                let stands_in =
                    |other: &Object| self.scenario.kind() != Kind::Rollout || other.template() == pod.template();
                let others =
                    self.pods(zone).filter(|other| other.id != pod.id && other.is_serving() && stands_in(other));
                let is_lone = self.workload(zone).replicas() <= 1 && self.pods(zone).count() == 1;
                let is_recreated =
                    self.scenario.shape == Shape::Recreate && pod.template() != self.workload(zone).template();
                others.count() < self.scenario.min_open(is_recreated || is_lone && !pod.is_to_restart())
            }
            "disruption-budget" => self.get(Kind::Budget, "budget").is_some_and(|budget| {
                let closed = self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.is_ready() && pod.is_closed());
                number(budget.status("disruptionsAllowed")) <= closed.count()
            }),
            "max-unavailable" => {
                let others_down = self.pods(zone).filter(|it| it.id != pod.id && self.is_down_or_going(it)).count();
                // A pod outside a StatefulSet's range does not make up for one that is missing inside it.
                let workload = self.workload(zone);
                let in_range = self.pods(zone).filter(|it| workload.kind != Kind::StatefulSet || workload.keeps(it));
                let missing = workload.replicas().saturating_sub(in_range.count());
                // The keys of rollout-operator set a limit of 1 or 2, on updates alone.
                let limit = self.scenario.policy.max_unavailable.unwrap_or(1 + zone % 2);
                pod.is_ready() && (others_down + missing >= limit || self.is_another_zone_broken(zone))
            }
            "application-down" => is_down,
            // Under `OrderedReady` the controller waits even for the pod that it is about to replace.
            "pod-not-ready" => self.pods(zone).any(|other| !other.is_ready()),
            "zone-not-whole" if self.holds_nothing(&pod) => self.is_another_zone_removing(zone),
            "zone-not-whole" => self.is_another_zone_broken(zone),
            "missing" | "no-sidecar" => false,
            _ => return None,
        })
    }

    /// Its application is down, and it has no volume, or has never been up and has no claim older than itself.
    fn holds_nothing(&self, pod: &Object) -> bool {
        let application = &self.containers[&pod.id].application;
        let created = |object: &Object| object.json["metadata"]["creationTimestamp"].clone();
        let has_new_claim = self.claim_of(&pod.name).is_none_or(|claim| created(&claim) == created(pod));
        // With neither a gate nor a check, nothing shows whether it fetched work.
        let PodSpec { gated, check, .. } = self.scenario.pod;
        let had_no_work = !application.has_writes_on_record && (gated || check || !self.scenario.has_sidecar());
        !application.is_up() && (!self.scenario.has_disk() || had_no_work && has_new_claim)
    }

    fn is_down_or_going(&self, pod: &Object) -> bool {
        let has_room = self.scenario.policy.max_unavailable.is_some() || self.scenario.is_on_delete();
        !pod.is_ready()
            || has_room && pod.is_leaving() && (pod.cause() != Some("scale-down") || pod.release().is_some())
    }

    fn is_another_zone_broken(&self, zone: usize) -> bool {
        let is_broken = |other: usize| {
            let is_being_updated =
                |pod: &Object| self.scenario.is_on_delete() && pod.template() != self.workload(other).template();
            self.pods(other).any(|pod| self.is_down_or_going(pod) || is_being_updated(pod))
                || self.pods(other).count() < self.workload(other).replicas()
        };
        (0..self.scenario.zones).filter(|other| *other != zone).any(is_broken) || self.is_another_zone_removing(zone)
    }

    fn is_another_zone_removing(&self, zone: usize) -> bool {
        self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.zone() != zone).any(|pod| {
            let containers = &self.containers[&pod.id];
            pod.release().is_some()
                || containers.sidecar.state() == Some(State::Sealing)
                || pod.is_leaving() && containers.application.defect == Some(Defect::SealFails)
        })
    }

    /// The reasons that belong to no pod that is listed as leaving.
    fn is_blocked_as_a_whole(&self, drain: &Object) -> bool {
        let (reason, workload) = (drain.status("reason").as_str().unwrap_or_default(), self.workload(drain.zone()));
        if reason.contains("one settled ReplicaSet") {
            let mut sets = self.store.objects.in_zone(Kind::ReplicaSet, drain.zone());
            sets.any(|set| set.replicas() > 0 && set.template() != workload.template())
                || workload.status("stableRS") != workload.status("currentPodHash")
        } else if let Some((pod, why)) =
            reason.strip_prefix("pod ").and_then(|it| it.split_once(" cannot be evicted yet"))
        {
            let word = if why.contains("PodDisruptionBudget") { "disruption-budget" } else { "max-unavailable" };
            self.is_true_block(drain.zone(), &json!({"pod": pod, "waitingFor": word})) == Some(true)
        } else {
            reason.contains("to be whole") && self.is_another_zone_broken(drain.zone())
        }
    }

    /// A released pod's remover can be held up by what would hold it up without Drainwell.
    fn waits_for_kubernetes(&self, drain: &Object) -> bool {
        let zone = drain.zone();
        let is_stalled = self.pods(zone).any(|pod| !pod.is_ready()) || self.is_eviction_refused_by_budget();
        is_stalled && leaving(drain).any(|entry| entry["waitingFor"] == "removal")
    }

    pub(super) fn is_eviction_refused_by_budget(&self) -> bool {
        let Some(budget) = self.get(Kind::Budget, "budget") else { return false };
        let closed = self.store.objects.all(Kind::Pod).iter().filter(|pod| pod.is_ready() && pod.is_closed()).count();
        let is_spent = number(budget.status("disruptionsAllowed")) <= closed;
        let mut evicted = self.truth.evictions.iter().filter_map(|(id, _)| self.pod(*id));
        evicted.any(|pod| !self.budget_allows(&pod) || is_spent && pod.is_serving())
    }

    fn wait_of(&self, pod: &Object) -> Option<String> {
        let drain = self.drain(pod.zone())?;
        let entry = leaving(&drain).find(|entry| entry["pod"] == *pod.name)?;
        entry["waitingFor"].as_str().map(str::to_owned)
    }

    /// A pod that its Drain says waits for one of these.
    pub(super) fn blocked_pod(&self, words: &[&str]) -> Option<Arc<Object>> {
        let waits = |pod: &&Arc<Object>| self.wait_of(pod).is_some_and(|word| words.contains(&word.as_str()));
        self.store.objects.all(Kind::Pod).iter().find(waits).cloned()
    }

    pub(super) fn reasons(&self) -> String {
        let drains = self.store.objects.all(Kind::Drain).iter();
        let reasons =
            drains.map(|drain| format!("{} {} {}", drain.name, drain.status("phase"), drain.status("reason")));
        reasons.collect::<Vec<_>>().join(", ")
    }
}

fn leaving(drain: &Object) -> impl Iterator<Item = &Value> {
    drain.status("leaving").as_array().into_iter().flatten()
}
