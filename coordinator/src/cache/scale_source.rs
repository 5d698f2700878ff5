//! Follows the `/scale` of whatever resource a workload takes its size from.

use std::time::Duration;

use drainwell_core::{ObjectVersion, Scale, Source};
use kube::Resource;
use kube::core::Status;
use kube::runtime::watcher::{self, Event};
use tokio::task::AbortHandle;

use super::discovery::DiscoveryCache;
use super::store::is_newer;
use super::{Cache, Store, WorkloadKey, read};
use crate::k8s::watch::RetryingWatch;
use crate::k8s::{ApiObject, ApiServer, Error};

/// How often a source is tried while its kind is unknown, or while it cannot be watched.
const RETRY: Duration = Duration::from_secs(5);

/// The last word on a workload's source.
#[derive(Clone)]
pub struct SourceReading {
    pub source: Source,
    /// Where it lives; `None` while its kind is unknown.
    pub path: Option<String>,
    pub object_version: ObjectVersion,
    pub scale: Result<Scale, String>,
    pub warning: Option<String>,
    /// The last version that the source's watch has told of.
    pub announced: ObjectVersion,
}

impl SourceReading {
    /// Whether the source is known to have changed since.
    pub fn is_outdated(&self) -> bool {
        is_newer(&self.announced, &self.object_version)
    }

    /// Reads the `/scale` again. An answer that says what is wrong with the source is a reading too.
    pub async fn again(&self, api: &ApiServer) -> Result<Self, Error> {
        let Some(path) = &self.path else { return Ok(self.clone()) };
        let (object_version, scale) = match api.get(&format!("{path}/scale")).await {
            Ok(scale) => (read::object_version(&scale.metadata), Ok(read::related::scale(&scale))),
            Err(Error::Refused(status)) if is_users_mistake(&status) => (
                ObjectVersion::default(),
                Err(format!("names a resource whose size cannot be read: {}", status.message)),
            ),
            Err(error) => return Err(error),
        };
        Ok(Self { object_version, scale, ..self.clone() })
    }
}

fn is_users_mistake(status: &Status) -> bool {
    // A custom resource without its replicas field answers 500, with no reason to tell it by.
    let lacks_replicas = status.code == 500 && status.message.contains("spec replicas");
    let has_no_scale = status.code == 405;
    status.is_forbidden() || status.is_not_found() || has_no_scale || lacks_replicas
}

fn is_forbidden(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) if status.is_forbidden())
}

impl Store {
    pub fn reading(&self, key: &WorkloadKey) -> Option<&SourceReading> {
        self.sources.get(key)
    }

    pub fn set_reading(&mut self, key: &WorkloadKey, reading: SourceReading) {
        let known = self.sources.get(key);
        if known.is_none_or(|known| !is_newer(&known.object_version, &reading.object_version)) {
            let announced = known.map(|known| known.announced.clone()).unwrap_or_default();
            self.sources.insert(key.clone(), SourceReading { announced, ..reading });
            self.dirty.insert(key.clone());
        }
    }

    fn announce_source(&mut self, key: &WorkloadKey, version: ObjectVersion) {
        if let Some(reading) = self.sources.get_mut(key) {
            reading.announced = version;
        }
    }
}

/// A running watch. Dropping it forgets the reading; the cache must not be locked then.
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
    let blank = SourceReading {
        source,
        path: None,
        object_version: ObjectVersion::default(),
        scale: Ok(Scale::default()),
        warning: None,
        announced: ObjectVersion::default(),
    };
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
    let path = format!("{}/{}", <ApiObject>::url_path(&resource, Some(&key.namespace)), blank.source.name);
    // A `/scale` cannot be watched, so each change of its parent prompts a read.
    let mut events = RetryingWatch::<ApiObject>::named(api.api(&resource, Some(&key.namespace)), &blank.source.name);
    loop {
        let failure = match events.try_next().await {
            Ok(Event::Init | Event::InitApply(_)) => continue,
            Ok(Event::Apply(changed)) => {
                cache.lock().announce_source(&key, read::object_version(&changed.metadata));
                None
            }
            Ok(Event::InitDone | Event::Delete(_)) => None,
            Err(error) => Some(error),
        };
        let warning = failure.as_ref().filter(|error| is_forbidden(error)).map(|_| {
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

#[cfg(test)]
mod tests {
    use drainwell_core::{Kind, Time};

    use super::*;
    use crate::cache::ReadOptions;
    use crate::clock::Clock;

    fn version(version: &str) -> ObjectVersion {
        ObjectVersion { name: "source".to_owned(), uid: "uid".to_owned(), version: version.to_owned() }
    }

    #[tokio::test]
    async fn a_slow_read_from_before_an_announced_change_is_outdated() {
        let mut store = Store::new(ReadOptions::default(), Clock::starting_at(Time(0)));
        let key = WorkloadKey::new("default", Kind::StatefulSet, "w");
        let reading = |at| SourceReading {
            source: Source { key: "", kind: "queue".to_owned(), group: None, name: "source".to_owned() },
            path: None,
            object_version: version(at),
            scale: Ok(Scale::default()),
            warning: None,
            announced: ObjectVersion::default(),
        };
        store.set_reading(&key, reading("8"));
        store.announce_source(&key, version("10"));
        for (at, is_outdated) in [("9", true), ("10", false), ("11", false)] {
            store.set_reading(&key, reading(at));
            assert_eq!(store.reading(&key).unwrap().is_outdated(), is_outdated, "at {at}");
        }
    }
}
