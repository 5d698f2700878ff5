//! Boils Kubernetes objects down to the few facts that decisions need. Nothing else of them is kept.

pub mod containers;
pub mod manifest;
pub mod node;
pub mod pod;
mod pod_application;
mod pod_deletion;
mod pod_hooks;
mod pod_object;
mod pod_sidecar;
pub mod related;
pub mod selector;

use drainwell_core::{ObjectVersion, ReplicaSet, Time};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use self::manifest::{Manifest, WorkloadFacts};
use self::pod::{PodFacts, PodObject};
use self::related::{BudgetFacts, DrainFacts};
use crate::clock;
use crate::k8s::{ApiObject, ObjectKind};

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_field_names, reason = "the field has the same name in every part of a snapshot")]
pub struct Object {
    pub object_version: ObjectVersion,
    pub controller: Option<Controller>,
    pub facts: Facts,
}

impl Object {
    pub fn workload(&self) -> Option<&WorkloadFacts> {
        if let Facts::Workload(facts) = &self.facts { Some(facts) } else { None }
    }

    pub fn pod(&self) -> Option<&PodFacts> {
        if let Facts::Pod(facts) = &self.facts { Some(facts) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Controller {
    /// `None` for a kind that Drainwell does not know.
    pub class: Option<ObjectKind>,
    /// Such a kind: `DaemonSet`, or `Runner.example.com` outside Kubernetes' own groups. Empty for the others.
    pub other_kind: Box<str>,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Facts {
    Workload(Box<WorkloadFacts>),
    ReplicaSet(ReplicaSet),
    /// Only its controller matters.
    Experiment,
    Pod(Box<PodFacts>),
    Drain(Box<DrainFacts>),
    Service(drainwell_core::config::services::Service),
    Budget(BudgetFacts),
    ZoneBudget(Box<drainwell_core::compat::ZoneAwareBudget>),
    Node(node::NodeFacts),
    Interruption(node::Interruption),
    /// Only that it exists.
    Present,
}

pub fn object(class: ObjectKind, object: &ApiObject) -> Result<Object, serde_json::Error> {
    let facts = match class {
        ObjectKind::Workload(kind) => Facts::Workload(Box::new(Manifest::of(object)?.facts(kind))),
        ObjectKind::ReplicaSet => Facts::ReplicaSet(related::set(object)),
        ObjectKind::Experiment => Facts::Experiment,
        ObjectKind::Pod => {
            let (spec, status) = (part(&object.spec)?, part(&object.status)?);
            return Ok(pod(&PodObject { metadata: object.metadata.clone(), spec, status }));
        }
        ObjectKind::Drain => Facts::Drain(Box::new(related::drain(object)?)),
        ObjectKind::Service => Facts::Service(related::service(object)),
        ObjectKind::Budget => Facts::Budget(related::budget(object)?),
        ObjectKind::ZoneBudget => Facts::ZoneBudget(Box::new(related::zone_budget(object)?)),
        // Nodes and Events come only from watches, which have readers of their own.
        ObjectKind::Claim | ObjectKind::Definition | ObjectKind::Node | ObjectKind::Event => Facts::Present,
    };
    Ok(Object { object_version: object_version(&object.metadata), controller: controller(&object.metadata), facts })
}

/// For where pods come in numbers, and are parsed straight into a [`PodObject`].
pub fn pod(object: &PodObject) -> Object {
    let facts = Facts::Pod(Box::new(pod::facts(object)));
    Object { object_version: object_version(&object.metadata), controller: controller(&object.metadata), facts }
}

pub fn object_version(metadata: &ObjectMeta) -> ObjectVersion {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    ObjectVersion { name: text(&metadata.name), uid: text(&metadata.uid), version: text(&metadata.resource_version) }
}

pub fn controller(metadata: &ObjectMeta) -> Option<Controller> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let class = ObjectKind::of_controller(&owner.api_version, &owner.kind);
    let other_kind = match owner.api_version.split_once('/') {
        _ if class.is_some() => Box::default(),
        None | Some(("apps" | "batch", _)) => owner.kind.as_str().into(),
        Some((group, _)) => format!("{}.{group}", owner.kind).into(),
    };
    Some(Controller { class, other_kind, name: owner.name.clone(), uid: owner.uid.clone() })
}

fn created(metadata: &ObjectMeta) -> Time {
    metadata.creation_timestamp.as_ref().map(|time| clock::from_timestamp(time.0)).unwrap_or_default()
}

/// A count that is left out of the JSON when it is zero.
pub fn number(value: &Value) -> u32 {
    value.as_u64().map_or(0, |number| u32::try_from(number).unwrap_or(u32::MAX))
}

/// A part of an object, where absent and `null` both mean empty.
fn part<'a, T: Deserialize<'a> + Default>(value: &'a Value) -> Result<T, serde_json::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Of a container's port or a Service's.
pub fn is_tcp(port: &Value) -> bool {
    port["protocol"].as_str().is_none_or(|protocol| protocol == "TCP")
}
