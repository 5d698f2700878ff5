//! Requests that go past the cache: reads of what must not be stale, and writes whose answer updates it.

use std::collections::HashSet;

use drainwell_core::config::opts_in;
use drainwell_core::{
    Kind, ObjectVersion, Pod, PodRef, Time, VolumeClaims, Workload, may_have_pods_ahead_of_their_owner,
};
use futures::future::try_join_all;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::SelectorExt;
use serde_json::Value;

use super::scale_source::SourceReading;
use super::{Cache, WorkloadKey};
use crate::cache::read::pod::PodObject;
use crate::cache::read::selector::Labels;
use crate::cache::read::{self, Facts, Object};
use crate::k8s::{ApiObject, ApiServer, Error, ObjectKind, in_time};

/// Brings the cache up to date on the group's workloads, ReplicaSets, Drains and sources.
///
/// A workload and its ReplicaSets must show one moment, and the watches go on changing the cache meanwhile. If the
/// workload were older than their sizes, a scale-down would look like an update. If it were newer, it would vouch for
/// sizes that its controller has replaced. Nor may a cancel be newer than the sizes that it is judged by, or a pod
/// newer than the sizes that make it surplus.
pub async fn read_group(api: &ApiServer, cache: &Cache, group: &[WorkloadKey]) -> Result<(), Error> {
    let sizes_before: Vec<_> = group.iter().map(|key| set_sizes(cache, key)).collect();
    let cancels_before = cancels(cache, group);
    let pods_before: HashSet<_> = group.iter().flat_map(|key| pod_uids(cache, key)).collect();
    let progress_as_read = try_join_all(group.iter().map(|key| async move {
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
            if key.kind == Kind::Other {
                return Ok(None);
            }
            read_one(api, cache, ObjectKind::Workload(key.kind), &key.namespace, &key.name).await?;
            let progress = progress(cache, key);
            read_sets(api, cache, key).await.map(|()| progress)
        };
        let drain = read_one(api, cache, ObjectKind::Drain, &key.namespace, &own);
        futures::try_join!(workload, drain, source).map(|(progress, (), ())| progress)
    }))
    .await?;
    for ((key, sizes), as_read) in group.iter().zip(sizes_before).zip(progress_as_read) {
        let has_resized =
            key.kind != Kind::StatefulSet && (set_sizes(cache, key) != sizes || progress(cache, key) != as_read);
        let has_newer_surplus = pod_uids(cache, key).iter().any(|uid| !pods_before.contains(uid))
            && cache.lock().snapshot(key).is_some_and(|it| may_have_pods_ahead_of_their_owner(&it.workload));
        if has_resized || has_newer_surplus || cache.lock().reading(key).is_some_and(SourceReading::is_outdated) {
            return Err(Error::Behind(key.name.clone()));
        }
    }
    if cancels(cache, group) == cancels_before { Ok(()) } else { Err(Error::Behind(group[0].drain_name())) }
}

/// Whether each zone's cached Drain is cancelled.
fn cancels(cache: &Cache, group: &[WorkloadKey]) -> Vec<bool> {
    let store = cache.lock();
    let drains = group.iter().map(|key| store.namespace(&key.namespace).drain(&key.drain_name()));
    drains.map(|facts| facts.is_some_and(|facts| facts.drain.cancelled)).collect()
}

/// The cached workload's generation, and whether its controller has observed that.
fn progress(cache: &Cache, key: &WorkloadKey) -> Option<(i64, bool)> {
    let store = cache.lock();
    let facts = store.namespace(&key.namespace).workload(key.kind, &key.name);
    facts.map(|facts| (facts.generation, facts.observed))
}

fn pod_uids(cache: &Cache, key: &WorkloadKey) -> Vec<String> {
    let store = cache.lock();
    let objects = store.namespace(&key.namespace);
    let workload = objects.get(ObjectKind::Workload(key.kind), &key.name);
    workload.into_iter().flat_map(|it| objects.pods_under(it)).map(|pod| pod.object_version.uid.clone()).collect()
}

/// The `spec.replicas` of each of its cached ReplicaSets.
fn set_sizes(cache: &Cache, key: &WorkloadKey) -> Vec<u32> {
    let store = cache.lock();
    let objects = store.namespace(&key.namespace);
    let Some(workload) = objects.get(ObjectKind::Workload(key.kind), &key.name) else { return Vec::new() };
    let size = |set: &Object| if let Facts::ReplicaSet(set) = &set.facts { Some(set.replicas) } else { None };
    objects.replica_sets(workload).filter_map(size).collect()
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

async fn read_sets(api: &ApiServer, cache: &Cache, key: &WorkloadKey) -> Result<(), Error> {
    let owner = {
        let store = cache.lock();
        let objects = store.namespace(&key.namespace);
        let object = objects.get(ObjectKind::Workload(key.kind), &key.name).filter(|_| key.kind != Kind::StatefulSet);
        object.and_then(|object| {
            Some((object.object_version.uid.clone(), objects.selector(object.workload()?).to_string()))
        })
    };
    let Some((uid, labels)) = owner else { return Ok(()) };
    let its_own = |set: ApiObject| read::controller(&set.metadata).filter(|owner| owner.uid == uid).map(|_| set);
    for set in api.list(ObjectKind::ReplicaSet, Some(&key.namespace), &labels, its_own).await? {
        let is_cached =
            cache.lock().refresh(&key.namespace, ObjectKind::ReplicaSet, read::object(ObjectKind::ReplicaSet, &set)?);
        // One without the label is watched only while it has pods.
        if !is_cached && (opts_in(set.labels()) || read::number(&set.status["replicas"]) > 0) {
            return Err(Error::Behind(set.name_any()));
        }
    }
    Ok(())
}

/// Brings the cache up to date on the workload's pods.
pub async fn read_pods(api: &ApiServer, cache: &Cache, key: &WorkloadKey) -> Result<(), Error> {
    let mut unconfirmed: HashSet<_> = {
        let store = cache.lock();
        let objects = store.namespace(&key.namespace);
        let Some(workload) = objects.get(ObjectKind::Workload(key.kind), &key.name) else { return Ok(()) };
        // An Experiment's pods have labels of their own.
        let is_selected =
            |labels: &Labels| workload.workload().is_some_and(|it| objects.selector(it).matches(&labels.to_map()));
        let pods = objects.pods_under(workload).into_iter().filter_map(Object::pod);
        let expected = pods.filter(|facts| facts.pod.is_active() && is_selected(&facts.labels));
        expected.map(|facts| facts.pod.uid().to_owned()).collect()
    };
    let pods = list_pods(api, cache, key).await?;
    let mut store = cache.lock();
    for pod in pods {
        unconfirmed.remove(&pod.object_version.uid);
        store.refresh(&key.namespace, ObjectKind::Pod, pod);
    }
    if unconfirmed.is_empty() { Ok(()) } else { Err(Error::Behind(key.name.clone())) }
}

/// All that the workload selects, in one page, which the API server serves from memory and as of one moment.
async fn list_pods(api: &ApiServer, cache: &Cache, key: &WorkloadKey) -> Result<Vec<Object>, Error> {
    let labels = {
        let store = cache.lock();
        let objects = store.namespace(&key.namespace);
        let workload = objects.workload(key.kind, &key.name).ok_or_else(|| Error::Behind(key.name.clone()))?;
        objects.selector(workload).to_string()
    };
    let pods = api.api::<PodObject>(&ObjectKind::Pod.resource(), Some(&key.namespace));
    let pods = in_time(pods.list(&ListParams::default().labels(&labels))).await?;
    Ok(pods.items.iter().map(read::pod).collect())
}

/// Each zone's snapshot, with its pods as the API server has them now. The cache is left as it is.
pub async fn read_zones(api: &ApiServer, cache: &Cache, group: &[WorkloadKey]) -> Result<Vec<Workload>, Error> {
    try_join_all(group.iter().map(|key| async move {
        let pods = list_pods(api, cache, key).await?;
        let store = cache.lock();
        let mut zone = store.snapshot(key).ok_or_else(|| Error::Behind(key.name.clone()))?.workload;
        let objects = store.namespace(&key.namespace);
        let own =
            pods.iter().filter(|pod| objects.owner_of(pod).is_some_and(|owner| owner.object_version.uid == zone.uid()));
        zone.pods = own.filter_map(|pod| Some(pod.pod()?.pod.clone())).collect();
        zone.pods.iter_mut().for_each(|pod| zone.config.adopt(pod));
        Ok(zone)
    }))
    .await
}

/// Fails unless the workload has no pod that a plan with this many did not see.
pub async fn confirm_pods(api: &ApiServer, cache: &Cache, key: &WorkloadKey, planned: u32) -> Result<(), Error> {
    let zones = read_zones(api, cache, std::slice::from_ref(key)).await?;
    let store = cache.lock();
    let is_watched = |pod: &&Pod| pod.is_active() && pod.annotations.ingest.is_some();
    let watched: Vec<_> = zones.iter().flat_map(|zone| &zone.pods).filter(is_watched).collect();
    let are_cached = watched.iter().all(|pod| store.namespace(&key.namespace).find(PodRef::of(pod)).is_some());
    // The cache may have caught up since the plan.
    if are_cached && watched.len() <= planned as usize { Ok(()) } else { Err(Error::Behind(key.name.clone())) }
}

/// Whether a pod that only the roster knows of is gone. It may have lost its label, or be ahead of the cache.
pub async fn is_gone(
    api: &ApiServer,
    cache: &Cache,
    key: &WorkloadKey,
    owner: &str,
    pod: PodRef<'_>,
) -> Result<bool, Error> {
    let found = api.find(&ObjectKind::Pod.path(&key.namespace, &pod.name())).await?;
    let found = found.map(|found| read::object(ObjectKind::Pod, &found)).transpose()?;
    let Some(facts) = found.as_ref().and_then(Object::pod).filter(|facts| PodRef::of(&facts.pod) == pod) else {
        return Ok(true);
    };
    let controller = found.as_ref().and_then(|found| found.controller.as_ref());
    let is_controlled = controller.is_some_and(|it| it.uid == owner || it.class == Some(ObjectKind::ReplicaSet));
    let config = cache.lock().namespace(&key.namespace).config(key).cloned();
    let is_held = facts.pod.annotations.ingest.is_some();
    let is_adopted = config.is_some_and(|it| it.policy.grafana.direct || is_held);
    if facts.is_enabled || is_held && facts.pod.is_terminating() || is_adopted && is_controlled {
        Err(Error::Behind(pod.name()))
    } else {
        // No watch may tell of its end, so it is reported from here as soon as it has stopped.
        Ok(!facts.pod.is_active())
    }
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

/// Patches the object, or its subresource `part`, as it was `object_version`. The next plan starts from the answer.
pub async fn patch(
    api: &ApiServer,
    cache: &Cache,
    namespace: &str,
    class: ObjectKind,
    object_version: &ObjectVersion,
    part: &str,
    patch: Value,
) -> Result<(), Error> {
    let name = &object_version.name;
    let written = api.patch_if_unchanged(&(class.path(namespace, name) + part), object_version, patch).await;
    if class == ObjectKind::Pod && written.as_ref().is_err_and(Error::is_stale) {
        // A pod whose status changes faster than the watch lags would otherwise never be written.
        read_one(api, cache, class, namespace, name).await?;
    }
    let object = read::object(class, &written?)?;
    cache.lock().refresh(namespace, class, object);
    Ok(())
}
