//! Which workloads have to be planned again when an object changes.

use drainwell_core::Kind;

use super::WorkloadKey;
use super::namespace::{Id, NamespaceCache, id};
use super::other_owner;
use super::read::{Facts, Object};
use crate::k8s::ObjectKind;

/// The workloads whose plan may depend on an object that changes from `old` to `new`.
pub(super) fn concerned(
    objects: &NamespaceCache,
    class: ObjectKind,
    old: Option<&Object>,
    new: Option<&Object>,
) -> impl Iterator<Item = Id> {
    let differs = old.map(|old| &old.facts) != new.map(|new| &new.facts);
    let mut ids = Vec::new();
    for object in old.into_iter().chain(new) {
        let name = &object.object_version.name;

        match &object.facts {
            Facts::Workload(facts) => {
                ids.extend(id(object));
                ids.extend(facts.template_from.iter().map(|(name, _)| (name.clone(), Kind::Deployment)));
                ids.extend(
                    objects
                        .rollouts_of(name)
                        .filter(|_| class == ObjectKind::Workload(Kind::Deployment))
                        .filter_map(id),
                );
            }
            Facts::Pod(_) | Facts::ReplicaSet(_) | Facts::Experiment => {
                ids.extend(objects.owner_of(object).and_then(id));
                ids.extend(other_owner::id(object));
                ids.extend(objects.answerable_for(object));
            }
            Facts::Drain(_) => {
                let key = WorkloadKey::of_drain("", name);
                ids.push((key.name, key.kind));
                ids.extend(objects.owner_of(object).and_then(id));
                ids.extend(objects.followers_of(name).cloned());
            }
            Facts::Service(_) | Facts::Budget(_) | Facts::ZoneBudget(_) if !differs => {}
            Facts::Service(service) => {
                let is_selected = |(name, kind): &&Id| {
                    let facts = objects.workload(*kind, name).map(|facts| objects.template_of(facts).unwrap_or(facts));
                    facts.is_some_and(|facts| service.selects(&facts.description.template.labels))
                };
                ids.extend(objects.configs.keys().filter(is_selected).cloned());
            }
            Facts::Budget(_) => {
                let is_evicted = |pod: &&Object| pod.pod().is_some_and(|facts| facts.eviction_note.is_some());
                ids.extend(objects.all(ObjectKind::Pod).filter(is_evicted).filter_map(|pod| objects.workload_of(pod)));
            }
            // It may select a StatefulSet that is not managed yet.
            Facts::ZoneBudget(_) => ids.extend(objects.all(ObjectKind::Workload(Kind::StatefulSet)).filter_map(id)),
            // A node's pods are in other namespaces, so the store looks for them.
            Facts::Node(_) | Facts::Interruption(_) | Facts::Present => {}
        }
    }
    ids.into_iter()
}
