//! A workload that is deleted in the foreground, and applied again a little later. The garbage collector takes all that
//! it owned, and the pod gate is not asked.

use serde_json::json;

use crate::Count;
use crate::api::{Kind, Object, Objects, Writer};
use crate::world::{World, pick};

impl World {
    pub fn delete_and_apply_again(&mut self, zone: usize) {
        let (workload, now) = (self.workload(zone), self.timestamp());
        if workload.is_terminating() {
            return;
        }
        self.tally.add(Count::DeletedWorkloads);
        self.edit(workload.kind, &workload.name, &Writer::Person, |json| {
            json["metadata"]["deletionTimestamp"] = json!(now);
        });
        for pod in self.pods(zone).cloned().collect::<Vec<_>>() {
            self.delete_pod(&pod.name, &Writer::Ungated);
        }
        let after = pick(&mut self.rng, &[1, 500, 5000]);
        self.after(after, move |world| world.apply_again(zone));
    }

    fn apply_again(&mut self, zone: usize) {
        let old = self.workload(zone);
        for set in self.replica_sets(zone) {
            self.remove(set.kind, &set.name, &Writer::Ungated);
        }
        if self.rng.bool() {
            self.collect_drain(&old);
        } else {
            let old = old.clone();
            self.within(1..2000, move |world| world.collect_drain(&old));
        }
        self.remove(old.kind, &old.name, &Writer::Ungated);
        let mut new = old.json.clone();
        json_patch::merge(&mut new, &json!({"metadata": {"deletionTimestamp": null}, "status": null}));
        self.create(old.kind, new, &Writer::Person);
    }

    /// An object that has another owner only loses its reference to the one that is gone.
    fn collect_drain(&mut self, workload: &Object) {
        let Some(drain) = self.drain(workload.zone()).filter(|drain| drain.owner_uid() == Some(workload.uid())) else {
            return;
        };
        match drain.json["metadata"]["ownerReferences"].get(1) {
            Some(other) => self.edit(Kind::Drain, &drain.name, &Writer::Ungated, |json| {
                json["metadata"]["ownerReferences"] = json!([other]);
            }),
            None => self.remove(Kind::Drain, &drain.name, &Writer::Ungated),
        };
    }

    /// Whether the object is still there, and not a later one of the same name.
    pub fn still_exists(&self, object: &Object) -> bool {
        self.get(object.kind, &object.name).is_some_and(|now| now.id == object.id)
    }

    /// A controller whose cache shows a deleted workload would only make garbage.
    pub(super) fn has_workload_as_cached(&self, zone: usize, cache: &Objects) -> bool {
        let workload = self.workload(zone);
        let mut cached = cache.in_zone(workload.kind, zone).chain(cache.in_zone(Kind::ReplicaSet, zone));
        !workload.is_terminating() && cached.all(|object| self.still_exists(object))
    }

    /// Whether a new pod with this owner would be left alone.
    pub fn is_living_owner(&self, uid: &str) -> bool {
        let mut owners =
            [self.scenario.kind(), Kind::ReplicaSet].into_iter().flat_map(|kind| self.store.objects.all(kind));
        owners.any(|owner| owner.uid() == uid && !self.workload(owner.zone()).is_terminating())
    }
}
