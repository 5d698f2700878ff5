//! What is known of the cluster, and which workloads have to be planned again because it changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drainwell_core::{ObjectVersion, Time};

use super::WorkloadKey;
use super::changes::{Changes, concerned, exit};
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
    namespaces: BTreeMap<String, NamespaceCache>,
    /// The watches that have not finished their first list, by their number.
    pub(super) unsynced: BTreeMap<u64, String>,
    /// The `/scale` that each workload follows, where that is not a Drain's.
    pub(super) sources: HashMap<WorkloadKey, SourceReading>,
    /// Only a leader reads the changes, and it begins by planning everything.
    tracks_changes: bool,
    pub changes: Changes,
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
            changes: Changes::default(),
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
        self.changes = Changes::default();
        self.tracks_changes = tracks_changes;
    }

    pub fn has_managed_workloads(&self) -> bool {
        self.namespaces.values().any(|objects| !objects.configs.is_empty() || !objects.other_owners.is_empty())
    }

    /// Marks every workload that is managed or still has a Drain.
    pub fn touch_all(&mut self) {
        for (namespace, objects) in &self.namespaces {
            self.changes
                .dirty
                .extend(objects.configs.keys().map(|(name, kind)| WorkloadKey::new(namespace, *kind, name)));
            self.changes.dirty.extend(
                objects.all(ObjectKind::Drain).map(|it| WorkloadKey::of_drain(namespace, &it.object_version.name)),
            );
            self.changes.dirty.extend(objects.other_owners.keys().map(|name| WorkloadKey::of_drain(namespace, name)));
        }
    }

    /// Marks the workloads whose pods somebody has tried to evict from this node while it was cordoned.
    fn touch_evicted_from(&mut self, node: &str) {
        let is_evicted = |pod: &&Object| pod.pod().is_some_and(|it| it.pod.eviction.cordoned && *it.node == *node);
        for (namespace, objects) in self.namespaces.iter().filter(|_| self.tracks_changes) {
            let owners = objects.all(ObjectKind::Pod).filter(is_evicted).filter_map(|pod| objects.workload_of(pod));
            self.changes.dirty.extend(owners.map(|(name, kind)| WorkloadKey::new(namespace, kind, &name)));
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
        let refreshed_during = known.map_or(0, |known| known.refreshed_during);
        let may_be_behind = !listed || refreshed_during >= origin.list;
        let newer =
            known.filter(|known| may_be_behind && is_newer(&known.object.object_version, &object.object_version));
        let object = newer.map_or(object, |known| known.object.clone());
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
            self.replace(namespace, class, name, None);
        }
    }

    /// Drops what the watch delivered before this list, and did not deliver again.
    pub fn sweep(&mut self, class: ObjectKind, origin: Origin) {
        let is_gone = |entry: &&Entry| entry.origin.reflector == origin.reflector && entry.origin.list < origin.list;
        let gone = self.namespaces.iter().flat_map(|(namespace, objects)| {
            objects
                .entries(class)
                .filter(is_gone)
                .map(move |entry| (namespace.clone(), entry.object.object_version.name.clone()))
        });
        for (namespace, name) in gone.collect::<Vec<_>>() {
            self.replace(&namespace, class, &name, None);
        }
    }

    fn replace(&mut self, namespace: &str, class: ObjectKind, name: &str, mut entry: Option<Entry>) {
        if class == ObjectKind::Node && self.namespace(namespace).get(class, name).is_some() != entry.is_some() {
            self.touch_evicted_from(name);
        }
        let objects = self.namespaces.entry(namespace.to_owned()).or_default();
        let old = objects.get(class, name);
        if let Some(entry) = &mut entry {
            time_eviction(old, &mut entry.object, self.clock.now());
            keep_expected_close(old, &mut entry.object);
        }
        let new = entry.as_ref().map(|entry| &entry.object);
        let is_configuration = matches!(class, ObjectKind::Workload(_) | ObjectKind::ZoneBudget);
        if self.tracks_changes
            && let Some((owner, pod)) = old.and_then(|old| exit(objects, old, new))
        {
            self.changes.exits.push((WorkloadKey::new(namespace, owner.1, &owner.0), pod));
        }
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
        self.changes.dirty.extend(touched.into_iter().map(|(name, kind)| WorkloadKey {
            namespace: namespace.to_owned(),
            name,
            kind,
        }));
        if objects.is_empty() {
            self.namespaces.remove(namespace);
        }
    }
}

/// Resource versions of one kind of object are numbers that only rise.
pub(super) fn is_newer(this: &ObjectVersion, than: &ObjectVersion) -> bool {
    this.uid == than.uid && (this.version.len(), &this.version) > (than.version.len(), &than.version)
}

/// An eviction note is timed by when this process saw it change, so that no two replicas' clocks are compared.
fn time_eviction(old: Option<&Object>, new: &mut Object, now: Time) {
    let old = old.filter(|old| old.object_version.uid == new.object_version.uid).and_then(Object::pod);
    let Facts::Pod(new) = &mut new.facts else { return };
    new.pod.eviction_seen = match old {
        Some(old) if old.eviction_note == new.eviction_note => old.pod.eviction_seen,
        Some(_) => new.eviction_note.as_ref().map(|_| now),
        // Only the note itself says how old it is.
        None => new.pod.eviction_seen.map(|noted| noted.min(now)),
    };
}

/// A new list delivers the same version again, which says nothing of a write in flight.
fn keep_expected_close(old: Option<&Object>, new: &mut Object) {
    if let (Some(old), Facts::Pod(facts)) =
        (old.filter(|old| old.object_version == new.object_version).and_then(Object::pod), &mut new.facts)
    {
        facts.closing_until = old.closing_until;
    }
}
