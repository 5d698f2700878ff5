use serde_json::from_value;

use super::*;

const LEVELS: [&str; 3] = ["privileged", "baseline", "restricted"];

/// A pod template with a named ingest port.
fn template(intercept: Option<&str>) -> Value {
    let mut annotations = json!({keys::INGEST_PORTS: "http"});
    json_patch::merge(&mut annotations, &json!({keys::INTERCEPT: intercept}));
    json!({
        "metadata": {"labels": {keys::ENABLED: "true"}, "annotations": annotations},
        "spec": {"containers": [{"name": "app", "ports": [{"name": "http", "containerPort": 8080}]}]},
    })
}

/// A running pod whose port name has moved to its sidecar.
fn pod(intercept: Option<&str>) -> Value {
    let sidecar = json!({
        "name": "drainwell",
        "restartPolicy": "Always",
        "args": ["--admin=:9820", "--proxy=:9821=:8080"],
        "ports": [{"name": "drainwell", "containerPort": 9820}, {"name": "http", "containerPort": 9821}],
    });
    let containers = json!([{"name": "app", "ports": [{"containerPort": 8080}]}]);
    with(template(intercept), &json!({"spec": {"initContainers": [sidecar], "containers": containers}}))
}

fn workload(template: &Value) -> Value {
    json!({"spec": {"template": template}})
}

fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn owned_by(kind: &str, object: Value) -> Value {
    let owner = json!({"apiVersion": "", "kind": kind, "name": "a", "uid": kind, "controller": true});
    with(object, &json!({"metadata": {"ownerReferences": [owner]}}))
}

/// Each object is named `a`, in a namespace that is named after its level, and has its kind as its UID.
fn survey(intercept: Intercept, level: &str, objects: &[(&str, Value)]) -> Refusals {
    let mut survey = Survey { intercept, ..Survey::default() };
    let labels = json!({"pod-security.kubernetes.io/enforce": level});
    survey.add_namespace(&from_value(json!({"metadata": {"name": level, "labels": labels}})).unwrap());
    for (kind, object) in objects {
        let object = with(object.clone(), &json!({"metadata": {"name": "a", "namespace": level, "uid": kind}}));
        survey.add(kind, &from_value(object).unwrap());
    }
    survey.refusals
}

fn refused(objects: &[(&str, Value)]) -> Vec<String> {
    survey(Intercept::Redirect, "restricted", objects).into_values().flatten().collect()
}

#[test]
fn only_a_template_that_would_get_redirect_where_it_cannot_work_is_refused() {
    for default in [Intercept::Redirect, Intercept::Port] {
        for written in [None, Some("redirect"), Some("port"), Some(""), Some("none")] {
            for level in LEVELS {
                let redirects = written.map_or(default == Intercept::Redirect, |word| word == "redirect");
                let refusals = survey(default, level, &[("Deployment", workload(&template(written)))]);
                assert_eq!(!refusals.is_empty(), redirects && level != "privileged", "{default} {written:?} {level}");
            }
        }
    }
}

#[test]
fn the_message_names_each_workload_under_its_reason_with_the_ways_out_and_their_cost() {
    let on_host = with(template(None), &json!({"spec": {"hostNetwork": true}}));
    let objects = [("DaemonSet", workload(&on_host)), ("StatefulSet", workload(&template(None)))];
    let message = explain(&survey(Intercept::Redirect, "baseline", &objects));
    for (workload, words) in [("DaemonSet", "remove hostNetwork"), ("StatefulSet", "enforce=privileged")] {
        let reason = message.lines().find(|line| line.starts_with(&format!("  {workload} baseline/a: "))).unwrap();
        assert!(reason.contains(words) && reason.contains("the pod's own address"), "{message}");
    }
    assert!(message.contains("the empty text") && message.contains("sidecar.intercept=port"), "{message}");
}

#[test]
fn a_workload_that_has_no_pod_just_now_is_refused_too() {
    let asleep = with(workload(&template(None)), &json!({"spec": {"replicas": 0}}));
    let nightly = json!({"spec": {"jobTemplate": workload(&template(None))}});
    assert_eq!(
        refused(&[("Deployment", asleep), ("CronJob", nightly)]),
        ["CronJob restricted/a", "Deployment restricted/a"]
    );
}

#[test]
fn a_pod_of_another_owner_is_judged_as_it_was_before_its_injection() {
    assert_eq!(refused(&[("Pod", owned_by("Kafka", pod(None)))]), ["Kafka restricted/a"]);
    assert_eq!(refused(&[("Pod", pod(None))]), ["Pod restricted/a"]);
    assert_eq!(refused(&[("Pod", owned_by("Kafka", pod(Some(""))))]), [""; 0]);
}

#[test]
fn pods_from_before_the_way_out_count_only_where_the_update_may_stand_still() {
    let partition = |at: u32| json!({"updateStrategy": {"rollingUpdate": {"partition": at}}});
    for (kind, spec, counts) in [
        ("StatefulSet", partition(0), false),
        ("StatefulSet", partition(1), true),
        ("DaemonSet", json!({}), false),
        ("Deployment", json!({}), false),
        ("Deployment", json!({"paused": true}), true),
        ("Rollout", json!({}), true),
    ] {
        let mut objects = vec![(kind, with(workload(&template(Some(""))), &json!({"spec": spec})))];
        if ["Deployment", "Rollout"].contains(&kind) {
            objects.push(("ReplicaSet", owned_by(kind, workload(&template(None)))));
        }
        objects.push(("Pod", owned_by(objects.last().unwrap().0, pod(None))));
        assert_eq!(refused(&objects), counts.then(|| format!("{kind} restricted/a")).as_slice(), "{kind} {spec}");
    }
}

#[test]
fn what_is_unmanaged_ungated_broken_or_over_does_not_hold_up_an_upgrade() {
    let changed = |metadata: Value| workload(&with(template(None), &json!({"metadata": metadata})));
    let history = with(workload(&template(None)), &json!({"spec": {"replicas": 0}}));
    for (kind, object) in [
        ("Deployment", changed(json!({"labels": null}))),
        ("Deployment", changed(json!({"annotations": {keys::INGEST_PORTS: null, keys::ON_PREPARE: "POST :8080/a"}}))),
        ("Deployment", changed(json!({"annotations": {keys::INGEST_PORTS: "htpp"}}))),
        ("Rollout", json!({"spec": {"template": "nonsense"}})),
        ("ReplicaSet", owned_by("Experiment", history)),
        ("Pod", with(pod(None), &json!({"status": {"phase": "Succeeded"}}))),
        ("Pod", with(pod(None), &json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}))),
    ] {
        assert_eq!(refused(&[(kind, object.clone())]), [""; 0], "{object}");
    }
}
