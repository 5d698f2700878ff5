//! One namespace's objects, indexed by name, by controller and by group.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use drainwell_core::config::Description;
use drainwell_core::config::services::Service;
use drainwell_core::workloads::rollout;
use drainwell_core::{Kind, WorkloadConfig};
use kube::core::Selector;

use super::ends::Ends;
use super::other_owner;
use crate::cache::ReadOptions;
use crate::cache::read::manifest::WorkloadFacts;
use crate::cache::read::pod::PodFacts;
use crate::cache::read::related::DrainFacts;

use crate::cache::read::{Facts, Object};
use crate::drain;
use crate::k8s::ObjectKind;

/// A workload within its namespace. Name first, which is the order of a group's zones.
pub type Id = (String, Kind);

pub(super) fn id(workload: &Object) -> Option<Id> {
    Some((workload.object_version.name.clone(), workload.workload()?.description.kind))
}

/// Which watch, and which of its lists, last delivered an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub reflector: u64,
    pub list: u64,
}

pub(super) struct Entry {
    pub object: Object,
    pub origin: Origin,
    /// The last list that had begun when a request brought the object up to date. Zero if none has.
    pub refreshed_during: u64,
}

#[derive(Default)]
pub struct NamespaceCache {
    entries: BTreeMap<ObjectKind, BTreeMap<String, Entry>>,
    /// The names of the pods, ReplicaSets or Experiments of each controller, by its UID.
    children: HashMap<String, BTreeSet<String>>,
    /// Of the managed workloads only.
    pub(super) configs: BTreeMap<Id, Arc<WorkloadConfig>>,
    /// The names of the pods that may have some other owner, by the name of their Drain.
    pub(super) other_owners: HashMap<String, BTreeSet<String>>,
    groups: HashMap<String, BTreeSet<Id>>,
    /// The managed workloads that take their size from a Drain, by its name.
    followers: HashMap<String, BTreeSet<Id>>,
    /// The names of the Services, by one label that a pod must have to be selected.
    services_by_label: HashMap<String, BTreeSet<String>>,
    pub(super) ends: Ends,
}

impl NamespaceCache {
    pub fn get(&self, class: ObjectKind, name: &str) -> Option<&Object> {
        self.entry(class, name).map(|entry| &entry.object)
    }

    /// The object's controller must be left as it is.
    pub(super) fn get_mut(&mut self, class: ObjectKind, name: &str) -> Option<&mut Object> {
        Some(&mut self.entries.get_mut(&class)?.get_mut(name)?.object)
    }

    pub(super) fn entry(&self, class: ObjectKind, name: &str) -> Option<&Entry> {
        self.entries.get(&class)?.get(name)
    }

    pub(super) fn entries(&self, class: ObjectKind) -> impl Iterator<Item = &Entry> {
        self.entries.get(&class).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all(&self, class: ObjectKind) -> impl Iterator<Item = &Object> {
        self.entries(class).map(|entry| &entry.object)
    }

    pub fn children(&self, class: ObjectKind, uid: &str) -> impl Iterator<Item = &Object> {
        self.children.get(uid).into_iter().flatten().filter_map(move |name| self.get(class, name))
    }

    /// The object's own ReplicaSets, and those of its Experiments.
    pub fn replica_sets<'a>(&'a self, owner: &'a Object) -> impl Iterator<Item = &'a Object> {
        let owners = [owner].into_iter().chain(self.children(ObjectKind::Experiment, &owner.object_version.uid));
        owners.flat_map(|owner| self.children(ObjectKind::ReplicaSet, &owner.object_version.uid))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.values().all(BTreeMap::is_empty) && self.ends.is_empty()
    }

    /// Puts `entry` in the place of the object of this name.
    pub(super) fn replace(&mut self, class: ObjectKind, name: &str, entry: Option<Entry>) {
        self.remember_owner(class, name, entry.as_ref().map(|entry| &entry.object));
        let table = self.entries.entry(class).or_default();
        let parent = |entry: &Entry| {
            let controller = entry
                .object
                .controller
                .as_ref()
                .filter(|_| matches!(class, ObjectKind::Pod | ObjectKind::ReplicaSet | ObjectKind::Experiment));
            controller.map(|controller| controller.uid.clone())
        };
        let new_parent = entry.as_ref().and_then(parent);
        let new_label = entry.as_ref().and_then(required_label);
        let drain = |entry: &Entry| other_owner::id(&entry.object).map(|(name, _)| name);
        let new_drain = entry.as_ref().and_then(drain);
        let old = match entry {
            Some(entry) => table.insert(name.to_owned(), entry),
            None => table.remove(name),
        };
        let old_parent = old.as_ref().and_then(parent);
        relink(&mut self.children, old_parent, new_parent, name.to_owned());
        relink(&mut self.other_owners, old.as_ref().and_then(drain), new_drain, name.to_owned());
        relink(&mut self.services_by_label, old.as_ref().and_then(required_label), new_label, name.to_owned());
        if class == ObjectKind::Pod {
            self.keep_if_ending(name);
        }
    }

    /// The garbage collector removes an owner before its pods, and their ends must still count for their workload.
    fn remember_owner(&mut self, class: ObjectKind, name: &str, new: Option<&Object>) {
        let Some(old) = self.get(class, name) else { return };
        let same = new.filter(|new| new.object_version.uid == old.object_version.uid);
        if same.is_some_and(|same| same.controller == old.controller) {
            return;
        }
        if class == ObjectKind::Pod && same.is_none() {
            return self.ends.set_former_owner(name, None);
        }
        let owners = self
            .pods_under(old)
            .into_iter()
            .filter_map(|pod| Some((pod.object_version.name.clone(), id(self.owner_of(pod)?)?)));
        for (pod, owner) in owners.collect::<Vec<_>>() {
            self.ends.set_former_owner(&pod, Some(owner));
        }
    }

    /// A pod itself, or the pods of a ReplicaSet or a workload.
    pub(super) fn pods_under<'a>(&'a self, object: &'a Object) -> Vec<&'a Object> {
        if object.pod().is_some() {
            return vec![object];
        }
        let owners = self.replica_sets(object).chain([object]);
        owners.flat_map(|owner| self.children(ObjectKind::Pod, &owner.object_version.uid)).collect()
    }

    pub(super) fn pods_of_other_zones(&self, id: &Id) -> Vec<&PodFacts> {
        let others = self.group(id).into_iter().filter(|zone| zone != id);
        let others = others.filter_map(|(name, kind)| self.get(ObjectKind::Workload(kind), &name));
        others.flat_map(|zone| self.pods_under(zone)).filter_map(Object::pod).collect()
    }

    /// Whether a cached pod has an owner of this name, whatever its kind, that is no workload.
    pub fn has_other_owner_named(&self, name: &str) -> bool {
        self.other_owners.keys().any(|drain| drain.strip_suffix(name).is_some_and(|kind| kind.ends_with('-')))
    }

    /// The workload in whose snapshot the pod is.
    pub(super) fn workload_of(&self, pod: &Object) -> Option<Id> {
        self.owner_of(pod).and_then(id).or_else(|| other_owner::id(pod))
    }

    pub fn workload(&self, kind: Kind, name: &str) -> Option<&WorkloadFacts> {
        self.get(ObjectKind::Workload(kind), name).and_then(Object::workload)
    }

    /// `None` unless the workload is managed.
    pub fn config(&self, key: &super::WorkloadKey) -> Option<&Arc<WorkloadConfig>> {
        self.configs.get(&(key.name.clone(), key.kind))
    }

    pub fn pod(&self, name: &str) -> Option<&PodFacts> {
        self.get(ObjectKind::Pod, name).and_then(Object::pod)
    }

    pub fn drain(&self, name: &str) -> Option<&DrainFacts> {
        self.get(ObjectKind::Drain, name)
            .and_then(|object| if let Facts::Drain(it) = &object.facts { Some(&**it) } else { None })
    }

    /// The Services that may select a template with these labels, in order of name.
    pub fn services_for(&self, labels: &BTreeMap<String, String>) -> impl Iterator<Item = &Service> {
        let names = labels.iter().filter_map(|(key, value)| self.services_by_label.get(&format!("{key}={value}")));
        let names: BTreeSet<_> = names.flatten().collect();
        names.into_iter().filter_map(|name| match &self.get(ObjectKind::Service, name)?.facts {
            Facts::Service(service) => Some(service),
            _ => None,
        })
    }

    /// The workload that a pod belongs to, through whatever stands between them.
    pub fn owner_of(&self, object: &Object) -> Option<&Object> {
        let controller_of = |object: &Object| {
            let controller = object.controller.as_ref()?;
            self.get(controller.class?, &controller.name).filter(|owner| owner.object_version.uid == controller.uid)
        };
        let owners = std::iter::successors(controller_of(object), |owner| controller_of(owner));
        owners.take(ObjectKind::OWNER_DEPTH).find(|owner| owner.workload().is_some())
    }

    /// The Deployment that a Rollout takes its template from.
    pub fn template_of(&self, facts: &WorkloadFacts) -> Option<&WorkloadFacts> {
        self.workload(Kind::Deployment, &facts.template_from.as_ref()?.0)
    }

    /// The Rollouts that take their template from this Deployment.
    pub fn rollouts_of(&self, deployment: &str) -> impl Iterator<Item = &Object> {
        self.all(ObjectKind::Workload(Kind::Rollout)).filter(move |rollout| {
            rollout
                .workload()
                .and_then(|facts| facts.template_from.as_ref())
                .is_some_and(|(name, _)| name == deployment)
        })
    }

    /// The workload's description, joined with its partner's where a Rollout refers to a Deployment.
    pub fn describe(&self, name: &str, facts: &WorkloadFacts) -> Description {
        let own = &facts.description;
        let rollout = self.rollouts_of(name).filter(|_| own.kind == Kind::Deployment).find_map(Object::workload);
        match (self.template_of(facts), rollout) {
            (Some(deployment), _) => rollout::with_template(own, &deployment.description),
            (None, Some(rollout)) => rollout::as_template(own, &rollout.description),
            (None, None) => own.clone(),
        }
    }

    pub fn selector<'a>(&'a self, facts: &'a WorkloadFacts) -> &'a Selector {
        &self.template_of(facts).filter(|_| facts.selector.selects_all()).unwrap_or(facts).selector
    }

    /// `object` is the workload, as it is cached or as it is about to be.
    pub(super) fn read_config(
        &self,
        object: &Object,
        description: &Description,
        options: ReadOptions,
    ) -> WorkloadConfig {
        let mut description = description.clone();
        description.network.default_intercept = options.intercept;
        let drain = self.drain(&drain::name(description.kind, &object.object_version.name)).map(|facts| &facts.drain);
        let its_own = drain.filter(|drain| drain.owner.as_ref() == Some(&object.object_version.uid));
        let of_a_pod = || {
            let pods = self.pods_under(object).into_iter().filter_map(Object::pod).filter(|facts| facts.is_enabled);
            pods.into_iter().find_map(|facts| facts.pod.keys_to_keep(&facts.policy_keys))
        };
        let kept = match its_own.filter(|drain| !drain.keys.is_empty()) {
            _ if description.is_enabled() => None,
            Some(drain) => Some(drain.keys.clone()),
            None => of_a_pod(),
        };
        let mut config = WorkloadConfig::read_with_kept(&description, options.grafana, &kept.unwrap_or_default());
        config.add_zone_aware_budgets(&description, self.zone_aware_budgets());
        config
    }

    /// The workload above a pod or a ReplicaSet, if it has not opted in. Its configuration depends on its pods.
    pub(super) fn owner_without_label(&self, object: &Object) -> Option<Id> {
        let owner = self.owner_of(object)?;
        let facts = owner.workload()?;
        id(owner).filter(|_| !self.template_of(facts).unwrap_or(facts).description.is_enabled())
    }

    /// Reads a workload's configuration again, after it, its partner or the keys that its Drain keeps changed.
    pub(super) fn configure(&mut self, id: &Id, options: ReadOptions) {
        let config = self.get(ObjectKind::Workload(id.1), &id.0).and_then(|object| {
            let facts = object.workload().filter(|facts| !facts.deleting)?;
            Some(self.read_config(object, &self.describe(&id.0, facts), options))
        });
        let config = config.filter(|config| config.managed);
        let new_group = config.as_ref().and_then(|config| config.policy.group.clone());
        let new_drain = config.as_ref().and_then(followed_drain);
        let old = match config {
            Some(config) => self.configs.insert(id.clone(), Arc::new(config)),
            None => self.configs.remove(id),
        };
        relink(&mut self.followers, old.as_deref().and_then(followed_drain), new_drain, id.clone());
        relink(&mut self.groups, old.and_then(|old| old.policy.group.clone()), new_group, id.clone());
    }

    pub(super) fn followers_of(&self, drain: &str) -> impl Iterator<Item = &Id> {
        self.followers.get(drain).into_iter().flatten()
    }

    /// The zones of the workload's group in order; without a group, the workload alone.
    pub(super) fn group(&self, id: &Id) -> Vec<Id> {
        let zones = self.configs.get(id).and_then(|config| self.groups.get(config.policy.group.as_ref()?));
        zones.map_or_else(|| vec![id.clone()], |zones| zones.iter().cloned().collect())
    }
}

fn followed_drain(config: &WorkloadConfig) -> Option<String> {
    config.policy.size.source().filter(|source| source.is_drain()).map(|source| source.name.clone())
}

/// Of a Service, as `KEY=VALUE`.
fn required_label(entry: &Entry) -> Option<String> {
    let Facts::Service(service) = &entry.object.facts else { return None };
    service.template_labels().next().map(|(key, value)| format!("{key}={value}"))
}

/// Moves `item` from one key of an index to another.
pub(super) fn relink<K: Eq + Hash, T: Ord>(
    index: &mut HashMap<K, BTreeSet<T>>,
    from: Option<K>,
    to: Option<K>,
    item: T,
) {
    if from == to {
        return;
    }
    if let Some(from) = from
        && let Some(items) = index.get_mut(&from)
        && items.remove(&item)
        && items.is_empty()
    {
        index.remove(&from);
    }
    if let Some(to) = to {
        index.entry(to).or_default().insert(item);
    }
}
