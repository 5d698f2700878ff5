//! Follows the `/scale` of whatever resource a workload takes its size from.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drainwell_core::{Scale, Seen, Source};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::Event;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use super::store::{Store, is_newer};
use super::{Cache, WorkloadKey};
use crate::cache::read::{self, items, text};
use crate::k8s::watch::RetryingWatch;
use crate::k8s::{ApiServer, Error};

/// How often a source is tried while its kind is unknown, or while it cannot be watched.
const RETRY: Duration = Duration::from_secs(5);

/// The last word on a workload's source.
#[derive(Clone)]
pub struct SourceReading {
    pub source: Source,
    /// Where it lives; `None` while its kind is unknown.
    pub path: Option<String>,
    pub seen: Seen,
    pub scale: Result<Scale, String>,
    pub warning: Option<String>,
}

impl SourceReading {
    /// Reads the `/scale` again. An answer that says what is wrong with the source is a reading too.
    pub async fn again(&self, api: &ApiServer) -> Result<Self, Error> {
        let Some(path) = &self.path else { return Ok(self.clone()) };
        let (seen, scale) = match api.get(&format!("{path}/scale")).await {
            Ok(scale) => (read::seen(&scale.metadata), Ok(read::related::scale(&scale))),
            // A custom resource without its replicas field answers 500.
            Err(error) if matches!(error.code(), Some(403..=405)) || error.to_string().contains("spec replicas") => {
                (Seen::default(), Err(format!("names a resource whose size cannot be read: {error}")))
            }
            Err(error) => return Err(error),
        };
        Ok(Self { seen, scale, ..self.clone() })
    }
}

impl Store {
    pub fn reading(&self, key: &WorkloadKey) -> Option<&SourceReading> {
        self.sources.get(key)
    }

    pub fn set_reading(&mut self, key: &WorkloadKey, reading: SourceReading) {
        if self.sources.get(key).is_none_or(|known| !is_newer(&known.seen, &reading.seen)) {
            self.sources.insert(key.clone(), reading);
            self.changes.dirty.insert(key.clone());
        }
    }
}

type KindName = (String, Option<String>);

/// The kinds that sources have named, so that a thousand workloads need one discovery.
#[derive(Clone, Default)]
pub struct DiscoveryCache(Arc<Mutex<HashMap<KindName, ApiResource>>>);

impl DiscoveryCache {
    /// The inner error is the user's.
    async fn resolve(&self, api: &ApiServer, source: &Source) -> Result<Result<ApiResource, String>, Error> {
        let (mut known, name) = (self.0.lock().await, (source.kind.clone(), source.group.clone()));
        if let Some(resource) = known.get(&name) {
            return Ok(Ok(resource.clone()));
        }
        let found = choose(&[api.discover("/apis").await?, api.discover("/api").await?], source);
        known.extend(found.clone().ok().map(|resource| (name, resource)));
        Ok(found)
    }
}

/// Accepts a kind, a plural or a short name, as kubectl does.
fn choose(discovery: &[Value], source: &Source) -> Result<ApiResource, String> {
    let is_it = |resource: &&Value| {
        let mut names = [&resource["resource"], &resource["responseKind"]["kind"]]
            .into_iter()
            .chain(items(&resource["shortNames"]));
        names.any(|name| text(name).eq_ignore_ascii_case(&source.kind))
            && items(&resource["subresources"]).any(|sub| sub["subresource"] == "scale")
    };
    let groups = discovery.iter().flat_map(|list| items(&list["items"]));
    let groups = groups.filter(|group| source.group.as_ref().is_none_or(|name| group["metadata"]["name"] == *name));
    let found = groups.filter_map(|group| {
        items(&group["versions"]).find_map(|version| {
            let resource = items(&version["resources"]).find(is_it)?;
            let (group, kind) = (text(&group["metadata"]["name"]), text(&resource["responseKind"]["kind"]));
            let kind = GroupVersionKind::gvk(&group, &text(&version["version"]), &kind);
            Some(ApiResource::from_gvk_with_plural(&kind, &text(&resource["resource"])))
        })
    });
    match found.collect::<Vec<_>>().as_slice() {
        [one] => Ok(one.clone()),
        [] => Err(format!("names the kind {}, and this cluster has no such kind with a /scale", source.kind)),
        [one, other, ..] => {
            Err(format!("is ambiguous; write {}.{} or {}.{}", one.kind, one.group, other.kind, other.group))
        }
    }
}

/// A running follower. Dropping it forgets the reading; the cache must not be locked then.
pub struct SourceWatch {
    pub source: Source,
    key: WorkloadKey,
    cache: Cache,
    task: AbortHandle,
}

impl SourceWatch {
    pub fn start(
        api: &ApiServer,
        cache: &Cache,
        discovery: &DiscoveryCache,
        key: &WorkloadKey,
        source: &Source,
    ) -> Self {
        let task = tokio::spawn(follow(api.clone(), cache.clone(), discovery.clone(), key.clone(), source.clone()));
        Self { source: source.clone(), key: key.clone(), cache: cache.clone(), task: task.abort_handle() }
    }
}

impl Drop for SourceWatch {
    fn drop(&mut self) {
        self.task.abort();
        self.cache.lock().sources.remove(&self.key);
    }
}

async fn follow(api: ApiServer, cache: Cache, discovery: DiscoveryCache, key: WorkloadKey, source: Source) {
    let blank = SourceReading { source, path: None, seen: Seen::default(), scale: Ok(Scale::default()), warning: None };
    let resource = loop {
        match discovery.resolve(&api, &blank.source).await {
            Ok(Ok(resource)) => break resource,
            Ok(Err(why)) => {
                cache.update(|store| store.set_reading(&key, SourceReading { scale: Err(why), ..blank.clone() }));
            }
            Err(error) => tracing::warn!(workload = %key, %error, "cannot discover the kind of its size's source"),
        }
        tokio::time::sleep(RETRY).await;
    };
    let path = format!("{}/{}", DynamicObject::url_path(&resource, Some(&key.namespace)), blank.source.name);
    // A `/scale` cannot be watched, so each change of its parent prompts a read.
    let mut events = RetryingWatch::named(api.api(&resource, Some(&key.namespace)), &blank.source.name);
    loop {
        let failure = match events.try_next().await {
            Ok(Event::Init | Event::InitApply(_)) => continue,
            Ok(_) => None,
            Err(error) => Some(error),
        };
        let warning = failure.as_ref().filter(|error| error.to_string().contains("forbidden")).map(|_| {
            let (plural, group) = (&resource.plural, &resource.group);
            format!("{plural}.{group} cannot be watched, so the size is polled; add it to the chart value scaleSources")
        });
        let template = SourceReading { path: Some(path.clone()), warning, ..blank.clone() };
        let reading = loop {
            match template.again(&api).await {
                Ok(reading) => break reading,
                Err(error) => tracing::warn!(workload = %key, %error, "cannot read its size's source; retrying"),
            }
            tokio::time::sleep(RETRY).await;
        };
        cache.update(|store| store.set_reading(&key, reading));
        if failure.is_some() {
            tokio::time::sleep(RETRY).await;
        }
    }
}
