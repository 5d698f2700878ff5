//! Keeps each pod with a workload until its end has been reported, although the pod or its owner may be gone by then.
//!
//! Every replica does so, since any of them may be the next to lead.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use drainwell_core::{Ending, Kind, Lifecycle, PodRef, Roster, Time, Workload};

use super::namespace::{Id, NamespaceCache, relink};
use super::read::pod::PodFacts;
use super::read::{Facts, Object};
use super::{Store, WorkloadKey, other_owner};
use crate::drain::Removed;
use crate::k8s::ObjectKind;

/// How long a replica remembers an end. After that only the roster tells of it.
const REMEMBERED: Duration = Duration::from_secs(600);
const TIDY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Ends {
    /// By its name, the workload that a pod had before it finished, or before an owner was deleted or let it go.
    former_owners: HashMap<String, Id>,
    /// The same, the other way round.
    former_pods: HashMap<Id, BTreeSet<String>>,
    /// The pods that are gone, as they last were, with the time at which they went.
    gone: HashMap<Id, Vec<(Time, PodFacts)>>,
    reported: Arc<BTreeSet<String>>,
}

impl Ends {
    pub fn is_empty(&self) -> bool {
        self.gone.is_empty()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Id> {
        self.former_pods.keys().chain(self.gone.keys())
    }

    pub fn set_former_owner(&mut self, pod: &str, owner: Option<Id>) {
        let old = match owner.clone() {
            Some(owner) => self.former_owners.insert(pod.to_owned(), owner),
            None => self.former_owners.remove(pod),
        };
        relink(&mut self.former_pods, old, owner, pod.to_owned());
    }
}

impl NamespaceCache {
    /// The workload that is to report the pod's end. A pod of which no owner is known stands for itself.
    pub(super) fn answerable_for(&self, pod: &Object) -> Option<Id> {
        let facts = pod.pod()?;
        let former = || self.ends.former_owners.get(facts.pod.name()).cloned();
        let own = || facts.is_enabled.then(|| (other_owner::drain_name(pod), Kind::Other));
        self.workload_of(pod).or_else(|| self.listing(PodRef::of(&facts.pod))).or_else(former).or_else(own)
    }

    /// The workload whose roster has the pod.
    fn listing(&self, pod: PodRef) -> Option<Id> {
        let has_it = |drain: &&Object| matches!(&drain.facts, Facts::Drain(facts) if facts.drain.roster.has(pod));
        let drain = self.all(ObjectKind::Drain).find(has_it)?;
        let key = WorkloadKey::of_drain("", &drain.object_version.name);
        Some(self.owner_of(drain).and_then(super::namespace::id).unwrap_or((key.name, key.kind)))
    }

    /// Makes sure that a pod which is ending is in some workload's snapshot.
    pub(super) fn keep_if_ending(&mut self, name: &str) {
        let is_ending = |pod: &&Object| pod.pod().is_some_and(|facts| !facts.pod.is_active());
        if let Some(pod) =
            self.get(ObjectKind::Pod, name).filter(is_ending).filter(|pod| self.workload_of(pod).is_none())
        {
            self.ends.set_former_owner(name, self.answerable_for(pod));
        }
    }

    /// What goes into [`Workload::former_pods`]. The pods that another workload has taken over leave its roster.
    pub(super) fn former_pods(&self, id: &Id, workload: &mut Workload, now: Time) -> Vec<&PodFacts> {
        let controlled: HashSet<&str> = workload.pods.iter().map(drainwell_core::Pod::uid).collect();
        let is_former = |pod: &&Object| !controlled.contains(pod.object_version.uid.as_str());
        let is_ours = |pod: &&Object| self.answerable_for(pod).as_ref() == Some(id);

        let roster = workload.drain.iter().flat_map(|drain| drain.roster.pods());
        let listed = roster.filter_map(|listed| self.find(listed)).filter(is_former);
        let (mut former, taken_over): (Vec<_>, Vec<_>) = listed.partition(is_ours);

        let named =
            self.ends.former_pods.get(id).into_iter().flatten().filter_map(|name| self.get(ObjectKind::Pod, name));
        let dying = self.get(ObjectKind::Workload(id.1), &id.0).filter(|_| workload.is_deleted);
        // A Job's finished pods are kept for days.
        let matters =
            |pod: &&Object| pod.pod().is_some_and(|it| it.pod.deletion.ending == Ending::NotYet || it.is_news(now));
        let unlisted = named.chain(dying.into_iter().flat_map(|owner| self.pods_under(owner)));
        former.extend(unlisted.filter(matters).filter(is_former).filter(is_ours));
        former.sort_by_key(|pod| &pod.object_version.name);
        former.dedup_by_key(|pod| &pod.object_version.name);

        if let Some(drain) = workload.drain.as_mut().filter(|_| !taken_over.is_empty()) {
            let mut left: BTreeSet<_> = drain.roster.pods().collect();
            for facts in taken_over.into_iter().filter_map(Object::pod) {
                left.remove(&PodRef::of(&facts.pod));
            }
            drain.roster = Roster::of(&left);
        }
        let gone = self.ends.gone.get(id).into_iter().flatten().map(|(_, facts)| facts);
        former.into_iter().filter_map(Object::pod).chain(gone).collect()
    }

    /// What goes into [`Workload::reported`]. `removed` tells of those that an earlier leader reported.
    pub(super) fn reported(&self, workload: &Workload, removed: &[Removed]) -> Arc<BTreeSet<String>> {
        let mut reported = Arc::clone(&self.ends.reported);
        let ending = workload.pods.iter().chain(&workload.former_pods).filter(|pod| !pod.is_active()).map(PodRef::of);
        for id in ending.filter(|id| removed.iter().any(|entry| entry.id() == *id)).map(|id| id.to_string()) {
            if !reported.contains(&id) {
                Arc::make_mut(&mut reported).insert(id);
            }
        }
        reported
    }

    pub fn find(&self, pod: PodRef) -> Option<&Object> {
        self.get(ObjectKind::Pod, &pod.name()).filter(|found| found.pod().is_some_and(|it| PodRef::of(&it.pod) == pod))
    }

    fn tidy_ends(&mut self, now: Time) {
        self.ends.gone.retain(|_, pods| {
            pods.retain(|(at, _)| now < *at + REMEMBERED);
            !pods.is_empty()
        });
        let could_come_up =
            |id: &&String| PodRef::parse(id).is_some_and(|id| self.find(id).is_some() || self.listing(id).is_some());
        self.ends.reported = Arc::new(self.ends.reported.iter().filter(could_come_up).cloned().collect());
    }
}

impl Store {
    /// The pod's end is not to be reported again.
    pub fn note_reported(&mut self, key: &WorkloadKey, pod: PodRef) {
        // A pod that went before its owner was known stood for itself, and may be on that owner's roster too.
        if key.kind == Kind::Other
            && let Some((name, kind)) = self.namespace(&key.namespace).listing(pod)
        {
            self.dirty.insert(WorkloadKey::new(&key.namespace, kind, &name));
        }
        let Some(NamespaceCache { ends, .. }) = self.namespaces.get_mut(&key.namespace) else { return };
        Arc::make_mut(&mut ends.reported).insert(pod.to_string());
        ends.gone.retain(|_, pods| {
            pods.retain(|(_, gone)| PodRef::of(&gone.pod) != pod);
            !pods.is_empty()
        });
    }

    /// Keeps a pod that is about to leave the cache. `how` is its ending, unless its kubelet has written one.
    pub(super) fn keep_gone(&mut self, namespace: &str, name: &str, how: Ending) {
        self.tidy_ends();
        let objects = self.namespace(namespace);
        let Some((old, owner)) =
            objects.get(ObjectKind::Pod, name).and_then(|old| Some((old, objects.answerable_for(old)?)))
        else {
            return;
        };
        let mut last = old.clone();
        let Facts::Pod(facts) = &mut last.facts else { return };
        // A watch also deletes a pod that has only lost its label.
        let is_still_there = how == Ending::Removed && facts.pod.is_active();
        if is_still_there || objects.ends.reported.contains(&PodRef::of(&facts.pod).to_string()) {
            return;
        }
        if facts.pod.deletion.ending == Ending::NotYet {
            facts.pod.deletion.ending = how;
        }
        self.follow_end(namespace, Some(old), &mut last);
        let now = self.clock.now();
        if let (Facts::Pod(facts), Some(objects)) = (last.facts, self.namespaces.get_mut(namespace)) {
            objects.ends.gone.entry(owner).or_default().push((now, *facts));
        }
    }

    /// Carries over from a pod's last version what tells of its end.
    pub(super) fn follow_end(&self, namespace: &str, old: Option<&Object>, new: &mut Object) {
        let stage = |facts: &PodFacts| {
            (facts.pod.lifecycle == Lifecycle::Terminating, facts.pod.deletion.ending != Ending::NotYet)
        };
        let Some(facts) = new.pod().filter(|facts| stage(facts) != (false, false)) else { return };
        let (objects, now) = (self.namespace(namespace), self.clock.now());
        let old = old.filter(|old| old.object_version.uid == new.object_version.uid).and_then(Object::pod);
        let has_moved_on = match old {
            Some(old) => old.pod.deletion.ending == Ending::NotYet && stage(old) != stage(facts),
            None => self.tracks_changes && facts.is_enabled,
        };
        // What the roster has is the leader's to report, and leaves the roster when it has been.
        let is_news = has_moved_on && (self.tracks_changes || objects.listing(PodRef::of(&facts.pod)).is_none());
        let news_until = is_news.then(|| now + facts.pod.deletion.grace_period + REMEMBERED);
        let Facts::Pod(facts) = &mut new.facts else { return };
        facts.news_until = news_until.or(old.and_then(|old| old.news_until));
        facts.pod.follow(old.map(|old| &old.pod), now);
    }

    fn tidy_ends(&mut self) {
        let now = self.clock.now();
        if now >= self.ends_tidied_at + TIDY {
            self.ends_tidied_at = now;
            self.namespaces.values_mut().for_each(|objects| objects.tidy_ends(now));
            self.namespaces.retain(|_, objects| !objects.is_empty());
        }
    }
}
