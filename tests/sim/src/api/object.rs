//! One version of an object, and the fields that the model reads from it.

use std::ops::Range;
use std::sync::OnceLock;

use drainwell_protocol::keys;
use serde_json::{Value, json};

use super::Kind;

#[derive(Debug)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    /// The resource version at which it was created. Its UID is made from this.
    pub id: usize,
    pub version: usize,
    pub zone: Option<usize>,
    pub json: Value,
    text: OnceLock<String>,
}

/// Zero where the field is absent.
pub fn number(value: &Value) -> usize {
    let number = value.as_u64().and_then(|number| number.try_into().ok());
    number.or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

impl Object {
    pub fn new(kind: Kind, id: usize, version: usize, mut json: Value) -> Self {
        json["metadata"]["resourceVersion"] = json!(version.to_string());
        let name = json["metadata"]["name"].as_str().expect("every object has a name").to_owned();
        let zone = name.split_once("app-").and_then(|(_, rest)| "abc".find(rest.chars().next()?));
        Self { kind, name, id, version, zone, json, text: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        self.text.get_or_init(|| serde_json::to_string(&self.json).expect("it is JSON"))
    }

    pub fn zone(&self) -> usize {
        self.zone.expect("it belongs to a workload")
    }

    pub fn uid(&self) -> &str {
        self.json["metadata"]["uid"].as_str().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    pub fn spec(&self, field: &str) -> &Value {
        &self.json["spec"][field]
    }

    pub fn status(&self, field: &str) -> &Value {
        &self.json["status"][field]
    }

    pub fn replicas(&self) -> usize {
        number(self.spec("replicas"))
    }

    pub fn generation(&self) -> usize {
        number(&self.json["metadata"]["generation"])
    }

    /// The number of the pod template that it has, or was made from.
    pub fn template(&self) -> usize {
        let template = if self.kind == Kind::Pod { &self.json } else { self.spec("template") };
        number(&template["metadata"]["labels"]["template"])
    }

    /// An `ownerReferences` that names this object as the controller.
    pub fn as_owner(&self) -> Value {
        let (api_version, kind) = (self.kind.api_version(), self.kind.name());
        json!([{"apiVersion": api_version, "kind": kind, "name": self.name, "uid": self.uid(), "controller": true}])
    }

    pub fn owner_uid(&self) -> Option<&str> {
        let owner = &self.json["metadata"]["ownerReferences"][0];
        owner["uid"].as_str().filter(|_| owner["kind"] != "Namespace")
    }
}

/// Of a StatefulSet.
impl Object {
    /// The ordinals that stay at this size.
    pub fn ordinals(&self, size: usize) -> Range<usize> {
        let start = number(&self.spec("ordinals")["start"]);
        start..start + size
    }

    pub fn keeps(&self, pod: &Self) -> bool {
        self.ordinals(self.replicas()).contains(&pod.ordinal())
    }

    /// The lowest ordinal that a rolling update replaces.
    pub fn first_updated_ordinal(&self) -> usize {
        self.ordinals(number(&self.spec("updateStrategy")["rollingUpdate"]["partition"])).end
    }
}

/// Of a pod.
impl Object {
    pub fn ordinal(&self) -> usize {
        self.name.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok()).expect("it is a StatefulSet's pod")
    }

    pub fn has_sidecar(&self) -> bool {
        self.label(keys::ENABLED).is_some()
    }

    pub fn is_terminating(&self) -> bool {
        !self.json["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn has_failed(&self) -> bool {
        self.status("phase") == "Failed"
    }

    /// Whether its controller counts it.
    pub fn is_active(&self) -> bool {
        !self.is_terminating() && !self.has_failed()
    }

    pub fn is_scheduled(&self) -> bool {
        self.spec("nodeName").is_string()
    }

    pub fn is_ready(&self) -> bool {
        self.status("conditions")[0]["status"] == "True" && self.is_active()
    }

    /// Its release is for the run of its application that the annotation names.
    pub fn is_released_as_drained(&self) -> bool {
        let lists = [self.status("initContainerStatuses"), self.status("containerStatuses")];
        let mut containers = lists.into_iter().filter_map(Value::as_array).flatten();
        let restarts =
            containers.find(|container| container["name"] == "app").map(|app| app["restartCount"].to_string());
        self.release() == Some("drained") && self.annotation(keys::RESTARTS) == restarts.as_deref()
    }

    pub fn epoch(&self) -> usize {
        number(&self.json["metadata"]["annotations"][keys::EPOCH])
    }

    pub fn is_leaving(&self) -> bool {
        self.epoch() % 2 == 1
    }

    pub fn is_closed(&self) -> bool {
        self.label(keys::INGEST) == Some("closed")
    }

    pub fn is_serving(&self) -> bool {
        self.is_ready() && !self.is_closed()
    }

    pub fn cause(&self) -> Option<&str> {
        self.annotation(keys::LEAVING)
    }

    /// Whether somebody asks for its restart or its rehearsal, and so could choose a better moment.
    pub fn is_closed_by_choice(&self) -> bool {
        self.is_to_restart() || self.annotation(keys::REHEARSE).is_some()
    }

    pub fn is_to_restart(&self) -> bool {
        self.annotation(keys::EVICTION_DETAILS).is_some_and(|words| words.contains("restart"))
    }

    /// It is marked only so that its eviction, which is not drained, counts against `max-unavailable`.
    pub fn has_only_zone_room(&self) -> bool {
        self.cause() == Some("eviction") && self.release() == Some("exempt")
    }

    pub fn release(&self) -> Option<&str> {
        self.annotation(keys::RELEASED)
    }
}
