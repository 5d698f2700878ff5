//! The last check on an eviction under `max-unavailable`. [`verdict::zone_room`] says why it is exact.

use std::time::Duration;

use drainwell_core::verdict::{self, ZoneRoom};
use drainwell_core::{EvictionDetails, Pod};
use tokio::time::{Instant, sleep};

use super::Context;
use super::eviction_note::Note;
use crate::cache::read::{self, Controller, Object};
use crate::cache::{WorkloadKey, live};
use crate::k8s::{ApiObject, Error, ObjectKind};

/// How long a request waits for the leader to release its pod. Some evicters try only once in minutes.
const RELEASE_WAIT: Duration = Duration::from_millis(1500);
const RELEASE_POLL: Duration = Duration::from_millis(100);

/// Why the pod may not go; `None` lets it. `pod` was read from the API server just now.
pub(super) async fn refusal(
    context: &Context,
    key: &WorkloadKey,
    pod: &Pod,
    is_dry_run: bool,
) -> Result<Option<String>, Error> {
    let mut room = room(context, key, pod).await?;
    if !is_dry_run && !matches!(room, ZoneRoom::Full(_)) {
        // The note asks for a release, or keeps one from lapsing before the pod has gone.
        let only_if_unchanged = room == ZoneRoom::Reserved;
        // Room that no drain went into is not kept for an evicter that has gone away.
        let details = if only_if_unchanged { pod.eviction } else { EvictionDetails::default() };
        let (namespace, at) = (key.namespace.clone(), context.clock.now());
        let note = Note { namespace, pod: pod.object_version.clone(), at, details, only_if_unchanged };
        context.eviction_notes.write(&context.api, note).await?;
        if room == ZoneRoom::Free {
            let pod = await_release(context, &key.namespace, pod).await?;
            room = self::room(context, key, &pod).await?;
        }
    }
    Ok(match room {
        ZoneRoom::Reserved => None,
        ZoneRoom::Free if is_dry_run => None,
        ZoneRoom::Free => Some(format!(
            "pod {} cannot be evicted yet: it waits to be given room in the zone budget; \
             keep retrying, and see kubectl get drains",
            pod.name()
        )),
        ZoneRoom::Full(why) => Some(why),
    })
}

/// Whether the pod belongs to a workload under a zone budget whose pods have no sidecar, and may have no label.
pub(super) fn covers_unlabelled(context: &Context, namespace: &str, pod: &ApiObject) -> bool {
    let Some(Controller { class: Some(ObjectKind::Workload(kind)), name, .. }) = read::controller(&pod.metadata) else {
        return false;
    };
    let store = context.cache.lock();
    let config = store.namespace(namespace).config(&WorkloadKey::new(namespace, kind, &name));
    config.is_some_and(|config| config.policy.grafana.direct && config.policy.zone_budget.is_some())
}

async fn room(context: &Context, key: &WorkloadKey, pod: &Pod) -> Result<ZoneRoom, Error> {
    let keys = context.cache.lock().group(key);
    let group = live::read_zones(&context.api, &context.cache, &keys).await?;
    let own = keys.iter().position(|zone| zone == key).ok_or_else(|| Error::Behind(key.name.clone()))?;
    Ok(verdict::zone_room(pod, &group[own], &group, context.clock.now()))
}

/// The pod once it is released, or as it is when the wait ends. A follower's cache lacks pods without the sidecar.
async fn await_release(context: &Context, namespace: &str, pod: &Pod) -> Result<Pod, Error> {
    let (path, end) = (ObjectKind::Pod.path(namespace, pod.name()), Instant::now() + RELEASE_WAIT);
    loop {
        sleep(RELEASE_POLL).await;
        let object = read::object(ObjectKind::Pod, &context.api.get(&path).await?)?;
        let same = Some(&object).filter(|object| object.object_version.uid == pod.uid()).and_then(Object::pod);
        let latest = &same.ok_or_else(|| Error::Behind(pod.name().to_owned()))?.pod;
        if latest.release().is_some() || Instant::now() >= end {
            return Ok(latest.clone());
        }
    }
}
