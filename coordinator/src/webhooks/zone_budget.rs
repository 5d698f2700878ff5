//! The last check on an eviction under `max-unavailable`. [`verdict::eviction`] says why it is exact.

use std::time::Duration;

use drainwell_core::verdict::{self, Eviction, Zones};
use drainwell_core::{EvictionDetails, Pod, Workload};
use tokio::time::{Instant, sleep};

use super::Context;
use super::eviction_note::Note;
use crate::cache::read::{self, Object};
use crate::cache::{WorkloadKey, live};
use crate::k8s::{Error, ObjectKind};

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
    let note = |pod: &Pod, details, only_if_unchanged| {
        let (namespace, at) = (key.namespace.clone(), context.clock.now());
        let note = Note { namespace, pod: pod.object_version.clone(), at, details, only_if_unchanged };
        context.eviction_notes.write(&context.api, note)
    };
    let (mut pod, mut verdict) = (pod.clone(), judge(context, key, pod).await?);
    if matches!(verdict, Eviction::AwaitRoom(_)) && !is_dry_run {
        // Room that no drain went into is not kept for an evicter that has gone away.
        note(&pod, EvictionDetails::default(), false).await?;
        pod = await_release(context, &key.namespace, &pod).await?;
        verdict = judge(context, key, &pod).await?;
    }
    match verdict {
        // The note keeps the release from lapsing, and shows that it still stood after the list.
        Eviction::PassOnceNoted if !is_dry_run => note(&pod, pod.eviction, true).await.map(|()| None),
        Eviction::AwaitRoom(_) if is_dry_run => Ok(None),
        Eviction::Pass | Eviction::PassOnceNoted => Ok(None),
        Eviction::Refuse(why) | Eviction::RefuseAndNote(why) | Eviction::AwaitRoom(why) => Ok(Some(why)),
        Eviction::ListZones => Err(Error::Behind(key.name.clone())),
    }
}

async fn judge(context: &Context, key: &WorkloadKey, pod: &Pod) -> Result<Eviction, Error> {
    let keys = context.cache.lock().group(key);
    let group = live::read_zones(&context.api, &context.cache, &keys).await?;
    // The budget may be from a live read of a workload whose opt-in the cache does not show yet.
    let has_budget = |zone: &&Workload| zone.config.policy.zone_budget.is_some() && !zone.leaves_alone(pod);
    let own = keys.iter().position(|zone| zone == key).map(|index| &group[index]);
    let own = own.filter(has_budget).ok_or_else(|| Error::Behind(key.name.clone()))?;
    let mut pod = pod.clone();
    own.config.adopt(&mut pod);
    Ok(verdict::eviction(&pod, own, &group, Zones::Listed, context.clock.now()))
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
