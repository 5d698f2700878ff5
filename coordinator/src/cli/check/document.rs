//! One object of the input. Unlike what the coordinator gets, it has not been through the API server's validation.

use drainwell_core::Kind;
use drainwell_core::compat::may_be_theirs;
use drainwell_core::keys::is_ours;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use crate::k8s::{ApiObject, ObjectKind};

/// Where a workload keeps its labels and annotations.
const MAPS: [&str; 4] = [
    "/metadata/labels",
    "/metadata/annotations",
    "/spec/template/metadata/labels",
    "/spec/template/metadata/annotations",
];

/// Kubernetes' own kinds that make pods and that Drainwell does not read, by group.
const OTHER_OWNERS: [(&str, &str); 6] = [
    ("apps", "DaemonSet"),
    ("apps", "ReplicaSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("", "ReplicationController"),
    ("", "Pod"),
];

pub struct Document {
    /// `FILE:LINE`, or `live`.
    pub place: String,
    pub value: Value,
    /// The labels and annotations that are not strings, which Kubernetes would refuse. They are read as if they were.
    pub unquoted: Vec<String>,
    /// It is a running workload, with the keys added that would opt it in.
    pub opts_in: bool,
}

impl Document {
    /// `None` for other YAML, such as a values file, unless it looks as if it was meant to be a workload.
    pub fn new(place: String, mut value: Value) -> Result<Option<Self>, String> {
        if !value["kind"].is_string() || !value["apiVersion"].is_string() {
            let is_meant = value.get("spec").is_some() && mentions(&value, &is_ours);
            return if is_meant { Err("has Drainwell's keys, but no kind or apiVersion".to_owned()) } else { Ok(None) };
        }
        move_template_into_place(&mut value);
        let mut unquoted = Vec::new();
        for pointer in MAPS {
            for (key, entry) in value.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten() {
                if entry.is_null() {
                    *entry = "".into();
                } else if !entry.is_string() {
                    let text = entry.to_string();
                    let fix = if entry.is_array() || entry.is_object() {
                        "one line of text".to_owned()
                    } else {
                        format!("\"{text}\"")
                    };
                    unquoted.push(format!("{key}: must be a string; write {fix}"));
                    *entry = text.into();
                }
            }
        }
        Ok(Some(Self { place, value, unquoted, opts_in: false }))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        let version = self.value["apiVersion"].as_str().unwrap_or_default();
        self.value["kind"] == kind && version.rsplit_once('/').map_or("", |(group, _)| group) == group
    }

    pub fn workload_kind(&self) -> Option<Kind> {
        let is_it = |kind: &Kind| self.is(&ObjectKind::Workload(*kind).resource().group, kind.as_str());
        Kind::ALL.into_iter().find(is_it).or(self.is_other_owner().then_some(Kind::Other))
    }

    /// Whether its pods will take their policy from their own annotations.
    fn is_other_owner(&self) -> bool {
        let is_custom = self.value["apiVersion"].as_str().is_some_and(|version| version.contains('.'));
        let is_known = OTHER_OWNERS.iter().any(|(group, kind)| self.is(group, kind));
        let has_template = self.value["spec"]["template"]["spec"]["containers"].is_array();
        !self.is_owned() && (is_known || is_custom && has_template)
    }

    /// Pods and ReplicaSets are in what `kubectl get all` prints, with the keys of their workload.
    pub fn is_owned(&self) -> bool {
        self.value["metadata"]["ownerReferences"].is_array()
    }

    pub fn name(&self) -> &str {
        let metadata = &self.value["metadata"];
        metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or("(unnamed)")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn title(&self) -> String {
        let namespace = self.namespace().map_or(String::new(), |namespace| format!("{namespace}/"));
        format!("{}: {} {namespace}{}", self.place, self.value["kind"].as_str().unwrap_or_default(), self.name())
    }

    pub fn object(&self) -> Result<ApiObject, serde_json::Error> {
        serde_json::from_value(self.value.clone())
    }

    /// A field of the pod template that has the wrong type.
    pub fn malformed(&self) -> Option<String> {
        let error = serde_path_to_error::deserialize::<_, Option<PodTemplateSpec>>(&self.value["spec"]["template"]);
        error.err().map(|error| format!("spec.template.{error}"))
    }

    /// Whether any key in it, at any depth, is one that Drainwell might read.
    pub fn has_keys(&self, grafana: bool) -> bool {
        mentions(&self.value, &|key| is_ours(key) || grafana && may_be_theirs(key))
    }

    /// Drainwell's keys that wrong indentation has put outside any labels or annotations, where Kubernetes drops them.
    pub fn strays(&self) -> Vec<String> {
        let holders = ["", "/metadata", "/spec", "/spec/template", "/spec/template/metadata", "/spec/template/spec"];
        let mut strays = Vec::new();
        for holder in holders {
            for (key, child) in self.value.pointer(holder).and_then(Value::as_object).into_iter().flatten() {
                let pointer = format!("{holder}/{key}");
                let below = child.as_object().filter(|_| ![&holders[..], &MAPS].concat().contains(&pointer.as_str()));
                let keys = below.into_iter().flatten().map(|(key, _)| (key, pointer.as_str())).chain([(key, holder)]);
                strays.extend(keys.filter(|(key, _)| is_ours(key)).map(|(key, parent)| {
                    let parent = parent.strip_prefix('/').unwrap_or("the top level").replace('/', ".");
                    format!("{key}: is under {parent}, where nothing reads it; check the indentation")
                }));
            }
        }
        strays
    }
}

/// Puts a pod, or a CronJob's pod template, at `spec.template`, where every other kind has it.
fn move_template_into_place(value: &mut Value) {
    if value["kind"] == "Pod" {
        let (metadata, spec) = (value["metadata"].clone(), value["spec"].take());
        value["spec"] = json!({"template": {"metadata": metadata, "spec": spec}});
        if let Some(own) = value["metadata"].as_object_mut() {
            own.retain(|key, _| key != "labels" && key != "annotations");
        }
    } else if let Some(job) = value.pointer_mut("/spec/jobTemplate/spec") {
        value["spec"] = job.take();
    }
}

fn mentions(value: &Value, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, child)| is_wanted(key) || mentions(child, is_wanted)),
        Value::Array(items) => items.iter().any(|item| mentions(item, is_wanted)),
        _ => false,
    }
}
