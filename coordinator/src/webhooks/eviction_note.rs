//! Notes a request to evict a pod on that pod, which is how the leader learns of it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drainwell_core::{EvictionDetails, Kind, ObjectVersion, Pod, Time};
use drainwell_protocol::keys;
use serde_json::json;

use super::Context;
use crate::cache::WorkloadKey;
use crate::cache::read::pod::PodFacts;
use crate::clock;
use crate::k8s::{ApiServer, Error, ObjectKind};

/// A request is noted again once the last note is this old.
pub(super) const RENEW: Duration = Duration::from_secs(10);

/// The UIDs of the pods whose note is being written. Drainers retry, and one write for each pod is enough.
#[derive(Clone, Default)]
pub struct EvictionNotes(Arc<Mutex<HashSet<String>>>);

pub(super) struct Note {
    pub namespace: String,
    pub pod: ObjectVersion,
    pub at: Time,
    pub details: EvictionDetails,
    /// The note fails if the pod has changed in any way.
    pub only_if_unchanged: bool,
}

/// What to note with a request that is made now; `None` if the last note will still do.
pub(super) fn details_to_note(
    context: &Context,
    key: &WorkloadKey,
    live: &PodFacts,
    now: Time,
) -> Option<EvictionDetails> {
    let store = context.cache.lock();
    // The cache knows when this replica saw the note, which needs no trust in the clock of the one that wrote it.
    let cached = store.namespace(&key.namespace).pod(live.pod.name());
    let timed = cached.filter(|cached| cached.eviction_note == live.eviction_note).unwrap_or(live);
    let pod =
        Pod { eviction_seen: timed.pod.eviction_seen, was_uncordoned: store.was_uncordoned(live), ..live.pod.clone() };
    let details = EvictionDetails {
        cordoned: store.is_on_cordoned_node(live),
        no_workload: key.kind == Kind::Other,
        ..pod.next_eviction(now)
    };
    let is_fresh = pod.eviction_seen.is_some_and(|noted| now < noted + RENEW);
    let says_the_same = details == EvictionDetails { retrying: details.retrying, ..pod.eviction };
    if is_fresh && says_the_same { None } else { Some(details) }
}

/// Nothing waits for this write, and nothing but the Drain's status reads it.
pub(super) fn note_refusal(context: &Context, namespace: &str, pod: &Pod, why: &str) {
    let now = context.clock.now();
    if pod.eviction_refused.as_ref().is_some_and(|(at, _)| *at <= now && now < *at + RENEW) {
        return;
    }
    let note = format!("{} {why}", clock::format(clock::whole(now)));
    let change = json!({"metadata": {"uid": pod.uid(), "annotations": {keys::EVICTION_REFUSED: note}}});
    let (api, path) = (context.api.clone(), ObjectKind::Pod.path(namespace, pod.name()));
    tokio::spawn(async move {
        if let Err(error) = api.patch(&path, change).await {
            tracing::debug!(path, %error, "cannot note a refused eviction");
        }
    });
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
    let annotations = json!({
        keys::EVICTION_REQUESTED: clock::format(clock::whole(note.at)),
        keys::EVICTION_DETAILS: Some(note.details.to_string()).filter(|words| !words.is_empty()),
    });
    let change = json!({"metadata": {"uid": note.pod.uid, "annotations": annotations}});
    if note.only_if_unchanged {
        api.patch_if_unchanged(&path, &note.pod, change).await?;
    } else {
        api.patch(&path, change).await?;
    }
    Ok(())
}
