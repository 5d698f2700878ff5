use std::sync::{Arc, Mutex};

use axum::{Json, Router};
use drainwell_core::{Ending, Kind, Pod, PodRef, Time};
use drainwell_protocol::keys;
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use super::namespace::Origin;
use super::{Cache, Store, WorkloadKey, live, other_owner, read};
use crate::cache::ReadOptions;
use crate::clock::Clock;
use crate::k8s::{ApiServer, Error, ObjectKind};

const DEPLOYMENT: ObjectKind = ObjectKind::Workload(Kind::Deployment);
const ORIGIN: Origin = Origin { reflector: 1, list: 1 };

/// Its name is its UID too.
fn manifest(name: &str, version: u32, more: &Value) -> Value {
    let mut object = json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}});
    json_patch::merge(&mut object, more);
    object
}

fn parse(class: ObjectKind, manifest: Value) -> read::Object {
    read::object(class, &serde_json::from_value(manifest).unwrap()).unwrap()
}

fn put(store: &mut Store, class: ObjectKind, name: &str, version: u32, more: &Value) {
    store.apply("n", class, parse(class, manifest(name, version, more)), ORIGIN, true);
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn deployment_with_a_pod() -> Store {
    let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    store.restart_changes(true);
    put(&mut store, ObjectKind::Pod, "pod", 1, &owned_by("ReplicaSet", "set"));
    put(&mut store, ObjectKind::ReplicaSet, "set", 1, &owned_by("Deployment", "app"));
    put(&mut store, DEPLOYMENT, "app", 1, &json!({}));
    store
}

fn key() -> WorkloadKey {
    WorkloadKey::new("n", Kind::Deployment, "app")
}

/// A pod that has opted in, and is terminating.
fn deleted(mut pod: Value) -> Value {
    pod["metadata"]["labels"] = json!({keys::ENABLED: "true", "pod-template-hash": "a"});
    pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    pod
}

fn former_pods(store: &Store, key: &WorkloadKey) -> Vec<Pod> {
    store.for_plan(key, "").map(|(snapshot, ..)| snapshot.workload.former_pods).unwrap_or_default()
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
        put(&mut store, ObjectKind::Pod, "pod", 3, &deleted(json!({})));
        store.remove("n", ObjectKind::Pod, "pod", 1);
        let ended = former_pods(&store, &key());
        assert_eq!(
            ended.iter().map(|pod| &pod.deletion.ending).collect::<Vec<_>>(),
            [&Ending::Removed],
            "case {index}"
        );
        store.note_reported(&key(), PodRef::of(&ended[0]));
        assert_eq!(former_pods(&store, &key()), [], "case {index}");
    }
}

#[test]
fn a_terminating_pod_stays_in_the_plan_of_a_deleted_workload_and_ends_with_its_last_status() {
    for last_phase in ["Running", "Succeeded"] {
        let mut store = deployment_with_a_pod();
        let mut pod = deleted(owned_by("ReplicaSet", "set"));
        pod["spec"] = json!({"initContainers": [{"name": "drainwell", "args": ["--delete-grace=30s"]}]});
        for (version, phase) in [(2, "Running"), (3, "Running"), (4, last_phase)] {
            pod["status"] = json!({"phase": phase, "containerStatuses": [{"state": {"running": {}}}]});
            put(&mut store, ObjectKind::Pod, "pod", version, &pod);
            store.remove("n", DEPLOYMENT, "app", 1);
            assert_eq!(former_pods(&store, &key())[0].is_terminating(), phase == "Running");
        }
        store.remove("n", ObjectKind::Pod, "pod", 1);
        let [ended] = &former_pods(&store, &key())[..] else { panic!("it ends once") };
        assert_eq!(ended.deletion.ending == Ending::Removed, last_phase == "Running");
    }
}

#[test]
fn a_pod_counts_as_evicted_only_if_it_had_not_failed_already() {
    for phase_before in ["Running", "Failed"] {
        let mut store = deployment_with_a_pod();
        let mut pod = owned_by("ReplicaSet", "set");
        pod["status"] = json!({"phase": phase_before});
        put(&mut store, ObjectKind::Pod, "pod", 2, &pod);
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
        pod["status"] = json!({"phase": "Failed", "conditions": [condition]});
        for version in [3, 4] {
            put(&mut store, ObjectKind::Pod, "pod", version, &deleted(pod.clone()));
        }
        store.remove("n", ObjectKind::Pod, "pod", 1);
        assert_eq!(former_pods(&store, &key())[0].deletion.is_evicted, phase_before == "Running");
    }
}

#[test]
fn a_deleted_drain_is_handed_to_the_next_plan_as_it_last_was() {
    let (mut store, name) = (deployment_with_a_pod(), key().drain_name());
    store.restart_changes(true);
    put(&mut store, ObjectKind::Drain, &name, 1, &json!({"spec": {"cancelled": false}}));
    put(&mut store, ObjectKind::Drain, &name, 2, &json!({"spec": {"cancelled": true}}));
    store.remove(&key().namespace, ObjectKind::Drain, &name, ORIGIN.reflector);
    assert!(store.take_deleted_drain(&key()).is_some_and(|drain| drain.cancelled));
    assert!(store.take_deleted_drain(&key()).is_none());
}

#[test]
fn a_close_is_in_flight_until_a_newer_version_of_the_pod_is_seen() {
    let mut store = deployment_with_a_pod();
    let pod = |store: &Store| store.snapshot(&key()).unwrap().workload.pods.remove(0);
    store.expect_close("n", &pod(&store).object_version, Time::from_secs(3600));
    for (version, in_flight) in [(1, true), (2, false)] {
        put(&mut store, ObjectKind::Pod, "pod", version, &owned_by("ReplicaSet", "set"));
        assert_eq!(pod(&store).close_in_flight, in_flight);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_eviction_is_timed_by_when_its_note_changed_and_not_by_its_writers_clock() {
    let mut store = deployment_with_a_pod();
    for (version, noted, seen) in [(2, "08:00:00", 10), (3, "08:00:00", 10), (4, "07:00:00", 30)] {
        tokio::time::advance(std::time::Duration::from_secs(10)).await;
        let mut pod = owned_by("ReplicaSet", "set");
        pod["metadata"]["annotations"] = json!({keys::EVICTION_REFUSED: format!("2027-01-15T{noted}Z no room")});
        put(&mut store, ObjectKind::Pod, "pod", version, &pod);
        let refused = store.snapshot(&key()).unwrap().workload.pods.remove(0).eviction_refused;
        assert_eq!(refused, Some((Time::from_secs(seen), "no room".into())), "version {version}");
    }
}

#[test]
fn a_list_overrules_the_answer_to_a_write_only_if_it_began_after_that() {
    let mut store = deployment_with_a_pod();
    let pod = |version| parse(ObjectKind::Pod, manifest("pod", version, &owned_by("ReplicaSet", "set")));
    let under_way = store.begin_list();
    store.refresh("n", ObjectKind::Pod, pod(3));
    let later = store.begin_list();
    for (list, version) in [(under_way, "3"), (later, "2")] {
        store.apply("n", ObjectKind::Pod, pod(2), Origin { list, ..ORIGIN }, true);
        assert_eq!(store.snapshot(&key()).unwrap().workload.pods[0].object_version.version, version);
    }
}

/// A Deployment at generation 2, before or after its controller has acted on that.
fn deployment_at_generation_2(is_observed: bool) -> Value {
    let observed = if is_observed { 2 } else { 1 };
    manifest("app", 1 + observed, &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed}}))
}

/// Reads the Deployment live. `on_list` runs once the API server has taken the list of its ReplicaSets.
async fn read_live(on_list: fn(&Cache)) -> (Result<(), Error>, Vec<&'static str>) {
    let cache = Cache::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    *cache.lock() = deployment_with_a_pod();
    let served = Arc::new(Mutex::new(Vec::new()));
    let (log, watched) = (served.clone(), cache.clone());
    let routes = Router::new().fallback(move |uri: Uri| async move {
        if uri.path().ends_with("/deployments/app") {
            // A request that was sent beside this one would overtake it.
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            log.lock().unwrap().push("Deployment");
            (StatusCode::OK, Json(deployment_at_generation_2(false)))
        } else if uri.path().ends_with("/replicasets") {
            log.lock().unwrap().push("ReplicaSets");
            on_list(&watched);
            (StatusCode::OK, Json(json!({"metadata": {}, "items": []})))
        } else {
            (StatusCode::NOT_FOUND, Json(json!({"status": "Failure", "code": 404, "reason": "NotFound"})))
        }
    });
    let result = live::read_group(&ApiServer(kube::Client::new(routes, "n")), &cache, &[key()]).await;
    (result, served.lock().unwrap().clone())
}

#[tokio::test(start_paused = true)]
async fn a_live_read_lists_the_replica_sets_only_once_it_has_their_deployment() {
    let (result, served) = read_live(|_| {}).await;
    result.unwrap();
    assert_eq!(served, ["Deployment", "ReplicaSets"]);
}

#[tokio::test(start_paused = true)]
async fn a_live_read_fails_if_the_deployment_is_observed_while_its_replica_sets_are_listed() {
    let observe = |cache: &Cache| {
        cache.lock().apply("n", DEPLOYMENT, parse(DEPLOYMENT, deployment_at_generation_2(true)), ORIGIN, false);
    };
    let (result, _) = read_live(observe).await;
    assert!(matches!(result, Err(Error::Behind(_))), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_live_read_fails_if_a_replica_set_is_resized_after_its_deployment_was_read() {
    let resize = |cache: &Cache| {
        let mut set = owned_by("Deployment", "app");
        set["spec"] = json!({"replicas": 7});
        put(&mut cache.lock(), ObjectKind::ReplicaSet, "set", 2, &set);
    };
    let (result, _) = read_live(resize).await;
    assert!(matches!(result, Err(Error::Behind(_))), "{result:?}");
}

/// A running pod that has opted in.
fn labelled(owner: Option<(&str, &str, &str)>, label: &str) -> Value {
    let owners = owner.map(|(version, kind, name)| {
        json!([{"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true}])
    });
    let labels = json!({"drainwell.dev/enabled": "true", label: "x"});
    let annotations = json!({"drainwell.dev/delay": "1m"});
    json!({"metadata": {"ownerReferences": owners, "labels": labels, "annotations": annotations}, "spec": {"nodeName": "node"}})
}

fn pods_of(store: &Store, drain: &str) -> Option<Vec<Pod>> {
    store.for_plan(&WorkloadKey::of_drain("n", drain), "").map(|(snapshot, ..)| snapshot.workload.pods)
}

#[test]
fn another_owners_drain_has_a_name_that_is_no_workloads_and_is_safe_in_a_url() {
    let long = "a".repeat(253);
    for (owner, start) in [
        (None, "pod-p"),
        (Some(("apps/v1", "DaemonSet", "agent")), "daemonset-agent"),
        (Some(("batch/v1", "Job", &*long)), "job-aaa"),
        (Some(("apps/v1", "ReplicaSet", "set")), "replicaset-set"),
        (Some(("apps.example.com/v1", "StatefulSet", "db")), "statefulset.apps.example.com-db"),
        (Some(("v1", "Deployment", "app")), "pod-p"),
        (Some(("example.com/v1", "Runner", "../a?b")), "pod-p"),
    ] {
        let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
        put(&mut store, ObjectKind::Pod, "p", 1, &labelled(owner, "app"));
        let name = other_owner::drain_name(store.namespace("n").get(ObjectKind::Pod, "p").unwrap());
        assert!(name.starts_with(start) && name.len() <= 253, "{name}");
        assert_eq!(pods_of(&store, &name).unwrap().len(), 1);
    }
}

#[test]
fn a_workloads_pod_is_on_its_own_only_once_an_eviction_has_found_no_workload() {
    let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    let mut pod = labelled(Some(("apps/v1", "ReplicaSet", "set")), "pod-template-hash");
    put(&mut store, ObjectKind::Pod, "pod", 1, &pod);
    assert_eq!(pods_of(&store, "replicaset-set"), None);

    pod["metadata"]["annotations"]["drainwell.dev/eviction-details"] = json!("no-workload");
    put(&mut store, ObjectKind::Pod, "pod", 2, &pod);
    assert_eq!(pods_of(&store, "replicaset-set").unwrap().len(), 1);

    put(&mut store, ObjectKind::ReplicaSet, "set", 1, &owned_by("Deployment", "app"));
    put(&mut store, DEPLOYMENT, "app", 1, &json!({}));
    assert_eq!(pods_of(&store, "replicaset-set"), None);
}

#[test]
fn each_of_a_jobs_many_pods_ends_once_and_leaves_nothing_behind() {
    let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    store.restart_changes(true);
    for index in 0..100 {
        let mut pod = labelled(Some(("batch/v1", "Job", "work")), "app");
        put(&mut store, ObjectKind::Pod, &format!("work-{index}"), 1, &pod);
        assert_eq!(pods_of(&store, "job-work").unwrap().len(), 1);
        pod["status"] = json!({"phase": "Succeeded"});
        put(&mut store, ObjectKind::Pod, &format!("work-{index}"), 2, &pod);
    }
    let job = WorkloadKey::of_drain("n", "job-work");
    let ended = former_pods(&store, &job);
    assert_eq!(ended.iter().filter(|pod| pod.completed).count(), 100);
    for pod in &ended {
        store.note_reported(&job, PodRef::of(pod));
        store.remove("n", ObjectKind::Pod, pod.name(), 1);
    }
    assert!(!store.has_managed_workloads() && pods_of(&store, "job-work").is_none());
}

#[test]
fn a_drain_without_pods_is_cleared_away_only_if_it_was_made_for_another_owner() {
    let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    put(&mut store, ObjectKind::Drain, "job-mine", 1, &json!({}));
    put(
        &mut store,
        ObjectKind::Drain,
        "job-work",
        1,
        &json!({"metadata": {"labels": {crate::drain::OTHER_OWNER: "true"}}}),
    );
    assert_eq!([pods_of(&store, "job-mine"), pods_of(&store, "job-work")], [None, Some(Vec::new())]);
}

#[test]
fn a_pod_that_ends_before_its_replica_set_is_cached_is_still_counted() {
    let mut store = deployment_with_a_pod();
    let pod = deleted(owned_by("ReplicaSet", "unseen"));
    put(&mut store, ObjectKind::Pod, "new", 2, &pod);
    store.remove("n", ObjectKind::Pod, "new", 1);
    let ended = former_pods(&store, &WorkloadKey::of_drain("n", "replicaset-unseen"));
    assert_eq!(ended.iter().map(Pod::name).collect::<Vec<_>>(), ["new"]);
}

#[test]
fn a_nodes_end_is_known_from_a_spot_taint_or_from_karpenters_event() {
    let tainted = |key: &str, label: &str| json!({"metadata": {"labels": {label: "true"}}, "spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
    let gke = "cloud.google.com/impending-node-termination";
    let event = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:10Z"}, "involvedObject": {"name": "node"}});
    for (kind, object, seconds) in [
        (ObjectKind::Node, tainted("aws-node-termination-handler/spot-itn", "any"), Some(120)),
        (ObjectKind::Node, tainted(gke, "cloud.google.com/gke-spot"), Some(15)),
        (ObjectKind::Node, tainted(gke, "any"), None),
        (ObjectKind::Node, tainted("karpenter.sh/disrupted", "any"), None),
        (ObjectKind::Event, event, Some(130)),
    ] {
        let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
        put(&mut store, ObjectKind::Pod, "p", 1, &labelled(None, "app"));
        let object = manifest("node", 1, &object);
        let read = match kind {
            ObjectKind::Node => read::node::node(&serde_json::from_value(object.clone()).unwrap()),
            _ => read::node::interruption(&serde_json::from_value(object.clone()).unwrap()),
        };
        store.apply("", kind, read, ORIGIN, false);
        let node_ends = pods_of(&store, "pod-p").unwrap()[0].deletion.node_ends;
        assert_eq!(node_ends.map(|ends| ends.0 / 1000), seconds, "{object}");
    }
}

#[test]
fn a_zone_knows_its_disruption_budget_while_a_pod_of_another_zone_is_being_evicted() {
    let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
    let zone = json!({
        "metadata": {"annotations": {keys::GROUP: "g", keys::DELAY: "1s"}},
        "spec": {"template": {"metadata": {"labels": {keys::ENABLED: "true"}}}},
    });
    for name in ["a", "b"] {
        put(&mut store, ObjectKind::Workload(Kind::StatefulSet), name, 1, &zone);
        put(&mut store, ObjectKind::Pod, &format!("{name}-0"), 1, &owned_by("StatefulSet", name));
    }
    put(&mut store, ObjectKind::Budget, "all", 1, &json!({"spec": {"selector": {}}}));
    let budgets =
        |store: &Store| store.snapshot(&WorkloadKey::new("n", Kind::StatefulSet, "a")).unwrap().workload.budgets;
    assert_eq!(budgets(&store).len(), 0);

    let mut evicted = owned_by("StatefulSet", "b");
    evicted["metadata"]["annotations"] = json!({keys::EVICTION_REQUESTED: "1970-01-01T00:00:00Z"});
    put(&mut store, ObjectKind::Pod, "b-0", 2, &evicted);
    assert_eq!(budgets(&store).len(), 1);
}

#[test]
fn a_workload_that_opts_out_with_no_drain_is_held_under_its_pods_keys_whatever_is_listed_first() {
    let mut pod = owned_by("ReplicaSet", "set");
    pod["metadata"]["labels"] = json!({keys::ENABLED: "true", "pod-template-hash": "a"});
    pod["spec"] = json!({"initContainers": [{"name": "drainwell", "args": ["--delete-grace=30s", "--delay=90s"]}]});
    let mut objects = [
        (ObjectKind::Pod, "pod", pod),
        (ObjectKind::ReplicaSet, "set", owned_by("Deployment", "app")),
        (DEPLOYMENT, "app", json!({})),
    ];
    for _ in 0..objects.len() {
        objects.rotate_left(1);
        let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
        for (class, name, more) in &objects {
            put(&mut store, *class, name, 1, more);
        }
        let config = store.namespace("n").config(&key()).expect("it is managed");
        assert_eq!((config.opt_in, config.policy.delay.as_secs()), (drainwell_core::OptIn::Withdrawn, 90));
        store.remove("n", ObjectKind::Pod, "pod", 1);
        assert_eq!(store.namespace("n").config(&key()), None);
    }
}
