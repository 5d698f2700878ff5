//! One field that `off` changes. The object itself keeps the record, from which `on` changes it back.

use drainwell_protocol::keys;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Resource};

/// The label of each object that has a record, and the annotation that holds it.
pub const CHANGED: &str = "off.drainwell.dev/changed";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Field {
    Replicas,
    Partition,
    Paused,
    UpdateStrategy,
    IngestSelector,
    DeploymentHash,
    RolloutHash,
}

impl Field {
    pub fn path(self) -> &'static [&'static str] {
        match self {
            Self::Replicas => &["spec", "replicas"],
            Self::Partition => &["spec", "updateStrategy", "rollingUpdate", "partition"],
            Self::Paused => &["spec", "paused"],
            Self::UpdateStrategy => &["spec", "updateStrategy", "type"],
            Self::IngestSelector => &["spec", "selector", keys::INGEST],
            Self::DeploymentHash => &["metadata", "labels", "pod-template-hash"],
            Self::RolloutHash => &["metadata", "labels", "rollouts-pod-template-hash"],
        }
    }

    pub fn of(self, object: &Value) -> &Value {
        self.path().iter().fold(object, |holder, key| &holder[key])
    }

    fn set(self, patch: &mut Value, value: Value) {
        *self.path().iter().fold(patch, |holder, key| &mut holder[key]) = value;
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    field: Field,
    before: Value,
    after: Value,
}

pub struct Change {
    pub resource: Resource,
    pub object: Value,
    patch: Value,
    /// What it does, in words that follow the object's name.
    pub words: String,
}

impl Change {
    /// `fields` are the new values, where `null` removes one.
    pub fn new(resource: Resource, object: &Value, fields: Vec<(Field, Value)>, words: String) -> Self {
        let (mut records, mut patch) = (records(object), json!({}));
        for (field, after) in fields {
            // After a second `off`, the way back is still to the first value.
            let earlier = records.extract_if(.., |record| record.field == field).next();
            let before = earlier.map_or_else(|| field.of(object).clone(), |record| record.before);
            field.set(&mut patch, after.clone());
            records.push(Record { field, before, after });
        }
        patch["metadata"]["labels"][CHANGED] = "true".into();
        patch["metadata"]["annotations"][CHANGED] = json!(records).to_string().into();
        Self { resource, object: object.clone(), patch, words }
    }

    /// Changes back each field that nobody else has changed since.
    pub fn undo(resource: Resource, object: &Value) -> Self {
        let mut patch = json!({"metadata": {"labels": {CHANGED: null}, "annotations": {CHANGED: null}}});
        let mut words = Vec::new();
        for Record { field, before, after } in records(object) {
            let name = field.path().last().copied().unwrap_or_default();
            if *field.of(object) == after {
                words.push(if before.is_null() {
                    format!("unset {name}")
                } else {
                    format!("set {name} back to {before}")
                });
                field.set(&mut patch, before);
            } else {
                words.push(format!("leave {name}, which somebody has changed"));
            }
        }
        Self { resource, object: object.clone(), patch, words: words.join(", and ") }
    }

    pub async fn apply(&self, cluster: &Cluster) -> Result<(), Error> {
        let mut patch = self.patch.clone();
        patch["metadata"]["uid"] = self.object["metadata"]["uid"].clone();
        match cluster.patch_object(self.resource, &self.object, &patch).await {
            Err(error) if error.is(http::StatusCode::NOT_FOUND) => Ok(()),
            result => result.map(drop),
        }
    }

    pub fn describe(&self) -> String {
        format!("{}: {}", title(self.resource, &self.object), self.words)
    }
}

pub fn title(resource: Resource, object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    format!("{} {namespace}/{name}", resource.plural.trim_end_matches('s'))
}

fn records(object: &Value) -> Vec<Record> {
    let text = object["metadata"]["annotations"][CHANGED].as_str();
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(change: &Change) -> Value {
        let mut object = change.object.clone();
        json_patch::merge(&mut object, &change.patch);
        object
    }

    #[test]
    fn the_way_back_leads_to_the_first_value_unless_somebody_has_chosen_another() {
        let raise = |object: &Value, size: u32| {
            apply(&Change::new(Resource::DEPLOYMENTS, object, vec![(Field::Replicas, size.into())], String::new()))
        };
        let mut raised = raise(&raise(&json!({"spec": {"replicas": 1}}), 2), 3);
        assert_eq!(apply(&Change::undo(Resource::DEPLOYMENTS, &raised))["spec"]["replicas"], 1);
        raised["spec"]["replicas"] = 7.into();
        let undone = apply(&Change::undo(Resource::DEPLOYMENTS, &raised));
        assert_eq!(undone, json!({"metadata": {"labels": {}, "annotations": {}}, "spec": {"replicas": 7}}));
    }
}
