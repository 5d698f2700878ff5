//! `uninstall-check`: finds the pods that taking Drainwell away would delete undrained, or leave closed.
//!
//! It reads pods and their controllers itself, so its answer does not depend on a running coordinator.

use std::collections::BTreeMap;

use drainwell_core::{Kind, Pod, PodLayout, Requester};
use drainwell_protocol::keys;
use kube::ResourceExt;

use crate::cache::read::{self, Facts, Object};
use crate::cache::reflector::{enabled, scopes};
use crate::k8s::{ApiObject, ApiServer, Error, ObjectKind};

/// A line for each pod or ReplicaSet that stands in the way.
pub async fn obstacles(api: &ApiServer, namespaces: &[String]) -> Result<Vec<String>, Error> {
    // Pods come first. The second selector finds those that were made before Drainwell was installed.
    let lists = [
        (ObjectKind::Pod, keys::INGEST.to_owned()),
        (ObjectKind::Pod, format!("!{},{}", keys::INGEST, enabled())),
        (ObjectKind::Workload(Kind::StatefulSet), String::new()),
        (ObjectKind::ReplicaSet, String::new()),
    ];
    let mut survey = Survey::default();
    for scope in scopes(namespaces) {
        for (class, labels) in &lists {
            let slim = |it: ApiObject| Some((it.namespace().unwrap_or_default(), read::object(*class, &it)));
            for (namespace, object) in api.list(*class, scope.as_deref(), labels, slim).await? {
                survey.add(&namespace, object?);
            }
        }
    }
    Ok(survey.obstacles)
}

#[derive(Default)]
struct Survey {
    /// The open pods, by their controller's UID.
    open: BTreeMap<String, Vec<Pod>>,
    obstacles: Vec<String>,
}

impl Survey {
    fn add(&mut self, namespace: &str, Object { object_version, controller, facts }: Object) {
        let (name, pods) = (object_version.name, self.open.remove(&object_version.uid).unwrap_or_default());
        match facts {
            Facts::Pod(facts) if facts.pod.is_active() => {
                if !facts.pod.is_open() {
                    self.obstacles.push(format!("pod {namespace}/{name} is draining"));
                } else if facts.pod.eviction.requester == Requester::DaemonSet {
                    self.obstacles.push(format!("pod {namespace}/{name} is held: its DaemonSet wants it gone"));
                } else if let Some(controller) = controller {
                    self.open.entry(controller.uid).or_default().push(facts.pod);
                }
            }
            Facts::Workload(facts) => {
                let PodLayout::Ordinals(layout) = &facts.layout else { return };
                for pod in pods.iter().filter(|pod| !layout.keeps(facts.replicas, pod)) {
                    let name = &pod.object_version.name;
                    self.obstacles.push(format!("pod {namespace}/{name} is held: its StatefulSet wants it gone"));
                }
            }
            Facts::ReplicaSet(set) if pods.len() > set.replicas as usize => {
                let (held, wanted) = (pods.len(), set.replicas);
                self.obstacles
                    .push(format!("ReplicaSet {namespace}/{name} is held at {held} open pods, and wants {wanted}"));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn object(class: ObjectKind, value: Value) -> Object {
        read::object(class, &from_value(value).unwrap()).unwrap()
    }

    fn survey(pods: &[(&str, Value)]) -> Survey {
        let mut survey = Survey::default();
        for (name, extra) in pods {
            let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": "u", "controller": true});
            let mut pod = json!({"metadata": {"name": name, "namespace": "n", "ownerReferences": [owner]}});
            json_patch::merge(&mut pod, extra);
            survey.add("n", object(ObjectKind::Pod, pod));
        }
        survey
    }

    fn set(class: ObjectKind, spec: &Value) -> Object {
        object(class, json!({"metadata": {"name": "a", "uid": "u"}, "spec": spec}))
    }

    #[test]
    fn a_closed_or_leaving_pod_stands_in_the_way_unless_it_is_already_going() {
        let survey = survey(&[
            ("closed", json!({"metadata": {"labels": {keys::INGEST: "closed"}}})),
            ("leaving", json!({"metadata": {"annotations": {keys::EPOCH: "3"}}})),
            ("reopened", json!({"metadata": {"annotations": {keys::EPOCH: "2"}}})),
            ("old", json!({"metadata": {"annotations": {keys::EVICTION_DETAILS: "daemonset"}}})),
            ("failed", json!({"metadata": {"annotations": {keys::EPOCH: "1"}}, "status": {"phase": "Failed"}})),
        ]);
        assert_eq!(
            survey.obstacles,
            ["pod n/closed is draining", "pod n/leaving is draining", "pod n/old is held: its DaemonSet wants it gone"]
        );
    }

    #[test]
    fn an_open_pod_that_only_the_gate_keeps_stands_in_the_way() {
        let pods = [("a-0", json!({})), ("a-1", json!({})), ("a-2", json!({}))];
        let mut ordinals = survey(&pods);
        ordinals
            .add("n", set(ObjectKind::Workload(Kind::StatefulSet), &json!({"replicas": 2, "ordinals": {"start": 1}})));
        assert_eq!(ordinals.obstacles, ["pod n/a-0 is held: its StatefulSet wants it gone"]);
        for (replicas, obstacles) in [(2, 1), (3, 0)] {
            let mut counted = survey(&pods);
            counted.add("n", set(ObjectKind::ReplicaSet, &json!({"replicas": replicas})));
            assert_eq!(counted.obstacles.len(), obstacles);
        }
    }
}
