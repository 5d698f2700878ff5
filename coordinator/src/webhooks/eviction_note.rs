//! Notes a request to evict a pod on that pod, which is how the leader learns of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use drainwell_core::{ObjectVersion, Time};
use drainwell_protocol::keys;
use serde_json::json;

use crate::clock;
use crate::k8s::{ApiServer, Error, ObjectKind};

/// The UIDs of the pods whose note is being written. Drainers retry, and one write for each pod is enough.
#[derive(Clone, Default)]
pub struct EvictionNotes(Arc<Mutex<HashSet<String>>>);

pub(super) struct Note {
    pub namespace: String,
    pub pod: ObjectVersion,
    pub at: Time,
    /// The note fails if the pod has changed in any way.
    pub only_if_unchanged: bool,
}

impl EvictionNotes {
    /// The write goes on if the caller stops waiting, so a slow API server delays a drain but does not prevent it.
    pub(super) async fn write(&self, api: &ApiServer, note: Note) -> Result<(), Error> {
        if !self.in_flight().insert(note.pod.uid.clone()) {
            return Err(Error::Slow);
        }
        let (notes, api) = (self.clone(), api.clone());
        let task = tokio::spawn(async move {
            let result = patch(&api, &note).await;
            notes.in_flight().remove(&note.pod.uid);
            if let Some(error) = result.as_ref().err().filter(|error| !error.is_stale()) {
                tracing::warn!(namespace = note.namespace, pod = note.pod.name, %error, "cannot note an eviction");
            }
            result
        });
        // The task is cancelled only when the runtime ends.
        task.await.unwrap_or(Err(Error::Slow))
    }

    fn in_flight(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().expect("a panic ends the process")
    }
}

async fn patch(api: &ApiServer, note: &Note) -> Result<(), Error> {
    let path = ObjectKind::Pod.path(&note.namespace, &note.pod.name);
    let annotations = json!({keys::EVICTION_REQUESTED: clock::format(clock::whole(note.at))});
    let change = json!({"metadata": {"uid": note.pod.uid, "annotations": annotations}});
    if note.only_if_unchanged {
        api.patch_seen(&path, &note.pod, change).await?;
    } else {
        api.patch(&path, change).await?;
    }
    Ok(())
}
