//! Requests that go past the cache: reads of what must not be stale, and writes whose answer updates it.

use drainwell_core::{Kind, ObjectVersion, Time, VolumeClaims};
use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::Value;

use super::{Cache, WorkloadKey, reflector};
use crate::cache::read;
use crate::k8s::{ApiObject, ApiServer, Error, ObjectKind};

/// Brings the cache up to date on the group's workloads, ReplicaSets, Drains and sources.
pub async fn read_group(api: &ApiServer, cache: &Cache, group: &[WorkloadKey]) -> Result<(), Error> {
    try_join_all(group.iter().map(|key| async move {
        let (followed, reading) = {
            let store = cache.lock();
            let config = store.namespace(&key.namespace).config(key);
            let drain = config.and_then(|config| config.policy.size.source()).filter(|source| source.is_drain());
            (drain.map(|source| source.name.clone()), store.reading(key).cloned())
        };
        let own = key.drain_name();
        let source = async {
            match (followed.filter(|name| *name != own), reading) {
                (Some(name), _) => read_one(api, cache, ObjectKind::Drain, &key.namespace, &name).await,
                (None, Some(reading)) => reading.again(api).await.map(|new| cache.lock().set_reading(key, new)),
                (None, None) => Ok(()),
            }
        };
        let workload = async {
            read_one(api, cache, ObjectKind::Workload(key.kind), &key.namespace, &key.name).await?;
            read_sets(api, cache, key).await
        };
        let drain = read_one(api, cache, ObjectKind::Drain, &key.namespace, &own);
        futures::try_join!(workload, drain, source)
    }))
    .await
    .map(drop)
}

async fn read_one(api: &ApiServer, cache: &Cache, class: ObjectKind, namespace: &str, name: &str) -> Result<(), Error> {
    let object = api.find(&class.path(namespace, name)).await?;
    let object = object.map(|object| read::object(class, &object)).transpose()?;
    let mut store = cache.lock();
    let agrees = match object {
        Some(object) => store.refresh(namespace, class, object),
        None => store.namespace(namespace).get(class, name).is_none(),
    };
    if agrees { Ok(()) } else { Err(Error::Behind(name.to_owned())) }
}

/// A workload that its controller has observed vouches for its ReplicaSets, so they must be no older than it is.
async fn read_sets(api: &ApiServer, cache: &Cache, key: &WorkloadKey) -> Result<(), Error> {
    let progress = || {
        let store = cache.lock();
        let facts = store.namespace(&key.namespace).workload(key.kind, &key.name);
        facts.map(|facts| (facts.generation, facts.observed))
    };
    let before = progress();
    let owner = {
        let store = cache.lock();
        let objects = store.namespace(&key.namespace);
        let object = objects.get(ObjectKind::Workload(key.kind), &key.name).filter(|_| key.kind != Kind::StatefulSet);
        object.and_then(|object| {
            Some((
                object.seen.uid.clone(),
                read::selector::and(objects.selector(object.workload()?), reflector::enabled()),
            ))
        })
    };
    let Some((uid, labels)) = owner else { return Ok(()) };
    let its_own = |set: ApiObject| read::controller(&set.metadata).filter(|owner| owner.uid == uid).map(|_| set);
    for set in api.list(ObjectKind::ReplicaSet, Some(&key.namespace), &labels, its_own).await? {
        if !cache.lock().refresh(&key.namespace, ObjectKind::ReplicaSet, read::object(ObjectKind::ReplicaSet, &set)?) {
            return Err(Error::Behind(set.name_any()));
        }
    }
    if progress() == before { Ok(()) } else { Err(Error::Behind(key.name.clone())) }
}

/// Claims are not watched, since most of a cluster's are none of Drainwell's business.
pub async fn read_claims(
    api: &ApiServer,
    namespace: &str,
    asked: Vec<String>,
    read_at: Time,
) -> Result<VolumeClaims, Error> {
    let wanted = |claim: ApiObject| asked.contains(&claim.name_any()).then(|| read::related::claim(&claim));
    let list = api.list(ObjectKind::Claim, Some(namespace), "", wanted).await?;
    Ok(VolumeClaims { read_at, asked, list })
}

/// Patches the object, or its subresource `part`, as it was `seen`. The next plan starts from the answer.
pub async fn patch(
    api: &ApiServer,
    cache: &Cache,
    namespace: &str,
    class: ObjectKind,
    seen: &ObjectVersion,
    part: &str,
    patch: Value,
) -> Result<(), Error> {
    let object = api.patch_seen(&(class.path(namespace, &seen.name) + part), seen, patch).await?;
    let object = read::object(class, &object)?;
    cache.lock().refresh(namespace, class, object);
    Ok(())
}
