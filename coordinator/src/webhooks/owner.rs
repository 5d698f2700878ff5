//! Finds the workload that an admitted pod belongs to.

use drainwell_core::Workload;

use super::{Context, is_name};
use crate::cache::WorkloadKey;
use crate::cache::read::{self, Controller, Object};
use crate::cache::snapshot::Snapshot;
use crate::k8s::{Error, ObjectKind};

/// What a pod belongs to.
pub enum Found {
    Workload(WorkloadKey, Box<Workload>),
    /// Any other owner, or none.
    Other,
    /// A workload made the pod, and has left it or its ReplicaSet behind.
    Orphaned,
    /// A Rollout whose template is missing.
    Unsupported,
    Absent,
}

impl Found {
    fn of(key: WorkloadKey, snapshot: Option<Snapshot>) -> Self {
        match snapshot {
            Some(snapshot) if snapshot.lacks_template && !snapshot.workload.config.managed => Self::Unsupported,
            Some(snapshot) => Self::Workload(key, Box::new(snapshot.workload)),
            None => Self::Absent,
        }
    }
}

pub fn cached_owner(context: &Context, namespace: &str, pod: &Object) -> Found {
    let store = context.cache.lock();
    let owner = store.namespace(namespace).owner_of(pod);
    let key = owner.and_then(|owner| {
        Some(WorkloadKey::new(namespace, owner.workload()?.description.kind, &owner.object_version.name))
    });
    key.map_or(Found::Absent, |key| Found::of(key.clone(), store.snapshot(&key)))
}

/// Follows the pod's controllers through the API server.
pub async fn live_owner(context: &Context, namespace: &str, pod: &Object) -> Result<Found, Error> {
    let mut controller = pod.controller.clone();
    for _ in 0..ObjectKind::OWNER_DEPTH {
        if controller.is_none() && pod.pod().is_some_and(|facts| facts.has_workload_label) {
            return Ok(Found::Orphaned);
        }
        let Some(Controller { class: Some(class), name, uid, .. }) = controller.filter(|it| is_name(&it.name)) else {
            break;
        };
        let owner = context.api.find(&class.path(namespace, &name)).await?;
        let owner = owner.map(|owner| read::object(class, &owner)).transpose()?;
        let Some(owner) = owner.filter(|owner| owner.object_version.uid == uid) else { return Ok(Found::Absent) };
        if let ObjectKind::Workload(kind) = class {
            let key = WorkloadKey::new(namespace, kind, &name);
            let snapshot = context.cache.lock().snapshot_of(&key, &owner);
            return Ok(Found::of(key, snapshot));
        }
        controller = owner.controller;
    }
    Ok(Found::Other)
}
