use drainwell_core::{Kind, Time};
use serde_json::{Value, json};

use super::namespace::Origin;
use super::{Store, WorkloadKey, read};
use crate::clock::Clock;
use crate::k8s::ObjectKind;

const DEPLOYMENT: ObjectKind = ObjectKind::Workload(Kind::Deployment);
const ORIGIN: Origin = Origin { reflector: 1, list: 1 };

/// Puts an object in the store. Its name is its UID too.
fn put(store: &mut Store, class: ObjectKind, name: &str, version: u32, more: &Value) {
    let mut object = json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}});
    json_patch::merge(&mut object, more);
    store.apply("n", class, read::object(class, &serde_json::from_value(object).unwrap()).unwrap(), ORIGIN, true);
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn deployment_with_a_pod() -> Store {
    let mut store = Store::new(false, Clock::starting_at(Time(0)));
    store.restart_changes(true);
    put(&mut store, ObjectKind::Pod, "pod", 1, &owned_by("ReplicaSet", "set"));
    put(&mut store, ObjectKind::ReplicaSet, "set", 1, &owned_by("Deployment", "app"));
    put(&mut store, DEPLOYMENT, "app", 1, &json!({}));
    store
}

fn key() -> WorkloadKey {
    WorkloadKey::new("n", Kind::Deployment, "app")
}

#[test]
fn a_pod_ends_once_and_for_its_workload_whatever_went_before_it() {
    let before: [fn(&mut Store); 5] = [
        |_| {},
        |store| store.remove("n", ObjectKind::ReplicaSet, "set", 1),
        |store| store.remove("n", DEPLOYMENT, "app", 1),
        |store| put(store, ObjectKind::ReplicaSet, "set", 2, &json!({})),
        |store| put(store, ObjectKind::Pod, "pod", 2, &json!({})),
    ];
    for (index, change) in before.into_iter().enumerate() {
        let mut store = deployment_with_a_pod();
        change(&mut store);
        put(&mut store, ObjectKind::Pod, "pod", 3, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        store.remove("n", ObjectKind::Pod, "pod", 1);
        let owners: Vec<_> = store.changes.exits.into_iter().map(|(key, _)| key).collect();
        assert_eq!(owners, [key()], "case {index}");
    }
}

#[test]
fn a_close_is_in_flight_until_a_newer_version_of_the_pod_is_seen() {
    let mut store = deployment_with_a_pod();
    let pod = |store: &Store| store.snapshot(&key()).unwrap().workload.pods.remove(0);
    store.expect_close("n", &pod(&store).seen, Time::from_secs(3600));
    for (version, in_flight) in [(1, true), (2, false)] {
        put(&mut store, ObjectKind::Pod, "pod", version, &owned_by("ReplicaSet", "set"));
        assert_eq!(pod(&store).close_in_flight, in_flight);
    }
}
