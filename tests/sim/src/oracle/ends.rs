//! Never silent: a pod that ends holding data has a Warning, and a good outcome means that it held nothing.
//!
//! Data on a claim is not lost once the next pod has started on that claim. It is that pod's from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drainwell_core::{Outcome, Roster};
use serde_json::Value;

use super::Violation;
use crate::Count;
use crate::api::{Object, Writer};
use crate::scenario::Volumes;
use crate::world::World;

#[derive(Default)]
pub struct Ends {
    /// By the pod's ID.
    ended: BTreeMap<usize, End>,
    /// The IDs of the pods whose application lost data in a crash, in a drain that has not been cancelled.
    crashed_in_drain: BTreeSet<usize>,
    /// By pod name: the ID of the last pod that left data on that claim.
    on_claims: BTreeMap<String, usize>,
    /// The time of each Warning about a pod's end, with that pod's name and the reason.
    warnings: Vec<(u64, String, String)>,
    /// The tag of each pod that a Drain has ever recorded, with the outcome.
    records: BTreeSet<(String, String)>,
    /// The tags of the pods that a Drain has ever listed.
    listed: BTreeSet<String>,
    /// The IDs of the pods for which the kubelet has raised `FailedPreStopHook`.
    failed_hooks: BTreeSet<usize>,
}

struct End {
    /// Its last active version.
    pod: Arc<Object>,
    at: u64,
    /// `drain-on` says that it may be replaced in this way, whatever it holds.
    is_waived: bool,
    is_lossy: bool,
}

impl World {
    /// `pod` is its last active version.
    pub(super) fn note_removal(&mut self, pod: &Arc<Object>, writer: &Writer) {
        let policy = self.scenario.policy;
        let is_evicted = matches!(writer, Writer::Eviction { .. }) || pod.cause() == Some("eviction");
        let is_outdated = pod.cause() == Some("update")
            || self.workload(pod.zone()).status("abort") == true
            || self
                .versions_from(self.now().saturating_sub(60_000), self.scenario.kind())
                .any(|it| it.template() != pod.template());
        let is_waived = !policy.drains_updates && (is_outdated || !policy.drains_evictions)
            || !policy.drains_evictions && is_evicted;
        let is_waived = is_waived && self.scenario.volumes() == Volumes::None;
        let is_lossy = self.truth.ends.crashed_in_drain.contains(&pod.id);
        self.truth.ends.ended.insert(pod.id, End { pod: pod.clone(), at: self.now(), is_waived, is_lossy });
    }

    /// The pod will send nothing more.
    pub fn note_end(&mut self, id: usize, has_unsent: bool) {
        let Ends { ended, on_claims, .. } = &mut self.truth.ends;
        let end = ended.get_mut(&id).expect("it was removed first");
        end.is_lossy |= has_unsent;
        if has_unsent && self.scenario.volumes() != Volumes::None {
            on_claims.insert(end.pod.name.clone(), id);
        }
    }

    /// An application has lost what it held in memory. Outside a drain, as in a rehearsal, that is no removal's doing.
    pub fn note_crash(&mut self, id: usize) {
        let is_draining =
            |pod: Arc<Object>| pod.is_active() && pod.is_leaving() && pod.cause().is_some() && pod.release().is_none();
        if self.pod(id).is_some_and(is_draining) && self.scenario.has_sidecar() {
            self.truth.ends.crashed_in_drain.insert(id);
        }
    }

    pub(super) fn note_reopening(&mut self, pod: &Object) {
        self.truth.ends.crashed_in_drain.remove(&pod.id);
    }

    /// The pod's application starts. Says whether it finds data on its claim.
    pub fn take_over_claim(&mut self, pod: &Object) -> bool {
        let Ends { ended, on_claims, .. } = &mut self.truth.ends;
        on_claims
            .remove(&pod.name)
            .and_then(|earlier| ended.get_mut(&earlier))
            .map(|end| end.is_lossy = false)
            .is_some()
    }

    /// Nothing shows whether a deletion or a new template came first. So a StatefulSet's pod that is outdated before
    /// its end is on record may be taken for an update's, which `drain-on` may leave out.
    pub(super) fn note_template(&mut self, set: &Object) {
        let Ends { ended, records, .. } = &mut self.truth.ends;
        let is_waived = !self.scenario.policy.drains_updates && self.scenario.volumes() == Volumes::None;
        for end in ended.values_mut().filter(|end| end.pod.zone == set.zone && end.pod.template() != set.template()) {
            end.is_waived |= is_waived && records.iter().all(|(of, _)| of != tag(&end.pod));
        }
    }

    pub fn note_failed_hook(&mut self, id: usize) {
        self.truth.ends.failed_hooks.insert(id);
    }

    pub fn note_claim_deleted(&mut self, pod: &Object) {
        self.truth.ends.on_claims.remove(&pod.name);
    }

    pub fn note_event(&mut self, event: &Value) {
        let (reason, note) = (event["reason"].as_str().unwrap_or_default(), event["note"].as_str().unwrap_or_default());
        let is_about_an_end = ["Ungated", "Forced", "Lossy", "OutOfTime", "Vanished", "Unknown"].contains(&reason);
        let pod = note.split(' ').next().filter(|word| word.starts_with("app-"));
        if let Some(pod) = pod.filter(|_| event["type"] == "Warning" && is_about_an_end) {
            let warning = (self.now(), pod.to_owned(), reason.to_owned());
            self.truth.ends.warnings.push(warning);
        }
    }

    pub(super) fn note_record(&mut self, drain: &Object) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let removed = drain.status("removed").as_array().into_iter().flatten();
        self.truth.ends.records.extend(removed.map(|entry| (text(&entry["tag"]), text(&entry["outcome"]))));
        self.truth.ends.listed.extend(roster(drain).pods().map(|pod| pod.tag.to_owned()));
    }

    /// Whether the Drain lists the pods that exist, and no others.
    pub(super) fn is_roster_true(&self, drain: &Object) -> bool {
        let listed: BTreeSet<_> = roster(drain).pods().map(|pod| pod.tag.to_owned()).collect();
        listed == self.pods(drain.zone()).map(|pod| tag(pod).to_owned()).collect()
    }

    /// Called once everything has settled.
    pub(super) fn check_ends(&mut self) {
        let Ends { ended, mut warnings, records, listed, failed_hooks, .. } = std::mem::take(&mut self.truth.ends);
        // A Warning has only its pod's name. The pods that a Drain has recorded take theirs first, each the earliest
        // that it can. Of the others the latest goes first, so that none takes the Warning of a later one.
        let is_recorded = |pod: &Object| records.iter().any(|(of, _)| of == tag(pod));
        let lossy = ended.values().filter(|end| end.is_lossy && !end.is_waived);
        let (recorded, others): (Vec<_>, Vec<_>) = lossy.partition(|end| is_recorded(&end.pod));
        for End { pod, at, .. } in recorded.into_iter().chain(others.into_iter().rev()) {
            let mut outcomes =
                records.iter().filter(|(of, _)| of == tag(pod)).filter_map(|(_, word)| Outcome::parse(word));
            if let Some(good) = outcomes.find(|outcome| !outcome.may_be_a_loss()) {
                self.fail(
                    Violation::FalseOutcome,
                    format!("{} ({}) lost data, and is {}", pod.name, pod.uid(), good.as_str()),
                );
            }
            // Nothing in the cluster tells of a pod that is gone and that no Drain lists.
            let has_no_trace = !listed.contains(tag(pod)) || self.truth.zones_that_lost_a_drain.contains(&pod.zone());
            let could_be_its = |(time, name, _): &(u64, String, String)| time >= at && *name == pod.name;
            let mut all = warnings.iter();
            let found = if is_recorded(pod) { all.position(could_be_its) } else { all.rposition(could_be_its) };
            match found.map(|found| warnings.remove(found)) {
                Some((.., reason)) if reason == "Unknown" => self.tally.add(Count::LossesAnnouncedUnseen),
                Some(_) => self.tally.add(Count::AnnouncedLosses),
                None if has_no_trace && self.truth.leader_missed_something && failed_hooks.contains(&pod.id) => {
                    self.tally.add(Count::LossesAnnouncedByKubelet);
                }
                None if has_no_trace && (self.truth.leader_missed_something || !pod.has_sidecar()) => {
                    self.tally.add(Count::LossesBeforeListing);
                }
                None => {
                    self.fail(
                        Violation::SilentLoss,
                        format!("{} ({}) lost data, with no Warning", pod.name, pod.uid()),
                    );
                }
            }
        }
        for _ in warnings {
            self.tally.add(Count::NeedlessWarnings);
        }
    }
}

fn roster(drain: &Object) -> Roster {
    Roster(serde_json::from_value(drain.status("pods").clone()).unwrap_or_default())
}

fn tag(pod: &Object) -> &str {
    &pod.uid()[pod.uid().len().saturating_sub(6)..]
}
