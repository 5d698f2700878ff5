//! The objects and their history. Every write goes through here, and is shown to the oracle.

use std::fmt;
use std::sync::Arc;

use json_patch::PatchOperation;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{ByKind, Kind, Object};
use crate::coordinator::Sent;
use crate::manifests::workload_name;
use crate::world::World;

pub const NAMESPACE: &str = "default";

/// How many changes of each kind somebody has seen.
pub type Cursors = ByKind<usize>;

#[derive(Clone)]
pub enum Writer {
    Coordinator(Arc<Sent>),
    Controller,
    /// A controller that the pod gate does not hold: the garbage collector, a DaemonSet's, or a node autoscaler.
    Ungated,
    Kubelet,
    Person,
    /// A controller's DELETE of a pod, whose admission began at this time.
    Deletion {
        asked_at: u64,
    },
    /// An eviction that was asked for at this time.
    Eviction {
        asked_at: u64,
        is_reviewed: bool,
    },
}

pub struct Change {
    pub at: u64,
    pub old: Option<Arc<Object>>,
    /// For a deletion, the last state.
    pub new: Arc<Object>,
    pub is_deletion: bool,
}

/// The objects at one moment, in the store or in a cache.
#[derive(Clone, Default)]
pub struct Objects(ByKind<Vec<Arc<Object>>>);

#[derive(Default)]
pub struct Store {
    pub objects: Objects,
    pub changes: ByKind<Vec<Change>>,
    pub version: usize,
    /// Wakes the watches of a kind.
    pub changed: ByKind<Arc<Notify>>,
}

impl Objects {
    pub fn all(&self, kind: Kind) -> &[Arc<Object>] {
        &self.0[kind]
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Arc<Object>> {
        self.0[kind].iter().find(|object| object.name == name)
    }

    pub fn in_zone(&self, kind: Kind, zone: usize) -> impl Iterator<Item = &Arc<Object>> {
        self.0[kind].iter().filter(move |object| object.zone == Some(zone))
    }

    pub fn apply(&mut self, change: &Change) {
        let objects = &mut self.0[change.new.kind];
        match objects.binary_search_by(|object| object.name.cmp(&change.new.name)) {
            Ok(index) if change.is_deletion => _ = objects.remove(index),
            Ok(index) => objects[index] = change.new.clone(),
            Err(index) => objects.insert(index, change.new.clone()),
        }
    }
}

impl World {
    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        self.store.objects.get(kind, name).cloned()
    }

    pub fn workload(&self, zone: usize) -> Arc<Object> {
        self.get(self.scenario.kind(), workload_name(zone)).expect("a workload is applied again as it goes")
    }

    pub fn drain(&self, zone: usize) -> Option<Arc<Object>> {
        self.store.objects.in_zone(Kind::Drain, zone).next().cloned()
    }

    pub fn pods(&self, zone: usize) -> impl Iterator<Item = &Arc<Object>> {
        self.store.objects.in_zone(Kind::Pod, zone)
    }

    pub fn pod(&self, id: usize) -> Option<Arc<Object>> {
        self.store.objects.all(Kind::Pod).iter().find(|pod| pod.id == id).cloned()
    }

    /// `None` if the name is taken.
    pub fn create(&mut self, kind: Kind, mut json: Value, writer: &Writer) -> Option<Arc<Object>> {
        if self.get(kind, json["metadata"]["name"].as_str()?).is_some() {
            return None;
        }
        let id = self.store.version + 1;
        (json["apiVersion"], json["kind"]) = (json!(kind.api_version()), json!(kind.name()));
        let metadata = &mut json["metadata"];
        (metadata["namespace"], metadata["uid"]) = (json!(NAMESPACE), json!(format!("uid-{id}")));
        (metadata["creationTimestamp"], metadata["generation"]) = (json!(self.timestamp()), json!(1));
        Some(self.commit(None, Object::new(kind, id, id, json), false, writer))
    }

    /// A write that changes nothing makes no new version. `None` if the object does not exist.
    pub fn edit(
        &mut self,
        kind: Kind,
        name: &str,
        writer: &Writer,
        change: impl FnOnce(&mut Value),
    ) -> Option<Arc<Object>> {
        let old = self.get(kind, name)?;
        let mut json = old.json.clone();
        change(&mut json);
        if json == old.json {
            return Some(old);
        }
        // A Deployment's annotations are copied to its ReplicaSets, so its controller has to observe them too.
        let annotations = |json: &Value| json["metadata"]["annotations"].clone();
        if json["spec"] != old.json["spec"] || kind == Kind::Deployment && annotations(&json) != annotations(&old.json)
        {
            json["metadata"]["generation"] = json!(old.generation() + 1);
        }
        let new = Object::new(kind, old.id, self.store.version + 1, json);
        Some(self.commit(Some(&old), new, false, writer))
    }

    /// Sets these fields of the status.
    pub fn edit_status(&mut self, kind: Kind, name: &str, writer: &Writer, status: &Value) {
        let mut fields = status.as_object().into_iter().flatten();
        if self.get(kind, name).is_some_and(|old| fields.any(|(field, value)| old.status(field) != value)) {
            self.edit(kind, name, writer, |json| json_patch::merge(&mut json["status"], status));
        }
    }

    /// Takes the object away at once. A pod has its grace period in `delete_pod`.
    pub fn remove(&mut self, kind: Kind, name: &str, writer: &Writer) -> Option<Arc<Object>> {
        let old = self.get(kind, name)?;
        let last = Object::new(kind, old.id, self.store.version + 1, old.json.clone());
        Some(self.commit(Some(&old), last, true, writer))
    }

    fn commit(&mut self, old: Option<&Arc<Object>>, new: Object, is_deletion: bool, writer: &Writer) -> Arc<Object> {
        let (kind, new) = (new.kind, Arc::new(new));
        let change = Change { at: self.now(), old: old.cloned(), new: new.clone(), is_deletion };
        trace!(self, "{writer} {change}");
        self.store.version = new.version;
        self.store.objects.apply(&change);
        self.store.changes[kind].push(change);
        self.store.changed[kind].notify_waiters();
        self.controllers.notice(&new);
        self.check_write(old, (!is_deletion).then_some(&new), writer);
        new
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator(sent) => write!(f, "{sent}"),
            Self::Controller | Self::Deletion { .. } => write!(f, "a controller"),
            Self::Ungated => write!(f, "an ungated controller"),
            Self::Kubelet => write!(f, "the kubelet"),
            Self::Person => write!(f, "a person"),
            Self::Eviction { .. } => write!(f, "an eviction"),
        }
    }
}

/// Reads on from the writer, and names the fields that changed.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Object { kind, name, json, .. } = &*self.new;
        let old = match &self.old {
            None if matches!(kind, Kind::Pod) => {
                return write!(f, "creates Pod {name}, template {}", self.new.template());
            }
            None if matches!(kind, Kind::Drain) => return write!(f, "creates Drain {name}: {}", json["spec"]),
            None => return write!(f, "creates {kind:?} {name}, replicas {}", self.new.spec("replicas")),
            Some(_) if self.is_deletion => return write!(f, "removes {kind:?} {name}"),
            Some(old) => old,
        };
        write!(f, "changes {kind:?} {name}:")?;
        if *kind == Kind::Pod && old.json["status"] != json["status"] {
            return write!(f, " {}", crate::node::describe_status(&self.new));
        }
        for operation in json_patch::diff(&old.json, json).0 {
            let path = operation.path().as_str().replace("drainwell.dev~1", "").replace("~1", "/");
            let path = path.trim_start_matches("/metadata/annotations").trim_start_matches("/metadata/labels");
            let value = match &operation {
                PatchOperation::Add(add) => add.value.to_string(),
                PatchOperation::Replace(replace) => replace.value.to_string(),
                _ => "(none)".to_owned(),
            };
            let noise = [
                "resourceVersion",
                "/generation",
                "/conditions",
                "/selector",
                "deletion-cost",
                "/uid",
                "At",
                "status/leaving",
                "status/removed",
            ];
            if !noise.iter().any(|noise| path.contains(noise)) {
                write!(f, " {}={value}", path.trim_start_matches('/'))?;
            }
        }
        Ok(())
    }
}
