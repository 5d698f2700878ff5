//! What is known of the cluster, and which workloads have to be planned again because it changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drainwell_core::{Drain, Ending, ObjectVersion, Time};

use super::WorkloadKey;
use super::changes::concerned;
use super::namespace::{Entry, Id, NamespaceCache, Origin};
use super::scale_source::SourceReading;
use crate::cache::ReadOptions;
use crate::cache::read::{Facts, Object};
use crate::clock::Clock;
use crate::k8s::ObjectKind;

pub struct Store {
    pub options: ReadOptions,
    pub(super) clock: Clock,
    /// How many reflectors have been given a number.
    pub(super) reflectors: u64,
    /// How many lists they have begun.
    lists: u64,
    pub(super) namespaces: BTreeMap<String, NamespaceCache>,
    /// The watches that have not finished their first list, by their number.
    pub(super) unsynced: BTreeMap<u64, String>,
    /// The `/scale` that each workload follows, where that is not a Drain's.
    pub(super) sources: HashMap<WorkloadKey, SourceReading>,
    /// Only a leader reads the changes, and it begins by planning everything.
    pub(super) tracks_changes: bool,
    /// The workloads that are to be planned again.
    pub dirty: BTreeSet<WorkloadKey>,
    /// By namespace and name, the Drains that have been deleted since their workload was last planned.
    deleted_drains: HashMap<(String, String), Drain>,
    /// By name, when each node that is doomed will be taken away.
    pub(super) node_ends: HashMap<String, Time>,
    pub(super) ends_tidied_at: Time,
}

impl Store {
    pub fn new(options: ReadOptions, clock: Clock) -> Self {
        Self {
            options,
            clock,
            reflectors: 0,
            lists: 0,
            namespaces: BTreeMap::new(),
            unsynced: BTreeMap::new(),
            sources: HashMap::new(),
            tracks_changes: false,
            dirty: BTreeSet::new(),
            deleted_drains: HashMap::new(),
            node_ends: HashMap::new(),
            ends_tidied_at: clock.now(),
        }
    }

    pub fn namespace(&self, namespace: &str) -> &NamespaceCache {
        static EMPTY: std::sync::LazyLock<NamespaceCache> = std::sync::LazyLock::new(NamespaceCache::default);
        self.namespaces.get(namespace).unwrap_or(&EMPTY)
    }

    pub fn waiting_for(&self) -> Vec<String> {
        self.unsynced.values().cloned().collect()
    }

    pub fn group(&self, key: &WorkloadKey) -> Vec<WorkloadKey> {
        let zones = self.namespace(&key.namespace).group(&(key.name.clone(), key.kind));
        zones.into_iter().map(|(name, kind)| WorkloadKey { namespace: key.namespace.clone(), name, kind }).collect()
    }

    /// Drops the changes so far, and says whether to note further ones.
    pub fn restart_changes(&mut self, tracks_changes: bool) {
        self.dirty.clear();
        self.deleted_drains.clear();
        self.tracks_changes = tracks_changes;
    }

    pub fn has_managed_workloads(&self) -> bool {
        self.namespaces.values().any(|objects| !objects.configs.is_empty() || !objects.other_owners.is_empty())
    }

    /// Marks every workload that is managed, or still has a Drain or a pod to account for.
    pub fn touch_all(&mut self) {
        for (namespace, objects) in &self.namespaces {
            self.dirty.extend(
                objects
                    .configs
                    .keys()
                    .chain(objects.ends.workloads())
                    .map(|(name, kind)| WorkloadKey::new(namespace, *kind, name)),
            );
            self.dirty.extend(
                objects.all(ObjectKind::Drain).map(|it| WorkloadKey::of_drain(namespace, &it.object_version.name)),
            );
            self.dirty.extend(objects.other_owners.keys().map(|name| WorkloadKey::of_drain(namespace, name)));
        }
    }

    /// Gives a list its number, before it is asked for.
    pub fn begin_list(&mut self) -> u64 {
        self.lists += 1;
        self.lists
    }

    /// An object from a watch. An event may be older than what a request has told us, and so may a list that was under
    /// way then. A later list is the truth, even if versions have gone back, as after etcd is restored.
    pub fn apply(&mut self, namespace: &str, class: ObjectKind, object: Object, origin: Origin, listed: bool) {
        let known = self.namespace(namespace).entry(class, &object.object_version.name);
        // Most of what a watch reports during a drain are the echoes of our own writes.
        if known.is_some_and(|known| known.origin == origin && known.object == object) {
            return;
        }
        // A pod and the next of its name may come through two watches, as at an opt-in, and either may lag.
        let is_successor = |known: &Entry| {
            let (next, this) = (&known.object.object_version, &object.object_version);
            known.origin.reflector != origin.reflector && next.uid != this.uid && is_later(next, this)
        };
        if known.is_some_and(is_successor) {
            return;
        }
        let refreshed_during = known.map_or(0, |known| known.refreshed_during);
        let may_be_behind = !listed || refreshed_during >= origin.list;
        let newer =
            known.filter(|known| may_be_behind && is_newer(&known.object.object_version, &object.object_version));
        let object = newer.map_or(object, |known| known.object.clone());
        if class == ObjectKind::Pod
            && known.is_some_and(|known| known.object.object_version.uid != object.object_version.uid)
        {
            self.keep_gone(namespace, &object.object_version.name, Ending::Missed);
        }
        self.note_node_end(&object, listed);
        self.replace(
            namespace,
            class,
            &object.object_version.name.clone(),
            Some(Entry { object, origin, refreshed_during }),
        );
    }

    /// An object that a request returned. Only a watch adds objects, since only it will say when they are gone.
    /// Returns whether the cache knows the object.
    pub fn refresh(&mut self, namespace: &str, class: ObjectKind, object: Object) -> bool {
        let known = self.namespace(namespace).entry(class, &object.object_version.name);
        let Some(known) = known.filter(|known| known.object.object_version.uid == object.object_version.uid) else {
            return false;
        };
        if is_newer(&object.object_version, &known.object.object_version) {
            let (origin, refreshed_during) = (known.origin, self.lists);
            self.replace(
                namespace,
                class,
                &object.object_version.name.clone(),
                Some(Entry { object, origin, refreshed_during }),
            );
        }
        true
    }

    /// The outcome of writing `/scale` on the workload as it was `before`.
    pub fn scaled(&mut self, key: &WorkloadKey, before: &ObjectVersion, version: String, replicas: u32) {
        let class = ObjectKind::Workload(key.kind);
        let Some(mut object) =
            self.namespace(&key.namespace).get(class, &key.name).filter(|it| it.object_version == *before).cloned()
        else {
            return;
        };
        object.object_version.version = version;
        if let Facts::Workload(facts) = &mut object.facts {
            (facts.replicas, facts.generation, facts.observed) = (replicas, facts.generation + 1, false);
        }
        self.refresh(&key.namespace, class, object);
    }

    /// Notes that a write which closes the pod has been sent. It is conditional, so any newer version of the pod
    /// shows what came of it, and ends the note.
    pub fn expect_close(&mut self, namespace: &str, pod: &ObjectVersion, until: Time) {
        let cached = self.namespaces.get_mut(namespace).and_then(|objects| objects.get_mut(ObjectKind::Pod, &pod.name));
        if let Some(Object { facts: Facts::Pod(facts), .. }) = cached.filter(|cached| cached.object_version == *pod)
            && facts.pod.is_open()
        {
            facts.closing_until = Some(until);
        }
    }

    /// An object has left a watch. If another watch has taken it over meanwhile, it stays.
    pub fn remove(&mut self, namespace: &str, class: ObjectKind, name: &str, reflector: u64) {
        if self.namespace(namespace).entry(class, name).is_some_and(|entry| entry.origin.reflector == reflector) {
            if class == ObjectKind::Pod {
                self.keep_gone(namespace, name, Ending::Removed);
            }
            self.replace(namespace, class, name, None);
        }
    }

    pub fn take_deleted_drain(&mut self, key: &WorkloadKey) -> Option<Drain> {
        self.deleted_drains.remove(&(key.namespace.clone(), key.drain_name()))
    }

    /// Drops what the watch delivered before this list, and did not deliver again.
    pub fn sweep(&mut self, class: ObjectKind, origin: Origin) {
        for (namespace, name) in self.delivered_before(class, origin) {
            if class == ObjectKind::Pod {
                self.keep_gone(&namespace, &name, Ending::Missed);
            }
            self.replace(&namespace, class, &name, None);
        }
    }

    /// Drops all that a watch has delivered, although those objects have not gone anywhere.
    pub fn forget_watch(&mut self, class: ObjectKind, reflector: u64) {
        for (namespace, name) in self.delivered_before(class, Origin { reflector, list: u64::MAX }) {
            self.replace(&namespace, class, &name, None);
        }
    }

    /// Each as its namespace and its name.
    fn delivered_before(&self, class: ObjectKind, origin: Origin) -> Vec<(String, String)> {
        let is_gone = |entry: &&Entry| entry.origin.reflector == origin.reflector && entry.origin.list < origin.list;
        let gone = self.namespaces.iter().flat_map(|(namespace, objects)| {
            objects
                .entries(class)
                .filter(is_gone)
                .map(move |entry| (namespace.clone(), entry.object.object_version.name.clone()))
        });
        gone.collect()
    }

    fn replace(&mut self, namespace: &str, class: ObjectKind, name: &str, mut entry: Option<Entry>) {
        if class == ObjectKind::Drain && entry.is_none() && self.tracks_changes {
            let last = self.namespace(namespace).drain(name).map(|facts| facts.drain.clone());
            self.deleted_drains.extend(last.map(|drain| ((namespace.to_owned(), name.to_owned()), drain)));
        }
        let old = self.namespace(namespace).get(class, name);
        let is_changed_node =
            class == ObjectKind::Node && old.map(|old| &old.facts) != entry.as_ref().map(|new| &new.object.facts);
        if let Some(entry) = &mut entry {
            time_eviction(old, &mut entry.object, self.clock.now());
            keep_expected_close(old, &mut entry.object);
            self.follow_end(namespace, old, &mut entry.object);
        }
        if is_changed_node {
            self.touch_pods_on(name);
        }
        let objects = self.namespaces.entry(namespace.to_owned()).or_default();
        let old = objects.get(class, name);
        let new = entry.as_ref().map(|entry| &entry.object);
        let is_configuration = matches!(class, ObjectKind::Workload(_) | ObjectKind::ZoneBudget)
            || old.into_iter().chain(new).any(|it| may_hold_keys(it) && objects.owner_without_label(it).is_some())
            || old.and_then(kept_keys) != new.and_then(kept_keys);
        let mut touched: BTreeSet<Id> = BTreeSet::new();
        if self.tracks_changes || is_configuration {
            touched.extend(concerned(objects, class, old, new));
        }
        // The zones that it had before count too.
        touched.extend(touched.clone().iter().flat_map(|id| objects.group(id)));
        objects.replace(class, name, entry);
        if is_configuration {
            for id in &touched {
                objects.configure(id, self.options);
            }
        }
        self.dirty.extend(touched.into_iter().map(|(name, kind)| WorkloadKey {
            namespace: namespace.to_owned(),
            name,
            kind,
        }));
        if objects.is_empty() {
            self.namespaces.remove(namespace);
        }
    }
}

/// Whether it is a pod with a sidecar, or may stand between such a pod and its workload.
fn may_hold_keys(object: &Object) -> bool {
    matches!(object.facts, Facts::ReplicaSet(_)) || object.pod().is_some_and(|facts| facts.is_enabled)
}

/// Of a Drain, with the workload that they are for.
fn kept_keys(object: &Object) -> Option<(&[String], Option<&str>)> {
    if let Facts::Drain(facts) = &object.facts { Some((&facts.drain.keys, facts.drain.owner.as_deref())) } else { None }
}

/// Whether it is a later version of the same object.
pub(super) fn is_newer(this: &ObjectVersion, than: &ObjectVersion) -> bool {
    this.uid == than.uid && is_later(this, than)
}

/// Resource versions of one kind of object are numbers that only rise.
fn is_later(this: &ObjectVersion, than: &ObjectVersion) -> bool {
    (this.version.len(), &this.version) > (than.version.len(), &than.version)
}

/// An eviction's notes are timed by when this process saw them change, so that no two replicas' clocks are compared.
fn time_eviction(old: Option<&Object>, new: &mut Object, now: Time) {
    let old = old.filter(|old| old.object_version.uid == new.object_version.uid).and_then(Object::pod);
    let Facts::Pod(new) = &mut new.facts else { return };
    new.pod.eviction_seen = match old {
        Some(old) if old.eviction_note == new.eviction_note => old.pod.eviction_seen,
        Some(_) => new.eviction_note.as_ref().map(|_| now),
        // Only the note itself says how old it is.
        None => new.pod.eviction_seen.map(|noted| noted.min(now)),
    };
    if let (Some(old), Some((seen, _))) = (old, &mut new.pod.eviction_refused) {
        let same_note = old.pod.eviction_refused.as_ref().filter(|_| old.refusal_noted == new.refusal_noted);
        *seen = same_note.map_or(now, |(seen, _)| *seen);
    }
}

/// A new list delivers the same version again, which says nothing of a write in flight.
fn keep_expected_close(old: Option<&Object>, new: &mut Object) {
    if let (Some(old), Facts::Pod(facts)) =
        (old.filter(|old| old.object_version == new.object_version).and_then(Object::pod), &mut new.facts)
    {
        facts.closing_until = old.closing_until;
    }
}
